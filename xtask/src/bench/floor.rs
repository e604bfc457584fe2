//! `ralph run` beside the least that does the job: a shell loop, with the same stand-in agent.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::json;

use super::{Site, WINDOW, median};

const MORE: &str = r#"echo '{"type":"result","result":"More to do."}'"#;
const ITERATIONS: u32 = 50;
const SILENCE: Duration = Duration::from_secs(10);

pub(crate) fn floor(root: &Path) -> Result<()> {
    let site = Site::new(root)?;
    println!(
        "each figure is the median of {WINDOW}\n{:38} {:>9} {:>9} {:>6}",
        "", "floor", "ralph", "times"
    );
    site.agent("claude", &format!("date +%s%N >started; {MORE}"))?;
    site.run(1).output()?;
    compare(
        "launch to first agent (ms)",
        || site.launch(site.shell_loop(1)),
        || site.launch(site.run(1)),
    )?;
    let first_ever = || {
        fs::remove_dir_all(site.path("home/.ralph"))
            .map_err(Into::into)
            .and_then(|()| site.launch(site.run(1)))
    };
    println!("{:38} {:>9} {:9.1}", "the same, first launch ever (ms)", "", repeated(first_ever)?);

    site.agent("claude", &format!("echo $$ >count; {MORE}"))?;
    let each = |start: fn(&Site, u32) -> Command| {
        Ok((time(start(&site, ITERATIONS + 1))? - time(start(&site, 1))?) / f64::from(ITERATIONS))
    };
    compare("an iteration that edits a file (ms)", || each(Site::shell_loop), || each(Site::run))?;

    let result = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "x".repeat(1916)}]}});
    let line = format!("{result}\n");
    fs::write(site.path("stream"), line.repeat(100_000_000 / line.len()))?;
    site.agent("claude", &format!("cat ../stream; {MORE}"))?;
    compare("relaying 100 MB (ms)", || time(site.shell_loop(1)), || time(site.run(1)))?;

    site.agent("claude", &format!("cat ../stream; echo >started; sleep 600; {MORE}"))?;
    let (peak, wakeups) = site.while_silent()?;
    println!(
        "{:38} {:>9} {peak:9.1}\n{:38} {:>9} {wakeups:9.1}",
        "peak memory meanwhile (MB), once", "", "wake-ups a second in silence, once", ""
    );
    Ok(())
}

fn repeated(measure: impl Fn() -> Result<f64>) -> Result<f64> {
    Ok(median((0..WINDOW).map(|_| measure()).collect::<Result<Vec<_>>>()?.into_iter()))
}

fn compare(
    name: &str,
    floor: impl Fn() -> Result<f64>,
    ralph: impl Fn() -> Result<f64>,
) -> Result<()> {
    let (floor, ralph) = (repeated(floor)?, repeated(ralph)?);
    println!("{name:38} {floor:9.1} {ralph:9.1} {:6.1}", ralph / floor);
    Ok(())
}

/// In milliseconds. Neither loop is ever told that it is done, so each ends at its cap.
fn time(mut command: Command) -> Result<f64> {
    let start = Instant::now();
    ensure!(matches!(command.status()?.code(), Some(0 | 3)), "the loop failed");
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

impl Site {
    fn run(&self, iterations: u32) -> Command {
        let mut command = self.ralph(&format!("run task --agent claude -d 0 -n {iterations}"));
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn shell_loop(&self, iterations: u32) -> Command {
        let script = format!(
            "i=0; while [ $((i += 1)) -le {iterations} ]; do echo task | claude -p | tee ../log; grep -q RALPH_COMPLETE ../log && break; done; true"
        );
        let mut command = self.command("/bin/sh".as_ref());
        command.args(["-c", &script]).stdout(Stdio::null());
        command
    }

    fn launch(&self, command: Command) -> Result<f64> {
        let start = SystemTime::UNIX_EPOCH.elapsed()?;
        time(command)?;
        let started =
            Duration::from_nanos(fs::read_to_string(self.path("project/started"))?.trim().parse()?);
        Ok((started - start).as_secs_f64() * 1e3)
    }

    /// The most memory that the host has had, and how often its threads then wake up.
    fn while_silent(&self) -> Result<(f64, f64)> {
        fs::remove_file(self.path("project/started"))?;
        let mut run = self.run(1).spawn()?;
        while !self.path("project/started").exists() {
            ensure!(run.try_wait()?.is_none(), "the run ended");
            std::thread::sleep(Duration::from_millis(100));
        }
        std::thread::sleep(Duration::from_secs(1));
        let process = PathBuf::from(format!("/proc/{}", run.id()));
        let switches = || {
            fs::read_dir(process.join("task"))?
                .map(|it| number(&it?.path(), "voluntary_ctxt_switches:"))
                .sum::<Result<f64>>()
        };
        let before = switches()?;
        std::thread::sleep(SILENCE);
        let figures = (
            number(&process, "VmHWM:")? * 1024.0 / 1e6,
            (switches()? - before) / SILENCE.as_secs_f64(),
        );
        run.kill()?;
        run.wait()?;
        Ok(figures)
    }
}

pub(super) fn number(process: &Path, key: &str) -> Result<f64> {
    let status = fs::read_to_string(process.join("status"))?;
    status
        .lines()
        .find_map(|it| it.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
        .with_context(|| format!("no {key}"))
}
