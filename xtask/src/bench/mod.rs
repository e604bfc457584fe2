//! Benchmarks of the archive's build, with a stand-in agent. They read `/proc`, so they need Linux.

mod backlog;
mod checkout;
mod floor;
mod parallel;
mod sandbox;
mod serve;

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cargo::{Profile, build};

pub(crate) use self::backlog::backlog;
pub(crate) use self::checkout::checkout;
pub(crate) use self::floor::floor;
pub(crate) use self::parallel::parallel;
pub(crate) use self::sandbox::sandbox;
pub(crate) use self::serve::serve;

const BUBBLEWRAP: &str = "/usr/bin/bwrap";
/// The length of the loop that [`endurance`] runs.
const ITERATIONS: u32 = 1000;
/// How many measurements each reported median is taken over.
const WINDOW: usize = 9;

/// A temporary directory with a fresh `home`, a `project`, and a `bin` that has no real agent in
/// it.
struct Scratch {
    /// The program that is measured.
    ralph: PathBuf,
    directory: TempDir,
}

impl Scratch {
    fn new(root: &Path) -> Result<Self> {
        let ralph = match std::env::var_os("RALPH") {
            Some(program) => fs::canonicalize(program)?,
            None => build(root, Profile::Dist)?.join("ralph"),
        };
        // Not in `/tmp`, where the sandbox would hide the stand-in's files.
        let scratch = Self {
            ralph,
            directory: tempfile::tempdir_in("/var/tmp")?,
        };
        let script = r#"mkdir bin home project
            for tool in cat date git grep sleep tee; do ln -s "$(command -v $tool)" bin; done
            cd project; git init -q; echo start >count; git add count
            git -c user.name=b -c user.email=b@b.invalid -c commit.gpgsign=false \
                commit -qm start"#;
        ensure!(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(scratch.directory.path())
                .status()?
                .success(),
            "git failed"
        );
        fs::write(
            scratch.path("home/.gitconfig"),
            "[user]\nname = b\nemail = b@b.invalid\n",
        )?;
        Ok(scratch)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Installs a shell script as the program `name`.
    fn agent(&self, name: &str, script: &str) -> Result<()> {
        fs::write(
            self.path("bin").join(name),
            format!("#!/bin/sh\n{script}\n"),
        )?;
        Ok(fs::set_permissions(
            self.path("bin").join(name),
            std::fs::Permissions::from_mode(0o755),
        )?)
    }

    /// Prepares `ralph` in the project. `args` is split at its spaces.
    fn ralph(&self, args: &str) -> Command {
        let mut command = self.command(&self.ralph);
        command.args(args.split(' '));
        command
    }

    /// Prepares a quiet `git` in the project. `args` is split at its spaces.
    fn git(&self, args: &str) -> Command {
        let mut git = self.command(&self.path("bin/git"));
        git.args(args.split(' ')).stdout(Stdio::null());
        git
    }

    /// Prepares a program in the project, with none of the user's environment.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path("project"))
            .stdin(Stdio::null());
        command
            .env_clear()
            .env("HOME", self.path("home"))
            .env("PATH", self.path("bin"));
        command
    }
}

/// Measures time, memory and open files over a long loop. Each iteration prints a megabyte of
/// Claude Code's stream, edits, is checked and is committed.
pub(crate) fn endurance(root: &Path) -> Result<()> {
    let scratch = Scratch::new(root)?;
    let result = tool_result(2000);
    let stream =
        format!("{result}\n").repeat(500) + "{\"type\":\"result\",\"result\":\"More to do.\"}\n";
    fs::write(scratch.path("stream"), &stream)?;
    scratch.agent("claude", "echo $$ >count; cat ../stream")?;

    let mut run = scratch
        .ralph(&format!(
            "run task --commit --check true --json -d 0 -n {ITERATIONS}"
        ))
        .stdout(Stdio::piped())
        .spawn()?;
    let process = PathBuf::from(format!("/proc/{}", run.id()));
    let mut ends = Vec::new();
    let mut memory = Vec::new();
    let mut files = Vec::new();
    for line in BufReader::new(run.stdout.take().context("no output")?).lines() {
        match serde_json::from_str::<Value>(&line?)?["type"].as_str() {
            Some("iteration-ended") => ends.push(Instant::now()),
            Some("attempt-ended") => {
                memory.push(status_number(&process, "VmRSS:")? / 1024.0);
                files.push(fs::read_dir(process.join("fd"))?.count());
            }
            _ => {}
        }
    }
    run.wait()?;
    ensure!(
        ends.len() == ITERATIONS as usize,
        "only {} iterations ran",
        ends.len()
    );
    println!(
        "{ITERATIONS} iterations, {:.2} GB of output; each figure is the median of {WINDOW}",
        (stream.len() * ends.len()) as f64 / 1e9
    );
    println!("iteration  time (ms)  resident (MiB)  open files");
    for last in [10, 100, 500, 1000] {
        let window = last - WINDOW..last;
        let time = median(
            window
                .clone()
                .map(|at| (ends[at] - ends[at - 1]).as_secs_f64() * 1e3),
        );
        let memory = median(window.clone().map(|at| memory[at]));
        let files = median(window.map(|at| files[at] as f64));
        println!("{last:9}  {time:9.1}  {memory:14.1}  {files:10}");
    }
    Ok(())
}

/// Returns an event of Claude Code's stream that carries so many bytes of a tool's result.
fn tool_result(length: usize) -> Value {
    let result = json!({"type": "tool_result", "content": "x".repeat(length)});
    json!({"type": "user", "message": {"content": [result]}})
}

/// Returns the median of [`WINDOW`] measurements.
fn repeated(measure: impl Fn() -> Result<f64>) -> Result<f64> {
    let figures = (0..WINDOW).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    Ok(median(figures.into_iter()))
}

/// Runs a command, and returns how many milliseconds it took. Status 3 is no failure, since every
/// loop here ends at its cap.
fn time(mut command: Command) -> Result<f64> {
    let start = Instant::now();
    ensure!(
        matches!(command.status()?.code(), Some(0 | 3)),
        "{command:?} failed"
    );
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// Returns the number after `key` in the `status` file of a process's directory in `/proc`.
fn status_number(process: &Path, key: &str) -> Result<f64> {
    let status = fs::read_to_string(process.join("status"))?;
    number_after(&status, key).with_context(|| format!("no {key}"))
}

/// Returns the number on the line of `text` that starts with `key`.
fn number_after(text: &str, key: &str) -> Option<f64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    value.split_whitespace().next()?.parse().ok()
}

/// Writes `count` files under `top`, twenty to a directory.
fn write_files(top: &Path, count: usize, content: &[u8]) -> Result<()> {
    for file in 0..count {
        let directory = top.join(format!("{}/{}", file / 1000, file / 20));
        fs::create_dir_all(&directory)?;
        fs::write(directory.join(format!("{file}.txt")), content)?;
    }
    Ok(())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
