import { withoutEscapes } from "../format";

/** It takes the focus so that it can be scrolled by keyboard. */
export function Output({ text }: { text: string }) {
  return (
    <pre className="output" tabIndex={0}>
      {withoutEscapes(text).trimEnd() || "(no output)"}
    </pre>
  );
}
