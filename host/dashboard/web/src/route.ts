import { createStore } from "./store";

export const TABS = ["overview", "stories", "runs", "logs", "progress", "guardrails", "metrics"] as const;
export type Tab = (typeof TABS)[number];

/** `#/projects/ID/TAB/REST...?QUERY` */
export interface Route {
  project: string | null;
  tab: Tab;
  rest: string[];
  query: URLSearchParams;
}

const route = createStore(parse(location.hash));
addEventListener("hashchange", () => route.set(parse(location.hash)));

export const useRoute = route.useValue;
export const HOME = "#/";

export function href(project: string, tab: Tab = "overview", ...rest: string[]): string {
  return `#/projects/${[project, tab, ...rest].map(encodeURIComponent).join("/")}`;
}

/** Leaves out the values that are empty. */
export function withQuery(path: string, values: Record<string, string | number | null | undefined>): string {
  const pairs = Object.entries(values).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(pairs.map(([key, value]) => [key, String(value)])).toString();
  return query ? `${path}${path.includes("?") ? "&" : "?"}${query}` : path;
}

export function go(hash: string) {
  location.hash = hash;
}

/** For changes too small to deserve a press of Back. */
export function replace(hash: string) {
  history.replaceState(null, "", hash);
  route.set(parse(hash));
}

function parse(hash: string): Route {
  const [path = "", query] = hash.split("?", 2);
  const [, section, project, tab, ...rest] = path.split("/").map(decode);
  return {
    project: (section === "projects" && project) || null,
    tab: TABS.find((it) => it === tab) ?? "overview",
    rest,
    query: new URLSearchParams(query),
  };
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
