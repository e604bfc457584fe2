//! What it costs to start one confined process, beside another build of `ralph`.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use jiff::Timestamp;
use serde_json::Value;

use super::{BUBBLEWRAP, Scratch, median};

/// How many loops each build runs. The builds alternate, so that both meet the same load.
const ROUNDS: usize = 5;
const ITERATIONS: usize = 15;
/// The directories of a home that has been in use: toolchains, caches, keys and Claude Code's
/// state.
const DIRECTORIES: &str = "\
    .cargo/bin .cargo/registry .rustup .nvm .pyenv .local/lib .npm .cache/pip .cache/uv \
    .m2/repository .ssh .aws .gnupg .config/gh .codex .claude/projects .claude/sessions \
    .claude/debug .claude/backups .claude/plans .claude/todos .claude/shell-snapshots \
    .claude/file-history .claude/statsig .claude/commands .claude/skills .claude/plugins/cache \
    .claude/plugins/marketplaces";
/// The files of that home, with their sizes in bytes.
const FILES: [(&str, usize); 5] = [
    (".claude.json", 100_000),
    (".claude/.credentials.json", 500),
    (".claude/CLAUDE.md", 2_000),
    (".claude/history.jsonl", 500_000),
    (".claude/settings.json", 500),
];

/// Prints two times for each tier: from an attempt's first record until its agent runs, and the
/// whole of a check that does nothing.
pub(crate) fn sandbox(root: &Path) -> Result<()> {
    let other = std::env::var_os("RALPH_OTHER")
        .map(fs::canonicalize)
        .transpose()?;
    println!(
        "each time is the median of {}, in milliseconds\n{:32} {:>9} {:>9} {:>9} {:>9}",
        ROUNDS * ITERATIONS,
        "",
        "an agent",
        "a check",
        "other's",
        "other's"
    );
    let tiers = 1 + usize::from(Path::new(BUBBLEWRAP).exists());
    for tier in ["landlock", "bubblewrap"].into_iter().take(tiers) {
        for (kernel, abi) in [("", "99"), (", as on Linux 6.8", "4")] {
            let scratch = Scratch::new(root)?;
            fill_home(&scratch.path("home"))?;
            if tier == "bubblewrap" {
                symlink(BUBBLEWRAP, scratch.path("bin/bwrap"))?;
            }
            scratch.agent("claude", "date +%s%N | tee count")?;
            let programs = Vec::from_iter([&scratch.ralph].into_iter().chain(&other));
            let mut times = vec![[Vec::new(), Vec::new()]; programs.len()];
            for _ in 0..ROUNDS {
                for (program, times) in programs.iter().zip(&mut times) {
                    time_starts(&scratch, program, abi, times)?;
                }
            }
            let figures = times
                .into_iter()
                .flatten()
                .map(|it| format!(" {:9.1}", median(it.into_iter())));
            println!(
                "{:32}{}",
                format!("{tier}{kernel}"),
                figures.collect::<String>()
            );
        }
    }
    Ok(())
}

/// Runs one loop, whose agent prints the time, and adds its measurements to `agent` and `check`.
fn time_starts(
    scratch: &Scratch,
    program: &Path,
    abi: &str,
    [agent, check]: &mut [Vec<f64>; 2],
) -> Result<()> {
    let mut command = scratch.command(program);
    command.args(
        format!("run task --in-place --commit --json -d 0 -n {ITERATIONS} --check").split(' '),
    );
    let output = command.arg(":").env("RALPH_LANDLOCK_ABI", abi).output()?;
    let mut recorded = Timestamp::MIN;
    let before = agent.len();
    for line in String::from_utf8(output.stdout)?.lines() {
        let record: Value = serde_json::from_str(line)?;
        match record["type"].as_str().unwrap_or_default() {
            "attempt-started" => {
                recorded = record["at"]
                    .as_str()
                    .context("a record has no time")?
                    .parse()?
            }
            "attempt-ended" => {
                let printed = record["verdict"]["answered"]["value"]["final_text"].as_str();
                let ran =
                    Timestamp::from_nanosecond(printed.context("the agent failed")?.parse()?)?;
                agent.push(ran.duration_since(recorded).as_millis_f64());
            }
            "check-ended" => check.extend(record["duration_ms"].as_f64()),
            _ => {}
        }
    }
    ensure!(
        agent.len() == before + ITERATIONS,
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

fn fill_home(home: &Path) -> Result<()> {
    for directory in DIRECTORIES.split_whitespace() {
        fs::create_dir_all(home.join(directory))?;
    }
    for (name, size) in FILES {
        fs::write(
            home.join(name),
            format!("{{\"text\": \"{}\"}}\n", "x".repeat(size)),
        )?;
    }
    Ok(())
}
