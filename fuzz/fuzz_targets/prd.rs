//! Reading a backlog in either format, and writing a status back.
#![no_main]

// As in `agent_output.rs`, the plugins take this crate for their SDK.
extern crate ralph_plugin_sdk as sdk;
extern crate self as ralph_plugin_sdk;

use std::collections::BTreeSet;

use ralph_fuzz::{Dice, stretched};
use sdk::*;
use serde_json::Value;

#[path = "../../plugins/trackers/checklist/src/lib.rs"]
mod checklist;
#[path = "../../plugins/trackers/prd-json/src/lib.rs"]
mod prd_json;

#[macro_export]
macro_rules! export_tracker {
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
    checklist::CHECK("prd.md", &content, compare_checklists);
    prd_json::CHECK("prd.json", &content, compare_json);
});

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

fn compare_checklists(before: &str, after: &str) {
    assert_eq!(before.len(), after.len());
    assert!(
        before
            .bytes()
            .zip(after.bytes())
            .filter(|(a, b)| a != b)
            .count()
            <= 1
    );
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
