//! Each error that a pipeline and the files beside it can have, with its whole message.

use insta::assert_snapshot;

use crate::pipeline_files::{IN_BLOCKS, TERMINALS, phase, routes, whole};
use crate::scratch::{PIPELINE, Scratch, USER_SETTINGS, assert_has, assert_snapshot_file};

const BUDGET: &str = "budget_counters.rounds.default_max = 2";
const COUNTS: &str = "commit_policy.increments_counter = 'rounds'";
const LOOPS: &str = "loop_policy.iteration_state_field = 'tries'";

/// The path and the text of a project's only file.
type Case = (String, String);

fn file(name: &str, text: impl Into<String>) -> Case {
    (format!(".agent/{name}.toml"), text.into())
}

fn pipeline(text: impl Into<String>) -> Case {
    file("pipeline", text)
}

/// Returns [`IN_BLOCKS`] with one change.
fn blocks(old: &str, new: &str) -> String {
    assert_has(IN_BLOCKS, old);
    IN_BLOCKS.replacen(old, new, 1)
}

/// Asserts that each case is refused, with the messages in `snapshots/rejects_AREA.snap`.
fn check(area: &str, cases: &[Case]) {
    let refusals = cases
        .iter()
        .map(|(path, text)| Scratch::with(path, text).refusal());
    let text = Vec::from_iter(refusals).join("\n────────\n\n");
    assert_snapshot_file!(format!("rejects_{area}"), text);
}

#[test]
fn bad_syntax_and_types_are_refused() {
    check(
        "syntax",
        &[
            pipeline("[phases.planning\nrole = 'execution'\nentry = \n"),
            pipeline("[phases.planning]\nskip_invocation = 'yes'\nrouters = 'escalate'"),
            pipeline(
                whole("", "execution", "")
                    .replace("transitions.on_success = 'complete'", "")
                    .replace("drain = 'job'", ""),
            ),
            pipeline(
                "budget_counters.rounds.tracks_budget = false\n\
             phases.planning.workflow_fallback.note = 'x'\n\
             [[post_commit_routes]]\n\
             target = 'complete'",
            ),
            pipeline("phases.planning.role = 'planner'"),
            pipeline(
                "recovery.cycle_cap = 0\n\
             loop_counters.commit_cleanup_iteration.default_max = -1",
            ),
            file("artifacts", "[artifacts.notes]\ndrain = 'notes'"),
        ],
    );
}

#[test]
fn removed_keys_are_refused() {
    check(
        "removed_keys",
        &[
            pipeline("[parallel_execution]\nmax_parallel_workers = 4"),
            pipeline("[phases.development]\nembeds_analysis = true\nrequires_commit = true"),
            pipeline("recovery.terminal_recovery_route = 'failed_terminal'"),
            file(
                "artifacts",
                "artifacts.planning_output.artifact_required = false",
            ),
            pipeline("recovery.failed_route = 'failed'"),
            pipeline("recovery.failed_route = 'phase_failed'"),
            pipeline("recovery.failed_route = 'exit_failure'"),
            pipeline(whole(
                "",
                "verification",
                "verification = { kind = 'make_target', gate_for = 'release' }",
            )),
        ],
    );
}

#[test]
fn bad_blocks_are_refused() {
    check(
        "faulty_blocks",
        &[
            pipeline(blocks("entry_block = 'cycle'\n", "")),
            pipeline(blocks("entry_block = 'cycle'", "entry_block = 'cycles'")),
            pipeline(blocks("['b_planning', ", "['b_planning', 'b_tidy', ")),
            pipeline(blocks(
                "completion_block = 'b_development_final_commit'",
                "completion_block = 'b_development_commit'",
            )),
            pipeline(
                IN_BLOCKS.to_owned()
                    + "[blocks.again]\nkind = 'individual'\nphase_name = 'planning'",
            ),
            pipeline(blocks("['b_planning', ", "['cycle', ")),
            pipeline(blocks("['b_planning', 'b_development_final_commit']", "[]")),
        ],
    );
}

