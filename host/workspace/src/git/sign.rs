//! Signs accepted commits, outside the sandbox, where the keys are.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use ralph_model::{Commit, CommitId};

use super::command::Git;
use super::objects::{fields, text};
use super::repository::Repository;
use crate::error::{CommitError, Result};

/// Long enough to touch a security key; a passphrase prompt that nobody sees ends here.
const TIME_LIMIT: Duration = Duration::from_mins(2);
/// Prints a line each for the tree, the parents, and the name, address and date of the author and
/// of the committer, and then the message.
const READ_COMMIT: &str =
    "rev-list -1 --no-commit-header --date=raw --format=%T%n%P%n%an%n%ae%n%ad%n%cn%n%ce%n%cd%n%B";

/// Signs commits as the user has configured.
pub(crate) struct Signer {
    /// An unconfined git, which must read no configuration that an agent can write. It works in an
    /// empty repository of Ralph's own that only borrows the objects.
    git: Git,
    /// The user's signing settings, as `key=value` and as they were before any agent ran.
    settings: Vec<String>,
}

impl Signer {
    /// Reads the user's settings, and returns `None` if they do not sign commits. `directory` gets
    /// the empty repository, and must be out of the agent's reach.
    pub(crate) fn configured(repository: &Repository, directory: &Path) -> Result<Option<Self>> {
        // The sandbox turns signing off through this variable, so it gets the user's value back.
        let count = std::env::var_os("GIT_CONFIG_COUNT").unwrap_or_else(|| "0".into());
        let user = repository.git.with_env("GIT_CONFIG_COUNT", count);
        let signs = user.try_run("config --type=bool commit.gpgsign", &[])?;
        if signs.as_deref() != Some("true") {
            return Ok(None);
        }
        let listed = user.try_run("config -z --get-regexp", &[r"^(gpg\.|user\.signingkey$)"])?;
        let settings = fields(listed.unwrap_or_default().as_bytes())
            .map(|setting| text(setting).replacen('\n', "=", 1))
            .collect();

        let format = user.text("rev-parse --show-object-format", &[])?;
        let git = Git::new(repository.sandbox.unconfined(), &repository.root)
            .without_global_config()
            .with_env("GIT_DIR", directory);
        if !directory.join("objects").exists() {
            let option = format!("--object-format={format}");
            git.run("init --quiet --bare --template=", &[&option])?;
        }
        let objects = repository.common_dir.join("objects");
        let git = git.with_env("GIT_OBJECT_DIRECTORY", objects);
        Ok(Some(Self { git, settings }))
    }

    /// Makes a signed copy of each commit, oldest first, and returns that of the last. The commits
    /// are read with `reader`.
    pub(crate) fn sign(&self, reader: &Git, commits: &[Commit]) -> Result<CommitId> {
        let settings = Vec::from_iter(self.settings.iter().map(String::as_str));
        let mut signed: BTreeMap<&CommitId, CommitId> = BTreeMap::new();
        let mut tip = CommitId::default();
        for commit in commits {
            let raw = reader.run(READ_COMMIT, &[commit.id.as_str()])?;
            let mut lines = raw.splitn(9, |byte| *byte == b'\n');
            let mut next = || lines.next().unwrap_or_default();

            let mut command = self.git.command_with(&settings, "commit-tree -S");
            command = command.args([text(next())]);
            for parent in text(next()).split_whitespace().map(CommitId::new) {
                command = command.args(["-p", signed.get(&parent).unwrap_or(&parent).as_str()]);
            }
            for role in ["AUTHOR", "COMMITTER"] {
                for field in ["NAME", "EMAIL", "DATE"] {
                    let value = OsStr::from_bytes(next());
                    command = command.with(|it| it.env(format!("GIT_{role}_{field}"), value));
                }
            }
            let message = [next().trim_ascii_end(), b"\n"].concat();
            let output = command
                .with(|it| it.stdin(message).time_limit(TIME_LIMIT).interruptible(true))
                .output()?;
            if !output.succeeded() {
                return Err(CommitError::Signing(text(&output.stderr)).into());
            }
            tip = CommitId::new(text(&output.stdout));
            signed.insert(&commit.id, tip.clone());
        }
        Ok(tip)
    }
}
