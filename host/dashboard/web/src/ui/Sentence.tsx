import { capital } from "../format";

/** Words written for a terminal: they may start in lower case, and have code in backticks. */
export function Sentence({ text }: { text: string }) {
  return <Words text={/^[a-z]+[ ,]/.test(text) ? capital(text) : text} />;
}

export function Words({ text }: { text: string }) {
  const parts = text.split(/`([^`\n]+)`/);
  return <span className="words">{parts.map((part, i) => (i % 2 ? <code key={i}>{part}</code> : part))}</span>;
}
