//! The tools as a run serves them.

use serde_json::{Value, json};

use crate::support::model::{Model, tool};
use crate::support::policies::{TERMINALS, phase};
use crate::support::rig::Rig;
use crate::support::{Env, RALPH, assert_has};

fn only_planning() -> String {
    phase("planning", "execution", "planning", "complete", "") + TERMINALS
}

#[test]
fn an_agent_without_tools_of_its_own_gets_those_of_its_class() {
    let plan = json!({"steps": [{"title": "t", "content": "c"}]});
    let calls = [
        tool("write_file", json!({"path": "a", "content": ""})),
        tool("read_file", json!({"path": "long.txt"})),
        tool("ralph_submit_artifact", json!({"content": plan})),
    ];
    let env = Env::with_policy(&only_planning());
    env.write("long.txt", "a line of text\n".repeat(10_000));
    let model = Model::serving(env, vec![json!({"tools": calls}), json!({"text": "Done."})]);
    model.env.ralph([]).exits(0);
    let offered = model.requests()[0]["body"]["tools"].to_string();
    assert!(
        offered.contains("\"grep_files\"")
            && !offered.contains("\"write_file\"")
            && !offered.contains("\"read_media\"")
    );
    let results = model.tool_results();
    assert_has(&results[0], "cannot be used here");
    assert_has(&results[1], r#""returned_lines":2666"#);
}

fn repairs_a_refused_plan(program: &'static str, agent: &str) {
    let submit = |step: Value| {
        let input =
            json!({"artifact_type": "plan", "content": json!({"steps": [step]}).to_string()});
        json!({"tools": [{"mcp": "ralph_submit_artifact", "input": input}]})
    };
    let turns = vec![
        submit(json!({"title": "Greet", "content": 7})),
        submit(json!({"title": "Greet", "content": "Repaired"})),
        json!({"text": "Done."}),
    ];
    let rig = Rig::new(vec![(program, turns)]);
    rig.env.write(".agent/pipeline.toml", only_planning());
    // With no host allowed, the endpoint must still be reached.
    rig.env.write(
        ".agent/ralph-workflow.toml",
        "general.max_retries = 0\nsandbox.network = []",
    );
    rig.env.write(".gemini/notes.md", "Mine.\n");
    rig.env.sh("git add -A; git commit -qm policy");
    rig.run(&[], &[RALPH, "--agent", agent]).exits(0);
    assert_has(&rig.requests(program), "`steps.0.content` is not of type");
    assert_has(&rig.env.read(".agent/PLAN.md"), "Repaired");
    assert_eq!(
        (rig.env.records("attempt-started").len(), rig.env.status()),
        (1, String::new())
    );
    assert_eq!(rig.env.sh("ls -A .gemini"), "notes.md");
}

#[test]
fn a_settings_file_of_the_users_is_kept_and_can_be_made_to_attach_the_agent() {
    let plan = json!({"steps": [{"title": "Greet", "content": "By tool"}]}).to_string();
    let input = json!({"artifact_type": "plan", "content": plan});
    let submit = json!({"tools": [{"mcp": "ralph_submit_artifact", "input": input}]});
    let rig = Rig::new(vec![("gemini", vec![submit, json!({"text": "Done."})])]);
    rig.env.write(".agent/pipeline.toml", only_planning());
    rig.env.write(".gemini/settings.json", "{}");
    rig.env.script("../bin/gemini", "exit 1");
    rig.env.general("max_retries = 0");
    let told = rig
        .env
        .ralph(["run", "Look.", "-n", "1", "--agent", "gemini"])
        .stdout;
    assert_eq!(rig.env.read(".gemini/settings.json"), "{}");

    let (_, rest) = told
        .split_once("`.gemini/settings.json` has this: ")
        .expect(&told);
    rig.env
        .write(".gemini/settings.json", rest.lines().next().unwrap());
    rig.env.sh("rm ../bin/gemini");
    rig.run(&[], &[RALPH, "--agent", "gemini"]).exits(0);
    assert_has(&rig.env.read(".agent/PLAN.md"), "By tool");
}

macro_rules! for_each_program {
    ($($program:ident $agent:literal)*) => {
        mod repairs_a_refused_plan {$(
            #[test]
            fn $program() {
                super::repairs_a_refused_plan(stringify!($program), $agent);
            }
        )*}
    };
}

for_each_program! {
    claude "claude" codex "codex" opencode "opencode/rig/scripted"
    pi "pi/rig/scripted:off" nanocoder "nanocoder/rig/scripted"
    gemini "gemini" droid "droid/custom:scripted-0"
}
