export interface DiffLine {
  kind: "added" | "removed" | "same" | "remark";
  /** In the old file if it was removed, and otherwise in the new. */
  number: number | null;
  text: string;
}

export interface FileDiff {
  path: string;
  lines: DiffLine[];
}

export function parseDiff(diff: string): FileDiff[] {
  return diff
    .split(/^diff --git /m)
    .slice(1)
    .map(parseFile);
}

function parseFile(section: string): FileDiff {
  const [names = "", ...rest] = section.replace(/\n$/, "").split("\n");
  const lines: DiffLine[] = [];
  let at: { before: number; after: number } | null = null;
  for (const text of rest) {
    const hunk = text.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (hunk) at = { before: Number(hunk[1]), after: Number(hunk[2]) };
    if (!at || hunk || text.startsWith("\\")) {
      if (!/^(index|---|\+\+\+|new file mode 100644)( |$)/.test(text))
        lines.push({ kind: "remark", number: null, text });
    } else if (text.startsWith("+")) {
      lines.push({ kind: "added", number: at.after++, text });
    } else if (text.startsWith("-")) {
      lines.push({ kind: "removed", number: at.before++, text });
    } else {
      at.before++;
      lines.push({ kind: "same", number: at.after++, text });
    }
  }
  return { path: names.match(/ "?b\/(.*?)"?$/)?.[1] ?? names, lines };
}
