// A machine of the test's own: a fresh home, and a PATH whose only agent is a stand-in.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";

const TOOLS =
  `basename bash cat chmod cp cut dirname echo env false git grep head ln ls mkdir mkfifo mv rm sed setsid sh
  sleep sort touch tr true uname wc`.split(/\s+/);

export function which(program) {
  const found = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => fs.existsSync(path));
  return found ?? assert.fail(`${program} is not on PATH`);
}

export function write(path, text) {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
}

export class Machine {
  root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "ralph-page-")));
  home = join(this.root, "home");
  /** Where stand-ins may write, besides their project. */
  notes = join(this.root, "notes");
  #children = new Map();

  constructor() {
    const { RALPH, RALPH_DASHBOARD_PAGE, RALPH_TEST_CACHE } = process.env;
    assert.ok(RALPH, "set RALPH to the program to test");
    this.program = resolve(RALPH);
    for (const folder of ["bin", "home/.ralph", "notes", "tmp"]) {
      fs.mkdirSync(join(this.root, folder), { recursive: true });
    }
    for (const tool of TOOLS) fs.symlinkSync(which(tool), join(this.root, "bin", tool));
    if (RALPH_TEST_CACHE) {
      fs.mkdirSync(RALPH_TEST_CACHE, { recursive: true });
      fs.symlinkSync(resolve(RALPH_TEST_CACHE), join(this.home, ".ralph/cache"));
    }
    write(join(this.root, "bin/claude"), fs.readFileSync(join(import.meta.dirname, "claude.sh"), "utf8"));
    write(join(this.home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    write(
      join(this.home, ".config/ralph-workflow.toml"),
      `[general]\nretry_delay_ms = 0\n[sandbox]\nwrite = [${JSON.stringify(this.notes)}]\n`,
    );
    this.env = {
      HOME: this.home,
      PATH: join(this.root, "bin"),
      TMPDIR: join(this.root, "tmp"),
      NOTES: this.notes,
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_CEILING_DIRECTORIES: this.root,
      ...(RALPH_DASHBOARD_PAGE && { RALPH_DASHBOARD_PAGE: resolve(RALPH_DASHBOARD_PAGE) }),
    };
  }

  sh(cwd, script) {
    return execFileSync(join(this.root, "bin/sh"), ["-ec", script], { cwd, env: this.env, encoding: "utf8" }).trim();
  }

  /** A repository in the home folder, with these files committed. */
  project(name, files) {
    const folder = resolve(this.home, name);
    for (const [path, text] of Object.entries({ "README.md": "A sample.\n", ...files }))
      write(join(folder, path), text);
    fs.mkdirSync(join(folder, ".ralph"), { recursive: true });
    this.sh(folder, "git init -qb main && git add -A -- . ':!.ralph' && git commit -qm start");
    return folder;
  }

  /** What the stand-in for Claude Code does on a story, or with `loop` in a loop. See `claude.sh`. */
  script(story, text) {
    write(join(this.notes, `${story}.sh`), text);
  }

  /** The last prompt that the stand-in had for a story. */
  prompt(story) {
    return fs.readFileSync(join(this.notes, `${story}.prompt`), "utf8");
  }

  /** Gives the function that lets a stand-in past its `hold NAME`. */
  hold(name) {
    this.sh(this.notes, `mkfifo ${name}`);
    // Held open at both ends, so that neither side can be left waiting to open it.
    const pipe = fs.openSync(join(this.notes, name), "r+");
    return () => fs.writeSync(pipe, "\n");
  }

  start(cwd, ...args) {
    const child = spawn(this.program, args, { cwd, env: this.env, stdio: ["ignore", "pipe", "pipe"] });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
    const ended = once(child, "close").then(([status]) => ({ status, output }));
    this.#children.set(child, ended);
    return { child, ended };
  }

  async ralph(cwd, args, expected = 0) {
    const { status, output } = await this.start(cwd, ...args).ended;
    assert.equal(status, expected, output);
    return output;
  }

  async serve(projects, port = 0) {
    const flags = projects.length > 0 ? ["--projects", projects.join(",")] : [];
    const { child, ended } = this.start(this.root, "dashboard", "--port", String(port), ...flags);
    const stop = () => child.kill() && ended;
    for await (const line of createInterface(child.stdout)) {
      const [url] = line.match(/http:\/\/\S+/) ?? [];
      if (!url) continue;
      child.stdout.resume();
      const address = new URL(url);
      return { url, origin: address.origin, port: address.port, token: address.searchParams.get("token"), stop };
    }
    assert.fail((await ended).output);
  }

  async close() {
    for (const child of this.#children.keys()) child.kill();
    await Promise.all(this.#children.values());
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }
}
