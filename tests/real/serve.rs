//! `ralph serve` against a real Gitea.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::gitea::Gitea;
use crate::support::servers::{eventually, send};
use crate::support::{Env, Output, RALPH, assert_has, require_program};

const SETTINGS: &str = ".agent/ralph-workflow.toml";
/// Notes each attempt, and waits for ever while the test has made the file `hold`.
const BUILDER: &str = r#"story) echo "$RALPH_STORY" >>"$NOTES/built"
    while [ -e "$NOTES/hold" ]; do touch "$NOTES/waiting"; sleep 0.1; done
    touch "$RALPH_STORY.txt" ;;"#;

/// A project, and the server that has it as `owner/app`.
struct Fleet {
    env: Env,
    gitea: Gitea,
    /// Where the service is started, below the environment's root.
    directory: &'static str,
}

impl Fleet {
    fn new() -> Self {
        let mut env = Env::new();
        env.agent(BUILDER);
        env.write(SETTINGS, "checks = ['true']\n");
        env.sh("git add -A; git commit -qm check");
        let gitea = Gitea::start();
        gitea.host(&mut env, "app");
        Self {
            env,
            gitea,
            directory: "project",
        }
    }

    /// Makes a request as the owner, such as `GET app/pulls`.
    #[track_caller]
    fn api(&self, request: &str, body: Value) -> Value {
        let request = request.replacen(' ', " /repos/owner/", 1);
        self.gitea.api("owner", &request, body)
    }

    fn issue(&self, repository: &str, body: &str) {
        let issue = json!({"title": "Greet", "body": body});
        let number = &self.api(&format!("POST {repository}/issues"), issue)["number"];
        let labelling = format!("POST {repository}/issues/{number}/labels");
        self.api(&labelling, json!({"labels": ["ralph"]}));
    }

    /// Returns the branches of a repository's requests, in order.
    fn requests(&self, repository: &str) -> String {
        let all = self.api(&format!("GET {repository}/pulls?state=all"), Value::Null);
        let all = all.as_array().unwrap().iter();
        let mut branches = Vec::from_iter(all.map(|it| it["head"]["label"].as_str().unwrap()));
        branches.sort();
        branches.join(" ")
    }

    fn spawn(&self, home: &str, args: &str) -> Child {
        let mut command = self.env.command(RALPH);
        command
            .args(["serve", "--review=off"])
            .args(args.split(' '));
        command.current_dir(self.env.root.join(self.directory));
        let home = self.env.root.join("home").join(home);
        self.env.start(command.env("RALPH_HOME", home))
    }

    fn once(&self, args: &str) -> Output {
        Output::wait(self.spawn(".ralph", format!("--once {args}").trim()))
    }

    fn serve(&self) -> Running {
        let mut child = self.spawn(".ralph", "--json --interval=300ms --listen=0");
        let events = BufReader::new(child.stdout.take().unwrap()).lines();
        Running { child, events }
    }

    /// Waits until an agent is held.
    fn await_agent(&self) {
        let file = self.env.root.join("notes/waiting");
        for _ in 0..2 {
            eventually("an agent", || std::fs::remove_file(&file).ok());
        }
    }

    fn status(&self) -> Value {
        self.env.json("../home/.ralph/serve/status.json")
    }
}

/// A service that runs until it is stopped.
struct Running {
    child: Child,
    events: Lines<BufReader<ChildStdout>>,
}

impl Running {
    /// Returns the next event of a type.
    fn next(&mut self, kind: &str) -> Value {
        let mut others = Vec::new();
        for line in self.events.by_ref() {
            let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if event["type"] == kind {
                return event;
            }
            others.extend((event["type"] != "pass-ended").then_some(event));
        }
        panic!("there was no `{kind}` in {others:#?}");
    }

