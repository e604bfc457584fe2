// The types of the SDK. Import them from `#ralph`.

/// <reference lib="esnext.disposable" />

import type { Failure } from "./errors.js";

/** A JSON value, whose shape the user's configuration or an agent decides. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as with `JSON.parse`
export type Json = any;

// Agents

/** Why an attempt failed, in the terms that decide what to do next. `types.wit` explains each. */
export type FailureKind =
  | "transient"
  | "usage-limit"
  | "offline"
  | "auth"
  | "misconfigured"
  | "context-overflow"
  | "bad-session"
  | "refused"
  | "stalled"
  | "agent";

/** When to try again. `at` is in milliseconds since 1970, and `wallClock` such as "in 2 hours". */
export type Reset = { afterMs: number } | { at: number } | { wallClock: string };

/** How a process ended. It has neither if the host ended it. */
export interface Exit {
  code?: number;
  signal?: number;
}

/** Tokens and money. A count that is left out is 0. */
export interface Usage {
  /** Without what came from the cache. */
  inputTokens?: number;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
  outputTokens?: number;
  /** Only if the agent reports it. */
  costUsd?: number;
}

/** The answer to the tool call with the same id. */
export interface ToolResult {
  id: string;
  ok: boolean;
  output: string;
}

/** One thing that an agent did. `types.wit` explains each. */
export type Event =
  | { type: "text" | "thinking" | "notice" | "keys"; text: string }
  | { type: "session" | "subagent"; id: string }
  | { type: "message-end" | "finished" }
  | { type: "tool-call"; id: string; name: string; input?: Json }
  | ({ type: "tool-result" } & ToolResult)
  | ({ type: "usage" | "session-usage" } & Usage)
  | { type: "failure" | "retrying"; failure: Failure };

/** Tells the host what the agent has done. */
export type Emit = (event: Event) => void;

/**
 * Reads one process's output. Lines arrive whole and without their ending, with invalid UTF-8
 * replaced. The order between the two streams is not defined.
 */
export interface Parser {
  stdout?(line: string): void;
  stderr?(line: string): void;
  /** Sees standard output as it comes, before it is cut into lines. A terminal's need have none. */
  screen?(text: string): void;
  /** A status other than 0 fails the attempt, unless this emits `finished`. */
  finish?(exit: Exit): void;
}

/** A program to run in the project's folder, inside the sandbox. Each variable must be granted. */
export interface Command {
  /** One of the granted programs, or the first word of `configuredCommand`. */
  program: string;
  args: string[];
  /** The plugin whose parser reads the output. */
  parser: string;
  /** Variables to set. */
  env?: Record<string, string>;
  /** Variables that hold JSON. Each is merged into what the user has in it. */
  mergedEnv?: Record<string, Json>;
  /** Variables to withhold. */
  unset?: string[];
  /** Written to standard input, which `runProgram` then closes. */
  stdin?: string;
  /** It says nothing until it has finished, so its silence is no sign of a hang. */
  printsAtEnd?: boolean;
  /** Runs it in a terminal, with no `stdin`. */
  terminal?: boolean;
}

/**
 * An agent's usual flags, each as words with spaces between. The user's `print_flag`,
 * `output_flag` and so on take their places.
 */
export interface Flags {
  /** Has it answer and exit. */
  print?: string;
  /** Chooses the format of its output. */
  output?: string;
  /** Has it stream parts of messages. */
  streaming?: string;
  /** Has it tell more. */
  verbose?: string;
  /** Turns off its permission prompts. */
  yolo?: string;
  /** Used if there is a model, for which `{}` stands. */
  model?: string;
  /** Used if there is a session to continue, for which `{}` stands. */
  session?: string;
}

/** An HTTP POST to a granted host, or to the user's `baseUrl`. No redirect is followed. */
export interface Request {
  url: string;
  headers?: Record<string, string>;
  /** The header in which the host puts that host's key, after `prefix`. */
  keyHeader?: { name: string; prefix?: string };
  body: string;
}

/** Any key in it is masked. A later request ends it. Reading can throw a `Failure`. */
export interface Response {
  status(): number;
  /** By its name in any case. */
  header(name: string): string | undefined;
  /** Waits for more of the body, and gives `undefined` at its end. */
  read(): Uint8Array | undefined;
  /** The rest of the body, a line at a time as it comes. */
  lines(): Iterable<string>;
}

/** What `readLine` has found. */
export type Output =
  /** A line of standard output, without its ending. Secrets in it are masked. */
  | { type: "line"; text: string }
  /** No line has come within the time limit. */
  | { type: "timeout" }
  /**
   * The host is ending the attempt: for the watchdog, a budget or the user. The plugin has two
   * seconds to ask the program to stop, and should go on reading.
   */
  | { type: "ending" }
  /** The program has ended, and all its lines have been read. */
  | { type: "exited"; exit: Exit };

