//! Compares `ralph run` with ralph-py, and with the floor: a bare shell loop, which is the least
//! that does the job. All three run the same stand-in agent.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use fs_err as fs;

use super::{Scratch, WINDOW, repeated, status_number, time, tool_result, write_files};
use crate::cargo::{output, target};

/// The stand-in's answer, which never ends the loop.
const MORE: &str = r#"echo '{"type":"result","result":"More to do."}'"#;
const RALPH_PY: &str = "ralph-py==0.4.0";
/// How long wake-ups are counted while the agent prints nothing.
const SILENCE: Duration = Duration::from_secs(10);
/// How many files the large repository tracks.
const FILES: usize = 100_000;

/// A program that runs an agent in a loop.
#[derive(Clone)]
enum Runner {
    Shell,
    /// This `ralph` or ralph-py, which take the same arguments.
    Ralph(PathBuf),
}

/// Prints a table of the runners' times and memory.
pub(crate) fn floor(root: &Path) -> Result<()> {
    let scratch = Scratch::new(root)?;
    let ours = Runner::Ralph(scratch.ralph.clone());
    let theirs =
        install_ralph_py(root).inspect_err(|error| println!("ralph-py is left out: {error}"));
    let runners = Vec::from_iter(
        [Runner::Shell, ours.clone()]
            .into_iter()
            .chain(theirs.map(Runner::Ralph)),
    );
    println!(
        "each figure is the median of {WINDOW}\n{:38} {:>9} {:>9} {:>9}",
        "", "floor", "ralph", "ralph-py"
    );
    let compare = |name: &str, measure: &dyn Fn(&Runner) -> Result<f64>| {
        let figures = runners
            .iter()
            .map(|runner| repeated(|| measure(runner)).map(Some));
        row(name, figures.collect::<Result<Vec<_>>>()?);
        anyhow::Ok(())
    };

    scratch.agent("claude", &format!("date +%s%N >started; {MORE}"))?;
    scratch.time(&ours, 1)?;
    compare("launch to first agent (ms)", &|it| scratch.launch(it))?;
    let first_ever = || {
        fs::remove_dir_all(scratch.path("home/.ralph"))?;
        scratch.launch(&ours)
    };
    row(
        "the same, first launch ever (ms)",
        [None, Some(repeated(first_ever)?)],
    );

    scratch.agent("claude", &format!("echo $$ >count; {MORE}"))?;
    compare("an iteration that edits a file (ms)", &|it| {
        scratch.iteration(it, 50)
    })?;

    let line = format!("{}\n", tool_result(1916));
    fs::write(
        scratch.path("stream"),
        line.repeat(100_000_000 / line.len()),
    )?;
    scratch.agent("claude", &format!("cat ../stream; {MORE}"))?;
    compare("relaying 100 MB (ms)", &|it| scratch.time(it, 1))?;

    scratch.agent(
        "claude",
        &format!(
            "cat ../stream; echo >started; sleep {}; {MORE}",
            SILENCE.as_secs() + 5
        ),
    )?;
    // The shell loop has no figures here.
    let mut memory = vec![None];
    let mut wake_ups = vec![None];
    for runner in &runners[1..] {
        let [megabytes, per_second] = scratch.while_silent(runner)?;
        memory.push(Some(megabytes));
        wake_ups.push(Some(per_second));
    }
    row("peak memory meanwhile (MB), once", memory);
    row("wake-ups a second in silence, once", wake_ups);

    scratch.agent("claude", &format!("echo $$ >count; {MORE}"))?;
    let small = repeated(|| scratch.iteration(&ours, 50))?;
    scratch.add_files()?;
    let status = repeated(|| time(scratch.git("status")))?;
    row("100,000 files: `git status` (ms)", [Some(status)]);
    row(
        "what they add to an iteration (ms)",
        [
            None,
            Some(repeated(|| scratch.iteration(&ours, 10))? - small),
        ],
    );
    Ok(())
}