#[test]
fn unknown_targets_are_refused() {
    check(
        "targets",
        &[
            pipeline("entry_phase = 'planing'"),
            pipeline(
                "[phases.development.transitions]\n\
             on_success = 'clean'\n\
             on_failure = 'stop'\n\
             on_loopback = 'developmnet'",
            ),
            pipeline("phases.planning_analysis.decisions.failed.target = 'plan'"),
            pipeline(whole(
                "",
                "review",
                "issues_outcome = 'bad'\n\
             clean_outcome = 'fine'\n\
             bypass_routes.fine = 'finish'",
            )),
            pipeline(whole(BUDGET, "commit", COUNTS) + &routes(["wrok", "complete", "complete"])),
            pipeline("phases.development.workflow_fallback.target = 'rescue'"),
            pipeline(whole(
                "",
                "verification",
                "verification = { kind = 'command', on_failure_route = 'fix' }",
            )),
            pipeline("recovery.failed_route = 'abort'"),
        ],
    );
}

#[test]
fn broken_graphs_are_refused() {
    check(
        "graph",
        &[
            pipeline(whole("", "execution", "") + &phase("island", "execution", "")),
            pipeline(
                whole("", "execution", "transitions.on_failure = 'complete'")
                    .replace("on_success = 'complete'", "on_success = 'work'"),
            ),
            pipeline(
                "phases.planning_analysis.skip_invocation = true\n\
             [phases.planning]\n\
             routers = []\n\
             transitions = { on_success = 'lost', on_finish = 'lost' }\n\
             [phases.lost]\n\
             role = 'terminal'\n\
             terminal_outcome = 'failure'",
            ),
        ],
    );
}

#[test]
fn bad_roles_are_refused() {
    check(
        "roles",
        &[
            pipeline(whole("", "execution", "").replace("role = 'execution'\n", "")),
            pipeline(whole("loop_counters.tries = {}", "execution", LOOPS)),
        ],
    );
}

#[test]
fn bad_terminals_are_refused() {
    check(
        "terminals",
        &[
            pipeline(whole("", "execution", "").replace("terminal_outcome = 'success'\n", "")),
            pipeline(whole("terminal_phase = 'work'", "execution", "")),
            pipeline("phases.complete.parallelization = {}"),
            pipeline("recovery.terminal_failure_phase = 'complete'"),
            pipeline(
                whole(
                    "recovery.failed_route = 'work'",
                    "execution",
                    "transitions.on_failure = 'work'",
                )
                .replace(TERMINALS, TERMINALS.split("[phases.failed").next().unwrap()),
            ),
            pipeline(
                whole("", "execution", "transitions.on_failure = 'phase_failed'")
                    + &phase("phase_failed", "execution", ""),
            ),
            pipeline(
                whole("", "execution", "transitions.on_failure = 'exit_failure'")
                    + &phase("exit_failure", "execution", ""),
            ),
        ],
    );
}

#[test]
fn bad_analyses_are_refused() {
    check(
        "analysis",
        &[
            pipeline(whole("", "analysis", "")),
            pipeline("phases.planning_analysis.loop_policy.iteration_state_field = 'plan_reviews'"),
            pipeline(whole(
                "loop_counters.tries = {}",
                "analysis",
                &format!("{LOOPS}\ndecisions.fine.target = 'complete'"),
            )),
            pipeline("phases.planning_analysis.decisions.abandon.target = 'failed_terminal'"),
            file(
                "artifacts",
                "artifacts.planning_analysis_decision.decision_vocabulary = \
             ['completed', 'request_changes', 'failed', 'abandon']",
            ),
        ],
    );
}

#[test]
fn bad_cleanups_are_refused() {
    check(
        "cleanup",
        &[
            pipeline(whole("", "commit_cleanup", "")),
            pipeline(whole("", "commit_cleanup", LOOPS)),
        ],
    );
}

