//! `--pr`: pushes a run's branch, and opens or renews its pull request.

use std::time::Duration;

use ralph_config::Delivery;
use ralph_model::text::{head, headline};
use ralph_model::{Diagnostic, Receipt, RunResult};
use ralph_process::{Command, find_program};
use ralph_workspace::{Remote, Repository};
use serde_json::Value;

use crate::display;

const TIME_LIMIT: Duration = Duration::from_mins(2);
/// GitHub takes 65,536 characters.
const BODY_LIMIT: usize = 60_000;
const TITLE_LIMIT: usize = 100;

/// The words of one forge's program.
struct Dialect {
    program: &'static str,
    /// Part of its own service's address.
    mark: &'static str,
    list: &'static [&'static str],
    create: &'static [&'static str],
    edit: &'static [&'static str],
    ready: &'static [&'static str],
    head: &'static str,
    base: &'static str,
    body: &'static str,
    /// The keys of a listed request's number and address.
    keys: [&'static str; 2],
}

const DIALECTS: [Dialect; 2] = [
    Dialect {
        program: "gh",
        mark: "github",
        list: &["pr", "list", "--json=number,url,isCrossRepository"],
        create: &["pr", "create"],
        edit: &["pr", "edit"],
        ready: &["pr", "ready"],
        head: "--head",
        base: "--base",
        body: "--body",
        keys: ["number", "url"],
    },
    Dialect {
        program: "glab",
        mark: "gitlab",
        list: &["mr", "list", "--output=json"],
        create: &["mr", "create", "--yes"],
        edit: &["mr", "update"],
        ready: &["mr", "update", "--ready"],
        head: "--source-branch",
        base: "--target-branch",
        body: "--description",
        keys: ["iid", "web_url"],
    },
];

pub(crate) struct Forge<'a> {
    repository: &'a Repository,
    remote: Remote,
    dialect: &'static Dialect,
}

impl<'a> Forge<'a> {
    /// It is asked before a run too, so that a night's work does not end in a fault that was plain.
    pub(crate) fn find(repository: &'a Repository, branch: &str) -> Result<Self, Diagnostic> {
        if repository.is_trunk(branch)? {
            return Err(Diagnostic::new(
                format!("`--pr` would push straight to `{branch}`"),
                "Name another branch with `--branch`.",
            ));
        }
        let no_remote = || {
            Diagnostic::new(
                "`--pr` has no remote to push to",
                "Add one named `origin`, with `git remote add`.",
            )
        };
        let remote = repository.remote_for(branch)?.ok_or_else(no_remote)?;
        let named = DIALECTS
            .iter()
            .filter_map(|it| Some((remote.url.find(it.mark)?, it)))
            .min_by_key(|it| it.0)
            .map(|it| it.1);
        let mut candidates = DIALECTS
            .iter()
            .filter(|it| named.is_none_or(|named| named.program == it.program));
        let missing = || {
            let program = named.map_or("`gh` or `glab`".to_owned(), |it| {
                format!("`{}`", it.program)
            });
            Diagnostic::new(
                format!("`--pr` needs {program}, which is not on PATH"),
                "Install it and log in, or use `--branch` alone.",
            )
        };
        let dialect = candidates
            .find(|it| find_program(it.program, &repository.root).is_some())
            .ok_or_else(missing)?;
        Ok(Self {
            repository,
            remote,
            dialect,
        })
    }

    /// Gives the request's address.
    pub(crate) fn publish(
        &self,
        Delivery { branch, base, .. }: &Delivery,
        task: &str,
        receipt: &Receipt,
    ) -> Result<String, Diagnostic> {
        let source = receipt
            .waiting
            .as_ref()
            .map_or(branch, |waiting| &waiting.branch);
        self.repository.push(&self.remote, source, branch)?;
        let (words, is_done) = (self.dialect, receipt.result == RunResult::Success);
        let (head, body) = (
            format!("{}={branch}", words.head),
            format!("{}={}", words.body, markdown(receipt)),
        );
        let listed: Vec<Value> =
            serde_json::from_str(&self.run(words.list, std::slice::from_ref(&head))?)
                .unwrap_or_default();
        // Anybody's fork can have a branch of this name.
        let is_ours = |it: &&Value| {
            it["isCrossRepository"] != true && it["source_project_id"] == it["target_project_id"]
        };
        if let Some([number, url]) = listed
            .iter()
            .find(is_ours)
            .map(|it| words.keys.map(|key| &it[key]))
        {
            self.run(words.edit, &[number.to_string(), body])?;
            if is_done {
                self.run(words.ready, &[number.to_string()])?;
            }
            return Ok(url.as_str().unwrap_or_default().to_owned());
        }
        let mut args = vec![head, format!("--title={}", title(task, receipt)), body];
        args.extend((!is_done).then(|| "--draft".to_owned()));
        if let Some(base) = base
            && self.repository.remote_has(&self.remote, base)?
        {
            args.push(format!("{}={base}", words.base));
        }
        Ok(self
            .run(words.create, &args)?
            .split_whitespace()
            .rfind(|it| it.contains("://"))
            .unwrap_or_default()
            .to_owned())
    }

    fn run(&self, words: &[&str], args: &[String]) -> Result<String, Diagnostic> {
        let program = self.dialect.program;
        let command = Command::new(program, &self.repository.root)
            .args(words)
            .args(args)
            .time_limit(TIME_LIMIT);
        let fault = match self.repository.sandbox.unconfined().output(&command) {
            Ok(output) if output.succeeded() => {
                return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => Diagnostic::from_error(&error).message,
        };
        Err(Diagnostic::new(
            format!(
                "the branch is pushed, and `{program}` failed: {}",
                head(&fault, 1000)
            ),
            "Mend that, and open the request yourself.",
        ))
    }
}

fn title(task: &str, receipt: &Receipt) -> String {
    let of_task = task
        .lines()
        .map(|it| it.trim_start_matches('#').trim())
        .find(|it| !it.is_empty())
        .filter(|_| receipt.commits.len() > 1);
    display::plain(&headline(
        of_task
            .or(receipt.commits.first().map(|it| &*it.subject))
            .unwrap_or_default(),
        TITLE_LIMIT,
    ))
}

/// As a block of code, in which an agent's words mention nobody and close nothing.
pub(crate) fn markdown(receipt: &Receipt) -> String {
    let text = display::plain(&display::receipt_text(receipt));
    let text = head(&text, BODY_LIMIT);
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}
