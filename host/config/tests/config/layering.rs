//! Which file or flag counts when several set the same thing.

use ralph_config::{Origin, SETTINGS_FILE};

use crate::pipeline_files::whole;
use crate::scratch::{PIPELINE, Scratch, USER_SETTINGS, agent_ids};

fn cap(scratch: &mut Scratch, counter: &str) -> u32 {
    scratch.inspect().unwrap().workflow.counters[counter].cap
}

fn origin(scratch: &Scratch, key: &str) -> Origin {
    let origins = scratch.read().unwrap().origins().unwrap();
    origins.into_iter().find(|it| it.key == key).unwrap()
}

/// Moves the project to a worktree that is linked to its present directory, as git lays that out.
fn move_to_linked_worktree(scratch: &mut Scratch) {
    scratch.write(".git/worktrees/linked/commondir", "../..\n");
    let git_dir = scratch.project.root.join(".git/worktrees/linked");
    scratch.write("../linked/.git", format!("gitdir: {}\n", git_dir.display()));
    scratch.project.root = scratch.top.join("linked");
}

#[test]
fn flags_beat_the_worktree_which_beats_the_main_checkout_which_beats_the_user() {
    let mut scratch = Scratch::with(
        PIPELINE,
        "loop_counters.commit_cleanup_iteration.default_max = 7",
    );
    let users = "developer_iters = 9\nmax_retries = 9\nmodel = 'users'\nagent = 'claude'";
    scratch.write(USER_SETTINGS, users);
    scratch.settings("[general]\ndeveloper_iters = 8\nmax_retries = 8");
    move_to_linked_worktree(&mut scratch);
    scratch.settings("[general]\ndeveloper_iters = 6");
    assert_eq!(cap(&mut scratch, "iteration"), 6);
    assert_eq!(cap(&mut scratch, "commit_cleanup_iteration"), 7);
    for (key, expected) in [
        (
            "general.developer_iters",
            "6 .agent/ralph-workflow.toml Some(2)",
        ),
        (
            "general.max_retries",
            "8 /project/.agent/ralph-workflow.toml Some(3)",
        ),
        (
            "general.model",
            "\"users\" /user/ralph-workflow.toml Some(3)",
        ),
        ("recovery.cycle_cap", "200 (bundled) None"),
    ] {
        let found = origin(&scratch, key);
        let found = format!("{} {} {:?}", found.value, found.source, found.line);
        assert_eq!(scratch.shorten(&found), expected);
    }

    scratch.flags.cycles = Some(10);
    assert_eq!(cap(&mut scratch, "iteration"), 10);
    scratch.flags.counters.insert("iteration".to_owned(), 3);
    assert_eq!(cap(&mut scratch, "iteration"), 3);
}

#[test]
fn a_webhook_is_hidden_and_is_not_in_force_until_it_is_trusted() {
    let scratch = Scratch::with(SETTINGS_FILE, "notify = 'https://hooks.example/T0/secret'");
    let notify = origin(&scratch, "notify");
    assert_eq!(notify.value, "(hidden)");
    assert_eq!(notify.line, Some(1));
    assert!(!notify.in_force);
    scratch.trust();
    assert!(origin(&scratch, "notify").in_force);
}

#[test]
fn agents_toml_counts_unless_the_settings_have_both_chains_and_drains() {
    let mut scratch = Scratch::with(PIPELINE, whole("", "execution", ""));
    let agents = |scratch: &mut Scratch| agent_ids(&scratch.inspect().unwrap().workflow, "work");
    let routing = "agent_chains.own.agents = ['codex', 'pi']
        agent_drains.job = { chain = 'own', drain_class = 'development' }";
    scratch.write(".agent/agents.toml", routing);
    scratch.settings("agent_chains.own = 'aider'");
    assert_eq!(agents(&mut scratch), ["codex", "pi"]);
    assert_eq!(
        scratch.acceptance(),
        "warning: .agent/ralph-workflow.toml:1: `agent_chains` has no effect: \
         `agents.toml` has the say, unless this file has both chains and drains\n"
    );

    scratch.flags.agents = vec!["claude".to_owned()];
    scratch.flags.developer_model = Some("opus".to_owned());
    assert_eq!(agents(&mut scratch), ["claude/opus"]);

    scratch.flags = Default::default();
    scratch.settings("agent_chains.own = 'aider'\nagent_drains.job = 'own'");
    assert_eq!(agents(&mut scratch), ["aider"]);
    assert_eq!(
        scratch.acceptance(),
        "warning: .agent/agents.toml:1: this file has no effect: \
         `ralph-workflow.toml` has both `agent_chains` and `agent_drains`\n"
    );
}
