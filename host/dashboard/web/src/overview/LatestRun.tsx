import type { Run } from "../api-types";
import { href } from "../route";
import { RunControls } from "../runs/RunControls";
import { RunState } from "../runs/RunState";
import { isLive, KINDS } from "../status";
import { Card } from "../ui/Card";
import { Clock } from "../ui/Time";
import { StatusBadge } from "../ui/Tone";

export function LatestRun({ project, run }: { project: string; run: Run }) {
  return (
    <Card title={isLive(run) ? "Happening now" : "Last run"} aside={<RunControls project={project} run={run} />}>
      <div className="row top">
        <div className="grow">
          <a className="clamp strong" href={href(project, "runs", run.id)}>
            {run.task || run.id}
          </a>
          <p className="meta">
            <span>{KINDS[run.kind]}</span>
            <span>
              Started <Clock at={run.started_at} />
            </span>
          </p>
        </div>
        <StatusBadge run={run} />
      </div>
      <RunState run={run} />
    </Card>
  );
}
