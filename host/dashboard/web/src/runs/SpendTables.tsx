import { Coins } from "lucide-react";
import type { SpendBy } from "../api-types";
import { capital, number, tokens } from "../format";
import { Card } from "../ui/Card";
import { Cost } from "../ui/Cost";
import { Empty } from "../ui/Empty";

export const groupsOf = (spendBy: SpendBy) =>
  (["story", "phase", "agent"] as const).filter((group) => spendBy[group].length > 0);

export function SpendTables({ spendBy }: { spendBy: SpendBy }) {
  const groups = groupsOf(spendBy);
  if (groups.length === 0) {
    return (
      <Empty icon={Coins} title="The cost is unknown">
        <p>This run has no record of what its agents used.</p>
      </Empty>
    );
  }
  return (
    <div className="card-grid">
      {groups.map((group) => (
        <Card key={group} title={`By ${group}`}>
          <SpendTable group={group} rows={spendBy[group]} />
        </Card>
      ))}
    </div>
  );
}

export function SpendTable({ group, rows }: { group: string; rows: SpendBy["story"] }) {
  return (
    <table>
      <thead>
        <tr>
          <th>{capital(group)}</th>
          <th className="figure">Attempts</th>
          <th className="figure">Tokens</th>
          <th className="figure">Cost</th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.name}>
            <td>{row.name}</td>
            <td className="figure">{number(row.attempts)}</td>
            <td className="figure">{tokens(row)}</td>
            <td className="figure">
              <Cost spend={row} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
