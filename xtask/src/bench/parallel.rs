//! What `--jobs` gains in time, and costs in memory.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::json;

use super::{BUBBLEWRAP, Scratch, median, number_after};

const STORIES: usize = 32;
/// How many workers run at once while memory is measured.
const CROWD: usize = 64;
const ROUNDS: usize = 3;

/// Prints the time that a build takes with one job and with eight, and the memory of many workers.
pub(crate) fn parallel(root: &Path) -> Result<()> {
    let time = |jobs: u32| -> Result<f64> {
        let scratch = with_stories(root, STORIES, "sleep 2; echo done >$RALPH_STORY")?;
        let start = Instant::now();
        ensure!(
            scratch.build(jobs).output()?.status.success(),
            "the run with {jobs} jobs failed"
        );
        Ok(start.elapsed().as_secs_f64())
    };
    let serial = time(1)?;
    let rounds = (0..ROUNDS).map(|_| time(8)).collect::<Result<Vec<_>>>()?;
    let parallel = median(rounds.into_iter());
    println!(
        "{STORIES} stories: {serial:.1} s with 1 job, {parallel:.1} s with 8 \
         (the median of {ROUNDS}): {:.1} times sooner",
        serial / parallel
    );
    for bubblewrap in [None, Some(Path::new(BUBBLEWRAP))] {
        if bubblewrap.is_some_and(|it| !it.exists()) {
            continue;
        }
        let (processes, megabytes) = crowd(root, bubblewrap)?;
        println!(
            "{CROWD} workers at once, under {}: \
             {megabytes:.0} MB in ralph's {processes} processes",
            bubblewrap.map_or("Landlock", |_| "bubblewrap")
        );
    }
    Ok(())
}

/// Makes a project with `count` independent stories, whose agent runs the script `agent`.
pub(super) fn with_stories(root: &Path, count: usize, agent: &str) -> Result<Scratch> {
    let scratch = Scratch::new(root)?;
    let stories = Vec::from_iter(
        (0..count)
            .map(|it| json!({"id": format!("US-{it}"), "title": "A title", "status": "open"})),
    );
    fs::write(
        scratch.path("project/prd.json"),
        format!(
            "{:#}\n",
            json!({"qualityGates": ["git --version"], "stories": stories})
        ),
    )?;
    scratch.agent("agent", agent)?;
    let commit = |args: &[&str]| {
        Command::new("git")
            .args(args)
            .current_dir(scratch.path("project"))
            .env("HOME", scratch.path("home"))
            .status()
    };
    ensure!(
        commit(&["add", "prd.json"])?.success() && commit(&["commit", "-qm", "stories"])?.success(),
        "git failed"
    );
    // A first run compiles the plugins, which must not count in any figure.
    fs::write(
        scratch.path("warm.json"),
        r#"[{"id": "A", "status": "open"}]"#,
    )?;
    scratch
        .ralph("build 1 --prd ../warm.json --no-commit --agent-cmd cat")
        .output()?;
    Ok(scratch)
}

impl Scratch {
    /// Prepares a `ralph build` that prints its journal.
    pub(super) fn build(&self, jobs: u32) -> Command {
        self.ralph(&format!("build --jobs {jobs} --agent-cmd agent --json"))
    }
}

/// Starts [`CROWD`] workers, and returns how many processes `ralph` then has and their megabytes.
/// It adds up proportional set sizes, which count a page once however many processes share it.
fn crowd(root: &Path, bubblewrap: Option<&Path>) -> Result<(usize, f64)> {
    let scratch = with_stories(root, CROWD, "exec sleep 600")?;
    if let Some(program) = bubblewrap {
        symlink(program, scratch.path("bin/bwrap"))?;
    }
    let mut run = scratch
        .build(CROWD as u32)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut lines = BufReader::new(run.stdout.take().context("no output")?)
        .lines()
        .map_while(Result::ok);
    ensure!(
        lines
            .by_ref()
            .filter(|it| it.contains("attempt-started"))
            .nth(CROWD - 1)
            .is_some(),
        "not every worker started"
    );
    let home = scratch.path("home").display().to_string();
    let is_ours = |process: &Path| {
        let environment = fs::read(process.join("environ")).unwrap_or_default();
        String::from_utf8_lossy(&environment).contains(&home)
    };
    let processes = |program: &Path| -> Result<Vec<_>> {
        let program = program.canonicalize()?;
        let runs_program = |process: &Path| {
            process
                .join("exe")
                .read_link()
                .is_ok_and(|it| it == program)
        };
        let all = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
        Ok(all.filter(|it| runs_program(it) && is_ours(it)).collect())
    };
    while processes(&scratch.path("bin/sleep"))?.len() < CROWD {
        ensure!(run.try_wait()?.is_none(), "the run ended");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    let kibibytes = |process: &Path| {
        let totals = fs::read_to_string(process.join("smaps_rollup")).ok()?;
        number_after(&totals, "Pss:")
    };
    let own = processes(&scratch.ralph)?;
    let total: f64 = own.iter().filter_map(|it| kibibytes(it)).sum();
    let mut stop = scratch
        .ralph("stop")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    lines.for_each(drop);
    stop.wait()?;
    run.wait()?;
    Ok((own.len(), total * 1024.0 / 1e6))
}
