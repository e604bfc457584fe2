//! A machine of the test's own: a fresh home, a PATH with no agent on it, and a project.

pub(crate) mod mcp;
pub(crate) mod model;
pub(crate) mod plugins;
pub(crate) mod policies;
pub(crate) mod rig;
mod signals;
pub(crate) mod tiers;
pub(crate) mod world;

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const RALPH: &str = env!("CARGO_BIN_EXE_ralph");
pub(crate) const PRD: &str = ".agents/tasks/prd.json";
const TOOLS: &str = "basename bash cat chmod cp cut dirname echo env false git git-lfs gpg grep head ln ls mkdir mkfifo mv \
    rm sed setsid sh sleep sort ssh-keygen touch tr true uname wc yes";

pub(crate) fn tests_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests")
        .canonicalize()
        .unwrap()
}

/// Shared by all tests, which spares each one compiling the plugins.
pub(crate) fn compile_cache() -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-cache");
    fs::create_dir_all(&cache).unwrap();
    cache
}

/// Says that a test is skipped for want of something, and gives true. In CI it fails instead.
pub(crate) fn skipped_without(what: &str, is_there: bool) -> bool {
    if !is_there {
        assert!(
            std::env::var_os("CI").is_none(),
            "{what} is missing, and CI must have it"
        );
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        // Not `eprintln!`, which the test harness would hide.
        let _ = writeln!(
            std::io::stderr(),
            "{test}: skipped, since {what} is missing"
        );
    }
    !is_there
}

pub(crate) fn skipped_without_program(program: &str) -> bool {
    skipped_without(program, which::which(program).is_ok())
}

/// Debian's own, since one that a version manager provides needs the user's home.
pub(crate) const PYTHON: &str = "/usr/bin/python3";

pub(crate) fn skipped_without_python() -> bool {
    skipped_without(PYTHON, Path::new(PYTHON).exists())
}

pub(crate) struct Env {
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
    pub(crate) fn empty() -> Self {
        // Not in `/tmp`, where the sandbox would hide the test's own scripts.
        Self::empty_in(tempfile::tempdir_in("/var/tmp").unwrap())
    }

