//! Command lines whose command is not the first word, or is left out.

use std::ffi::OsString;

use clap::{Arg, CommandFactory};

use super::Cli;

/// Turns `--agent a build` into `build --agent a`, and `5` or `--prd F` into `build ...`.
pub(crate) fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let find = |command: &clap::Command, word: &str| {
        let is_it = |arg: &&Arg| match word.strip_prefix("--") {
            Some(long) => arg
                .get_long()
                .into_iter()
                .chain(arg.get_all_aliases().unwrap_or_default())
                .any(|it| Some(it) == long.split('=').next()),
            None => arg
                .get_short()
                .is_some_and(|short| word == format!("-{short}")),
        };
        command
            .get_arguments()
            .find(is_it)
            .map(|arg| arg.get_action().takes_values() && !word.contains('='))
    };
    let (mut at, mut is_build) = (1, false);
    while let Some(word) = words.get(at).and_then(|it| it.to_str()) {
        if ["-Q", "--quick", "--", "--init", "--prompt-helper"].contains(&word) {
            return words;
        }
        if word == "help" || cli.find_subcommand(word).is_some() {
            words[1..=at].rotate_right(1);
            return words;
        }
        if !word.starts_with('-') {
            is_build = word.parse::<u32>().is_ok()
                && !words.iter().any(|it| it == "-Q" || it == "--quick");
            break;
        }
        let in_command = |name: &str| find(cli.find_subcommand(name)?, word);
        let (at_top, in_build) = (find(&cli, word), in_command("build"));
        is_build |= at_top.is_none() && in_build.is_some();
        at += 1 + usize::from(at_top.or(in_build).or_else(|| in_command("prd")) == Some(true));
    }
    if is_build {
        words.insert(1, "build".into());
    }
    words
}
