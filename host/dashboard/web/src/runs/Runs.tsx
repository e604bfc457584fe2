import type { Project } from "../api-types";
import { useRoute } from "../route";
import { RunList } from "./RunList";
import { RunView } from "./RunView";

export function Runs({ project }: { project: Project }) {
  const [run] = useRoute().rest;
  return run ? <RunView key={run} project={project.id} id={run} /> : <RunList project={project.id} />;
}
