import type { Run } from "../api-types";
import { Fold } from "../ui/Fold";
import { Output } from "../ui/Output";
import { ToneIcon } from "../ui/Tone";

type Result = Run["checks"][number];

export function Check({ check }: { check: Omit<Result, "advisory" | "flaky"> & Partial<Result> }) {
  const { name, passed, advisory, flaky, output_tail } = check;
  const tone = passed && !flaky ? "good" : passed || advisory ? "caution" : "bad";
  const words = [passed ? "Passed" : "Failed", flaky && "flaky", advisory && "advisory"];
  return (
    <li>
      <ToneIcon tone={tone} />
      <div className="grow">
        <div className="spread">
          <span className="mono">{name}</span>
          <span className={`verdict ${tone}`}>{words.filter(Boolean).join(", ")}</span>
        </div>
        {output_tail?.trim() && (
          <Fold summary="Output">
            <Output text={output_tail} />
          </Fold>
        )}
      </div>
    </li>
  );
}
