// The types of the SDK. Import them from `#ralph`.

/// <reference lib="esnext.disposable" />

import type { Failure } from "./errors.js";

/** A JSON value, whose shape the user's configuration or an agent decides. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as with `JSON.parse`
export type Json = any;

/** The methods with which a plugin reads its settings. */
export interface Configured {
  /** This plugin's table in the user's configuration. */
  settings(): Record<string, Json>;
  /** One setting, or `usual`. Throws a `Problem` if the user's is of another type. */
  setting<T>(key: string, usual: T): T;
}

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

/**
 * The time from which trying again makes sense. `at` is in milliseconds since 1970, and `wallClock`
 * is the agent's own words, such as "in 2 hours".
 */
export type Reset = { afterMs: number } | { at: number } | { wallClock: string };

/** The way in which a process ended. It has neither field if the host ended it. */
export interface Exit {
  /** The status with which the process exited. */
  code?: number;
  /** The signal that killed the process. */
  signal?: number;
}

/** Tokens and money. A count that is left out is 0. */
export interface Usage {
  /** Input tokens, without those that came from the cache. */
  inputTokens?: number;
  /** Input tokens that came from the cache. */
  cacheReadTokens?: number;
  /** Input tokens that were written to the cache. */
  cacheWriteTokens?: number;
  /** Tokens that the model produced. */
  outputTokens?: number;
  /** The cost in US dollars, only if the agent reports it. It is never guessed. */
  costUsd?: number;
}

/** The answer to the tool call with the same id. */
export interface ToolResult {
  /** The id of the call. */
  id: string;
  /** Whether the tool succeeded. */
  ok: boolean;
  /** The tool's output, or its error. */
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
  /** Reads a line of standard output. */
  stdout?(line: string): void;
  /** Reads a line of standard error. */
  stderr?(line: string): void;
  /** Reads standard output before it is cut into lines. A terminal's may have no line ends. */
  screen?(text: string): void;
  /**
   * Emits the last events, once the process has ended. A status other than 0 fails the attempt,
   * unless this emits `finished`.
   */
  finish?(exit: Exit): void;
}

/**
 * A program to run in the project's directory, inside the sandbox. Each variable must be granted.
 */
export interface Command {
  /** One of the granted programs, or the first word of the configured command. */
  program: string;
  /** The program's arguments. */
  args: string[];
  /** The plugin whose parser reads the output. */
  parser: string;
  /** Variables to set. Each name must be granted. */
  env?: Record<string, string>;
  /** Variables that hold JSON. Each is merged into what the user has in it. */
  mergedEnv?: Record<string, Json>;
  /** Variables to withhold. Each name must be granted. */
  unset?: string[];
  /** Text for standard input, which is then closed unless the adapter talks with the program. */
  stdin?: string;
  /** Whether the program is silent until it has finished, so that silence is no sign of a hang. */
  printsAtEnd?: boolean;
  /** Whether the program runs in a terminal, with no `stdin`. */
  terminal?: boolean;
}

/**
 * An agent's usual flags, each as words with spaces between. The user's `print_flag`,
 * `output_flag` and so on take their places.
 */
export interface Flags {
  /** The flag that makes the agent answer and exit. */
  print?: string;
  /** The flag that chooses the format of the output. */
  output?: string;
  /** The flag that makes the agent stream parts of messages. */
  streaming?: string;
  /** The flag that makes the agent print more. */
  verbose?: string;
  /** The flag that turns off permission prompts. */
  yolo?: string;
  /** The flag that names the model, for which `{}` stands. It is used only if there is one. */
  model?: string;
  /** The flag that continues a session, for which `{}` stands. It is used only if there is one. */
  session?: string;
}

/** An HTTP POST to a granted host, or to the user's `baseUrl`. No redirect is followed. */
export interface Request {
  /** The address to post to. */
  url: string;
  /** The headers, by name. */
  headers?: Record<string, string>;
  /** The header in which the host puts that host's key, after `prefix`. */
  keyHeader?: { name: string; prefix?: string };
  /** The request's body. */
  body: string;
}

/**
 * The response to a `Request`. Any key in it is masked. A later request ends it. Reading can throw
 * a `Failure`.
 */
