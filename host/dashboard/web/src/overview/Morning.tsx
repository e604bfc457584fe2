import type { Project, Run } from "../api-types";
import { Sentence } from "../ui/Sentence";
import { ToneIcon } from "../ui/Tone";
import { isItDone, whatDidItCost, whatNeedsMe, wouldIMergeIt, type Answer } from "./answers";

export function Morning({ project, run }: { project: Project; run: Run }) {
  return (
    <div className="morning">
      <Tile question="Is it done?" answer={isItDone(project, run)} />
      <Tile question="What did it cost?" answer={whatDidItCost(run)} />
      <Tile question="What needs me?" answer={whatNeedsMe(project, run)} />
      <Tile question="Would I merge it?" answer={wouldIMergeIt(run)} />
    </div>
  );
}

function Tile({ question, answer: { tone, headline, detail } }: { question: string; answer: Answer }) {
  return (
    <section className="card tile" aria-label={question}>
      <h2>{question}</h2>
      <p className="headline">
        {tone && <ToneIcon tone={tone} />}
        {headline}
      </p>
      <p className="clamp muted">
        <Sentence text={detail} />
      </p>
    </section>
  );
}
