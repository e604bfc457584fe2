import { SquareKanban } from "lucide-react";
import type { Bucket, Project, Story } from "../api-types";
import { projectPath } from "../api/client";
import { useList } from "../api/useList";
import { number } from "../format";
import { heldCount, type Tone } from "../status";
import { Empty } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import { Loaded } from "../ui/Loaded";
import { ToneIcon } from "../ui/Tone";
import { StoryCard } from "./StoryCard";

export function Stories({ project }: { project: Project }) {
  const { backlog, backlog_problem } = project;
  if (backlog_problem) return <Failure problem={backlog_problem} />;
  if (!backlog) {
    return (
      <Empty icon={SquareKanban} title="No backlog">
        <p>
          Pipelines and loops work from one task, and have no stories. <code>ralph prd</code> writes a backlog.
        </p>
      </Empty>
    );
  }
  return (
    <>
      <p className="meta">
        <strong>{backlog.title}</strong>
        <span className="path">{backlog.path}</span>
      </p>
      <div className="board">
        {heldCount(backlog) > 0 && (
          <Column project={project} title="Needs you" tone="caution" buckets={["attention", "in-design"]} />
        )}
        <Column project={project} title="Open" tone="plain" buckets={["ready", "blocked"]} />
        <Column project={project} title="In Progress" tone="live" buckets={["active"]} />
        <Column project={project} title="Done" tone="good" buckets={["done"]} />
        {backlog.counts.skipped && <Column project={project} title="Skipped" tone="plain" buckets={["skipped"]} />}
      </div>
    </>
  );
}

function Column({ project, title, tone, buckets }: { project: Project; title: string; tone: Tone; buckets: Bucket[] }) {
  const { query, showMore } = useList<Story>(`${projectPath(project.id)}/stories?buckets=${buckets.join(",")}`, 30);
  return (
    <section className="board-column" aria-label={title}>
      <h2>
        <ToneIcon tone={tone} />
        {title} <span className="muted">{query.data && number(query.data.total)}</span>
      </h2>
      <Loaded query={query}>
        {({ items, total }) => (
          <>
            {items.map((story) => (
              <StoryCard key={story.id} project={project} story={story} />
            ))}
            {total === 0 && <p className="none">No stories</p>}
            {items.length < total && <button onClick={showMore}>Show more</button>}
          </>
        )}
      </Loaded>
    </section>
  );
}
