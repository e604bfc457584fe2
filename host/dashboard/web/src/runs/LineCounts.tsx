import { number } from "../format";

export function LineCounts({ added, removed }: { added: number; removed: number }) {
  return (
    <span className="line-counts">
      <span className="toned good">+{number(added)}</span> <span className="toned bad">−{number(removed)}</span>
    </span>
  );
}
