use ralph_task_data::testing::{assert_summaries, change, check_updates};
use serde_json::json;

use super::board::Card;
use super::*;

const TASK: &str = "\
---
id: TASK-2
title: >-
  Add a café's
  cart
status: To Do
assignee: [@kim]
created_date: '2029-12-31 10:00'
updated_date: '2030-01-02 03:04'
labels:
  - shop
dependencies:
  - TASK-1
---

## Description

<!-- SECTION:DESCRIPTION:BEGIN -->
It holds items.
status: Done
<!-- SECTION:DESCRIPTION:END -->

## Acceptance Criteria
- [x] #1 It adds
* [ ] #2 It removes

## Implementation Plan
- [ ] Think
";

fn offered(text: &str) -> Result<Option<Reading>, Remark> {
    task_file::has_format(text)
        .then(|| read(text, &Config::default()))
        .transpose()
}

fn write(text: &str, _: &str, change: &StoryUpdate) -> Result<String, Remark> {
    update(text, change, &Config::default())
}

#[test]
fn a_file_is_one_task_whatever_its_boxes_say() {
    assert_summaries(
        offered,
        &[
            (TASK, "TASK-2:Open<TASK-1"),
            (&TASK.replace('\n', "\r"), "1:1: its lines end in CR alone…"),
            (
                &TASK.replace("status: To Do", "Status:\t'DONE'"),
                "TASK-2:Done<TASK-1",
            ),
            (&TASK.replace("To Do", "Won't Do"), "TASK-2:skipped<TASK-1"),
            (&TASK.replace("To Do", "Parked"), "TASK-2:Unknown<TASK-1"),
            (
                &TASK.replace("To Do", ""),
                "2:1: this task has no `status`…",
            ),
            (
                &TASK.replace("- TASK-1", "- a: b"),
                "13:5: this dependency is not understood…",
            ),
            ("---\nid: plan\nstatus: draft\n---\n- [ ] One\n", "none"),
        ],
    );
}

#[test]
fn a_task_is_described_with_its_whole_body() {
    let details = TaskFile::parse(TASK).expect("valid").describe();
    let description = details["description"].as_str().expect("text");
    assert!(description.starts_with("## Description\n\nIt holds items.\n"));
    assert!(description.ends_with("- [ ] Think"));
    assert_eq!(details["criteria"], json!(["It adds", "It removes"]));
    assert_eq!(details["extra"], json!(["labels: - shop"]));
}

#[test]
fn updates_read_back_and_can_be_undone() {
    check_updates(offered, write, TASK, str::to_owned);
    let undated = "---\nid: a\nstatus: \"To Do\" # new\n---\n";
    assert_eq!(
        write(undated, "a", &change(Status::Done)).expect("valid"),
        "---\nid: a\nstatus: \"Done\" # new\nupdated_date: '2030-01-02 03:04'\n---\n"
    );
}

#[test]
fn a_projects_own_statuses_are_read_and_written() {
    let config = Config::parse(Some("statuses: [Inbox, Doing, QA, Live]")).expect("valid");
    let statuses = ["inbox", "Doing", "QA", "Live"].map(|word| config.status(word));
    assert_eq!(
        statuses,
        [
            Status::Open,
            Status::InProgress,
            Status::Unknown,
            Status::Done
        ]
    );
    assert_eq!(config.word(&change(Status::Done)), Ok(Some("Live")));
    assert_eq!(config.word(&change(Status::Blocked)), Ok(None));
    assert!(config.allows_command);
    assert!(
        !Config::parse(Some("auto_commit: true"))
            .expect("valid")
            .allows_command
    );
}

fn card(directory: &str, id: &str, keys: &str) -> Card {
    let text = format!("---\nid: {id}\nstatus: To Do\n{keys}\n---\n");
    Card::parse(format!("{directory}/{id}.md"), &text).expect("valid")
}

#[test]
fn the_board_has_backlogs_order_and_a_parent_waits_for_its_subtasks() {
    let board = |_: &str| {
        let cards = vec![
            card("tasks", "TASK-10", "dependencies: [task-01]"),
            card("tasks", "TASK-2", "dependencies: [10]"),
            card("tasks", "TASK-2.1", "parent_task_id: task-2"),
            card("tasks", "TASK-30", "ordinal: 1000"),
            card("completed", "TASK-1", ""),
        ];
        Ok(Some(board::read(cards, &Config::default())?))
    };
    let wanted = "TASK-30:Open TASK-1:Done TASK-2:Open<TASK-10<TASK-2.1 TASK-2.1:Open<TASK-10 \
                  TASK-10:Open<TASK-1";
    assert_summaries(board, &[("", wanted)]);
    let error = Card::parse("tasks/x.md".to_owned(), "Notes")
        .err()
        .expect("no task");
    assert!(error.starts_with("tasks/x.md:1:1: a task must start"));
}

#[test]
fn a_large_board_is_read() {
    let cards = (0..3000).map(|id| card("tasks", &format!("T-{id}"), "parent_task_id: T-1500"));
    let reading = board::read(cards.collect(), &Config::default()).expect("valid");
    assert_eq!(reading.backlog.stories[1500].depends_on.len(), 2999);
}
