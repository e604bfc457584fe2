//! The projects, agents and assertions that the tests share.

use ralph_model::{Check, Ending, Record, RunResult, Step, Workflow};
use ralph_testkit::workflows::{self, BACKLOG, COMMIT, DONE, phase};
use ralph_testkit::{Attempt, Fault, Files, StoredCommit, World};

/// The branch on which undelivered commits wait.
pub(crate) const RUN_BRANCH: &str = "ralph/run";

/// Returns the cases to try out of `0..count`: all if `CI` is set, and otherwise every `step`th,
/// from `first`. Trying them all takes minutes.
pub(crate) fn sample(count: usize, first: usize, step: usize) -> Vec<usize> {
    match std::env::var_os("CI") {
        Some(_) => (0..count).collect(),
        None => (first..count).step_by(step).collect(),
    }
}

/// Returns the seeds for a test with random cases: every second one out of `0..count` if `CI` is
/// set, and otherwise every sixth.
pub(crate) fn seeds(count: usize) -> Vec<u64> {
    let step = if std::env::var_os("CI").is_some() {
        2
    } else {
        6
    };
    (0..count as u64).step_by(step).collect()
}

/// Returns a [`sample`] of each fault at each record of a finished run, with the record's number.
pub(crate) fn fault_points(world: &World) -> Vec<(Fault, u64)> {
    const STEP: usize = 24;
    let records = world.records().len();
    let mut points = Vec::new();
    for (index, fault) in Fault::ALL.into_iter().enumerate() {
        // Each kind of fault strikes at other records.
        let first = index * STEP / Fault::ALL.len();
        let indices = sample(records, first, STEP).into_iter();
        points.extend(indices.map(|index| (fault, index as u64 + 1)));
    }
    points
}

/// Returns a build whose graph is one phase that commits.
pub(crate) fn one_phase(jobs: u32) -> Workflow {
    workflows::build(jobs, vec![("story", phase(COMMIT, DONE))])
}

/// Returns a project with a committed backlog and the check [`test`].
pub(crate) fn project(
    workflow: Workflow,
    backlog: &str,
    agent: impl Fn(&Attempt<'_>) + Send + Sync + 'static,
) -> World {
    let world = World::new(workflow, agent).with_checks(test);
    world.user().commit(BACKLOG, backlog);
    world
}

/// Plays the check. It fails if a file says `broken`, or says `without PATH` and that file exists.
pub(crate) fn test(_: &Check, files: &Files) -> Result<(), String> {
    for (path, text) in files {
        let unwanted = text.strip_prefix("without ");
        if text == "broken" || unwanted.is_some_and(|other| files.contains_key(other)) {
            return Err(format!("`{path}` is wrong"));
        }
    }
    Ok(())
}

/// Plays an agent that writes a sound file, named after its story.
pub(crate) fn do_story(attempt: &Attempt<'_>) {
    attempt.write(attempt.story(), "sound");
}

/// Has `b` begin before `a` lands, and come to the merge queue after that.
pub(crate) fn let_a_overtake_b(attempt: &Attempt<'_>) {
    let is_start_of_b = |record: &Record| match &record.step {
        Step::IterationStarted {
            story: Some(story), ..
        } => story.id == "b",
        _ => false,
    };
    let is_landing_of_a = |record: &Record| match &record.step {
        Step::Committed { commits } => commits[0].subject.starts_with("feat: a"),
        _ => false,
    };
    match attempt.story() {
        "a" => attempt.wait_for(|records| records.iter().any(is_start_of_b)),
        "b" => attempt.wait_for(|records| records.iter().any(is_landing_of_a)),
        _ => {}
    }
}

/// Runs to the end, and asserts that the run has this result.
#[track_caller]
pub(crate) fn run_to(world: &World, result: RunResult) -> Ending {
    let ending = world.run().expect("no fault was asked for");
    assert_eq!(ending.result, result, "{}", ending.reason);
    ending
}

/// Returns the subjects of the commits after the first, which adds the backlog.
pub(crate) fn subjects(log: &[StoredCommit]) -> Vec<&str> {
    log.iter()
        .skip(1)
        .map(|commit| commit.subject.as_str())
        .collect()
}

/// Returns the ids of the stories that these commits finish, in order.
pub(crate) fn landed(log: &[StoredCommit]) -> Vec<String> {
    let titles = log
        .iter()
        .filter_map(|commit| commit.subject.strip_prefix("feat: "));
    titles
        .filter_map(|title| title.split(' ').next())
        .map(String::from)
        .collect()
}

/// Returns the text of the user's backlog file.
pub(crate) fn backlog(world: &World) -> String {
    world.user().files()[BACKLOG].clone()
}

/// Returns the number of steps in the journal that satisfy `is_wanted`.
pub(crate) fn count(world: &World, is_wanted: impl Fn(&Step) -> bool) -> usize {
    world
        .records()
        .iter()
        .filter(|record| is_wanted(&record.step))
        .count()
}

/// Returns the number of attempts that the run has started.
pub(crate) fn attempts(world: &World) -> usize {
    count(world, |step| matches!(step, Step::AttemptStarted { .. }))
}

/// Returns the journal with a line for each record, for the message of a test that fails.
pub(crate) fn journal(world: &World) -> String {
    let line = |record: &Record| {
        let step = format!("{:?}", record.step);
        format!("{} {:?} {step:.160}\n", record.seq, record.worker)
    };
    world.records().iter().map(line).collect()
}
