import { Hourglass } from "lucide-react";
import type { Activity, Run } from "../api-types";
import { Sentence, Words } from "../ui/Sentence";
import { Clock, Countdown, Elapsed } from "../ui/Time";
import { ToneIcon } from "../ui/Tone";

/** What a run is doing or, once it is over, why it ended. */
export function RunState({ run }: { run: Run }) {
  if (run.now.length > 0) return run.now.map((activity, i) => <Doing key={activity.item ?? i} activity={activity} />);
  if (!run.reason && !run.remedy) return null;
  return (
    <div>
      <p>
        <Sentence text={run.reason} />
      </p>
      {run.remedy && (
        <p className="muted">
          <Sentence text={run.remedy} />
        </p>
      )}
    </div>
  );
}

function Doing({ activity: { item, phase, doing, since, until, attempt } }: { activity: Activity }) {
  return (
    <div className="callout live">
      {until ? <Hourglass aria-hidden /> : <ToneIcon tone="live" />}
      <p className="grow">
        {item && <strong>{item}: </strong>}
        {until ? <Sentence text={doing} /> : <Words text={doing} />}
      </p>
      <p className="meta">
        {phase && <span>Phase {phase}</span>}
        {attempt !== null && <span>Attempt {attempt}</span>}
        {until ? (
          <strong>
            Until <Clock at={until} />, in <Countdown to={until} />
          </strong>
        ) : (
          <Elapsed since={since} />
        )}
      </p>
    </div>
  );
}
