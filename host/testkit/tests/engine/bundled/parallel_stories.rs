//! Builds with several jobs: stories side by side, and what their workers share.
//!
//! Conflicts and kills in the merge queue are tested with the test doubles, in `merge_queue.rs` and
//! `crashes.rs`.

use std::sync::atomic::{AtomicU32, Ordering};

use ralph_model::RunResult::{Interrupted, Paused, Stopped, Success};
use ralph_model::{Record, Step};
use ralph_testkit::User;
use serde_json::{Value, json};

use super::harness::{Agent, CONFIG_SH, PRD, Project, Run, assert_has, assert_lacks};

/// Returns a project for four jobs. Each story is given as its id, which is one letter, followed by
/// the ids of those that it depends on.
fn backlog(stories: &[&str], gate: &str) -> Project {
    let story = |letters: &&str| {
        let (id, depends_on) = letters.split_at(1);
        json!({
            "id": id,
            "title": format!("Write {id}"),
            "status": "open",
            "dependsOn": Vec::from_iter(depends_on.chars()),
        })
    };
    let stories = Vec::from_iter(stories.iter().map(story));
    Project::build(json!({"qualityGates": [gate], "stories": stories})).jobs(4)
}

/// Blocks until so many steps satisfy `is_wanted`.
fn wait_for_steps(agent: &Agent<'_>, count: usize, is_wanted: fn(&Step) -> bool) {
    let is_counted = |record: &&Record| is_wanted(&record.step);
    agent.wait_for(|records| records.iter().filter(is_counted).count() >= count);
}

/// Blocks until the run has started so many attempts.
fn wait_for_attempts(agent: &Agent<'_>, count: usize) {
    wait_for_steps(agent, count, |it| matches!(it, Step::AttemptStarted { .. }));
}

/// Returns the ids of the stories that have landed, sorted. Asserts that each has one commit, and
/// that no commit has a story in progress.
#[track_caller]
fn landed(run: &Run) -> String {
    let mut ids = Vec::new();
    for commit in run.commits() {
        assert_lacks(&commit.files[PRD], "in_progress");
        ids.push(commit.subject.replace("feat: write ", ""));
    }
    assert_eq!(run.receipt().commits.len(), ids.len());
    assert_eq!(run.buckets().matches(":done").count(), ids.len());
    ids.sort();
    ids.concat()
}

#[test]
fn a_diamond_is_built_from_merged_work_and_its_sides_at_once() {
    let run = backlog(&["ZAB", "AT", "BT", "T"], "true")
        .on("story", |agent| {
            if ["A", "B"].contains(&agent.story()) {
                wait_for_attempts(agent, 3);
            }
            let found = ["A", "B", "T"].map(|id| agent.read(id).map_or("", |_| id));
            agent.write(agent.story(), &found.concat());
        })
        .run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!(landed(&run), "ABTZ");
    assert_eq!(["A", "B", "Z"].map(|id| run.file(id)), ["T", "T", "ABT"]);
    assert_eq!(run.uncommitted(), [""; 0]);
}

#[test]
fn the_user_may_add_and_drop_stories_while_a_worker_runs() {
    let run = backlog(&["A", "BA"], "true")
        .on("story", |agent| {
            agent.do_usual_work();
            if agent.story() == "A" {
                let mut prd: Value = serde_json::from_str(&agent.user().files()[PRD]).unwrap();
                prd["stories"][1] = json!({"id": "N", "title": "New", "status": "open"});
                agent.user().write(PRD, &prd.to_string());
                // The new story starts while this one is still going.
                wait_for_attempts(agent, 2);
            }
        })
        .run_to(Success);
    assert_eq!(run.buckets(), "A:done N:done");
}

