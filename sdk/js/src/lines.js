// Cuts a stream of bytes into lines.

/** The most characters in a line. The engine could not handle many more within a call's limits. */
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
   * Decodes a chunk. A character that is cut off waits for the next chunk.
   * @param {Uint8Array} bytes
   */
  decode(bytes) {
    return this.#decoder.decode(bytes, { stream: true });
  }

  /**
   * Yields the lines that `text` completes.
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

  /** Yields the last line, if it has no ending. */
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
