import { History } from "lucide-react";
import type { RunRow } from "../api-types";
import { projectPath } from "../api/client";
import { usePage } from "../api/queries";
import { commits, number } from "../format";
import { go, href, useRoute, withQuery } from "../route";
import { KINDS } from "../status";
import { Cost } from "../ui/Cost";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { Clock, RunTime } from "../ui/Time";
import { StatusBadge } from "../ui/Tone";

const PAGE_SIZE = 25;

export function RunList({ project }: { project: string }) {
  const page = Math.max(1, parseInt(useRoute().query.get("page") ?? "") || 1);
  const query = usePage<RunRow>(`${projectPath(project)}/runs`, (page - 1) * PAGE_SIZE, PAGE_SIZE);
  return (
    <Loaded query={query}>
      {({ items, total }) =>
        total === 0 ? (
          <Empty icon={History} title="No runs yet">
            <p>Each run in this project will be listed here, with its steps, changes and cost.</p>
          </Empty>
        ) : (
          <>
            <Table project={project} runs={items} />
            <Pager project={project} page={page} total={total} />
          </>
        )
      }
    </Loaded>
  );
}

function Table({ project, runs }: { project: string; runs: RunRow[] }) {
  return (
    <div className="card flush">
      <table className="runs" aria-label="Runs">
        <thead>
          <tr>
            <th>Run</th>
            <th>Result</th>
            <th className="wide">Started</th>
            <th className="figure wide">Duration</th>
            <th className="figure wide">Commits</th>
            <th className="figure">Cost</th>
          </tr>
        </thead>
        <tbody>
          {runs.map((run) => (
            <tr key={run.id}>
              <td>
                <a className="clamp strong" href={href(project, "runs", run.id)}>
                  {run.task || run.id}
                </a>
                <span className="meta">
                  <span>{KINDS[run.kind]}</span>
                  <span className="mono">{run.id}</span>
                </span>
              </td>
              <td>
                <StatusBadge run={run} />
              </td>
              <td className="wide">
                <Clock at={run.started_at} />
              </td>
              <td className="figure wide">
                <RunTime run={run} />
              </td>
              <td className="figure wide">{commits(run)}</td>
              <td className="figure">
                <Cost spend={run.spend} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Pager({ project, page, total }: { project: string; page: number; total: number }) {
  const pages = Math.ceil(total / PAGE_SIZE);
  if (pages === 1 && page === 1) return null;
  const turn = (to: number) => go(withQuery(href(project, "runs"), { page: Math.min(to, pages) }));
  return (
    <nav className="row" aria-label="Pages">
      <span className="grow muted">
        Page {page} of {pages} · {number(total)} runs
      </span>
      <button disabled={page === 1} onClick={() => turn(page - 1)}>
        Newer
      </button>
      <button disabled={page >= pages} onClick={() => turn(page + 1)}>
        Older
      </button>
    </nav>
  );
}
