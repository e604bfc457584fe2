/** In characters. The engine could not handle a much longer line within a call's time and memory. */
const LINE_LIMIT = 8_000_000;

/** Joins chunks into lines, wherever they were cut. */
export class Lines {
  #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #partial = "";
  #skipping = false;
  #notify;

  /** @param {(notice: string) => void} notify Told of each line that is skipped. */
  constructor(notify) {
    this.#notify = notify;
  }

  /**
   * A chunk's text. A character that is cut off waits for the next one.
   * @param {Uint8Array} bytes
   */
  decode(bytes) {
    return this.#decoder.decode(bytes, { stream: true });
  }

  /**
   * The lines that `text` completes.
   * @param {string} text
   */
  *feed(text) {
    const pieces = text.split("\n");
    const rest = pieces.pop() ?? "";
    for (const piece of pieces) {
      this.#extend(piece);
      const line = this.#partial;
      this.#partial = "";
      if (!this.#skipping) yield line.endsWith("\r") ? line.slice(0, -1) : line;
      this.#skipping = false;
    }
    this.#extend(rest);
  }

  /** The last line, if it has no ending. */
  *end() {
    this.#extend(this.#decoder.decode());
    if (this.#partial) yield* this.feed("\n");
  }

  /** @param {string} text */
  #extend(text) {
    if (this.#skipping) return;
    this.#partial += text;
    if (this.#partial.length > LINE_LIMIT) {
      this.#partial = "";
      this.#skipping = true;
      this.#notify("skipped a line of output over 8 million characters");
    }
  }
}
