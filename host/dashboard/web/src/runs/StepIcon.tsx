import {
  Bot,
  CornerDownRight,
  Flag,
  GitCommitHorizontal,
  Hourglass,
  Info,
  ListChecks,
  MessageCircleQuestionMark,
  MessageSquare,
  Play,
  Repeat,
} from "lucide-react";
import type { Step } from "../api-types";
import { ToneIcon } from "../ui/Tone";

const KINDS = {
  iteration: Repeat,
  phase: Play,
  route: CornerDownRight,
  attempt: Bot,
  check: ListChecks,
  commit: GitCommitHorizontal,
  wait: Hourglass,
  question: MessageCircleQuestionMark,
  message: MessageSquare,
  note: Info,
  end: Flag,
};
const RESULTS = { good: "Succeeded", bad: "Failed", caution: "Warning" };

/** A step's result or, if it has none, its kind. */
export function StepIcon({ step: { kind, tone } }: { step: Step }) {
  const hasResult = tone !== "plain" && !["commit", "wait", "question"].includes(kind);
  if (hasResult) return <ToneIcon tone={tone} label={RESULTS[tone]} />;
  const Icon = KINDS[kind];
  return <Icon className={`tone-icon ${tone}`} aria-hidden />;
}