#[test]
fn bad_reviews_are_refused() {
    check(
        "review",
        &[
            pipeline(whole("", "review", "")),
            pipeline(whole(
                "",
                "review",
                "issues_outcome = 'bad'\nbypass_routes.fine = 'complete'",
            )),
            pipeline(whole(
                "",
                "review",
                "issues_outcome = 'bad'\n\
             clean_outcome = 'clean'\n\
             bypass_routes.fine = 'complete'",
            )),
        ],
    );
}

#[test]
fn bad_commits_are_refused() {
    check(
        "commit",
        &[
            pipeline(whole("", "commit", "")),
            pipeline(whole(
                BUDGET,
                "commit",
                "commit_policy.increments_counter = 'round'",
            )),
            pipeline(whole(
                "loop_counters.tries = {}",
                "commit",
                "commit_policy.loop_resets = ['tries']",
            )),
            pipeline(
                whole(BUDGET, "commit", COUNTS)
                    + routes(["work", "complete", "complete"])
                        .rsplit_once("[[")
                        .unwrap()
                        .0,
            ),
            pipeline(
                whole(BUDGET, "commit", COUNTS)
                    + &routes(["work", "complete", "complete"])
                    + "[[post_commit_routes]]\n\
             target = 'complete'\n\
             when = { phase = 'work', budget_state = 'remaining' }",
            ),
        ],
    );
}

#[test]
fn bad_gates_are_refused() {
    check(
        "verification",
        &[
            pipeline(whole("", "verification", "")),
            pipeline(whole("", "verification", "verification.kind = 'artifact'")),
        ],
    );
}

#[test]
fn bad_limits_are_refused() {
    check(
        "budgets_and_workers",
        &[
            pipeline("budget_counters.iteration.default_max = 0"),
            pipeline(
                "phases.development.parallelization = \
             { max_parallel_workers = 8, max_work_units = 4 }",
            ),
        ],
    );
}

#[test]
fn bad_artifacts_are_refused() {
    check(
        "artifacts",
        &[
            file(
                "artifacts",
                "[artifacts.one]\n\
             drain = 'job'\n\
             artifact_type = 'notes'\n\
             [artifacts.other]\n\
             drain = 'job'\n\
             artifact_type = 'notes'",
            ),
            pipeline(
                "phases.development_commit.artifact_history.enabled = true\n\
             phases.development_final_commit.artifact_history.enabled = false",
            ),
            file(
                "artifacts",
                "artifacts.planning_output.markdown_summary_path = '../PLAN.md'",
            ),
        ],
    );
}

#[test]
fn bad_chains_and_drains_are_refused() {
    check(
        "agents",
        &[
            file(
                "agents",
                "agent_chains.one.agents = ['claude']\n\
             agent_drains.planning.chain = 'two'",
            ),
            file("agents", "agent_chains.one.agents = []"),
            file(
                "agents",
                "agent_chains.one.agents = ['claude']\n\
             agent_drains.planning = { chain = 'one', drain_class = 'thinking' }",
            ),
            file(
                "ralph-workflow",
                "[agent_chains]\nspare = ['codex', 'cladue/opus']",
            ),
        ],
    );
}

#[test]
fn unknown_plugins_are_refused() {
    check(
        "plugins",
        &[pipeline(
            "[phases.development]\n\
             policy = 'executoin'\n\
             routers = ['escalator']\n\
             guards = ['declared']",
        )],
    );
}

