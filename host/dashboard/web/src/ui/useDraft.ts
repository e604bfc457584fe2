import { useState } from "react";

const drafts = new Map<string, string>();

/** Text that is still there after a look at another tab. */
export function useDraft(key: string): [string, (text: string) => void] {
  const [text, setText] = useState(drafts.get(key) ?? "");
  const write = (next: string) => {
    drafts.set(key, next);
    setText(next);
  };
  return [text, write];
}
