import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Copies the machine's only run under older ids, until there are `total`. */
export function multiplyRun(machine, total) {
  const runs = join(machine.home, ".ralph/runs");
  const id = readdirSync(runs).find((it) => /^\d{8}-/.test(it));
  const journal = readFileSync(join(runs, id, "journal.jsonl"), "utf8");
  for (let n = 1; n < total; n++) {
    const copy = `20200101-000000-${String(n).padStart(4, "0")}`;
    // The page never reads snapshots, which are most of a run's files.
    cpSync(join(runs, id), join(runs, copy), { recursive: true, filter: (path) => !path.endsWith("/snapshots") });
    writeFileSync(join(runs, copy, "journal.jsonl"), journal.replaceAll(id, copy));
  }
}