export interface Response {
  /** The HTTP status. */
  status(): number;
  /** A header, by its name in any case. */
  header(name: string): string | undefined;
  /** Waits for more of the body, and returns `undefined` at its end. */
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
  /** The prompt for the agent. It can be longer than an argument may be. */
  prompt(): string;
  /** The prompt or, if that is too long for an argument, a request to read it from a file. */
  promptArgument(): string;
  /** The project's directory, in which programs run. */
  folder(): string;
  /** The files that the prompt asks to have written. */
  wantedFiles(): string[];
  /** The model's name, as the user wrote it after the slash in `AGENT/MODEL`. */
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
  /** Returns the arguments for the `usual` flags, or for the user's own where they have set any. */
  flags(usual: Flags): string[];
  /** Writes a file that lasts as long as the attempt, and returns its path. */
  scratchFile(name: string, content: string): string;
  /**
   * Serves the host's tools over MCP, and returns the URL, unless the user has turned that off.
   * Programs get it as `RALPH_MCP_ENDPOINT`, and the bearer token as `RALPH_MCP_TOKEN`.
   */
  serveTools(provider?: string): string | undefined;
  /** The bearer token, for a program that cannot take it from a variable. */
  toolsToken(): string | undefined;
  /**
   * Puts a granted file in the project until the attempt ends. False if the user's is in the way.
   */
  lendFile(path: string, content: string): boolean;
  /** Runs a program to its end. Its parser's events go straight to the host. */
  runProgram(command: Command): Exit;
  /**
   * Starts a program to talk with. Its parser reads its output too. Its standard input stays open
   * after the command's `stdin`. It cannot have a terminal.
   */
  start(command: Command): Process;

  /**
   * Tells the host what the agent has done. This method and those below are for a plugin that is an
   * agent itself.
   */
  emit: Emit;
  /** The endpoint that the user has given this agent. */
  baseUrl(): string | undefined;
  /** Sends a request, and returns the response once its headers are there. */
  post(request: Request): Response;
  /** Waits, as between retries. */
  sleep(ms: number): void;
  /** The host's tools. */
  tools(): { name: string; description: string; input_schema: Json }[];
  /**
   * Calls one of the host's tools. A tool's own error is a result that is not `ok`.
   *
   * Needs the grant `use-tools`.
   */
  callTool(id: string, name: string, input: Json): ToolResult;
}

// What policies, routers and guards read

/**
 * The point at which a list of changes starts.
 *
 * `accepted` is the last commit that is the user's or has passed the checks and guards.
 */
export type Since = "last-commit" | "accepted" | "cycle" | "run";

/** The kind of change to a file. A renaming is a deletion and an addition. */
export type ChangeKind = "added" | "modified" | "deleted";

/** A file that the run changed. */
export interface ChangedFile {
  /** The file's path, relative to the project. */
  path: string;
  /** The kind of change. */
  kind: ChangeKind;
  /** The number of lines added. */
  linesAdded: number;
  /** The number of lines removed. */
  linesRemoved: number;
}

/** A change to one file. A binary file, or one over 8 MiB, has no hunks. */
export interface Patch {
  /** The file's path, relative to the project. */
  path: string;
  /** The kind of change. */
  kind: ChangeKind;
  /** The hunks of a unified diff without context. */
  hunks: string;
  /** Returns the lines that the patch adds. */
  added(): string[];
  /** Returns the lines that the patch adds, each with its number in the new file. */
  numberedAdded(): { line: number; text: string }[];
  /** Returns the lines that the patch removes. */
  removed(): string[];
}

/** How a phase ended. A router turns this into an edge of the graph. */
export interface Outcome {
  /** Whether the phase succeeded. */
  succeeded: boolean;
  /** One line for the person watching. */
  summary: string;
  /** A word for the way that the phase went, such as one from its decision vocabulary. */
  decision?: string;
  /** Text for the agent of the phase that comes next. */
  feedback?: string;
}

