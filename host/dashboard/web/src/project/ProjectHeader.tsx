import type { Project } from "../api-types";
import { count } from "../format";
import { isLive } from "../status";
import { StoryProgress } from "../ui/Meter";
import { Ago } from "../ui/Time";
import { Badge } from "../ui/Tone";

export function ProjectHeader({ project }: { project: Project }) {
  const { name, path, latest, backlog, run_count, last_activity } = project;
  return (
    <header className="page-head">
      <div className="grow">
        <div className="row">
          <h1>{name}</h1>
          {isLive(latest) ? <Badge tone="live">Running</Badge> : <Badge tone="plain">Idle</Badge>}
        </div>
        <p className="meta">
          <span className="path">{path}</span>
          <span>{count(run_count, "run")}</span>
          {last_activity && (
            <span>
              Last activity: <Ago at={last_activity} />
            </span>
          )}
        </p>
      </div>
      {backlog && <StoryProgress backlog={backlog} />}
    </header>
  );
}
