import { Moon, Sun } from "lucide-react";
import { useConnection } from "../api/live";
import { useProjects } from "../api/queries";
import { go, HOME, href, useRoute } from "../route";
import { chooseTheme, useTheme } from "../theme";

export function TopBar({ project }: { project: string | null }) {
  return (
    <header className="top-bar">
      <div className="page">
        <a className="brand" href={HOME} aria-label="ralph: all projects">
          <Moon aria-hidden />
          ralph
        </a>
        {project !== null && <Switcher current={project} />}
        <span className="grow" />
        <ConnectionLight />
        <ThemeToggle />
      </div>
    </header>
  );
}

function Switcher({ current }: { current: string }) {
  const projects = useProjects().data ?? [];
  const { tab } = useRoute();
  if (!projects.some((it) => it.id === current)) return null;
  const isAmbiguous = (name: string) => projects.filter((it) => it.name === name).length > 1;
  return (
    <nav className="crumbs" aria-label="Projects">
      <a href={HOME}>Projects</a>
      <span aria-hidden>/</span>
      <select aria-label="Switch project" value={current} onChange={(event) => go(href(event.target.value, tab))}>
        {projects.map(({ id, name, path }) => (
          <option key={id} value={id}>
            {isAmbiguous(name) ? path : name}
          </option>
        ))}
      </select>
    </nav>
  );
}

function ConnectionLight() {
  const state = useConnection();
  return (
    <span className={`light is-${state}`} role="status" aria-label="Connection">
      {{ connecting: "Connecting", live: "Live", lost: "Reconnecting", locked: "Locked" }[state]}
    </span>
  );
}

function ThemeToggle() {
  const other = useTheme() === "dark" ? "light" : "dark";
  const label = `Use the ${other} theme`;
  return (
    <button className="icon-button" aria-label={label} title={label} onClick={() => chooseTheme(other)}>
      {other === "dark" ? <Moon /> : <Sun />}
    </button>
  );
}
