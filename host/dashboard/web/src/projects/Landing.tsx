import { FolderOpen, Plus } from "lucide-react";
import { useState } from "react";
import type { Project } from "../api-types";
import { useProjects } from "../api/queries";
import { count } from "../format";
import { useTitle } from "../shell/useTitle";
import { isLive, needs } from "../status";
import { ActionButton } from "../ui/ActionButton";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { AddProject } from "./AddProject";
import { ProjectCard } from "./ProjectCard";

export function Landing() {
  const query = useProjects();
  const [isAdding, setAdding] = useState(false);
  useTitle("Projects");
  return (
    <>
      <header className="page-head">
        <div className="grow">
          <h1>Projects</h1>
          <p className="muted">{query.data && summary(query.data)}</p>
        </div>
        <ActionButton className="primary" onClick={() => setAdding(true)}>
          <Plus aria-hidden /> Add project
        </ActionButton>
      </header>
      <Loaded query={query}>
        {(projects) =>
          projects.length === 0 ? (
            <Empty icon={FolderOpen} title="No projects yet">
              <p>
                Add a project’s folder, or start <code>ralph dashboard</code> there.
              </p>
            </Empty>
          ) : (
            <div className="project-grid">
              {projects.map((project) => (
                <ProjectCard key={project.id} project={project} />
              ))}
            </div>
          )
        }
      </Loaded>
      {isAdding && <AddProject onClose={() => setAdding(false)} />}
    </>
  );
}

function summary(projects: Project[]): string {
  if (projects.length === 0) return "";
  const running = projects.filter((it) => isLive(it.latest)).length;
  const needy = projects.filter((it) => needs(it).length > 0).length;
  return `${needy ? count(needy, "needs you", "need you") : "Nothing needs you"} · ${running || "none"} running`;
}
