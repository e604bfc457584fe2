//! Reorders a command line whose command is not its first word, or is left out.

use crate::args::Cli;
use std::ffi::OsString;

use clap::{Arg, CommandFactory};

/// After one of these, any other word is a task and no command.
const ENDS_COMMANDS: [&str; 5] = ["-Q", "--quick", "--", "--init", "--prompt-helper"];

/// Turns `--agent a build` into `build --agent a`, and `5` or `--prd F` into `build ...`.
pub(crate) fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let mut is_build = false;
    let mut index = 1;
    while let Some(word) = words.get(index).and_then(|it| it.to_str()) {
        if ENDS_COMMANDS.contains(&word) {
            return words;
        } else if word == "help" || cli.find_subcommand(word).is_some() {
            words[1..=index].rotate_right(1);
            return words;
        } else if !word.starts_with('-') {
            // A bare number is a build's count of iterations.
            let is_task = words.iter().any(|it| it == "-Q" || it == "--quick");
            is_build = word.parse::<u32>().is_ok() && !is_task;
            break;
        }
        let flag_of = |name: &str| find_flag(cli.find_subcommand(name)?, word);
        let top_flag = find_flag(&cli, word);
        is_build |= top_flag.is_none() && flag_of("build").is_some();
        let flag = top_flag.or(flag_of("build")).or(flag_of("prd"));
        let takes_next =
            flag.is_some_and(|it| it.get_action().takes_values()) && !word.contains('=');
        index += if takes_next { 2 } else { 1 };
    }
    if is_build {
        words.insert(1, "build".into());
    }
    words
}

/// The flag of `command` that a word such as `-c`, `--config` or `--config=F` spells.
fn find_flag<'a>(command: &'a clap::Command, word: &str) -> Option<&'a Arg> {
    command
        .get_arguments()
        .find(|arg| match word.strip_prefix("--") {
            Some(long) => {
                let mut names = arg.get_all_aliases().unwrap_or_default();
                names.extend(arg.get_long());
                long.split('=').next().is_some_and(|it| names.contains(&it))
            }
            None => arg.get_short().is_some_and(|it| word == format!("-{it}")),
        })
}

#[cfg(test)]
mod tests {
    fn check(typed: &str, expected: &str) {
        let words = format!("ralph {typed}")
            .split(' ')
            .map(Into::into)
            .collect();
        let reordered = super::command_first(words)[1..].join(" ".as_ref());
        assert_eq!(reordered, expected);
    }

    #[test]
    fn the_command_moves_to_the_front() {
        check("--agent build status", "status --agent build");
        check("--agent=a build 3", "build --agent=a 3");
    }

    #[test]
    fn a_number_or_a_flag_of_build_implies_that_command() {
        check("5", "build 5");
        check("--prd F", "build --prd F");
        check("5 -Q", "5 -Q");
        check("-Q build", "-Q build");
    }
}
