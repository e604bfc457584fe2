import { GitCommitHorizontal } from "lucide-react";
import type { Run } from "../api-types";
import { runPath } from "../api/client";
import { count, shortCommit } from "../format";
import { href } from "../route";
import { Card } from "../ui/Card";
import { Empty } from "../ui/Empty";
import { Fold } from "../ui/Fold";
import { CommitView } from "./CommitView";
import { LineCounts } from "./LineCounts";

export function Changes({ project, run, chosen }: { project: string; run: Run; chosen: string | undefined }) {
  const { commit_list: commits, changed_files: files } = run;
  const current = chosen ?? commits[0]?.id;
  if (!current && files.length === 0) {
    return (
      <Empty icon={GitCommitHorizontal} title="No changes">
        <p>This run has recorded no commit and no changed file.</p>
      </Empty>
    );
  }
  return (
    <>
      <Card title="Commits">
        {commits.length === 0 && <p className="muted">Nothing has been committed.</p>}
        <ol className="commits">
          {commits.map(({ id, subject }) => (
            <li key={id}>
              <a href={href(project, "runs", run.id, "changes", id)} aria-current={id === current || undefined}>
                <span className="mono muted">{shortCommit(id)}</span> {subject}
              </a>
            </li>
          ))}
        </ol>
        {files.length > 0 && (
          <Fold summary={`${count(files.length, "file")} changed in all`}>
            {files.map((file) => (
              <p className="row" key={file.path}>
                <span className="grow mono">{file.path}</span>
                <span className="muted">{file.kind}</span>
                <LineCounts added={file.lines_added} removed={file.lines_removed} />
              </p>
            ))}
          </Fold>
        )}
      </Card>
      {current && <CommitView path={`${runPath(project, run.id)}/commits/${encodeURIComponent(current)}`} />}
    </>
  );
}
