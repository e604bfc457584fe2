//! The workflow of a story build.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ralph_model::text::count;
use ralph_model::{
    Agent, Backlog, BacklogOrigin, BacklogSpec, Chain, Check, Committer, Diagnostic, Eligibility,
    Phase, Race, Repeat, WorkPhase, Workflow,
};
use serde_json::json;

use super::builder::{Builder, Purpose};
use super::iteration::{self, IterationSettings};
use super::review;
use crate::agents::drains::{DEVELOPMENT, limits_retries};
use crate::flags::StoryFlags;
use crate::pipeline::Graph;
use crate::retries::Retries;
use crate::settings::{SCRIPT_ADAPTER, Settings};
use crate::{contracts, gates};

/// The most tries at one story that can be made side by side.
pub const ATTEMPTS_LIMIT: u32 = 16;
/// The policy that builds a story.
const STORY_POLICY: &str = "story";
/// The policy that reviews a story, and can also choose among several tries.
const REVIEW_POLICY: &str = "story-review";

/// What a story build needs to know that the TOML files do not say.
#[derive(Debug, Default)]
pub struct StoryOptions {
    /// The command's flags, with `no_commit` also set if a file asks for it.
    pub flags: StoryFlags,
    /// Where the backlog is, and which plugin reads it.
    pub origin: BacklogOrigin,
    /// The stories that may be taken besides the open ones.
    pub eligibility: Eligibility,
    /// The number of failed iterations after which a story is blocked.
    pub max_failures: u32,
    /// The most iterations, where the flags give no number.
    pub max_iterations: Option<u32>,
    /// The directory that keeps a damaged backlog, when its last good copy is put back.
    pub rejected_dir: PathBuf,
    /// The prompt, with placeholders such as `{{NAME}}`.
    pub template: String,
    /// The placeholders' values, by name. `NO_COMMIT` and `QUALITY_GATES` are added to them.
    pub placeholders: BTreeMap<String, String>,
    /// Retries that override the chain's.
    pub retries: Retries,
}

/// Returns the chain of the story commands that run no graph.
pub(crate) fn chain(builder: &mut Builder, retries: Retries) -> Result<Chain, Diagnostic> {
    let mut chain = builder
        .chains(Purpose::Run)
        .build(DEVELOPMENT, Retries::default())?;
    if !limits_retries(builder.settings, DEVELOPMENT) {
        // The bundled `story.toml` has the same number.
        chain.max_retries = 2;
    }
    retries.apply(&mut chain);
    Ok(chain)
}

/// Compiles `story.toml`, and adds the backlog, its gates, the review and any race.
pub(crate) fn build(
    mut builder: Builder,
    options: StoryOptions,
    backlog: &Backlog,
) -> Result<Workflow, Diagnostic> {
    let settings = builder.settings;
    let flags = &options.flags;
    let mut commands = Vec::new();
    let mut prose_gates = Vec::new();
    for gate in &backlog.quality_gates {
        match gates::command(gate, |program| builder.inventory.has_program(program)) {
            Some(command) => commands.push(command.to_owned()),
            None => prose_gates.push(gate.clone()),
        }
    }
    let checks = builder.checks(&commands)?;
    let mut placeholders = options.placeholders;
    placeholders.insert("NO_COMMIT".to_owned(), flags.no_commit.to_string());
    placeholders.insert(
        "QUALITY_GATES".to_owned(),
        list_gates(&checks, &prose_gates),
    );

    // Parallel workers need commits, so the setting gives way where the flag would be refused.
    let configured_jobs = settings.general.jobs.filter(|_| !flags.no_commit);
    let jobs = settings
        .flags
        .limits
        .jobs
        .or(configured_jobs.map(|it| it.0));
    let spec = BacklogSpec {
        origin: options.origin,
        eligibility: options.eligibility,
        max_failures: options.max_failures,
        rejected_dir: options.rejected_dir,
        jobs: jobs.unwrap_or(1),
        tries_new_tests: settings.general.try_new_tests.unwrap_or(true),
        race: None,
    };
    let cap = flags.iterations.or(options.max_iterations);
    let iterations = IterationSettings {
        graph: Graph::Story,
        repeat: Repeat {
            cap_is_goal: flags.iterations.is_some(),
            backlog: Some(spec),
            ..iteration::repeat(settings)
        },
        max_iterations: cap.map_or(u32::MAX, |cap| cap.saturating_add(flags.done_before)),
        policy: STORY_POLICY,
        policy_settings: json!({ "template": options.template, "placeholders": placeholders }),
        retries: options.retries,
    };
    let mut workflow = iterations.build(&mut builder, describe(backlog))?;
    workflow.checks = checks;
    workflow.unchecked_gates = prose_gates;
    if !flags.no_commit {
        workflow.committer = Committer::Ralph;
    }
    for phase in workflow.phases.values_mut() {
        if let Phase::Work(work) = phase
            && work.policy.name == STORY_POLICY
        {
            let only_scripts = work
                .chain
                .agents
                .iter()
                .all(|it| is_plain_script(settings, it));
            work.policy.settings["change_is_claim"] = json!(only_scripts);
        }
    }
    if review::is_on_for_stories(&workflow, settings) {
        review::configure(&mut workflow, settings);
    } else {
        review::remove(&mut workflow);
    }
    let race = race(&workflow, settings, flags)?;
    if let Some(spec) = workflow.backlog_mut() {
        spec.race = race;
    }
    Ok(workflow)
}

/// Returns the line that stands for the run's task.
fn describe(backlog: &Backlog) -> String {
    let stories = count(backlog.unfinished().count(), "story");
    match backlog.title.as_str() {
        "" => format!("The backlog: {stories} to do"),
        title => format!("{title}: {stories} to do"),
    }
}

/// Returns the gates as a Markdown list.
fn list_gates(checks: &[Check], prose: &[String]) -> String {
    let mut gates = Vec::from_iter(checks.iter().map(Check::shown_command));
    gates.extend(prose.iter().map(String::as_str));
    if gates.is_empty() {
        gates.push("(none)");
    }
    format!("- {}", gates.join("\n- "))
}

/// Whether the agent is a user's script, which may not know the completion signal.
fn is_plain_script(settings: &Settings, agent: &Agent) -> bool {
    let entry = settings.agents.get(&agent.name);
    agent.adapter == SCRIPT_ADAPTER && entry.is_none_or(|it| it.shell_line.is_none())
}

/// Returns the race of several tries at each story, if a flag or a setting asks for one. The
/// setting counts only in a run that commits.
fn race(
    workflow: &Workflow,
    settings: &Settings,
    flags: &StoryFlags,
) -> Result<Option<Race>, Diagnostic> {
    let configured = settings.general.attempts.filter(|_| !flags.no_commit);
    let attempts = flags.attempts.or(configured.map(u32::from)).unwrap_or(1);
    if attempts > ATTEMPTS_LIMIT || (flags.after_failure && attempts == 1) {
        let message = format!(
            "a race needs from 2 to {ATTEMPTS_LIMIT} tries at a story, \
             and this one would have {attempts}"
        );
        let hint = "Give such a number with `--attempts N`.";
        return Err(Diagnostic::new(message, hint));
    }
    let reviewer = review::phase(workflow).filter(|it| it.policy.name == REVIEW_POLICY);
    let chooser = reviewer.map(|work| WorkPhase {
        artifact: Some(contracts::built_in("story_choice")),
        ..work.clone()
    });
    Ok((attempts > 1).then_some(Race {
        attempts,
        is_after_failure: flags.after_failure || settings.general.attempts_after_failure,
        chooser: chooser.map(Box::new),
    }))
}
