import type { Commit } from "../api-types";
import { useGet } from "../api/queries";
import { shortCommit } from "../format";
import { Card } from "../ui/Card";
import { Loaded } from "../ui/Loaded";
import { Sentence } from "../ui/Sentence";
import { ToneIcon } from "../ui/Tone";
import { Check } from "./Check";
import { Diff } from "./Diff";

const SEVERITIES = { note: "Note", "blocks-commit": "Blocks the commit", "blocks-work": "Blocks the work" };

export function CommitView({ path }: { path: string }) {
  return (
    <Loaded query={useGet<Commit>(path)}>
      {({ id, subject, diff, is_cut, checks, findings }) => (
        <div className="columns">
          <Card title={subject} aside={<span className="mono muted">{shortCommit(id)}</span>}>
            {diff === null ? <p className="muted">Git no longer has this commit.</p> : <Diff text={diff} />}
            {is_cut && (
              <p className="muted">
                The diff is cut short here. <code>git show {shortCommit(id)}</code> has all of it.
              </p>
            )}
          </Card>
          <div className="stack">
            <Card title="Checks">
              {checks.length === 0 && <p className="muted">No check was run before this commit.</p>}
              <ul className="icon-list">
                {checks.map((check) => (
                  <Check key={check.name} check={check} />
                ))}
              </ul>
            </Card>
            <Findings findings={findings} />
          </div>
        </div>
      )}
    </Loaded>
  );
}

function Findings({ findings }: Pick<Commit, "findings">) {
  return (
    <Card title="Guard findings">
      {findings.length === 0 && <p className="muted">The guards reported nothing.</p>}
      <ul className="icon-list">
        {findings.map(({ guard, path, line, message, severity }, i) => (
          <li key={i}>
            <ToneIcon tone={severity === "note" ? "caution" : "bad"} />
            <div className="grow">
              <Sentence text={message} />
              <p className="meta">
                <span>{SEVERITIES[severity]}</span>
                <span>{guard}</span>
                {path && <span className="mono">{line ? `${path}:${String(line)}` : path}</span>}
              </p>
            </div>
          </li>
        ))}
      </ul>
    </Card>
  );
}
