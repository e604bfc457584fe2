use ralph_task_data::testing::{assert_summaries, check_updates, summary};

use super::*;

const FEATURES: &str = r#"[
  {"category": "base", "description": "It starts", "steps": ["Run it"], "passes": true},
  {"category": "cart", "description": "It adds", "steps": ["Add", "Look"], "passes": false}
]"#;

fn offered(text: &str) -> Result<Option<Reading>, Remark> {
    read(text, false)
}

#[test]
fn features_go_one_after_another_and_other_files_are_declined() {
    assert_summaries(
        offered,
        &[
            (FEATURES, "1:Done@0 2:Open@1"),
            (
                &FEATURES.replace("  ", "\t").replace("passes", "Passes"),
                "1:Done@0 2:Open@1",
            ),
            (
                r#"{"features": [{"id": "F1", "priority": 2, "passes": false}]}"#,
                "F1:Open@0",
            ),
            (
                r#"[{"name": "a", "passes": "partly"}]"#,
                "1:16: `passes` looks like a status…",
            ),
            (
                r#"[{"category": "a" "passes": true}]"#,
                "1:18: expected comma",
            ),
            (r#"[{"id": "A", "priority": 2, "passes": false}]"#, "none"),
            (
                r#"[{"id": "A", "status": "open", "passes": false}]"#,
                "none",
            ),
            (r#"{"userStories": [{"id": "A", "passes": false}]}"#, "none"),
            ("[]", "none"),
        ],
    );
}

#[test]
fn priorities_that_differ_from_the_order_are_pointed_out() {
    let text = r#"{"features": [{"id": 1, "priority": 2, "passes": false},
{"id": 2, "priority": 1, "passes": false}]}"#;
    let reading = offered(text).expect("valid").expect("features");
    assert!(
        reading.warnings[0]
            .locate(text)
            .starts_with("2:1: features are built in the file's")
    );
}

#[test]
fn the_steps_are_the_criteria() {
    let details = describe(FEATURES, "2").expect("it is there");
    assert_eq!(details["description"], "It adds");
    assert_eq!(details["criteria"], serde_json::json!(["Add", "Look"]));
    assert_eq!(details["extra"][0], "category: cart");
}

#[test]
fn updates_read_back_and_can_be_undone() {
    check_updates(offered, update, FEATURES, str::to_owned);
}

#[test]
fn a_long_list_is_read() {
    let text = format!("[{}]", r#"{"name": "a", "passes": false},"#.repeat(3000));
    assert!(summary(offered, &text).ends_with(" 3000:Open@2999"));
}
