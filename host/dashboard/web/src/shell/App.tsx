import { useEffect, useRef } from "react";
import { useSession } from "../api/queries";
import { ProjectView } from "../project/ProjectView";
import { Landing } from "../projects/Landing";
import { useRoute } from "../route";
import { Toast } from "../ui/Toast";
import { Boundary } from "./Boundary";
import { Notices } from "./Notices";
import { TopBar } from "./TopBar";

export function App() {
  const { project, tab, rest } = useRoute();
  const version = useSession().data?.version;
  const main = useRef<HTMLElement>(null);
  const place = [project, tab, ...rest].join("/");
  const lastPlace = useRef(place);
  useEffect(() => {
    if (lastPlace.current === place) return;
    lastPlace.current = place;
    if (document.activeElement !== document.body) return;
    // The link that led here is gone, so this is like a new page.
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [place]);
  return (
    <>
      <TopBar project={project} />
      <main ref={main} tabIndex={-1} className="page">
        <Notices />
        <Boundary key={project}>{project === null ? <Landing /> : <ProjectView id={project} />}</Boundary>
      </main>
      <footer className="page colophon">
        <span>ralph {version}</span>
        <a href="/licenses.txt">Licences</a>
      </footer>
      <Toast />
    </>
  );
}
