//! A commit's check runs and statuses.

use ralph_forge_api::github_like::repo_path;
use ralph_forge_api::{Paging, encode, found, number, text};
use ralph_plugin_sdk::forge::{CiJob, CiState, ForgeError, Result};
use serde_json::Value;

use super::API;

/// Lists a commit's check runs, and then its statuses.
pub(crate) fn jobs(repo: &str, commit: &str) -> Result<Vec<CiJob>> {
    let path = format!("{}/commits/{}", repo_path(repo), encode(commit));
    let runs = match list(&format!("{path}/check-runs?filter=latest"), "/check_runs") {
        // A fine-grained token cannot read a private repository's checks, but can read its Actions.
        Err(ForgeError::NotAllowed(_)) => workflow_jobs(repo, commit)?,
        other => other?,
    };
    // A run that was cancelled in favour of a later one stays in the list.
    let is_replaced = |run: &Value| {
        let is_later = |it: &Value| number(&it["id"]) > number(&run["id"]);
        run["conclusion"] == "cancelled"
            && runs
                .iter()
                .any(|it| it["name"] == run["name"] && is_later(it))
    };
    let statuses = found(list(&format!("{path}/status"), "/statuses"))?.unwrap_or_default();
    let runs = runs.iter().filter(|run| !is_replaced(run)).map(read_run);
    Ok(runs.chain(statuses.iter().map(read_status)).collect())
}

/// Lists the jobs of a commit's workflows, which have the fields of check runs.
fn workflow_jobs(repo: &str, commit: &str) -> Result<Vec<Value>> {
    let path = format!("{}/actions/runs", repo_path(repo));
    let mut jobs = Vec::new();
    for run in list(
        &format!("{path}?head_sha={}", encode(commit)),
        "/workflow_runs",
    )? {
        jobs.extend(list(
            &format!("{path}/{}/jobs", number(&run["id"])),
            "/jobs",
        )?);
    }
    Ok(jobs)
}

fn list(path: &str, pointer: &str) -> Result<Vec<Value>> {
    API.list_at(path, pointer, Paging::Linked)
}

fn read_run(json: &Value) -> CiJob {
    let state = match json["conclusion"].as_str() {
        None => CiState::Pending,
        Some("success" | "neutral" | "skipped") => CiState::Passed,
        Some("cancelled" | "stale" | "action_required") => CiState::Stopped,
        Some(_) => CiState::Failed,
    };
    let output = ["title", "summary", "text"].map(|key| text(&json["output"][key]));
    // Only Actions keeps logs, where a job has the id of its check run.
    let app = json["app"]["slug"].as_str();
    let has_log = app.is_none_or(|slug| slug == "github-actions");
    CiJob {
        name: text(&json["name"]),
        state,
        summary: output.join("\n").trim().to_owned(),
        url: json["html_url"].as_str().map(String::from),
        log: has_log.then(|| json["id"].to_string()),
    }
}

fn read_status(json: &Value) -> CiJob {
    CiJob {
        name: text(&json["context"]),
        state: match json["state"].as_str() {
            Some("success") => CiState::Passed,
            Some("failure" | "error") => CiState::Failed,
            _ => CiState::Pending,
        },
        summary: text(&json["description"]),
        url: json["target_url"].as_str().map(String::from),
        log: None,
    }
}
