//! Each fault that a policy can have, and its message.

use crate::support::policies::{TERMINALS, in_blocks, phase, routes};
use crate::support::{Env, assert_has};

/// Each case is one file of a project that has nothing else. It must be refused.
fn messages(cases: &[(&str, &str)]) -> String {
    let env = Env::new();
    let refuse = |(file, text): &(&str, &str)| {
        env.sh("rm -rf .agent");
        env.write(format!(".agent/{file}.toml"), text);
        env.ralph(["--check-policy"]).exits(2).stderr
    };
    cases
        .iter()
        .map(refuse)
        .collect::<Vec<_>>()
        .join("\n────────\n\n")
}

macro_rules! rejections {
    ($($area:ident: [$($file:literal => $text:expr),+ $(,)?])+) => {$(
        #[test]
        fn $area() {
            let text = messages(&[$(($file, &$text)),+]);
            insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
                insta::assert_snapshot!(concat!("rejects_", stringify!($area)), text);
            });
        }
    )+};
}

/// A whole policy, whose one phase has this role and these further keys.
fn whole(top: &str, role: &str, more: &str) -> String {
    format!(
        "entry_phase = 'work'\n{top}\n{}{TERMINALS}",
        phase("work", role, "job", "complete", more)
    )
}

fn blocks(old: &str, new: &str) -> String {
    assert_has(&in_blocks(), old);
    in_blocks().replacen(old, new, 1)
}

const BUDGET: &str = "budget_counters.rounds.default_max = 2";
const COUNTS: &str = "commit_policy.increments_counter = 'rounds'";
const LOOPS: &str = "loop_policy.iteration_state_field = 'tries'";

