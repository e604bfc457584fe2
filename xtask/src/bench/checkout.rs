//! What the run's own checkout costs: the wait for the first agent, time per story, and memory.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::Value;

use super::floor::{number, repeated, time};
use super::parallel::with_stories;
use super::{Site, WINDOW, median};

const TRACKED_FILES: usize = 100_000;
const IGNORED_FILES: usize = 26_000;
const IGNORED_BYTES: usize = 300_000_000;
const STORIES: usize = 300;
/// How often the first start is measured. It is fewer than `WINDOW`, since each leaves two copies.
const FIRST_STARTS: usize = 3;

const BUBBLEWRAP: &str = "/usr/bin/bwrap";
/// The goals: the wait for the first agent on a small repository, and the most memory.
const START_MS: f64 = 300.0;
const MEMORY_MB: f64 = 50.0;

#[derive(Debug, Clone, Copy)]
enum Tier {
    Landlock,
    Bubblewrap,
}

/// What one start of a loop took.
struct Start {
    milliseconds: f64,
    megabytes: f64,
}

pub(crate) fn checkout(root: &Path) -> Result<()> {
    println!("each time is the median of {WINDOW}, or of {FIRST_STARTS} for a first start");
    let bubblewrap = Path::new(BUBBLEWRAP).exists().then_some(Tier::Bubblewrap);
    for tier in [Tier::Landlock].into_iter().chain(bubblewrap) {
        println!(
            "\n{:56} {:>9} {:>9}",
            format!("under {tier:?}"),
            "measured",
            "goal"
        );
        reused_checkout(root, tier)?;
        first_start(root, tier)?;
        long_backlog(root, tier)?;
    }
    Ok(())
}

fn reused_checkout(root: &Path, tier: Tier) -> Result<()> {
    let site = with_timed_agent(root, tier)?;
    let small = Vec::from_iter((0..WINDOW).map(|_| start(&site)));
    report("small repository, reused", small, START_MS)?;

    write_files(&site.path("project/src"), TRACKED_FILES, b"text\n")?;
    // Git reads a file again for as long as the index is no newer.
    std::thread::sleep(Duration::from_secs(2));
    time(site.git("add -A"))?;
    time(site.git("-c gc.auto=0 commit -qm files"))?;
    start(&site)?;
    let status = repeated(|| time(site.git("status")))?;
    let name = format!("{TRACKED_FILES} tracked files");
    row(&format!("{name}: `git status` (ms)"), status, None);
    let large = Vec::from_iter((0..WINDOW).map(|_| start(&site)));
    report(&format!("{name}, reused"), large, 3.0 * status + START_MS)
}

fn first_start(root: &Path, tier: Tier) -> Result<()> {
    let site = with_timed_agent(root, tier)?;
    let dependencies = site.path("project/node_modules");
    write_files(
        &dependencies,
        IGNORED_FILES,
        &vec![b'x'; IGNORED_BYTES / IGNORED_FILES],
    )?;
    fs::write(site.path("project/.gitignore"), "node_modules/\n")?;
    time(site.git("add -A"))?;
    time(site.git("commit -qm ignore"))?;

    let mut copies = Vec::new();
    let mut starts = Vec::new();
    for round in 0..FIRST_STARTS {
        let mut copy = Command::new("cp");
        copy.arg("-a")
            .arg(&dependencies)
            .arg(site.path(&format!("copy-{round}")));
        flush_disks()?;
        copies.push(time(copy)?);

        let checkouts = site.path("home/.ralph/checkouts");
        if checkouts.exists() {
            fs::rename(checkouts, site.path(&format!("checkouts-{round}")))?;
        }
        flush_disks()?;
        starts.push(start(&site));
    }
    let copy = median(copies.into_iter());
    let name = format!(
        "{} MB in {IGNORED_FILES} ignored files",
        IGNORED_BYTES / 1_000_000
    );
    row(&format!("{name}: `cp -a` (ms)"), copy, None);
    report(&format!("{name}, new"), starts, 1.5 * copy)
}