fn install_ralph_py(root: &Path) -> Result<PathBuf> {
    let directory = target(root).join("ralph-py");
    if !directory.join("bin/ralph").exists() {
        output(Command::new("python3").args(["-m", "venv"]).arg(&directory))?;
        output(Command::new(directory.join("bin/pip")).args([
            "install",
            "--quiet",
            "--disable-pip-version-check",
            RALPH_PY,
        ]))?;
    }
    Ok(directory.join("bin/ralph"))
}

fn row(name: &str, figures: impl IntoIterator<Item = Option<f64>>) {
    let cell = |figure: Option<f64>| {
        format!(
            " {:>9}",
            figure.map(|it| format!("{it:.1}")).unwrap_or_default()
        )
    };
    println!(
        "{name:38}{}",
        figures.into_iter().map(cell).collect::<String>()
    );
}

impl Scratch {
    /// Cleans the work tree, and prepares the command of a loop.
    fn start(&self, runner: &Runner, iterations: u32) -> Result<Command> {
        time(self.git("checkout -q count"))?;
        time(self.git("clean -qf"))?;
        let script = format!(
            "i=0; while [ $((i += 1)) -le {iterations} ]; do \
             echo task | claude -p | tee ../log; grep -q RALPH_COMPLETE ../log && break; done; true"
        );
        let (program, args) = match runner {
            Runner::Shell => (Path::new("/bin/sh"), vec!["-c".to_owned(), script]),
            Runner::Ralph(program) => (
                program.as_path(),
                format!("run task -p claude -d 0 -n {iterations}")
                    .split(' ')
                    .map(String::from)
                    .collect(),
            ),
        };
        let mut command = self.command(program);
        command
            .args(args)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(command)
    }

    /// Returns the milliseconds that a whole loop takes.
    fn time(&self, runner: &Runner, iterations: u32) -> Result<f64> {
        time(self.start(runner, iterations)?)
    }

    /// Returns the milliseconds that one more iteration adds, as the mean of `sample` iterations.
    fn iteration(&self, runner: &Runner, sample: u32) -> Result<f64> {
        Ok((self.time(runner, sample + 1)? - self.time(runner, 1)?) / f64::from(sample))
    }

    /// Returns the milliseconds from starting the runner until its agent starts.
    fn launch(&self, runner: &Runner) -> Result<f64> {
        let command = self.start(runner, 1)?;
        let start = SystemTime::UNIX_EPOCH.elapsed()?;
        time(command)?;
        let started = Duration::from_nanos(
            fs::read_to_string(self.path("project/started"))?
                .trim()
                .parse()?,
        );
        Ok((started - start).as_secs_f64() * 1e3)
    }

    /// Returns the runner's peak memory in megabytes, and its wake-ups a second while the agent is
    /// silent.
    fn while_silent(&self, runner: &Runner) -> Result<[f64; 2]> {
        let mut run = self.start(runner, 1)?.spawn()?;
        while !self.path("project/started").exists() {
            ensure!(run.try_wait()?.is_none(), "the run ended");
            std::thread::sleep(Duration::from_millis(100));
        }
        std::thread::sleep(Duration::from_secs(3));
        let process = PathBuf::from(format!("/proc/{}", run.id()));
        let switches = || {
            fs::read_dir(process.join("task"))?
                .map(|it| status_number(&it?.path(), "voluntary_ctxt_switches:"))
                .sum::<Result<f64>>()
        };
        let before = switches()?;
        std::thread::sleep(SILENCE);
        let figures = [
            status_number(&process, "VmHWM:")? * 1024.0 / 1e6,
            (switches()? - before) / SILENCE.as_secs_f64(),
        ];
        run.wait()?;
        Ok(figures)
    }

    /// Commits [`FILES`] files, and adds as many that git ignores.
    fn add_files(&self) -> Result<()> {
        write_files(&self.path("project/src"), FILES, b"text\n")?;
        write_files(&self.path("project/node_modules"), FILES, b"text\n")?;
        fs::write(self.path("project/.gitignore"), "node_modules/\n")?;
        // Git reads a file again for as long as the index is no newer.
        std::thread::sleep(Duration::from_secs(2));
        time(self.git("add -A"))?;
        time(self.git("-c gc.auto=0 commit -qm files")).map(drop)
    }
}