/** The run, as seen from the current phase. */
export interface Run extends Configured {
  /** The run's id, as `ralph list` shows it. */
  id(): string;
  /** What the user has asked for: the spec, the loop's task or the backlog's title. */
  task(): string;
  /** The directory that agents work in. */
  folder(): string;
  /** The story or work unit that the engine has chosen. */
  item(): { id: string; title: string; details: Json } | undefined;
  /** The present phase's name in the pipeline file. */
  phaseName(): string;
  /** Every loop and budget counter of the workflow. */
  counters(): { name: string; value: number; cap: number }[];
  /** What the phase before left for this one; for a story, why its last iteration failed. */
  feedback(): string | undefined;
  /** The latest accepted artifact of a type, or `undefined`. */
  artifact(kind: string): Json;
  /** What this run has changed, the agent's commits included and the user's edits left out. */
  changes(since: Since): ChangedFile[];
  /** The changes that `changes` lists, with their lines. */
  patches(since: Since): Patch[];
  /** How many commits of the agent's wait to be accepted. */
  pendingCommits(): number;
  /** The patches of each pending commit, even if a later one reverts them. */
  pendingPatches(): Patch[];
  /** Whether every declared check has passed on the tree as it is now. It runs none. */
  checksPass(): boolean;
  /**
   * The text of a file as it is now, by its path from the project, if it exists. Throws a `Problem`
   * if the file is binary, over 8 MiB, outside the project, in `.git` or hidden from agents. One
   * that git ignores needs the grant `read-ignored`.
   */
  readFile(path: string): string | undefined;
}

// Policies

/** What an agent said when it finished. */
export interface AgentReport {
  /** The assistant's last message. */
  finalText: string;
}

/** The result of validating what the agent handed in. `fault` is feedback for the agent. */
export type Submission =
  | { status: "accepted"; artifact: Json }
  | { status: "not-wanted" }
  | { status: "missing" | "invalid"; fault: string };

/** The result of asking for a commit. A refusal's `reason` may be a hook's output. */
export type CommitResult =
  | { status: "committed"; id: string }
  | { status: "nothing-to-commit" }
  | { status: "refused"; reason: string };

/** A part of a plan that one worker can do. */
export interface WorkUnit {
  /** The unit's id, of up to 64 letters, digits, `_` and `-`. */
  id: string;
  /** The work to do. */
  description: string;
  /** The project's directories that its worker can write. */
  folders: string[];
  /** The ids of the units that must have succeeded first. */
  needs?: string[];
}

/**
 * The host's side of one execution of a phase. After a crash the host runs the policy again and
 * answers from its journal, so a policy must make the same calls when given the same answers.
 *
 * A method that asks an agent needs the grant `ask-agent`, and throws a `Failure` once no agent is
 * left.
 */
export interface Phase {
  /** The run, from which this policy reads its settings and the run's state. */
  run(): Run;
  /** Whether the agent's edits are kept. Where they are not, the host shelves them. */
  mayEdit(): boolean;
  /** Fills a template: the project's, else the user's, else the plugin's. Can throw a `Problem`. */
  render(template: string, values?: Record<string, Json>): string;
  /** Runs the phase's agent chain, with retries and fallback, until one attempt succeeds. */
  askAgent(prompt: string): AgentReport;
  /** Fills a template, and asks the phase's agents with it. */
  ask(template: string, values?: Record<string, Json>): AgentReport;
  /** The names of the chains that `askChain` can ask. */
  chains(): string[];
  /**
   * Runs one of the user's chains in a new conversation. With `readOnly`, its edits are shelved. It
   * hands in no artifact, and `refuse` still applies to the last answer of `askAgent`. An unknown
   * name stops the run. Needs the grant `ask-chain`, and not `ask-agent`.
   */
  askChain(chain: string, prompt: string, options?: { readOnly?: boolean }): AgentReport;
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
  /** Runs the checks. If any fails, returns what to tell the agent. */
  checkFailures(): string | undefined;
  /** Commits the run's changes. Not to be called while a check fails. Needs the grant `commit`. */
  commit(message: string): CommitResult;
  /** Runs the checks and, if they pass, commits. Returns the reason if either step fails. */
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
  /**
   * Whether nothing has changed since the phase last succeeded: the commit and the files are as
   * they were when it called this then.
   */
  isRepeat(): boolean;
  /** Whether the agent has marked its story done in the backlog. That is only a claim. */
  itemClaimed(): boolean;
  /**
   * Leaves a question for a person. The story or loop waits until the answer comes as `feedback`.
   */
  askPerson(question: string): void;
  /** One of the workflow's notes, such as `memory`. */
  readNote(name: string): string;
  /** Adds a line to the receipt. */
  report(section: "outcome" | "review", text: string): void;
}

