//! The jobs of a request's pipeline, and their logs.

use ralph_forge_api::{encode, items, number, text};
use ralph_plugin_sdk::forge::{CiJob, CiState, Result};
use serde_json::{Value, json};

use super::API;

/// Lists the jobs and the other services' statuses in the pipeline of the request at `path`, if
/// that pipeline is for `commit`.
pub(crate) fn jobs(path: &str, commit: &str) -> Result<Vec<CiJob>> {
    let request = API.get(path)?;
    let pipeline = &request["head_pipeline"];
    if pipeline.is_null() {
        return Ok(Vec::new());
    }
    // A fork's pipeline may run in the fork.
    let project = number(&pipeline["project_id"]);
    let tested = encode(&text(&pipeline["sha"]));
    let tested = format!("/projects/{project}/repository/commits/{tested}");
    // A pipeline for the merged result runs on a commit that has the head as a parent.
    let is_merged_result = text(&pipeline["ref"]).starts_with("refs/merge-requests/");
    let is_for_commit = pipeline["sha"] == commit
        || (is_merged_result && items(&API.get(&tested)?["parent_ids"]).contains(&json!(commit)));
    if !is_for_commit {
        return Ok(Vec::new());
    }
    let id = number(&pipeline["id"]);
    let statuses = API.list(&format!("{tested}/statuses?pipeline_id={id}"))?;
    let mut jobs = Vec::from_iter(statuses.iter().map(|it| read_job(it, project)));
    // A pipeline can fail with no job, as when its file is not valid.
    let whole = state(pipeline);
    if whole != CiState::Passed && jobs.iter().all(|job| job.state == CiState::Passed) {
        jobs.push(CiJob {
            name: "pipeline".to_owned(),
            state: whole,
            summary: text(&pipeline["yaml_errors"]),
            url: pipeline["web_url"].as_str().map(String::from),
            log: None,
        });
    }
    Ok(jobs)
}

/// Reads a log by its project's id and its job's.
pub(crate) fn log(handle: &str) -> Result<Option<String>> {
    let (project, job) = handle.split_once(' ').unwrap_or_default();
    API.get_log(&format!(
        "/projects/{}/jobs/{}/trace",
        encode(project),
        encode(job)
    ))
}

fn read_job(json: &Value, project: u64) -> CiJob {
    CiJob {
        name: text(&json["name"]),
        state: state(json),
        summary: text(&json["description"]),
        url: json["target_url"].as_str().map(String::from),
        log: Some(format!("{project} {}", json["id"])),
    }
}

fn state(json: &Value) -> CiState {
    match json["status"].as_str() {
        Some("success" | "skipped") => CiState::Passed,
        Some("failed" | "canceled" | "manual") if json["allow_failure"] == true => CiState::Passed,
        Some("failed") => CiState::Failed,
        Some("canceled" | "canceling" | "manual") => CiState::Stopped,
        _ => CiState::Pending,
    }
}
