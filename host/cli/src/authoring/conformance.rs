//! What every plugin of a kind must do, whatever it is for.

use ralph_model::ports::Plugins;
use ralph_model::{Diagnostic, Halt, Interface, Status, StoryUpdate};
use serde_json::{Value, json};

use super::cases::{Attempt, BacklogFile, Case, Given};
use super::{Trial, Verdict};

/// Linux refuses a longer argument or variable.
const WORD_LIMIT: usize = 128 << 10;
const JUNK: &[u8] = b"\xff\xfe\x00\x1b[31m\n\n{\"type\":\n[]\nnull\n7\n{\"type\": 7}\r\n\"";
const FAILURES: [&str; 9] = [
    "transient",
    "usage-limit",
    "offline",
    "auth",
    "misconfigured",
    "context-overflow",
    "bad-session",
    "stalled",
    "agent",
];

type Check = fn(&Trial, &[Case]) -> Result<(), Halt>;

const CHECKS: [(Interface, &str, Check); 11] = [
    (
        Interface::Adapter,
        "a program that fails makes the attempt fail",
        reports_failure,
    ),
    (
        Interface::Adapter,
        "a prompt of 300 KB reaches the program",
        passes_long_prompt,
    ),
    (
        Interface::Parser,
        "no output and no junk makes it trap",
        |trial, _| {
            [&b""[..], JUNK, &[b'x'; 1 << 20]]
                .iter()
                .try_for_each(|it| trial.parse(it, it, 1, 64 << 10).map(drop))
        },
    ),
    (
        Interface::Parser,
        "where the output is cut into pieces makes no difference",
        ignores_cuts,
    ),
    (
        Interface::Policy,
        "it ends when every agent fails",
        |trial, cases| {
            play(
                trial,
                Interface::Policy,
                cases,
                json!({"replies": [{"fails": "agent"}]}),
            )
        },
    ),
    (
        Interface::Policy,
        "it ends, with no commit, when the checks never pass",
        |trial, cases| play(trial, Interface::Policy, cases, json!({"checks": [false]})),
    ),
    (
        Interface::Router,
        "it chooses only edges that are declared",
        chooses_declared_edges,
    ),
    (
        Interface::Router,
        "it takes each kind of failure",
        |trial, cases| {
            FAILURES.iter().try_for_each(|it| {
                play(
                    trial,
                    Interface::Router,
                    cases,
                    json!({"replies": [{"fails": it}, {}]}),
                )
            })
        },
    ),
    (
        Interface::Guard,
        "it reads no change, a deletion and a binary file",
        |trial, cases| {
            [json!([]), json!([{"path": "größe/ä b", "kind": "deleted", "removed": [""]}, {"path": "image.png"}])].iter().try_for_each(|it| play(trial, Interface::Guard, cases, json!({"changes": it})))
        },
    ),
    (
        Interface::Tracker,
        "it leaves a file of another format alone",
        leaves_other_files,
    ),
    (
        Interface::Tracker,
        "in your cases, marking a story done changes just that story",
        marks_stories,
    ),
];

impl Trial {
    /// The author's cases serve as samples, and the first of a kind gives the settings and the replies.
    pub(crate) fn conformance(&self, cases: &[Case]) -> Vec<Verdict> {
        let verdict = |(interface, name, check): &(Interface, &str, Check)| Verdict {
            name: format!("{interface}: {name}"),
            fault: check(self, cases).err().map(|it| it.to_string()),
        };
        CHECKS
            .iter()
            .filter(|it| self.interfaces.contains(&it.0))
            .map(verdict)
            .collect()
    }
}

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result<(), Halt> {
    if holds {
        Ok(())
    } else {
        Err(Diagnostic {
            message: fault(),
            hint: None,
        }
        .into())
    }
}

fn attempts(cases: &[Case]) -> impl Iterator<Item = &Attempt> {
    cases.iter().filter_map(|case| {
        if let Given::Attempt(it) = &case.given {
            Some(it)
        } else {
            None
        }
    })
}

fn attempt_with(cases: &[Case], prompt: String) -> Attempt {
    let (model, settings) = attempts(cases)
        .next()
        .map(|it| (it.model.clone(), it.settings.clone()))
        .unwrap_or_default();
    Attempt {
        prompt,
        model,
        settings,
        ..Attempt::default()
    }
}

