import { Hourglass, Timer } from "lucide-react";
import type { Project, Story } from "../api-types";
import { count, duration } from "../format";
import { href } from "../route";
import { Sentence } from "../ui/Sentence";
import { Elapsed } from "../ui/Time";
import { Reopen } from "./Reopen";

export function StoryCard({ project, story }: { project: Project; story: Story }) {
  const { id, title, reason, waiting_on, started_at, elapsed_ms, iterations } = story;
  const why = reason ?? (story.bucket === "in-design" ? "Still in design." : null);
  return (
    <article className="story" aria-label={id}>
      <div className="spread">
        <span className="mono muted">{id}</span>
        {story.can_reopen && <Reopen project={project.id} story={story} />}
      </div>
      <h3>{title}</h3>
      {why && (
        <p className="reason">
          <Sentence text={why} />
        </p>
      )}
      {project.questions.some((it) => it.story === id) && <a href={href(project.id)}>Answer its question</a>}
      {waiting_on.length > 0 && (
        <p className="note">
          <Hourglass aria-hidden /> Waiting on: {waiting_on.join(", ")}
        </p>
      )}
      {(started_at !== null || elapsed_ms !== null) && (
        <p className="note">
          <Timer aria-hidden />
          <span>
            {started_at ? <Elapsed since={started_at} plusMs={elapsed_ms ?? 0} /> : duration(elapsed_ms ?? 0)}
            {iterations > 0 && ` · ${count(iterations, "iteration")}`}
          </span>
        </p>
      )}
    </article>
  );
}
