import type { Backlog } from "../api-types";
import { number } from "../format";
import { doneCount, type Tone } from "../status";

export function Meter({ label, share, tone }: { label: string; share: number; tone: Tone }) {
  const percent = Math.min(100, Math.floor(share * 100));
  return (
    <div className={`meter ${tone}`} role="meter" aria-label={label} aria-valuenow={percent}>
      <i style={{ width: `${percent}%` }} />
    </div>
  );
}

export function StoryProgress({ backlog }: { backlog: Backlog }) {
  const done = doneCount(backlog);
  const share = backlog.total ? done / backlog.total : 0;
  return (
    <div className="gauge">
      <div className="spread">
        <span>
          <strong>{number(done)}</strong> of {number(backlog.total)} {backlog.total === 1 ? "story" : "stories"} done
        </span>
        <span className="muted">{Math.floor((done * 100) / (backlog.total || 1))}%</span>
      </div>
      <Meter label="Stories done" share={share} tone="good" />
    </div>
  );
}
