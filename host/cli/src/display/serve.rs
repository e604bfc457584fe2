//! The log of `ralph serve`: a line for each event, in words or as JSON.

use std::net::SocketAddr;

use jiff::{Timestamp, ZonedDateTime};
use ralph_fleet::TaskKind;
use ralph_model::Diagnostic;
use ralph_model::forge::Topic;
use ralph_model::text::{count, dollars};
use ralph_serve::{Event, Options, Watched};
use serde_json::{Value, json};

use super::{error, json_line, line, warning};
use crate::args::Format;

/// Says what is served, and within which limits.
pub(crate) fn start(
    format: Format,
    options: &Options,
    watched: &[Watched],
    address: Option<SocketAddr>,
) {
    if address.is_some_and(|address| !address.ip().is_loopback()) {
        warning("other machines can read the metrics, which name your repositories");
    }
    if format.json {
        return timed_json(json!({
            "type": "started",
            "repositories": Vec::from_iter(watched.iter().map(|it| &it.name)),
            "label": options.issues.label,
            "jobs": options.jobs,
            "daily_budget": options.daily_budget,
            "listen": address,
        }));
    }
    let repositories = match watched {
        [only] => only.name.clone(),
        several => format!("{} repositories", several.len()),
    };
    let budget = match options.daily_budget {
        Some(budget) => format!("{} a day", dollars(budget)),
        None => "no daily budget".to_owned(),
    };
    timed(&format!(
        "Serving {repositories} for the label `{}`, with {} at a time and {budget}.",
        options.issues.label,
        count(options.jobs, "run"),
    ));
    if let Some(address) = address {
        timed(&format!("/healthz and /metrics are at http://{address}."));
    }
}

pub(crate) fn event(format: Format, event: &Event) {
    if format.json {
        return timed_json(json!(event));
    }
    match event {
        Event::PassEnded { .. } => {}
        Event::Standing { repository, status } => {
            let state = status.state.word().replace("-", " a ");
            let joint = if status.reason.is_empty() { "" } else { ": " };
            let subject = subject(repository, status.topic);
            timed(&format!("{subject}: {state}{joint}{}", status.reason));
        }
        Event::PieceStarted {
            repository,
            topic,
            task,
            max_cost,
            ..
        } => {
            let deed = match task {
                TaskKind::Build => "building it",
                TaskKind::MendCi => "mending CI",
                TaskKind::AddressComments => "answering comments",
                TaskKind::MergeBase => "merging the base",
            };
            let cap = max_cost.map(|cap| format!(", for up to {}", dollars(cap)));
            let subject = subject(repository, *topic);
            timed(&format!("{subject}: {deed}{}", cap.unwrap_or_default()));
        }
        Event::PieceEnded {
            repository,
            topic,
            result,
            cost,
            run,
            ..
        } => {
            let run = run
                .as_ref()
                .map_or("its run".to_owned(), |id| format!("run {id}"));
            let result = <&str>::from(*result).replace('-', " ");
            let cost = (*cost > 0.0).then(|| format!(", for {}", dollars(*cost)));
            let subject = subject(repository, *topic);
            timed(&format!(
                "{subject}: {run} has ended: {result}{}",
                cost.unwrap_or_default()
            ));
        }
        Event::BudgetSpent(spend) => timed(&format!(
            "The daily budget has no room, with {} spent or reserved. Work waits for midnight.",
            dollars(spend.spent + spend.reserved),
        )),
        Event::StandingBy { repository } => timed(&format!(
            "{repository}: left to another `ralph serve` with this `RALPH_HOME`, while that runs"
        )),
        Event::Problem {
            repository,
            topic,
            error: Diagnostic { message, hint },
        } => {
            let message = match (repository, topic) {
                (Some(name), Some(topic)) => format!("{}: {message}", subject(name, *topic)),
                (Some(name), None) => format!("{name}: {message}"),
                (None, _) => message.clone(),
            };
            let hint = hint.clone();
            error(&Diagnostic { message, hint });
        }
    }
}

fn subject(repository: &str, topic: Topic) -> String {
    match topic {
        Topic::Issue(number) => format!("{repository} issue {number}"),
        Topic::Request(number) => format!("{repository} pull request {number}"),
    }
}

fn timed(text: &str) {
    line(&format!(
        "{} {text}",
        ZonedDateTime::now().strftime("%F %T")
    ));
}

fn timed_json(mut event: Value) {
    event["at"] = json!(Timestamp::now());
    json_line(&event);
}
