use ralph_task_data::testing::{assert_summaries, change, check_updates, summary};
use serde_json::json;

use super::*;

const TAGGED: &str = r#"{
  "master": {"tasks": [
    {"id": 1, "title": "Base", "status": "done", "dependencies": []},
    {"id": 2, "title": "Cart", "status": "pending", "dependencies": [1], "details": "Use a list",
     "testStrategy": "Add two", "subtasks": [
       {"id": 1, "title": "Add", "status": "done"},
       {"id": 2, "title": "Remove", "status": "pending", "dependencies": [1], "details": "By id"},
       {"id": 3, "title": "Share", "status": "cancelled"}]},
    {"id": 3, "title": "Pay", "status": "review", "dependencies": ["2.2"]},
    {"id": 4, "title": "Fax", "status": "Cancelled"}]},
  "next": {"tasks": [{"id": "1", "title": "Later", "status": "in-progress"}]}
}"#;

fn offered(text: &str) -> Result<Option<Reading>, Remark> {
    read(text, &Surroundings::default())
}

fn write(text: &str, id: &str, change: &StoryUpdate) -> Result<String, Remark> {
    update(text, id, change, &Surroundings::default())
}

#[test]
fn both_shapes_are_read_and_a_prd_is_declined() {
    assert_summaries(
        offered,
        &[
            (TAGGED, "1:Done 2:Open<1 3:NeedsReview<2 4:skipped"),
            (
                r#"{"tasks": [{"id": 1, "testStrategy": "", "Status": "Completed"}]}"#,
                "1:Done",
            ),
            (
                r#"{"mine": {"tasks": [{"id": 1, "dependencies": []}]}}"#,
                "1:Open",
            ),
            (
                r#"{"master": {"tasks": [{"id": 1, "status": []}, {"status": true}]}}"#,
                "1:59: `status` is not…",
            ),
            (
                r#"{"tasks": [{"id": 1, "status": "todo", "dependencies": []}]}"#,
                "none",
            ),
            (
                r#"{"tasks": [{"id": 1, "testStrategy": "", "passes": true}]}"#,
                "none",
            ),
        ],
    );
}

#[test]
fn the_tag_is_the_settings_or_else_the_current_one() {
    let first = |tag: Option<&str>, state: &str| {
        let around = Surroundings {
            is_ours: true,
            tag: tag.map(str::to_owned),
            state: Some(state.to_owned()),
        };
        match read(TAGGED, &around) {
            Ok(reading) => reading.expect("tasks").backlog.stories[0].title.clone(),
            Err(error) => error.locate(TAGGED),
        }
    };
    let state = r#"{"currentTag": "next"}"#;
    assert_eq!(first(None, "{}"), "Base");
    assert_eq!(first(None, state), "Later");
    assert_eq!(first(Some("master"), state), "Base");
    assert!(first(Some("gone"), state).ends_with("one of `master`, `next`"));
    assert!(first(None, "{").contains("state.json:1:"));
}

#[test]
fn the_order_is_task_masters_own() {
    let tasks = json!({"master": {"tasks": [
        {"id": 1, "priority": "low"},
        {"id": 10},
        {"id": 9, "priority": "medium"},
        {"id": 2, "priority": "high", "dependencies": [1]},
        {"id": 3, "priority": "high"},
        {"id": 4, "priority": "low", "status": "in-progress", "subtasks": [{"id": 1}]},
        {"id": 5, "priority": "low", "status": "in-progress"},
    ]}});
    let mut stories = offered(&tasks.to_string())
        .expect("valid")
        .expect("tasks")
        .backlog
        .stories;
    stories.sort_by(|a, b| a.priority.partial_cmp(&b.priority).expect("numbers"));
    let ids = Vec::from_iter(stories.iter().map(|story| story.id.as_str()));
    assert_eq!(ids, ["4", "3", "2", "9", "10", "1", "5"]);
}

#[test]
fn a_task_is_described_and_finished_with_its_subtasks() {
    let details = describe(TAGGED, "2", &Surroundings::default()).expect("it is there");
    assert_eq!(details["criteria"], json!(["Sub-task 2.2: Remove"]));
    let extra = json!([
        "details: Use a list",
        "testStrategy: Add two",
        "Sub-task 2.1 (done): Add",
        "Sub-task 2.2 (pending): Remove\n  after: 1\n  details: By id",
        "Sub-task 2.3 (cancelled): Share",
    ]);
    assert_eq!(details["extra"], extra);
    let written = write(TAGGED, "2", &change(Status::Done)).expect("it is there");
    assert_eq!(written, TAGGED.replace("pending", "done"));
}

#[test]
fn updates_read_back_and_can_be_undone() {
    let text = TAGGED.replace(
        r#""Remove", "status": "pending""#,
        r#""Remove", "status": "done""#,
    );
    check_updates(offered, write, &text.replace("  ", "\t"), str::to_owned);
}

#[test]
fn a_long_list_is_read() {
    let task = |id: u32| json!({"id": id + 1, "dependencies": [format!("{id}.1")], "subtasks": [{"id": 1}]});
    let text = json!({"master": {"tasks": Vec::from_iter((0..3000).map(task))}}).to_string();
    assert!(summary(offered, &text).ends_with(" 3000:Open<2999"));
}
