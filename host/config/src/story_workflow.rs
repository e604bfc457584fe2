//! The workflow of a story build.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::text::count;
use ralph_model::{
    Agent, Backlog, BacklogSpec, Check, Committer, Diagnostic, Note, Phase, Repeat, Workflow,
};
use serde_json::json;

use crate::agents::SCRIPT_ADAPTER;
use crate::pipeline::{CYCLE_BUDGET, Graph, IterationSettings};
use crate::{
    Configuration, Inventory, PROJECT_CHOICE_FILE, StoryFlags, StoryPaths, StorySettings,
    agent_choice, gates, review,
};

const POLICY: &str = "story";

/// How much of each note goes into a prompt, in bytes.
const PROGRESS_LIMIT: u64 = 12 << 10;
const GUARDRAILS_LIMIT: u64 = 8 << 10;
const ERRORS_LIMIT: u64 = 2 << 10;

impl Configuration {
    /// `ralph` is the shell word that starts this program.
    pub fn story_workflow(
        &mut self,
        story: &StorySettings,
        flags: &StoryFlags,
        (prd, tracker, backlog): (&Path, &str, &Backlog),
        ralph: &str,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let paths = story.paths(flags)?;
        let no_commit = flags.no_commit || story.switch("NO_COMMIT")?;
        agent_choice::apply(
            &self.project,
            &mut self.settings,
            story,
            &["AGENT_CMD"],
            &inventory.adapters(),
        )?;

        let command = |gate| gates::command(gate, |program| inventory.has_program(program));
        let gates = || backlog.quality_gates.iter().map(String::as_str);
        let commands: Vec<_> = gates().filter_map(command).map(String::from).collect();
        let checks = self.checks(&commands)?;
        let unchecked_gates: Vec<_> = gates()
            .filter(|it| command(it).is_none())
            .map(String::from)
            .collect();

        let mut placeholders = placeholders(story, &paths, ralph);
        placeholders.insert("NO_COMMIT".to_owned(), no_commit.to_string());
        placeholders.insert(
            "QUALITY_GATES".to_owned(),
            list_gates(&checks, &unchecked_gates),
        );

        let usual_jobs = self
            .settings
            .general
            .jobs
            .filter(|_| !no_commit)
            .map(|it| it.0);
        let spec = BacklogSpec {
            path: prd.to_owned(),
            tracker: tracker.to_owned(),
            eligibility: story.eligibility(flags)?,
            max_failures: story.number("MAX_STORY_FAILURES")?.unwrap_or(3),
            rejected_dir: paths.scratch.clone(),
            jobs: self.settings.flags.limits.jobs.or(usual_jobs).unwrap_or(1),
            tries_new_tests: self.settings.general.try_new_tests.unwrap_or(true),
            race: None,
        };
        let cap = flags
            .iterations
            .or(story.number("MAX_ITERATIONS")?.filter(|it| *it > 0));
        let settings = IterationSettings {
            repeat: Repeat {
                counter: CYCLE_BUDGET.to_owned(),
                cap_is_goal: flags.iterations.is_some(),
                pause_ms: 0,
                max_idle_iterations: self.settings.max_idle_iterations(),
                max_same_failures: self.settings.max_same_failures(),
                last_terminal: None,
                backlog: Some(spec),
            },
            max_iterations: cap.map_or(u32::MAX, |cap| cap.saturating_add(flags.done_before)),
            policy: POLICY,
            policy_settings: json!({ "template": story.template()?, "placeholders": placeholders }),
            max_retries: story.max_retries()?,
            retry_delay_ms: story.retry_delay_ms()?,
        };
        let title = if backlog.title.is_empty() {
            "The backlog"
        } else {
            &backlog.title
        };
        let task = format!(
            "{title}: {} to do",
            count(backlog.unfinished().count(), "story")
        );

        let mut workflow = self.iteration_workflow(Graph::Story, task, settings, inventory)?;
        for phase in workflow.phases.values_mut() {
            if let Phase::Work(work) = phase
                && work.policy.name == POLICY
            {
                let only_scripts = work.chain.agents.iter().all(|it| self.is_plain_script(it));
                work.policy.settings["change_is_claim"] = json!(only_scripts);
            }
        }
        workflow.unchecked_gates = unchecked_gates;
        let is_reviewed = review::is_on_for_stories(&self.settings, &workflow);
        review::apply(&mut workflow, is_reviewed, &self.settings);
        let race = review::race(&workflow, &self.settings, flags, !no_commit)?;
        workflow
            .backlog_mut()
            .into_iter()
            .for_each(|spec| spec.race.clone_from(&race));
        workflow.config_files.push(story.template_path());
        workflow.own_files.extend([
            paths.runs.clone(),
            paths.scratch.clone(),
            PROJECT_CHOICE_FILE.into(),
        ]);
        Ok(Workflow {
            checks,
            committer: if no_commit {
                Committer::Nobody
            } else {
                Committer::Ralph
            },
            notes: notes(&paths),
            env: paths.env(),
            ..workflow
        })
    }

    /// Whether the agent is a user's script, which may not know the completion signal.
    fn is_plain_script(&self, agent: &Agent) -> bool {
        let entry = self.settings.agents.get(&agent.name);
        agent.adapter == SCRIPT_ADAPTER && entry.is_none_or(|it| it.shell_line.is_none())
    }
}

/// The prompt's placeholders for paths and commands.
fn placeholders(
    story: &StorySettings,
    paths: &StoryPaths,
    ralph: &str,
) -> BTreeMap<String, String> {
    let mut placeholders = paths.env();
    for (name, default) in [
        ("AGENTS_PATH", "AGENTS.md"),
        ("GUARDRAILS_REF", ".agents/ralph/references/GUARDRAILS.md"),
        (
            "CONTEXT_REF",
            ".agents/ralph/references/CONTEXT_ENGINEERING.md",
        ),
    ] {
        placeholders.insert(
            name.to_owned(),
            story.path(name, default).display().to_string(),
        );
    }
    let activity = story
        .variables
        .get("ACTIVITY_CMD")
        .unwrap_or_else(|| format!("{ralph} log"));
    placeholders.insert("ACTIVITY_CMD".to_owned(), activity);
    placeholders.insert("REPO_ROOT".to_owned(), story.root.display().to_string());
    placeholders
}

/// The gates as a Markdown list.
fn list_gates(checks: &[Check], unchecked: &[String]) -> String {
    let gates = checks
        .iter()
        .map(Check::shown_command)
        .chain(unchecked.iter().map(String::as_str));
    let lines: Vec<_> = gates.map(|it| format!("- {it}")).collect();
    if lines.is_empty() {
        "- (none)".to_owned()
    } else {
        lines.join("\n")
    }
}

fn notes(paths: &StoryPaths) -> BTreeMap<String, Note> {
    [
        ("progress", &paths.progress, PROGRESS_LIMIT),
        ("guardrails", &paths.guardrails, GUARDRAILS_LIMIT),
        ("errors", &paths.errors, ERRORS_LIMIT),
        ("activity", &paths.activity, 0),
    ]
    .map(|(name, path, prompt_limit)| {
        (
            name.to_owned(),
            Note {
                path: path.clone(),
                prompt_limit,
            },
        )
    })
    .into()
}
