//! What the run's own checkout costs: the wait for the first agent, time per story, and memory.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::Value;

use super::parallel::with_stories;
use super::{BUBBLEWRAP, Scratch, WINDOW, median, repeated, status_number, time, write_files};

const TRACKED_FILES: usize = 100_000;
const IGNORED_FILES: usize = 26_000;
const IGNORED_BYTES: usize = 300_000_000;
const STORIES: usize = 300;
/// How often the first start is measured. It is fewer than `WINDOW`, since each leaves two copies.
const FIRST_STARTS: usize = 3;

/// The goal for the wait until the first agent starts, on a small repository.
const START_MS: f64 = 300.0;
/// The goal for peak memory.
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

/// Prints each measurement beside its goal, for each tier of the sandbox.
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

/// Measures a start that reuses the checkout, on a small repository and on a large one.
fn reused_checkout(root: &Path, tier: Tier) -> Result<()> {
    let scratch = with_timed_agent(root, tier)?;
    let small = Vec::from_iter((0..WINDOW).map(|_| start(&scratch)));
    report("small repository, reused", small, START_MS)?;

    write_files(&scratch.path("project/src"), TRACKED_FILES, b"text\n")?;
    // Git reads a file again for as long as the index is no newer.
    std::thread::sleep(Duration::from_secs(2));
    time(scratch.git("add -A"))?;
    time(scratch.git("-c gc.auto=0 commit -qm files"))?;
    start(&scratch)?;
    let status = repeated(|| time(scratch.git("status")))?;
    let name = format!("{TRACKED_FILES} tracked files");
    row(&format!("{name}: `git status` (ms)"), status, None);
    let large = Vec::from_iter((0..WINDOW).map(|_| start(&scratch)));
    report(&format!("{name}, reused"), large, 3.0 * status + START_MS)
}

/// Measures a start that has to copy many ignored files, beside `cp -a`.
fn first_start(root: &Path, tier: Tier) -> Result<()> {
    let scratch = with_timed_agent(root, tier)?;
    let dependencies = scratch.path("project/node_modules");
    write_files(
        &dependencies,
        IGNORED_FILES,
        &vec![b'x'; IGNORED_BYTES / IGNORED_FILES],
    )?;
    fs::write(scratch.path("project/.gitignore"), "node_modules/\n")?;
    time(scratch.git("add -A"))?;
    time(scratch.git("commit -qm ignore"))?;

    let mut copies = Vec::new();
    let mut starts = Vec::new();
    for round in 0..FIRST_STARTS {
        let mut copy = Command::new("cp");
        copy.arg("-a")
            .arg(&dependencies)
            .arg(scratch.path(&format!("copy-{round}")));
        flush_disks()?;
        copies.push(time(copy)?);

        let checkouts = scratch.path("home/.ralph/checkouts");
        if checkouts.exists() {
            fs::rename(checkouts, scratch.path(&format!("checkouts-{round}")))?;
        }
        flush_disks()?;
        starts.push(start(&scratch));
    }
    let copy = median(copies.into_iter());
    let name = format!(
        "{} MB in {IGNORED_FILES} ignored files",
        IGNORED_BYTES / 1_000_000
    );
    row(&format!("{name}: `cp -a` (ms)"), copy, None);
    report(&format!("{name}, new"), starts, 1.5 * copy)
}

/// Measures whether a story takes longer late in a long build than early in it.
fn long_backlog(root: &Path, tier: Tier) -> Result<()> {
    let scratch = with_stories(root, STORIES, "echo done >$RALPH_STORY")?;
    use_tier(&scratch, tier)?;
    let mut run = scratch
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

/// Makes a project whose agent notes when it starts, and runs it once to compile the plugins.
fn with_timed_agent(root: &Path, tier: Tier) -> Result<Scratch> {
    let scratch = Scratch::new(root)?;
    use_tier(&scratch, tier)?;
    scratch.agent(
        "claude",
        r#"date +%s%N >started; echo '{"type":"result","result":"More to do."}'"#,
    )?;
    start(&scratch)?;
    Ok(scratch)
}

/// Selects the tier: `ralph` takes bubblewrap if that is on its PATH, and otherwise Landlock.
fn use_tier(scratch: &Scratch, tier: Tier) -> Result<()> {
    if let Tier::Bubblewrap = tier {
        symlink(BUBBLEWRAP, scratch.path("bin/bwrap"))?;
    }
    Ok(())
}

/// Runs one iteration of a loop, which delivers the time at which its agent started.
fn start(scratch: &Scratch) -> Result<Start> {
    let mut command = scratch.ralph("run task -p claude -d 0 -n 1");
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
    let note = scratch.path("project/started");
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

/// Returns the most memory that the process has had so far, or `None` once it has ended.
fn peak_megabytes(process: &Child) -> Option<f64> {
    let kibibytes =
        status_number(&PathBuf::from(format!("/proc/{}", process.id())), "VmHWM:").ok()?;
    Some(kibibytes * 1024.0 / 1e6)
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
