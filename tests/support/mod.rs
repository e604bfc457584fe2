//! A machine of the test's own: a fresh home, a PATH with no agent on it, and a project.

pub mod attempt;
pub mod backlogs;
pub mod deadline;
pub mod manual;
pub mod mcp;
pub mod model;
pub mod pauses;
pub mod plugins;
pub mod policies;
pub mod programs;
pub mod rig;
mod signals;
mod terminal;
pub mod tiers;
pub mod world;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const RALPH: &str = env!("CARGO_BIN_EXE_ralph");
pub const PRD: &str = ".agents/tasks/prd.json";
const TOOLS: &str = "basename bash cat chmod cp cut dirname echo env false git git-lfs gpg grep head ln ls mkdir mkfifo mv \
    rm sed setsid sh sleep sort ssh-keygen touch tr true uname wc yes";

pub fn tests_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests")
        .canonicalize()
        .unwrap()
}

/// Shared by all tests, which spares each one compiling the plugins.
pub fn compile_cache() -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-cache");
    fs::create_dir_all(&cache).unwrap();
    cache
}

/// Fails the test unless this machine has `what`, so that nothing is skipped and counted as passed.
#[track_caller]
pub fn require(what: &str, is_there: bool) {
    assert!(
        is_there,
        "this test needs {what}: install it as `.ci/run` does, or see docs/development.md"
    );
}

/// Fails the test unless `program` is on this machine's PATH.
#[track_caller]
pub fn require_program(program: &str) {
    require(
        &format!("`{program}` on PATH"),
        which::which(program).is_ok(),
    );
}

/// Debian's own, since one that a version manager provides needs the user's home.
pub const PYTHON: &str = "/usr/bin/python3";

/// Fails the test unless this machine has [`PYTHON`].
#[track_caller]
pub fn require_python() {
    require(PYTHON, Path::new(PYTHON).exists());
}

pub struct Env {
    watchdog: deadline::Watchdog,
    _temp: TempDir,
    signals: signals::Relay,
    pub root: PathBuf,
    /// Where commands run.
    pub project: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    /// Of the sandbox, for `in_tier`.
    mode: Option<&'static str>,
    is_in_place: bool,
    /// Whether commands give up being root.
    leaves_root: bool,
}

impl Env {
    /// An empty folder for a project.
    pub fn empty() -> Self {
        // Not in `/tmp`, where the sandbox would hide the test's own scripts.
        Self::empty_in(tempfile::tempdir_in("/var/tmp").unwrap())
    }

