import { useQuery } from "@tanstack/react-query";
import type { Transcript as Page } from "../api-types";
import { cache } from "../api/cache";
import { request } from "../api/client";
import { bytes, withoutEscapes } from "../format";
import { withQuery } from "../route";
import { Fold } from "../ui/Fold";
import { Loaded } from "../ui/Loaded";
import { Output } from "../ui/Output";
import { ToneIcon } from "../ui/Tone";
import { toBlocks, type Block, type ToolUse } from "./blocks";

/** So that a huge transcript shows its start at once. */
const PAGES_AT_ONCE = 4;

type Held = Page & { hasMore: boolean };

export function Transcript({ path }: { path: string }) {
  const query = useQuery({ queryKey: [path], queryFn: () => readOn(path), structuralSharing: false });
  return (
    <Loaded query={query}>
      {({ items, hasMore, size, end }) => (
        <div className="transcript">
          {toBlocks(items).map((block, i) => (
            <Said key={i} block={block} />
          ))}
          {items.length === 0 && <p className="muted">The agent has printed nothing.</p>}
          {hasMore && <button onClick={() => void query.refetch()}>Read on ({bytes(size - end)} left)</button>}
        </div>
      )}
    </Loaded>
  );
}

async function readOn(path: string): Promise<Held> {
  let held = cache.getQueryData<Held>([path]) ?? { size: 0, end: 0, items: [], hasMore: true };
  for (let pages = 0; pages < PAGES_AT_ONCE; pages++) {
    const page = await request<Page>(withQuery(path, { after: held.end }));
    // It stops short of `size` while the agent is in the middle of a line.
    const hasMore = page.end < page.size && page.end > held.end;
    held = { ...page, items: held.items.concat(page.items), hasMore };
    if (!hasMore) break;
  }
  return held;
}

function Said({ block }: { block: Block }) {
  if (block.kind === "tool") return <Tool use={block} />;
  const words = <p className="words">{withoutEscapes(block.text).trim()}</p>;
  if (block.kind === "text") return words;
  if (block.kind === "thinking") return <Fold summary="Thinking">{words}</Fold>;
  const tone = block.kind === "failure" ? "bad" : "plain";
  return (
    <div className={`callout ${tone}`}>
      <ToneIcon tone={tone} label={block.kind} />
      <div className="grow">{words}</div>
    </div>
  );
}

function Tool({ use: { name, summary, input, result } }: { use: ToolUse }) {
  const line = (
    <>
      <strong>{name}</strong>
      <span className="grow mono one-line">{summary}</span>
      {result && <ToneIcon tone={result.ok ? "good" : "bad"} label={result.ok ? "Succeeded" : "Failed"} />}
    </>
  );
  return (
    <div className="tool">
      <Fold summary={line}>
        {input && <Output text={readable(input)} />}
        {result ? <Output text={result.output} /> : <p className="muted">No result has come.</p>}
      </Fold>
    </div>
  );
}

/** A tool's input is usually JSON, in which a script or a file would be one long line. */
function readable(input: string): string {
  try {
    const fields: unknown = JSON.parse(input);
    if (typeof fields !== "object" || fields === null) return input;
    const shown = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
    return Object.entries(fields)
      .map(([name, value]) => `${name}: ${shown(value)}`)
      .join("\n");
  } catch {
    return input;
  }
}
