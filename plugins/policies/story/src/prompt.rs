//! A story's prompt: the template with its placeholders filled, and then what the run knows.

use std::collections::BTreeMap;

use ralph_plugin_sdk::{Phase, Run, WorkItem};
use serde::Deserialize;

use crate::Settings;

/// What the tracker and the engine say of the story.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    status: String,
    depends_on: Vec<String>,
    description: Option<String>,
    criteria: Vec<String>,
    extra: Vec<String>,
    file: Option<String>,
    backlog: String,
    /// What the backlog says of the whole project.
    context: Vec<String>,
    /// The paths of the documents that belong to the backlog, such as a spec.
    documents: Vec<String>,
}

/// Builds the prompt for one iteration at `story`.
pub(crate) fn build(phase: &Phase, run: &Run, story: &WorkItem, settings: &Settings) -> String {
    let details: Details = serde_json::from_str(&story.details).unwrap_or_default();
    let iteration = run.counter("iteration") + 1;
    let mut values = settings.placeholders.clone();
    // In a worktree, the agent is to use that one's files.
    let root = values.get("REPO_ROOT").cloned().unwrap_or_default();
    let folder = run.folder();
    if let Some(path) = values.get_mut("AGENTS_PATH") {
        *path = path
            .strip_prefix(&format!("{root}/"))
            .map_or(path.clone(), |it| format!("{folder}/{it}"));
    }
    let log = format!(
        "{}/run-{}-iter-{iteration}",
        values.get("RUNS_DIR").map_or("", String::as_str),
        run.id()
    );
    for (name, value) in [
        ("REPO_ROOT", folder),
        ("PRD_PATH", details.backlog.clone()),
        ("RUN_ID", run.id()),
        ("ITERATION", iteration.to_string()),
        ("RUN_LOG_PATH", format!("{log}.log")),
        ("RUN_META_PATH", format!("{log}.md")),
        ("STORY_ID", story.id.clone()),
        ("STORY_TITLE", story.title.clone()),
        ("STORY_BLOCK", block(story, &details)),
    ] {
        values.insert(name.to_owned(), value);
    }

    let mut prompt = fill(&settings.template, &values).trim_end().to_owned();
    for (heading, tag, text) in [
        (
            "What the backlog has decided",
            "decided",
            details.context.join("\n"),
        ),
        (
            "Documents to read first",
            "documents",
            details
                .documents
                .iter()
                .map(|path| format!("- {path}\n"))
                .collect(),
        ),
        (
            "The story's own file",
            "story-file",
            details.file.unwrap_or_default(),
        ),
        ("Checks that fail now", "checks", failing_checks(phase)),
        (
            "This story's last iteration",
            "feedback",
            run.feedback().unwrap_or_default(),
        ),
        ("Guardrails", "guardrails", phase.read_note("guardrails")),
        ("Progress so far", "progress", phase.read_note("progress")),
        ("Recent errors", "errors", phase.read_note("errors")),
    ] {
        // A note that is only its headings has nothing to say.
        if text
            .lines()
            .any(|line| !line.trim().is_empty() && !line.starts_with('#'))
        {
            prompt += &format!("\n\n# {heading}\n\n<{tag}>\n{}\n</{tag}>", text.trim());
        }
    }
    // These parts are added here, so that a project's own template has them too.
    let commits = values.get("NO_COMMIT").is_none_or(|it| it != "true");
    let proposal = commits.then_some("propose_commit.jinja");
    for template in proposal.into_iter().chain(["way_out.jinja"]) {
        if let Ok(part) = phase.render(template, "{}") {
            prompt += &format!("\n\n{}", part.trim_end());
        }
    }
    prompt + "\n"
}

fn failing_checks(phase: &Phase) -> String {
    phase.render("failing.jinja", "{}").unwrap_or_default()
}

/// Formats a story for the placeholder `STORY_BLOCK`.
fn block(story: &WorkItem, details: &Details) -> String {
    let depends_on = if details.depends_on.is_empty() {
        "None".to_owned()
    } else {
        details.depends_on.join(", ")
    };
    let description = details
        .description
        .as_deref()
        .filter(|it| !it.is_empty())
        .unwrap_or("(none)");
    let criteria = if details.criteria.is_empty() {
        "- (none)".to_owned()
    } else {
        format!("- [ ] {}", details.criteria.join("\n- [ ] "))
    };
    let extra: String = details
        .extra
        .iter()
        .map(|line| format!("\n\n{line}"))
        .collect();
    format!(
        "### {}: {}\nStatus: {}\nDepends on: {depends_on}\n\nDescription:\n{description}\n\n\
         Acceptance Criteria:\n{criteria}{extra}",
        story.id, story.title, details.status,
    )
}

/// Fills a template's placeholders in one pass, so that braces in a value stay text. An unknown
/// placeholder stays as it is.
fn fill(template: &str, values: &BTreeMap<String, String>) -> String {
    let mut pieces = template.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_once("}}")
            .and_then(|(name, rest)| Some((values.get(name)?, rest)))
        {
            Some((value, rest)) => filled.extend([value, rest]),
            None => filled.extend(["{{", piece]),
        }
    }
    filled
}
