import { CircleCheck, CircleDashed, CircleDot, CircleX, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { RunRow } from "../api-types";
import { STATUSES, type Tone } from "../status";

const ICONS = { good: CircleCheck, bad: CircleX, caution: TriangleAlert, live: CircleDot, plain: CircleDashed };

/** Each tone has a shape of its own, so that colour is never the only signal. */
export function ToneIcon({ tone, label }: { tone: Tone; label?: string }) {
  const Icon = ICONS[tone];
  const name = label ? { role: "img", "aria-label": label } : { "aria-hidden": true };
  return <Icon className={`tone-icon ${tone}`} {...name} />;
}

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }) {
  return (
    <span className={`badge ${tone}`}>
      <ToneIcon tone={tone} />
      {children}
    </span>
  );
}

export function StatusBadge({ run }: { run: RunRow }) {
  const { label, tone } = STATUSES[run.status];
  return <Badge tone={tone}>{label}</Badge>;
}
