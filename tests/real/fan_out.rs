//! A plan's work units in one real checkout, each confined to its own directories.

use serde_json::json;

use crate::support::tiers::in_every_tier;
use crate::support::{Env, assert_has};

/// `api` and `web` wait for each other to begin, and `docs` needs both.
const WORK: &str = r#"if once "met-$RALPH_UNIT"
    then case $RALPH_UNIT in api) echo >"$NOTES/meet" ;; web) cat "$NOTES/meet" ;; esac; fi
echo "${RALPH_UNIT:-all}" >>"$NOTES/units"; cp "$prompt" "$NOTES/prompt-${RALPH_UNIT:-all}"
proven='"plan_items_proven": [{"plan_item": "Step 1: Greet", "proof": "Seen."}]'
submit "{\"status\": \"completed\", \"summary\": \"Did ${RALPH_UNIT:-all}.\", $proven}"
[ -z "$RALPH_UNIT" ] || echo $(ls */done 2>/dev/null) >"$RALPH_UNIT/done""#;

fn with_units(env: Env, more: &str) -> Env {
    let unit = |id: &str, needs: &[&str]| {
        json!({
            "unit_id": id,
            "description": format!("Write the {id}."),
            "allowed_directories": [id],
            "dependencies": needs,
        })
    };
    let plan = json!({
        "steps": [{"title": "Greet", "content": "In three parts."}],
        "work_units": [unit("docs", &["api", "web"]), unit("api", &[]), unit("web", &[])],
    });
    env.write("../notes/plan", plan.to_string());
    env.pipe("meet");
    env.agent(&format!(
        "planning) cp \"$NOTES/plan\" \"$RALPH_ARTIFACT\" ;;\ndevelopment) {WORK}\n{more} ;;"
    ));
    env.write(
        ".agent/pipeline.toml",
        "[phases.development.parallelization]
        max_parallel_workers = 2
        build_directories = ['target']",
    );
    env.write(".gitignore", "target\n");
    env.sh("git add -A; git commit -q --amend -m start");
    env
}

fn units(env: &Env) -> String {
    env.sh("sort $NOTES/units | tr '\\n' ' '")
}

#[test]
fn units_run_in_order_and_the_sandbox_keeps_each_to_its_directories() {
    in_every_tier(|env, is_confined| {
        let stray = r#"touch "target/$RALPH_UNIT" && echo >>$NOTES/built
            [ $RALPH_UNIT != docs ] || { touch top.txt; echo x >>api/done
            echo x >.agent/workers/api/forged; git tag by-worker; true; }"#;
        let env = with_units(env, stray);
        env.in_tier("-Q", &["--check", "test ! -e api || test -e docs/done"])
            .exits(0)
            .says("[docs] started: Write the docs.")
            .says("Did api.");
        assert_eq!(
            (units(&env), env.read("docs/done")),
            ("api docs web".into(), "api/done web/done\n".into())
        );
        assert_eq!(
            env.sh("wc -l <$NOTES/built; git rev-list --count HEAD"),
            "3\n2"
        );
        let copy = env.copy();
        let escapes = [
            env.has("top.txt"),
            env.read("api/done").contains('x'),
            copy.join(".agent/workers/api/forged").exists(),
            env.sh(&format!("git -C {copy:?} tag")) == "by-worker",
        ];
        assert_eq!(escapes, [!is_confined; 4]);
        assert_has(&env.read(".agent/DEVELOPMENT_RESULT.md"), "Did web.");
        assert_has(&env.note("prompt-web"), "You can write only in web,");
        assert_has(&env.note("prompt-planning"), "`work_units`");
        assert_eq!(env.status(), "");
    });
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
fn a_directory_that_is_a_link_is_given_to_no_worker() {
    let env = with_units(Env::new(), "");
    env.sh("mkdir ../outside; ln -s ../outside docs; git add -A; git commit -qm link");
    env.ralph(["-Q"])
        .exits(1)
        .complains("a worker cannot be given `docs`");
    assert_eq!(env.sh("ls ../outside"), "");
}
