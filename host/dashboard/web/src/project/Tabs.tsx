import { useEffect, type KeyboardEvent } from "react";
import type { Project } from "../api-types";
import { capital } from "../format";
import { go, href, TABS, type Tab } from "../route";

const element = (tab: Tab) => document.getElementById(`tab-${tab}`);

export function Tabs({ project, current }: { project: Project; current: Tab }) {
  useEffect(() => {
    // On a phone, the row of tabs scrolls.
    element(current)?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [current]);

  const move = (event: KeyboardEvent, from: number) => {
    const to = { ArrowLeft: from - 1, ArrowRight: (from + 1) % TABS.length, Home: 0, End: -1 }[event.key];
    const tab = to === undefined || event.altKey || event.metaKey ? undefined : TABS.at(to);
    if (!tab) return;
    event.preventDefault();
    element(tab)?.focus();
    go(href(project.id, tab));
  };
  return (
    <div className="tabs" role="tablist" aria-label="Views of the project">
      {TABS.map((tab, index) => (
        <a
          key={tab}
          id={`tab-${tab}`}
          role="tab"
          href={href(project.id, tab)}
          aria-selected={tab === current}
          aria-controls="panel"
          tabIndex={tab === current ? 0 : -1}
          onKeyDown={(event) => move(event, index)}
        >
          {capital(tab)}
        </a>
      ))}
    </div>
  );
}
