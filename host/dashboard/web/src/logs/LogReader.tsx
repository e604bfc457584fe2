import { useEffect } from "react";
import { bytes } from "../format";
import { Failure } from "../ui/Failure";
import { Loaded } from "../ui/Loaded";
import { LogLines } from "./LogLines";
import { useLog } from "./useLog";

interface Props {
  project: string;
  name: string;
  search: string;
  follows: boolean;
}

export function LogReader({ project, name, search, follows }: Props) {
  const { query, earlier } = useLog(project, name, search, follows);
  const { mutate: loadBefore, isPending, isError } = earlier;
  // The server searches one stretch at a time, so carry on to the first match.
  const searchOnFrom = query.data?.lines.length === 0 && !isError ? query.data.start : 0;
  useEffect(() => {
    if (searchOnFrom > 0) loadBefore(searchOnFrom);
  }, [searchOnFrom, loadBefore]);

  const nothing = search ? `No line has “${search}”.` : "This log is empty.";
  return (
    <Loaded query={query}>
      {({ lines, start, size }) => (
        <div className="log">
          <header className="spread">
            <span className="muted">
              {search ? "Searched" : "Showing"} {start > 0 ? `the last ${bytes(size - start)} of` : "all"} {bytes(size)}
            </span>
            {start > 0 && (
              <button className="quiet" aria-busy={isPending} onClick={() => isPending || loadBefore(start)}>
                {search ? "Search earlier lines" : "Load earlier lines"}
              </button>
            )}
          </header>
          <Failure problem={earlier.error} />
          {lines.length > 0 ? (
            <LogLines lines={lines} search={search} />
          ) : (
            <p className="none">{start > 0 ? "Searching…" : nothing}</p>
          )}
        </div>
      )}
    </Loaded>
  );
}
