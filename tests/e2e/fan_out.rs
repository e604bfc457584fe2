//! `ralph_fan_out`: a plan's work units, side by side in one checkout.

use serde_json::json;

use crate::support::{Env, assert_has};

/// `api` and `web` wait for each other to begin, and `docs` needs both.
const WORK: &str = r#"if once "met-$RALPH_UNIT"; then case $RALPH_UNIT in api) echo >"$NOTES/meet" ;; web) cat "$NOTES/meet" ;; esac; fi
echo "${RALPH_UNIT:-all}" >>"$NOTES/units"; cp "$prompt" "$NOTES/prompt-${RALPH_UNIT:-all}"
submit "{\"status\": \"completed\", \"summary\": \"Did ${RALPH_UNIT:-all}.\", \"plan_items_proven\": [{\"plan_item\": \"Step 1: Greet\", \"proof\": \"Seen.\"}]}"
[ -z "$RALPH_UNIT" ] || echo $(ls */done 2>/dev/null) >"$RALPH_UNIT/done""#;

fn with_units(env: Env, more: &str) -> Env {
    let unit = |id: &str, needs: &[&str]| json!({"unit_id": id, "description": format!("Write the {id}."), "allowed_directories": [id], "dependencies": needs});
    let plan = json!({"steps": [{"title": "Greet", "content": "In three parts."}], "work_units": [unit("docs", &["api", "web"]), unit("api", &[]), unit("web", &[])]});
    env.write("../notes/plan", plan.to_string());
    env.pipe("meet");
    env.agent(&format!(
        "planning) cp \"$NOTES/plan\" \"$RALPH_ARTIFACT\" ;;\ndevelopment) {WORK}\n{more} ;;"
    ));
    env.write(".agent/pipeline.toml", "phases.development.parallelization = { max_parallel_workers = 2, build_directories = ['target'] }");
    env.write(".gitignore", "target\n");
    env.sh("git add -A; git commit -q --amend -m start");
    env
}

fn units(env: &Env) -> String {
    env.sh("sort $NOTES/units | tr '\\n' ' '")
}

#[test]
fn a_worker_with_no_artifact_has_failed_and_only_what_is_missing_is_done_again() {
    let env = with_units(
        Env::new(),
        r#"[ $RALPH_UNIT = web ] && once lazy && rm "$RALPH_ARTIFACT"; true"#,
    );
    env.general("max_same_agent_retries = 0");
    env.ralph(["-Q"])
        .exits(0)
        .says("`docs`: it was not started")
        .says("`web`: the last answer was refused");
    assert_eq!(
        (units(&env), env.committed()),
        (
            "api docs web web".into(),
            "api/done\ndocs/done\nweb/done".into()
        )
    );
}

#[test]
fn checks_that_fail_after_the_join_and_a_review_that_objects_go_to_one_agent() {
    let objects = r#"[ -n "$RALPH_UNIT" ] || touch glue ;;
development_analysis) once objected && submit '{"status": "request_changes", "summary": "More.", "how_to_fix": ["More."]}'; true"#;
    let env = with_units(Env::new(), objects);
    env.write(
        ".agent/pipeline.toml",
        env.read(".agent/pipeline.toml")
            + "\nphases.development.artifact_proof_policy.require_analysis_proof = false",
    );
    env.ralph(["-Q", "--check", "test ! -e api || test -e glue"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(units(&env), "all all api docs web");
    assert_eq!(env.records("worker-started").len(), 3);
}

#[test]
fn after_a_kill_only_the_unfinished_units_are_done_and_undo_takes_all_back() {
    let env = with_units(
        Env::new(),
        r#"[ $RALPH_UNIT = docs ] && once killed && signal KILL; true"#,
    );
    env.ralph(["-Q"]).gets_killed();
    env.ralph(["resume"]).exits(0);
    assert_eq!(
        (units(&env), env.committed()),
        (
            "api docs docs web".into(),
            "api/done\ndocs/done\nweb/done".into()
        )
    );
    env.ralph(["undo", "--yes"]).exits(0);
    assert_eq!(
        (env.subjects(), env.status(), env.has("api/done")),
        ("start".into(), String::new(), false)
    );
}

#[test]
fn a_folder_that_is_a_link_is_given_to_no_worker() {
    let env = with_units(Env::new(), "");
    env.sh("mkdir ../outside; ln -s ../outside docs; git add -A; git commit -qm link");
    env.ralph(["-Q"])
        .exits(1)
        .complains("a worker cannot be given `docs`");
    assert_eq!(env.sh("ls ../outside"), "");
}

#[test]
fn a_unit_is_judged_by_its_artifact_whatever_its_agent_exits_with() {
    let env = with_units(Env::new(), "exit 7");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(units(&env), "api docs web");
}

#[test]
fn a_parallel_plan_reaches_the_agent_as_work_units_do() {
    let env = Env::new();
    let unit = |id: &str, needs: &[&str]| json!({"id": id, "description": format!("Write the {id}."), "edit_area": {"directories": [id]}, "depends_on": needs});
    env.write("../notes/plan", json!({"steps": [{"title": "Greet", "content": "In parts."}], "parallel_plan": [unit("api", &[]), unit("web", &["api"])]}).to_string());
    env.agent(r#"planning) cp "$NOTES/plan" "$RALPH_ARTIFACT" ;;"#);
    env.ralph(["-Q"]).exits(0);
    assert_has(
        &env.note("prompt-development"),
        "- web: Write the web.\n  - Keeps to: web\n  - Comes after: api\n",
    );
    assert_has(&env.note("prompt-development"), "sub-agents");
}
