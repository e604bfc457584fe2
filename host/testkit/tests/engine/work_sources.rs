//! Builds from a work source: claims, updates, crashes and outages.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ralph_model::RunResult::{Interrupted, Stopped, Success};
use ralph_model::{BacklogOrigin, PluginUse, Step, WorkSourceSpec};
use ralph_testkit::{Attempt, Board, Fault, World};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Returns a project whose work source has these items. Its agent can reach the source too.
fn with_source(
    jobs: u32,
    items: &str,
    agent: impl Fn(&Attempt<'_>, &Board) + Send + Sync + 'static,
) -> World {
    let mut workflow = one_phase(jobs);
    workflow.backlog_mut().unwrap().origin = BacklogOrigin::Source(WorkSourceSpec {
        source: PluginUse::default(),
        folder: None,
        documents: Vec::new(),
    });
    let board = Arc::new(OnceLock::new());
    let shared = Arc::clone(&board);
    let world = World::new(workflow, move |it| agent(it, shared.get().unwrap()));
    board.get_or_init(|| world.board()).set(items);
    world.with_checks(test)
}

/// Returns a project in which `a` and then `b` land, `c` fails, and `d` goes to somebody else.
fn mixed(jobs: u32) -> World {
    let items = "d open\nb open a\na open\nc open\n";
    let world = with_source(jobs, items, |attempt, _| match attempt.story() {
        "c" => attempt.write("c", "broken"),
        _ => do_story(attempt),
    });
    world.board().contest("d");
    world
}

#[track_caller]
fn assert_mixed_is_built(world: &World, case: &str) {
    let ending = world.run().unwrap();
    let found = (ending.result, world.board().statuses());
    let expected = (Stopped, "d:in-progress b:done a:done c:blocked".to_owned());
    assert_eq!(found, expected, "{case}\n{}", journal(world));
    assert_eq!(landed(&world.user().log()), ["a", "b"], "{case}");
}

#[test]
fn a_fault_at_any_record_loses_no_update_and_builds_nothing_twice() {
    for jobs in [1, 3] {
        let undisturbed = mixed(jobs);
        assert_mixed_is_built(&undisturbed, "undisturbed");
        let mut points = fault_points(&undisturbed);
        // The source's own records are few, and are always tried.
        for record in undisturbed.records() {
            let is_the_sources = matches!(
                record.step,
                Step::ClaimStarted { .. } | Step::ClaimEnded { .. } | Step::UpdateSent { .. }
            );
            if jobs == 1 && is_the_sources {
                points.extend([Fault::KillBefore, Fault::KillAfter].map(|it| (it, record.seq)));
            }
        }
        for (fault, seq) in points {
            let world = mixed(jobs);
            world.fail_at(seq, fault);
            if world.run().is_ok() {
                let claimed = world.board().statuses().replace("d:in-progress", "");
                assert!(!claimed.contains("in-progress"), "{seq}: {claimed}");
            }
            assert_mixed_is_built(&world, &format!("{jobs} jobs, {fault:?} at {seq}"));
        }
    }
}

#[test]
fn an_outage_at_any_call_is_waited_out() {
    for jobs in [1, 3] {
        let undisturbed = mixed(jobs);
        assert_mixed_is_built(&undisturbed, "undisturbed");
        for takes_effect in [false, true] {
            for call in sample(undisturbed.board().calls(), usize::from(takes_effect), 5) {
                let world = mixed(jobs);
                world.board().go_down(call, 10 * MINUTE, takes_effect);
                assert_mixed_is_built(&world, &format!("{jobs} jobs, call {call}"));
            }
        }
    }
}

#[test]
fn a_long_outage_stops_the_run_and_its_update_is_sent_later() {
    let world = with_source(1, "a open\n", |attempt, board| {
        do_story(attempt);
        board.go_down(board.calls(), 600 * MINUTE, false);
    });
    let ending = run_to(&world, Stopped);
    assert!(ending.reason.contains("it is down"), "{}", ending.reason);
    assert_eq!(world.board().statuses(), "a:in-progress");
    assert!(world.sleeps().iter().sum::<Duration>() < 35 * MINUTE);

    world.board().come_up();
    run_to(&world, Success);
    assert_eq!(world.board().statuses(), "a:done");
    assert_eq!(attempts(&world), 1);
}

#[test]
fn an_item_that_another_finishes_during_a_stop_is_given_up() {
    for jobs in [1, 3] {
        let stopped = || {
            let world = with_source(jobs, "a open\nb open a\n", |attempt, _| {
                do_story(attempt);
                if attempt.story() == "a" {
                    attempt.user().interrupt();
                }
            });
            run_to(&world, Interrupted);
            assert_eq!(world.board().statuses(), "a:open b:open");
            world.board().set("a done\nb open a\n");
            world
        };
        let first = stopped().records().len() as u64 + 1;
        for seq in first..first + 12 {
            let world = stopped();
            world.fail_at(seq, Fault::KillBefore);
            world.run().unwrap_err();
            run_to(&world, Success);
            assert_eq!(landed(&world.user().log()), ["b"], "{}", journal(&world));
            assert_eq!(world.board().statuses(), "a:done b:done");
        }
    }
}

#[test]
fn a_failure_does_not_reopen_an_item_that_a_person_has_closed_meanwhile() {
    let world = with_source(1, "a open\n", |attempt, board| {
        attempt.write("a", "broken");
        board.set("a done\n");
    });
    world.run().unwrap();
    assert_eq!(world.board().statuses(), "a:done");
    let iterations = count(&world, |it| matches!(it, Step::IterationEnded { .. }));
    assert_eq!(iterations, 1);
}

#[test]
fn an_item_that_is_removed_is_no_obstacle() {
    let world = with_source(1, "a open\nb open\nc open\n", |attempt, board| {
        do_story(attempt);
        if attempt.story() == "a" {
            board.set("c open\n");
        }
    });
    run_to(&world, Success);
    assert_eq!(landed(&world.user().log()), ["a", "c"]);
    assert_eq!(world.board().statuses(), "c:done");
}

#[test]
fn an_agent_that_can_write_the_sources_folder_finishes_nothing_by_itself() {
    let mut world = with_source(1, "a open\nb open\n", |attempt, board| {
        do_story(attempt);
        board.set(match attempt.story() {
            "a" => "a done\nb done\n",
            _ => "a open\nb open\n",
        });
    });
    let origin = &mut world.workflow_mut().backlog_mut().unwrap().origin;
    let BacklogOrigin::Source(source) = origin else {
        panic!("the backlog is a work source");
    };
    source.folder = Some("/elsewhere".into());
    run_to(&world, Success);
    assert_eq!(landed(&world.user().log()), ["a", "b"]);
    assert_eq!(world.board().statuses(), "a:done b:done");
}
