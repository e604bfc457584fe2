//! What the tests in `tests/e2e` and `tests/real` share.
//!
//! Each test makes an [`Env`], runs `ralph` in it with a stand-in for the agent (`agent.sh`), and
//! asserts on the [`Output`] and on what the run left behind.

pub mod archives;
pub mod attempt;
pub mod backlogs;
pub mod deadline;
pub mod gitea;
pub mod github;
pub mod manual;
pub mod mcp;
pub mod model;
pub mod pauses;
pub mod plugins;
pub mod policies;
pub mod programs;
pub mod rig;
pub mod sample;
pub mod servers;
mod signals;
pub mod stand_ins;
mod terminal;
pub mod tiers;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The path of the built `ralph`.
pub const RALPH: &str = env!("CARGO_BIN_EXE_ralph");
/// The default path of a project's PRD.
pub const PRD: &str = ".agents/tasks/prd.json";

/// The programs on a test's PATH, as far as this machine has them. None is an agent.
const TOOLS: &str = "basename bash cat chmod cp cut dirname echo env false git git-lfs gpg grep \
    head ln ls mkdir mkfifo mv rm sed setsid sh sleep sort ssh-keygen touch tr true uname wc yes";

/// The user's settings, from the root of an [`Env`].
const USER_SETTINGS: &str = "home/.config/ralph-workflow.toml";

const GIT_CONFIG: &str = "\
[user]
name = Ada
email = ada@example.com
[init]
defaultBranch = main
[protocol \"file\"]
allow = always
";

/// Returns the repository's `tests` directory.
pub fn tests_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests")
        .canonicalize()
        .unwrap()
}

/// Returns the cache of compiled plugins. All tests share it, so that each plugin is compiled once.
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
        "this test needs {what}; `.ci/run` shows how to install it"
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

/// The system's Python. One that a version manager provides would need the user's home.
pub const PYTHON: &str = "/usr/bin/python3";

/// Fails the test unless this machine has [`PYTHON`].
#[track_caller]
pub fn require_python() {
    require(PYTHON, Path::new(PYTHON).exists());
}

/// A temporary directory that stands in for a user's machine, and is removed on drop. It holds a
/// fresh `home`, a `bin` with no agent in it, a `project`, and `notes`, where stand-ins leave files
/// for the test. Commands see none of the real user's environment.
pub struct Env {
    watchdog: deadline::Watchdog,
    _temp: TempDir,
    signals: signals::Relay,
    /// The directory that holds all the others.
    pub root: PathBuf,
    /// The directory in which commands run, and from which relative paths start.
    pub project: PathBuf,
    /// Environment variables that every command gets.
    pub variables: Vec<(&'static str, String)>,
    /// The value of `--sandbox` that [`Self::in_tier`] passes.
    mode: Option<&'static str>,
    is_in_place: bool,
    /// Whether commands run in a user namespace, as a user who is not root.
    leaves_root: bool,
}

impl Env {
    /// Makes an environment whose project is an empty directory, with no agent set up.
    pub fn empty() -> Self {
        // Not in `/tmp`, where the sandbox would hide the test's own scripts.
        Self::empty_in(tempfile::tempdir_in("/var/tmp").unwrap())
    }

