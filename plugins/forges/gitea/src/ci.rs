//! A commit's statuses, and the logs of those that Actions has set.

use ralph_forge_api::github_like::repo_path;
use ralph_forge_api::{Paging, encode, number, text};
use ralph_plugin_sdk::forge::{CiJob, CiState, Result};
use serde_json::Value;

use super::API;

/// What precedes a run and a job in the address of a job's page.
const RUNS: &str = "/actions/runs/";

/// Lists the latest status of each context.
pub(crate) fn jobs(repo: &str, commit: &str) -> Result<Vec<CiJob>> {
    let path = format!("{}/commits/{}/status", repo_path(repo), encode(commit));
    let statuses = API.list_at(&path, "/statuses", Paging::UntilEmpty)?;
    Ok(statuses.iter().map(|it| read_status(it, commit)).collect())
}

/// Finds a job's log by its commit and the end of its page's address, which has no id.
pub(crate) fn log(repo: &str, handle: &str) -> Result<Option<String>> {
    let (commit, page) = handle.split_once(' ').unwrap_or_default();
    let page = format!("{RUNS}{page}");
    let actions = format!("{}/actions", repo_path(repo));
    let runs = format!("{actions}/runs?head_sha={}", encode(commit));
    for run in API.list_at(&runs, "/workflow_runs", Paging::UntilEmpty)? {
        let jobs = format!("{actions}/runs/{}/jobs", number(&run["id"]));
        let jobs = API.list_at(&jobs, "/jobs", Paging::UntilEmpty)?;
        if let Some(job) = jobs
            .iter()
            .find(|it| text(&it["html_url"]).ends_with(&page))
        {
            return API.get_log(&format!("{actions}/jobs/{}/logs", number(&job["id"])));
        }
    }
    Ok(None)
}

fn read_status(json: &Value, commit: &str) -> CiJob {
    let url = text(&json["target_url"]);
    CiJob {
        name: text(&json["context"]),
        state: match json["status"].as_str() {
            Some("success" | "skipped" | "warning") => CiState::Passed,
            _ if json["description"] == "Has been cancelled" => CiState::Stopped,
            Some("failure" | "error") => CiState::Failed,
            _ => CiState::Pending,
        },
        summary: text(&json["description"]),
        log: url.split_once(RUNS).map(|(_, it)| format!("{commit} {it}")),
        url: Some(url).filter(|url| !url.is_empty()),
    }
}
