import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { ApiError } from "../api/client";
import { Failure } from "./Failure";

/** A query's loading and error states. What was loaded before an error stays in view. */
export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  const { data, error } = query;
  // The connection light already says this, once for the whole page.
  const isOutage = data !== undefined && error instanceof ApiError && error.status === null;
  return (
    <>
      <Failure problem={isOutage ? null : error}>
        <button onClick={() => void query.refetch()}>Try again</button>
      </Failure>
      {data !== undefined ? children(data) : !error && <Skeleton />}
    </>
  );
}

function Skeleton() {
  return (
    <div className="skeleton" role="progressbar" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}