    /// The same with `temp` as the root, for a test that needs a certain path.
    pub fn empty_in(temp: TempDir) -> Self {
        let root = temp.path().canonicalize().unwrap();
        for folder in ["bin", "home/.ralph", "notes", "project", "tmp"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        for (tool, path) in TOOLS
            .split_whitespace()
            .filter_map(|it| Some((it, which::which(it).ok()?)))
        {
            symlink(path, root.join("bin").join(tool)).unwrap();
        }
        symlink(compile_cache(), root.join("home/.ralph/cache")).unwrap();
        let env = Self {
            watchdog: deadline::Watchdog::new(root.join("notes")),
            _temp: temp,
            signals: signals::Relay::default(),
            project: root.join("project"),
            root,
            variables: Vec::new(),
            mode: None,
            is_in_place: false,
            leaves_root: false,
        };
        let identity =
            "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n";
        env.write(
            env.root.join("home/.gitconfig"),
            format!("{identity}[protocol \"file\"]\nallow = always\n"),
        );
        env
    }

    /// A repository with a task and one commit, and the stand-in as the user's agent.
    #[expect(
        clippy::new_without_default,
        reason = "it makes a repository, which is no default"
    )]
    pub fn new() -> Self {
        let env = Self::empty();
        env.signals.open(&env);
        env.agent("");
        env.write("PROMPT.md", "Write hello.txt.\n");
        env.write(
            "notes.txt",
            (1..=12).map(|n| format!("line {n}\n")).collect::<String>(),
        );
        env.sh("git init -q && git add -A && git commit -qm start");
        env
    }

    /// Sets the stand-in's behaviour: arms of a shell `case` on the phase.
    pub fn agent(&self, cases: &str) {
        self.script(
            self.root.join("agent.sh"),
            &include_str!("agent.sh").replace("#CASES", cases),
        );
        let (agent, notes) = (self.root.join("agent.sh"), self.root.join("notes"));
        let settings = format!(
            "[general]\n{}agent_cmd = {agent:?}\nretry_delay_ms = 0\n[sandbox]\nwrite = [{notes:?}]\n",
            if self.is_in_place {
                "in_place = true\n"
            } else {
                ""
            }
        );
        self.write(self.root.join("home/.config/ralph-workflow.toml"), settings);
    }

    /// Has runs work in the project's own folder, and not in a copy.
    pub fn in_place(mut self) -> Self {
        let file = self.root.join("home/.config/ralph-workflow.toml");
        self.write(
            &file,
            self.read(&file)
                .replace("[general]\n", "[general]\nin_place = true\n"),
        );
        self.is_in_place = true;
        self
    }

    /// Moves the project to `~/code/app`, where the closed home folder surrounds it.
    pub fn in_home(mut self) -> Self {
        self.sh("mkdir ~/code; mv ../project ~/code/app");
        self.project = self.root.join("home/code/app");
        self
    }

    /// Has commands run as a user who is not root, and has no capabilities.
    pub fn with_ordinary_user(mut self) -> Self {
        self.leaves_root = rustix::process::geteuid().is_root();
        self
    }

    /// The first copy of the project that a run has made.
    pub fn copy(&self) -> PathBuf {
        self.sh("echo ${RALPH_HOME:-$HOME/.ralph}/checkouts/*/1/tree/*/.git")
            .strip_suffix("/.git")
            .unwrap()
            .into()
    }

    /// A file of the run's that the user did not get.
    pub fn undelivered(&self, path: &str) -> String {
        self.sh(&format!(
            "cat {:?}/shelves/undelivered-*/{path}",
            self.run_dir()
        ))
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Written by a child: a descriptor of ours could leak into another test's fork, and the
    /// script would be "busy" when it is run.
    pub fn script(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = if text.starts_with("#!") {
            text.to_owned()
        } else {
            format!("#!/bin/sh\n{text}\n")
        };
        Output::of(
            self.command("sh")
                .args(["-c", r#"printf %s "$1" >"$2""#, "sh", &text])
                .arg(&path),
        )
        .exits(0);
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    /// A file that the stand-in or a check has written to `$NOTES`; empty if none has.
    pub fn note(&self, name: &str) -> String {
        fs::read_to_string(self.root.join("notes").join(name)).unwrap_or_default()
    }

    /// How often the stand-in ran in a phase.
    pub fn attempts(&self, phase: &str) -> usize {
        self.note("phases")
            .lines()
            .filter(|line| *line == phase)
            .count()
    }

    pub fn command(&self, program: &str) -> Command {
        let program = self.root.join("bin").join(program);
        let mut command = Command::new(&program);
        if self.leaves_root {
            // In a user namespace, so that the files stay this user's own.
            command = Command::new(which::which("unshare").unwrap());
            command
                .args(["--map-user=65534", "--map-group=65534"])
                .arg(program);
        }
        command
            .current_dir(&self.project)
            .env_clear()
            .stdin(Stdio::null());
        for (name, folder) in [
            ("HOME", "home"),
            ("PATH", "bin"),
            ("TMPDIR", "tmp"),
            ("NOTES", "notes"),
        ] {
            command.env(name, self.root.join(folder));
        }
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", &self.root);
        command.envs(self.variables.iter().cloned());
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Output::of(self.command("sh").args(["-ec", script]))
            .exits(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    pub fn ralph<const N: usize>(&self, args: [&str; N]) -> Output {
        Output::wait(self.spawn(args))
    }

    pub fn spawn<const N: usize>(&self, args: [&str; N]) -> Child {
        self.start(self.command(RALPH).args(args))
    }

    /// Starts a process that the stand-in can have signalled.
    pub fn start(&self, command: &mut Command) -> Child {
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        self.signals.aim_at(&child);
        self.watchdog.watch(&child);
        child
    }

    /// Makes a named pipe in `$NOTES`. Reading or writing it waits for the other side.
    pub fn pipe(&self, name: &str) -> PathBuf {
        self.sh(&format!("mkfifo \"$NOTES/{name}\""));
        self.root.join("notes").join(name)
    }

    pub fn json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// A repository whose task is a committed PRD: `B` waits for `A`, and `C` for nothing.
    pub fn with_prd() -> Self {
        let env = Self::new();
        let story = |id: &str, depends_on: &[&str]| json!({"id": id, "title": format!("Write {id}"), "status": "open", "dependsOn": depends_on});
        let stories = [story("B", &["A"]), story("A", &[]), story("C", &[])];
        env.write(PRD, format!("{:#}\n", json!({"version": 1, "project": "Letters", "qualityGates": ["test ! -e broken"], "stories": stories})));
        env.sh("git rm -q PROMPT.md; git add -A; git commit -q --amend -m start");
        env
    }

    /// Writes a file of the project's that needs trust, and gives it that.
    pub fn write_trusted(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(path, content);
        self.ralph(["trust", "--yes"]);
    }

    /// Puts lines under `[general]` in the project's settings.
    pub fn general(&self, lines: &str) {
        self.write(
            ".agent/ralph-workflow.toml",
            format!("[general]\n{lines}\n"),
        );
    }

    /// Puts a script in the place of Claude Code. It can use `used TOKENS`, `result TEXT COST`
    /// and `fail MESSAGE`.
    pub fn fake_claude(&self, script: &str) {
        let functions = r#"cat >"$NOTES/prompt"; echo "$*" >>"$NOTES/args"; once() { mkdir "$NOTES/once-$1" 2>/dev/null; }
used() { n=$((n + 1)); echo '{"type":"assistant","session_id":"s","message":{"id":"'$n'","content":[{"type":"text","text":"on"}],"usage":{"input_tokens":0,"output_tokens":'$1'}}}'; }
result() { echo '{"type":"assistant","message":{"id":"'$n'","content":[{"type":"text","text":"'"$1"'"}]}}'; echo '{"type":"result","session_id":"s","total_cost_usd":'$2'}'; }
fail() { echo '{"type":"result","is_error":true,"result":"'"$1"'"}'; exit 1; }"#;
        self.script("../bin/claude", &format!("{functions}\n{script}"));
    }

    /// Such as "B:blocked A:ready".
    pub fn buckets(&self) -> String {
        let status = self.ralph(["status", "--json"]).exits(0).json();
        let word = |it: &Value| {
            format!(
                "{}:{}",
                it["id"].as_str().unwrap(),
                it["bucket"].as_str().unwrap()
            )
        };
        status["stories"]
            .as_array()
            .unwrap()
            .iter()
            .map(word)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The newest loop's id and folder.
    pub fn newest_loop(&self) -> (String, PathBuf) {
        let newest = &self.ralph(["list", "--json"]).exits(0).json()[0];
        (
            newest["id"].as_str().unwrap().to_owned(),
            newest["folder"].as_str().unwrap().into(),
        )
    }

    /// Such as "running 2".
    pub fn loop_state(&self) -> String {
        let state = self.json(self.newest_loop().1.join("state.json"));
        format!(
            "{} {}",
            state["status"].as_str().unwrap(),
            state["iteration"]
        )
    }

    #[track_caller]
    pub fn receipt(&self) -> Value {
        self.ralph(["receipt", "--json"]).exits(0).json()
    }

    /// What the receipt tells the reviewer, a line each.
    pub fn review(&self) -> String {
        strings(&self.receipt()["review"]).join("\n")
    }

    pub fn run_dir(&self) -> PathBuf {
        self.root
            .join("home/.ralph/runs")
            .join(self.receipt()["run"].as_str().unwrap())
    }

    /// The latest run's records of one type.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let journal = self.read(self.run_dir().join("journal.jsonl"));
        journal
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|it| it["type"] == kind)
            .collect()
    }

    /// The kind of each failed attempt.
    pub fn failures(&self) -> Vec<String> {
        let kind = |it: &Value| Some(it["verdict"]["failed"]["kind"].as_str()?.to_owned());
        self.records("attempt-ended")
            .iter()
            .filter_map(kind)
            .collect()
    }

    /// Neither git nor Ralph's home has a linked worktree.
    #[track_caller]
    pub fn assert_no_worktree(&self) {
        assert_eq!(self.sh("git worktree list | wc -l; ls ../home/.ralph/worktrees .git/worktrees/ 2>/dev/null | grep ralph-worktree || true"), "1");
    }

    pub fn subjects(&self) -> String {
        self.sh("git log --format=%s")
    }

    pub fn status(&self) -> String {
        self.sh("git status --porcelain --untracked-files=all")
    }

    /// The files in the latest commit.
    pub fn committed(&self) -> String {
        self.sh("git show --format= --name-only")
    }
}

pub fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}

pub struct Output {
    /// `None` if it was killed.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs a command to its end, within the deadline.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Self::wait(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// Waits for a child to end, within the deadline.
    #[track_caller]
    pub fn wait(mut child: Child) -> Self {
        drop(child.stdin.take());
        let stdout = deadline::Capture::of(child.stdout.take());
        let stderr = deadline::Capture::of(child.stderr.take());
        deadline::finish(child, stdout, stderr)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn gets_killed(self) -> Self {
        assert_eq!(self.status, None, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, wanted: &str) -> Self {
        assert_has(&self.stdout, wanted);
        self
    }

    #[track_caller]
    pub fn complains(self, wanted: &str) -> Self {
        assert_has(&self.stderr, wanted);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