/** A running program, from `Attempt.start`. Declared with `using`, it is closed with its block. */
export interface Process extends Disposable {
  /** Sends a line, and adds its ending. It does not wait for the program to read. */
  writeLine(line: string): void;
  /** Closes standard input, once all lines have been sent. */
  closeInput(): void;
  /**
   * Waits for a line, for at most `limitMs` if that is given. One over 32 MiB is skipped. Throws a
   * `Failure` if the program could not be started.
   */
  readLine(limitMs?: number): Output;
  /** Ends the program if it still runs. A second call does nothing. */
  close(): void;
}

/** One try by one agent at one prompt. What runs or waits can throw a `Failure`. */
export interface Attempt {
  /** What the agent is to be asked. It can be longer than an argument may be. */
  prompt(): string;
  /** The prompt or, if that is too long for an argument, a request to read it from a file. */
  promptArgument(): string;
  /** The project's folder, in which programs run. */
  folder(): string;
  /** The files that the prompt asks to have written. */
  wantedFiles(): string[];
  /** As the user wrote it after the slash in `AGENT/MODEL`. */
  model(): string | undefined;
  /** The agent's session to continue. */
  session(): string | undefined;
  /** This agent's table in the user's configuration. */
  settings(): Record<string, Json>;
  /** The program and arguments that the user gave for this agent; empty if none. */
  configuredCommand(): string[];
  /** Whether programs run inside the host's sandbox. */
  confined(): boolean;
  /** The US dollars that are left of the run's budget, if it has one. */
  costLeft(): number | undefined;

  /** The user's command for this agent, or else `program`. The plugin `parser` reads its output. */
  command(program: string, parser: string): Command;
  /** The arguments that come of `usual` and the user's own flags. */
  flags(usual: Flags): string[];
  /** Writes a file that lasts as long as the attempt, and gives its path. */
  scratchFile(name: string, content: string): string;
  /**
   * Serves the host's tools over MCP, and gives the URL, unless the user has turned that off.
   * Programs get it as `RALPH_MCP_ENDPOINT`, and the bearer token as `RALPH_MCP_TOKEN`.
   */
  serveTools(provider?: string): string | undefined;
  /** The bearer token, for a program that cannot take it from a variable. */
  toolsToken(): string | undefined;
  /** Puts a granted file in the project until the attempt ends. False if the user's is in the way. */
  lendFile(path: string, content: string): boolean;
  /** Runs a program to its end. Its parser's events go straight to the host. */
  runProgram(command: Command): Exit;
  /**
   * Starts a program to talk with. Its parser reads its output too. Its standard input stays open
   * after the command's `stdin`. It cannot have a terminal.
   */
  start(command: Command): Process;

  /** This and the rest are for a plugin that is an agent itself. */
  emit: Emit;
  /** The endpoint that the user has given this agent. */
  baseUrl(): string | undefined;
  /** Sends a request, and gives the response once its headers are there. */
  post(request: Request): Response;
  /** Waits, as between retries. */
  sleep(ms: number): void;
  /** The host's tools. */
  tools(): { name: string; description: string; input_schema: Json }[];
  /** Needs the grant `use-tools`. A tool's own fault is a result that is not `ok`. */
  callTool(id: string, name: string, input: Json): ToolResult;
}

// What policies, routers and guards read

/** `accepted` is the last commit that is the user's or has passed the checks and guards. */
export type Since = "last-commit" | "accepted" | "cycle" | "run";

/** A renaming is a deletion and an addition. */
export type ChangeKind = "added" | "modified" | "deleted";

/** Its path is relative to the project. */
export interface ChangedFile {
  path: string;
  kind: ChangeKind;
  linesAdded: number;
  linesRemoved: number;
}

/** A change to one file. A binary file, or one over 8 MiB, has no hunks. */
export interface Patch {
  path: string;
  kind: ChangeKind;
  /** Of a unified diff without context. */
  hunks: string;
  /** The lines that it adds. */
  added(): string[];
  /** The lines that it removes. */
  removed(): string[];
}

/** How a phase ended. A router turns this into an edge of the graph. */
export interface Outcome {
  succeeded: boolean;
  /** One line for the person watching. */
  summary: string;
  /** A word that says which way it went. */
  decision?: string;
  /** Shown to the agent of the phase that comes next. */
  feedback?: string;
}

