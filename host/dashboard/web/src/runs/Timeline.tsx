import type { Step } from "../api-types";
import { runPath } from "../api/client";
import { useList } from "../api/useList";
import { count, duration } from "../format";
import { LogReader } from "../logs/LogReader";
import { href } from "../route";
import { Card } from "../ui/Card";
import { Fold } from "../ui/Fold";
import { Loaded } from "../ui/Loaded";
import { Output } from "../ui/Output";
import { Sentence, Words } from "../ui/Sentence";
import { Clock } from "../ui/Time";
import { StepIcon } from "./StepIcon";
import { Transcript } from "./Transcript";

export function Timeline({ project, run }: { project: string; run: string }) {
  const { query, showMore } = useList<Step>(`${runPath(project, run)}/steps`, 100);
  const aside = query.data && <span className="muted">{count(query.data.total, "step")}, newest first</span>;
  return (
    <Card title="Timeline" aside={aside}>
      <Loaded query={query}>
        {({ items, total }) => (
          <>
            {total === 0 && <p className="muted">Nothing has happened yet.</p>}
            <ol className="timeline">
              {items.map((step) => (
                <Entry key={step.index} project={project} run={run} step={step} />
              ))}
            </ol>
            {items.length < total && <button onClick={showMore}>Show earlier steps</button>}
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Entry({ project, run, step }: { project: string; run: string; step: Step }) {
  const { item, title, detail, duration_ms, attempt, commit, log } = step;
  return (
    <li className={`step-${step.kind}`}>
      <StepIcon step={step} />
      <div className="grow">
        <div className="spread">
          <p className="step-title">
            <Words text={title} /> {item && !title.includes(item) && <span className="tag">{item}</span>}
          </p>
          <span className="when">
            {duration_ms !== null && <strong>{duration(duration_ms)}</strong>}
            <Clock at={step.at} />
          </span>
        </div>
        {detail && step.kind === "check" && <Output text={detail} />}
        {detail && step.kind !== "check" && (
          <p className="muted step-detail">
            <Sentence text={detail} />
          </p>
        )}
        <div className="step-more">
          {commit && <a href={href(project, "runs", run, "changes", commit)}>See the diff</a>}
          {attempt !== null && (
            <Fold summary="Transcript">
              <Transcript path={`${runPath(project, run)}/attempts/${attempt}`} />
            </Fold>
          )}
          {log && (
            <Fold summary="Raw output">
              <LogReader project={project} name={log} search="" follows />
            </Fold>
          )}
        </div>
      </div>
    </li>
  );
}
