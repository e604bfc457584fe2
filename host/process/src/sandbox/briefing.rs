//! What an agent is told about its sandbox, so that it does not bend good code around a refusal.

use ralph_model::text::list;

use super::rules::SandboxRules;
use crate::paths::TMP;

/// Describes `rules` in a paragraph for a prompt.
pub(super) fn of(rules: &SandboxRules) -> String {
    let has_tmp = rules.may_write(&TMP) || rules.closed.contains(&TMP);
    let temporary = if has_tmp {
        "`$TMPDIR` and `/tmp`"
    } else {
        "`$TMPDIR` (`/tmp` is read-only)"
    };
    let network = match &rules.hosts {
        None => String::new(),
        Some(hosts) if hosts.is_empty() => " There is no network.".to_owned(),
        Some(hosts) => format!(
            " The network reaches only {}.",
            list(hosts.iter().take(20).map(ToString::to_string))
        ),
    };
    let sockets = if rules.sockets.is_empty() {
        ", Docker and other host sockets"
    } else {
        ""
    };
    format!(
        "You work in a sandbox. You can write the project, package caches, and {temporary}. Your \
         home folder is a temporary one, with toolchains and without the user's files. \
         Credentials{sockets} and `sudo` are out of reach.{network} If the sandbox refuses \
         something that the task needs, say so in your reply. Do not change code or tests to get \
         around it."
    )
}
