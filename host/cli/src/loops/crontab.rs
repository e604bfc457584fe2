//! A loop's line in the user's crontab. No other line is ever changed.

use std::str::FromStr;

use croner::Cron;
use jiff::ZonedDateTime;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, SandboxSettings};
use ralph_process::{Command, Output, find_program};

use super::Loop;
use crate::machine::{AppContext, shell_word};

const AT_BOOT: &str = "@reboot";
const NAMES: &str = "jan feb mar apr may jun jul aug sep oct nov dec sun mon tue wed thu fri sat";

/// An expression that every cron reads alike.
pub(crate) struct Schedule {
    pub expression: String,
    /// Empty for one that runs at boot.
    pub next: Vec<ZonedDateTime>,
}

impl Schedule {
    pub(crate) fn parse(text: &str) -> Result<Self, Diagnostic> {
        let mut expression = text.split_whitespace().collect::<Vec<_>>().join(" ");
        // To Debian's cron, Sunday is day 0 even at the end of a range, which is then empty.
        while let Some(at) = expression.to_ascii_lowercase().find("-sun") {
            expression.replace_range(at..at + 4, "-7");
        }
        let refuse = |fault: &str| {
            Diagnostic::new(
                format!(
                    "`{}` is not a usable cron expression: {fault}",
                    headline(&expression, 80)
                ),
                "Give minute, hour, day, month and weekday, in quotes: \"0 */2 * * *\" is every two hours.",
            )
        };
        let is_plain = |part: &str| {
            part == "*"
                || part.parse::<u8>().is_ok()
                || NAMES.split(' ').any(|it| part.eq_ignore_ascii_case(it))
        };
        if expression == AT_BOOT {
            return Ok(Self {
                expression,
                next: Vec::new(),
            });
        }
        let is_nickname = expression.starts_with('@') && !expression.contains(' ');
        if !is_nickname && expression.split(' ').count() != 5 {
            return Err(refuse("it must have five fields"));
        }
        if let Some(part) = expression
            .split([' ', ',', '-', '/'])
            .find(|it| !is_nickname && !is_plain(it))
        {
            return Err(refuse(&format!(
                "cron does not know `{}`",
                headline(part, 20)
            )));
        }
        if let [_, _, day, _, weekday] = expression.split(' ').collect::<Vec<_>>()[..] {
            if day != "*" && weekday != "*" && (day.starts_with('*') || weekday.starts_with('*')) {
                return Err(refuse(
                    "crons disagree on a step in the day or weekday when both are given",
                ));
            }
            if weekday.split([',', '/']).any(|part| part.ends_with("-0")) {
                return Err(refuse("a range must end in 7 for Sunday"));
            }
        }
        let cron = Cron::from_str(&expression.replace("@midnight", "@daily"))
            .map_err(|error| refuse(&error.to_string()))?;
        let after = |time: &ZonedDateTime| cron.find_next_occurrence(time, false).ok();
        let next: Vec<_> = std::iter::successors(after(&ZonedDateTime::now()), after)
            .take(3)
            .collect();
        if next.is_empty() {
            return Err(refuse("that time never comes"));
        }
        Ok(Self { expression, next })
    }
}

pub(crate) fn require(machine: &AppContext) -> Result<(), Diagnostic> {
    let missing = || {
        Diagnostic::new(
            "`crontab` is not on PATH",
            "Install cron, or use `ralph run --daemon`.",
        )
    };
    find_program("crontab", &machine.project.root)
        .map(drop)
        .ok_or_else(missing)
}

pub(crate) fn add(
    machine: &AppContext,
    subject: &Loop,
    expression: &str,
) -> Result<(), Diagnostic> {
    let word = |path: &std::path::Path| match path.to_str().filter(|it| !it.contains(['\n', '\\']))
    {
        // To cron, a bare `%` ends the command.
        Some(path) => Ok(shell_word(path).replace('%', "\\%")),
        None => Err(Diagnostic::new(
            format!("a crontab cannot hold the path `{}`", path.display()),
            "Use one without a backslash or a line break.",
        )),
    };
    // A tick has to find the same runs, and be held to the same rules.
    let mut variables = String::new();
    for name in ["RALPH_HOME", "RALPH_RULES", "XDG_CONFIG_HOME"] {
        if let Some(path) = crate::machine::variable(name) {
            variables += &format!(
                "{name}={} ",
                word(&ralph_process::real_path(&std::path::absolute(path)?))?
            );
        }
    }
    let (program, log) = (
        word(&machine.own_program()?)?,
        word(&subject.directory.join("cron.log"))?,
    );
    replace(
        machine,
        subject,
        &format!(
            "{expression} {variables}{program} once {} >> {log} 2>&1 {}\n",
            subject.id,
            tag(subject)
        ),
    )
}

pub(crate) fn remove(machine: &AppContext, subject: &Loop) -> Result<(), Diagnostic> {
    replace(machine, subject, "")
}

fn tag(subject: &Loop) -> String {
    format!("# ralph:{}", subject.id)
}

fn replace(machine: &AppContext, subject: &Loop, line: &str) -> Result<(), Diagnostic> {
    require(machine)?;
    // Two loops may end at once.
    let lock = std::fs::File::create(machine.home.join("crontab.lock"))?;
    lock.lock()?;
    let listed = crontab(machine, "-l", Vec::new())?;
    if !listed.succeeded() && !String::from_utf8_lossy(&listed.stderr).contains("no crontab") {
        return Err(failed("read", &listed));
    }
    let lines = listed.stdout.split_inclusive(|byte| *byte == b'\n');
    let mut table = lines
        .filter(|it| !it.trim_ascii_end().ends_with(tag(subject).as_bytes()))
        .collect::<Vec<_>>()
        .concat();
    if line.is_empty() && table == listed.stdout {
        return Ok(());
    }
    table.extend(table.last().filter(|last| **last != b'\n').map(|_| b'\n'));
    table.extend(line.as_bytes());
    let written = crontab(machine, "-", table)?;
    if written.succeeded() {
        Ok(())
    } else {
        Err(failed("write", &written))
    }
}

/// Unconfined, since it needs its group's rights, and no agent has a say in what it gets.
fn crontab(machine: &AppContext, option: &str, stdin: Vec<u8>) -> Result<Output, Diagnostic> {
    let command = Command::new("crontab", &machine.home)
        .args([option])
        .env("LC_ALL", "C")
        .stdin(stdin)
        .interruptible(false);
    let output = machine
        .sandbox(&SandboxSettings::default())?
        .unconfined()
        .output(&command);
    Ok(output.map_err(ralph_model::Halt::from)?)
}

fn failed(verb: &str, output: &Output) -> Diagnostic {
    let message = format!(
        "failed to {verb} your crontab: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Diagnostic::new(message, "It is unchanged. See that `crontab -l` works.")
}