/** The run, as seen from the current phase. */
export interface Run {
  /** As `ralph list` shows it. */
  id(): string;
  /** What the user has asked for: the spec, the loop's task or the backlog's title. */
  task(): string;
  /** The folder that agents work in. */
  folder(): string;
  /** The story or work unit that the engine has chosen. */
  item(): { id: string; title: string; details: Json } | undefined;
  /** As the user's policy calls the present phase. */
  phaseName(): string;
  /** This plugin's table for this phase. */
  settings(): Record<string, Json>;
  /** One setting, or `usual`. Throws a `Problem` if the user's is of another type. */
  setting<T>(key: string, usual: T): T;
  /** Every loop and budget counter of the workflow. */
  counters(): { name: string; value: number; cap: number }[];
  /** What the phase before left for this one; for a story, why its last iteration failed. */
  feedback(): string | undefined;
  /** The latest accepted artifact of a type, or `undefined`. */
  artifact(kind: string): Json;
  /** What this run has changed, the agent's commits included and the user's edits left out. */
  changes(since: Since): ChangedFile[];
  /** The same changes, with their lines. */
  patches(since: Since): Patch[];
  /** How many commits of the agent's wait to be accepted. */
  pendingCommits(): number;
  /** What each of those changes, even if a later one changes it back. */
  pendingPatches(): Patch[];
  /** Whether every declared check has passed on the tree as it is now. It runs none. */
  checksPass(): boolean;
}

// Policies

/** What an agent said when it finished. */
export interface AgentReport {
  finalText: string;
}

/** What the agent handed in. `fault` is written for the agent. */
export type Submission =
  | { status: "accepted"; artifact: Json }
  | { status: "not-wanted" }
  | { status: "missing" | "invalid"; fault: string };

/** `reason` is such as a hook's output. */
export type CommitResult =
  | { status: "committed"; id: string }
  | { status: "nothing-to-commit" }
  | { status: "refused"; reason: string };

/** A part of a plan that one worker can do. */
export interface WorkUnit {
  /** Up to 64 letters, digits, `_` and `-`. */
  id: string;
  description: string;
  /** The project's folders that its worker can write. */
  folders: string[];
  /** The ids of the units that must have succeeded first. */
  needs?: string[];
}

/**
 * One entry into one phase. After a crash the host runs the policy again and answers from its
 * journal, so a policy must make the same calls when given the same answers.
 *
 * What asks an agent needs the grant `ask-agent`, and throws a `Failure` once no agent is left.
 */
export interface Phase {
  /** What this policy may read. */
  run(): Run;
  /** Whether the agent's edits are kept. Where they are not, the host shelves them. */
  mayEdit(): boolean;
  /** Fills a template: the project's, else the user's, else the plugin's. Can throw a `Problem`. */
  render(template: string, values?: Record<string, Json>): string;
  /** Runs the phase's agent chain, with retries and fallback, until one attempt succeeds. */
  askAgent(prompt: string): AgentReport;
  /** Fills a template, and asks the phase's agents with it. */
  ask(template: string, values?: Record<string, Json>): AgentReport;
  /** Turns the last answer down and gets another, in the same session where it can. */
  refuse(feedback: string): AgentReport;
  /** Validates the phase's artifact. */
  collectArtifact(): Submission;
  /** The phase's artifact. The agent's answer is refused until there is a valid one. */
  requireArtifact(): Json;
  /** Validates an artifact that the policy has made itself. */
  handIn(artifact: Json): Submission;
  /**
   * Runs this policy once for each unit, side by side, with that unit as `item`. `undefined` if
   * the phase does not fan out, or has already succeeded with these units in this cycle.
   */
  fanOut(units: WorkUnit[]): { id: string; outcome: Outcome; artifact?: Json }[] | undefined;
  /** Runs the user's checks, and the guards. Needs the grant `run-checks`. */
  runChecks(): { name: string; passed: boolean; outputTail: string }[];
  /** Runs the checks. If any fails, gives what to tell the agent. */
  checkFailures(): string | undefined;
  /** Commits the run's changes. Not to be called while a check fails. Needs the grant `commit`. */
  commit(message: string): CommitResult;
  /** Runs the checks and, if they pass, commits. Gives what stands in the way, if anything does. */
  checkAndCommit(message: string): string | undefined;
  /** Puts uncommitted changes to these paths on a shelf, and names it. Needs the grant `shelve`. */
  shelve(paths: string[], reason: string): string | undefined;
  /** Puts a shelf's changes back. Needs the grant `shelve`. */
  unshelve(shelf: string): void;
  /**
   * Adds a pattern to `.gitignore` (`shared`) or to this clone's own list. Throws a `Problem` if it
   * matches a tracked file or one in `keep`. Needs the grant `ignore`.
   */
  ignore(pattern: string, options?: { shared?: boolean; keep?: string[] }): void;
  /** Whether the commit and the files are as when this phase, in its last success, asked this. */
  isRepeat(): boolean;
  /** Whether the agent has marked its story done in the backlog. That is only a claim. */
  itemClaimed(): boolean;
  /** Leaves a question for a person. The story or loop waits until the answer comes as `feedback`. */
  askPerson(question: string): void;
  /** One of the workflow's notes, such as `memory`. */
  readNote(name: string): string;
  /** Adds a line to the receipt. */
  report(section: "outcome" | "review", text: string): void;
}

