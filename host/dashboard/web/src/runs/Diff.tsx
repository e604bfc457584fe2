import { ChevronRight } from "lucide-react";
import { memo, useState } from "react";
import { LineCounts } from "./LineCounts";
import { parseDiff, type FileDiff } from "./parseDiff";

/** A longer file, such as a lock file, starts folded. */
const MOST_LINES = 400;

export const Diff = memo(function Diff({ text }: { text: string }) {
  const files = parseDiff(text);
  if (files.length === 0) return <p className="muted">This commit changes no file.</p>;
  return files.map((file) => <File key={file.path} file={file} />);
});

function File({ file: { path, lines } }: { file: FileDiff }) {
  const [isOpen, setOpen] = useState(lines.length <= MOST_LINES);
  const tally = (kind: string) => lines.filter((line) => line.kind === kind).length;
  return (
    <details className="fold diff" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <ChevronRight className="chevron" aria-hidden />
        <span className="grow mono">{path}</span>
        <LineCounts added={tally("added")} removed={tally("removed")} />
      </summary>
      {isOpen &&
        lines.map(({ kind, number, text }, i) => (
          <div key={i} className={`diff-line ${kind}`}>
            <span aria-hidden>{number}</span>
            <span>{text}</span>
          </div>
        ))}
    </details>
  );
}