// Routers

/** A declared way out of a phase. */
export interface Edge {
  /** The edge's label: `success`, `failure`, `loopback`, `finish` or `decision:<word>`. */
  label: string;
  /** The phase that the edge leads to. */
  target: string;
}

/** The label of an edge, and why, for the person watching. */
export interface Choice {
  /** The label of the chosen edge. */
  label: string;
  /** The reason for the choice, for the person watching. */
  reason: string;
}

/** A failed or refused attempt. */
export interface Setback {
  /** The name of the agent that made the attempt. */
  agent: string;
  /** The failure. The host has turned any reset time into milliseconds from now. */
  failure: Failure;
  /** This agent's retries in this phase so far. Refusals and other failures count apart. */
  retries: number;
  /** The retries after which the engine takes the next agent, whatever a router says. */
  maxRetries: number;
  /** The chain's first delay between retries. */
  retryDelayMs: number;
  /** The number of agents in the chain that have not been tried yet. */
  agentsLeft: number;
  /** The number of cooldowns that this agent has had since any agent last answered. */
  rests: number;
  /** A number from 0 up to 1 that differs from run to run, for spreading out retries. */
  jitter: number;
}

/**
 * What to do about a failed or refused attempt. `ms`, 0 if left out, is the delay before a `retry`,
 * how long later phases try this agent last after `next-agent`, or the length of the cooldown for
 * `rest`. `halt` stops the run, and its `message` tells a person what to do.
 */
export type Recovery =
  | { action: "retry" | "next-agent" | "rest"; ms?: number }
  | { action: "fresh-session" | "give-up" }
  | { action: "halt"; message: string };

// Guards

/** One objection, to a file or to the whole change. */
export interface Finding {
  /** The file that the finding is about, unless it is about the whole change. */
  path?: string;
  /** The line of `path` that the finding is about, counted from 1. */
  line?: number;
  /** The objection, for the agent and the person watching. */
  message: string;
  /** The finding's consequence. */
  severity: "note" | "blocks-commit" | "blocks-work";
}

// Trackers

/** A story's status. `blocked`, `needs-review`, `in-design` and `unknown` wait for a person. */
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
  /** The story's id, which is unique in its backlog. */
  id: string;
  /** The story's title. */
  title: string;
  /** The story's status. */
  status: Status;
  /** The `termsHash` of what the story asks for, by which a change to that is noticed. */
  terms: number;
  /** The status as the file spells it. */
  word?: string;
  /** The reason why the story needs a person. */
  reason?: string;
  /** The story's priority. The lowest goes first, and a story with none last. */
  priority?: number;
  /** The ids of the stories that must be done first. */
  dependsOn?: string[];
  /** The time at which work on the story began, as the file spells it. */
  startedAt?: string;
}

/** The content of a backlog file. */
export interface Backlog {
  /** The backlog's title. */
  title: string;
  /** The stories, in the file's order. */
  stories: Story[];
  /** The branch that `--branch` works on, unless the user names one. */
  branch?: string;
  /** Shell lines, which become checks. */
  qualityGates?: string[];
}

/** What a prompt needs of a story. */
export interface StoryDetails {
  /** The work that the story asks for. */
  description?: string;
  /** The story's acceptance criteria. */
  criteria?: string[];
  /** Everything else that the backlog says of the story. */
  extra?: Json;
  /** Texts about the whole backlog, such as its non-goals. */
  context?: string[];
}

/** A new status for one story. */
export interface StoryUpdate {
  /** The new status. */
  status: Status;
  /** The spelling to use, when an earlier status is being put back. */
  word?: string;
  /** The reason why the story needs a person. */
  reason?: string;
  /** The time of the change, in RFC 3339. */
  at: string;
}

