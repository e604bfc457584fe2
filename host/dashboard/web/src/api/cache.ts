import { QueryClient, type Query } from "@tanstack/react-query";
import { PROJECTS, projectPath } from "./client";

/** Each key starts with the path that is fetched. The socket says when to ask again. */
export const cache = new QueryClient({
  defaultOptions: {
    // The server is usually on this machine, so being offline does not matter.
    queries: { networkMode: "always", retry: false, refetchOnWindowFocus: false, gcTime: 60_000 },
    mutations: { networkMode: "always" },
  },
});

const PAUSE_MS = 200;
const EVERYTHING = "/api";
const changed = new Set<string>();
let isRefreshing = false;

export const refreshAll = () => refresh(EVERYTHING);
export const refreshProject = (id: string | null) => refresh(id === null ? PROJECTS : projectPath(id));

/** One round of requests at a time: whatever changes meanwhile makes one more round. */
async function refresh(prefix: string) {
  changed.add(prefix);
  if (isRefreshing) return;
  isRefreshing = true;
  while (changed.size > 0) {
    const prefixes = [...changed];
    changed.clear();
    const predicate = ({ queryKey: [path] }: Query) =>
      path === PROJECTS || prefixes.some((it) => String(path).startsWith(it));
    // An answer that is already on its way may be from before the change.
    if (cache.isFetching({ predicate }) > 0) prefixes.forEach((it) => changed.add(it));
    await cache.invalidateQueries({ predicate }, { cancelRefetch: false });
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  isRefreshing = false;
}
