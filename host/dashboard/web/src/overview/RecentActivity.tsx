import type { Step } from "../api-types";
import { runPath } from "../api/client";
import { usePage } from "../api/queries";
import { href } from "../route";
import { StepIcon } from "../runs/StepIcon";
import { Card } from "../ui/Card";
import { Loaded } from "../ui/Loaded";
import { Words } from "../ui/Sentence";
import { Clock } from "../ui/Time";

export function RecentActivity({ project, run }: { project: string; run: string }) {
  const query = usePage<Step>(`${runPath(project, run)}/steps`, 0, 8);
  return (
    <Card title="Recent activity" aside={<a href={href(project, "runs", run)}>See all</a>}>
      <Loaded query={query}>
        {({ items }) => (
          <ol className="icon-list">
            {items.map((step) => (
              <li key={step.index}>
                <StepIcon step={step} />
                <span className="grow clamp">
                  <Words text={step.title} />
                </span>
                <span className="when">
                  <Clock at={step.at} />
                </span>
              </li>
            ))}
            {items.length === 0 && <li className="muted">Nothing has happened yet.</li>}
          </ol>
        )}
      </Loaded>
    </Card>
  );
}