// Routers

/** A declared way out: `success`, `failure`, `loopback`, `finish` or `decision:<word>`. */
export interface Edge {
  label: string;
  target: string;
}

/** The label of an edge, and why, for the person watching. */
export interface Choice {
  label: string;
  reason: string;
}

/** A failed or refused attempt. */
export interface Setback {
  agent: string;
  /** The host has turned any reset time into `afterMs`. */
  failure: Failure;
  /** Retries that this agent has had in this phase. Refusals and other failures count apart. */
  retries: number;
  /** Past this, the engine takes the next agent, whatever a router says. */
  maxRetries: number;
  /** The chain's first delay between retries. */
  retryDelayMs: number;
  /** Agents of the chain that have not had their turn. */
  agentsLeft: number;
  /** How often this agent has rested since any agent last answered. */
  rests: number;
  /** From 0 up to 1, for spreading out retries. */
  jitter: number;
}

/**
 * What to do about a setback. `ms`, 0 if left out, is the delay before a `retry`, how long later
 * phases try this agent last after `next-agent`, or the length of its `rest`. `halt` stops the run,
 * and its `message` tells a person what to do.
 */
export type Recovery =
  | { action: "retry" | "next-agent" | "rest"; ms?: number }
  | { action: "fresh-session" | "give-up" }
  | { action: "halt"; message: string };

// Guards

/** One objection, to a file or to the whole change. */
export interface Finding {
  path?: string;
  message: string;
  /** A `note` goes on the receipt, and `blocks-work` counts as a failed check. */
  severity: "note" | "blocks-commit" | "blocks-work";
}

// Trackers

/** `blocked`, `needs-review`, `in-design` and `unknown` wait for a person. */
export type Status =
  | "open"
  | "in-progress"
  | "done"
  | "blocked"
  | "to-revise"
  | "needs-review"
  | "in-design"
  | "unknown";

/** One item of work, with no more than the engine needs to schedule it. */
export interface Story {
  id: string;
  title: string;
  status: Status;
  /** The `termsHash` of what the story asks for, by which a change to that is noticed. */
  terms: number;
  /** The status as the file spells it. */
  word?: string;
  /** Why it needs a person. */
  reason?: string;
  /** The lowest goes first, and a story with none last. */
  priority?: number;
  dependsOn?: string[];
  /** As the file has it. */
  startedAt?: string;
}

/** A whole file. */
export interface Backlog {
  title: string;
  stories: Story[];
  /** The branch that `--branch` works on, unless the user names one. */
  branch?: string;
  /** Shell lines, which become checks. */
  qualityGates?: string[];
}

/** What a prompt needs of a story. */
export interface StoryDetails {
  description?: string;
  criteria?: string[];
  extra?: Json;
}

/** A new status for one story. */
export interface StoryUpdate {
  status: Status;
  /** The spelling to use, when an earlier status is being put back. */
  word?: string;
  reason?: string;
  /** The time, in RFC 3339. */
  at: string;
}

// What `plugin.js` exports, by its kind

export interface Agent {
  /** Makes one attempt. Throw a `Failure` for what the parser cannot see. */
  run(attempt: Attempt): void;
  /** Called once for each process. */
  parser(emit: Emit): Parser;
}

export interface Policy {
  /** A `Failure` that is thrown fails the phase, and a `Problem` stops the run. */
  execute(phase: Phase): Outcome;
}

/** It needs one of the two. `undefined` leaves the choice to the next router in the phase's list. */
export interface Router {
  route?(run: Run, outcome: Outcome, edges: Edge[]): Choice | undefined;
  recover?(run: Run, setback: Setback): Recovery | undefined;
}

export interface Guard {
  /** A `Problem` that is thrown stops the run. */
  inspect(run: Run): Finding[];
}

export interface Tracker {
  /** `undefined` if this is not its format. A `Problem` starts with `line:column: ` if it can. */
  read(fileName: string, content: string): Backlog | undefined;
  describe(content: string, id: string): StoryDetails;
  /** The same file with that story changed, and every other byte as it was. */
  update(content: string, id: string, update: StoryUpdate): string;
}
