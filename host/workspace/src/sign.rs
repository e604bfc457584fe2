//! Signs accepted commits, outside the sandbox, where the keys are.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use ralph_model::{Commit, Diagnostic};

use crate::git::{Git, fields, text};
use crate::{Repository, Result};

/// Long enough to touch a security key; a passphrase prompt that nobody sees ends here.
const TIME_LIMIT: Duration = Duration::from_mins(2);

pub(crate) struct Signer {
    /// Unconfined, so it reads no configuration that an agent can write: it works in an empty
    /// repository of Ralph's own that only borrows the objects.
    git: Git,
    /// `-c` options with the user's signing settings, as they were before any agent ran.
    options: Vec<String>,
}

impl Signer {
    /// `None` if the user does not sign commits. `folder` must be out of the agent's reach.
    pub(crate) fn configured(repository: &Repository, directory: &Path) -> Result<Option<Self>> {
        // The sandbox turns signing off through this variable, so it gets the user's value back.
        let count = std::env::var_os("GIT_CONFIG_COUNT").unwrap_or_else(|| "0".into());
        let user = repository.git.with_env("GIT_CONFIG_COUNT", count);
        if user
            .ask(&["config", "--type=bool", "commit.gpgsign"])?
            .as_deref()
            != Some("true")
        {
            return Ok(None);
        }
        let settings = user.ask(&[
            "config",
            "-z",
            "--get-regexp",
            r"^(gpg\.|user\.signingkey$)",
        ])?;
        let options = fields(settings.unwrap_or_default().as_bytes())
            .flat_map(|setting| ["-c".to_owned(), text(setting).replacen('\n', "=", 1)])
            .collect();

        let format = user.line(&["rev-parse", "--show-object-format"])?;
        let git = Git::new(repository.sandbox.unconfined(), &repository.root)
            .with_env("GIT_CONFIG_GLOBAL", "/dev/null")
            .with_env("GIT_CONFIG_SYSTEM", "/dev/null")
            .with_env("GIT_DIR", directory);
        if !directory.join("objects").exists() {
            git.run(&[
                "init",
                "--quiet",
                "--bare",
                "--template=",
                &format!("--object-format={format}"),
            ])?;
        }
        let git = git.with_env(
            "GIT_OBJECT_DIRECTORY",
            repository.common_dir.join("objects"),
        );
        Ok(Some(Self { git, options }))
    }

    /// Makes a signed twin of each commit, oldest first, and gives that of the last.
    pub(crate) fn sign(&self, reader: &Git, commits: &[Commit]) -> Result<String> {
        let mut twins: BTreeMap<&[u8], String> = BTreeMap::new();
        let mut tip = String::new();
        for commit in commits {
            const FORMAT: &str = "--format=%T%n%P%n%an%n%ae%n%ad%n%cn%n%ce%n%cd%n%B";
            let args = [
                "rev-list",
                "-1",
                "--no-commit-header",
                "--date=raw",
                FORMAT,
                commit.id.as_str(),
            ];
            let raw = reader.run(&args)?;
            let mut lines = raw.splitn(9, |byte| *byte == b'\n');
            let mut next = || lines.next().unwrap_or_default();

            let mut command =
                self.git
                    .command(&self.options)
                    .args(["commit-tree", "-S", &text(next())]);
            for parent in next()
                .split(|byte| *byte == b' ')
                .filter(|id| !id.is_empty())
            {
                command = command.args(["-p", twins.get(parent).unwrap_or(&text(parent))]);
            }
            for role in ["AUTHOR", "COMMITTER"] {
                for field in ["NAME", "EMAIL", "DATE"] {
                    command = command.env(format!("GIT_{role}_{field}"), OsStr::from_bytes(next()));
                }
            }
            let message = [next().trim_ascii_end(), b"\n"].concat();
            let command = command
                .stdin(message)
                .time_limit(TIME_LIMIT)
                .interruptible(true);
            let output = self.git.output(&command)?;
            if !output.succeeded() {
                return Err(Diagnostic::new(
                    format!("failed to sign the commit: {}", text(&output.stderr)),
                    "Unlock your signing key, so that `git commit -S` works without a prompt.",
                )
                .into());
            }
            tip = text(&output.stdout);
            twins.insert(commit.id.as_str().as_bytes(), tip.clone());
        }
        Ok(tip)
    }
}