    /// Makes an empty environment with `temp` as its root, for a test that needs a certain path.
    pub fn empty_in(temp: TempDir) -> Self {
        let root = temp.path().canonicalize().unwrap();
        for directory in ["bin", "home/.ralph", "notes", "project", "tmp"] {
            fs::create_dir_all(root.join(directory)).unwrap();
        }
        for tool in TOOLS.split_whitespace() {
            if let Ok(path) = which::which(tool) {
                symlink(path, root.join("bin").join(tool)).unwrap();
            }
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
        env.write("../home/.gitconfig", GIT_CONFIG);
        env
    }

    /// Makes an environment whose project is a repository with a task and one commit. The stand-in
    /// is the user's agent.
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

    /// Sets the stand-in's behaviour, as arms of a shell `case` on the phase. This also resets the
    /// user's settings.
    pub fn agent(&self, cases: &str) {
        self.script(
            self.root.join("agent.sh"),
            &include_str!("agent.sh").replace("#CASES", cases),
        );
        let agent = self.root.join("agent.sh");
        let notes = self.root.join("notes");
        let in_place = if self.is_in_place {
            "in_place = true\n"
        } else {
            ""
        };
        let settings = format!(
            "[general]\n{in_place}agent_cmd = {agent:?}\nretry_delay_ms = 0\n\
             [sandbox]\nwrite = [{notes:?}]\n"
        );
        self.write(self.root.join(USER_SETTINGS), settings);
    }

    /// Makes runs work in the project's own directory, and not in a copy.
    pub fn in_place(mut self) -> Self {
        let file = self.root.join(USER_SETTINGS);
        self.write(
            &file,
            self.read(&file)
                .replace("[general]\n", "[general]\nin_place = true\n"),
        );
        self.is_in_place = true;
        self
    }

    /// Moves the project to `~/code/app`, where the closed home directory surrounds it.
    pub fn in_home(mut self) -> Self {
        self.sh("mkdir ~/code; mv ../project ~/code/app");
        self.project = self.root.join("home/code/app");
        self
    }

    /// Makes commands run as a user who is not root, and has no capabilities.
    pub fn with_ordinary_user(mut self) -> Self {
        self.leaves_root = rustix::process::geteuid().is_root();
        self
    }

    /// Returns the path of the first copy of the project that a run has made.
    pub fn copy(&self) -> PathBuf {
        self.sh("echo ${RALPH_HOME:-$HOME/.ralph}/checkouts/*/1/tree/*/.git")
            .strip_suffix("/.git")
            .unwrap()
            .into()
    }

    /// Returns the text of a file that the latest run shelved instead of delivering.
    pub fn undelivered(&self, path: &str) -> String {
        self.sh(&format!(
            "cat {:?}/shelves/undelivered-*/{path}",
            self.run_dir()
        ))
    }

    /// Writes a file, and makes its directory if that is missing.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes an executable script, which is for `sh` unless it begins with `#!`. A child writes
    /// it: a descriptor of ours could leak into another test's fork, and running the script would
    /// then fail as "busy".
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

    /// Returns the text of a file.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Whether a file, directory or link exists at `path`.
    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    /// Returns the text of a file in `$NOTES`, or an empty string if there is none.
    pub fn note(&self, name: &str) -> String {
        fs::read_to_string(self.root.join("notes").join(name)).unwrap_or_default()
    }

    /// Returns how often the stand-in ran in a phase.
    pub fn attempts(&self, phase: &str) -> usize {
        self.note("phases")
            .lines()
            .filter(|line| *line == phase)
            .count()
    }

    /// Prepares a command that sees only this environment. `program` is a name in `bin`, or an
    /// absolute path.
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
        for (name, directory) in [
            ("HOME", "home"),
            ("PATH", "bin"),
            ("TMPDIR", "tmp"),
            ("NOTES", "notes"),
        ] {
            command.env(name, self.root.join(directory));
        }
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", &self.root);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Runs a shell script, which must succeed, and returns its standard output without the
    /// trailing white space.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Output::of(self.command("sh").args(["-ec", script]))
            .exits(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    /// Runs `ralph` to its end.
    pub fn ralph<const N: usize>(&self, args: [&str; N]) -> Output {
        Output::wait(self.spawn(args))
    }

    /// Starts `ralph`, as [`Self::start`] does.
    pub fn spawn<const N: usize>(&self, args: [&str; N]) -> Child {
        self.start(self.command(RALPH).args(args))
    }

    /// Starts a process with piped output. The stand-in's `signal` can reach it, and the watchdog
    /// kills it at the deadline.
    pub fn start(&self, command: &mut Command) -> Child {
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        self.signals.register(&child);
        self.watchdog.watch(&child);
        child
    }

    /// Makes a named pipe in `$NOTES`. Reading or writing it waits for the other side.
    pub fn pipe(&self, name: &str) -> PathBuf {
        self.sh(&format!("mkfifo \"$NOTES/{name}\""));
        self.root.join("notes").join(name)
    }

    /// Reads a file as JSON.
    pub fn json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// Makes an environment whose task is a committed PRD: `B` waits for `A`, and `C` for nothing.
    pub fn with_prd() -> Self {
        let env = Self::new();
        let story = |id: &str, depends_on: &[&str]| {
            let title = format!("Write {id}");
            json!({"id": id, "title": title, "status": "open", "dependsOn": depends_on})
        };
        let prd = json!({
            "version": 1,
            "project": "Letters",
            "qualityGates": ["test ! -e broken"],
            "stories": [story("B", &["A"]), story("A", &[]), story("C", &[])],
        });
        env.write(PRD, format!("{prd:#}\n"));
        env.sh("git rm -q PROMPT.md; git add -A; git commit -q --amend -m start");
        env
    }

    /// Writes a project file that needs the user's trust, and runs `ralph trust`.
    pub fn write_trusted(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(path, content);
        self.ralph(["trust", "--yes"]);
    }

    /// Replaces the project's settings with these lines under `[general]`.
    pub fn general(&self, lines: &str) {
        self.write(
            ".agent/ralph-workflow.toml",
            format!("[general]\n{lines}\n"),
        );
    }

    /// Installs a script in the place of Claude Code. It can call the functions in `claude.sh`.
    pub fn fake_claude(&self, script: &str) {
        let functions = include_str!("claude.sh");
        self.script("../bin/claude", &format!("{functions}\n{script}"));
    }

    /// Returns each story with its bucket in `ralph status`, such as "B:blocked A:ready".
    pub fn buckets(&self) -> String {
        let status = self.ralph(["status", "--json"]).exits(0).json();
        let describe = |story: &Value| {
            let [id, bucket] = ["id", "bucket"].map(|key| story[key].as_str().unwrap());
            format!("{id}:{bucket}")
        };
        let stories = status["stories"].as_array().unwrap();
        Vec::from_iter(stories.iter().map(describe)).join(" ")
    }

    /// Returns the newest loop's id and directory.
    pub fn newest_loop(&self) -> (String, PathBuf) {
        let newest = &self.ralph(["list", "--json"]).exits(0).json()[0];
        (
            newest["id"].as_str().unwrap().to_owned(),
            newest["folder"].as_str().unwrap().into(),
        )
    }

    /// Returns the newest loop's status and iteration, such as "running 2".
    pub fn loop_state(&self) -> String {
        let state = self.json(self.newest_loop().1.join("state.json"));
        format!(
            "{} {}",
            state["status"].as_str().unwrap(),
            state["iteration"]
        )
    }

    /// Returns the latest run's receipt.
    #[track_caller]
    pub fn receipt(&self) -> Value {
        self.ralph(["receipt", "--json"]).exits(0).json()
    }

    /// Returns the receipt's notes for the reviewer, one to a line.
    pub fn review(&self) -> String {
        strings(&self.receipt()["review"]).join("\n")
    }

    /// Returns the latest run's directory.
    pub fn run_dir(&self) -> PathBuf {
        self.root
            .join("home/.ralph/runs")
            .join(self.receipt()["run"].as_str().unwrap())
    }

    /// Returns the latest run's journal records of one type.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let journal = self.read(self.run_dir().join("journal.jsonl"));
        journal
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|record| record["type"] == kind)
            .collect()
    }

