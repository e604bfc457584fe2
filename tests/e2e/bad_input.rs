//! Bad input gets one clear error with the remedy, exit status 2, and changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use insta::assert_snapshot;

use crate::support::{Env, assert_has};

fn contents(folder: &Path, found: &mut BTreeMap<PathBuf, Option<Vec<u8>>>) {
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let kind = entry.file_type().unwrap();
        found.insert(
            entry.path(),
            kind.is_file().then(|| std::fs::read(entry.path()).unwrap()),
        );
        if kind.is_dir() {
            contents(&entry.path(), found);
        }
    }
}

#[track_caller]
fn refusal<const N: usize>(env: &Env, args: [&str; N]) -> String {
    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    contents(&env.root, &mut before);
    let output = env.ralph(args).exits(2);
    contents(&env.root, &mut after);
    assert!(before == after, "something changed");
    assert_eq!(
        (
            output.stdout.as_str(),
            output.stderr.matches("error: ").count()
        ),
        ("", 1),
        "{}",
        output.stderr
    );
    output.stderr.replace(env.root.to_str().unwrap(), "")
}

fn after(setup: &str) -> Env {
    let env = Env::new();
    env.sh(setup);
    env
}

fn with_file(name: &str, text: &str) -> Env {
    let env = Env::new();
    env.write(format!(".agent/{name}.toml"), text);
    env
}

#[test]
fn no_task() {
    assert_snapshot!(refusal(&after("rm PROMPT.md"), []), @r#"
    error: there is no task: `/project` has no `PROMPT.md`
    hint: Run `ralph init` and describe the task in `PROMPT.md`, or give the task directly: `ralph -Q "fix the login bug"`. `ralph run "TASK"` starts a loop, and `ralph prd "IDEA"` a backlog.
    "#);
    assert_has(
        &refusal(&after("echo ' ' >PROMPT.md"), []),
        "`PROMPT.md` is empty",
    );
    assert_has(&refusal(&Env::new(), ["-Q", " "]), "the task is empty");
    assert_has(
        &refusal(&after("yes | head -c 17000000 >PROMPT.md"), []),
        "over the limit of 16 MiB",
    );
}

#[test]
fn an_unedited_starter() {
    let env = after("rm PROMPT.md");
    env.ralph(["init"]).exits(0);
    assert_snapshot!(refusal(&env, []), @r"
    error: `PROMPT.md` is still the starter
    hint: Edit it to describe your task, and delete the line that begins `<!-- ralph:starter-prompt`.
    ");
}

#[test]
fn no_git_repository() {
    assert_snapshot!(refusal(&after("rm -rf .git"), []), @r"
    error: `/project` is not in a git repository
    hint: Run `git init` here, or change to your project's folder.
    ");
    assert_has(
        &refusal(&after("rm ../bin/git"), []),
        "`git` is not on PATH",
    );
}

#[test]
fn no_agent_installed() {
    assert_snapshot!(refusal(&after("rm -r ~/.config"), []), @r"
    error: no agent is installed
    hint: Install one, or see `ralph demo`, which needs none. `ralph agents` lists them all.
      claude: npm install -g @anthropic-ai/claude-code
      codex: npm install -g @openai/codex
      opencode: npm install -g opencode-ai
    ");
    assert_has(
        &refusal(&Env::new(), ["--agent", "codex"]),
        "Install it with `npm install -g @openai/codex`",
    );
    assert_has(
        &refusal(&Env::new(), ["--agent", "cladue/opus"]),
        "Did you mean `claude`?",
    );
    assert_has(
        &refusal(&after("rm -r ~/.config"), ["--agent", "custom"]),
        "`--agent-cmd PATH`",
    );
    assert_has(
        &refusal(&Env::new(), ["--agent-cmd", "notes.txt"]),
        "chmod +x",
    );
}

#[test]
fn bad_toml() {
    assert_snapshot!(refusal(&with_file("ralph-workflow", "[general]\ndeveloper_iters = 'many'"), []), @r#"
    error: `general.developer_iters` cannot be the string "many"
     --> .agent/ralph-workflow.toml:2:19
      |
    2 | developer_iters = 'many'
      |                   ^^^^^^
    hint: Use a whole number, 1 or more.
    "#);
    assert_has(
        &refusal(&with_file("pipeline", "# é\n[phases\n"), []),
        "pipeline.toml:2:8",
    );
    assert_has(
        &refusal(&with_file("artifacts", "a = “b”"), []),
        "Use straight quotes",
    );
    assert_has(
        &refusal(&with_file("ralph-workflow", "[[checks]]\ncomand = 'x'"), []),
        "a table with `command`",
    );
    assert_has(
        &refusal(
            &with_file("ralph-workflow", &format!("a = {}", "[".repeat(100_000))),
            [],
        ),
        "ralph-workflow.toml:1:",
    );
}

#[test]
fn a_repository_that_is_not_ready() {
    assert_has(
        &refusal(&after("git rev-parse HEAD >.git/MERGE_HEAD"), []),
        "git merge --abort",
    );
    let mut env = Env::new();
    env.variables.push(("RALPH_HOME", "state".into()));
    assert_has(
        &refusal(&env, []),
        "Set `RALPH_HOME` to a folder outside it",
    );
}

#[test]
fn bad_usage() {
    assert_has(
        &refusal(&Env::new(), ["docter"]),
        "`docter` is not a command",
    );
    assert_has(&refusal(&Env::new(), ["-Q", "-T"]), "cannot be used with");
    assert_has(&refusal(&Env::new(), ["-D", "0"]), "0 is not in 1..");
    assert_has(&refusal(&Env::new(), ["--check", ""]), "could never fail");
    assert_has(&refusal(&Env::new(), ["resume"]), "has had no run yet");
    assert_has(
        &refusal(&Env::new(), ["receipt", "../x"]),
        "there is no run `../x`",
    );
}

#[test]
fn a_misspelt_key_is_a_warning_with_the_nearest_spelling() {
    let output = with_file("ralph-workflow", "[general]\ndevloper_iters = 1")
        .ralph(["-Q"])
        .exits(0);
    output
        .complains("toml:2: `general.devloper_iters` has no effect")
        .complains("did you mean `developer_iters`?");
}

#[test]
fn files_as_windows_saves_them_read_like_clean_ones() {
    let utf16 = |text: &str| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let env = Env::new();
    env.write("PROMPT.md", utf16("Grüße\r\nzwei\r\n"));
    env.write(
        ".agent/ralph-workflow.toml",
        "\u{feff}[general]\r\ndeveloper_iters = 1\r\nchecks = ['''\r\ntrue\r\n''']\r\n",
    );
    env.ralph([])
        .exits(0)
        .says("Done, verified")
        .says("iteration 1,");
    assert_has(&env.note("prompt-planning"), "<task>\nGrüße\nzwei\n</task>");
}

#[test]
fn a_lock_that_git_left_behind() {
    let env = after("touch -t 202001010000 .git/index.lock");
    assert_has(
        &refusal(&env, []),
        "If no git command is running, remove that file.",
    );
}

#[test]
fn checks_in_a_place_where_they_do_nothing_get_a_warning() {
    let env = Env::new();
    env.write("ralph-workflow.toml", "checks = ['false']");
    env.ralph(["doctor"])
        .says("move it to `.agent/ralph-workflow.toml`");
    env.write(
        ".agent/ralph-workflow.toml",
        "[agents.custom]\nchecks = ['false']",
    );
    env.ralph(["doctor"])
        .says("`checks` under `[agents.custom]` declares no check");
}