/** Where one story stands in its backlog's order. */
export interface Placement {
  /** The story's id. */
  id: string;
  /**
   * The story's stage, from 0. A story waits until every story of a lower stage is done or skipped,
   * and those of one stage may be built side by side. A story with no stage waits for none.
   */
  stage?: number;
  /** The reason why the story is not to be built, such as "optional". */
  skipped?: string;
}

/** What a tracker can learn about its file, and tell about it. Import it as `trackerHost`. */
export interface TrackerHost extends Configured {
  /** The file's path, relative to the project if the file is in it. */
  path(): string;
  /** The text of one of the manifest's `companions` as the run found it, if it exists. */
  companion(name: string): string | undefined;
  /**
   * Whether this tracker has been chosen for the file. If not, `read` should take the file only if
   * it clearly has this format.
   */
  isChosen(): boolean;
  /** Gives stories their stages, and says which are skipped. Only `read` may call it. */
  arrange(placements: Placement[]): void;
  /** Says that a story in progress may be taken. Only `read` may call it. */
  resumeInProgress(): void;
  /**
   * Tells the user of something odd in the file. The text starts with `line:column: ` where it has
   * a place. Only `read` may call it.
   */
  warn(text: string): void;
}

// Work sources and observers

/**
 * A request to a host in the grant `keys`, or to the `base_url` in the plugin's settings. The host
 * puts the key in place of `{key}` in a header's value or in the URL's path, so the plugin never
 * sees it. No redirect is followed.
 */
export interface HttpRequest {
  /** The method, which is `GET` if left out. */
  method?: string;
  /** The address. */
  url: string;
  /** The headers, by name. */
  headers?: Record<string, string>;
  /** The body. Text is sent as UTF-8. */
  body?: string | Uint8Array;
  /** A value to send as JSON in place of `body`, with that content type unless one is given. */
  json?: Json;
}

/** The answer to an `HttpRequest`. Any key in it is masked. */
export interface HttpResponse {
  /** The HTTP status. */
  status: number;
  /** Whether the status is from 200 to 299. */
  ok: boolean;
  /** The headers, by their names in lower case. A repeated one has its values joined by commas. */
  headers: Record<string, string>;
  /** The body. */
  body: Uint8Array;
  /** A header, by its name in any case. */
  header(name: string): string | undefined;
  /** The body as text, with invalid UTF-8 replaced. */
  text(): string;
  /** Parses the body. Throws a `Problem` if it is not JSON. */
  json(): Json;
  /** Returns this response if it is `ok`, and otherwise throws a `Problem`. */
  throwForStatus(): HttpResponse;
}

/** What a program has done. */
export interface ProgramOutput {
  /** Whether the program exited with status 0. */
  succeeded: boolean;
  /** What the program printed on standard output. */
  stdout: string;
  /** What the program printed on standard error. */
  stderr: string;
}

/**
 * What work sources and observers may ask of the host. Import it as `service`. A call can throw a
 * `Problem`.
 */
export interface Service extends Configured {
  /** Sends a request, and waits for the whole response. An error means that none came. */
  send(request: HttpRequest): HttpResponse;
  /**
   * The work source's folder, relative to the project, if it has one. This method and those below
   * are for work sources.
   */
  folder(): string | undefined;
  /**
   * Runs a granted program in the user's checkout, inside the sandbox. Of that checkout it can
   * write only the source's folder. Returns `undefined` if it is not installed.
   */
  runProgram(program: string, args?: string[]): ProgramOutput | undefined;
  /** The names of the files in a directory of the source's folder. Needs the grant `use-folder`. */
  listFiles(directory?: string): string[];
  /** The text of a file in the source's folder, if it exists. Needs the grant `use-folder`. */
  readFile(path: string): string | undefined;
  /** Replaces a file in the source's folder, keeping its encoding. Needs the grant `use-folder`. */
  writeFile(path: string, content: string): void;
}

/** An item's status. `blocked`, `needs-review`, `in-design` and `unknown` wait for a person. */
export type ItemStatus =
  | "open"
  | "in-progress"
  | "done"
  | "blocked"
  | "needs-review"
  | "in-design"
  | "skipped"
  | "unknown";

