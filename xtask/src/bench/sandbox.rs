//! What it costs to start one confined process, beside another build of `ralph`.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use fs_err as fs;

use super::{Site, median};

const STARTS: usize = 41;
const BUBBLEWRAP: &str = "/usr/bin/bwrap";
/// A home folder that has been in use: toolchains, caches, keys, and Claude Code's state.
const FOLDERS: &str = ".cargo/bin .cargo/registry .rustup .nvm .pyenv .local/lib .npm .cache/pip .cache/uv \
    .m2/repository .ssh .aws .gnupg .config/gh .codex .claude/projects .claude/sessions .claude/debug \
    .claude/backups .claude/plans .claude/todos .claude/shell-snapshots .claude/file-history .claude/statsig \
    .claude/commands .claude/skills .claude/plugins/cache .claude/plugins/marketplaces";
const FILES: [(&str, usize); 5] = [
    (".claude.json", 100_000),
    (".claude/.credentials.json", 500),
    (".claude/CLAUDE.md", 2_000),
    (".claude/history.jsonl", 500_000),
    (".claude/settings.json", 500),
];

/// Times `ralph sandbox` from its own launch, so what is done once for a run counts too.
pub(crate) fn sandbox(root: &Path) -> Result<()> {
    let other = std::env::var_os("RALPH_OTHER").map(fs::canonicalize).transpose()?;
    println!(
        "each time is the median of {STARTS}, in milliseconds\n{:44} {:>9} {:>9} {:>9} {:>9}",
        "", "start", "whole", "other's", "whole"
    );
    for tier in
        ["landlock", "bubblewrap"].into_iter().take(1 + usize::from(Path::new(BUBBLEWRAP).exists()))
    {
        let site = Site::new(root)?;
        fill_home(&site.path("home"))?;
        if tier == "bubblewrap" {
            symlink(BUBBLEWRAP, site.path("bin/bwrap"))?;
        }
        for (name, abi, agent) in [
            ("a check", "99", ""),
            ("an agent", "99", "--agent claude "),
            ("an agent, as on Linux 6.8", "4", "--agent claude "),
        ] {
            let mut times = [Vec::new(), Vec::new()];
            // In turns, so that both meet the same load.
            for _ in 0..STARTS {
                for (program, times) in
                    [Some(&site.ralph), other.as_ref()].into_iter().flatten().zip(&mut times)
                {
                    let mut command = site.command(program);
                    command
                        .args(format!("sandbox {agent}-- /bin/date +%s%N").split(' '))
                        .env("RALPH_LANDLOCK_ABI", abi);
                    times.push(time_start(command)?);
                }
            }
            let figures = times
                .into_iter()
                .filter(|it| !it.is_empty())
                .flat_map(|times| [0, 1].map(|column| median(times.iter().map(|it| it[column]))))
                .map(|it| format!(" {it:9.1}"));
            println!("{:44}{}", format!("{tier}: {name}"), figures.collect::<String>());
        }
    }
    Ok(())
}

/// The milliseconds until the confined program, which prints the time, runs; and until all has ended.
fn time_start(mut command: Command) -> Result<[f64; 2]> {
    let launched = SystemTime::now();
    let output = command.output()?;
    let whole = launched.elapsed()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = Duration::from_nanos(String::from_utf8(output.stdout)?.trim().parse()?);
    let start = (SystemTime::UNIX_EPOCH + printed).duration_since(launched)?;
    Ok([start, whole].map(|it| it.as_secs_f64() * 1000.0))
}

fn fill_home(home: &Path) -> Result<()> {
    FOLDERS.split_whitespace().try_for_each(|it| fs::create_dir_all(home.join(it)))?;
    for (name, size) in FILES {
        fs::write(home.join(name), format!("{{\"text\": \"{}\"}}\n", "x".repeat(size)))?;
    }
    Ok(())
}
