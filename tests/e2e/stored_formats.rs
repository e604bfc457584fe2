//! What release 0.1.0 left on disk still opens and resumes. `tests/real` tries the other archives.

use serde_json::json;

use crate::support::Env;
use crate::support::archives::{Fixture, STORIES, field_of_each};

#[test]
fn a_finished_build_has_its_receipt_and_can_be_undone() {
    let fixture = Fixture::unpack("build-finished");
    fixture.assert_opens("success", 4);
    let receipt = fixture.receipt();
    assert_eq!(receipt["verified"], true);
    assert_eq!(field_of_each(&receipt["stories"], "id"), STORIES);
    assert_eq!(
        field_of_each(&receipt["stories"], "result"),
        ["succeeded"; 4]
    );
    fixture.assert_stories_landed("main", ["whole"; 4]);
    fixture.assert_receipt_has_commits_of("main");
    fixture.undo("main");
}

#[test]
fn a_killed_build_resumes_in_place_with_its_half_done_story() {
    let fixture = Fixture::unpack("build-killed");
    fixture.assert_opens("killed", 2);
    fixture.resume_in_place();
    fixture.assert_stories_landed("main", ["whole", "half rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_trusted_project_keeps_what_it_was_granted_and_no_more() {
    let mut fixture = Fixture::unpack("trust");
    let is_trusted = |env: &Env| env.ralph(["trust", "--json"]).exits(0).json()["trusted"].clone();
    assert_eq!(is_trusted(&fixture), true);

    fixture
        .env
        .variables
        .push(("DEPLOY_TOKEN", "granted".into()));
    fixture.agent(r#"loop) echo "$DEPLOY_TOKEN" >"$NOTES/token"; echo RALPH_COMPLETE ;;"#);
    fixture.ralph(["run", "Deploy", "-n", "1"]).exits(0);
    assert_eq!(fixture.note("token"), "granted\n");

    fixture.sh(r#"echo "read = ['~/.aws']" >>.agent/ralph-workflow.toml"#);
    assert_eq!(is_trusted(&fixture), false);
}

#[test]
fn a_locked_plugin_loads_from_the_store_with_its_grants() {
    let fixture = Fixture::unpack("plugin-lock");
    assert_eq!(fixture.installed(), "acme@1.2.3");
    let info = fixture
        .ralph(["plugin", "info", "acme", "--json"])
        .exits(0)
        .json();
    assert_eq!(info["grants"]["programs"], json!(["acme"]));
    assert_eq!(info["grants"]["secrets"], json!(["ACME_KEY"]));
    // Without `--yes`, this fails if it has to ask for the grants again.
    fixture.ralph(["plugin", "sync"]).exits(0);
    // A run does not start unless every plugin in the project's lock file loads.
    fixture.ralph(["run", "Greet", "-n", "1"]).exits(0);
}
