//! A run of a project, and the questions that tests ask about it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ralph_journal::{Receipt, ReceiptReader};
use ralph_model::ports::AttemptRequest;
use ralph_model::{Ending, FailureKind, Halt, RunResult, Step, Story, Verdict};
use ralph_testkit::{Files, StoredCommit, User, World};
use serde_json::Value;

use super::agent::Agent;
use super::plugins::{RUNTIME, read_backlog};
use super::project::{Project, story_flags};
use crate::support::journal;

/// A run in memory, which may have been stopped and resumed.
pub(crate) struct Run {
    pub world: World,
    project: Project,
    /// The request of each attempt so far.
    requests: Arc<Mutex<Vec<AttemptRequest>>>,
    /// The number of attempts that found a file where their artifact was to go.
    artifacts_found: Arc<AtomicUsize>,
}

impl Project {
    /// Sets the project up in memory, and starts nothing yet.
    #[track_caller]
    pub(crate) fn prepare(self) -> Run {
        let (workflow, _) = self.compile().unwrap();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        let artifacts_found = Arc::new(AtomicUsize::new(0));
        let found = Arc::clone(&artifacts_found);
        let scripts = self.scripts.clone();
        let seen = Mutex::default();
        let world = World::new(workflow, move |attempt| {
            log.lock().unwrap().push(attempt.request.clone());
            let artifact_path = attempt.variable("RALPH_ARTIFACT");
            if artifact_path.and_then(|path| attempt.read(path)).is_some() {
                found.fetch_add(1, Ordering::Relaxed);
            }
            Agent::play(attempt, &seen, |agent| match scripts.get(agent.phase()) {
                Some(script) => script(agent),
                None => agent.do_usual_work(),
            });
        });
        let check = Arc::clone(&self.check);
        let world = world
            .with_plugins(RUNTIME.clone())
            .with_checks_that_write(move |declared, files| check(declared, files));

        world.user().commit_files("start", self.committed.clone());
        for (path, text) in &self.uncommitted {
            world.user().write(path, text);
        }
        Run {
            world,
            project: self,
            requests,
            artifacts_found,
        }
    }

    /// Runs the project, and asserts that the run ends with this result.
    #[track_caller]
    pub(crate) fn run_to(self, result: RunResult) -> Run {
        let run = self.prepare();
        run.run_to(result);
        run
    }

    /// Runs the project, and asserts that the run is killed.
    #[track_caller]
    pub(crate) fn run_until_killed(self) -> Run {
        let run = self.prepare();
        run.world.run().unwrap_err();
        run
    }
}

impl Run {
    /// Starts or resumes the run, and asserts that it ends with this result.
    #[track_caller]
    pub(crate) fn run_to(&self, result: RunResult) {
        self.assert_ending(self.world.run(), result);
    }

    /// Resumes a build as another `ralph build` does, with the configuration changed and read anew.
    #[track_caller]
    pub(crate) fn build_again(
        &mut self,
        change: impl FnOnce(Project) -> Project,
        result: RunResult,
    ) {
        let ended = self.count(|step| matches!(step, Step::IterationEnded { .. }));
        self.project = change(self.project.clone());
        story_flags(&mut self.project.flags).done_before = ended as u32;
        let (workflow, _) = self.project.compile_with(&self.backlog_text()).unwrap();
        let ending = self.world.run_reloaded(workflow);
        self.assert_ending(ending, result);
    }

    #[track_caller]
    fn assert_ending(&self, ending: Result<Ending, Halt>, result: RunResult) {
        let ending = ending.expect("the run is not killed");
        let Ending { reason, .. } = &ending;
        assert_eq!(ending.result, result, "{reason}\n{}", journal(&self.world));
    }

    pub(crate) fn user(&self) -> User {
        self.world.user()
    }

    // The journal.

    pub(crate) fn steps(&self) -> Vec<Step> {
        let records = self.world.records();
        records.into_iter().map(|record| record.step).collect()
    }

    pub(crate) fn count(&self, is_wanted: impl Fn(&Step) -> bool) -> usize {
        crate::support::count(&self.world, is_wanted)
    }

    pub(crate) fn receipt(&self) -> Receipt {
        let mut records = self.world.records().into_iter();
        let mut reader = ReceiptReader::new(records.next().unwrap()).unwrap();
        for record in records {
            reader.read(record);
        }
        reader.finish()
    }

    /// Returns the reason for which the run last ended.
    pub(crate) fn reason(&self) -> String {
        self.receipt().reason
    }

    /// Returns what the receipt tells a reviewer, with a line for each remark.
    pub(crate) fn remarks(&self) -> String {
        self.receipt().review.join("\n")
    }

