import { ArrowDown } from "lucide-react";
import { memo, useLayoutEffect, useRef, useState } from "react";
import type { LogPage } from "../api-types";
import { withoutEscapes } from "../format";

const NEAR_END_PX = 24;

/** Stays at the end as lines come, unless the reader has scrolled up. */
export function LogLines({ lines, search }: { lines: LogPage["lines"]; search: string }) {
  const box = useRef<HTMLDivElement>(null);
  const first = useRef<{ line: HTMLElement; top: number }>(null);
  const [isAtEnd, setAtEnd] = useState(true);

  useLayoutEffect(() => {
    const view = box.current;
    if (!view) return;
    const shift = first.current?.line.isConnected ? first.current.line.offsetTop - first.current.top : 0;
    // Earlier lines have pushed the rest down. Not every browser makes up for that by itself.
    if (shift > 0) view.scrollTop += shift;
    else if (isAtEnd) view.scrollTop = view.scrollHeight;
    const line = view.firstElementChild as HTMLElement;
    first.current = { line, top: line.offsetTop };
  }, [lines, isAtEnd]);

  return (
    <>
      <div
        ref={box}
        className="log-lines"
        role="log"
        aria-label="Lines"
        aria-live="off"
        tabIndex={0}
        onScroll={({ currentTarget: it }) => setAtEnd(it.scrollHeight - it.scrollTop - it.clientHeight < NEAR_END_PX)}
      >
        {lines.map(({ offset, text }) => (
          <Line key={offset} text={text} search={search} />
        ))}
      </div>
      {!isAtEnd && (
        <button className="to-end" onClick={() => setAtEnd(true)}>
          <ArrowDown aria-hidden /> Jump to the end
        </button>
      )}
    </>
  );
}

const Line = memo(function Line({ text, search }: { text: string; search: string }) {
  const plain = withoutEscapes(text);
  if (!search) return <div>{plain}</div>;
  const parts = plain.split(new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i"));
  return <div>{parts.map((part, i) => (i % 2 ? <mark key={i}>{part}</mark> : part))}</div>;
});
