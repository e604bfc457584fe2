//! Benchmarks of the archive's build, with a stand-in agent. They read `/proc`, so they need Linux.

mod checkout;
mod floor;
mod parallel;
mod sandbox;

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cargo::{Profile, build};

pub(crate) use self::checkout::checkout;
pub(crate) use self::floor::floor;
pub(crate) use self::parallel::parallel;
pub(crate) use self::sandbox::sandbox;

const ITERATIONS: u32 = 1000;
/// Each figure is over so many iterations, the named one the last of them.
const WINDOW: usize = 9;

/// A fresh home and repository, and a PATH that has no real agent on it.
struct Site {
    ralph: PathBuf,
    folder: TempDir,
}

impl Site {
    fn new(root: &Path) -> Result<Self> {
        let ralph = match std::env::var_os("RALPH") {
            Some(program) => fs::canonicalize(program)?,
            None => build(root, Profile::Dist)?.join("ralph"),
        };
        // Not in `/tmp`, where the sandbox would hide the stand-in's files.
        let site = Self {
            ralph,
            folder: tempfile::tempdir_in("/var/tmp")?,
        };
        let script = "mkdir bin home project; for tool in cat date git grep sleep tee; do ln -s \"$(command -v $tool)\" bin; done
            cd project; git init -q; echo start >count; git add count; git -c user.name=b -c user.email=b@b.invalid -c commit.gpgsign=false commit -qm start";
        ensure!(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(site.folder.path())
                .status()?
                .success(),
            "git failed"
        );
        fs::write(
            site.path("home/.gitconfig"),
            "[user]\nname = b\nemail = b@b.invalid\n",
        )?;
        Ok(site)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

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

    fn ralph(&self, args: &str) -> Command {
        let mut command = self.command(&self.ralph);
        command.args(args.split(' '));
        command
    }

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

/// A loop in which each iteration prints a megabyte of Claude Code's stream, edits, is checked and is committed.
pub(crate) fn endurance(root: &Path) -> Result<()> {
    let site = Site::new(root)?;
    let result = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "x".repeat(2000)}]}});
    let stream =
        format!("{result}\n").repeat(500) + "{\"type\":\"result\",\"result\":\"More to do.\"}\n";
    fs::write(site.path("stream"), &stream)?;
    site.agent("claude", "echo $$ >count; cat ../stream")?;

    let mut run = site
        .ralph(&format!(
            "run task --commit --check true --json -d 0 -n {ITERATIONS}"
        ))
        .stdout(Stdio::piped())
        .spawn()?;
    let (process, mut ends) = (PathBuf::from(format!("/proc/{}", run.id())), Vec::new());
    let (mut memory, mut files) = (Vec::new(), Vec::new());
    for line in BufReader::new(run.stdout.take().context("no output")?).lines() {
        match serde_json::from_str::<Value>(&line?)?["type"].as_str() {
            Some("iteration-ended") => ends.push(Instant::now()),
            Some("attempt-ended") => {
                memory.push(floor::number(&process, "VmRSS:")? / 1024.0);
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
        let (memory, files) = (
            median(window.clone().map(|at| memory[at])),
            median(window.map(|at| files[at] as f64)),
        );
        println!("{last:9}  {time:9.1}  {memory:14.1}  {files:10}");
    }
    Ok(())
}

/// `ralph status` on chains of stories, less its time on a single one.
pub(crate) fn backlog(root: &Path) -> Result<()> {
    let site = Site::new(root)?;
    let time = |count: u32| -> Result<f64> {
        let story = |id: u32| {
            json!({
                "id": format!("US-{id}"), "title": "A title", "description": "Some words. ".repeat(10), "status": "open",
                "acceptanceCriteria": ["One", "Two"], "dependsOn": Vec::from_iter(id.checked_sub(1).map(|it| format!("US-{it}"))),
            })
        };
        fs::write(
            site.path("project/prd.json"),
            format!(
                "{:#}",
                json!({"stories": (0..count).map(story).collect::<Vec<_>>()})
            ),
        )?;
        let once = |_| -> Result<Duration> {
            let start = Instant::now();
            ensure!(
                site.ralph("status").output()?.status.success(),
                "`ralph status` failed"
            );
            Ok(start.elapsed())
        };
        Ok(median(
            (0..WINDOW)
                .map(once)
                .collect::<Result<Vec<_>>>()?
                .iter()
                .map(|it| it.as_secs_f64() * 1e3),
        ))
    };
    let start_up = time(1)?;
    println!(
        "start-up {start_up:.1} ms; each figure is the median of {WINDOW}\n  stories  more (ms)"
    );
    [1000, 10_000, 100_000]
        .into_iter()
        .try_for_each(|count| time(count).map(|ms| println!("{count:9}  {:9.1}", ms - start_up)))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
