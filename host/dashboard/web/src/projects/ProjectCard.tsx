import type { Project } from "../api-types";
import { number } from "../format";
import { href } from "../route";
import { KINDS, needs } from "../status";
import { Cost } from "../ui/Cost";
import { Facts } from "../ui/Facts";
import { StoryProgress } from "../ui/Meter";
import { Ago } from "../ui/Time";
import { Badge, StatusBadge, ToneIcon } from "../ui/Tone";
import { ForgetProject } from "./ForgetProject";

export function ProjectCard({ project }: { project: Project }) {
  const { id, name, path, latest, backlog, last_activity } = project;
  const wanted = needs(project);
  const tone = wanted.length > 0 ? "caution" : "good";
  return (
    <article className="card project-card" aria-label={name}>
      <header>
        <div className="spread">
          <h2>
            <a href={href(id)}>{name}</a>
          </h2>
          {latest ? (
            <StatusBadge run={latest} />
          ) : (
            <Badge tone="plain">{project.is_missing ? "Missing" : "Idle"}</Badge>
          )}
        </div>
        <p className="path">{path}</p>
      </header>
      <div className="grow">
        {backlog ? (
          <StoryProgress backlog={backlog} />
        ) : (
          <p className="clamp muted">
            {latest ? `${KINDS[latest.kind]}: ${latest.task}` : "Nothing has run here yet."}
          </p>
        )}
      </div>
      <Facts
        facts={{
          "Last activity": last_activity ? <Ago at={last_activity} /> : "None",
          "Last run’s cost": latest ? <Cost spend={latest.spend} /> : "–",
          Runs: number(project.run_count),
        }}
      />
      <footer className={tone}>
        <ToneIcon tone={tone} />
        <span className="grow">{wanted.join(" · ") || "Nothing needs you"}</span>
        <ForgetProject project={project} />
      </footer>
    </article>
  );
}
