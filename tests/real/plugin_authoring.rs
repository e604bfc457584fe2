//! Writing a plugin: each SDK from `ralph plugin new` to a real run, `ralph plugin test`, and
//! the components that must load for ever.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::plugins::Server;
use crate::support::{Env, Output, PYTHON, RALPH, assert_has, require, require_program, tests_dir};

const KINDS: [&str; 5] = ["agent", "policy", "router", "guard", "tracker"];

const GUIDE: &str = include_str!("../../docs/writing-plugins.md");

fn printed(program: &str, args: &[&str]) -> String {
    Output::of(Command::new(program).args(args))
        .stdout
        .trim()
        .to_owned()
}

/// With a language's toolchain on its PATH. It fetches nothing.
fn with_toolchain(language: &str) -> Env {
    let mut env = Env::new();
    match language {
        "rust" => {
            let library = printed(
                "rustc",
                &["--print", "target-libdir", "--target", "wasm32-wasip2"],
            );
            require("the target wasm32-wasip2", Path::new(&library).exists());
            let programs = PathBuf::from(printed("rustc", &["--print", "sysroot"])).join("bin");
            ["cargo", "rustc"]
                .iter()
                .for_each(|it| env.link(programs.join(it)));
            ["cc", "ld", "as"]
                .iter()
                .flat_map(which::which)
                .for_each(|it| env.link(it));
            let crates = std::env::var_os("CARGO_HOME").map_or_else(
                || std::env::home_dir().unwrap().join(".cargo"),
                PathBuf::from,
            );
            let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scaffolds");
            env.variables.extend([
                ("CARGO_HOME", crates.display().to_string()),
                ("CARGO_TARGET_DIR", target.display().to_string()),
                ("CARGO_NET_OFFLINE", "true".into()),
            ]);
        }
        "python" => {
            require_program("componentize-py");
            env.link(which::which("componentize-py").unwrap());
        }
        _ => {
            require(
                "`npm ci` in the repository",
                modules().join(".bin/jco").exists(),
            );
            env.link(printed("node", &["-p", "process.execPath"]).into());
        }
    }
    env
}

fn modules() -> PathBuf {
    tests_dir().join("../node_modules")
}

/// Makes `../NAME`, ready to be built.
fn make_project(env: &Env, name: &str, kind: &str, language: &str) {
    env.sh(&format!(
        "cd ..; '{RALPH}' plugin new {name} --kind {kind} --lang {language}"
    ));
    if language == "js" {
        std::os::unix::fs::symlink(modules(), env.root.join(name).join("node_modules")).unwrap();
    }
}

/// Makes `../my-KIND`, which passes its tests as it is.
fn scaffold(env: &Env, kind: &str, language: &str) {
    make_project(env, &format!("my-{kind}"), kind, language);
    env.run(&format!("plugin test ../my-{kind}"))
        .exits(0)
        .says(", 0 failed");
}

fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|it| it.split("```").next().unwrap())
        .collect()
}

#[test]
fn the_guides_commands_make_an_agent_in_rust_and_run_it() {
    let env = with_toolchain("rust");
    env.link(RALPH.into());
    env.sh("rm ../home/.config/ralph-workflow.toml");
    env.script(
        "../bin/acme",
        r#"grep -q hello || exit 1; echo "$*" >hello.txt
        echo '{"type": "message", "text": "RALPH_COMPLETE"}'"#,
    );
    let walk = GUIDE.split("\n## ").nth(1).unwrap();
    let said = env.sh(&format!(
        "cd ..\n{}",
        blocks(walk, "sh")
            .concat()
            .replace("~/my-project", "../project")
    ));
    assert_has(&said, "Plugin   acme 0.1.0");
    assert_eq!(
        (env.read("hello.txt"), env.receipt()["result"].clone()),
        ("--json --model large\n".into(), "success".into())
    );
    let source = env.read("../acme/src/lib.rs");
    assert_eq!(blocks(walk, "rust"), [&source]);
    assert!(source.lines().count() < 60);

    env.sh(
        r#"code='println!("starting"); assert!(attempt.model().is_some(), "no model");'
        sed -i "s|let mut command =|$code &|" ../acme/src/lib.rs; rm -r ../acme/sdk"#,
    );
    env.run("plugin test ../acme")
        .exits(1)
        .complains("[plugin acme] starting")
        .says("plugin `acme` trapped: ")
        .says("no model");
}

