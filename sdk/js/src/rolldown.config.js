// The engine sees one bundled file and reads no source map. So the bundle gets a table of its own
// lines, by which an exception names its place in the author's files.

import { SourceMap } from "node:module";
import { relative, resolve } from "node:path";
import { HTTP_ADVICE } from "./missing.js";

const MISSING = resolve("sdk/src/missing.js");

/** @type {import("rolldown").RolldownOptions} */
export default {
  // The host provides these.
  external: [/^ralph:plugin\//],
  transform: {
    // The engine has all of it. By default, jco would rewrite `async` and classes for an older one.
    target: "es2023",
    // By default, jco would bind these names to the engine's timers.
    inject: { setTimeout: [MISSING, "setTimeout"], setInterval: [MISSING, "setInterval"] },
  },
  output: {
    sourcemap: "hidden",
    sourcemapPathTransform: (path, map) => relative(".", resolve(map, "..", path)),
  },
  plugins: [
    {
      // For these jco would add imports to the project's WIT, which no `ralph` provides.
      name: "no-node-capabilities",
      generateBundle(_, bundle) {
        const imports = Object.values(bundle).flatMap((it) => ("imports" in it ? it.imports : []));
        const names = imports.flatMap((it) => /^jco:node\/([a-z\d-]+)/.exec(it)?.[1] ?? []);
        if (names.length === 0) return;
        this.error(
          `a plugin cannot use Node's \`${names.join("`, `")}\`. It reaches files, programs and ` +
            `the network only through \`#ralph\`. For a request: ${HTTP_ADVICE}`,
        );
      },
    },
    {
      name: "authors-lines",
      generateBundle(_, bundle) {
        for (const [name, chunk] of Object.entries(bundle)) {
          if (chunk.type === "asset" && name.endsWith(".map")) delete bundle[name];
          if (chunk.type !== "chunk" || !chunk.map) continue;
          const map = new SourceMap(JSON.parse(chunk.map.toString()));
          const places = chunk.code.split("\n").flatMap((text, line) => {
            const entry = map.findEntry(line, text.search(/\S|$/));
            const isAuthors =
              "originalSource" in entry &&
              entry.generatedLine === line &&
              !/^sdk[\\/]/.test(entry.originalSource);
            return isAuthors
              ? [[line + 1, `${entry.originalSource}:${entry.originalLine + 1}`]]
              : [];
          });
          // The table shares the first line, so that no line's number changes.
          const table = JSON.stringify(Object.fromEntries(places));
          chunk.code = `const AUTHORS_LINES = ${table};${chunk.code}`;
        }
      },
    },
  ],
};
