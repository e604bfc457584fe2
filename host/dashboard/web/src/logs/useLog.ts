import { useMutation, useQuery } from "@tanstack/react-query";
import type { LogPage } from "../api-types";
import { cache } from "../api/cache";
import { projectPath, request } from "../api/client";
import { withQuery } from "../route";

/** Following a log all night must not fill the memory. */
const MOST_LINES = 5000;
/** How far to go back for what was written between two looks, before starting afresh from the end. */
const MOST_GAP_PAGES = 5;

type Held = LogPage & { hasEarlier?: boolean };

/** One unbroken stretch at the end of a log, which grows both ways. */
export function useLog(project: string, name: string, search: string, follows: boolean) {
  const path = withQuery(`${projectPath(project)}/log`, { name, q: search });
  const held = () => cache.getQueryData<Held>([path]);
  const before = (start: number) => request<LogPage>(withQuery(path, { before: start }));

  const query = useQuery<Held>({
    queryKey: [path],
    gcTime: 0,
    structuralSharing: false,
    enabled: ({ state }) => follows || state.data === undefined,
    queryFn: async () => {
      let page = await request<LogPage>(path);
      for (let i = 0; i < MOST_GAP_PAGES && page.start > (held()?.size ?? Infinity); i++) {
        page = prepend(await before(page.start), page);
      }
      return append(held(), page);
    },
  });
  const earlier = useMutation({
    mutationFn: before,
    onSuccess: (page, start) => {
      const later = held();
      if (later?.start === start) cache.setQueryData<Held>([path], { ...prepend(page, later), hasEarlier: true });
    },
  });
  return { query, earlier };
}

function prepend(earlier: LogPage, later: LogPage): LogPage {
  return { size: later.size, start: earlier.start, lines: earlier.lines.concat(later.lines) };
}

function append(held: Held | undefined, page: LogPage): Held {
  if (!held || page.start <= held.start || page.start > held.size || page.size < held.size) return page;
  // Lines that have moved mean a rewrite, as when a summary is put at the top of the activity log.
  const overlap = held.lines.find((line) => line.offset >= page.start);
  if (overlap && overlap.offset !== page.lines[0]?.offset) return page;

  const all = held.lines.filter((line) => line.offset < page.start).concat(page.lines);
  // What the user went back for stays.
  const lines = held.hasEarlier ? all : all.slice(-MOST_LINES);
  const start = lines.length < all.length ? (lines[0]?.offset ?? page.start) : held.start;
  return { ...held, size: page.size, start, lines };
}
