import type { TranscriptItem } from "../api-types";

export interface ToolUse {
  kind: "tool";
  name: string;
  summary: string;
  input: string;
  result: { ok: boolean; output: string } | null;
}

export type Block = { kind: "text" | "thinking" | "notice" | "failure"; text: string } | ToolUse;

/** Joins the pieces of each message, and gives each tool call its result. */
export function toBlocks(items: TranscriptItem[]): Block[] {
  const blocks: Block[] = [];
  const calls = new Map<string, ToolUse>();
  let previous: TranscriptItem["kind"] | undefined;
  for (const item of items) {
    const last = blocks.at(-1);
    if (item.kind === "tool-call") {
      const call: ToolUse = { ...item, kind: "tool", result: null };
      calls.set(item.id, call);
      blocks.push(call);
    } else if (item.kind === "tool-result") {
      const call = calls.get(item.id);
      if (call) call.result = item;
      else blocks.push({ kind: "tool", name: "Result", summary: "", input: "", result: item });
    } else if (item.kind !== "message-end") {
      const continues = previous === item.kind && (item.kind === "text" || item.kind === "thinking");
      if (continues && last?.kind === item.kind) last.text += item.text;
      else blocks.push({ ...item });
    }
    previous = item.kind;
  }
  return blocks.filter((block) => block.kind === "tool" || block.text.trim() !== "");
}