#[test]
fn a_failed_run_may_not_count_as_done() {
    let mut scratch = Scratch::with(PIPELINE, "recovery.failed_route = 'complete'");
    assert_snapshot!(scratch.refusal(), @r"
    error: `recovery.failed_route` is `complete`, so a run that fails would count as done
     --> .agent/pipeline.toml:1:25
      |
    1 | recovery.failed_route = 'complete'
      |                         ^^^^^^^^^^
    hint: Name a failure terminal. A phase that may fail gets an `on_failure` of its own.
    ");
}

#[test]
fn a_drain_needs_a_chain_once_any_has_one_and_perhaps_a_class() {
    let mut scratch = Scratch::with(PIPELINE, whole("", "execution", ""));
    scratch.write(USER_SETTINGS, "");
    let chain = "agent_chains.one.agents = ['claude']";
    scratch.write(
        ".agent/agents.toml",
        format!("{chain}\nagent_drains.other.chain = 'one'"),
    );
    assert_snapshot!(scratch.refusal(), @r#"
    error: the drain `job` is not bound to any chain
     --> .agent/pipeline.toml:5:9
      |
    5 | drain = 'job'
      |         ^^^^^
    hint: Add `job = "CHAIN"` under `[agent_drains]`, or set `general.agent` for all such drains.
    "#);

    let strict = "forbid_sibling_drain_inference = true\nagent_drains.job.chain = 'one'";
    scratch.write(".agent/agents.toml", format!("{chain}\n{strict}"));
    assert_snapshot!(scratch.refusal(), @r"
    error: the drain `job` has no `drain_class`
     --> .agent/pipeline.toml:5:9
      |
    5 | drain = 'job'
      |         ^^^^^
    hint: Give `[agent_drains.job]` one, as `forbid_sibling_drain_inference` demands.
    ");
}

#[test]
fn a_counter_on_the_command_line_must_be_a_budget() {
    let mut scratch = Scratch::new();
    scratch.flags.counters.insert("iterations".to_owned(), 2);
    assert_snapshot!(scratch.refusal(), @r"
    error: `--counter` names the budget `iterations`, which does not exist
    hint: Did you mean `iteration`?
    ");
}

#[test]
fn all_errors_are_reported_at_once_and_a_run_gets_the_same() {
    let text = "[phases.planning]\n\
             skip_invocation = 1\n\
             transitions.on_success = 'nowhere'\n\
             [phases.development]\n\
             embeds_analysis = true";
    let mut scratch = Scratch::with(PIPELINE, text);
    scratch.write(".agent/artifacts.toml", "artifacts.extra.drain = 'x'");
    let refusal = scratch.refusal();
    assert_eq!(refusal.matches("error: ").count(), 4, "{refusal}");
    assert_eq!(refusal.matches("hint: ").count(), 4, "{refusal}");
    let run = scratch.pipeline_workflow();
    assert_eq!(scratch.messages(run), refusal);
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let lines = (0..3000).map(|it| format!("phases.p{it}.role = {it}\n"));
    let refusal = Scratch::with(PIPELINE, String::from_iter(lines)).refusal();
    assert_has(&refusal, "There are more faults");
    assert_eq!(refusal.matches("error: ").count(), 50);
}

#[test]
fn errors_in_the_settings_come_with_those_of_the_pipeline() {
    let mut scratch = Scratch::with(
        PIPELINE,
        "phases.planning.transitions.on_success = 'nowhere'",
    );
    scratch.write(".agent/artifacts.toml", "x = [");
    scratch.settings(
        "guards.secret = true\n\
             agent_chains = { one = 5, two = ['mine', 'nobody'] }\n\
             agent_drains = { planning = 'one', development = 'three' }\n\
             agents.mine.cmd = 5\n\
             agents.odd.plugin = 'claud'\n\
             ccs.can_commit = 'x'\n\
             [general]\n\
             agent = 'codx'\n\
             developer_iters = 0\n\
             backoff_multiplier = 0.5\n",
    );
    let refusal = scratch.refusal();
    let checked = scratch.build(|configuration, machine| configuration.check(machine));
    assert_eq!(scratch.messages(checked), refusal);
    let run = scratch.pipeline_workflow();
    assert_eq!(scratch.messages(run), refusal);
    assert_snapshot_file!("settings_and_pipeline", refusal);
}
