//! `ralph dashboard`: its server. The page has tests of its own, which the last one here runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use serde_json::{Value, json};

use crate::support::{Env, PRD, RALPH, assert_has};

struct Dashboard {
    process: Child,
    port: u16,
    token: String,
}

impl Dashboard {
    fn start(env: &Env, more: &[&str]) -> Self {
        let mut process = env.start(
            env.command(RALPH)
                .args(["dashboard", "--port", "0"])
                .args(more),
        );
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let (address, token) = line.split_once("/?token=").unwrap();
        Self {
            process,
            port: address.rsplit(':').next().unwrap().parse().unwrap(),
            token: token.to_owned(),
        }
    }

    /// Gives the status, the headers and the body.
    fn raw(&self, request: &str, headers: &str, body: &str) -> (u16, String, String) {
        let host = if headers.contains("Host:") {
            String::new()
        } else {
            format!("Host: localhost:{}\r\n", self.port)
        };
        let (mut socket, mut answer) = (
            TcpStream::connect(("127.0.0.1", self.port)).unwrap(),
            String::new(),
        );
        write!(socket, "{request} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (
            head[9..12].parse().unwrap(),
            head.to_owned(),
            body.to_owned(),
        )
    }

    fn bearer(&self) -> String {
        format!("Authorization: Bearer {}\r\n", self.token)
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (status, _, body) = self.raw(&format!("GET {path}"), &self.bearer(), "");
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    fn project(&self) -> String {
        format!(
            "/api/projects/{}",
            self.get("/api/projects")[0]["id"].as_str().unwrap()
        )
    }

    fn latest_run(&self) -> String {
        format!(
            "{}/runs/{}",
            self.project(),
            self.get(&self.project())["latest"]["id"].as_str().unwrap()
        )
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn on_loopback_other_sites_are_kept_out_and_acting_needs_the_token() {
    let env = Env::with_prd();
    let it = Dashboard::start(&env, &[]);
    let (project, status) = (it.project(), |request: &str, headers: &str| {
        it.raw(request, headers, "{}").0
    });
    assert_has(
        &it.raw("GET /", &it.bearer(), "").1,
        "content-security-policy: default-src 'none'; script-src 'self';",
    );
    for route in ["/", "/api/projects", "/api/live"] {
        assert_eq!(
            status(&format!("GET {route}"), "Host: rebound.example\r\n"),
            403
        );
        assert_eq!(
            status(
                &format!("GET {route}"),
                &format!("Origin: http://localhost:1\r\n{}", it.bearer())
            ),
            403
        );
    }
    for request in [
        "GET /api/folders".to_owned(),
        "POST /api/projects".to_owned(),
        format!("DELETE {project}"),
        format!("POST {project}/reopen"),
        format!("POST {project}/runs/1/stop"),
    ] {
        assert_eq!(
            [
                status(&request, ""),
                status(&request, "Authorization: Bearer wrong\r\n"),
                status(&format!("{request}?token={}", it.token), "")
            ],
            [401; 3],
            "{request}"
        );
        assert_ne!(status(&request, &it.bearer()), 401, "{request}");
    }
    assert_eq!(
        env.sh(&format!(
            "grep -rl {} .. /proc/{}/cmdline /proc/{1}/environ || true",
            it.token,
            it.process.id()
        )),
        ""
    );
}

#[test]
fn looking_needs_the_token_too_and_the_cookie_only_looks() {
    let env = Env::with_prd();
    for (host, name) in [("localhost", "localhost"), ("0.0.0.0", "build-box")] {
        let it = Dashboard::start(&env, &["--host", host]);
        for route in ["/", "/app.js", "/api/projects", "/api/live"] {
            assert_eq!(it.raw(&format!("GET {route}"), "", "").0, 401);
        }
        let (status, head, _) = it.raw(
            &format!("GET /?token={}", it.token),
            &format!("Host: {name}\r\n"),
            "",
        );
        let cookie = format!(
            "Cookie: {}\r\n",
            head.split("set-cookie: ")
                .nth(1)
                .unwrap()
                .split(';')
                .next()
                .unwrap()
        );
        assert!(status == 200 && !cookie.contains(&it.token));
        assert_eq!(
            [
                it.raw("GET /api/projects", &cookie, "").0,
                it.raw("GET /api/folders", &cookie, "").0
            ],
            [200, 401]
        );
    }
}

#[test]
fn a_browser_is_given_a_ticket_for_one_use_and_not_the_token() {
    let env = Env::with_prd();
    env.pipe("opened");
    env.script("../bin/xdg-open", r#"echo "$1" >"$NOTES/opened""#);
    let it = Dashboard::start(&env, &["--open"]);
    let url = env.sh("cat $NOTES/opened");
    let request = format!("GET /{}", url.rsplit('/').next().unwrap());
    assert!(!url.contains(&it.token));
    assert_has(&it.raw(&request, "", "").1, &it.token);
    assert!(!it.raw(&request, "", "").1.contains(&it.token));
}

#[test]
fn the_list_of_projects_keeps_what_another_tool_wrote_and_bad_input_is_named() {
    let env = Env::with_prd();
    let list = "../home/.ralph/dashboard.json";
    env.write(list, json!({"version": 1, "theme": "x", "projects": [{"id": "old", "path": "/gone", "name": "gone", "addedAt": "then"}]}).to_string());
    env.sh("mkdir -p ../home/other/.ralph ../plain");
    let it = Dashboard::start(&env, &["--projects", ".,~/other"]);
    let cards = it.get("/api/projects");
    assert_eq!(
        Vec::from_iter(
            cards
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!("{} {}", it["name"], it["is_missing"]))
        ),
        [r#""gone" true"#, r#""project" false"#, r#""other" false"#]
    );
    assert_eq!(
        (
            &env.json(list)["theme"],
            &env.json(list)["projects"][0]["addedAt"]
        ),
        (&json!("x"), &json!("then"))
    );
    env.run(&format!("dashboard --port {}", it.port))
        .exits(2)
        .complains("--port");
    env.run("dashboard --projects ../plain")
        .exits(2)
        .complains("is no project");
    env.write(list, "{");
    env.run("dashboard")
        .exits(2)
        .complains("dashboard.json` cannot be read");
    assert_eq!(env.read(list), "{");
}

#[test]
fn a_project_cannot_have_it_show_a_file_that_lies_outside() {
    let env = Env::with_prd();
    env.write("../home/secret", "not for the page\n");
    env.sh("mkdir -p .ralph/runs; ln -s ../../home/secret .ralph/progress.md; ln -s ../../../home/secret .ralph/runs/run-1.log");
    env.write(".ralph/runs/run-2.log", "for the page\n");
    let it = Dashboard::start(&env, &[]);
    let body = |route: &str| {
        it.raw(&format!("GET {}/{route}", it.project()), &it.bearer(), "")
            .2
    };
    assert_has(&body("log?name=iteration/run-2.log"), "for the page");
    for route in [
        "notes/progress",
        "log?name=iteration/run-1.log",
        "log?name=iteration/../../../home/secret",
        "log?name=run/../1/stdout",
    ] {
        assert!(!body(route).contains("not for the page"), "{route}");
    }
    env.write(
        ".agents/ralph/config.sh",
        format!("GUARDRAILS_PATH={}/home/secret", env.root.display()),
    );
    assert_eq!(body("notes/guardrails"), "null");
}

#[test]
fn paging_and_searching_give_each_line_of_a_log_once() {
    let (env, mut random) = (Env::with_prd(), fastrand::Rng::with_seed(11));
    let lines = Vec::from_iter((0..4000).map(|at| {
        format!(
            "{at} {}{}",
            "é".repeat(random.usize(..900)),
            if at % 7 == 0 { "Needle" } else { "." }
        )
    }));
    env.write(".ralph/errors.log", lines.join("\n"));
    let it = Dashboard::start(&env, &[]);
    for search in ["", "NEEDLE"] {
        let (mut found, mut before, log) = (
            Vec::new(),
            u64::MAX,
            format!("{}/log?name=errors&q={search}", it.project()),
        );
        while before > 0 {
            let page = it.get(&format!("{log}&before={before}"));
            found.splice(
                ..0,
                page["lines"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["text"].as_str().unwrap().to_owned()),
            );
            before = page["start"].as_u64().unwrap();
        }
        assert!(
            found.iter().eq(lines
                .iter()
                .filter(|it| search.is_empty() || it.ends_with("Needle"))),
            "{search}"
        );
    }
}

#[test]
fn the_spend_and_the_evidence_of_parallel_stories_go_to_the_right_one() {
    let env = Env::with_prd();
    env.fake_claude(r#"echo "$RALPH_STORY" >"$RALPH_STORY.txt"; case $RALPH_STORY in A) cost=1 ;; B) cost=2 ;; C) cost=4 ;; esac; used 10; result '<promise>COMPLETE</promise>' $cost"#);
    env.run("build --jobs 2 --agent claude --review off")
        .exits(0);
    env.write(
        "../home/.ralph/runs/00000000-damaged/journal.jsonl",
        env.read(env.run_dir().join("journal.jsonl"))
            .replacen("\n", "\n}\n", 1),
    );
    let it = Dashboard::start(&env, &[]);
    let (project, path) = (it.project(), it.latest_run());
    let run = it.get(&path);
    let costs = Vec::from_iter(
        run["spend_by"]["story"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {}", it["name"], it["cost_usd"])),
    );
    assert_eq!(
        (costs.join(" "), &run["spend"]["cost_usd"], &run["status"]),
        (
            r#""C" 4.0 "B" 2.0 "A" 1.0"#.to_owned(),
            &json!(7.0),
            &json!("success")
        )
    );
    for step in it.get(&format!("{path}/steps"))["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["kind"] == "commit")
    {
        let commit = it.get(&format!(
            "{path}/commits/{}",
            step["commit"].as_str().unwrap()
        ));
        assert_has(
            commit["diff"].as_str().unwrap(),
            &format!("+++ b/{}.txt", step["item"].as_str().unwrap()),
        );
        assert_eq!(commit["checks"][0]["passed"], true);
    }
    assert_eq!(
        it.raw(
            &format!("GET {path}/commits/{}", env.sh("git rev-parse HEAD~3")),
            &it.bearer(),
            ""
        )
        .0,
        404
    );
    assert_eq!(
        it.get(&format!("{project}/metrics"))["completion"][2]["done"],
        3
    );
    let runs = it.get(&format!("{project}/runs"));
    assert_eq!(runs["total"], 2);
    assert_has(
        runs["items"][1]["reason"].as_str().unwrap(),
        "is damaged at line 2",
    );

    assert_eq!(
        it.raw(
            &format!("POST {project}/reopen"),
            &it.bearer(),
            r#"{"story": "C"}"#
        )
        .0,
        200
    );
    assert_eq!(env.json(PRD)["stories"][2]["status"], "open");
    assert_has(
        &it.raw(
            &format!("POST {path}/steer"),
            &it.bearer(),
            r#"{"text": "More."}"#,
        )
        .2,
        "is over",
    );
}

#[test]
fn a_build_that_is_killed_resumed_and_pruned_is_shown_as_it_was() {
    let env = Env::with_prd();
    env.agent(r#"story) [ $RALPH_STORY = B ] && once die && signal KILL && sleep 60; touch "$RALPH_STORY.txt" ;;"#);
    env.run("build").gets_killed();
    let it = Dashboard::start(&env, &[]);
    let (project, run) = (it.project(), it.latest_run());
    assert_eq!(
        (
            &it.get(&run)["status"],
            &it.get(&format!("{project}/stories?buckets=done"))["items"][0]["can_reopen"]
        ),
        (&json!("killed"), &json!(false))
    );
    assert_has(
        &it.raw(
            &format!("POST {project}/reopen"),
            &it.bearer(),
            r#"{"story": "A"}"#,
        )
        .2,
        "a build has not ended",
    );

    // As if years had passed since.
    let journal = env.run_dir().join("journal.jsonl");
    let year = &env.records("run-started")[0]["at"].as_str().unwrap()[..4]
        .parse::<u32>()
        .unwrap();
    env.write(
        &journal,
        env.read(&journal).replace(
            &format!(r#""at":"{year}-"#),
            &format!(r#""at":"{}-"#, year - 4),
        ),
    );
    env.run("build").exits(0);
    env.sh(&format!("rm -r {}/blobs", env.run_dir().display()));
    let (steps, metrics) = (
        it.get(&format!("{run}/steps")),
        it.get(&format!("{project}/metrics")),
    );
    let laps = metrics["iterations"].as_array().unwrap();
    assert!(
        laps.len() == 3
            && laps
                .iter()
                .all(|it| it["duration_ms"].as_u64().unwrap() < 86_400_000),
        "{metrics}"
    );
    assert_eq!(
        steps["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["detail"] == "It was cut short.")
            .count(),
        1
    );
    assert_eq!(it.get(&run)["kind"], "stories");
}

#[test]
fn a_word_to_a_build_that_the_next_would_not_take_up_names_the_command_that_does() {
    let env = Env::with_prd();
    env.run("build 1").exits(0);
    let it = Dashboard::start(&env, &[]);
    let first = it.latest_run();
    env.run("build 1").exits(0);
    let steer = |run: &str| {
        it.raw(
            &format!("POST {run}/steer"),
            &it.bearer(),
            r#"{"text": "More."}"#,
        )
        .2
    };
    assert_has(&steer(&it.latest_run()), "`ralph build` carries on");
    assert_has(
        &steer(&first),
        &format!(
            "`ralph resume {}` carries on",
            first.rsplit('/').next().unwrap()
        ),
    );
}

#[test]
fn another_tools_iteration_that_never_ended_is_listed_with_its_log() {
    let env = Env::with_prd();
    env.write(".ralph/runs/run-20250101-120000-77-iter-1.log", "half\n");
    let it = Dashboard::start(&env, &[]);
    let step = &it.get(&format!("{}/steps", it.latest_run()))["items"][0];
    assert_eq!(
        it.get(&format!(
            "{}/log?name={}",
            it.project(),
            step["log"].as_str().unwrap()
        ))["lines"][0]["text"],
        "half"
    );
}
