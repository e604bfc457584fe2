//! What `--jobs` gains in time, and costs in memory.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::json;

use super::{Site, median};

const STORIES: usize = 32;
const CROWD: usize = 64;
const ROUNDS: usize = 3;

pub(crate) fn parallel(root: &Path) -> Result<()> {
    let time = |jobs: u32| -> Result<f64> {
        let site = with_stories(root, STORIES, "sleep 2; echo done >$RALPH_STORY")?;
        let start = Instant::now();
        ensure!(
            site.build(jobs).output()?.status.success(),
            "the run with {jobs} jobs failed"
        );
        Ok(start.elapsed().as_secs_f64())
    };
    let (serial, parallel) = (
        time(1)?,
        median(
            (0..ROUNDS)
                .map(|_| time(8))
                .collect::<Result<Vec<_>>>()?
                .into_iter(),
        ),
    );
    println!(
        "{STORIES} stories: {serial:.1} s with 1 job, {parallel:.1} s with 8 (the median of {ROUNDS}): {:.1} times sooner",
        serial / parallel
    );
    for bubblewrap in [None].into_iter().chain(
        ["/usr/bin/bwrap"]
            .map(Path::new)
            .into_iter()
            .filter(|it| it.exists())
            .map(Some),
    ) {
        let (processes, megabytes) = crowd(root, bubblewrap)?;
        println!(
            "{CROWD} workers at once, under {}: {megabytes:.0} MB in ralph's {processes} processes",
            bubblewrap.map_or("Landlock", |_| "bubblewrap")
        );
    }
    Ok(())
}

pub(super) fn with_stories(root: &Path, count: usize, agent: &str) -> Result<Site> {
    let site = Site::new(root)?;
    let stories = Vec::from_iter(
        (0..count)
            .map(|it| json!({"id": format!("US-{it}"), "title": "A title", "status": "open"})),
    );
    fs::write(
        site.path("project/prd.json"),
        format!(
            "{:#}\n",
            json!({"qualityGates": ["git --version"], "stories": stories})
        ),
    )?;
    site.agent("agent", agent)?;
    let commit = |args: &[&str]| {
        Command::new("git")
            .args(args)
            .current_dir(site.path("project"))
            .env("HOME", site.path("home"))
            .status()
    };
    ensure!(
        commit(&["add", "prd.json"])?.success() && commit(&["commit", "-qm", "stories"])?.success(),
        "git failed"
    );
    // So that no figure has the first compiling of the plugins in it.
    fs::write(site.path("warm.json"), r#"[{"id": "A", "status": "open"}]"#)?;
    site.ralph("build 1 --prd ../warm.json --no-commit --agent-cmd cat")
        .output()?;
    Ok(site)
}

impl Site {
    pub(super) fn build(&self, jobs: u32) -> Command {
        self.ralph(&format!("build --jobs {jobs} --agent-cmd agent --json"))
    }
}

/// The proportional set size counts a page once, however many of the processes share it.
fn crowd(root: &Path, bubblewrap: Option<&Path>) -> Result<(usize, f64)> {
    let site = with_stories(root, CROWD, "exec sleep 600")?;
    bubblewrap
        .map(|it| symlink(it, site.path("bin/bwrap")))
        .transpose()?;
    let mut run = site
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
    let processes = |program: &Path| -> Result<Vec<_>> {
        let (all, program) = (
            fs::read_dir("/proc")?.flatten().map(|it| it.path()),
            program.canonicalize()?,
        );
        let is_ours = |it: &Path| {
            fs::read(it.join("environ")).is_ok_and(|it| {
                String::from_utf8_lossy(&it).contains(&*site.path("home").to_string_lossy())
            })
        };
        Ok(all
            .filter(|it| it.join("exe").read_link().is_ok_and(|it| it == program) && is_ours(it))
            .collect())
    };
    while processes(&site.path("bin/sleep"))?.len() < CROWD {
        ensure!(run.try_wait()?.is_none(), "the run ended");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    let kibibytes = |process: &Path| {
        let totals = fs::read_to_string(process.join("smaps_rollup")).ok()?;
        totals.lines().find_map(|it| {
            it.strip_prefix("Pss:")?
                .split_whitespace()
                .next()?
                .parse::<f64>()
                .ok()
        })
    };
    let own = processes(&site.ralph)?;
    let total: f64 = own.iter().filter_map(|it| kibibytes(it)).sum();
    let mut stop = site
        .ralph("stop")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    lines.for_each(drop);
    stop.wait()?;
    run.wait()?;
    Ok((own.len(), total * 1024.0 / 1e6))
}
