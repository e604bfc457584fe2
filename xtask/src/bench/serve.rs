//! The memory and the requests of `ralph serve`, on a stand-in for GitHub on loopback.
//!
//! Each repository has ten labelled issues, none of which needs work: they wait for a reviewer, a
//! person or another issue. Responses are padded to about GitHub's own sizes.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Scratch, status_number};

const REPOSITORIES: usize = 100;
const ISSUES: RangeInclusive<u64> = 1..=10;
/// The issues whose request is open, and those whose request has been closed. The rest are blocked.
const IN_REVIEW: RangeInclusive<u64> = 1..=2;
const TURNED_DOWN: RangeInclusive<u64> = 3..=6;
/// What is added to an issue's number to make its request's.
const REQUEST_OFFSET: u64 = 100;
const IDLE_PASSES: usize = 8;
const TIME: &str = "2020-01-01T00:00:00Z";
const COMMIT: &str = "0123456789012345678901234567890123456789";

/// The requests about one repository, or in one round of passes.
#[derive(Default, Clone, Copy)]
struct Tally {
    requests: usize,
    unchanged: usize,
}

type Tallies = Arc<Mutex<BTreeMap<String, Tally>>>;

/// Prints the requests of each pass, and the service's memory.
pub(crate) fn serve(root: &Path) -> Result<()> {
    let scratch = Scratch::new(root)?;
    let tallies = Tallies::default();
    let server = start_forge(&tallies)?;
    let mut service = scratch
        .ralph("serve --json --forge github --interval 2s --listen 0")
        .args((0..REPOSITORIES).map(|number| format!("{server}/acme/app{number}.git")))
        .env("GITHUB_TOKEN", "only-for-the-benchmark")
        .stdout(Stdio::piped())
        .spawn()?;
    let measured = measure(&mut service, &tallies);
    service.kill()?;
    service.wait()?;
    measured
}

fn measure(service: &mut Child, tallies: &Tallies) -> Result<()> {
    let start = Instant::now();
    let mut first_pass_time = start.elapsed();
    let mut passes: BTreeMap<String, Vec<Tally>> = BTreeMap::new();
    let mut states: BTreeMap<String, usize> = BTreeMap::new();
    let is_done = |passes: &BTreeMap<_, Vec<_>>| {
        passes.len() == REPOSITORIES && passes.values().all(|it| it.len() > IDLE_PASSES)
    };
    let mut lines = BufReader::new(service.stdout.take().context("no output")?).lines();
    while !is_done(&passes) {
        let event: Value = serde_json::from_str(&lines.next().context("it has ended")??)?;
        let text = |key: &str| event[key].as_str().unwrap_or_default();
        match text("type") {
            "started" => {}
            "standing" => *states.entry(text("state").to_owned()).or_default() += 1,
            "pass-ended" => {
                let name = text("repository").rsplit('/').next().unwrap_or_default();
                let mut tallies = tallies.lock().unwrap_or_else(PoisonError::into_inner);
                let own = passes.entry(name.to_owned()).or_default();
                own.push(tallies.remove(name).unwrap_or_default());
                if own.len() == 1 {
                    first_pass_time = start.elapsed();
                }
            }
            _ => bail!("unexpected: {event}"),
        }
    }
    let issues = REPOSITORIES * ISSUES.count();
    let requests = REPOSITORIES * IN_REVIEW.count();
    let topics: usize = states.values().sum();
    ensure!(topics == issues + requests, "it has seen {states:?}");
    println!("{REPOSITORIES} repositories, {issues} open issues and {requests} open pull requests");
    println!("their standings: {states:?}");
    println!("the first pass took {first_pass_time:.1?}");
    println!("pass  requests  answered 304  most for one repository");
    for pass in 0..=IDLE_PASSES {
        let tallies = || passes.values().map(|own| own[pass]);
        println!(
            "{:4}  {:8}  {:12}  {:23}",
            pass + 1,
            tallies().map(|it| it.requests).sum::<usize>(),
            tallies().map(|it| it.unchanged).sum::<usize>(),
            tallies().map(|it| it.requests).max().unwrap_or_default(),
        );
    }
    let process = PathBuf::from(format!("/proc/{}", service.id()));
    println!(
        "peak memory {:.1} MB, from a cold start; now {:.1} MB, of which {:.1} MB are data",
        status_number(&process, "VmHWM:")? * 1024.0 / 1e6,
        status_number(&process, "VmRSS:")? * 1024.0 / 1e6,
        status_number(&process, "RssAnon:")? * 1024.0 / 1e6,
    );
    Ok(())
}

/// Starts the stand-in, and returns its address.
fn start_forge(tallies: &Tallies) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = format!("http://{}", listener.local_addr()?);
    let tallies = Arc::clone(tallies);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tallies = Arc::clone(&tallies);
            std::thread::spawn(move || answer_all(&stream, &tallies));
        }
    });
    Ok(address)
}

