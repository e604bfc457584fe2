//! `ralph dashboard`: its flags, and what it shows of real runs and does to them. `ralph-dashboard`
//! has the tests of credentials, files and logs.

#[path = "../../host/dashboard/tests/server/client.rs"]
mod client;

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::Value;

use self::client::Client;
use crate::support::{Env, PRD, RALPH, assert_has, deadline};

const STEER: &str = r#"{"text": "More."}"#;

/// A dashboard's process, which ends when this is dropped.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start(env: &Env, flags: &[&str]) -> (Server, Client) {
    let mut command = env.command(RALPH);
    let mut server = Server(env.start(command.args(["dashboard", "--port", "0"]).args(flags)));
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let line = deadline::within("the dashboard's address", move || lines.next());
    (server, Client::of(&line.unwrap().unwrap()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn it_adds_the_named_projects_and_opens_a_browser_without_showing_the_token() {
    let env = Env::with_prd();
    env.pipe("opened");
    env.script("../bin/xdg-open", r#"echo "$1" >"$NOTES/opened""#);
    env.sh("mkdir -p ../home/other/.ralph ../plain");
    let (server, client) = start(&env, &["--open", "--projects", ".,~/other"]);
    let token = &client.token;
    let url = env.sh("cat $NOTES/opened");
    assert!(!url.contains(token));
    let request = format!("GET /{}", url.rsplit('/').next().unwrap());
    assert_has(&client.send(&request, &[], "").head, token);

    let projects = client.get("/api/projects");
    let names = Vec::from_iter(items(&projects).map(|it| &it["name"]));
    assert_eq!(names, ["project", "other"]);
    let process = format!("/proc/{}", server.0.id());
    let search = format!("grep -rl {token} .. {process}/cmdline {process}/environ || true");
    assert_eq!(env.sh(&search), "");
    env.run(&format!("dashboard --port {}", client.port))
        .exits(2)
        .complains("--port");
    env.run("dashboard --projects ../plain")
        .exits(2)
        .complains("is no project");
}

#[test]
fn the_spend_and_the_evidence_of_parallel_stories_go_to_the_right_one() {
    let env = Env::with_prd();
    env.fake_claude(
        r#"echo "$RALPH_STORY" >"$RALPH_STORY.txt"
        case $RALPH_STORY in A) cost=1 ;; B) cost=2 ;; C) cost=4 ;; esac
        used 10; result '<promise>COMPLETE</promise>' $cost"#,
    );
    env.run("build --jobs 2 --agent claude --review off")
        .exits(0);
    let journal = env.read(env.run_dir().join("journal.jsonl"));
    let damaged = journal.replacen("\n", "\n}\n", 1);
    env.write(
        "../home/.ralph/runs/00000000-damaged/journal.jsonl",
        damaged,
    );
    let (_server, client) = start(&env, &[]);
    let project = client.project();
    let path = client.latest_run();

    let run = client.get(&path);
    let stories = items(&run["spend_by"]["story"]);
    let costs = Vec::from_iter(stories.map(|it| format!("{} {}", it["name"], it["cost_usd"])));
    assert_eq!(costs.join(" "), r#""C" 4.0 "B" 2.0 "A" 1.0"#);
    assert_eq!(run["spend"]["cost_usd"], 7.0);
    assert_eq!(run["status"], "success");
    let steps = client.get(&format!("{path}/steps"));
    for step in items(&steps["items"]).filter(|it| it["kind"] == "commit") {
        let id = step["commit"].as_str().unwrap();
        let commit = client.get(&format!("{path}/commits/{id}"));
        let header = format!("+++ b/{}.txt", step["item"].as_str().unwrap());
        assert_has(commit["diff"].as_str().unwrap(), &header);
        assert_eq!(commit["checks"][0]["passed"], true);
    }
    let users_commit = format!("GET {path}/commits/{}", env.sh("git rev-parse HEAD~3"));
    assert_eq!(client.call(&users_commit, "").status, 404);
    let metrics = client.get(&format!("{project}/metrics"));
    assert_eq!(metrics["completion"][2]["done"], 3);
    let runs = client.get(&format!("{project}/runs"));
    assert_eq!(runs["total"], 2);
    let reason = runs["items"][1]["reason"].as_str().unwrap();
    assert_has(reason, "is damaged at line 2");

    let reopened = client.call(&format!("POST {project}/reopen"), r#"{"story": "C"}"#);
    assert_eq!(reopened.status, 200);
    assert_eq!(env.json(PRD)["stories"][2]["status"], "open");
    let steered = client.call(&format!("POST {path}/steer"), STEER);
    assert_has(&steered.body, "is over");
}

#[test]
fn a_build_that_is_killed_resumed_and_pruned_is_shown_as_it_was() {
    let env = Env::with_prd();
    env.agent(
        r#"story) [ $RALPH_STORY = B ] && once die && signal KILL && sleep 60
        touch "$RALPH_STORY.txt" ;;"#,
    );
    env.run("build").gets_killed();
    let (_server, client) = start(&env, &[]);
    let project = client.project();
    let run = client.latest_run();
    assert_eq!(client.get(&run)["status"], "killed");
    let done = client.get(&format!("{project}/stories?buckets=done"));
    assert_eq!(done["items"][0]["can_reopen"], false);
    let reopened = client.call(&format!("POST {project}/reopen"), r#"{"story": "A"}"#);
    assert_has(&reopened.body, "a build has not ended");

    // Move the records four years back, so that the time until the resumption would show.
    let journal = env.run_dir().join("journal.jsonl");
    let started = &env.records("run-started")[0]["at"];
    let year: u32 = started.as_str().unwrap()[..4].parse().unwrap();
    let at = |year| format!(r#""at":"{year}-"#);
    env.write(
        &journal,
        env.read(&journal).replace(&at(year), &at(year - 4)),
    );
    env.run("build").exits(0);
    env.sh(&format!("rm -r {}/blobs", env.run_dir().display()));

    let metrics = client.get(&format!("{project}/metrics"));
    let is_under_a_day = |it: &Value| it["duration_ms"].as_u64().unwrap() < 86_400_000;
    let iterations = items(&metrics["iterations"]).map(is_under_a_day);
    assert_eq!(Vec::from_iter(iterations), [true; 3], "{metrics}");
    let steps = client.get(&format!("{run}/steps"));
    let cut_short = items(&steps["items"]).filter(|it| it["detail"] == "It was cut short.");
    assert_eq!(cut_short.count(), 1);
    assert_eq!(client.get(&run)["kind"], "stories");
}

#[test]
fn steering_a_stopped_build_names_the_command_that_takes_it_up() {
    let env = Env::with_prd();
    env.run("build 1").exits(0);
    let (_server, client) = start(&env, &[]);
    let first = client.latest_run();
    env.run("build 1").exits(0);
    let steer = |run: &str| client.call(&format!("POST {run}/steer"), STEER).body;
    assert_has(&steer(&client.latest_run()), "`ralph build` carries on");
    let id = first.rsplit('/').next().unwrap();
    assert_has(&steer(&first), &format!("`ralph resume {id}` carries on"));
}
