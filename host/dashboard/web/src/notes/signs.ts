export interface Part {
  /** Null for ordinary Markdown. */
  sign: { name: string; origin: "core" | "learned" | null } | null;
  text: string;
}

/** Cuts the guardrails into their signs and what lies between. */
export function splitSigns(markdown: string): Part[] {
  let part: Part = { sign: null, text: "" };
  const parts = [part];
  let origin: "core" | "learned" | null = null;
  let fence: string | null = null;
  for (const line of markdown.split(/\r?\n/)) {
    const marker = line.match(/^ {0,3}(`{3,}|~{3,})/)?.[1];
    if (marker && fence === null) fence = marker;
    else if (marker && fence !== null && marker.startsWith(fence)) fence = null;

    const [, level, title = ""] = (fence === null && line.match(/^(#{1,3})\s+(.*)/)) || [];
    if (level === "##") origin = /^core/i.test(title) ? "core" : /^learned/i.test(title) ? "learned" : null;
    const name = level === "###" ? title.match(/^Sign:\s*(.*)/i)?.[1] : undefined;
    if (name !== undefined) {
      parts.push((part = { sign: { name, origin }, text: "" }));
      continue;
    }
    if (part.sign && (level || (fence === null && /^-{3,}\s*$/.test(line))))
      parts.push((part = { sign: null, text: "" }));
    part.text += `${line}\n`;
  }
  return parts;
}
