import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Paged } from "../api-types";
import { withQuery } from "../route";
import { cache } from "./cache";
import { request } from "./client";

const SERVER_LIMIT = 500;

/** The start of a paged list. It grows with the list, so that a new item never pushes out one that is being read. */
export function useList<T>(path: string, step: number) {
  const [least, setLeast] = useState(step);
  const query = useQuery({
    queryKey: [path, least],
    placeholderData: keepPreviousData,
    queryFn: async ({ queryKey }): Promise<Paged<T>> => {
      const held = cache.getQueryData<Paged<T>>(queryKey);
      const wanted = (total: number) => Math.max(least, held ? held.items.length + total - held.total : 0);
      const items: T[] = [];
      let total = held?.total ?? 0;
      do {
        const limit = Math.min(wanted(total) - items.length, SERVER_LIMIT);
        const page = await request<Paged<T>>(withQuery(path, { offset: items.length, limit }));
        // New items at the front move the rest along, so a later page would repeat some.
        if (items.length > 0 && page.total !== total) items.length = 0;
        else if (page.items.length === 0) return { total: page.total, items };
        else items.push(...page.items);
        total = page.total;
      } while (items.length < Math.min(total, wanted(total)));
      return { total, items };
    },
  });
  return { query, showMore: () => setLeast((query.data?.items.length ?? 0) + step) };
}
