use ralph_task_data::testing::{assert_summaries, change, check_updates, summary};

use super::*;

fn offered(text: &str) -> Result<Option<Reading>, Remark> {
    read(text, false)
}

/// Sums up a PRD whose only story has these keys.
fn story(keys: &str) -> String {
    summary(offered, &format!("[{{\"id\": \"A\",\n{keys}}}]"))
}

#[test]
fn each_way_to_give_a_status_is_read() {
    for (keys, status) in [
        (r#""passed": true"#, "Done"),
        (r#""Passes": "TRUE""#, "Done"),
        (r#""is_done": "yes""#, "Done"),
        (r#""done": 1"#, "Done"),
        (r#""implemented": true"#, "Done"),
        (r#""implemented": true, "verified": false"#, "Open"),
        (r#""implemented": true, "passes": false"#, "Open"),
        (r#""done": "When it logs in", "passes": false"#, "Open"),
        (r#""STATUS": "Closed""#, "Done"),
        (r#""state": "finished""#, "Done"),
        (r#""status": "not-started", "passes": false"#, "Open"),
        (r#""status": "Won't fix""#, "skipped"),
        (r#""passes": false, "skip": true"#, "skipped"),
        (r#""passes": false, "blocked": true"#, "Blocked"),
        (
            r#""completedAt": null, "estimate": 3, "steps": [{"done": false}]"#,
            "Open",
        ),
    ] {
        assert_eq!(story(keys), format!("A:{status}"), "{keys}");
    }
}

#[test]
fn what_looks_like_a_status_and_is_not_understood_is_named() {
    for keys in [
        r#""passes": "mostly""#,
        r#""testsPassed": true"#,
        r#""stage": "Done""#,
        r#""progress": 100"#,
        r#""completedAt": "2030-01-02""#,
        r#""state": "accepted""#,
        r#""meta": {"done": true}"#,
        r#""subtasks": [{"done": true}]"#,
    ] {
        let key = keys.split('"').nth(1).expect("a key");
        let found = story(keys);
        assert!(
            found.starts_with(&format!("2:1: `{key}` looks like a status")),
            "{found}"
        );
    }
    assert!(story(r#""status": true"#).starts_with("2:11: `status` is not a word"));
    assert!(story(r#""passes": true, "status": "todo""#).starts_with("2:11: `passes` says"));

    let text = r#"[{"id": "A", "status": "parked"}]"#;
    let reading = offered(text).expect("valid").expect("a PRD");
    assert_eq!(reading.backlog.stories[0].status, Status::Unknown);
    assert!(
        reading.warnings[0]
            .locate(text)
            .starts_with("1:24: the status `parked`")
    );
}

#[test]
fn dependencies_are_read_under_any_key_or_else_named() {
    assert_summaries(
        offered,
        &[
            (
                r#"[{"id": "A"}, {"id": "B", "blockedBy": ["A"]}]"#,
                "A:Open B:Open<A",
            ),
            (
                r#"[{"id": "A", "dependsOn": [], "blocked_by": [{"id": 2}]}, {"id": 2}]"#,
                "A:Open<2 2:Open",
            ),
            (
                r#"[{"id": "A", "blocks": ["B"]}, {"id": "B", "deps": "A"}]"#,
                "A:Open B:Open<A",
            ),
            (
                r#"[{"id": "A"}, {"id": "B", "requires": ["Node 22", "A"]}]"#,
                "A:Open B:Open<A",
            ),
            (
                r#"[{"id": "A", "status": "deferred"}, {"id": "B", "deps": "A"}]"#,
                "A:skipped B:skipped<A",
            ),
            (
                r#"[{"id": "A"}, {"id": "B", "runAfter": "A"}]"#,
                "1:27: `runAfter` looks like a dependency…",
            ),
            (
                r#"[{"id": "A", "dependsOn": [{"story": "B"}]}]"#,
                "1:28: this value of `dependsOn`…",
            ),
        ],
    );
}

#[test]
fn stories_are_found_in_any_list_and_in_groups() {
    assert_summaries(
        offered,
        &[
            (r#"{"features": [{"name": "a", "passes": true}]}"#, "1:Done"),
            (
                r#"{"features": [{"name": "a"}], "stories": [{"id": "A"}]}"#,
                "A:Open",
            ),
            (
                r#"{"phases": [{"id": 1, "done": false}], "stories": [{"id": "A"}]}"#,
                "A:Open",
            ),
            (
                r#"{"stories": [{"id": "A", "tasks": [{"id": 1, "done": false}]}]}"#,
                "A:Open",
            ),
            (
                r#"{"phases": [{"stories": [{"id": "A", "passes": true}, {"id": "B"}]},
                {"stories": []}, {"epics": [{"tasks": [{"id": "C"}]}]},
                {"status": "cancelled", "tasks": [{"id": "D"}]}]}"#,
                "A:Done@0 B:Open@0 C:Open@2 D:skipped@3",
            ),
            (
                r#"{"epics": [{"stories": [{"id": "A"}]}, {"stories": [{"id": "B"}]}]}"#,
                "A:Open B:Open",
            ),
            (
                r#"{"epics": [{"id": "E", "tasks": [{"id": "A"}]},
                {"dependsOn": ["E"], "tasks": [{"id": "B"}]}]}"#,
                "A:Open@0 B:Open@1",
            ),
            (
                r#"{"epics": [{"deps": ["F"], "tasks": []}]}"#,
                "1:22: a group can depend only…",
            ),
            (
                r#"{"phases": [{"done": true, "tasks": [{"id": 1}]}]}"#,
                "1:13: this group is done…",
            ),
            (
                r#"{"phases": [{"tasks": []}, {"jobs": [{"id": 1}]}]}"#,
                "1:28: this entry of `phases`…",
            ),
            (
                r#"{"work": [{"id": 1, "passes": true}]}"#,
                "1:2: `work` looks like a list of tasks…",
            ),
            (
                r#"{"stories": {"A": {"passes": true}}}"#,
                "1:2: `stories` looks like a list of tasks…",
            ),
            (
                r#"{"bugs": [{"id": 1, "done": false}], "tasks": [{"id": 2}]}"#,
                "1:2: `bugs` looks like a second…",
            ),
        ],
    );
}

#[test]
fn other_kinds_of_json_are_declined_unless_the_tracker_is_chosen() {
    for text in [
        r#"{"name": "shop", "scripts": {"test": "jest"}}"#,
        r#"{"version": "2.0.0", "tasks": [{"label": "build", "command": "make"}]}"#,
        r#"{"features": [{"type": "Feature", "geometry": null}]}"#,
        "[1, 2]",
    ] {
        assert_eq!(summary(offered, text), "none");
    }
    assert!(summary(|text| read(text, true), "{}").starts_with("it has no story list"));
}

#[test]
fn a_nested_story_is_described_with_its_phase_and_all_its_keys() {
    let text = r#"{"goal": "Sell", "phases": [{"name": "Base", "stories": [
        {"id": "A", "acceptance": ["One"], "steps": ["Two"], "passed": false}]}]}"#;
    let details = describe(text, "A").expect("it is there");
    assert_eq!(details["criteria"][0], "One");
    assert_eq!(
        details["extra"],
        serde_json::json!([r#"steps: ["Two"]"#, "Part of: name: Base"])
    );
    assert_eq!(details["context"], serde_json::json!(["goal: Sell"]));
}

#[test]
fn an_update_uses_the_files_own_key_and_word() {
    for (text, old, new) in [
        (
            r#"[{"id": "A"}, {"Passed": true}]"#,
            r#""A""#,
            r#""A","Passed": true"#,
        ),
        (r#"[{"id": "A", "done": "No"}]"#, "No", "Yes"),
        (
            r#"[{"id": "A", "state": "new"}, {"state": "Closed"}]"#,
            "new",
            "Closed",
        ),
    ] {
        let written = update(text, "A", &change(Status::Done)).expect("it is there");
        assert_eq!(written, text.replace(old, new));
    }
}

#[test]
fn updates_read_back_and_can_be_undone() {
    for text in [
        "{\"tasks\": [\n\t{\"description\": \"é\", \"passed\": true},\n\t{\"passed\": \"no\"}]}",
        "{\"phases\": [{\"stories\": [\n{\"status\": \"not-started\", \"passes\": false}]},\n\
         {\"stories\": [{\"Status\": \"closed\"}, {\"status\": \"cancelled\"}]}]}",
    ] {
        check_updates(offered, update, text, str::to_owned);
    }
}

#[test]
fn a_long_chain_of_phases_is_read() {
    let phase = |id: u32| {
        format!(
            r#"{{"stories": [{{"id": {}, "blockedBy": [{id}]}}]}}"#,
            id + 1
        )
    };
    let text = format!(
        "{{\"phases\": [{}]}}",
        Vec::from_iter((0..3000).map(phase)).join(",")
    );
    assert!(summary(offered, &text).ends_with(" 3000:Open<2999@2999"));
}