    /// Returns the summary of each phase that has ended, a line each.
    pub(crate) fn summaries(&self) -> String {
        let summary = |step| match step {
            Step::PhaseEnded { outcome } => Some(outcome.summary + "\n"),
            _ => None,
        };
        self.steps().into_iter().filter_map(summary).collect()
    }

    /// Returns the kind of each failed attempt.
    pub(crate) fn failures(&self) -> Vec<FailureKind> {
        let kind = |step| match step {
            Step::AttemptEnded {
                verdict: Verdict::Failed(failure),
                ..
            } => Some(failure.kind),
            _ => None,
        };
        self.steps().into_iter().filter_map(kind).collect()
    }

    // The attempts.

    pub(crate) fn requests(&self) -> Vec<AttemptRequest> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn attempts_that_found_an_artifact(&self) -> usize {
        self.artifacts_found.load(Ordering::Relaxed)
    }

    /// Returns the value of a variable in each attempt, or an empty string where it was not set.
    pub(crate) fn values_of(&self, name: &str) -> Vec<String> {
        let requests = self.requests();
        requests.iter().map(|it| variable(it, name)).collect()
    }

    /// Returns the prompts of the attempts in which a variable had this value.
    pub(crate) fn prompts_where(&self, name: &str, value: &str) -> Vec<String> {
        let mut requests = self.requests();
        requests.retain(|request| variable(request, name) == value);
        requests.into_iter().map(|it| it.prompt).collect()
    }

    /// Returns the phase of each attempt.
    pub(crate) fn phases(&self) -> Vec<String> {
        self.values_of("RALPH_PHASE")
    }

    /// Returns the story of each attempt, with the ids run together.
    pub(crate) fn stories(&self) -> String {
        self.values_of("RALPH_STORY").concat()
    }

    /// Returns the number of attempts in a phase.
    pub(crate) fn attempts(&self, phase: &str) -> usize {
        self.prompts_where("RALPH_PHASE", phase).len()
    }

    /// Returns the latest prompt of a phase.
    #[track_caller]
    pub(crate) fn prompt(&self, phase: &str) -> String {
        self.prompts_where("RALPH_PHASE", phase).pop().unwrap()
    }

    // The user's checkout.

    /// Returns the text of one of the user's files.
    #[track_caller]
    pub(crate) fn file(&self, path: &str) -> String {
        let text = self.user().files().remove(path);
        text.unwrap_or_else(|| panic!("the user has no file `{path}`"))
    }

    pub(crate) fn has_file(&self, path: &str) -> bool {
        self.user().files().contains_key(path)
    }

    /// Returns the commits that the user's branch has gained, oldest first.
    pub(crate) fn commits(&self) -> Vec<StoredCommit> {
        self.user().log().split_off(1)
    }

    /// Returns the subjects of [`Self::commits`].
    pub(crate) fn subjects(&self) -> Vec<String> {
        self.commits().into_iter().map(|it| it.subject).collect()
    }

    /// Returns the paths that the user's latest commit adds or changes.
    pub(crate) fn committed(&self) -> Vec<String> {
        let [.., parent, last] = &self.user().log()[..] else {
            return Vec::new();
        };
        changed_paths(&parent.files, &last.files)
    }

    /// Returns the user's files that differ from their latest commit, apart from Ralph's own.
    pub(crate) fn uncommitted(&self) -> Vec<String> {
        let head = self.user().log().pop().unwrap();
        let mut paths = changed_paths(&head.files, &self.user().files());
        paths.retain(|path| !path.starts_with(".agent/") && !path.starts_with(".ralph/"));
        paths
    }

    fn backlog_text(&self) -> String {
        self.file(&self.project.backlog)
    }

    /// Returns the user's backlog as JSON.
    pub(crate) fn prd(&self) -> Value {
        serde_json::from_str(&self.backlog_text()).unwrap()
    }

    /// Returns each story of the user's backlog with its bucket, as in `B:blocked A:ready`.
    pub(crate) fn buckets(&self) -> String {
        let backlog = read_backlog(&self.project.backlog, &self.backlog_text()).unwrap();
        let word = |(story, bucket): (&Story, _)| format!("{}:{bucket}", story.id);
        Vec::from_iter(backlog.buckets().map(word)).join(" ")
    }
}

fn variable(request: &AttemptRequest, name: &str) -> String {
    let entry = request.env.iter().find(|(key, _)| key == name);
    entry.map(|(_, value)| value.clone()).unwrap_or_default()
}

fn changed_paths(before: &Files, after: &Files) -> Vec<String> {
    let is_changed = |path: &&String| before.get(*path) != after.get(*path);
    after.keys().filter(is_changed).cloned().collect()
}
