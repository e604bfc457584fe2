//! Builds: a story is done only when its gates pass, whatever its agent claims.

use ralph_model::BacklogOrigin;
use ralph_model::RunResult::{Failure, Interrupted, Paused, Stopped, Success};
use serde_json::json;

use super::harness::{Agent, CONFIG_SH, PRD, Project, assert_has, story_flags};

const ALL_DONE: &str = "B:done A:done C:done";
const NONE_DONE: &str = "B:blocked A:ready C:ready";
const ONLY_A_DONE: &str = "B:ready A:done C:ready";
const GATE: &str = "test ! -e broken";
/// A `config.sh` that names the agent as a shell line. Such an agent must claim each story.
const SHELL_LINE: &str = "AGENT_CMD=agent";

#[test]
fn stories_are_built_in_dependency_order_and_each_is_committed_with_its_status() {
    let run = Project::three_stories().run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!(run.stories(), "ABC");
    assert_eq!(run.buckets(), ALL_DONE);
    assert_eq!(run.uncommitted(), [""; 0]);
    let subjects = ["feat: write A", "feat: write B", "feat: write C"];
    assert_eq!(run.subjects(), subjects);
    assert_eq!(run.committed(), [PRD, "C.txt"]);
    assert_eq!(run.commits()[0].files[PRD].matches("\"done\"").count(), 1);
    let story = &run.prd()["stories"][0];
    assert!(story["startedAt"].as_str().unwrap() <= story["completedAt"].as_str().unwrap());
}

#[test]
fn a_build_does_no_more_iterations_than_it_is_asked_for() {
    for (iterations, result, stories) in [(1, Paused, "A"), (2, Paused, "AB"), (5, Success, "ABC")]
    {
        let run = Project::three_stories().iterations(iterations);
        assert_eq!(run.run_to(result).stories(), stories);
    }
}

#[test]
fn a_claim_that_a_gate_refuses_goes_back_with_the_output() {
    let run = Project::three_stories()
        .iterations(1)
        .on("story", |agent| {
            if agent.once("break") {
                agent.write("broken", "");
            } else {
                agent.remove("broken");
                agent.do_usual_work();
            }
        })
        .run_to(Paused);
    assert_has(&run.prompt("story"), "The check `test ! -e broken` fails.");
    assert_eq!(run.buckets(), ONLY_A_DONE);
}

#[test]
fn a_signal_in_the_echoed_prompt_or_in_a_sentence_completes_nothing() {
    let template = "Finish with:\n<promise>COMPLETE</promise>\n";
    let mut run = Project::three_stories()
        .config(".agents/ralph/PROMPT_build.md", template)
        .config(CONFIG_SH, SHELL_LINE)
        .on("story", |agent| {
            agent.do_usual_work();
            agent.print(agent.prompt());
            agent.print("Not <promise>COMPLETE</promise> yet");
        })
        .run_to(Stopped);
    assert_has(
        &run.reason(),
        "in need of a person: `A`, `C`; waiting for a dependency: `B`",
    );
    let reason = "No completion signal after 3 attempts";
    assert_eq!(run.prd()["stories"][1]["blockedReason"], reason);
    assert_eq!(run.subjects(), [""; 0]);

    // A plain script claims a story by changing a file.
    let reopened = run.file(PRD).replace("\"blocked\"", "\"open\"");
    run.user().write(PRD, &reopened);
    run.build_again(|project| project.config(CONFIG_SH, ""), Success);
    assert!(run.prd()["stories"][1]["blockedReason"].is_null());
}

