//! The graphs of stories and loops, and their overlays.

use ralph_config::{Retries, StoryOptions};
use ralph_model::{Phase, WorkPhase};
use serde_json::{Value, json};

use crate::scratch::{Scratch, assert_has, work};

const STORY: &str = ".agent/story.toml";
const LOOP: &str = ".agent/loop.toml";
const REVIEW: &str = r#"
[phases.story.transitions]
on_success = "review"

[phases.review]
role = "review"
drain = "review"
issues_outcome = "has_issues"
prompt_template = "strict.jinja"
transitions = { on_success = "complete", on_loopback = "story" }
"#;

fn routes(work: &WorkPhase) -> Vec<String> {
    work.edges
        .iter()
        .map(|it| format!("{} -> {}", it.label, it.target))
        .collect()
}

fn recovery(work: &WorkPhase) -> &Value {
    &work.routers.last().unwrap().settings
}

#[test]
fn the_bundled_story_is_one_phase_with_no_artifact() {
    let mut scratch = Scratch::new();
    let workflow = scratch.story_workflow().unwrap();
    let story = work(&workflow, "story");
    assert_eq!(workflow.entry, "story");
    assert_eq!(
        routes(story),
        ["success -> complete", "failure -> failed_terminal"]
    );
    assert!(story.edges.iter().all(|it| it.steps.is_empty()));
    assert!(story.may_edit && story.artifact.is_none() && story.role.is_none());
    assert_eq!(story.chain.max_retries, 2);
    assert_eq!(story.policy.settings["change_is_claim"], true);
    assert_eq!(*recovery(story), json!({ "on_outage": "wait" }));
    assert_eq!(workflow.counters["iteration"].cap, u32::MAX);
    assert_eq!(workflow.repeat.unwrap().last_terminal, None);
    assert_eq!(scratch.warnings, [""; 0]);
}

#[test]
fn the_bundled_loop_ends_only_at_complete() {
    let mut scratch = Scratch::new();
    let workflow = scratch.loop_workflow().unwrap();
    let phase = work(&workflow, "loop");
    assert_eq!(
        routes(phase),
        [
            "success -> iteration_done",
            "decision:complete -> complete",
            "failure -> failed_terminal"
        ]
    );
    assert!(
        phase
            .edges
            .iter()
            .all(|it| it.steps.is_empty() && !it.is_idle)
    );
    assert_eq!(workflow.phases["iteration_done"], Phase::Success);
    assert_eq!(
        phase.policy.settings,
        json!({
            "done_before": 2,
            "max_iterations": 7,
            "memory_path": "memory.md",
            "commits": false,
        })
    );
    assert_eq!(
        *recovery(phase),
        json!({ "on_outage": "wait", "skip_plain_retries": true })
    );
    assert_eq!(phase.chain.max_retries, 3);
    assert_eq!(workflow.counters["iteration"].cap, 5);
    assert_eq!(
        workflow.repeat.unwrap().last_terminal.as_deref(),
        Some("complete")
    );
    assert_eq!(scratch.warnings, [""; 0]);
}

#[test]
fn what_is_only_for_the_pipeline_does_not_touch_a_bundled_graph() {
    let mut scratch = Scratch::new();
    scratch.write(".agent/pipeline.toml", "not TOML");
    scratch.write(".agent/artifacts.toml", "not TOML");
    scratch.settings(
        "forbid_sibling_drain_inference = true\ngeneral.developer_iters = 1\n\
         agent_chains.other = 'nobody'\nagent_drains.planning = 'other'",
    );
    assert_eq!(
        scratch.story_workflow().unwrap().counters["iteration"].cap,
        u32::MAX
    );
    assert_eq!(scratch.warnings, [""; 0]);
    assert_eq!(
        scratch.loop_workflow().unwrap().counters["iteration"].cap,
        5
    );
}

#[test]
fn the_nearest_limit_on_retries_counts_and_an_outage_then_stops_the_run() {
    let mut scratch = Scratch::new();
    let check = |scratch: &mut Scratch, max, expected| {
        let options = StoryOptions {
            retries: Retries::new(max, None),
            ..StoryOptions::default()
        };
        let workflow = scratch.story_workflow_with(options).unwrap();
        assert_eq!(work(&workflow, "story").chain.max_retries, expected);
        assert_eq!(recovery(work(&workflow, "story"))["on_outage"], "stop");
    };
    scratch.settings("general.max_retries = 9");
    check(&mut scratch, None, 9);
    check(&mut scratch, Some(5), 5);
    scratch.write(STORY, "phases.story.retry_policy.max_retries = 1");
    check(&mut scratch, Some(5), 1);
}

