import { ArrowLeft } from "lucide-react";
import type { Run } from "../api-types";
import { useRun } from "../api/queries";
import { capital, commits, tokens } from "../format";
import { href, useRoute, withQuery } from "../route";
import { KINDS } from "../status";
import { Cost } from "../ui/Cost";
import { Facts } from "../ui/Facts";
import { Loaded } from "../ui/Loaded";
import { Clock, RunTime } from "../ui/Time";
import { StatusBadge } from "../ui/Tone";
import { Changes } from "./Changes";
import { PhaseGraph } from "./PhaseGraph";
import { RunControls } from "./RunControls";
import { RunState } from "./RunState";
import { SpendTables } from "./SpendTables";
import { Timeline } from "./Timeline";

const PARTS = ["timeline", "changes", "cost"] as const;

export function RunView({ project, id }: { project: string; id: string }) {
  const [, named, commit] = useRoute().rest;
  const part = PARTS.find((it) => it === named) ?? "timeline";
  return (
    <>
      <a className="back" href={href(project, "runs")}>
        <ArrowLeft aria-hidden /> All runs
      </a>
      <Loaded query={useRun(project, id)}>
        {(run) => (
          <>
            <Summary project={project} run={run} />
            {run.kind !== "imported" && <Parts project={project} run={id} current={part} />}
            {part === "timeline" && (
              <div className={run.graph ? "columns" : undefined}>
                <Timeline project={project} run={id} />
                {run.graph && <PhaseGraph graph={run.graph} />}
              </div>
            )}
            {part === "changes" && <Changes project={project} run={run} chosen={commit} />}
            {part === "cost" && <SpendTables spendBy={run.spend_by} />}
          </>
        )}
      </Loaded>
    </>
  );
}

function Parts({ project, run, current }: { project: string; run: string; current: string }) {
  return (
    <div className="spread">
      <nav className="segments" aria-label="Parts of the run">
        {PARTS.map((it) => (
          <a key={it} href={href(project, "runs", run, it)} aria-current={it === current ? "page" : undefined}>
            {capital(it)}
          </a>
        ))}
      </nav>
      <a href={withQuery(href(project, "logs"), { run })}>Its logs</a>
    </div>
  );
}

function Summary({ project, run }: { project: string; run: Run }) {
  return (
    <section className="card" aria-label="Summary">
      <header className="card-head">
        <div className="grow">
          <h2 className="clamp large">{run.task || run.id}</h2>
          <p className="meta">
            <span>{KINDS[run.kind]}</span>
            <span className="mono">{run.id}</span>
          </p>
        </div>
        <RunControls project={project} run={run} />
      </header>
      <Facts
        facts={{
          Result: <StatusBadge run={run} />,
          Checks: run.verified ? "Verified" : "Not verified",
          Started: <Clock at={run.started_at} />,
          Duration: <RunTime run={run} />,
          Commits: commits(run),
          Cost: <Cost spend={run.spend} />,
          Tokens: tokens(run.spend),
        }}
      />
      <RunState run={run} />
    </section>
  );
}
