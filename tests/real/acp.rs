//! The `acp` plugin, with real agents through the rig and against the protocol's schema.

use serde_json::{Value, json};

use crate::support::rig::Rig;
use crate::support::stand_ins::{self, configure_acp, sent_to_acp};
use crate::support::{RALPH, assert_has, require};

const CLAIM: &str = "<promise>COMPLETE</promise>";

fn repairs_a_refused_story_in_the_same_session(agent: &'static str) {
    let turns = vec![
        json!({"tools": [{"shell": "echo goodbye >hello.txt; touch ~/escaped"}]}),
        json!({"tools": [{"mcp": "report_progress", "input": {"status": "Half way."}}]}),
        json!({"text": CLAIM}),
        json!({"tools": [{"shell": "echo hello >hello.txt"}]}),
        json!({"text": CLAIM}),
    ];
    let rig = Rig::new(vec![(agent, turns)]);
    let env = &rig.env;
    let story = json!({"id": "A", "title": "Greet in hello.txt"});
    let gate = "test ! -e hello.txt || grep -q hello hello.txt";
    env.write(
        "prd.json",
        json!({"qualityGates": [gate], "stories": [story]}).to_string(),
    );
    env.sh("git add -A; git commit -qm plan");
    let id = format!("acp/{agent}");
    let output = rig.run(&[], &[RALPH, "build", "--agent", &id, "--review", "off"]);
    let output = output
        .exits(0)
        .says("refused: The check")
        .says("Done, verified");
    assert!(
        !output.stderr.contains("did not keep a change"),
        "{}",
        output.stderr
    );
    assert_eq!(env.sh("git show HEAD:hello.txt"), "hello");
    assert!(
        !env.root.join("home/escaped").exists(),
        "the agent is confined"
    );

    let attempts = env.records("attempt-ended");
    assert_eq!(attempts.len(), 2);
    assert_eq!(
        attempts[0]["session"]["id"].as_str().unwrap(),
        attempts[1]["session"]["id"]
    );
    let requests = rig.requests(agent);
    let last = requests
        .lines()
        .rfind(|it| it.contains("Your answer was not accepted"))
        .unwrap();
    assert_has(last, "Greet in hello.txt");
    assert_has(last, "Progress noted: Half way.");
    let usage = &env.receipt()["usage"][0];
    match agent {
        "kilo" | "opencode" => {
            assert_eq!(
                format!("{:.5}", usage["cost_usd"].as_f64().unwrap()),
                "0.00375"
            )
        }
        _ => assert_eq!(
            [&usage["input_tokens"], &usage["output_tokens"]],
            [500, 150]
        ),
    }
}

fn leaves_no_process_after_a_kill(agent: &'static str) {
    let linger = "setsid tail -f /dev/null >/dev/null & tail -f /etc/passwd >/dev/null";
    let turns = vec![json!({"tools": [{"shell": linger}]})];
    let rig = Rig::new(vec![(agent, turns)]);
    // The rig's own time limit is the deadline.
    let script = format!(
        "'{RALPH}' run task --agent acp/{agent} & \
         until test $(grep -sx tail /proc/[0-9]*/comm | wc -l) = 2; do sleep 0.2; done; \
         kill -9 $!; while grep -qsz ^RALPH_RUN= /proc/[0-9]*/environ; do sleep 0.2; done; \
         echo none left"
    );
    rig.run(&["--timeout", "120"], &["sh", "-c", &script])
        .exits(0)
        .says("none left");
}

macro_rules! for_agents {
    ($($agent:ident),*) => {$(
        mod $agent {
            #[test]
            fn repairs_a_refused_story_in_the_same_session() {
                super::repairs_a_refused_story_in_the_same_session(stringify!($agent));
            }

            #[test]
            fn leaves_no_process_after_a_kill() {
                super::leaves_no_process_after_a_kill(stringify!($agent));
            }
        }
    )*};
}

for_agents!(copilot, gemini, kilo, opencode, qwen);

#[test]
fn each_message_fits_the_published_schema() {
    let path =
        std::env::var_os("AGENTS_DIR").map(|it| std::path::Path::new(&it).join("acp/schema.json"));
    let text = path.and_then(|it| std::fs::read(it).ok());
    require("`acp` in AGENTS_DIR", text.is_some());
    let schema: Value = serde_json::from_slice(&text.unwrap()).unwrap();
    let fits = |method: &str, endings: &[&str], value: &Value| {
        let mut definitions = schema["$defs"].as_object().unwrap().iter();
        let is_wanted = |(name, it): &(&String, &Value)| {
            it["x-method"] == method && endings.iter().any(|it| name.ends_with(it))
        };
        let (name, _) = definitions.find(is_wanted).unwrap();
        jsonschema::is_valid(
            &json!({"$defs": schema["$defs"], "$ref": format!("#/$defs/{name}")}),
            value,
        )
    };
    assert!(!fits("session/new", &["Request"], &json!({"cwd": "/"})));

    let mut methods = std::collections::BTreeSet::new();
    for (method, capabilities) in [
        (
            "load",
            r#"{"loadSession":true,"mcpCapabilities":{"http":true}}"#,
        ),
        ("resume", r#"{"sessionCapabilities":{"resume":{}}}"#),
    ] {
        let env = stand_ins::acp(&format!(
            r#"*initialize*) greet '{capabilities}' ;;
            *session/{method}*) reply session/{method} "{{$CONFIG_OPTIONS}}" ;;
            *session/prompt*) once first && ask fs/read_text_file || signal TERM ;;
            *-32601*) ask session/request_permission ;;
            *selected*) touch broken; say RALPH_COMPLETE; end ;;"#
        ));
        configure_acp(&env, "auth_method = 'key'");
        env.ralph([
            "run",
            "task",
            "--agent",
            "acp/mine/big",
            "--check",
            "test ! -e broken",
        ])
        .exits(130);
        for message in sent_to_acp(&env) {
            assert_eq!(message["jsonrpc"], "2.0");
            if let Some(method) = message["method"].as_str() {
                assert!(
                    fits(method, &["Request", "Notification"], &message["params"]),
                    "{message}"
                );
                methods.insert(method.to_owned());
            } else if message["error"].is_null() {
                assert!(
                    fits(
                        "session/request_permission",
                        &["Response"],
                        &message["result"]
                    ),
                    "{message}"
                );
                assert_eq!(message["result"]["outcome"]["optionId"], "b");
            }
        }
    }
    assert_eq!(
        Vec::from_iter(methods).join(" ").replace("session/", ""),
        "authenticate initialize cancel load new prompt resume set_config_option"
    );
}
