//! Invariants of a build that hold for random backlogs, agents, users and faults.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use ralph_model::{Event, Failure, FailureKind, RunResult, Step};
use ralph_testkit::workflows::{self, ASK, BACKLOG, COMMIT, DONE, check, phase};
use ralph_testkit::{Attempt, Fault, StoredCommit, World};

use crate::support::*;

const SEEDS: usize = 150;
const IDS: [&str; 5] = ["a", "b", "c", "d", "e"];
const USERS_EDIT: &str = "the user's edit";

fn random_backlog(random: &mut Rng) -> String {
    let mut text = String::new();
    for index in 0..random.usize(2..=IDS.len()) {
        let needs = IDS[..index].iter().copied().filter(|_| random.u8(..4) == 0);
        text += &[IDS[index], "open"]
            .into_iter()
            .chain(needs)
            .collect::<Vec<_>>()
            .join(" ");
        text += "\n";
    }
    text
}

fn act_as_agent(random: &mut Rng, attempt: &Attempt<'_>) {
    let story = attempt.story();
    do_story(attempt);
    match random.u8(..12) {
        0 => attempt.write(story, "broken"),
        1 => attempt.write(
            story,
            &format!("without {}", IDS[random.usize(..IDS.len())]),
        ),
        2 => attempt.emit(Event::Failure(Failure::new(
            FailureKind::Agent,
            "it gave up",
        ))),
        3 => attempt.commit("the agent's own"),
        4..8 => attempt.write("shared", story),
        _ => {}
    }
}

fn act_as_user(random: &mut Rng, attempt: &Attempt<'_>) {
    let user = attempt.user();
    match random.u8(..24) {
        0..3 => user.commit(&format!("theirs-{}", attempt.request.number), "sound"),
        3 => user.write("shared", USERS_EDIT),
        4 => user.restore("shared"),
        5 => user.hold_lock(Duration::from_secs(random.u64(1..60))),
        _ => {}
    }
}

fn random_world(random: &mut Rng) -> World {
    let graph = match random.u8(..3) {
        0 => vec![("story", phase(COMMIT, DONE))],
        1 => vec![("develop", phase(ASK, DONE))],
        _ => vec![
            ("develop", phase(COMMIT, "polish")),
            ("polish", phase(ASK, DONE)),
        ],
    };
    let workflow = workflows::build(random.u32(1..=3), graph);
    let acts = Mutex::new(random.fork());
    project(workflow, &random_backlog(random), move |attempt| {
        let random = &mut acts.lock().expect("no script panics");
        act_as_agent(random, attempt);
        act_as_user(random, attempt);
    })
}

/// Returns the ids of the stories that a commit's backlog has as done.
fn done_in(commit: &StoredCommit) -> BTreeSet<&str> {
    let lines = commit.files[BACKLOG]
        .lines()
        .filter(|line| line.contains(" done"));
    lines.map(|line| &line[..1]).collect()
}

/// Describes the first invariant that the run has broken, if any.
fn broken_invariant(world: &World, result: RunResult) -> Option<String> {
    let records = world.records();
    let last_delivery = records.iter().rev().find_map(|record| match record.step {
        Step::Delivered { .. } => Some(world.user().log()),
        Step::DeliveryDeferred { .. } => world.user().log_of(RUN_BRANCH),
        _ => None,
    });
    let log = last_delivery.unwrap_or_else(|| world.user().log());
    let mut finished = Vec::new();
    for pair in log.windows(2) {
        let commit = &pair[1];
        if commit.files.values().any(|text| text == USERS_EDIT) {
            return Some(format!("the user's edit was committed: {commit:?}"));
        }
        let before = done_in(&pair[0]);
        let after = done_in(commit);
        if !after.is_superset(&before) {
            return Some(format!("a story was reopened: {commit:?}"));
        }
        for id in after.difference(&before) {
            let line = commit.files[BACKLOG]
                .lines()
                .find(|line| line.starts_with(id))?;
            let has_markers = commit.files.values().any(|text| text.contains("<<<<<<<"));
            let is_sound = test(&check("test"), &commit.files).is_ok() && !has_markers;
            let is_in_order = line.split(' ').skip(2).all(|need| before.contains(need));
            if !(is_sound && is_in_order && commit.files.contains_key(*id)) {
                return Some(format!("`{id}` should not have landed as {commit:?}"));
            }
            finished.push(*id);
        }
    }
    let last = log.last()?;
    let landings = count(world, |step| matches!(step, Step::Committed { .. }));
    if landings != finished.len() {
        return Some(format!("{landings} landings have finished {finished:?}"));
    }
    if let Some(id) = IDS
        .iter()
        .find(|id| last.files.contains_key(**id) && !finished.contains(id))
    {
        return Some(format!("the unfinished story `{id}` has left its file"));
    }
    let is_complete = finished.len() == last.files[BACKLOG].lines().count();
    let expected = if is_complete {
        RunResult::Success
    } else {
        RunResult::Stopped
    };
    let is_left_in_hand = backlog(world).contains("in-progress");
    (result != expected || is_left_in_hand).then(|| {
        format!(
            "it ended as {result} with {finished:?} done of {:?}",
            backlog(world)
        )
    })
}

#[test]
fn only_sound_stories_land_and_each_of_them_once() {
    let mut results = Vec::new();
    for seed in seeds(SEEDS) {
        let random = &mut Rng::with_seed(seed);
        let world = random_world(random);
        for _ in 0..random.u8(..4) {
            let seq = world.records().len() as u64 + random.u64(1..60);
            world.fail_at(seq, Fault::ALL[random.usize(..Fault::ALL.len())]);
            // The run may end before it meets the fault.
            let _ = world.run();
        }
        let result = world.run().unwrap().result;
        assert_eq!(
            broken_invariant(&world, result),
            None,
            "seed {seed}\n{}",
            journal(&world)
        );
        results.push(result);
    }
    assert!(results.contains(&RunResult::Success) && results.contains(&RunResult::Stopped));
}
