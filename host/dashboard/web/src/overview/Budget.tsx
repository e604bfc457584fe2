import type { Run } from "../api-types";
import { cost, duration, shortNumber, tokens, usd } from "../format";
import { Card } from "../ui/Card";
import { Meter } from "../ui/Meter";
import { useRunTime } from "../ui/Time";

export function Budget({ run }: { run: Run }) {
  const { spend, budget } = run;
  const time = useRunTime(run);
  return (
    <Card title="Spend and budget">
      <Line name="Cost" text={cost(spend)} used={spend.cost_usd} limit={budget.cost_usd} format={usd} />
      <Line name="Tokens" text={tokens(spend)} used={spend.tokens} limit={budget.tokens} format={shortNumber} />
      <Line name="Time" text={duration(time)} used={time} limit={budget.time_ms} format={duration} />
    </Card>
  );
}

interface LineProps {
  name: string;
  text: string;
  used: number | null;
  limit: number | null;
  format: (limit: number) => string;
}

function Line({ name, text, used, limit, format }: LineProps) {
  const share = used !== null && limit ? used / limit : null;
  return (
    <div className="gauge">
      <div className="spread">
        <span>{name}</span>
        <span>
          <strong>{text}</strong> <span className="muted">{limit === null ? "· no limit" : `of ${format(limit)}`}</span>
        </span>
      </div>
      {share !== null && (
        <Meter
          label={`${name} budget used`}
          share={share}
          tone={share >= 1 ? "bad" : share >= 0.8 ? "caution" : "live"}
        />
      )}
    </div>
  );
}