fn long_backlog(root: &Path, tier: Tier) -> Result<()> {
    let site = with_stories(root, STORIES, "echo done >$RALPH_STORY")?;
    use_tier(&site, tier)?;
    let mut run = site
        .build(1)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut ends = Vec::new();
    let mut megabytes = 0.0;
    let mut check_runs = 0;
    for line in BufReader::new(run.stdout.take().context("no output")?).lines() {
        let record: Value = serde_json::from_str(&line?)?;
        check_runs +=
            u32::from(record["type"] == "check-started" || record["type"] == "trial-started");
        if record["type"] == "iteration-ended" {
            ends.push(Instant::now());
            megabytes = peak_megabytes(&run).unwrap_or(megabytes);
        }
    }
    ensure!(
        run.wait()?.success() && ends.len() == STORIES,
        "only {} stories ended",
        ends.len()
    );

    let times = Vec::from_iter(
        ends.windows(2)
            .map(|it| (it[1] - it[0]).as_secs_f64() * 1e3),
    );
    let first = median(times.iter().copied().take(WINDOW));
    let last = median(times.iter().copied().rev().take(WINDOW));
    row(
        &format!("{STORIES} stories: one of the first (ms)"),
        first,
        None,
    );
    row("  one of the last (ms)", last, Some(first));
    // One run is the preflight's.
    row(
        "  runs of the check",
        f64::from(check_runs),
        Some(STORIES as f64 + 1.0),
    );
    row("  peak memory (MB)", megabytes, Some(MEMORY_MB));
    Ok(())
}

/// A repository whose agent notes when it starts. One run has compiled the plugins.
fn with_timed_agent(root: &Path, tier: Tier) -> Result<Site> {
    let site = Site::new(root)?;
    use_tier(&site, tier)?;
    site.agent(
        "claude",
        r#"date +%s%N >started; echo '{"type":"result","result":"More to do."}'"#,
    )?;
    start(&site)?;
    Ok(site)
}

/// `ralph` takes bubblewrap if that is on its PATH, and otherwise Landlock.
fn use_tier(site: &Site, tier: Tier) -> Result<()> {
    if let Tier::Bubblewrap = tier {
        symlink(BUBBLEWRAP, site.path("bin/bwrap"))?;
    }
    Ok(())
}

/// Runs one iteration of a loop, which delivers the time at which its agent started.
fn start(site: &Site) -> Result<Start> {
    let mut command = site.ralph("run task -p claude -d 0 -n 1");
    let launched = SystemTime::UNIX_EPOCH.elapsed()?;
    let mut run = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let mut megabytes = 0.0;
    while run.try_wait()?.is_none() {
        megabytes = peak_megabytes(&run).unwrap_or(megabytes);
        std::thread::sleep(Duration::from_millis(10));
    }
    let note = site.path("project/started");
    let nanoseconds = fs::read_to_string(&note)
        .context("no agent started")?
        .trim()
        .parse()?;
    fs::remove_file(note)?;
    let milliseconds = (Duration::from_nanos(nanoseconds) - launched).as_secs_f64() * 1e3;
    Ok(Start {
        milliseconds,
        megabytes,
    })
}

/// The most memory that the process has had so far, or `None` once it has ended.
fn peak_megabytes(process: &Child) -> Option<f64> {
    let kibibytes = number(&PathBuf::from(format!("/proc/{}", process.id())), "VmHWM:").ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// Writes files twenty to a folder.
fn write_files(top: &Path, count: usize, content: &[u8]) -> Result<()> {
    for file in 0..count {
        let folder = top.join(format!("{}/{}", file / 1000, file / 20));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{file}.txt")), content)?;
    }
    Ok(())
}

/// Writes out what is pending, so that one copy does not pay for the one before it.
fn flush_disks() -> Result<()> {
    time(Command::new("sync")).map(drop)
}

fn report(name: &str, starts: Vec<Result<Start>>, goal: f64) -> Result<()> {
    let starts = starts.into_iter().collect::<Result<Vec<_>>>()?;
    let milliseconds = median(starts.iter().map(|it| it.milliseconds));
    row(
        &format!("{name}: first agent (ms)"),
        milliseconds,
        Some(goal),
    );
    let megabytes = starts.iter().map(|it| it.megabytes).fold(0.0, f64::max);
    row("  peak memory (MB)", megabytes, Some(MEMORY_MB));
    Ok(())
}

fn row(name: &str, figure: f64, goal: Option<f64>) {
    let goal = goal.map(|it| format!(" {it:9.1}")).unwrap_or_default();
    println!("{name:56} {figure:9.1}{goal}");
}
