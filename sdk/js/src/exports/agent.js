// The entry module of the world `agent-plugin`, which calls the author's `plugin.js`.

/** @import * as wit from "ralph:plugin/parser@1.1.0" */
/** @import { Agent, Emit } from "../types.js" */
import * as usageHost from "ralph:plugin/usage-host@1.1.0";
import { attemptOf } from "../attempt.js";
import { fallible, infallible, load } from "../boundary.js";
import { eventToHost, exitFromHost, failureToHost } from "../convert.js";
import { Failure } from "../errors.js";
import { Lines } from "../lines.js";
import { setUsageHost } from "../usage.js";

setUsageHost(usageHost);

/** @type {Agent} */
const plugin = await load("agent", [["run"], ["parser"]]);

/** @type {typeof import("ralph:plugin/adapter@1.1.0")} */
export const adapter = {
  run: (attempt) => fallible(Failure, failureToHost, () => void plugin.run(attemptOf(attempt))),
};

/** @implements {wit.Reader} */
class Reader {
  /** @type {wit.Event[]} */
  #events = [];
  /** @type {Emit} */
  #emit = (event) => void this.#events.push(eventToHost(event));
  #parser = infallible(() => plugin.parser(this.#emit));
  #lines = {
    stdout: new Lines((text) => this.#emit({ type: "notice", text })),
    stderr: new Lines((text) => this.#emit({ type: "notice", text })),
  };

  /**
   * @param {wit.Channel} channel
   * @param {Uint8Array} bytes
   */
  feed(channel, bytes) {
    return infallible(() => {
      const text = this.#lines[channel].decode(bytes);
      if (channel === "stdout" && text) this.#parser.screen?.(text);
      for (const line of this.#lines[channel].feed(text)) this.#parser[channel]?.(line);
      return this.#events.splice(0);
    });
  }

  /** @param {wit.Exit} exit */
  finish(exit) {
    return infallible(() => {
      for (const line of this.#lines.stdout.end()) this.#parser.stdout?.(line);
      for (const line of this.#lines.stderr.end()) this.#parser.stderr?.(line);
      this.#parser.finish?.(exitFromHost(exit));
      return this.#events.splice(0);
    });
  }
}

export const parser = { Reader };