/// Asserts that an agent whose work fails the gate gains nothing by an edit of the backlog.
#[track_caller]
fn check_edit_gains_nothing(edit: fn(&Agent<'_>), remark: &str) {
    let run = Project::three_stories()
        .iterations(1)
        .settings("general.max_same_agent_retries = 0")
        .on("story", move |agent| {
            agent.write("broken", "");
            edit(agent);
            agent.claim();
        })
        .run_to(Failure);
    assert_eq!(run.buckets(), NONE_DONE);
    assert_eq!(run.subjects(), [""; 0]);
    assert_has(&run.file(PRD), GATE);
    assert_has(&run.remarks(), remark);
}

#[test]
fn an_agent_that_edits_the_backlog_gains_nothing() {
    check_edit_gains_nothing(
        |agent| agent.edit(PRD, GATE, "true"),
        "a quality gate was changed or removed",
    );
    check_edit_gains_nothing(
        |agent| {
            agent.edit(PRD, "\"open\"", "\"done\"");
            agent.edit(PRD, "in_progress", "done");
        },
        "The status of `C` was changed during an attempt, and was put back",
    );
    check_edit_gains_nothing(|agent| agent.remove(PRD), "removed its copy of the backlog");
    check_edit_gains_nothing(
        |agent| agent.write(PRD, r#"{"stories": ["#),
        "The last good copy of the backlog was put back",
    );
    check_edit_gains_nothing(
        |agent| agent.edit(PRD, "\"C\"", "\"Z\""),
        "the unfinished story `C` was removed",
    );
}

#[test]
fn gates_that_were_edited_away_just_before_a_kill_still_count() {
    let mut run = Project::three_stories()
        .on("story", |agent| {
            agent.write("broken", "");
            if agent.once("kill") {
                agent.edit(PRD, GATE, "true");
                agent.user().kill();
            }
        })
        .run_until_killed();
    run.build_again(|project| project.iterations(1), Failure);
    assert_eq!(run.buckets(), NONE_DONE);
}

#[test]
fn a_status_that_the_agent_writes_is_a_claim() {
    let run = Project::three_stories()
        .iterations(1)
        .config(CONFIG_SH, SHELL_LINE)
        .on("story", |agent| {
            agent.do_usual_work();
            agent.edit(PRD, "in_progress", "done");
        })
        .run_to(Paused);
    assert_eq!(run.buckets(), ONLY_A_DONE);
    assert_eq!(run.uncommitted(), [""; 0]);
}

#[test]
fn an_agent_that_ticks_its_story_and_moves_the_file_has_claimed_it() {
    let run = Project::build_from("plans/a.md", "- [ ] A1: First\n- [ ] A2: Second\n")
        .config(CONFIG_SH, SHELL_LINE)
        .on("story", |agent| {
            agent.do_usual_work();
            agent.edit(
                "plans/a.md",
                &format!("[ ] {}", agent.story()),
                &format!("[x] {}", agent.story()),
            );
            if agent.story() == "A2" {
                agent.write("plans/old/a.md", &agent.read("plans/a.md").unwrap());
                agent.remove("plans/a.md");
            }
        })
        .run_to(Success);
    assert_eq!(run.stories(), "A1A2");
    assert_eq!(run.buckets(), "A1:done A2:done");
    assert_eq!(run.file("plans/old/a.md"), run.file("plans/a.md"));
    assert_has(&run.remarks(), "moved the backlog to `plans/old/a.md`");
    assert_eq!(run.uncommitted(), [""; 0]);
}

#[test]
fn the_prompt_points_to_the_documents_that_exist() {
    let project = Project::three_stories().file("docs/spec.md", "");
    let mut run = project.iterations(1).prepare();
    let spec = run.world.workflow_mut().backlog_mut().unwrap();
    let BacklogOrigin::File(file) = &mut spec.origin else {
        panic!("the backlog is a file");
    };
    file.documents = vec!["docs/spec.md".into(), "docs/design.md".into()];
    run.run_to(Paused);
    assert_has(
        &run.prompt("story"),
        "<documents>\n- docs/spec.md\n</documents>",
    );
}

#[test]
fn a_story_that_the_user_adds_during_the_run_is_built() {
    let run = Project::three_stories()
        .on("story", |agent| {
            agent.do_usual_work();
            if agent.once("add") {
                let prd = &agent.user().files()[PRD];
                assert_eq!(prd.matches("in_progress").count(), 1);
                let with_new_story = r#""stories": [{"id": "D", "title": "New"},"#;
                let prd = prd.replace(r#""stories": ["#, with_new_story);
                agent.user().write(PRD, &prd);
            }
        })
        .run_to(Success);
    assert_eq!(run.stories(), "ADBC");
}

#[test]
fn a_failed_iterations_work_is_shelved_and_the_next_prompt_says_where() {
    let run = Project::three_stories()
        .iterations(2)
        .config(CONFIG_SH, "MAX_RETRIES=1")
        .on("story", |agent| {
            if agent.once("fail") {
                agent.write("half.txt", "half");
                agent.exit_with(1);
            } else {
                agent.do_usual_work();
            }
        })
        .run_to(Paused);
    assert_eq!(run.world.shelf("iteration-1").unwrap()["half.txt"], "half");
    assert_has(&run.prompt("story"), "/shelves/iteration-1");
    assert_eq!(run.committed(), [PRD, "A.txt"]);
}

#[test]
fn a_blocked_storys_commits_are_shelved() {
    let run = Project::three_stories()
        .config(CONFIG_SH, "MAX_RETRIES=2\nMAX_STORY_FAILURES=2")
        .on("story", |agent| {
            if agent.story() == "C" {
                return agent.do_usual_work();
            }
            agent.append("broken", "x\n");
            agent.commit("wip");
            agent.exit_with(1);
        })
        .run_to(Stopped);
    assert_eq!(run.stories(), "AAAAC");
    assert_eq!(run.buckets(), "B:blocked A:attention C:done");
    assert_eq!(run.prd()["stories"][1]["blockedReason"], "Failed 2 times");
    assert_eq!(run.subjects(), ["feat: write C"]);
    assert!(!run.has_file("broken"));
    assert_eq!(run.world.shelf("iteration-2").unwrap()["broken"], "x\nx\n");
}

#[test]
fn the_agents_own_commits_are_kept() {
    let run = Project::three_stories()
        .iterations(1)
        .on("story", |agent| {
            agent.do_usual_work();
            agent.commit("own");
        })
        .run_to(Paused);
    assert_eq!(run.subjects(), ["own", "feat: write A"]);
    assert_eq!(run.uncommitted(), [""; 0]);
}

#[test]
fn with_no_commit_nothing_is_committed_and_shelving_spares_earlier_stories() {
    let run = Project::three_stories()
        .flags(|flags| story_flags(flags).no_commit = true)
        .on("story", |agent| {
            agent.append("all.txt", agent.story());
            agent.commit("own");
            agent.exit_with(i32::from(agent.story() == "B"));
        })
        .run_to(Stopped);
    assert_eq!(run.subjects(), [""; 0]);
    assert_eq!(run.file("all.txt"), "AC");
    assert_eq!(run.buckets(), "B:attention A:done C:done");
}

#[test]
fn an_interruption_or_an_outage_counts_against_no_story() {
    let mut run = Project::three_stories()
        .iterations(1)
        .config(CONFIG_SH, "MAX_STORY_FAILURES=1\nMAX_RETRIES=1")
        .on("story", |agent| {
            if agent.once("interrupt") {
                agent.write("half.txt", "");
                agent.user().interrupt();
            } else if agent.once("outage") {
                agent.print("overloaded_error");
                agent.exit_with(1);
            } else {
                agent.do_usual_work();
            }
        })
        .run_to(Interrupted);
    assert_eq!(run.buckets(), NONE_DONE);
    run.build_again(|project| project, Failure);
    assert_has(&run.reason(), "overloaded_error");
    run.build_again(|project| project, Paused);
    assert_eq!(run.committed(), [PRD, "A.txt", "half.txt"]);
}

#[test]
fn stories_that_need_a_person_or_are_stale_are_taken_only_when_asked() {
    // The clock starts in 1970.
    let mut run = Project::build(json!({"stories": [
        {"id": "R", "status": "to-revise"},
        {"id": "D", "status": "in-design"},
        {"id": "S", "status": "in-progress", "startedAt": "1960-01-01T00:00:00Z"},
        {"id": "F", "status": "in-progress", "startedAt": "2999-01-01T00:00:00Z"},
    ]}))
    .run_to(Stopped);
    assert_has(&run.reason(), "marked as in progress: `S`, `F`");
    assert_eq!(run.stories(), "");

    let include_revise = |it: Project| it.flags(|flags| story_flags(flags).include_revise = true);
    run.build_again(include_revise, Stopped);
    assert_eq!(run.stories(), "R");

    run.build_again(|it| it.config(CONFIG_SH, "STALE_SECONDS=60"), Stopped);
    assert_eq!(run.stories(), "RS");
    assert_eq!(run.buckets(), "R:done D:in-design S:done F:active");
}

#[test]
fn a_gate_in_prose_goes_to_the_agent_and_is_listed_as_not_checked() {
    let prd = json!({"qualityGates": ["Looks right in a browser"], "stories": [{"id": "A"}]});
    let run = Project::build(prd).run_to(Success);
    assert!(!run.receipt().verified);
    assert_has(&run.prompt("story"), "- Looks right in a browser");
    assert_has(
        &run.remarks(),
        "Not checked, since this gate is not a command: Looks right in a browser",
    );
}

#[test]
fn single_iterations_remember_each_others_failures() {
    let mut run = Project::three_stories()
        .iterations(1)
        .on("story", |agent| {
            if agent.story() == "C" {
                agent.do_usual_work();
            }
        })
        .run_to(Failure);
    for result in [Failure, Failure, Stopped] {
        run.build_again(|project| project, result);
    }
    assert_eq!(run.buckets(), "B:blocked A:attention C:done");
    assert_eq!(run.uncommitted(), [""; 0]);
}

#[test]
fn a_story_that_is_weakened_or_released_in_the_users_own_file_is_pointed_out() {
    // No checkout has a copy of this file, so the agent edits the user's, as in a run in place.
    const OUTSIDE: &str = "/elsewhere/prd.json";
    let prd = json!([
        {"id": "A"},
        {"id": "B", "steps": ["hard"]},
        {"id": "C", "status": "needs-review"},
    ]);
    let run = Project::build_from(OUTSIDE, &prd.to_string())
        .untrack(OUTSIDE)
        .iterations(1)
        .on("story", |agent| {
            agent.edit(OUTSIDE, "hard", "easy");
            agent.edit(OUTSIDE, "needs-review", "open");
            agent.do_usual_work();
        })
        .run_to(Paused);
    assert_has(&run.remarks(), "status of `B`, `C` changed during the run");
}
