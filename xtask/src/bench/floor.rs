//! `ralph run` beside the least that does the job, a shell loop, and beside ralph-py. All have the same stand-in agent.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::json;

use super::{Site, WINDOW, median};
use crate::cargo::{output, target};

const MORE: &str = r#"echo '{"type":"result","result":"More to do."}'"#;
const RALPH_PY: &str = "ralph-py==0.4.0";
const SILENCE: Duration = Duration::from_secs(10);
const FILES: u32 = 100_000;

#[derive(Clone)]
enum Runner {
    Shell,
    /// Ours and ralph-py take the same words.
    Ralph(PathBuf),
}

pub(crate) fn floor(root: &Path) -> Result<()> {
    let site = Site::new(root)?;
    let ours = Runner::Ralph(site.ralph.clone());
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
        runners
            .iter()
            .map(|it| repeated(|| measure(it)))
            .collect::<Result<Vec<_>>>()
            .map(|it| row(name, it.into_iter().map(Some)))
    };

    site.agent("claude", &format!("date +%s%N >started; {MORE}"))?;
    site.time(&ours, 1)?;
    compare("launch to first agent (ms)", &|it| site.launch(it))?;
    let first_ever = || {
        fs::remove_dir_all(site.path("home/.ralph"))
            .map_err(Into::into)
            .and_then(|()| site.launch(&ours))
    };
    row(
        "the same, first launch ever (ms)",
        [None, Some(repeated(first_ever)?)],
    );

    site.agent("claude", &format!("echo $$ >count; {MORE}"))?;
    compare("an iteration that edits a file (ms)", &|it| {
        site.iteration(it, 50)
    })?;

    let result = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "x".repeat(1916)}]}});
    let line = format!("{result}\n");
    fs::write(site.path("stream"), line.repeat(100_000_000 / line.len()))?;
    site.agent("claude", &format!("cat ../stream; {MORE}"))?;
    compare("relaying 100 MB (ms)", &|it| site.time(it, 1))?;

    site.agent(
        "claude",
        &format!(
            "cat ../stream; echo >started; sleep {}; {MORE}",
            SILENCE.as_secs() + 5
        ),
    )?;
    let silences = runners[1..]
        .iter()
        .map(|it| site.while_silent(it))
        .collect::<Result<Vec<_>>>()?;
    for (at, name) in [
        "peak memory meanwhile (MB), once",
        "wake-ups a second in silence, once",
    ]
    .into_iter()
    .enumerate()
    {
        row(
            name,
            [None]
                .into_iter()
                .chain(silences.iter().map(|it| Some(it[at]))),
        );
    }

    site.agent("claude", &format!("echo $$ >count; {MORE}"))?;
    let small = repeated(|| site.iteration(&ours, 50))?;
    site.add_files()?;
    let status = repeated(|| time(site.git("status")))?;
    row("100,000 files: `git status` (ms)", [Some(status)]);
    row(
        "what they add to an iteration (ms)",
        [None, Some(repeated(|| site.iteration(&ours, 10))? - small)],
    );
    Ok(())
}

fn install_ralph_py(root: &Path) -> Result<PathBuf> {
    let folder = target(root).join("ralph-py");
    if !folder.join("bin/ralph").exists() {
        output(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        output(Command::new(folder.join("bin/pip")).args([
            "install",
            "--quiet",
            "--disable-pip-version-check",
            RALPH_PY,
        ]))?;
    }
    Ok(folder.join("bin/ralph"))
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

pub(super) fn repeated(measure: impl Fn() -> Result<f64>) -> Result<f64> {
    Ok(median(
        (0..WINDOW)
            .map(|_| measure())
            .collect::<Result<Vec<_>>>()?
            .into_iter(),
    ))
}

/// In milliseconds. No loop is ever told that it is done, so each ends at its cap.
pub(super) fn time(mut command: Command) -> Result<f64> {
    let start = Instant::now();
    ensure!(
        matches!(command.status()?.code(), Some(0 | 3)),
        "{command:?} failed"
    );
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

impl Site {
    pub(super) fn git(&self, args: &str) -> Command {
        let mut git = self.command(&self.path("bin/git"));
        git.args(args.split(' ')).stdout(Stdio::null());
        git
    }

    /// Each starts from a clean work tree.
    fn start(&self, runner: &Runner, iterations: u32) -> Result<Command> {
        ["checkout -q count", "clean -qf"]
            .into_iter()
            .try_for_each(|it| time(self.git(it)).map(drop))?;
        let script = format!(
            "i=0; while [ $((i += 1)) -le {iterations} ]; do echo task | claude -p | tee ../log; grep -q RALPH_COMPLETE ../log && break; done; true"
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

    fn time(&self, runner: &Runner, iterations: u32) -> Result<f64> {
        time(self.start(runner, iterations)?)
    }

    fn iteration(&self, runner: &Runner, sample: u32) -> Result<f64> {
        Ok((self.time(runner, sample + 1)? - self.time(runner, 1)?) / f64::from(sample))
    }

    fn launch(&self, runner: &Runner) -> Result<f64> {
        let (command, start) = (self.start(runner, 1)?, SystemTime::UNIX_EPOCH.elapsed()?);
        time(command)?;
        let started = Duration::from_nanos(
            fs::read_to_string(self.path("project/started"))?
                .trim()
                .parse()?,
        );
        Ok((started - start).as_secs_f64() * 1e3)
    }

    /// The most memory that the runner has had, and how often its threads then wake up.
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
                .map(|it| number(&it?.path(), "voluntary_ctxt_switches:"))
                .sum::<Result<f64>>()
        };
        let before = switches()?;
        std::thread::sleep(SILENCE);
        let figures = [
            number(&process, "VmHWM:")? * 1024.0 / 1e6,
            (switches()? - before) / SILENCE.as_secs_f64(),
        ];
        run.wait()?;
        Ok(figures)
    }

    /// Twenty to a folder, and as many again that git ignores.
    fn add_files(&self) -> Result<()> {
        for (top, file) in ["src", "node_modules"]
            .into_iter()
            .flat_map(|top| (0..FILES).map(move |it| (top, it)))
        {
            let folder = self.path(&format!("project/{top}/{}/{}", file / 1000, file / 20));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(format!("{file}.txt")), "text\n")?;
        }
        fs::write(self.path("project/.gitignore"), "node_modules/\n")?;
        // Git reads a file again for as long as the index is no newer.
        std::thread::sleep(Duration::from_secs(2));
        ["add -A", "-c gc.auto=0 commit -qm files"]
            .into_iter()
            .try_for_each(|it| time(self.git(it)).map(drop))
    }
}

pub(super) fn number(process: &Path, key: &str) -> Result<f64> {
    let status = fs::read_to_string(process.join("status"))?;
    status
        .lines()
        .find_map(|it| {
            it.strip_prefix(key)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
        .with_context(|| format!("no {key}"))
}
