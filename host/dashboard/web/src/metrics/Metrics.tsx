import { ChartColumn } from "lucide-react";
import { memo } from "react";
import type { Metrics as Figures, Project } from "../api-types";
import { projectPath } from "../api/client";
import { useGet } from "../api/queries";
import { costCaveat, count, duration, number, tokens } from "../format";
import { groupsOf } from "../runs/SpendTables";
import { Card } from "../ui/Card";
import { Cost } from "../ui/Cost";
import { Empty } from "../ui/Empty";
import { Facts } from "../ui/Facts";
import { Loaded } from "../ui/Loaded";
import { Chart } from "./Chart";
import { completion, durations, outcomes } from "./charts";
import { SpendCharts } from "./SpendCharts";

export function Metrics({ project }: { project: Project }) {
  return (
    <Loaded query={useGet<Figures>(`${projectPath(project.id)}/metrics`)}>
      {(metrics) =>
        metrics.iterations.length === 0 && metrics.spend.attempts === 0 ? (
          <Empty icon={ChartColumn} title="Nothing to chart yet">
            <p>Durations, results and cost appear once an iteration or a phase has ended.</p>
          </Empty>
        ) : (
          <Charts metrics={metrics} />
        )
      }
    </Loaded>
  );
}

const Charts = memo(function Charts({ metrics }: { metrics: Figures }) {
  const { iterations, spend, spend_by, total_stories } = metrics;
  const succeeded = iterations.filter((it) => it.succeeded).length;
  const times = iterations.map((it) => it.duration_ms).sort((a, b) => a - b);
  const median = times[Math.floor(times.length / 2)];
  const done = metrics.completion.at(-1)?.done;
  return (
    <>
      <section className="card totals" aria-label="Totals">
        <Facts
          facts={{
            "Runs counted": number(metrics.runs_counted),
            Iterations: number(iterations.length),
            "Success rate": iterations.length ? `${Math.floor((succeeded * 100) / iterations.length)}%` : "–",
            "Median duration": median === undefined ? "–" : duration(median),
            Cost: <Cost spend={spend} />,
            Tokens: tokens(spend),
          }}
        />
        {costCaveat(spend) && <p className="meta">{costCaveat(spend)}</p>}
      </section>
      <div className="card-grid">
        {done !== undefined && (
          <Card title="Completion" aside={<span className="muted">Stories done</span>}>
            <Chart label={`Stories done over time: now ${done} of ${total_stories}`} config={completion(metrics)} />
          </Card>
        )}
        {median !== undefined && (
          <>
            <Card title="Iteration durations">
              <Chart label={`Durations of ${count(times.length, "iteration")}`} config={durations(metrics)} />
            </Card>
            <Card title="Success and failure" aside={<span className="muted">Running total</span>}>
              <Chart
                label={`${succeeded} succeeded and ${times.length - succeeded} did not`}
                config={outcomes(metrics)}
              />
            </Card>
          </>
        )}
      </div>
      {groupsOf(spend_by).map((group) => (
        <SpendCharts key={group} group={group} rows={spend_by[group]} />
      ))}
    </>
  );
});
