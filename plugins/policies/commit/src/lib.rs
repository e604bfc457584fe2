//! Has an agent write the message, and commits what passes the checks.

use ralph_plugin_sdk::{
    CommitResult, Outcome, Phase, Policy, ReceiptSection, Since, Stop, Submission, export_policy,
};
use serde::Deserialize;
use serde_json::json;

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    prompt_template: Option<String>,
    artifact_required: Option<bool>,
}

/// The artifact that the agent hands in: a commit's message and files, or a reason to skip it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    #[serde(rename = "type")]
    kind: String,
    reason: String,
    subject: String,
    body: Option<String>,
    body_summary: Option<String>,
    body_details: Option<String>,
    body_footer: Option<String>,
    /// The only files to commit. If it is empty, all are.
    files: Vec<String>,
    excluded_files: Vec<Excluded>,
}

#[derive(Deserialize)]
struct Excluded {
    path: String,
}

impl Request {
    /// Makes a request whose subject is the task's first line.
    fn for_task(task: &str) -> Self {
        let line = task
            .trim_start_matches(['#', ' ', '\n'])
            .lines()
            .next()
            .unwrap_or_default();
        Self {
            subject: line.chars().take(72).collect(),
            ..Self::default()
        }
    }

    fn message(&self) -> String {
        let parts = [
            &self.body,
            &self.body_summary,
            &self.body_details,
            &self.body_footer,
        ];
        let paragraphs = std::iter::once(&self.subject).chain(parts.into_iter().flatten());
        paragraphs
            .map(|text| text.trim())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// Whether the request leaves a changed file out of the commit.
    fn leaves_out(&self, path: &str) -> bool {
        let covers = |named: &str| {
            let named = named.trim_start_matches("./").trim_end_matches('/');
            path.strip_prefix(named)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.excluded_files.iter().any(|file| covers(&file.path))
            || !(self.files.is_empty() || self.files.iter().any(|file| covers(file)))
    }
}

struct Commit;

impl Policy for Commit {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        let changed = uncommitted(phase);
        if changed.is_empty() {
            // The agent may have committed by itself, and that needs accepting too.
            if phase.check_failures().is_none()
                && let CommitResult::Committed(_) = phase.commit("")
            {
                return Ok(Outcome::success("kept the agent's commits"));
            }
            return Ok(Outcome::decided("skipped", "nothing to commit"));
        }
        let template = settings
            .prompt_template
            .as_deref()
            .unwrap_or("commit_message.jinja");
        phase.ask(template, &json!({ "changed_files": changed }))?;
        loop {
            let is_excused = settings.artifact_required == Some(false)
                && matches!(phase.collect_artifact(), Submission::Missing(_));
            let request = if is_excused {
                Request::for_task(&run.task())
            } else {
                phase.require_artifact()?
            };
            if request.kind == "skip" {
                let remark = format!("The agent chose not to commit: {}", request.reason);
                phase.report(ReceiptSection::Review, &remark);
                return Ok(Outcome::decided("skipped", request.reason));
            }
            match commit(phase, &request) {
                CommitResult::Committed(_) => return Ok(Outcome::success(request.subject)),
                CommitResult::NothingToCommit => {
                    return Ok(Outcome::decided("skipped", "nothing to commit"));
                }
                CommitResult::Refused(reason) => phase.refuse(&reason)?,
            };
        }
    }
}

fn uncommitted(phase: &Phase) -> Vec<String> {
    phase
        .run()
        .changes(Since::LastCommit)
        .into_iter()
        .map(|file| file.path)
        .collect()
}

/// Runs the checks and commits. Files that are left out are shelved meanwhile, so that the commit
/// is known to pass without them.
fn commit(phase: &Phase, request: &Request) -> CommitResult {
    let (left_out, included): (Vec<_>, Vec<_>) = uncommitted(phase)
        .into_iter()
        .partition(|path| request.leaves_out(path));
    if included.is_empty() && !left_out.is_empty() {
        return CommitResult::Refused(format!(
            "`files` and `excluded_files` leave nothing to commit. The changed files are: {}.",
            left_out.join(", ")
        ));
    }
    let shelf = phase.shelve(&left_out, "left out of the commit, and put back after it");
    let result = match phase.check_failures() {
        Some(failures) if shelf.is_some() => CommitResult::Refused(format!(
            "The checks fail without the files that you left out.\n\n{failures}"
        )),
        Some(failures) => CommitResult::Refused(failures),
        None => phase.commit(&request.message()),
    };
    if let Some(shelf) = shelf {
        phase.unshelve(&shelf);
    }
    result
}

export_policy!(Commit);
