//! The tools that hand in an artifact, and those on the plan's draft.

use serde_json::{Value, json};

use crate::support::{Tools, assert_has};

#[test]
fn an_artifact_is_validated_and_stored() {
    let tools = Tools::new();
    let submit = |kind: &str, content: &str| json!({"artifact_type": kind, "content": content});
    tools.refuses(
        "ralph_submit_artifact",
        submit("plan", r#"{"steps": [{"title": "t"}]}"#),
        "`steps.0`, \"content\" is a required",
    );
    tools.refuses("ralph_submit_artifact", submit("poem", "{}"), "`plan`");
    tools.refuses(
        "ralph_submit_artifact",
        submit(
            "review_analysis_decision",
            "{status: 'maybe', summary: 's'}",
        ),
        "`status`",
    );
    assert_eq!(
        tools.text(
            "ralph_submit_artifact",
            submit("skip", "```json\n{type: 'skip', reason: 'r',}\n```")
        ),
        "Artifact submitted: commit_message"
    );
    let plan = json!({"steps": [{"title": "Greet", "content": "c"}]});
    tools.text(
        "ralph_submit_artifact",
        json!({"artifact_type": "plan", "content": plan}),
    );
    let stored = tools.project.read(".agent/artifacts/plan.json");
    let stored: Value = serde_json::from_str(&stored).unwrap();
    assert_eq!(stored["content"]["steps"][0]["title"], "Greet");
    assert_has(&tools.project.read(".agent/PLAN.md"), "Greet");
    assert_eq!(
        tools.text("declare_complete", json!({"summary": "s"})),
        "Task declared complete: s"
    );
}

#[test]
fn a_plan_is_drafted_and_references_follow_its_steps() {
    let tools = Tools::new();
    let step =
        |title: &str, after: &[u32]| json!({"title": title, "content": "c", "depends_on": after});
    assert_eq!(
        tools.json("ralph_get_plan_draft", json!({})),
        json!({"staged_sections": []})
    );
    let design = json!({"acceptance_criteria": {"criteria": [
        {"id": "AC-01", "satisfied_by_steps": [2]},
        {"id": "AC-02", "satisfied_by_steps": [3]},
    ]}});
    let staged = tools.json(
        "ralph_submit_plan_section",
        json!({"section": "design", "content": design.to_string()}),
    );
    assert_has(&staged["validation_warnings"].to_string(), "steps");
    tools.refuses("ralph_finalize_plan", json!({}), "steps");
    let entries = json!([
        {"section": "steps", "content": [step("a", &[]), step("b", &[1])]},
        {"section": "steps", "content": step("c", &[1, 2]), "mode": "append"},
    ]);
    tools.text("ralph_submit_plan_sections", json!({"entries": entries}));
    tools.refuses(
        "ralph_submit_plan_sections",
        json!({"entries": [{"section": "steps", "content": []}, {"section": "odd"}]}),
        "`section`",
    );
    tools.text(
        "ralph_insert_plan_step",
        json!({"index": "1", "title": "first", "content": "c"}),
    );
    let removed = tools.json("ralph_remove_plan_step", json!({"step_number": 3}));
    assert_eq!(
        (
            &removed["dropped_ac_satisfied_by_steps"],
            &removed["reindex_map"]
        ),
        (&json!(["AC-01"]), &json!({"1": 1, "2": 2, "4": 3}))
    );
    tools.text(
        "ralph_move_plan_step",
        json!({"from_step_number": 1, "to_index": 3}),
    );
    tools.text(
        "ralph_patch_step",
        json!({"step_number": 2, "step": {"title": "C", "depends_on": [1, 4]}}),
    );
    tools.text(
        "ralph_replace_plan_step",
        json!({"step_number": 3, "step": step("last", &[2])}),
    );
    tools.refuses(
        "ralph_remove_plan_step",
        json!({"step_number": 9}),
        "no step",
    );
    assert_eq!(tools.json("ralph_validate_draft", json!({}))["valid"], true);
    tools.text("ralph_finalize_plan", json!({}));

    let shown = tools.json("ralph_get_plan_draft", json!({}));
    let steps = shown["draft"]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["number"], it["title"], it["depends_on"]]));
    assert_eq!(
        json!(Vec::from_iter(steps)),
        json!([[1, "a", []], [2, "C", [1, 4]], [3, "last", [2]]])
    );
    assert_eq!(
        shown["draft"]["design"]["acceptance_criteria"]["criteria"][1]["satisfied_by_steps"],
        json!([2])
    );
    assert_eq!(shown["source"], "finalized_plan");
}
