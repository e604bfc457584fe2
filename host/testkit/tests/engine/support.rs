//! The projects, agents and questions that the tests share.

use ralph_model::{Check, Ending, Record, RunResult, Step, Workflow};
use ralph_testkit::workflows::{self, BACKLOG, COMMIT, DONE, phase};
use ralph_testkit::{Attempt, Files, StoredCommit, World};

/// The branch on which undelivered commits wait.
pub(crate) const RUN_BRANCH: &str = "ralph/run";

/// A build whose graph is one phase that commits.
pub(crate) fn one_phase(jobs: u32) -> Workflow {
    workflows::build(jobs, vec![("story", phase(COMMIT, DONE))])
}

/// A project with a committed backlog and the check [`test`].
pub(crate) fn project(
    workflow: Workflow,
    backlog: &str,
    agent: impl Fn(&Attempt<'_>) + Send + Sync + 'static,
) -> World {
    let world = World::new(workflow, agent).with_checks(test);
    world.user().commit(BACKLOG, backlog);
    world
}

/// Fails if a file says `broken`, or says `without PATH` and that file is there.
pub(crate) fn test(_: &Check, files: &Files) -> Result<(), String> {
    let clashes = |text: &str| {
        text.strip_prefix("without ")
            .is_some_and(|it| files.contains_key(it))
    };
    match files
        .iter()
        .find(|(_, text)| *text == "broken" || clashes(text))
    {
        Some((path, _)) => Err(format!("`{path}` is wrong")),
        None => Ok(()),
    }
}

/// An agent that writes a sound file, named after its story.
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

/// Runs to the end, which must be this one.
#[track_caller]
pub(crate) fn run_to(world: &World, result: RunResult) -> Ending {
    let ending = world.run().expect("no fault was asked for");
    assert_eq!(ending.result, result, "{}", ending.reason);
    ending
}

/// The subjects of the commits after the first, which has the backlog.
pub(crate) fn subjects(log: &[StoredCommit]) -> Vec<&str> {
    log.iter()
        .skip(1)
        .map(|commit| commit.subject.as_str())
        .collect()
}

/// The ids of the stories that these commits finish, in order.
pub(crate) fn landed(log: &[StoredCommit]) -> Vec<String> {
    let titles = log
        .iter()
        .filter_map(|commit| commit.subject.strip_prefix("feat: "));
    titles
        .filter_map(|title| title.split(' ').next())
        .map(String::from)
        .collect()
}

/// The user's backlog file.
pub(crate) fn backlog(world: &World) -> String {
    world.user().files()[BACKLOG].clone()
}

pub(crate) fn count(world: &World, is_wanted: impl Fn(&Step) -> bool) -> usize {
    world
        .records()
        .iter()
        .filter(|record| is_wanted(&record.step))
        .count()
}

pub(crate) fn attempts(world: &World) -> usize {
    count(world, |step| matches!(step, Step::AttemptStarted { .. }))
}

/// The journal with a line for each record, for the message of a test that fails.
pub(crate) fn journal(world: &World) -> String {
    let line = |record: &Record| {
        let step = format!("{:?}", record.step);
        format!("{} {:?} {step:.160}\n", record.seq, record.worker)
    };
    world.records().iter().map(line).collect()
}
