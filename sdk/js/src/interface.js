// The host's interfaces that only some kinds of plugin import.

/**
 * The way to one such interface. The entry module of a kind that has it connects it, once
 * `plugin.js` has been loaded, so that no other kind imports it.
 * @template T
 */
export class Interface {
  /** @type {T | undefined} */
  #bindings;
  #misuse;

  /**
   * @param {string} name Its name in the SDK.
   * @param {string} users The kinds of plugin that have it.
   */
  constructor(name, users) {
    this.#misuse = `\`${name}\` works only inside the functions of ${users}`;
  }

  /** @param {T} bindings */
  connect(bindings) {
    this.#bindings = bindings;
  }

  /** The generated bindings. */
  get host() {
    if (!this.#bindings) throw new TypeError(this.#misuse);
    return this.#bindings;
  }
}
