//! Forms and layers of the files, keys without effect, and ways to look at a policy.

use serde_json::{Value, json};

use crate::support::policies::{TERMINALS, in_blocks, in_phases, phase};
use crate::support::{Env, assert_has, tests_dir};

fn policy(env: &Env) -> Value {
    env.ralph(["--check-policy", "--json"]).exits(0).json()
}

fn cap(policy: &Value, name: &str) -> u64 {
    policy["counters"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap()["cap"]
        .as_u64()
        .unwrap()
}

fn agents(policy: &Value, phase: &str) -> Value {
    policy["phases"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == phase)
        .unwrap()["agents"]
        .clone()
}

#[test]
fn each_form_of_a_whole_policy_runs_to_a_commit() {
    let wrapped = format!(
        "[pipeline]\n{}",
        in_phases()
            .replace("[[post", "[[pipeline.post")
            .replace("[phases", "[pipeline.phases")
    );
    for text in [in_phases(), in_blocks(), wrapped] {
        let env = Env::with_policy(&text);
        assert_eq!(policy(&env)["kind"], "whole");
        env.ralph(["-Q"])
            .exits(0)
            .says("[post_commit_routes.2, by declared]");
        assert_eq!(env.committed(), "hello.txt");
    }
}

#[test]
fn overlays_of_either_form_lie_on_policies_of_either_form() {
    let in_block = "[blocks.b_planning.phase.transitions]\non_success = 'development'";
    let added = "[blocks.developer_iteration]\nchild_blocks = ['planning', 'docs', 'development_final_commit']\n\
        [blocks.development.phase.transitions]\non_success = 'docs'\n[blocks.docs]\nkind = 'individual'\nphase_name = 'docs'\n\
        phase = { role = 'execution', drain = 'docs', transitions.on_success = 'development_commit' }";
    for (users, projects, start) in [
        (in_blocks(), in_block, "planning development "),
        (
            in_blocks(),
            "phases.planning.transitions.on_success = 'development'",
            "planning development ",
        ),
        (
            String::new(),
            added,
            "planning planning_analysis development docs development_commit ",
        ),
    ] {
        let env = Env::with_policy(projects);
        env.write("../home/.config/ralph-workflow-pipeline.toml", users);
        let output = env
            .ralph(["--check-policy"])
            .exits(0)
            .says(".agent/pipeline.toml: an overlay");
        assert_eq!(output.stderr, "");
        let phases = env.ralph(["simulate", "-D2", "--json"]).exits(0).json()["phases"].clone();
        let phases = crate::support::strings(&phases).join(" ");
        assert_eq!(phases.matches(start).count(), 2, "{phases}");
    }
}

#[test]
fn flags_beat_the_worktree_which_beats_the_main_checkout_which_beats_the_user() {
    let mut env = Env::with_policy("loop_counters.commit_cleanup_iteration.default_max = 7");
    env.write(
        "../home/.config/ralph-workflow.toml",
        "developer_iters = 9\nmax_retries = 9\nmodel = 'users'\nagent = 'claude'",
    );
    env.general("developer_iters = 8\nmax_retries = 8");
    env.sh("git worktree add -q ../linked");
    env.project = env.root.join("linked");
    env.general("developer_iters = 6");
    let found = policy(&env);
    assert_eq!(
        (
            cap(&found, "iteration"),
            cap(&found, "commit_cleanup_iteration")
        ),
        (6, 7)
    );
    assert_eq!(
        cap(
            &env.ralph(["--check-policy", "--json", "-T", "--counter", "iteration=3"])
                .json(),
            "iteration"
        ),
        3
    );

    let shown = env.ralph(["config", "show", "--json"]).exits(0).json();
    let origin = |key: &str| {
        let found = shown["settings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["key"] == key)
            .unwrap();
        format!(
            "{} {}:{}",
            found["value"],
            found["source"]
                .as_str()
                .unwrap()
                .replace(env.root.to_str().unwrap(), ""),
            found["line"]
        )
    };
    assert_eq!(
        [
            "general.developer_iters",
            "general.max_retries",
            "general.model",
            "recovery.cycle_cap"
        ]
        .map(origin),
        [
            "6 .agent/ralph-workflow.toml:2",
            "8 /project/.agent/ralph-workflow.toml:3",
            "\"users\" /home/.config/ralph-workflow.toml:3",
            "200 (bundled):null"
        ]
    );
}

#[test]
fn config_show_hides_a_webhook_and_marks_what_awaits_trust() {
    let env = Env::new();
    env.write(
        ".agent/ralph-workflow.toml",
        "notify = 'https://hooks.example/T0/secret'",
    );
    let shown = env
        .ralph(["config", "show"])
        .exits(0)
        .says("ralph-workflow.toml:1; not in force before `ralph trust`")
        .stdout;
    assert!(!shown.contains("T0/secret"));
}

#[test]
fn agents_toml_counts_unless_the_settings_have_both_chains_and_drains() {
    let env = Env::with_policy(&format!(
        "entry_phase = 'work'\n{}{TERMINALS}",
        phase("work", "execution", "job", "complete", "")
    ));
    env.write(".agent/agents.toml", "agent_chains.own.agents = ['codex', 'pi']\nagent_drains.job = { chain = 'own', drain_class = 'development' }");
    env.write(".agent/ralph-workflow.toml", "agent_chains.own = 'aider'");
    env.ralph(["--check-policy"])
        .complains("`agent_chains` has no effect: `agents.toml` has the say");
    assert_eq!(agents(&policy(&env), "work"), json!(["codex", "pi"]));
    assert_eq!(
        agents(
            &env.ralph([
                "--check-policy",
                "--json",
                "-a",
                "claude",
                "--developer-model",
                "opus"
            ])
            .json(),
            "work"
        ),
        json!(["claude/opus"])
    );
    env.write(
        ".agent/ralph-workflow.toml",
        "agent_chains.own = 'aider'\nagent_drains.job = 'own'",
    );
    env.ralph(["--check-policy"])
        .complains("agents.toml:1: this file has no effect");
    assert_eq!(agents(&policy(&env), "work"), json!(["aider"]));
}

#[test]
fn no_key_is_without_effect_in_silence() {
    let env = Env::with_policy(
        "lifecycle_phases.x.y = 1\n[phases.planning]\npromt_template = 'x'\nissues_outcome = 'x'\nentry_phase = 'x'\n\
         continuation_template = 'absent.jinja'\nsettings.escalate.after = 1\nsettings.recovery.on_outag = 'fail'\n\
         [phases.development]\ndecisions.odd.target = 'complete'\ntransitions.on_finish = 'complete'\n[phases.complete]\nchecks = 'skip'",
    );
    env.write(".agent/ralph-workflow.toml", "[general]\nmax_cycles = 3\nagent_cpu_idle_seconds = 1\nworkflow.checkpoint_enabled = true\n[cloud]\n[agents.claude]\nyolo_flags = ''\nsubagent_capability = true");
    insta::assert_snapshot!(env.ralph(["--check-policy"]).exits(0).stderr, @r#"
    warning: .agent/ralph-workflow.toml:3: `general.agent_cpu_idle_seconds` has no effect: ralph's watchdog has no such setting
    warning: .agent/ralph-workflow.toml:2: `general.max_cycles` has no effect: `developer_iters` caps the cycles
    warning: .agent/ralph-workflow.toml:4: `general.workflow.checkpoint_enabled` has no effect: every run can be resumed
    warning: .agent/ralph-workflow.toml:8: `agents.claude.subagent_capability` has no effect: plugin `claude` has no such setting
    warning: .agent/ralph-workflow.toml:7: `agents.claude.yolo_flags` has no effect; did you mean `yolo_flag`?
    warning: .agent/pipeline.toml:1: `lifecycle_phases` has no effect: a group of blocks says that
    warning: .agent/pipeline.toml:5: `phases.planning.entry_phase` has no effect under that table
    warning: .agent/pipeline.toml:3: `phases.planning.promt_template` has no effect; did you mean `prompt_template`?
    warning: .agent/pipeline.toml:13: `phases.complete.checks` has no effect in a terminal
    warning: .agent/pipeline.toml:10: `phases.development.decisions` has no effect with the role `execution`
    warning: .agent/pipeline.toml:11: `phases.development.transitions.on_finish` has no effect without a router such as `early-finish`
    warning: .agent/pipeline.toml:4: `phases.planning.issues_outcome` has no effect with the role `execution`
    warning: .agent/pipeline.toml:7: `phases.planning.settings.escalate` has no effect: the phase does not use that plugin
    warning: .agent/pipeline.toml:8: `phases.planning.settings.recovery.on_outag` has no effect; did you mean `on_outage`?
    warning: .agent/pipeline.toml:6: `phases.planning.continuation_template` has no effect: there is no such template in `.agent/prompts/`, so the usual one is used
    "#);
}

#[test]
fn a_cycle_that_no_counter_bounds_is_a_warning_and_is_capped() {
    let review = phase(
        "look",
        "review",
        "review",
        "complete",
        "issues_outcome = 'bad'\ntransitions.on_loopback = 'mend'",
    );
    let env = Env::with_policy(&format!(
        "entry_phase = 'look'\n{review}{}{TERMINALS}",
        phase("mend", "execution", "fix", "look", "")
    ));
    env.write(
        "../outcomes.json",
        json!({"look": vec!["has_issues"; 500]}).to_string(),
    );
    let output = env
        .ralph(["simulate", "--outcomes", "../outcomes.json", "--json"])
        .exits(0);
    let found = output
        .complains("pipeline.toml:2: no counter bounds the cycle through `look`, `mend`")
        .json();
    assert_eq!(
        (found["phases"].as_array().unwrap().len(), &found["result"]),
        (200, &json!("failure"))
    );
    assert_eq!(found["max_agent_calls"]["without_retries"], 200);
}

#[test]
fn a_policy_is_drawn() {
    let env = Env::new();
    env.ralph(["init", "--template", "plan-build-review-fix"])
        .exits(0);
    env.write(
        ".agent/pipeline.toml",
        env.read(".agent/pipeline.toml")
            .replace("[phases.build]", "[phases.build]\nparallelization = {}"),
    );
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("explain_text", env.ralph(["--explain-policy", "--explain-policy-dir", ".agent"]).exits(0).stdout);
        insta::assert_snapshot!("explain_mermaid", env.ralph(["--explain-policy", "--format", "mermaid"]).exits(0).stdout);
    });
    env.ralph(["--check-policy", "--explain-policy-dir", "absent"])
        .exits(2)
        .complains("there is no folder `absent`");
}

#[test]
fn an_odd_name_stays_a_label() {
    let name = "a\"] --> x[\u{1b}[2J";
    let key = format!("\"{}\"", "a\\\"] --> x[\\u001b[2J");
    let env = Env::with_policy(&format!(
        "entry_phase = {key}\n{}{TERMINALS}",
        phase(&key, "execution", "job", "complete", "")
    ));
    assert_eq!(policy(&env)["entry"], name);
    assert_has(
        &env.ralph(["--explain-policy", "--format", "mermaid"])
            .stdout,
        "p0[\"a#34;#93; --#62; x#91;#27;#91;2J<br/>execution\"]",
    );
    assert!(
        !env.ralph(["--explain-policy"])
            .exits(0)
            .stdout
            .contains('\u{1b}')
    );
}

#[test]
fn the_schemas_are_up_to_date_and_tell_sound_files_from_faulty_ones() {
    let env = Env::empty();
    let schema = |name: &str| {
        let printed = env.ralph(["config", "schema", name]).exits(0).stdout;
        let remedy = format!("run `cargo run -- config schema {name} >schemas/{name}.json`");
        assert!(
            printed == env.read(tests_dir().join(format!("../schemas/{name}.json"))),
            "{remedy}"
        );
        jsonschema::validator_for(&serde_json::from_str(&printed).unwrap()).unwrap()
    };
    for (name, sound, faulty) in [
        ("pipeline", in_blocks(), "phases.a.role = 'planner'"),
        ("artifacts", "artifacts.a.decision_vocabulary = ['x']".to_owned(), "artifacts.a.drain = 1"),
        ("mcp", "mcp_servers.a.transport = 'http'".to_owned(), "mcp_servers.a.transport = 'sse'"),
("agents", "agent_chains.a.agents = ['x']".to_owned(), "agent_chains.a = 1"),
        ("ralph-workflow", "checks = ['a', { command = 'b', timeout = '1m' }]\ngeneral.max_time = 9\nagents.a.attach = 'x'".to_owned(), "sandbox.mode = 'loose'"),
    ] {
        let (schema, read) = (schema(name), |text: &str| toml::from_str::<Value>(text).unwrap());
        assert!(schema.is_valid(&read(&sound)) && !schema.is_valid(&read(faulty)), "{name}");
    }
}

#[test]
fn an_artifact_never_takes_the_place_of_a_users_file() {
    let env = Env::new();
    env.write("MINE.md", "mine");
    env.write(".agent/artifacts.toml", "[artifacts.own]\ndrain = 'planning'\nartifact_type = 'plan'\nmarkdown_summary_path = 'MINE.md'");
    env.agent("development) echo x >>hello.txt ;;");
    env.ralph(["-Q"])
        .exits(2)
        .complains("take the place of your `MINE.md`");
    assert_eq!(env.read("MINE.md"), "mine");
    env.sh("rm MINE.md");
    env.ralph(["-Q"]).exits(0);
    env.ralph(["-Q"]).exits(0);
}

#[test]
fn slips_that_would_pass_unseen_are_pointed_out() {
    let env = Env::new();
    env.write(".agent/prompts/commit_message.jinja", "{% if x %} broken");
    env.write(
        ".agent/agents.toml",
        "agent_chains.a = { agents = ['custom'], max_retrys = 1 }",
    );
    env.write(
        ".agent/artifacts.toml",
        "artifacts.planning_output.drain = 'planing'",
    );
    env.write(
        ".agent/pipeline.toml",
        "[phases.planning_analysis]\nrouters = ['early-finish']\nclear_drains_on_fresh_entry = ['zz']",
    );
    env.ralph(["--check-policy"])
        .exits(0)
        .complains("`commit_message.jinja` will fail")
        .complains("did you mean `planning`")
        .complains("no `transitions.on_finish`")
        .complains("the drain `zz`")
        .complains("did you mean `max_retries`");
    env.write(".agent/pipeline.toml", "recovery.failed_route = 'complete'");
    env.ralph(["--check-policy"])
        .exits(2)
        .complains("would count as done");
}