/** One item of a work source, with no more than the engine needs to schedule it. */
export interface Item {
  /** The item's id, which is unique in its source and never changes. */
  id: string;
  /** The item's title. */
  title: string;
  /** The item's status. */
  status: ItemStatus;
  /** The status as the source spells it. */
  word?: string;
  /** The reason why the item needs a person, or is skipped. */
  reason?: string;
  /** The item's priority. The lowest goes first, and an item with none last. */
  priority?: number;
  /** The ids of the items that must be done first. Each must be listed, even if it is done. */
  dependsOn?: string[];
}

/** A part of the list of items. */
export interface Page {
  /** The items, in the source's order. */
  items: Item[];
  /** The cursor of the next page, unless this is the last. */
  next?: string;
}

/** A new status for one item. */
export interface ItemUpdate {
  /** The new status. */
  status: ItemStatus;
  /** The spelling to use, when an earlier status is being put back. */
  word?: string;
  /** The reason why the item needs a person. */
  reason?: string;
  /** The time of the change, in RFC 3339. */
  at: string;
}

/** One thing that has happened in a run. Secrets in it are masked. */
export interface RunEvent {
  /** The run's id. */
  run: string;
  /** The name of the project's directory. */
  project: string;
  /** The kind of event: the `type` of its record in `--json`, such as `run-stopped`. */
  kind: string;
  /** One line for a person, if the event is one that a person would want to hear of. */
  summary?: string;
  /** The whole record, as `--json` prints it. */
  details: Record<string, Json>;
}

// What `plugin.js` exports, by its kind

/** The exports of an agent plugin. */
export interface Agent {
  /** Makes one attempt. Throw a `Failure` for what the parser cannot see. */
  run(attempt: Attempt): void;
  /** Makes a parser, which reports through `emit`. Each process gets its own. */
  parser(emit: Emit): Parser;
}

/** The exports of a policy plugin. */
export interface Policy {
  /** Does the phase's work. Throwing a `Failure` fails the phase, and a `Problem` stops the run. */
  execute(phase: Phase): Outcome;
}

/**
 * The exports of a router plugin, which needs at least one of them. Returning `undefined` leaves
 * the choice to the next router in the phase's list.
 */
export interface Router {
  /** Chooses among the declared edges of a phase that has ended. */
  route?(run: Run, outcome: Outcome, edges: Edge[]): Choice | undefined;
  /** Chooses what to do after a failed or refused attempt. */
  recover?(run: Run, setback: Setback): Recovery | undefined;
}

/** The exports of a guard plugin. */
export interface Guard {
  /** Returns the guard's findings. Throwing a `Problem` stops the run. */
  inspect(run: Run): Finding[];
}

/** The exports of a tracker plugin. */
export interface Tracker {
  /**
   * Parses a backlog, or returns `undefined` if the file is not in this tracker's format. A
   * `Problem` starts with `line:column: ` where it has a place.
   */
  read(fileName: string, content: string): Backlog | undefined;
  /** Returns what a prompt needs of one story. */
  describe(content: string, id: string): StoryDetails;
  /** Returns the file with one story changed, and every other byte as it was. */
  update(content: string, id: string, update: StoryUpdate): string;
}

/** The exports of a work source plugin. The user sees the message of a `Problem`. */
export interface WorkSource {
  /** Returns the first page of items, or the one that `cursor` names. */
  listItems(cursor: string | undefined): Page;
  /** Returns what a prompt needs of one item. */
  describe(id: string): StoryDetails;
  /**
   * Marks an item as in progress at the time `at`, in RFC 3339. Returns false, and changes nothing,
   * if somebody else has taken or finished it.
   */
  claim(id: string, at: string): boolean;
  /** Sets an item's status. After a crash the host may ask for the same change again. */
  update(id: string, update: ItemUpdate): void;
}

/** The exports of an observer plugin. The run never waits for it. */
export interface Observer {
  /**
   * Takes the events since the last call, oldest first. A `Problem` is reported to the user, and
   * those events are not offered again.
   */
  observe(events: RunEvent[]): void;
}
