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

#[path = "../../plugins/trackers/backlog-md/src/lib.rs"]
mod backlog_md;
#[path = "../../plugins/trackers/beads/src/lib.rs"]
mod beads;
#[path = "../../plugins/trackers/checklist/src/lib.rs"]
mod checklist;
#[path = "../../plugins/trackers/feature-list/src/lib.rs"]
mod feature_list;
#[path = "../../plugins/trackers/kiro/src/lib.rs"]
mod kiro;
#[path = "../../plugins/trackers/openspec/src/lib.rs"]
mod openspec;
#[path = "../../plugins/trackers/prd-json/src/lib.rs"]
mod prd_json;
#[path = "../../plugins/trackers/ralphex/src/lib.rs"]
mod ralphex;
#[path = "../../plugins/trackers/ralphy/src/lib.rs"]
mod ralphy;
#[path = "../../plugins/trackers/spec-kit/src/lib.rs"]
mod spec_kit;
#[path = "../../plugins/trackers/task-master/src/lib.rs"]
mod task_master;

/// Stands in for the host, which has chosen the tracker and has no settings or other files.
mod tracker_host {
    pub(crate) use sdk::tracker_host::Placement;

    pub(crate) fn path() -> String {
        String::new()
    }
    pub(crate) fn settings() -> String {
        "{}".to_owned()
    }
    pub(crate) fn companion(_: &str) -> Option<String> {
        None
    }
    pub(crate) fn is_chosen() -> bool {
        true
    }
    pub(crate) fn arrange(_: &[Placement]) {}
    pub(crate) fn resume_in_progress() {}
    pub(crate) fn warn(_: &str) {}
}

#[macro_export]
macro_rules! export_work_source {
    ($source:ty) => {};
}

#[macro_export]
macro_rules! export_tracker {
    // Each Markdown tracker has this name. It is checked without its bridge to the host.
    (Plugin) => {
        pub(crate) fn check(content: &str) {
            $crate::check_markdown(std::marker::PhantomData::<Plugin>, content);
        }
    };
    ($tracker:ty) => {
        pub(crate) const CHECK: fn(&str, &str) = $crate::check::<$tracker>;
    };
}

/// The keys that an update may change, in lower case and without `_` or `-`.
const STATUS_KEYS: &str = "status state passes passed passing pass complete completed done \
    finished isdone iscomplete iscompleted implemented tested verified checked closed resolved \
    blocked blockedreason statusreason startedat completedat updatedat closedat closereason";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let stretched = stretched(input);
    let content = String::from_utf8_lossy(stretched.as_deref().unwrap_or(input));
    checklist::check(&content);
    kiro::check(&content);
    openspec::check(&content);
    ralphex::check(&content);
    spec_kit::check(&content);
    backlog_md::CHECK("task.md", &content);
    beads::CHECK("issues.jsonl", &content);
    feature_list::CHECK("feature_list.json", &content);
    prd_json::CHECK("prd.json", &content);
    ralphy::CHECK("tasks.yaml", &content);
    task_master::CHECK("tasks.json", &content);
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

fn check<T: Tracker>(name: &str, content: &str) {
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
        compare_json(content, &written);
        let mut found = T::read(name, &written)
            .expect("it can still be read")
            .expect("a backlog");
        // Task Master's order depends on what is in progress.
        for (new, old) in found.stories.iter_mut().zip(&backlog.stories) {
            new.priority = old.priority;
        }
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
        now == status || (status != Status::Done && [Status::Open, story.status].contains(&now)),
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
            let others = fields.into_iter().filter(|(key, _)| !is_status_key(key));
            others
                .map(|(key, value)| (key, without_statuses(value)))
                .collect()
        }
        other => other,
    }
}

fn is_status_key(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-'], "");
    STATUS_KEYS.split(' ').any(|it| it == key)
}
