import type { Run } from "../api-types";
import { count } from "../format";
import { href } from "../route";
import { LineCounts } from "../runs/LineCounts";
import type { Tone } from "../status";
import { Card } from "../ui/Card";
import { Fold } from "../ui/Fold";
import { Sentence } from "../ui/Sentence";
import { ToneIcon } from "../ui/Tone";

const MOST_LINES = 5;

export function Review({ project, run }: { project: string; run: Run }) {
  const { review, outcome, changed_files: files } = run;
  if (review.length + outcome.length + files.length === 0) return null;
  const sum = (key: "lines_added" | "lines_removed") => files.reduce((total, file) => total + file[key], 0);
  return (
    <Card title="Before you merge" aside={<a href={href(project, "runs", run.id, "changes")}>See the changes</a>}>
      {files.length > 0 && (
        <p className="meta">
          <span>{count(run.commits, "commit")}</span>
          <span>{count(files.length, "file")}</span>
          <LineCounts added={sum("lines_added")} removed={sum("lines_removed")} />
        </p>
      )}
      <Lines title="Worth a look" tone="caution" lines={review} />
      <Lines title="What was done" tone="good" lines={outcome} />
    </Card>
  );
}

function Lines({ title, tone, lines }: { title: string; tone: Tone; lines: string[] }) {
  if (lines.length === 0) return null;
  const list = (part: string[]) => (
    <ul className="icon-list">
      {part.map((line, i) => (
        <li key={i}>
          <ToneIcon tone={tone} />
          <Sentence text={line} />
        </li>
      ))}
    </ul>
  );
  const rest = lines.slice(MOST_LINES);
  return (
    <div className="stack tight">
      <h3>{title}</h3>
      {list(lines.slice(0, MOST_LINES))}
      {rest.length > 0 && <Fold summary={`${rest.length} more`}>{list(rest)}</Fold>}
    </div>
  );
}