#[test]
fn an_overlay_adds_a_review_with_its_own_artifact_chain_and_template() {
    let mut scratch = Scratch::new();
    scratch.write(STORY, REVIEW);
    scratch.write(".agent/prompts/strict.jinja", "Be strict.");
    scratch.write(
        ".agent/artifacts.toml",
        "[artifacts.review_output]\nmarkdown_summary_path = 'REVIEW.md'",
    );
    scratch.settings(
        "agents.critic = { plugin = 'custom', cmd = 'critic' }\nagent_chains.review = 'critic'",
    );
    scratch.machine.0.push("critic");
    scratch.trust();
    let workflow = scratch.story_workflow().unwrap();
    let story = work(&workflow, "story");
    assert_eq!(routes(story)[0], "success -> review");
    assert_eq!(story.chain.agents[0].name, "custom");
    assert!(story.artifact.is_none() && story.policy.settings["template"].is_string());

    let review = work(&workflow, "review");
    assert_eq!(
        routes(review),
        [
            "success -> complete",
            "loopback -> story",
            "failure -> failed_terminal"
        ]
    );
    assert!(!review.may_edit);
    assert_eq!(review.chain.agents[0].name, "critic");
    assert_eq!(
        review.artifact.as_ref().unwrap().handoff_path.as_deref(),
        Some("REVIEW.md")
    );
    assert_eq!(review.policy.settings["prompt_template"], "strict.jinja");
    assert_eq!(workflow.templates["strict.jinja"], "Be strict.");

    let pipeline = scratch.inspect().unwrap().workflow;
    assert!(!pipeline.phases.contains_key("review"));
    assert!(
        !scratch.warnings.concat().contains("no phase"),
        "the story uses them"
    );
}

#[test]
fn an_overlay_puts_a_gate_before_the_end_of_a_loop() {
    let mut scratch = Scratch::new();
    scratch.write(
        LOOP,
        r#"
        phases.loop.decisions.complete.target = "gate"
        [phases.gate]
        role = "verification"
        drain = "gate"
        verification = { kind = "command", command = "make", on_failure_route = "iteration_done" }
        transitions.on_success = "complete"
        "#,
    );
    let workflow = scratch.loop_workflow().unwrap();
    assert_eq!(
        routes(work(&workflow, "loop"))[1],
        "decision:complete -> gate"
    );
    assert_eq!(
        work(&workflow, "gate").gate.as_ref().unwrap().command,
        "make"
    );
    assert_eq!(scratch.warnings, [""; 0]);
}

#[test]
fn a_whole_graph_may_rename_the_phases_but_a_loop_must_name_its_end() {
    let whole = r#"
        entry_phase = "work"
        phases.work.policy = "memory-loop"
        phases.work.drain = "development"
        phases.work.transitions.on_success = "end"
        phases.end = { role = "terminal", terminal_outcome = "success" }
        phases.failed_terminal = { role = "terminal", terminal_outcome = "failure" }
    "#;
    let mut scratch = Scratch::new();
    scratch.write(LOOP, whole);
    assert_has(
        &scratch.loop_workflow().unwrap_err().message,
        "`terminal_phase` names",
    );

    scratch.write(LOOP, format!("terminal_phase = 'end'\n{whole}"));
    let workflow = scratch.loop_workflow().unwrap();
    assert_eq!(work(&workflow, "work").policy.settings["max_iterations"], 7);
    assert_eq!(
        workflow.repeat.unwrap().last_terminal.as_deref(),
        Some("end")
    );
}

#[test]
fn an_error_in_an_overlay_is_reported_with_its_file_and_line() {
    for (text, error) in [
        (
            "phases.story.transitions.on_success = 'reveiw'",
            "names the phase `reveiw`",
        ),
        (
            "budget_counters.iteration.default_max = 3",
            "`iteration` is reserved",
        ),
        ("recovery.failed_route = 'failed'", "cannot be `failed`"),
        ("entry_phase = 3", "`entry_phase` cannot be"),
    ] {
        let mut scratch = Scratch::new();
        scratch.write(STORY, format!("\n{text}"));
        let message = scratch.story_workflow().unwrap_err().message;
        assert_has(&message, error);
        assert_has(&message, ".agent/story.toml:2:");
        let checked = scratch.build(|configuration, machine| configuration.check(machine));
        assert_has(&checked.unwrap_err().message, error);
        scratch.loop_workflow().unwrap();
    }
}

#[test]
fn keys_that_an_iteration_does_not_read_get_a_warning() {
    let mut scratch = Scratch::new();
    scratch.write(".agent/prompts/mine.jinja", "Mine.");
    for (key, value) in [
        ("recovery.cycle_cap", "5"),
        ("phases.loop.settings.memory-loop.commits", "true"),
        ("phases.loop.prompt_template", "'mine.jinja'"),
    ] {
        scratch.write(LOOP, format!("{key} = {value}"));
        scratch.loop_workflow().unwrap();
        assert_has(
            &scratch.warnings.concat(),
            &format!("loop.toml:1: `{key}` has no effect"),
        );
    }
}

#[test]
fn agents_may_not_change_the_overlays() {
    let files = Scratch::new().story_workflow().unwrap().config_files;
    for name in [
        STORY,
        LOOP,
        "ralph-workflow-story.toml",
        "ralph-workflow-loop.toml",
    ] {
        assert!(files.iter().any(|it| it.ends_with(name)), "{name}");
    }
}
