//! Has an agent pick out scratch files and build output before a commit.

mod keep;

use ralph_plugin_sdk::{
    ChangeKind, Outcome, Phase, Policy, ReceiptSection, Since, Stop, export_policy,
};
use serde::Deserialize;
use serde_json::json;

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    prompt_template: Option<String>,
}

/// The artifact that the agent hands in.
#[derive(Deserialize)]
struct Cleanup {
    /// Whether the agent has looked at everything. If not, the phase is entered again.
    analysis_complete: bool,
    actions: Vec<Action>,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    DeleteFile { path: String },
    AddToGitignore { pattern: String },
    AddToGitExclude { pattern: String },
}

struct CommitCleanup;

impl Policy for CommitCleanup {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        let changes = run.changes(Since::LastCommit).into_iter();
        let added: Vec<_> = changes
            .filter(|file| file.kind == ChangeKind::Added)
            .map(|file| file.path)
            .collect();
        if added.is_empty() {
            return Ok(Outcome::success("no new files to look at"));
        }
        let template = settings
            .prompt_template
            .as_deref()
            .unwrap_or("commit_cleanup.jinja");
        phase.ask(template, &json!({ "new_files": added }))?;
        loop {
            let cleanup: Cleanup = phase.require_artifact()?;
            let declined = apply(phase, &cleanup.actions, &added);
            let done = cleanup.actions.len() - declined.len();
            if done == 0 && !declined.is_empty() {
                phase.refuse(&format!(
                    "None of your actions can be carried out.\n- {}\n\n\
                     Hand in other actions, or none.",
                    declined.join("\n- ")
                ))?;
                continue;
            }
            let summary = match cleanup.actions.len() {
                0 => "nothing to clean up".to_owned(),
                asked => format!("carried out {done} of {asked} actions"),
            };
            return Ok(if cleanup.analysis_complete {
                Outcome::success(summary)
            } else {
                Outcome::decided("loopback", summary)
            });
        }
    }
}

/// Carries out what is safe, and returns a reason for each action that is not.
fn apply(phase: &Phase, actions: &[Action], added: &[String]) -> Vec<String> {
    let keep: Vec<_> = added
        .iter()
        .filter(|path| keep::looks_like_work(path))
        .cloned()
        .collect();
    let mut junk = Vec::new();
    let mut declined = Vec::new();
    for action in actions {
        if let Action::DeleteFile { path } = action {
            let path = path.trim_start_matches("./").to_owned();
            if !added.contains(&path) {
                declined.push(format!("`{path}` is not one of the new files"));
            } else if keep.contains(&path) {
                declined.push(format!(
                    "`{path}` looks like source, a test or documentation"
                ));
            } else {
                junk.push(path);
            }
        }
    }
    // Shelve before adding patterns: a file that git ignores no longer counts as the run's change.
    if let Some(shelf) = phase.shelve(&junk, "scratch files") {
        let remark = format!(
            "Removed as scratch files, to shelf `{shelf}`: {}.",
            junk.join(", ")
        );
        phase.report(ReceiptSection::Review, &remark);
    }
    for action in actions {
        declined.extend(match action {
            Action::DeleteFile { .. } => None,
            Action::AddToGitignore { pattern } => phase.ignore(pattern, true, &keep).err(),
            Action::AddToGitExclude { pattern } => phase.ignore(pattern, false, &keep).err(),
        });
    }
    declined
}

export_policy!(CommitCleanup);