    /// The same with `temp` as the root, for a test that needs a certain path.
    pub(crate) fn empty_in(temp: TempDir) -> Self {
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
    pub(crate) fn new() -> Self {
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
    pub(crate) fn agent(&self, cases: &str) {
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
    pub(crate) fn in_place(mut self) -> Self {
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
    pub(crate) fn in_home(mut self) -> Self {
        self.sh("mkdir ~/code; mv ../project ~/code/app");
        self.project = self.root.join("home/code/app");
        self
    }

    /// Has commands run as a user who is not root, and has no capabilities.
    pub(crate) fn with_ordinary_user(mut self) -> Self {
        self.leaves_root = rustix::process::geteuid().is_root();
        self
    }

    /// The first copy of the project that a run has made.
    pub(crate) fn copy(&self) -> PathBuf {
        self.sh("echo ${RALPH_HOME:-$HOME/.ralph}/checkouts/*/1/tree/*/.git")
            .strip_suffix("/.git")
            .unwrap()
            .into()
    }

    /// A file of the run's that the user did not get.
    pub(crate) fn undelivered(&self, path: &str) -> String {
        self.sh(&format!(
            "cat {:?}/shelves/undelivered-*/{path}",
            self.run_dir()
        ))
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Written by a child: a descriptor of ours could leak into another test's fork, and the
    /// script would be "busy" when it is run.
    pub(crate) fn script(&self, path: impl AsRef<Path>, text: &str) {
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

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    /// A file that the stand-in or a check has written to `$NOTES`; empty if none has.
    pub(crate) fn note(&self, name: &str) -> String {
        fs::read_to_string(self.root.join("notes").join(name)).unwrap_or_default()
    }

    /// How often the stand-in ran in a phase.
    pub(crate) fn attempts(&self, phase: &str) -> usize {
        self.note("phases")
            .lines()
            .filter(|line| *line == phase)
            .count()
    }

    pub(crate) fn command(&self, program: &str) -> Command {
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
    pub(crate) fn sh(&self, script: &str) -> String {
        Output::of(self.command("sh").args(["-ec", script]))
            .exits(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    pub(crate) fn ralph<const N: usize>(&self, args: [&str; N]) -> Output {
        Output::wait(self.spawn(args))
    }

    pub(crate) fn spawn<const N: usize>(&self, args: [&str; N]) -> Child {
        self.start(self.command(RALPH).args(args))
    }

    /// Starts a process that the stand-in can have signalled.
    pub(crate) fn start(&self, command: &mut Command) -> Child {
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        self.signals.aim_at(&child);
        child
    }

    /// Runs `ralph` at a terminal, at which `typed` is typed.
    pub(crate) fn ralph_at_terminal(&self, args: &str, typed: &str) -> Output {
        self.write("../typed", typed);
        let mut script = self.command(which::which("script").unwrap().to_str().unwrap());
        script
            .env("SHELL", "/bin/sh")
            .stdin(fs::File::open(self.root.join("typed")).unwrap());
        Output::of(script.args(["-qec", &format!("'{RALPH}' {args}"), "/dev/null"]))
    }

    /// Runs `ralph` at a terminal until the screen has all of `wanted` at once. Then `release`
    /// has to let it succeed.
    pub(crate) fn watch_terminal(&self, args: &str, wanted: &[&str], release: &str) {
        let mut script = self.command(which::which("script").unwrap().to_str().unwrap());
        script
            .env("SHELL", "/bin/sh")
            .env("TERM", "xterm")
            .stdin(Stdio::piped());
        let mut script =
            self.start(script.args(["-qec", &format!("'{RALPH}' {args}"), "/dev/null"]));
        let (mut output, mut terminal, mut chunk) = (
            script.stdout.take().unwrap(),
            vt100::Parser::new(200, 100, 0),
            [0; 4096],
        );
        while !wanted
            .iter()
            .all(|it| terminal.screen().contents().contains(it))
        {
            let length = output.read(&mut chunk).unwrap();
            terminal.process(&chunk[..length]);
            let screen = terminal.screen().contents();
            assert!(length > 0 && !screen.contains("59s"), "{screen}");
        }
        self.sh(release);
        std::io::copy(&mut output, &mut std::io::sink()).unwrap();
        assert!(script.wait().unwrap().success());
    }

    /// Makes a named pipe in `$NOTES`. Reading or writing it waits for the other side.
    pub(crate) fn pipe(&self, name: &str) -> PathBuf {
        self.sh(&format!("mkfifo \"$NOTES/{name}\""));
        self.root.join("notes").join(name)
    }

    pub(crate) fn json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// A repository whose task is a committed PRD: `B` waits for `A`, and `C` for nothing.
    pub(crate) fn with_prd() -> Self {
        let env = Self::new();
        let story = |id: &str, depends_on: &[&str]| json!({"id": id, "title": format!("Write {id}"), "status": "open", "dependsOn": depends_on});
        let stories = [story("B", &["A"]), story("A", &[]), story("C", &[])];
        env.write(PRD, format!("{:#}\n", json!({"version": 1, "project": "Letters", "qualityGates": ["test ! -e broken"], "stories": stories})));
        env.sh("git rm -q PROMPT.md; git add -A; git commit -q --amend -m start");
        env
    }

    /// Writes a file of the project's that needs trust, and gives it that.
    pub(crate) fn write_trusted(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(path, content);
        self.ralph(["trust", "--yes"]);
    }

    /// Puts lines under `[general]` in the project's settings.
    pub(crate) fn general(&self, lines: &str) {
        self.write(
            ".agent/ralph-workflow.toml",
            format!("[general]\n{lines}\n"),
        );
    }

    /// Puts a script in the place of Claude Code. It can use `used TOKENS`, `result TEXT COST`
    /// and `fail MESSAGE`.
    pub(crate) fn fake_claude(&self, script: &str) {
        let functions = r#"cat >"$NOTES/prompt"; echo "$*" >>"$NOTES/args"; once() { mkdir "$NOTES/once-$1" 2>/dev/null; }
used() { n=$((n + 1)); echo '{"type":"assistant","session_id":"s","message":{"id":"'$n'","content":[{"type":"text","text":"on"}],"usage":{"input_tokens":0,"output_tokens":'$1'}}}'; }
result() { echo '{"type":"assistant","message":{"id":"'$n'","content":[{"type":"text","text":"'"$1"'"}]}}'; echo '{"type":"result","session_id":"s","total_cost_usd":'$2'}'; }
fail() { echo '{"type":"result","is_error":true,"result":"'"$1"'"}'; exit 1; }"#;
        self.script("../bin/claude", &format!("{functions}\n{script}"));
    }

    /// Such as "B:blocked A:ready".
    pub(crate) fn buckets(&self) -> String {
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
    pub(crate) fn newest_loop(&self) -> (String, PathBuf) {
        let newest = &self.ralph(["list", "--json"]).exits(0).json()[0];
        (
            newest["id"].as_str().unwrap().to_owned(),
            newest["folder"].as_str().unwrap().into(),
        )
    }

    /// Such as "running 2".
    pub(crate) fn loop_state(&self) -> String {
        let state = self.json(self.newest_loop().1.join("state.json"));
        format!(
            "{} {}",
            state["status"].as_str().unwrap(),
            state["iteration"]
        )
    }

    #[track_caller]
    pub(crate) fn receipt(&self) -> Value {
        self.ralph(["receipt", "--json"]).exits(0).json()
    }

    /// What the receipt tells the reviewer, a line each.
    pub(crate) fn review(&self) -> String {
        strings(&self.receipt()["review"]).join("\n")
    }

    pub(crate) fn run_dir(&self) -> PathBuf {
        self.root
            .join("home/.ralph/runs")
            .join(self.receipt()["run"].as_str().unwrap())
    }

    /// The latest run's records of one type.
    pub(crate) fn records(&self, kind: &str) -> Vec<Value> {
        let journal = self.read(self.run_dir().join("journal.jsonl"));
        journal
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|it| it["type"] == kind)
            .collect()
    }

    /// The kind of each failed attempt.
    pub(crate) fn failures(&self) -> Vec<String> {
        let kind = |it: &Value| Some(it["verdict"]["failed"]["kind"].as_str()?.to_owned());
        self.records("attempt-ended")
            .iter()
            .filter_map(kind)
            .collect()
    }

    /// Neither git nor Ralph's home has a linked worktree.
    #[track_caller]
    pub(crate) fn assert_no_worktree(&self) {
        assert_eq!(self.sh("git worktree list | wc -l; ls ../home/.ralph/worktrees .git/worktrees/ 2>/dev/null | grep ralph-worktree || true"), "1");
    }

    pub(crate) fn subjects(&self) -> String {
        self.sh("git log --format=%s")
    }

    pub(crate) fn status(&self) -> String {
        self.sh("git status --porcelain --untracked-files=all")
    }

    /// The files in the latest commit.
    pub(crate) fn committed(&self) -> String {
        self.sh("git show --format= --name-only")
    }
}

pub(crate) fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().unwrap())
        .collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}

pub(crate) struct Output {
    /// `None` if it was killed.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub(crate) fn of(command: &mut Command) -> Self {
        Self::from(command.output().unwrap())
    }

    pub(crate) fn wait(child: Child) -> Self {
        Self::from(child.wait_with_output().unwrap())
    }

    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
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
    pub(crate) fn gets_killed(self) -> Self {
        assert_eq!(self.status, None, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, wanted: &str) -> Self {
        assert_has(&self.stdout, wanted);
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, wanted: &str) -> Self {
        assert_has(&self.stderr, wanted);
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
