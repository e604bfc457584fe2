use ralph_plugin_sdk::Status;
use ralph_task_data::testing::{assert_summaries, change, check_updates, summary};

use super::*;

const TASKS: &str = "\
# Café ☕
tasks:
  - title: Créer the models,
      with tests
    completed: True # at last
    parallel_group: 2
  - title: \"Add: a cart\"
    description: |
      It holds items.
      completed: true
    Completed: 'false'  # not yet
  - {title: Pay, completed: no, parallel_group: 1}
";

fn offered(text: &str) -> Result<Option<Reading>, Remark> {
    read(text, false)
}

#[test]
fn groups_are_stages_and_other_files_are_declined() {
    assert_summaries(
        offered,
        &[
            (TASKS, "1:Done@2 2:Open@0 3:Open@1"),
            (
                "tasks:\n- title: a\n- title: b\n  done: yes\n",
                "1:Open 2:Done",
            ),
            (
                r#"{"tasks": [{"title": "a", "parallel_group": 1}]}"#,
                "1:Open@1",
            ),
            (
                r#"{"tasks": [{"title": "a", "completed": true}]}"#,
                "1:Done",
            ),
            (
                r#"{"tasks": [{"id": 1, "title": "a", "completed": true}]}"#,
                "none",
            ),
            ("tasks:\n  - name: Install\n    command: make\n", "none"),
            ("services:\n  web: [", "none"),
            (
                "tasks:\n- title: a\n  completed: nearly\n",
                "3:3: `completed` looks like a status…",
            ),
            (
                "tasks:\n- title: a\n  parallel_group: x\n",
                "3:19: `parallel_group` must be…",
            ),
            (
                "a: &x true\ntasks:\n- title: a\n  completed: *x\n",
                "4:14: an alias is not read…",
            ),
            (
                "tasks:\n- title: a\n---\ntasks:\n- title: b\n",
                "4:1: a second YAML document…",
            ),
        ],
    );
    assert!(summary(offered, "tasks:\n\t- title: a\n").ends_with("replace the tabs"));
}

#[test]
fn a_missing_flag_is_added_after_all_of_the_task() {
    for (task, done) in [
        (
            "- title: a # why\n",
            "- title: a # why\n  completed: true\n",
        ),
        ("- title: a\n    b", "- title: a\n    b\n  completed: true"),
        (
            "- title: é\r\n  x:\r\n",
            "- title: é\r\n  x:\r\n  completed: true\r\n",
        ),
        (
            "- title: |\n    é\n\n",
            "- title: |\n    é\n  completed: true\n\n",
        ),
        (
            "- title: a\n  x:\n  - 'b'\n",
            "- title: a\n  x:\n  - 'b'\n  completed: true\n",
        ),
        (
            "- title: a\n  x: [b,\n    c\n   ]\n",
            "- title: a\n  x: [b,\n    c\n   ]\n  completed: true\n",
        ),
        (
            "- title: a\n  x: |\n- title: b\n",
            "- title: a\n  x: |\n  completed: true\n- title: b\n",
        ),
        (
            "- title: a\n  x:\n  -\n- title: b\n",
            "- title: a\n  x:\n  -\n  completed: true\n- title: b\n",
        ),
        (
            "- completed:\n  title: a\n",
            "- completed: true\n  title: a\n",
        ),
        ("- {title: a}\n", "- {title: a,\"completed\": true}\n"),
    ] {
        let written = update(&format!("tasks:\n{task}"), "1", &change(Status::Done));
        assert_eq!(written.expect("it is there"), format!("tasks:\n{done}"));
    }
}

#[test]
fn a_task_is_described_whole() {
    let details = describe(TASKS, "2").expect("it is there");
    assert_eq!(details["description"], "It holds items.\ncompleted: true");
    let details = describe("tasks:\n- title: a\n  source: b.rs\n", "1").expect("it is there");
    assert_eq!(details["extra"], serde_json::json!(["source: b.rs"]));
}

#[test]
fn updates_read_back_and_can_be_undone() {
    check_updates(offered, update, TASKS, str::to_owned);
}

#[test]
fn a_long_list_is_read() {
    let text = format!(
        "tasks:\n{}",
        "- title: é\n  parallel_group: 1\n".repeat(3000)
    );
    assert!(summary(offered, &text).ends_with(" 3000:Open@1"));
}