    /// Returns the kind of failure of each failed attempt in the latest run.
    pub fn failures(&self) -> Vec<String> {
        let kind = |record: &Value| Some(record["verdict"]["failed"]["kind"].as_str()?.to_owned());
        self.records("attempt-ended")
            .iter()
            .filter_map(kind)
            .collect()
    }

    /// Asserts that neither git nor Ralph's home has a linked worktree.
    #[track_caller]
    pub fn assert_no_worktree(&self) {
        let script = "git worktree list | wc -l
            ls ../home/.ralph/worktrees .git/worktrees/ 2>/dev/null | grep ralph-worktree || true";
        assert_eq!(self.sh(script), "1");
    }

    /// Returns the subjects of the project's commits, newest first, one to a line.
    pub fn subjects(&self) -> String {
        self.sh("git log --format=%s")
    }

    /// Returns the project's `git status`, in the short format.
    pub fn status(&self) -> String {
        self.sh("git status --porcelain --untracked-files=all")
    }

    /// Returns the names of the files in the latest commit, one to a line.
    pub fn committed(&self) -> String {
        self.sh("git show --format= --name-only")
    }
}

/// Opens a named pipe at both ends, so that opening it never waits.
fn open_pipe(path: &Path) -> fs::File {
    fs::File::options()
        .read(true)
        .write(true)
        .open(path)
        .unwrap()
}

/// Returns the items of a JSON array of strings.
pub fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().unwrap())
        .collect()
}

/// Asserts that `text` contains `wanted`.
#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}

/// How a process ended, and what it printed. Its assertions can be chained.
pub struct Output {
    /// The exit status, or `None` if a signal killed the process.
    pub status: Option<i32>,
    /// The text of standard output.
    pub stdout: String,
    /// The text of standard error.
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

    /// Asserts the exit status.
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

    /// Asserts that a signal killed the process.
    #[track_caller]
    pub fn gets_killed(self) -> Self {
        assert_eq!(self.status, None, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output contains `wanted`.
    #[track_caller]
    pub fn says(self, wanted: &str) -> Self {
        assert_has(&self.stdout, wanted);
        self
    }

    /// Asserts that standard error contains `wanted`.
    #[track_caller]
    pub fn complains(self, wanted: &str) -> Self {
        assert_has(&self.stderr, wanted);
        self
    }

    /// Parses standard output as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