/// Returns a project with two stories that each pass the gate alone, but together need `glue`.
fn clashing_pair(afterwards: fn(&Agent<'_>)) -> Project {
    let gate = "test ! -e A.txt || test ! -e B.txt || test -e glue";
    backlog(&["A", "B"], gate).on("story", move |agent| {
        wait_for_attempts(agent, 2);
        agent.do_usual_work();
        afterwards(agent);
    })
}

#[test]
fn two_stories_that_fail_together_land_once_the_agent_has_repaired_that() {
    let run = clashing_pair(|agent| {
        let prompt = agent.prompt();
        if prompt.contains("does not pass together") && prompt.contains("the output of test") {
            agent.write("glue", "");
        }
    })
    .run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!(landed(&run), "AB");
}

#[test]
fn of_two_stories_that_go_on_failing_together_the_second_is_shelved() {
    let run = clashing_pair(|_| {})
        .config(CONFIG_SH, "MAX_STORY_FAILURES=1")
        .run_to(Stopped);
    assert_eq!(landed(&run).len(), 1);
    let shelves = ["iteration-1", "iteration-2"].map(|name| run.world.shelf(name));
    assert_eq!(shelves.iter().flatten().flatten().count(), 1);
}

#[test]
fn an_agents_own_commits_land_as_one_and_its_claim_in_an_untracked_prd_counts() {
    let run = backlog(&["A", "B"], "test ! -e broken")
        .untrack(PRD)
        .config(CONFIG_SH, "AGENT_CMD=agent")
        .on("story", |agent| {
            wait_for_attempts(agent, 2);
            agent.write("broken", "");
            agent.commit("half");
            agent.remove("broken");
            agent.do_usual_work();
            agent.commit("whole");
            agent.edit(PRD, "\"open\"", "\"done\"");
            agent.edit(PRD, "in_progress", "done");
        })
        .run_to(Success);
    assert_eq!(run.commits().len(), 2);
    assert_eq!(run.uncommitted(), [PRD]);
    assert_eq!(run.buckets(), "A:done B:done");
    assert_eq!(run.count(|step| *step == Step::StoryClaimed), 2);
}

#[test]
fn commits_that_the_user_makes_during_the_work_and_during_its_landing_are_built_on() {
    let mut run = backlog(&["A"], "true")
        .on("story", |agent| {
            agent.do_usual_work();
            agent.user().commit("one", "");
        })
        .prepare();
    let user = run.user();
    run.world = run.world.with_checks(move |_, files| {
        // The work is being checked on top of the user's first commit.
        if files.contains_key("one") && !user.files().contains_key("two") {
            user.commit("two", "");
        }
        Ok(())
    });
    run.run_to(Success);
    assert_eq!(run.subjects(), ["user: one", "user: two", "feat: write A"]);
}

#[test]
fn workers_share_the_cap_of_iterations() {
    let run = backlog(&["A", "B", "C"], "true").iterations(2);
    assert_eq!(landed(&run.run_to(Paused)), "AB");
}

#[test]
fn workers_share_the_budget() {
    let run = backlog(&["A", "B", "C", "D"], "true")
        .jobs(2)
        .agents("claude")
        .max_cost(1.0)
        .on("story", |agent| {
            wait_for_attempts(agent, 2);
            agent.use_tokens(1);
            agent.answer("No.", 0.6);
            // Each reports its own cost, and then learns of the other's.
            agent.may_go_on();
            wait_for_steps(agent, 2, |it| matches!(it, Step::AttemptProgress { .. }));
            assert!(!agent.may_go_on());
        })
        .run_to(Stopped);
    assert_has(&run.reason(), "$1.20 of its budget of $1.00");
    assert_eq!(run.attempts("story"), 2);
    let usage = run.receipt().total().usage.unwrap();
    assert_eq!(usage.cost_usd, Some(1.2));
}

#[test]
fn one_workers_usage_limit_starts_a_cooldown_for_all() {
    let run = backlog(&["A", "BA", "CA"], "true")
        .jobs(2)
        .agents("claude,custom")
        .reviewer("off")
        .on("story", |agent| {
            if agent.request.agent.name == "claude" {
                return agent.fail("Claude AI usage limit reached. Resets in 5 hours");
            }
            agent.do_usual_work();
            agent.claim();
        })
        .run_to(Success);
    let agents = Vec::from_iter(run.requests().into_iter().map(|it| it.agent.name));
    assert_eq!(agents, ["claude", "custom", "custom", "custom"]);
}

/// Returns a project whose two workers are halfway through their stories when `stop` is called.
fn stopped_halfway(stop: fn(&User)) -> Project {
    let workers_halfway = AtomicU32::new(0);
    backlog(&["A", "B"], "true").on("story", move |agent| {
        let file = format!("{}.txt", agent.story());
        if !agent.once(agent.story()) {
            return agent.append(&file, "rest");
        }
        agent.write(&file, "half, ");
        let is_second = workers_halfway.fetch_add(1, Ordering::SeqCst) == 1;
        if is_second {
            stop(&agent.user());
        }
        // Only the stop ends this wait.
        agent.wait_for(|_| false);
    })
}

#[test]
fn after_an_interruption_every_worker_resumes_with_its_work() {
    let mut run = stopped_halfway(|user| user.interrupt()).run_to(Interrupted);
    assert_eq!(run.buckets(), "A:ready B:ready");
    // The stories that have begun keep their workers, even with only one job.
    run.build_again(|project| project.jobs(1), Success);
    assert_eq!(landed(&run), "AB");
    assert_eq!([run.file("A.txt"), run.file("B.txt")], ["half, rest"; 2]);
}

#[test]
fn after_a_kill_every_worker_resumes_with_its_work() {
    let run = stopped_halfway(|user| user.kill()).run_until_killed();
    run.run_to(Success);
    assert_eq!(landed(&run), "AB");
    assert_eq!([run.file("A.txt"), run.file("B.txt")], ["half, rest"; 2]);
}
