import { ScrollText } from "lucide-react";
import { useEffect, useState } from "react";
import type { LogFile, Project } from "../api-types";
import { projectPath } from "../api/client";
import { useGet } from "../api/queries";
import { href, replace, useRoute, withQuery } from "../route";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { LogReader } from "./LogReader";

const TYPING_PAUSE_MS = 250;

export function Logs({ project }: { project: Project }) {
  const run = useRoute().query.get("run");
  return (
    <Loaded query={useGet<LogFile[]>(withQuery(`${projectPath(project.id)}/logs`, { run }))}>
      {(logs) =>
        logs[0] ? (
          <Viewer
            key={run}
            project={project.id}
            logs={logs}
            first={((run && logs.find((it) => it.name.includes(run))) || logs[0]).name}
          />
        ) : (
          <Empty icon={ScrollText} title="No logs yet">
            <p>What agents and checks print will be here once something has run.</p>
          </Empty>
        )
      }
    </Loaded>
  );
}

function Viewer({ project, logs, first }: { project: string; logs: LogFile[]; first: string }) {
  const { query } = useRoute();
  // A new log at the top of the list must not replace the one that is being read.
  const [fallback] = useState(first);
  const [follows, setFollows] = useState(true);
  const name = query.get("name") ?? fallback;
  const typed = query.get("q") ?? "";
  const search = useSettled(typed);
  const show = (name: string, q: string) =>
    replace(withQuery(href(project, "logs"), { run: query.get("run"), name, q }));
  return (
    <>
      <div className="toolbar">
        <select aria-label="Log" value={name} onChange={(event) => show(event.target.value, typed)}>
          {!logs.some((log) => log.name === name) && <option>{name}</option>}
          {logs.map((log) => (
            <option key={log.name} value={log.name}>
              {log.label}
            </option>
          ))}
        </select>
        <input
          type="search"
          className="grow"
          aria-label="Search the log"
          placeholder="Search the log"
          value={typed}
          onChange={(event) => show(name, event.target.value)}
        />
        <label className="row">
          <input type="checkbox" checked={follows} onChange={(event) => setFollows(event.target.checked)} />
          Follow live
        </label>
      </div>
      <LogReader key={`${name} ${search}`} project={project} name={name} search={search} follows={follows} />
    </>
  );
}

function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}
