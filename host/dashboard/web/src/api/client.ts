import type { Problem } from "../api-types";
import { currentToken } from "./token";

export class ApiError extends Error {
  readonly remedy: string | null;
  /** Null if nothing answered. */
  readonly status: number | null;

  constructor(problem: Problem, status: number | null) {
    super(problem.message);
    this.remedy = problem.remedy;
    this.status = status;
  }
}

export const PROJECTS = "/api/projects";
export const projectPath = (id: string) => `${PROJECTS}/${encodeURIComponent(id)}`;
export const runPath = (project: string, run: string) => `${projectPath(project)}/runs/${encodeURIComponent(run)}`;

export async function request<T>(path: string, method = "GET", body?: object): Promise<T> {
  const headers = new Headers();
  const token = currentToken();
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (body) headers.set("Content-Type", "application/json");

  const response = await fetch(path, { method, headers, body: JSON.stringify(body), cache: "no-store" }).catch(() => {
    const remedy = "Check that `ralph dashboard` is still running.";
    throw new ApiError({ message: "The server does not answer", remedy }, null);
  });
  if (response.ok) return (await response.json()) as T;
  const unexplained = { message: `The server answered with ${response.status}`, remedy: null };
  throw new ApiError((await response.json().catch(() => unexplained)) as Problem, response.status);
}