fn reports_failure(trial: &Trial, cases: &[Case]) -> Result<(), Halt> {
    let found = trial.attempt(&Attempt {
        exit: 1,
        ..attempt_with(cases, "Greet.".to_owned())
    })?;
    ensure(!found["failure"].is_null(), || {
        "the program printed nothing and exited with 1, and that counted as success".to_owned()
    })
}

fn passes_long_prompt(trial: &Trial, cases: &[Case]) -> Result<(), Halt> {
    const END: &str = "the very end of the prompt";
    let found = trial.attempt(&attempt_with(cases, "words ".repeat(50_000) + END))?;
    // One that is an agent itself starts none.
    let Some(words) = found["command"].as_array().filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let words = words.iter().chain(
        found["env"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.values()),
    );
    ensure(
        words
            .filter_map(Value::as_str)
            .all(|it| it.len() < WORD_LIMIT),
        || {
            "it is in an argument or a variable, which cannot be that long; use standard input or a scratch file".to_owned()
        },
    )?;
    // A program that never answers is not sent a prompt.
    ensure(
        found["talks"] == true || found.to_string().contains(END),
        || "its end is neither on standard input nor in a scratch file".to_owned(),
    )
}

fn ignores_cuts(trial: &Trial, cases: &[Case]) -> Result<(), Halt> {
    let samples = attempts(cases).map(|it| (it.stdout.as_bytes(), it.stderr.as_bytes(), it.exit));
    samples
        .chain([(JUNK, JUNK, 0)])
        .try_for_each(|(stdout, stderr, exit)| {
            let whole = trial.parse(stdout, stderr, exit, usize::MAX)?;
            let cut = trial.parse(stdout, stderr, exit, 1 + stdout.len() / 5000)?;
            ensure(whole == cut, || {
                format!("whole, it reads as {whole}\nin pieces, as {cut}")
            })
        })
}

fn play(trial: &Trial, interface: Interface, cases: &[Case], mut scene: Value) -> Result<(), Halt> {
    let first = cases.iter().find_map(|case| match &case.given {
        Given::Scene(kind, scene) if *kind == interface => Some(scene),
        _ => None,
    });
    for key in ["settings", "task", "replies"] {
        if let Some(value) = first
            .and_then(|it| it.get(key))
            .filter(|_| scene.get(key).is_none())
        {
            scene[key] = value.clone();
        }
    }
    trial.play(interface, scene).map(drop)
}

fn chooses_declared_edges(trial: &Trial, cases: &[Case]) -> Result<(), Halt> {
    let outcomes = [
        json!({}),
        json!({"succeeded": false}),
        json!({"decision": "unheard-of"}),
    ];
    outcomes.iter().try_for_each(|it| {
        play(
            trial,
            Interface::Router,
            cases,
            json!({"outcome": it, "edges": ["success", "failure"]}),
        )
    })
}

fn leaves_other_files(trial: &Trial, _: &[Case]) -> Result<(), Halt> {
    let found = trial.read_backlog(&BacklogFile {
        file_name: "notes.unheard-of".to_owned(),
        content: String::from_utf8_lossy(JUNK).into_owned(),
    })?;
    ensure(found == json!({"stories": null}), || {
        format!("it should give no backlog and no error for `notes.unheard-of`, and gives {found}")
    })
}

fn marks_stories(trial: &Trial, cases: &[Case]) -> Result<(), Halt> {
    let (runtime, name) = (&trial.runtime, &trial.name);
    for case in cases {
        let Given::Backlog(BacklogFile { file_name, content }) = &case.given else {
            continue;
        };
        let statuses = |text: &str| -> Result<Vec<_>, Halt> {
            let stories = runtime
                .read_backlog(name, file_name, text)?
                .ok()
                .flatten()
                .map(|it| it.stories)
                .unwrap_or_default();
            Ok(stories
                .into_iter()
                .map(|it| (it.id, it.status, it.terms))
                .collect())
        };
        let before = statuses(content)?;
        for (at, (id, ..)) in before.iter().enumerate().take(50) {
            ensure(
                runtime.describe_story(name, content, id)?.is_object(),
                || format!("the description of `{id}` is no object"),
            )?;
            let update = StoryUpdate {
                status: Status::Done,
                word: None,
                reason: None,
                at: "2000-01-01T00:00:00Z".to_owned(),
            };
            let (after, mut wanted) = (
                runtime.update_story(name, content, id, update)?,
                before.clone(),
            );
            wanted[at].1 = Status::Done;
            ensure(statuses(&after)? == wanted, || {
                format!("with `{id}` done, `{file_name}` became:\n{after}")
            })?;
        }
    }
    Ok(())
}