/// Answers the requests of one connection.
fn answer_all(mut stream: &TcpStream, tallies: &Tallies) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else {
            return Ok(());
        };
        let header = |wanted: &str| {
            let mut fields = head.iter().filter_map(|line| line.split_once(": "));
            fields.find_map(|(name, value)| name.eq_ignore_ascii_case(wanted).then_some(value))
        };
        let length = header("content-length").and_then(|it| it.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let sent: Value = serde_json::from_slice(&body).unwrap_or_default();

        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let segments = Vec::from_iter(path.split('/').skip(1));
        let (name, found) = match segments[..] {
            [_, _, "repos", _, name, ref rest @ ..] => (name, resource(name, rest, query)),
            [_, "graphql"] => {
                let history = json!({"data": {"repository": {"issue": {
                    "body": body_of(sent["variables"]["number"].as_u64().unwrap_or(0)),
                }}}});
                (sent["variables"]["name"].as_str().unwrap_or(""), history)
            }
            _ => ("", json!({"login": "bot"})),
        };
        let mut text = found.to_string();
        let tag = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
        let tag = format!("\"{tag:x}\"");
        let is_unchanged = header("if-none-match") == Some(&tag);
        let mut all = tallies.lock().unwrap_or_else(PoisonError::into_inner);
        let tally = all.entry(name.to_owned()).or_default();
        tally.requests += 1;
        tally.unchanged += usize::from(is_unchanged);
        drop(all);
        let mut status = "200 OK";
        if is_unchanged {
            status = "304 Not Modified";
            text.clear();
        }
        let length = text.len();
        let response =
            format!("HTTP/1.1 {status}\r\netag: {tag}\r\ncontent-length: {length}\r\n\r\n{text}");
        stream.write_all(response.as_bytes())?;
    }
}

/// Returns what is at a path below a repository's.
fn resource(name: &str, path: &[&str], query: &str) -> Value {
    let number = |text: &str| text.parse().unwrap_or(0);
    match path {
        [] => json!({"full_name": format!("acme/{name}"), "default_branch": "main"}),
        ["collaborators", ..] => json!({"permission": "write"}),
        ["issues"] => ISSUES.map(issue).collect(),
        ["issues", text] => issue(number(text)),
        ["issues", _, "events"] => json!([{
            "event": "labeled",
            "label": {"name": "ralph"},
            "actor": {"login": "owner"},
            "created_at": TIME,
        }]),
        ["pulls"] => match query.split_once("issue-") {
            None => IN_REVIEW.map(|it| request(name, it)).collect(),
            Some((_, rest)) => {
                let issue = number(rest.split('&').next().unwrap_or_default());
                let exists = IN_REVIEW.contains(&issue) || TURNED_DOWN.contains(&issue);
                exists.then(|| request(name, issue)).into_iter().collect()
            }
        },
        ["pulls", text] => request(name, number(text) - REQUEST_OFFSET),
        ["commits", _, "check-runs"] => {
            json!({"check_runs": [{"id": 1, "name": "test", "conclusion": "success"}]})
        }
        ["commits", _, "status"] => json!({"statuses": []}),
        _ => json!([]),
    }
}

fn body_of(issue: u64) -> String {
    let words = "Some words about the work. ".repeat(50);
    format!("{words}\n\nDepends on #{}", issue.saturating_sub(1))
}

fn issue(number: u64) -> Value {
    json!({
        "number": number,
        "title": format!("The title of issue {number}"),
        "body": body_of(number),
        "state": "open",
        "user": {"login": "owner"},
        "labels": [{"name": "ralph"}],
        "updated_at": TIME,
        "html_url": format!("https://forge.invalid/acme/app/issues/{number}"),
        "padding": "x".repeat(3 << 10),
    })
}

/// Returns the request that `ralph` has opened for an issue.
fn request(name: &str, issue: u64) -> Value {
    let marker = json!({"round": {
        "piece": format!("issue-{issue}-0"),
        "task": "build",
        "result": "done",
        "issue": issue,
        "start": COMMIT,
        "pushed": COMMIT,
        "verified": true,
        "cost": 0,
        "comments": [],
        "text": "",
    }});
    json!({
        "number": issue + REQUEST_OFFSET,
        "title": format!("The title of issue {issue}"),
        "body": format!("<!-- ralph {marker} -->\n\n{}", "A receipt. ".repeat(200)),
        "state": if IN_REVIEW.contains(&issue) { "open" } else { "closed" },
        "user": {"login": "bot"},
        "head": {
            "repo": {"full_name": format!("acme/{name}")},
            "ref": format!("ralph/issue-{issue}"),
            "sha": COMMIT,
        },
        "base": {"ref": "main"},
        "mergeable_state": "clean",
        "updated_at": TIME,
        "html_url": format!("https://forge.invalid/acme/app/pull/{issue}"),
        "padding": "x".repeat(15 << 10),
    })
}