rejections! {
    syntax: [
        "pipeline" => "[phases.planning\nrole = 'execution'\nentry = \n",
        "pipeline" => "[phases.planning]\nskip_invocation = 'yes'\nrouters = 'escalate'",
        "pipeline" => whole("", "execution", "").replace("transitions.on_success = 'complete'", "").replace("drain = 'job'", ""),
        "pipeline" => "budget_counters.rounds.tracks_budget = false\nphases.planning.workflow_fallback.note = 'x'\n[[post_commit_routes]]\ntarget = 'complete'",
        "pipeline" => "phases.planning.role = 'planner'",
        "pipeline" => "recovery.cycle_cap = 0\nloop_counters.commit_cleanup_iteration.default_max = -1",
        "artifacts" => "[artifacts.notes]\ndrain = 'notes'",
    ]
    removed_keys: [
        "pipeline" => "[parallel_execution]\nmax_parallel_workers = 4",
        "pipeline" => "[phases.development]\nembeds_analysis = true\nrequires_commit = true",
        "pipeline" => "recovery.terminal_recovery_route = 'failed_terminal'",
        "artifacts" => "artifacts.planning_output.artifact_required = false",
        "pipeline" => "recovery.failed_route = 'failed'",
        "pipeline" => "recovery.failed_route = 'phase_failed'",
        "pipeline" => "recovery.failed_route = 'exit_failure'",
        "pipeline" => whole("", "verification", "verification = { kind = 'make_target', gate_for = 'release' }"),
    ]
    faulty_blocks: [
        "pipeline" => blocks("entry_block = 'cycle'\n", ""),
        "pipeline" => blocks("entry_block = 'cycle'", "entry_block = 'cycles'"),
        "pipeline" => blocks("['b_planning', ", "['b_planning', 'b_tidy', "),
        "pipeline" => blocks("completion_block = 'b_development_final_commit'", "completion_block = 'b_development_commit'"),
        "pipeline" => in_blocks() + "[blocks.again]\nkind = 'individual'\nphase_name = 'planning'",
        "pipeline" => blocks("['b_planning', ", "['cycle', "),
        "pipeline" => blocks("['b_planning', 'b_development_final_commit']", "[]"),
    ]
    targets: [
        "pipeline" => "entry_phase = 'planing'",
        "pipeline" => "[phases.development.transitions]\non_success = 'clean'\non_failure = 'stop'\non_loopback = 'developmnet'",
        "pipeline" => "phases.planning_analysis.decisions.failed.target = 'plan'",
        "pipeline" => whole("", "review", "issues_outcome = 'bad'\nclean_outcome = 'fine'\nbypass_routes.fine = 'finish'"),
        "pipeline" => whole(BUDGET, "commit", COUNTS) + &routes("work", ["wrok", "complete", "complete"]),
        "pipeline" => "phases.development.workflow_fallback.target = 'rescue'",
        "pipeline" => whole("", "verification", "verification = { kind = 'command', on_failure_route = 'fix' }"),
        "pipeline" => "recovery.failed_route = 'abort'",
    ]
    graph: [
        "pipeline" => whole("", "execution", "") + &phase("island", "execution", "job", "complete", ""),
        "pipeline" => whole("", "execution", "transitions.on_failure = 'complete'").replace("on_success = 'complete'", "on_success = 'work'"),
        "pipeline" => "phases.planning_analysis.skip_invocation = true\n[phases.planning]\nrouters = []\ntransitions = { on_success = 'lost', on_finish = 'lost' }\n[phases.lost]\nrole = 'terminal'\nterminal_outcome = 'failure'",
    ]
    roles: [
        "pipeline" => whole("", "execution", "").replace("role = 'execution'\n", ""),
        "pipeline" => whole("loop_counters.tries = {}", "execution", LOOPS),
    ]
    terminals: [
        "pipeline" => whole("", "execution", "").replace("terminal_outcome = 'success'\n", ""),
        "pipeline" => whole("terminal_phase = 'work'", "execution", ""),
        "pipeline" => "phases.complete.parallelization = {}",
        "pipeline" => "recovery.terminal_failure_phase = 'complete'",
        "pipeline" => whole("recovery.failed_route = 'work'", "execution", "transitions.on_failure = 'work'").replace(TERMINALS, TERMINALS.split("[phases.failed").next().unwrap()),
        "pipeline" => whole("", "execution", "transitions.on_failure = 'phase_failed'") + &phase("phase_failed", "execution", "job", "complete", ""),
        "pipeline" => whole("", "execution", "transitions.on_failure = 'exit_failure'") + &phase("exit_failure", "execution", "job", "complete", ""),
    ]
    analysis: [
        "pipeline" => whole("", "analysis", ""),
        "pipeline" => "phases.planning_analysis.loop_policy.iteration_state_field = 'plan_reviews'",
        "pipeline" => whole("loop_counters.tries = {}", "analysis", &format!("{LOOPS}\ndecisions.fine.target = 'complete'")),
        "pipeline" => "phases.planning_analysis.decisions.abandon.target = 'failed_terminal'",
        "artifacts" => "artifacts.planning_analysis_decision.decision_vocabulary = ['completed', 'request_changes', 'failed', 'abandon']",
    ]
    cleanup: [
        "pipeline" => whole("", "commit_cleanup", ""),
        "pipeline" => whole("", "commit_cleanup", LOOPS),
    ]
    review: [
        "pipeline" => whole("", "review", ""),
        "pipeline" => whole("", "review", "issues_outcome = 'bad'\nbypass_routes.fine = 'complete'"),
        "pipeline" => whole("", "review", "issues_outcome = 'bad'\nclean_outcome = 'clean'\nbypass_routes.fine = 'complete'"),
    ]
    commit: [
        "pipeline" => whole("", "commit", ""),
        "pipeline" => whole(BUDGET, "commit", "commit_policy.increments_counter = 'round'"),
        "pipeline" => whole("loop_counters.tries = {}", "commit", "commit_policy.loop_resets = ['tries']"),
        "pipeline" => whole(BUDGET, "commit", COUNTS) + routes("work", ["work", "complete", "complete"]).rsplit_once("[[").unwrap().0,
        "pipeline" => whole(BUDGET, "commit", COUNTS) + &routes("work", ["work", "complete", "complete"]) + "[[post_commit_routes]]\ntarget = 'complete'\nwhen = { phase = 'work', budget_state = 'remaining' }",
    ]
    verification: [
        "pipeline" => whole("", "verification", ""),
        "pipeline" => whole("", "verification", "verification.kind = 'artifact'"),
    ]
    budgets_and_workers: [
        "pipeline" => "budget_counters.iteration.default_max = 0",
        "pipeline" => "phases.development.parallelization = { max_parallel_workers = 8, max_work_units = 4 }",
    ]
    artifacts: [
        "artifacts" => "[artifacts.one]\ndrain = 'job'\nartifact_type = 'notes'\n[artifacts.other]\ndrain = 'job'\nartifact_type = 'notes'",
        "pipeline" => "phases.development_commit.artifact_history.enabled = true\nphases.development_final_commit.artifact_history.enabled = false",
        "artifacts" => "artifacts.planning_output.markdown_summary_path = '../PLAN.md'",
    ]
    agents: [
        "agents" => "agent_chains.one.agents = ['claude']\nagent_drains.planning.chain = 'two'",
        "agents" => "agent_chains.one.agents = []",
        "agents" => "agent_chains.one.agents = ['claude']\nagent_drains.planning = { chain = 'one', drain_class = 'thinking' }",
        "ralph-workflow" => "[agent_chains]\nspare = ['codex', 'cladue/opus']",
    ]
    plugins: [
        "pipeline" => "[phases.development]\npolicy = 'executoin'\nrouters = ['escalator']\nguards = ['declared']",
    ]
}

