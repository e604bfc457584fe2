//! Tries every fenced block of the README and the manual.
//!
//! A block whose first line is a comment with a file's name is loaded as that file. A `sh` block
//! that uses `ralph` is run, and a PRD is read. Any other must be in `SPECIAL`.

use self::Trial::*;
use serde_json::Value;

use crate::support::manual::{Block, pages, parse};
use crate::support::{Env, Output, PRD, RALPH, assert_has, require_program};

/// How a fenced block is tried.
#[derive(Clone, Copy)]
enum Trial {
    /// Runs the block. The function prepares the environment, and returns the script to run.
    Run(fn(&Env, &str) -> String),
    /// Only parses the block's command lines for `ralph`, since it cannot be run for this reason.
    Parse(&'static str),
    /// Loads the block as the file that it names, and expects this warning, or none.
    Load(Option<&'static str>),
    /// Passes the block to a function that checks it.
    Read(fn(&Env, &str)),
    /// Leaves the block to the test of this name.
    TriedBy(&'static str),
    /// Leaves the block alone, since it is no input to `ralph`. The text says what it shows.
    Shows(&'static str),
}

const GUIDES_TEST: Trial = TriedBy("the_guides_commands_make_an_agent_in_rust_and_run_it");
const SERVICES_TEST: Trial =
    TriedBy("the_guides_work_source_and_observer_in_rust_take_part_in_a_build");

/// The blocks that no general rule covers, by their page and their first characters.
const SPECIAL: &[(&str, &str, Trial)] = &[
    ("README.md", "cargo run", Parse("it builds ralph")),
    ("CONTRIBUTING.md", "", Parse("it builds and tests ralph")),
    (
        "docs/development.md",
        "",
        Parse("it builds and tests ralph"),
    ),
    (
        "docs/embedding.md",
        "cargo run",
        Parse("it builds an example"),
    ),
    ("docs/issues.md", "ralph issue", Parse("it needs a forge")),
    (
        "docs/plugins.md",
        "ralph plugin add",
        Parse("it needs a web server and an OCI registry"),
    ),
    ("docs/fleet.md", "ralph serve", Parse("it needs a forge")),
    ("docs/schedulers.md", "docker", Parse("it needs Docker")),
    (
        "docs/schedulers.md",
        "# git-token",
        Parse("it needs a cluster"),
    ),
    ("docs/tools.md", "ralph-mcp", Parse("it never ends")),
    (
        "docs/watching.md",
        "ralph dashboard",
        Parse("it never ends"),
    ),
    (
        "docs/overnight.md",
        "ralph build",
        Run(with_a_second_terminal),
    ),
    ("docs/policies.md", "ralph simulate", Run(with_outcomes)),
    (
        "docs/registries.md",
        "ralph registry add",
        Run(with_a_registry),
    ),
    (
        "docs/registries.md",
        "ralph registry init",
        Run(with_a_plugin),
    ),
    ("docs/resuming.md", "ralph resume", Run(with_a_failed_run)),
    (
        "docs/policies.md",
        "# .agent/pipeline.toml: a gate",
        Load(Some("no counter bounds")),
    ),
    ("docs/journal.md", r#"{"seq""#, Read(record)),
    ("docs/policies.md", "error: ", Read(misspelt_route)),
    ("docs/sandbox.md", r#"{"format""#, Read(trust_file)),
    ("docs/verification.md", "{", Shows("a reviewer's verdict")),
    ("docs/stories.md", "# Shop", Read(checklist)),
    (
        "docs/writing-plugins.md",
        "ralph plugin new tasks",
        SERVICES_TEST,
    ),
    (
        "docs/writing-plugins.md",
        "# ~/.config/ralph-workflow.toml\n[trackers.tasks]",
        SERVICES_TEST,
    ),
    ("docs/writing-plugins.md", "ralph plugin", GUIDES_TEST),
    ("docs/writing-plugins.md", "//! An agent", GUIDES_TEST),
    (
        "docs/agents.md",
        "Agent  ",
        Shows("a table of `ralph smoke`"),
    ),
    ("docs/architecture.md", "", Shows("a diagram")),
    ("docs/embedding.md", r#"{"run_id""#, Shows("a heartbeat")),
    ("docs/git.md", "fix: ", Shows("a commit message")),
    ("docs/git.md", "cp ", Shows("where a shelf is")),
    ("docs/loops.md", "0 */2", Shows("a line of a crontab")),
    ("docs/sandbox.md", "warning: ", Shows("a refusal")),
    ("docs/stories.md", "# Activity Log", Shows("a log")),
    (
        "docs/tools.md",
        r#"{"mcpServers""#,
        Shows("a setting of Gemini's"),
    ),
];

#[test]
fn every_block_has_a_trial_and_every_special_case_a_block() {
    let blocks = blocks();
    for block in &blocks {
        assert!(block.language != "json" || serde_json::from_str::<Value>(&block.text).is_ok());
        match block.trial() {
            TriedBy(test) => assert_has(include_str!("plugin_authoring.rs"), test),
            Shows(what) => assert!(!block.uses_ralph(), "{} is more than {what}", block.place()),
            _ => {}
        }
    }
    for (page, start, _) in SPECIAL {
        assert!(
            blocks.iter().any(|it| it.is(page, start)),
            "{page} has no block `{start}`"
        );
    }
}

#[test]
fn the_readmes_commands_work() {
    run_commands(|page| page == "README.md");
}

#[test]
fn the_manuals_commands_work() {
    run_commands(|page| page != "README.md");
}

fn run_commands(is_wanted: fn(&str) -> bool) {
    for block in blocks().iter().filter(|it| is_wanted(&it.page)) {
        let Run(prepare) = block.trial() else {
            continue;
        };
        if block.text.contains("| jq") {
            require_program("jq");
        }
        let env = with_stand_ins();
        let script = prepare(&env, &block.text);
        let output = Output::of(env.command("bash").args(["-ec", &script]));
        // One may be going on in the background.
        env.sh(r#"for id in $(ls ~/.ralph/loops 2>/dev/null); do ralph remove "$id"; done"#);
        let said = format!("{}\n{}\n{}", block.place(), output.stdout, output.stderr);
        assert_eq!(
            (output.status, &*env.note("failed")),
            (Some(0), ""),
            "{said}"
        );
    }
}

#[test]
fn the_commands_that_cannot_be_run_are_well_formed() {
    let env = Env::empty();
    env.script(
        "../stand-ins/ralph",
        r#"{ printf '%s\t' ralph "$@"; echo; } >>"$NOTES/lines""#,
    );
    env.script("../stand-ins/ralph-mcp", r#"ralph mcp "$@""#);
    env.script(
        "../stand-ins/cargo",
        r#"[ "$1 $2" = "run --" ] && shift 2 && ralph "$@""#,
    );
    env.script(
        "../stand-ins/docker",
        r#"[ "$1" = run ] && until [ "$1" = ralph ]; do shift; done && "$@""#,
    );
    env.sh("mkdir schemas");
    for block in blocks() {
        let Parse(reason) = block.trial() else {
            continue;
        };
        env.write("../notes/lines", "");
        // With no other program on its PATH, it can do nothing else.
        let mut shell = env.command("sh");
        shell.env("PATH", env.root.join("stand-ins"));
        Output::of(shell.args(["-c", &block.text.replace('…', &"0".repeat(64))]));
        let lines = env.note("lines");
        let place = block.place();
        assert!(
            !block.uses_ralph() || !lines.is_empty(),
            "{place}, not run since {reason}"
        );
        for line in lines.lines() {
            let parsed = ralph::command().try_get_matches_from(line.split_terminator('\t'));
            parsed.unwrap_or_else(|error| panic!("{place}: {error}"));
        }
    }
}

#[test]
fn the_files_load() {
    for block in blocks() {
        match block.trial() {
            Read(read) => read(&with_stand_ins(), &block.text),
            Load(warning) => {
                let Output {
                    status,
                    stdout,
                    stderr,
                } = load(&block);
                let warnings = stderr.matches("warning:").count();
                let is_as_said =
                    warning.map_or(stderr.is_empty(), |it| warnings == 1 && stderr.contains(it));
                assert!(
                    status == Some(0) && is_as_said,
                    "{}\n{stdout}\n{stderr}",
                    block.place()
                );
            }
            _ => {}
        }
    }
}

fn load(block: &Block) -> Output {
    let env = with_stand_ins();
    let file = block.file().unwrap();
    env.write(file.replace('~', "../home"), &block.text);
    env.write("../home/held-out/shop/test_shop.py", "assert True\n");
    match file.rsplit('/').next().unwrap() {
        "ralph-workflow.toml" | "pipeline.toml" | "ralph-workflow-mcp.toml" => {
            env.run("--check-config")
        }
        "outcomes.toml" => env.run("simulate --outcomes outcomes.toml"),
        "ralph-rules.toml" => env.run("registry list").says("corp"),
        "plugin.toml" => {
            let component = crate::support::plugins::fixture("agent");
            env.ralph(["plugin", "pack", component.to_str().unwrap()])
        }
        "plugins.lock" => {
            env.sh("rm .agent/plugins.lock");
            env.pack("router", "acme", "1.0.0", "");
            env.install(&env.root.join("acme.wasm"));
            let digest = env.run("plugin info acme --json").json()["digest"].to_string();
            env.write(file, block.text.replace("\"sha256:…\"", &digest));
            env.run("plugin list").says("ghcr.io")
        }
        "agents.sh" => {
            env.script("../bin/droid", "");
            env.write(PRD, r#"[{"id": "A", "title": "Greet"}]"#);
            env.run("build --dry-run").says("droid")
        }
        "commit_message.jinja" => {
            env.sh("git add -A; git commit -qm prompt");
            let output = env.run("-Q --check true");
            assert_has(
                &env.note("prompt-development_commit"),
                "for the changes to hello.txt",
            );
            // It may say what the sandbox lacks on this machine.
            Output {
                stderr: String::new(),
                ..output
            }
        }
        _ => panic!("{}: no test knows how to load `{file}`", block.place()),
    }
}

impl Block {
    fn trial(&self) -> Trial {
        match SPECIAL.iter().find(|(page, start, _)| self.is(page, start)) {
            Some((.., trial)) => *trial,
            None if self.file().is_some() => Load(None),
            None if self.uses_ralph() => Run(|_, script| script.to_owned()),
            None if self.language == "json" && self.text.contains("\"stories\"") => Read(prd),
            None => {
                panic!(
                    "{}: name its file in a first line, or list it in `SPECIAL`",
                    self.place()
                )
            }
        }
    }

    fn is(&self, page: &str, start: &str) -> bool {
        self.page == page && self.text.starts_with(start)
    }

    fn uses_ralph(&self) -> bool {
        let is_call = |line: &str| line.starts_with("ralph") || line.contains("&& ralph");
        self.language == "sh" && self.text.lines().any(is_call)
    }

    fn file(&self) -> Option<&str> {
        let comment = self.text.trim_start_matches('{').strip_prefix("# ")?;
        comment
            .split([' ', ':', ',', '\n'])
            .next()
            .filter(|it| it.contains('.'))
    }

    fn place(&self) -> String {
        format!("{}:{}", self.page, self.line)
    }
}

fn blocks() -> Vec<Block> {
    pages().iter().flat_map(|it| parse(it).blocks).collect()
}

/// Makes a project with the files that examples name, and a stand-in for each program but `ralph`
/// and `jq`.
fn with_stand_ins() -> Env {
    let mut env = Env::new();
    // The wrapper answers yes to questions, and notes a failure that `&&` or a pipe would hide.
    let ralph = format!(
        r#"case "$1 $2" in "undo " | "plugin add") set -- "$@" --yes ;; esac
'{RALPH}' "$@" || {{ echo "ralph $*" >>"$NOTES/failed"; exit 1; }}"#
    );
    env.script("../bin/ralph", &ralph);
    env.script("../bin/editor", r#"echo 'Write hello.txt.' >"$1""#);
    env.script(
        "../bin/crontab",
        r#"if [ "$1" = - ]; then cat >"$NOTES/crontab"; else cat "$NOTES/crontab"; fi"#,
    );
    env.write("../notes/crontab", "");
    env.sh(
        r#"for name in cargo npm notify-send; do ln -s true ../bin/$name; done
        echo Greet. >task.md; echo Triage. >triage.md; git add -A; git commit -qm tasks"#,
    );
    which::which("jq").into_iter().for_each(|it| env.link(it));
    env.variables.extend([
        ("EDITOR", "editor".into()),
        ("BRAVE_API_KEY", "not-a-key".into()),
    ]);
    env
}

/// The build goes on in the background, and its agent waits until it has been steered.
fn with_a_second_terminal(env: &Env, script: &str) -> String {
    env.write(PRD, r#"[{"id": "A", "title": "Greet"}]"#);
    env.agent(r#"story) touch A.txt "$NOTES/began"; until [ -e "$NOTES/steered" ]; do sleep 0.1; done ;;"#);
    let terminals = r#"ralph() {
        case $1 in
        build) command ralph "$@" & until [ -e "$NOTES/began" ]; do kill -0 $!; sleep 0.1; done ;;
        steer) command ralph "$@" || true; touch "$NOTES/steered"; wait $! ;;
        *) command ralph "$@" ;;
        esac
    }"#;
    format!("{terminals}\n{script}")
}

fn with_outcomes(env: &Env, script: &str) -> String {
    let outcomes = blocks()
        .into_iter()
        .find(|it| it.file() == Some("outcomes.toml"));
    env.write("outcomes.toml", outcomes.unwrap().text);
    script.to_owned()
}

/// A folder takes the place of the web server.
fn with_a_registry(env: &Env, script: &str) -> String {
    let key = env.new_registry("corp");
    env.release("corp", "acme", "1.0.0", "");
    let folder = env.root.join("corp").display().to_string();
    assert_has(script, "https://plugins.example.com");
    script
        .replace("https://plugins.example.com", &folder)
        .replace("RWQ…", &key)
}

fn with_a_plugin(env: &Env, script: &str) -> String {
    env.pack("router", "acme", "1.0.0", "");
    format!("cd ..\n{script}")
}

fn with_a_failed_run(env: &Env, script: &str) -> String {
    env.agent("planning) if once login; then echo 'Please run /login'; exit 1; fi ;;");
    env.run("-Q").exits(1);
    let agent = env.root.join("agent.sh");
    env.allow(&format!(
        "[agents.codex]\nplugin = 'custom'\ncmd = {agent:?}"
    ));
    script.to_owned()
}

fn prd(env: &Env, text: &str) {
    env.write(PRD, text);
    assert_is_sound(env.run("status --json"));
}

fn checklist(env: &Env, text: &str) {
    env.write("todo.md", text);
    assert_is_sound(env.run("status --json --prd todo.md"));
}

fn assert_is_sound(status: Output) {
    let status = status.exits(0).json();
    assert!(
        status["next"].is_string() && status["warnings"] == Value::Array(vec![]),
        "{status}"
    );
}

fn record(_: &Env, text: &str) {
    serde_json::from_str::<ralph_model::Record>(text).unwrap();
}

fn misspelt_route(env: &Env, text: &str) {
    let route = text.lines().find_map(|it| it.strip_prefix("2 | ")).unwrap();
    env.write(
        ".agent/pipeline.toml",
        format!("[phases.development]\n{route}\n"),
    );
    env.run("--check-policy").exits(2).complains(text);
}

fn trust_file(env: &Env, text: &str) {
    env.write(
        ".agent/ralph-workflow.toml",
        "sandbox.write = ['~/.gradle/']",
    );
    let text = text.replace("/home/ada/app", env.project.to_str().unwrap());
    env.write("../home/.ralph/trust.json", text);
    assert_eq!(env.run("trust --json").exits(0).json()["trusted"], true);
}
