// Writes the four files that the binary embeds: to `../page`, or to the folder given.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";

const root = import.meta.dirname;
const out = resolve(process.argv[2] ?? join(root, "../page"));

const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: [
    { in: "src/main.tsx", out: "app" },
    { in: "src/styles/index.css", out: "app" },
  ],
  outdir: out,
  bundle: true,
  minify: true,
  metafile: true,
  target: ["chrome123", "firefox120", "safari17.5"],
  // The Markdown parser's build for browsers decodes entities with `innerHTML`. This one has a table.
  conditions: ["worker"],
  define: { "process.env.NODE_ENV": '"production"' },
  legalComments: "none",
  banner: {
    js: "/* eslint-disable */\n/* Built from host/dashboard/web. The libraries' notices are in licenses.txt. */",
  },
});
copyFileSync(join(root, "src/index.html"), join(out, "index.html"));
writeFileSync(
  join(out, "licenses.txt"),
  bundledPackages()
    .map(notice)
    .join(`\n${"-".repeat(80)}\n\n`),
);

function bundledPackages() {
  const folders = Object.values(metafile.outputs)
    .flatMap((output) => Object.entries(output.inputs))
    .filter(([, input]) => input.bytesInOutput > 0)
    .flatMap(([path]) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
  // Dagre comes with this one already bundled into it.
  return [...new Set([...folders, "node_modules/@dagrejs/graphlib"])].sort();
}

function notice(folder) {
  const read = (name) => readFileSync(join(root, folder, name), "utf8");
  const { name, version, license } = JSON.parse(read("package.json"));
  const file = readdirSync(join(root, folder))
    .sort()
    .find((it) => /^licen[sc]e/i.test(it));
  if (!file) throw new Error(`${name} has no licence file`);
  return `${name} ${version} (${license})\n\n${read(file).replaceAll("\r\n", "\n").trim()}\n`;
}