#[test]
fn a_drain_needs_a_chain_once_any_has_one_and_perhaps_a_class() {
    let env = Env::with_policy(&whole("", "execution", ""));
    env.sh("rm -r ~/.config");
    env.write(
        ".agent/agents.toml",
        "agent_chains.one.agents = ['claude']\nagent_drains.other.chain = 'one'",
    );
    insta::assert_snapshot!(env.ralph(["--check-policy"]).exits(2).stderr, @r#"
    error: the drain `job` is not bound to any chain
     --> .agent/pipeline.toml:5:9
      |
    5 | drain = 'job'
      |         ^^^^^
    hint: Add `job = "CHAIN"` under `[agent_drains]`, or set `general.agent` for all such drains.
    "#);
    env.write(".agent/agents.toml", "forbid_sibling_drain_inference = true\nagent_chains.one.agents = ['claude']\nagent_drains.job.chain = 'one'");
    env.ralph(["--check-policy"])
        .exits(2)
        .complains("the drain `job` has no `drain_class`");
}

#[test]
fn a_counter_on_the_command_line_must_be_a_budget() {
    insta::assert_snapshot!(Env::new().ralph(["--counter", "iterations=2"]).exits(2).stderr, @r#"
    error: `--counter` names the budget `iterations`, which does not exist
    hint: Did you mean `iteration`?
    "#);
}

#[test]
fn all_faults_are_told_at_once_and_a_run_gets_the_same() {
    let env = Env::with_policy(
        "[phases.planning]\nskip_invocation = 1\ntransitions.on_success = 'nowhere'\n[phases.development]\nembeds_analysis = true",
    );
    env.write(".agent/artifacts.toml", "artifacts.extra.drain = 'x'");
    let told = env.ralph(["--check-policy"]).exits(2).stderr;
    assert_eq!(
        (
            told.matches("error: ").count(),
            told.matches("hint: ").count()
        ),
        (4, 4),
        "{told}"
    );
    assert_eq!(env.ralph([]).exits(2).stderr, told);
    assert_eq!(env.note("phases"), "");
}

#[test]
fn a_flood_of_faults_is_cut_short() {
    let env = Env::with_policy(
        &(0..3000)
            .map(|it| format!("phases.p{it}.role = {it}\n"))
            .collect::<String>(),
    );
    let told = env
        .ralph(["--check-policy"])
        .exits(2)
        .complains("There are more faults")
        .stderr;
    assert_eq!(told.matches("error: ").count(), 50);
}

#[test]
fn faults_in_the_settings_come_with_those_of_the_policy() {
    let env = Env::new();
    env.write(".agent/ralph-workflow.toml", "guards.secret = true\nagent_chains = { one = 5, two = ['mine', 'nobody'] }\nagent_drains = { planning = 'one', development = 'three' }\nagents.mine.cmd = 5\nagents.odd.plugin = 'claud'\nccs.can_commit = 'x'\n[general]\nagent = 'codx'\ndeveloper_iters = 0\nbackoff_multiplier = 0.5\n");
    env.write(".agent/artifacts.toml", "x = [");
    env.write(
        ".agent/pipeline.toml",
        "phases.planning.transitions.on_success = 'nowhere'",
    );
    let [policy, config, run] = [&["--check-policy"][..], &["--check-config"], &[]].map(|args| {
        crate::support::Output::of(env.command(crate::support::RALPH).args(args))
            .exits(2)
            .stderr
    });
    assert_eq!([&config, &run], [&policy; 2]);
    insta::assert_snapshot!(policy);
}

#[test]
fn what_nothing_uses_gets_a_warning() {
    let env = Env::new();
    env.write(".agent/ralph-workflow.toml", "ccs.colour = 'red'\nguards.secrets.alow = []\nagents.openrouter.cmd = 'x'\n[general]\nidle_timeout = 60\nagent_max_session_seconds = 30\n[agent_chains]\nspare = 'claude'\nodd = 'claude'\ndevelopment = 'claude'\n[agent_drains]\nother = 'odd'\n");
    env.write(
        ".agent/artifacts.toml",
        "artifacts.spare = { drain = 'nobody', artifact_type = 'notes' }",
    );
    env.write(".agent/pipeline.toml", "phases.planning = { skip_invocation = true, artifact_required = false }\nloop_counters.tries.default_max = 2\nbudget_counters.rounds.default_max = 2\nphases.development.parallelization.post_fanout_verification = true");
    insta::assert_snapshot!(env.ralph(["--check-policy"]).exits(0).stderr);
}