    fn signal(&mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn one_pass_serves_listed_repositories_from_their_tips_and_honours_a_dependency() {
    let mut fleet = Fleet::new();
    fleet.directory = "home";
    fleet.env.sh("git remote remove origin");
    fleet.gitea.host(&mut fleet.env, "lib");
    fleet.issue("app", "Say hello.");
    fleet.issue("app", "Depends on #1");
    fleet.issue("lib", "Say hello.");
    let addresses = ["owner/missing", "owner/app", "owner/lib"].map(|it| fleet.gitea.git_url(it));
    let own = "../home/.config/ralph-workflow.toml";
    let listed = format!("[serve]\nrepositories = {addresses:?}\n");
    fleet.env.write(own, fleet.env.read(own) + &listed);

    fleet
        .once("")
        .exits(1)
        .complains("owner/missing: the forge cannot find it")
        .says("owner/app issue 2: waiting: it depends on #1");
    assert_eq!(fleet.requests("app"), "ralph/issue-1");
    assert_eq!(fleet.requests("lib"), "ralph/issue-1");

    // The clone lies in a directory that each tier hides in its own way.
    require_program("bwrap");
    fleet.env.link(which::which("bwrap").unwrap());
    let asking = "checks = ['echo new check && git log -1']\nnotify = 'touch $NOTES/told'\n";
    fleet.env.write(SETTINGS, asking);
    let url = fleet.gitea.git_url_as("owner", "owner/app");
    let push = format!("git commit -qam more; git push -q {url} main");
    fleet.env.sh(&push);
    fleet.api("PATCH app/issues/1", json!({"state": "closed"}));
    fleet
        .once(&addresses[1..].join(" "))
        .exits(0)
        .complains("/owner/app && ralph trust`");
    assert_eq!(fleet.requests("app"), "ralph/issue-1 ralph/issue-2");
    let request = fleet.api("GET app/pulls/4", Value::Null);
    assert_has(request["body"].as_str().unwrap(), "echo new check");
    assert_eq!(request["draft"], false, "{request}");
    assert_eq!(fleet.env.note("built").lines().count(), 3);
    assert!(!fleet.env.has("../notes/told"));
    let host = fleet.gitea.url.trim_start_matches("http://");
    let topics = &fleet.status()["repositories"][format!("{host}/owner/lib")]["topics"];
    assert_eq!(topics[0]["state"], "requested");
    assert_eq!(topics[1]["topic"], json!({"request": 2}));
}

#[test]
fn two_instances_at_once_build_each_issue_once() {
    let fleet = Fleet::new();
    let link = "mkdir $HOME/other; cp -P $HOME/.ralph/cache $HOME/other";
    fleet.env.sh(link);
    fleet.issue("app", "One.");
    fleet.issue("app", "Two.");
    for child in [".ralph", "other"].map(|home| fleet.spawn(home, "--once --jobs=1")) {
        Output::wait(child).exits(0);
    }
    assert_eq!(fleet.requests("app"), "ralph/issue-1 ralph/issue-2");
    assert_eq!(fleet.env.note("built").lines().count(), 2);
    assert_eq!(fleet.env.sh("git ls-remote origin 'refs/ralph/*'"), "");
    assert_eq!(fleet.env.status(), "");
}

#[test]
fn it_resumes_after_a_kill_and_a_stop_leaves_a_closed_issue_and_tells_of_its_health() {
    let mut fleet = Fleet::new();
    fleet.env.write("../notes/hold", "");
    fleet.issue("app", "One.");
    let mut service = fleet.serve();
    let piece = service.next("piece-started")["piece"].clone();
    fleet.await_agent();
    service.signal(Signal::KILL);
    fleet.env.await_supervisors();

    let mut service = fleet.serve();
    assert_eq!(service.next("piece-started")["piece"], piece);
    fleet.await_agent();
    assert_eq!(service.signal(Signal::TERM), Some(0));
    assert_eq!(service.next("piece-ended")["result"], "interrupted");
    assert_eq!(fleet.env.sh("git ls-remote origin 'refs/ralph/*'"), "");

    fleet.env.sh("rm $NOTES/hold");
    let mut service = fleet.serve();
    let address = service.next("started")["listen"].clone();
    let address = address.as_str().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let get = |path: &str| send(&format!("GET http://{address}{path}"), None, &Value::Null);
    assert_eq!(service.next("piece-ended")["result"], "committed");
    while service.next("standing")["state"] != "requested" {}
    assert_eq!(fleet.env.sh("ls $HOME/.ralph/runs").lines().count(), 1);

    fleet.env.write("../notes/hold", "");
    fleet.issue("app", "Two.");
    fleet.await_agent();
    assert_has(&get("/metrics").1, "\nralph_serve_runs 1\n");
    fleet.api("PATCH app/issues/3", json!({"state": "closed"}));
    assert_eq!(service.next("piece-ended")["result"], "cancelled");
    while service.next("standing")["state"] != "closed" {}
    assert_eq!(fleet.requests("app"), "ralph/issue-1");
    assert_eq!(fleet.api("GET app/issues/comments", Value::Null), json!([]));

    let mut rebound = TcpStream::connect(address).unwrap();
    let request = "GET /metrics HTTP/1.0\r\nHost: example.org\r\n\r\n";
    rebound.write_all(request.as_bytes()).unwrap();
    assert_has(&io::read_to_string(rebound).unwrap(), " 403 ");
    assert_eq!(get("/healthz"), (200, "ok\n".to_owned()));
    assert_has(&get("/metrics").1, "/owner/app\",result=\"committed\"} 1\n");
    fleet.gitea.stop();
    eventually("ill health", || (get("/healthz").0 == 503).then_some(()));
    fleet.gitea.restart();
    eventually("good health", || (get("/healthz").0 == 200).then_some(()));
}

#[test]
fn the_daily_budget_caps_a_run_and_outlasts_the_process() {
    let fleet = Fleet::new();
    fleet
        .env
        .fake_claude("echo hello >hello.txt; result '<promise>COMPLETE</promise>' 0.95");
    fleet.issue("app", "One.");
    fleet.issue("app", "Two.");
    fleet
        .once("--daily-budget=1 --jobs=1")
        .exits(1)
        .complains("its run cannot start");
    for _ in 0..2 {
        fleet
            .once("--daily-budget=1 --jobs=1 --agent=claude")
            .exits(3)
            .says("no room, with $0.95 spent");
        assert_eq!(fleet.requests("app"), "ralph/issue-1");
    }
    assert_eq!(
        fleet.env.note("args").matches("--max-budget-usd").count(),
        1
    );
    assert_eq!(fleet.status()["spend"]["spent"], 0.95);
}
