import type { Run } from "../api-types";
import { Check } from "../runs/Check";
import { Card } from "../ui/Card";
import { ToneIcon } from "../ui/Tone";

export function Gates({ declared, checks }: { declared: string[]; checks: Run["checks"] }) {
  // A gate may have words around its command, such as "npm test passes".
  const isChecked = (gate: string) => checks.some(({ name }) => ` ${gate.replaceAll("`", " ")} `.includes(` ${name} `));
  const unchecked = declared.filter((gate) => !isChecked(gate));
  return (
    <Card title="Quality gates">
      {checks.length + unchecked.length === 0 ? (
        <p className="muted">No check has been run, so only the agent’s word says that the work is sound.</p>
      ) : (
        <ul className="icon-list">
          {checks.map((check) => (
            <Check key={check.name} check={check} />
          ))}
          {unchecked.map((gate, i) => (
            <li key={i}>
              <ToneIcon tone="plain" />
              <span className="grow">{gate}</span>
              <span className="verdict plain">Not checked</span>
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
