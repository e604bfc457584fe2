import { FolderX } from "lucide-react";
import type { Project } from "../api-types";
import { useProjects } from "../api/queries";
import { capital } from "../format";
import { Logs } from "../logs/Logs";
import { Metrics } from "../metrics/Metrics";
import { Guardrails } from "../notes/Guardrails";
import { Progress } from "../notes/Progress";
import { Overview } from "../overview/Overview";
import { HOME, useRoute } from "../route";
import { Runs } from "../runs/Runs";
import { Boundary } from "../shell/Boundary";
import { useTitle } from "../shell/useTitle";
import { Stories } from "../stories/Stories";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { ProjectHeader } from "./ProjectHeader";
import { Tabs } from "./Tabs";

const PANELS = {
  overview: Overview,
  stories: Stories,
  runs: Runs,
  logs: Logs,
  progress: Progress,
  guardrails: Guardrails,
  metrics: Metrics,
};

export function ProjectView({ id }: { id: string }) {
  // The switcher needs the whole list anyway.
  const query = useProjects();
  return (
    <Loaded query={query}>
      {(projects) => {
        const project = projects.find((it) => it.id === id);
        if (project && !project.is_missing) return <Found project={project} />;
        return (
          <Empty icon={FolderX} title={project ? "This project’s folder is missing" : "No such project"}>
            <p>{project ? `Nothing is at ${project.path}. It may have been moved.` : "It may have been forgotten."}</p>
            <a href={HOME}>See all projects</a>
          </Empty>
        );
      }}
    </Loaded>
  );
}

function Found({ project }: { project: Project }) {
  const { tab } = useRoute();
  const Panel = PANELS[tab];
  useTitle(`${capital(tab)} · ${project.name}`);
  return (
    <>
      <ProjectHeader project={project} />
      <Tabs project={project} current={tab} />
      <div id="panel" className="stack" role="tabpanel" aria-labelledby={`tab-${tab}`} tabIndex={0}>
        <Boundary key={tab}>
          <Panel project={project} />
        </Boundary>
      </div>
    </>
  );
}
