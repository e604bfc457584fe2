import type { SpendBy } from "../api-types";
import { SpendTable } from "../runs/SpendTables";
import { Card } from "../ui/Card";
import { Fold } from "../ui/Fold";
import { Chart } from "./Chart";
import { spending } from "./charts";

const MOST_BARS = 12;

interface Props {
  group: string;
  rows: SpendBy["story"];
}

export function SpendCharts({ group, rows }: Props) {
  return (
    <Card title={`Cost and tokens by ${group}`}>
      <div className="card-grid">
        <Bars group={group} rows={rows} measure="cost_usd" name="Cost" />
        <Bars group={group} rows={rows} measure="tokens" name="Tokens" />
      </div>
      <Fold summary="As a table">
        <SpendTable group={group} rows={rows} />
      </Fold>
    </Card>
  );
}

function Bars({ group, rows, measure, name }: Props & { measure: "cost_usd" | "tokens"; name: string }) {
  // An empty bar would read as zero, so what is unknown gets none.
  const known = rows.filter((row) => row[measure] !== null);
  const shown = known.toSorted((a, b) => (b[measure] ?? 0) - (a[measure] ?? 0)).slice(0, MOST_BARS);
  return (
    <div className="stack tight">
      <h3>
        {name}
        {shown.length < known.length && `, the highest ${MOST_BARS}`}
        {known.length > 0 && known.length < rows.length && ` (unknown for ${rows.length - known.length} more)`}
      </h3>
      {shown.length === 0 ? (
        <p className="muted">Unknown: no agent reported any.</p>
      ) : (
        <Chart label={`${name} by ${group}`} config={spending(shown, measure)} height={shown.length * 26 + 40} />
      )}
    </div>
  );
}
