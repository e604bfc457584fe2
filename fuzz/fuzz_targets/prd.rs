//! Reading a backlog in each format, and writing a status back.
#![no_main]

// As in `agent_output.rs`, the plugins take this crate for their SDK.
extern crate ralph_plugin_sdk as sdk;
extern crate self as ralph_plugin_sdk;

use std::collections::BTreeSet;
use std::marker::PhantomData;

use ralph_fuzz::{Dice, stretched};
use ralph_markdown_tasks::testing::{STATUSES, assert_update};
use ralph_markdown_tasks::{Document, Format, Markdown};
use sdk::*;
use serde_json::Value;

#[path = "../../plugins/trackers/checklist/src/lib.rs"]
mod checklist;
#[path = "../../plugins/trackers/kiro/src/lib.rs"]
mod kiro;
#[path = "../../plugins/trackers/openspec/src/lib.rs"]
mod openspec;
#[path = "../../plugins/trackers/prd-json/src/lib.rs"]
mod prd_json;
#[path = "../../plugins/trackers/ralphex/src/lib.rs"]
mod ralphex;
#[path = "../../plugins/trackers/spec-kit/src/lib.rs"]
mod spec_kit;

#[macro_export]
macro_rules! export_tracker {
    // Each Markdown tracker has this name. It is checked without its bridge to the host.
    (Plugin) => {
        pub(crate) fn check(content: &str) {
            $crate::check_markdown(std::marker::PhantomData::<Plugin>, content);
        }
    };
    ($tracker:ty) => {
        pub(crate) const CHECK: fn(&str, &str, fn(&str, &str)) = $crate::check::<$tracker>;
    };
}

const STATUS_KEYS: [&str; 9] = [
    "status",
    "passes",
    "complete",
    "completed",
    "blockedReason",
    "status_reason",
    "startedAt",
    "completedAt",
    "updatedAt",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let stretched = stretched(input);
    let content = String::from_utf8_lossy(stretched.as_deref().unwrap_or(input));
    checklist::check(&content);
    kiro::check(&content);
    openspec::check(&content);
    ralphex::check(&content);
    spec_kit::check(&content);
    prd_json::CHECK("prd.json", &content, compare_json);
});

fn check_markdown<F: Format>(_: PhantomData<Markdown<F>>, content: &str) {
    Document::recognises::<F>("tasks.md", content);
    let Ok(document) = Document::parse::<F>(content) else {
        return;
    };
    let stories = document.placements(false);
    let ids: BTreeSet<_> = stories.iter().map(|it| &it.id).collect();
    assert_eq!(ids.len(), stories.len(), "an id is repeated");
    if !stories.is_empty() {
        let mut dice = Dice::new(content.as_bytes());
        assert_update::<F>(content, dice.below(stories.len()), dice.pick(&STATUSES));
    }
}

/// `compare` gets the file as it was before an update, and after.
fn check<T: Tracker>(name: &str, content: &str, compare: fn(&str, &str)) {
    let Ok(Some(backlog)) = T::read(name, content) else {
        return;
    };
    let ids: BTreeSet<_> = backlog.stories.iter().map(|it| &it.id).collect();
    // The engine refuses these.
    if ids.is_empty() || ids.len() < backlog.stories.len() {
        return;
    }
    let mut dice = Dice::new(content.as_bytes());
    let index = dice.below(ids.len());
    let story = &backlog.stories[index];
    T::describe(content, &story.id).expect("a story that was read can be described");

    let write = |content: &str, update: &StoryUpdate| {
        let written = T::update(content, &story.id, update).expect("the story is there");
        compare(content, &written);
        let mut found = T::read(name, &written)
            .expect("it can still be read")
            .expect("a backlog");
        let now = std::mem::replace(&mut found.stories[index], story.clone());
        assert_eq!(
            text(&found),
            text(&backlog),
            "more than that story has changed"
        );
        let Story {
            status,
            word,
            reason,
            started_at,
            ..
        } = story.clone();
        let rest = Story {
            status,
            word,
            reason,
            started_at,
            ..now.clone()
        };
        assert_eq!(text(&rest), text(story), "more than its status has changed");
        (written, now.status)
    };
    let status = dice.pick(&[
        Status::Open,
        Status::InProgress,
        Status::Done,
        Status::Blocked,
    ]);
    let reason = (status == Status::Blocked).then(|| "a \"reason\"\n\\ é".to_owned());
    let update = StoryUpdate {
        status,
        word: None,
        reason,
        at: "2026-07-04T12:00:00.000Z".into(),
    };

    let (written, now) = write(content, &update);
    // Some formats can only say whether a story is done.
    assert!(
        now == status || (now == Status::Open && status != Status::Done),
        "it is {now:?}"
    );
    let back = StoryUpdate {
        status: story.status,
        word: story.word.clone(),
        reason: None,
        ..update
    };
    assert_eq!(
        write(&written, &back).1,
        story.status,
        "its status could not be put back"
    );
}

/// The SDK's types have no `==`.
fn text(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}")
}

/// By a reader other than the plugin's, as other tools have.
fn compare_json(before: &str, after: &str) {
    let Ok(before) = serde_json::from_str(before) else {
        return;
    };
    let after = serde_json::from_str(after).expect("plain JSON stays so");
    assert_eq!(without_statuses(before), without_statuses(after));
}

fn without_statuses(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_statuses).collect(),
        Value::Object(fields) => {
            let others = fields
                .into_iter()
                .filter(|(key, _)| !STATUS_KEYS.contains(&key.as_str()));
            others
                .map(|(key, value)| (key, without_statuses(value)))
                .collect()
        }
        other => other,
    }
}
