import type { Spend } from "../api-types";
import { cost, costCaveat } from "../format";

export function Cost({ spend }: { spend: Spend }) {
  return (
    <span className={spend.cost_usd === null ? "muted" : undefined} title={costCaveat(spend) ?? undefined}>
      {cost(spend)}
    </span>
  );
}
