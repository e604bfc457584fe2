import type { ReactNode } from "react";
import { Sentence } from "./Sentence";
import { ToneIcon } from "./Tone";

interface Props {
  problem: { message: string; remedy?: string | null } | null;
  children?: ReactNode;
}

export function Failure({ problem, children }: Props) {
  if (!problem) return null;
  return (
    <div className="callout bad" role="alert">
      <ToneIcon tone="bad" />
      <div className="grow">
        <strong>
          <Sentence text={problem.message} />
        </strong>
        {problem.remedy && (
          <p>
            <Sentence text={problem.remedy} />
          </p>
        )}
      </div>
      {children}
    </div>
  );
}
