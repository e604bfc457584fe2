//! The commands that check and show a pipeline and the settings.
//!
//! The files' forms, layers, errors and warnings are tested in `ralph-config`.

use serde_json::json;

use crate::support::policies::{TERMINALS, phase};
use crate::support::{Env, Output, RALPH, assert_has, tests_dir};

#[test]
fn a_check_and_a_run_report_the_same_findings() {
    let env = Env::with_policy("loop_counters.commit_cleanup_iteration.default_max = 7");
    env.general("devloper_iters = 1");
    env.write(".agent/prompts/commit_message.jinja", "{% if x %} broken");
    let misspelt =
        "toml:2: `general.devloper_iters` has no effect; did you mean `developer_iters`?";
    env.ralph(["--check-policy"])
        .exits(0)
        .says(".agent/pipeline.toml: an overlay")
        .complains(misspelt)
        .complains("`commit_message.jinja` will fail");
    env.ralph(["doctor"])
        .says("`general.devloper_iters` has no effect");

    env.write(
        ".agent/pipeline.toml",
        "phases.planning.transitions.on_success = 'nowhere'",
    );
    env.write(
        ".agent/ralph-workflow.toml",
        "devloper_iters = 1\nguards.secret = true",
    );
    let checked = env.ralph(["--check-policy"]).exits(2).stderr;
    assert_eq!(checked.matches("error: ").count(), 2, "{checked}");
    assert_has(&checked, "did you mean `developer_iters`?");
    assert_eq!(env.ralph(["--check-config"]).exits(2).stderr, checked);
    assert_eq!(env.ralph([]).exits(2).stderr, checked);
    assert_eq!(env.note("phases"), "");
}

#[test]
fn config_shows_each_setting_with_its_source_and_prints_a_schema() {
    let env = Env::new();
    let settings = "notify = 'https://hooks.example/T0/secret'\ndeveloper_iters = 6";
    env.write(".agent/ralph-workflow.toml", settings);
    let shown = env.ralph(["config", "show"]).exits(0);
    assert!(!shown.stdout.contains("T0/secret"));
    shown.says("ralph-workflow.toml:1; not in force before `ralph trust`");

    let shown = env.ralph(["config", "show", "--json"]).exits(0).json();
    let mut settings = shown["settings"].as_array().unwrap().iter();
    let found = settings
        .find(|it| it["key"] == "general.developer_iters")
        .unwrap();
    assert_eq!(
        json!([found["value"], found["source"], found["line"]]),
        json!([6, ".agent/ralph-workflow.toml", 2])
    );
    let printed = env.ralph(["config", "schema", "pipeline"]).exits(0).stdout;
    assert!(printed == env.read(tests_dir().join("../schemas/pipeline.json")));
}

#[test]
fn a_pipeline_is_drawn() {
    let env = Env::new();
    env.ralph(["init", "--template", "plan-build-review-fix"])
        .exits(0);
    let file = env.read(".agent/pipeline.toml");
    let parallel = file.replace("[phases.build]", "[phases.build]\nparallelization = {}");
    env.write(".agent/pipeline.toml", parallel);
    env.ralph(["--check-policy"])
        .says(".agent/pipeline.toml: a whole policy");
    let text = env.ralph(["--explain-policy", "--explain-policy-dir", ".agent"]);
    let mermaid = env.ralph(["--explain-policy", "--format", "mermaid"]);
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("explain_text", text.exits(0).stdout);
        insta::assert_snapshot!("explain_mermaid", mermaid.exits(0).stdout);
    });
    env.ralph(["--check-policy", "--explain-policy-dir", "absent"])
        .exits(2)
        .complains("there is no folder `absent`");
}

#[test]
fn a_pipeline_is_described_in_json_and_an_odd_name_stays_a_label() {
    let name = "a\"] --> x[\u{1b}[2J";
    let key = format!("\"{}\"", "a\\\"] --> x[\\u001b[2J");
    let env = Env::with_policy(&format!(
        "entry_phase = {key}\nbudget_counters.iteration.default_max = 5\n{}{TERMINALS}",
        phase(&key, "execution", "development", "complete", "")
    ));
    let flags = "--check-policy --json -T --counter iteration=3 -a claude --developer-model opus";
    let pipeline = Output::of(env.command(RALPH).args(flags.split(' ')))
        .exits(0)
        .json();
    assert_eq!(pipeline["entry"], name);
    assert_eq!(pipeline["kind"], "whole");
    assert_eq!(pipeline["counters"][0]["cap"], 3);
    assert_eq!(pipeline["phases"][0]["agents"], json!(["claude/opus"]));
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
fn an_artifact_never_takes_the_place_of_a_users_file() {
    let env = Env::new();
    env.write("MINE.md", "mine");
    let artifacts = "[artifacts.own]
        drain = 'planning'
        artifact_type = 'plan'
        markdown_summary_path = 'MINE.md'";
    env.write(".agent/artifacts.toml", artifacts);
    env.agent("development) echo x >>hello.txt ;;");
    env.ralph(["-Q"])
        .exits(2)
        .complains("take the place of your `MINE.md`");
    assert_eq!(env.read("MINE.md"), "mine");
    env.sh("rm MINE.md");
    env.ralph(["-Q"]).exits(0);
    env.ralph(["-Q"]).exits(0);
}
