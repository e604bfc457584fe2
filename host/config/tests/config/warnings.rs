//! The warnings about files that are valid, and still may not do what their author meant.

use ralph_config::{SETTINGS_FILE, WORKFLOWS};

use crate::pipeline_files::TERMINALS;
use crate::scratch::{PIPELINE, Scratch, assert_snapshot_file};

#[test]
fn every_template_is_a_whole_pipeline_without_a_warning() {
    for (name, text) in WORKFLOWS {
        let mut scratch = Scratch::with(PIPELINE, text);
        let sources = scratch.inspect().unwrap().sources;
        assert!(sources.len() == 1 && sources[0].is_whole, "{name}");
        assert_eq!(scratch.shorten(&sources[0].file), PIPELINE);
        assert_eq!(scratch.warnings, [""; 0], "{name}");
    }
}

#[test]
fn what_nothing_uses_gets_a_warning() {
    let mut scratch = Scratch::new();
    scratch.settings(
        "ccs.colour = 'red'\n\
             guards.secrets.alow = []\n\
             agents.openrouter.cmd = 'x'\n\
             [general]\n\
             idle_timeout = 60\n\
             agent_max_session_seconds = 30\n\
             [agent_chains]\n\
             spare = 'claude'\n\
             odd = 'claude'\n\
             development = 'claude'\n\
             [agent_drains]\n\
             other = 'odd'\n",
    );
    scratch.write(
        ".agent/artifacts.toml",
        "artifacts.spare = { drain = 'nobody', artifact_type = 'notes' }",
    );
    scratch.write(
        PIPELINE,
        "phases.planning = { skip_invocation = true, artifact_required = false }\n\
             loop_counters.tries.default_max = 2\n\
             budget_counters.rounds.default_max = 2\n\
             phases.development.parallelization.post_fanout_verification = true",
    );
    assert_snapshot_file!("unused", scratch.acceptance());
}

#[test]
fn no_key_is_without_effect_in_silence() {
    let mut scratch = Scratch::new();
    scratch.write(
        PIPELINE,
        "lifecycle_phases.x.y = 1\n\
             [phases.planning]\n\
             promt_template = 'x'\n\
             issues_outcome = 'x'\n\
             entry_phase = 'x'\n\
             continuation_template = 'absent.jinja'\n\
             settings.escalate.after = 1\n\
             settings.recovery.on_outag = 'fail'\n\
             [phases.development]\n\
             decisions.odd.target = 'complete'\n\
             transitions.on_finish = 'complete'\n\
             [phases.complete]\n\
             checks = 'skip'",
    );
    scratch.settings(
        "[general]\n\
             max_cycles = 3\n\
             agent_cpu_idle_seconds = 1\n\
             workflow.checkpoint_enabled = true\n\
             [cloud]\n\
             [agents.claude]\n\
             yolo_flags = ''\n\
             subagent_capability = true",
    );
    assert_snapshot_file!("no_effect", scratch.acceptance());
}

#[test]
fn slips_that_would_pass_unseen_are_pointed_out() {
    let mut scratch = Scratch::new();
    scratch.write(
        ".agent/agents.toml",
        "agent_chains.a = { agents = ['custom'], max_retrys = 1 }",
    );
    scratch.write(
        ".agent/artifacts.toml",
        "artifacts.planning_output.drain = 'planing'",
    );
    scratch.write(
        PIPELINE,
        "[phases.planning_analysis]\n\
             routers = ['early-finish']\n\
             clear_drains_on_fresh_entry = ['zz']",
    );
    scratch.settings("[general]\ndevloper_iters = 1");
    assert_snapshot_file!("slips", scratch.acceptance());
}

#[test]
fn a_cycle_that_no_counter_bounds_gets_a_warning() {
    let phases = "entry_phase = 'look'
        [phases.look]
        role = 'review'
        drain = 'review'
        issues_outcome = 'bad'
        transitions = { on_success = 'complete', on_loopback = 'mend' }
        [phases.mend]
        role = 'execution'
        drain = 'fix'
        transitions.on_success = 'look'";
    assert_eq!(
        Scratch::with(PIPELINE, format!("{phases}\n{TERMINALS}")).acceptance(),
        "warning: .agent/pipeline.toml:2: no counter bounds the cycle through `look`, `mend`, \
         so only ralph's own cap would stop it\n"
    );
}

#[test]
fn checks_in_a_place_where_they_do_nothing_get_a_warning() {
    assert_eq!(
        Scratch::with("ralph-workflow.toml", "checks = ['false']").acceptance(),
        "warning: `ralph-workflow.toml` has no effect there; \
         move it to `.agent/ralph-workflow.toml`\n"
    );
    assert_eq!(
        Scratch::with(SETTINGS_FILE, "[agents.custom]\nchecks = ['false']").acceptance(),
        "warning: `checks` under `[agents.custom]` declares no check; \
         move it to the top of the file\n"
    );
}
