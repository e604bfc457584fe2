import { MoonStar } from "lucide-react";
import type { Project } from "../api-types";
import { useRun } from "../api/queries";
import { PhaseGraph } from "../runs/PhaseGraph";
import { Empty } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import { Loaded } from "../ui/Loaded";
import { Budget } from "./Budget";
import { Gates } from "./Gates";
import { LatestRun } from "./LatestRun";
import { Morning } from "./Morning";
import { NeedsYou } from "./NeedsYou";
import { RecentActivity } from "./RecentActivity";
import { Review } from "./Review";

export function Overview({ project }: { project: Project }) {
  return (
    <>
      <Failure problem={project.backlog_problem} />
      {project.latest ? <AfterRun project={project} id={project.latest.id} /> : <BeforeAnyRun project={project} />}
    </>
  );
}

function AfterRun({ project, id }: { project: Project; id: string }) {
  return (
    <Loaded query={useRun(project.id, id)}>
      {(run) => (
        <>
          <Morning project={project} run={run} />
          <div className="columns">
            <div className="stack">
              <NeedsYou project={project} />
              <LatestRun project={project.id} run={run} />
              <Review project={project.id} run={run} />
              {run.graph && <PhaseGraph graph={run.graph} />}
            </div>
            <div className="stack">
              <Gates declared={project.backlog?.gates ?? []} checks={run.checks} />
              {run.kind !== "imported" && <Budget run={run} />}
              <RecentActivity project={project.id} run={run.id} />
            </div>
          </div>
        </>
      )}
    </Loaded>
  );
}

function BeforeAnyRun({ project }: { project: Project }) {
  const { backlog } = project;
  return (
    <>
      <Empty icon={MoonStar} title="Nothing has run here yet">
        <p>
          Start <code>{backlog ? "ralph build" : 'ralph run "your task"'}</code> in this folder, and this page will
          follow it.
        </p>
      </Empty>
      <NeedsYou project={project} />
      {backlog && <Gates declared={backlog.gates} checks={[]} />}
    </>
  );
}
