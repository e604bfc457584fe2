import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type { Paged, Project, Run, Session } from "../api-types";
import { withQuery } from "../route";
import { PROJECTS, request, runPath } from "./client";

export const SESSION = "/api/session";

export const useGet = <T>(path: string) => useQuery({ queryKey: [path], queryFn: () => request<T>(path) });

/** Shows the last answer until the next has come, so that paging does not flash or lose the focus. */
export const useSteadyGet = <T>(path: string) =>
  useQuery({ queryKey: [path], queryFn: () => request<T>(path), placeholderData: keepPreviousData });

export const usePage = <T>(path: string, offset: number, limit: number) =>
  useSteadyGet<Paged<T>>(withQuery(path, { offset, limit }));

export const useProjects = () => useGet<Project[]>(PROJECTS);
export const useRun = (project: string, run: string) => useGet<Run>(runPath(project, run));

export const useSession = () =>
  useQuery({ queryKey: [SESSION], queryFn: () => request<Session>(SESSION), staleTime: Infinity });

export const useCanAct = () => useSession().data?.can_act ?? false;
