//! Adds and removes a loop's line in the user's crontab. No other line is ever changed.

use std::path::Path;

use ralph_compat::loop_dir::LoopDir;
use ralph_model::{Diagnostic, Halt, SandboxSettings};
use ralph_process::{Command, Output, find_program, real_path};
use ralph_util::env::path_variable;

use crate::app::App;
use crate::shell_word;

/// Refuses a system that has no `crontab` program.
pub(super) fn require(app: &App) -> Result<(), Diagnostic> {
    let hint = "Install cron, or use `ralph run --daemon`.";
    let found = find_program("crontab", &app.project.root);
    found
        .map(drop)
        .ok_or(Diagnostic::new("`crontab` is not on PATH", hint))
}

/// Puts a loop on the schedule `expression`, in place of any that it had.
pub(super) fn add(app: &App, dir: &LoopDir, expression: &str) -> Result<(), Diagnostic> {
    // A tick has to find the same runs, and be held to the same rules.
    let mut variables = String::new();
    for name in ["RALPH_HOME", "RALPH_RULES", "XDG_CONFIG_HOME"] {
        if let Some(path) = path_variable(name) {
            let value = quote(&real_path(&std::path::absolute(path)?))?;
            variables += &format!("{name}={value} ");
        }
    }
    let ralph = quote(&app.own_program()?)?;
    let log = quote(&dir.path.join("cron.log"))?;
    let line = format!(
        "{expression} {variables}{ralph} once {} >> {log} 2>&1",
        dir.id
    );
    replace_line(app, dir, Some(&line))
}

/// Takes a loop off its schedule.
pub(super) fn remove(app: &App, dir: &LoopDir) -> Result<(), Diagnostic> {
    replace_line(app, dir, None)
}

/// Quotes a path for a crontab, in which a bare `%` would end the command.
fn quote(path: &Path) -> Result<String, Diagnostic> {
    match path.to_str().filter(|it| !it.contains(['\n', '\\'])) {
        Some(path) => Ok(shell_word(path).replace('%', "\\%")),
        None => Err(Diagnostic::new(
            format!("a crontab cannot hold the path `{}`", path.display()),
            "Use one without a backslash or a line break.",
        )),
    }
}

/// Removes the loop's line, which a comment at its end marks, and adds `line` as its new one.
fn replace_line(app: &App, dir: &LoopDir, line: Option<&str>) -> Result<(), Diagnostic> {
    require(app)?;
    // Two loops may end at once.
    let lock = std::fs::File::create(app.home.join("crontab.lock"))?;
    lock.lock()?;
    let listed = crontab(app, "-l", Vec::new())?;
    if !listed.succeeded() && !String::from_utf8_lossy(&listed.stderr).contains("no crontab") {
        return Err(failed_to("read", &listed));
    }
    let tag = format!("# ralph:{}", dir.id);
    let lines = listed.stdout.split_inclusive(|byte| *byte == b'\n');
    let others = lines.filter(|line| !line.trim_ascii_end().ends_with(tag.as_bytes()));
    let mut table = Vec::from_iter(others).concat();
    if line.is_none() && table == listed.stdout {
        return Ok(());
    }
    if !table.is_empty() && !table.ends_with(b"\n") {
        table.push(b'\n');
    }
    if let Some(line) = line {
        table.extend(format!("{line} {tag}\n").as_bytes());
    }
    let written = crontab(app, "-", table)?;
    if written.succeeded() {
        Ok(())
    } else {
        Err(failed_to("write", &written))
    }
}

/// Runs `crontab` outside the sandbox: it needs its group's rights, and no agent shapes its input.
fn crontab(app: &App, option: &str, stdin: Vec<u8>) -> Result<Output, Halt> {
    let command = Command::new("crontab", &app.home)
        .args([option])
        .env("LC_ALL", "C");
    let sandbox = app.sandbox(&SandboxSettings::default())?.unconfined();
    Ok(sandbox.output(&command.stdin(stdin).interruptible(false))?)
}

fn failed_to(verb: &str, output: &Output) -> Diagnostic {
    let said = String::from_utf8_lossy(&output.stderr);
    let message = format!("failed to {verb} your crontab: {}", said.trim());
    Diagnostic::new(message, "It is unchanged. See that `crontab -l` works.")
}
