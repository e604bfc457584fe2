//! `--pr`: pushes a run's branch, and opens or updates its pull request with `gh` or `glab`.

use std::time::Duration;

use ralph_config::BranchFlags;
use ralph_journal::{Receipt, RunDir};
use ralph_model::text::{head, headline};
use ralph_model::{Diagnostic, RunResult};
use ralph_process::{Command, find_program, sanitize};
use ralph_workspace::{Remote, Repository};
use serde_json::Value;

use crate::app::App;
use crate::receipt;

const TIME_LIMIT: Duration = Duration::from_mins(2);
/// The most bytes of a receipt in a request's text. GitHub takes 65,536 characters.
const BODY_LIMIT: usize = 60_000;
const TITLE_LIMIT: usize = 100;

/// The command line of one forge's program.
struct ForgeProgram {
    name: &'static str,
    /// A word by which a remote's URL is known to be this forge's.
    url_word: &'static str,
    // The subcommands, each as words with spaces between.
    list: &'static str,
    create: &'static str,
    edit: &'static str,
    mark_ready: &'static str,
    // The flags for a request's two branches and its text.
    head_flag: &'static str,
    base_flag: &'static str,
    body_flag: &'static str,
    // The JSON keys of a listed request.
    number_key: &'static str,
    url_key: &'static str,
}

const PROGRAMS: [ForgeProgram; 2] = [
    ForgeProgram {
        name: "gh",
        url_word: "github",
        list: "pr list --json=number,url,isCrossRepository",
        create: "pr create",
        edit: "pr edit",
        mark_ready: "pr ready",
        head_flag: "--head",
        base_flag: "--base",
        body_flag: "--body",
        number_key: "number",
        url_key: "url",
    },
    ForgeProgram {
        name: "glab",
        url_word: "gitlab",
        list: "mr list --output=json",
        create: "mr create --yes",
        edit: "mr update",
        mark_ready: "mr update --ready",
        head_flag: "--source-branch",
        base_flag: "--target-branch",
        body_flag: "--description",
        number_key: "iid",
        url_key: "web_url",
    },
];

/// A repository's remote, with the installed program that can open requests there.
pub(crate) struct Forge<'a> {
    repository: &'a Repository,
    remote: Remote,
    program: &'static ForgeProgram,
}

/// Pushes a run's commits, if it has any, and opens or updates the pull request for them.
pub(crate) fn pull_request(
    app: &App,
    repository: &Repository,
    delivery: &BranchFlags,
    task: &str,
    run: &RunDir,
) -> Result<(), Diagnostic> {
    let receipt = receipt::read(run)?;
    if receipt.commits.is_empty() {
        app.warn("the run has made no commit, so nothing is pushed");
        return Ok(());
    }
    let url = Forge::find(repository, &delivery.branch)?.publish(delivery, task, &receipt)?;
    app.note(format!("The pull request: {url}"));
    Ok(())
}

impl<'a> Forge<'a> {
    /// Finds the forge to which `branch` would be pushed.
    pub(crate) fn find(repository: &'a Repository, branch: &str) -> Result<Self, Diagnostic> {
        if repository.is_trunk(branch)? {
            let message = format!("`--pr` would push straight to `{branch}`");
            return Err(Diagnostic::new(
                message,
                "Name another branch with `--branch`.",
            ));
        }
        let remote = repository.remote_for(branch)?.ok_or(Diagnostic::new(
            "`--pr` has no remote to push to",
            "Add one named `origin`, with `git remote add`.",
        ))?;
        // The word that comes first is the host's, and a later one the repository's name.
        let place_in_url = |program: &&ForgeProgram| remote.url.find(program.url_word);
        let named = PROGRAMS
            .iter()
            .filter(|it| place_in_url(it).is_some())
            .min_by_key(place_in_url);
        let candidates = named.map_or(&PROGRAMS[..], std::slice::from_ref);
        let is_installed = |it: &&ForgeProgram| find_program(it.name, &repository.root).is_some();
        let Some(program) = candidates.iter().find(is_installed) else {
            let names = Vec::from_iter(candidates.iter().map(|it| it.name)).join("` or `");
            return Err(Diagnostic::new(
                format!("`--pr` needs `{names}`, which is not on PATH"),
                "Install it and log in, or use `--branch` alone.",
            ));
        };
        Ok(Self {
            repository,
            remote,
            program,
        })
    }