#[test]
#[ignore = "takes over a minute; an agent in this language is always built"]
fn a_policy_in_python_carries_out_a_phase() {
    let env = with_toolchain("python");
    scaffold(&env, "policy", "python");
    env.run("plugin add ../my-policy/my-policy.wasm --yes")
        .exits(0);
    env.write(
        ".agent/pipeline.toml",
        "[phases.development]\npolicy = 'my-policy'\n\
        settings.my-policy.subject = 'feat: from python'",
    );
    env.agent("development) once wrong && echo wrong >hello.txt || echo hello >hello.txt ;;");
    env.ralph(["-Q", "--check", "! grep wrong hello.txt"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(
        (env.subjects(), env.attempts("development")),
        ("feat: from python\nstart".into(), 2)
    );
}

#[test]
#[ignore = "takes over a minute; an agent in this language is always built"]
fn a_router_in_javascript_chooses_an_edge() {
    let env = with_toolchain("js");
    scaffold(&env, "router", "js");
    env.run("plugin add ../my-router/my-router.wasm --yes")
        .exits(0);
    env.write(
        ".agent/pipeline.toml",
        "[phases.development]\nrouters = ['my-router', 'declared', 'recovery']\n\
        transitions.on_finish = 'development_final_commit'",
    );
    env.run("-Q")
        .exits(0)
        .says("the change has 1 of at most 10 lines");
    assert_eq!(
        (env.committed(), env.attempts("development_analysis")),
        ("hello.txt".into(), 0)
    );
}

/// Starts a fresh task service and webhook, and gives the user the guide's settings for them.
/// `webhook` is the path under which the webhook is.
fn serve_tasks(env: &Env, settings: &str, webhook: &str) -> Server {
    env.write("../notes/requests", "");
    let mut command = env.command(PYTHON);
    command
        .arg(tests_dir().join("support/task_server.py"))
        .current_dir(env.root.join("notes"));
    let server = Server::start(&mut command, |it| Some(format!("http://{it}")));
    let url = &server.address;
    env.agent(r#"story) echo more >>"$RALPH_STORY.txt" ;;"#);
    let file = "../home/.config/ralph-workflow.toml";
    let settings = settings.replace("https://tasks.example.com", url);
    let slack = format!("base_url = '{url}{webhook}'\napi_key_env = 'SLACK_WEBHOOK_URL'\n");
    env.write(file, [env.read(file), settings, slack].concat());
    server
}

/// Makes the guide's work source and observer in a language, and builds a backlog with them.
fn builds_a_services_tasks_and_tells_slack(language: &str) {
    let mut env = with_toolchain(language);
    env.link(RALPH.into());
    env.variables.extend([
        ("TASKS_API_KEY", "task-secret".into()),
        ("SLACK_WEBHOOK_URL", "T1/B2/hook-secret".into()),
    ]);
    let mut sections = GUIDE.split("\n## ");
    let walk = sections.find(|it| it.starts_with("A work source and an observer"));
    let walk = walk.unwrap();
    for line in blocks(walk, "sh").concat().lines() {
        let line = line.replace("--lang rust", &format!("--lang {language}"));
        env.sh(&format!("cd ..; {line}"));
        if let Some(rest) = line.strip_prefix("ralph plugin new ")
            && language == "js"
        {
            let project = env.root.join(rest.split(' ').next().unwrap());
            std::os::unix::fs::symlink(modules(), project.join("node_modules")).unwrap();
        }
    }
    let settings = blocks(walk, "toml").concat();
    let build = "build --tracker tasks";
    assert_has(walk, build);

    let _server = serve_tasks(&env, &settings, "");
    let output = env.run(build).exits(0);
    let requests = env.note("requests");
    // The fourth is on the second page, and the third waits for it. The second has been taken.
    assert_eq!(env.note("stories"), "WEB#4WEB#3", "{requests}");
    assert_has(&requests, "GET /projects/web%20shop/tasks?cursor=from%264 ");
    assert_has(&env.note("prompt-story"), "The café needs WEB#3.");
    assert_has(&env.note("prompt-story"), "WEB#3 exists");
    let changes = requests.lines().filter_map(|line| {
        let (method, rest) = line.split_once(" /projects/web%20shop/tasks/WEB%23")?;
        let (path, body) = rest.split_once(' ')?;
        let body: serde_json::Value = serde_json::from_str(body).ok()?;
        let state = body["state"].as_str().unwrap_or("-");
        Some(format!("{method} {path} {state}"))
    });
    assert_eq!(
        Vec::from_iter(changes).join(", "),
        "POST 2/claim -, POST 4/claim -, PATCH 4 done, POST 3/claim -, PATCH 3 done"
    );
    let posts = requests.lines();
    let posts = posts.filter_map(|it| it.strip_prefix("POST /services/T1/B2/hook-secret "));
    let news = String::from_iter(posts);
    assert_has(&news, r#"{"text":"project: "#);
    assert_has(&news, "WEB#3");
    let shown = output.stdout + &output.stderr + &env.note("prompt-story");
    assert!(!shown.contains("-secret"), "{shown}");

    // A run that waited for this webhook would go on only after hanging up on it.
    let _server = serve_tasks(&env, &settings, "/hung");
    env.run(build).exits(0);
    let requests = env.note("requests");
    let (before, _) = requests.rsplit_once("PATCH ").unwrap();
    assert_has(before, "POST /hung/services/");
    assert!(!before.contains("hung up"), "{requests}");
    assert_eq!(env.note("stories"), "WEB#4WEB#3".repeat(2));

    env.variables.push(("TASKS_API_KEY", "an-old-key".into()));
    env.run("status --tracker tasks")
        .exits(2)
        .complains("the server answered 401");
}

#[test]
fn the_guides_work_source_and_observer_in_rust_take_part_in_a_build() {
    builds_a_services_tasks_and_tells_slack("rust");
}

#[test]
#[ignore = "takes minutes; an agent in this language is always built"]
fn the_guides_work_source_and_observer_in_python_take_part_in_a_build() {
    builds_a_services_tasks_and_tells_slack("python");
}

#[test]
#[ignore = "takes minutes; an agent in this language is always built"]
fn the_guides_work_source_and_observer_in_javascript_take_part_in_a_build() {
    builds_a_services_tasks_and_tells_slack("js");
}

/// Tests `fixtures/every-call`. It is four kinds in one component, since each is slow to compile,
/// so `exports` is added to the SDK's `entry` module for a policy.
fn makes_every_host_call(language: &str, entry: &str, exports: &str) {
    let env = with_toolchain(language);
    make_project(&env, "every-call", "policy", language);
    let fixture = tests_dir().join("fixtures/every-call");
    let ending = if language == "js" { "js" } else { "py" };
    env.sh(&format!(
        "cd {fixture:?}; cp -R plugin.toml plugin.{ending} tests {:?}",
        env.root.join("every-call")
    ));
    let wit = "../every-call/sdk/wit/plugin.wit";
    let others = "include guard-plugin; include tracker-plugin; include work-source-plugin;";
    let world = "world policy-plugin {";
    env.write(
        wit,
        env.read(wit).replace(world, &format!("{world} {others}")),
    );
    let entry = format!("../every-call/sdk/{entry}");
    env.write(&entry, env.read(&entry) + exports);
    env.run("plugin test ../every-call")
        .exits(0)
        .says("so does a timer")
        .says(", 0 failed");
}

#[test]
#[ignore = "takes over a minute; an agent in this language is always built"]
fn a_plugin_in_python_makes_every_host_call() {
    let exports = "from .guard import Guard\n\
        from .tracker import Tracker\n\
        from .work_source import WorkSource\n";
    makes_every_host_call("python", "ralph_plugin/_exports/policy.py", exports);
}

#[test]
#[ignore = "takes over a minute; an agent in this language is always built"]
fn a_plugin_in_javascript_makes_every_host_call() {
    let exports = r#"
        export { guard } from "./guard.js";
        export { tracker } from "./tracker.js";
        export { workSource } from "./work-source.js";"#;
    makes_every_host_call("js", "src/exports/policy.js", exports);
}

/// Builds `source` as an agent, and runs it. Its adapter checks each thing that it reads.
fn talks_with_a_program_and_prices_its_model(language: &str, file: &str, source: &str) {
    let env = with_toolchain(language);
    env.sh("rm ../home/.config/ralph-workflow.toml");
    make_project(&env, "talker", "agent", language);
    env.write(format!("../talker/{file}"), source);
    env.run("plugin build ../talker").exits(0);
    env.install(&env.root.join("talker/talker.wasm"));
    // `cat` waits until the input is closed.
    env.script(
        "../bin/acme",
        r#"read -r word; echo "got $word"; cat; echo "$word" >hello.txt; echo RALPH_COMPLETE"#,
    );
    env.ralph(["run", "Write hello.txt", "--agent", "talker"])
        .exits(0);
    let usage = &env.receipt()["usage"][0];
    assert_eq!(
        (env.read("hello.txt").as_str(), usage["attempts"].as_u64()),
        ("hello\n", Some(1))
    );
    // The model's list price for a million tokens of output.
    assert_eq!(usage["estimated_cost_usd"].as_f64(), Some(15.0), "{usage}");
}

#[test]
fn an_agent_in_rust_talks_with_a_program_and_prices_its_model() {
    let source = r#"
use ralph_plugin_sdk::*;

#[derive(Default)]
struct Agent(ModelUsage);

impl Adapter for Agent {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let process = attempt.start(&attempt.command("acme", "talker"));
        process.write_line("hello");
        assert!(matches!(process.read_line(None)?, Output::Line(it) if it == "got hello"));
        assert!(matches!(process.read_line(Some(50))?, Output::Timeout));
        process.close_input();
        assert!(matches!(process.read_line(None)?, Output::Line(it) if it == "RALPH_COMPLETE"));
        assert!(matches!(process.read_line(None)?, Output::Exited(Exit::Code(0))));
        Ok(())
    }
}

impl Parser for Agent {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        events.extend([Event::Text(line.to_owned()), Event::MessageEnd]);
    }

    fn stderr(&mut self, _: &str, _: &mut Vec<Event>) {}

    fn finish(&mut self, _: Exit, events: &mut Vec<Event>) {
        let usage = Usage { output_tokens: 1_000_000, ..Usage::NONE };
        events.push(Event::Usage(self.0.add("claude-sonnet-4-5", usage)));
    }
}

export_adapter!(Agent);
export_parser!(Agent);
"#;
    talks_with_a_program_and_prices_its_model("rust", "src/lib.rs", source);
}

#[test]
fn an_agent_in_python_talks_with_a_program_and_prices_its_model() {
    let source = r#"
from ralph_plugin import *

def run(attempt):
    with attempt.start(attempt.command("acme", "talker")) as process:
        process.write_line("hello")
        assert process.read_line() == Line("got hello")
        assert process.read_line(50) == Timeout()
        process.close_input()
        assert process.read_line() == Line("RALPH_COMPLETE")
        assert process.read_line() == Exited(Code(0))
    process.close()

class Reader(Parser):
    def stdout(self, line):
        return [Text(line), MessageEnd()]

    def finish(self, exit):
        usage = Usage(output_tokens=1_000_000)
        report_model("claude-sonnet-4-5", usage)
        yield usage
"#;
    talks_with_a_program_and_prices_its_model("python", "plugin.py", source);
}

#[test]
fn an_agent_in_javascript_talks_with_a_program_and_prices_its_model() {
    let source = r##"
import { reportModel } from "#ralph";

function expect(found, wanted) {
  if (JSON.stringify(found) !== JSON.stringify(wanted)) throw new Error(JSON.stringify(found));
}

export function run(attempt) {
  using program = attempt.start(attempt.command("acme", "talker"));
  program.writeLine("hello");
  expect(program.readLine(), { type: "line", text: "got hello" });
  expect(program.readLine(50), { type: "timeout" });
  program.closeInput();
  expect(program.readLine(), { type: "line", text: "RALPH_COMPLETE" });
  expect(program.readLine(), { type: "exited", exit: { code: 0 } });
  program.close();
}

export function parser(emit) {
  return {
    stdout(text) {
      emit({ type: "text", text });
      emit({ type: "message-end" });
    },
    finish() {
      const usage = { outputTokens: 1_000_000 };
      reportModel("claude-sonnet-4-5", usage);
      emit({ type: "usage", ...usage });
    },
  };
}
"##;
    talks_with_a_program_and_prices_its_model("js", "plugin.js", source);
}

#[test]
fn each_kind_in_rust_passes_as_it_is_made() {
    let env = with_toolchain("rust");
    KINDS[1..]
        .iter()
        .for_each(|kind| scaffold(&env, kind, "rust"));
}

/// Each takes many seconds to compile.
#[test]
#[ignore = "builds ten plugins, which takes many minutes"]
fn each_kind_in_python_and_javascript_passes_as_it_is_made() {
    for language in ["python", "js"] {
        let env = with_toolchain(language);
        KINDS.iter().for_each(|kind| scaffold(&env, kind, language));
    }
}