    /// Pushes the branch and returns the URL of its request, which is a draft until the run is
    /// done.
    fn publish(
        &self,
        delivery: &BranchFlags,
        task: &str,
        receipt: &Receipt,
    ) -> Result<String, Diagnostic> {
        let Self {
            repository,
            remote,
            program,
        } = self;
        let branch = &delivery.branch;
        let source = receipt.waiting.as_ref().map_or(branch, |it| &it.branch);
        repository.push(remote, source, branch)?;

        let is_done = receipt.result == RunResult::Success;
        let head = format!("{}={branch}", program.head_flag);
        let body = format!("{}={}", program.body_flag, markdown(receipt));
        let listed = self.run(program.list, std::slice::from_ref(&head))?;
        let listed: Vec<Value> = serde_json::from_str(&listed).unwrap_or_default();
        // Anybody's fork can have a branch of this name.
        let is_ours = |request: &&Value| {
            request["isCrossRepository"] != true
                && request["source_project_id"] == request["target_project_id"]
        };
        if let Some(request) = listed.iter().find(is_ours) {
            let number = request[program.number_key].to_string();
            self.run(program.edit, &[number.clone(), body])?;
            if is_done {
                self.run(program.mark_ready, &[number])?;
            }
            let url = request[program.url_key].as_str();
            return Ok(url.unwrap_or_default().to_owned());
        }
        let mut args = vec![head, format!("--title={}", title(task, receipt)), body];
        if !is_done {
            args.push("--draft".to_owned());
        }
        if let Some(base) = &delivery.base
            && repository.remote_has(remote, base)?
        {
            args.push(format!("{}={base}", program.base_flag));
        }
        let said = self.run(program.create, &args)?;
        let url = said.split_whitespace().rfind(|word| word.contains("://"));
        Ok(url.unwrap_or_default().to_owned())
    }

    /// Runs the forge's program outside the sandbox, since it needs the user's login.
    fn run(&self, subcommand: &str, args: &[String]) -> Result<String, Diagnostic> {
        let name = self.program.name;
        let command = Command::new(name, &self.repository.root)
            .args(subcommand.split(' '))
            .args(args)
            .time_limit(TIME_LIMIT);
        let error = match self.repository.sandbox.unconfined().output(&command) {
            Ok(output) if output.succeeded() => {
                return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => Diagnostic::from_error(&error).message,
        };
        let error = ralph_model::text::head(&error, 1000);
        Err(Diagnostic::new(
            format!("the branch is pushed, and `{name}` failed: {error}"),
            "Mend that, and open the request yourself.",
        ))
    }
}

/// A request's title: the task's first line or, for a single commit, its subject.
fn title(task: &str, receipt: &Receipt) -> String {
    let mut lines = task.lines().map(|line| line.trim_start_matches('#').trim());
    let task_title = lines
        .find(|line| !line.is_empty())
        .filter(|_| receipt.commits.len() > 1);
    let commit_subject = receipt.commits.first().map(|it| &*it.subject);
    sanitize(&headline(
        task_title.or(commit_subject).unwrap_or_default(),
        TITLE_LIMIT,
    ))
}

/// The receipt as a Markdown block of code, in which an agent's words can mention nobody and close
/// no issue.
pub fn markdown(receipt: &Receipt) -> String {
    let text = sanitize(&receipt::text(receipt));
    let text = head(&text, BODY_LIMIT);
    let most_backticks = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(most_backticks.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}
