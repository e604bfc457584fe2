//! A service over forges in memory, with real git and an executor that a test scripts.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use ralph_app::forge::Connection;
use ralph_config::IssueSettings;
use ralph_fleet::{Ending, Outcome, Piece, PieceId};
use ralph_model::forge::{IssueNumber, Topic};
use ralph_model::{CommitId, Diagnostic, SandboxMode, SandboxSettings};
use ralph_process::{Interrupt, Sandbox};
use ralph_testkit::MemoryForge;
use ralph_util::lock;
use ralph_workspace::Repository;
use tempfile::TempDir;

use crate::{
    Event, Executor, Job, JobState, Kept, Options, PieceResult, Service, TopicState, Watched,
};

/// Has [`before_main`] called, since the test harness has no place for set-up.
#[used]
#[expect(unsafe_code, reason = "the loader calls what is in this section")]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// Lets this program supervise git, as `ralph` does, and keeps the developer's settings from git.
#[expect(unsafe_code, reason = "variables are set while there is one thread")]
extern "C" fn before_main() {
    ralph_process::serve_if_asked();
    // SAFETY: `main` has not begun, so there is no other thread.
    unsafe {
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("GIT_")) {
                std::env::remove_var(name);
            }
        }
        std::env::set_var("GIT_CONFIG_GLOBAL", "/dev/null");
        std::env::set_var("GIT_CONFIG_NOSYSTEM", "1");
    }
}

#[expect(clippy::disallowed_methods, reason = "it is the test's own git")]
fn git(directory: &Path, words: &str) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]);
    let output = git.args(words.split(' ')).current_dir(directory).output();
    let output = output.ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// What a job does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Act {
    /// It commits once its piece has cost so much in all, unless its cap comes first.
    Commit(f64),
    /// It asks a question, which needs no push.
    Ask,
    /// It costs a dollar, and never ends.
    Hang,
    Crash,
    Refuse,
}

/// An executor whose jobs do the next of `acts`, or else ask.
#[derive(Default)]
pub(super) struct Scripted {
    pub outlives_service: bool,
    pub acts: Mutex<VecDeque<Act>>,
    pub jobs: Mutex<BTreeMap<Job, Act>>,
    /// Each job that has been made, as its repository's last letter and its topic, with its cap.
    pub started: Mutex<Vec<(String, Option<f64>)>>,
    costs: Mutex<BTreeMap<PieceId, f64>>,
}

impl Executor for Scripted {
    fn outlives_service(&self) -> bool {
        self.outlives_service
    }

    fn jobs(&self) -> Result<Vec<Job>, Diagnostic> {
        Ok(lock(&self.jobs).keys().cloned().collect())
    }

    fn start(&self, job: &Job, piece: &Piece, _: &Repository) -> Result<(), Diagnostic> {
        lock(&self.jobs).entry(job.clone()).or_insert_with(|| {
            let act = lock(&self.acts).pop_front().unwrap_or(Act::Ask);
            let cost = match act {
                Act::Commit(cost) => cost.min(piece.max_cost.unwrap_or(cost)),
                Act::Hang => 1.0,
                _ => 0.0,
            };
            lock(&self.costs).insert(piece.id.clone(), cost);
            let letter = job.repository.rsplit('/').next().unwrap();
            let name = format!("{letter} {}", ralph_fleet::slug(piece.topic));
            lock(&self.started).push((name, piece.max_cost));
            act
        });
        Ok(())
    }

    fn poll(&self, job: &Job) -> Result<JobState, Diagnostic> {
        Ok(match lock(&self.jobs)[job] {
            Act::Commit(_) | Act::Ask => JobState::Finished,
            Act::Hang => JobState::Running,
            Act::Crash => JobState::Failed("it crashed".to_owned()),
            Act::Refuse => JobState::Unstartable(Diagnostic::without_hint("there is no agent")),
        })
    }

    fn collect(&self, job: &Job, piece: &Piece, clone: &Repository) -> Result<Outcome, Diagnostic> {
        let mut outcome = Outcome::failed(piece, "");
        let cost = lock(&self.costs)[&piece.id];
        outcome.usage.cost_usd = Some(cost);
        outcome.ending = match lock(&self.jobs)[job] {
            Act::Commit(needed) if cost < needed => Ending::OverBudget,
            Act::Commit(_) => {
                let words = format!("commit-tree -p {} -m {} HEAD:", piece.start, piece.id);
                Ending::Committed {
                    commit: CommitId::new(git(&clone.root, &words).unwrap()),
                    verified: true,
                }
            }
            _ => Ending::Asked {
                question: "Which?".to_owned(),
            },
        };
        Ok(outcome)
    }

    fn remove(&self, job: &Job, _: Kept) -> Result<Option<f64>, Diagnostic> {
        lock(&self.jobs).remove(job);
        Ok(lock(&self.costs).get(&job.piece).copied().or(Some(0.0)))
    }
}

/// The repositories `o/a`, `o/b` and so on, and what the next service is made with.
pub(super) struct Rig {
    pub forges: Vec<Arc<MemoryForge>>,
    pub options: Options,
    pub executor: Arc<Scripted>,
    pub events: Arc<Mutex<Vec<Event>>>,
    pub root: PathBuf,
    clones: Vec<Repository>,
    _temp: TempDir,
}

impl Rig {
    /// Makes a repository for each count, with so many labelled issues.
    pub(super) fn new(issues: &[usize], acts: &[Act]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let settings = SandboxSettings {
            mode: SandboxMode::Off,
            ..SandboxSettings::default()
        };
        let home = root.join("home");
        let sandbox = Sandbox::new(&settings, &home, &root, Interrupt::new().unwrap()).unwrap();
        let mut rig = Self {
            forges: Vec::new(),
            options: Options {
                home,
                issues: IssueSettings::default(),
                jobs: 1,
                daily_budget: None,
                interval: Duration::from_millis(10),
                is_once: true,
            },
            executor: Arc::default(),
            events: Arc::default(),
            root: root.clone(),
            clones: Vec::new(),
            _temp: temp,
        };
        lock(&rig.executor.acts).extend(acts);
        for (letter, count) in ('a'..).zip(issues) {
            git(&root, &format!("init -q -b main --template= {letter}")).unwrap();
            git(&root, &format!("-C {letter} commit --allow-empty -m start")).unwrap();
            git(
                &root,
                &format!("clone --bare --template= {letter} {letter}.git"),
            )
            .unwrap();
            let clone = Repository::require(&root.join(letter.to_string()), &sandbox);
            rig.clones.push(clone.unwrap());
            let forge = MemoryForge::new(&format!("o/{letter}"));
            let heads = root.join(format!("{letter}.git/refs/heads"));
            forge.state().now = Timestamp::now() - SignedDuration::from_hours(1);
            forge.state().tips = Some(Box::new(move |branch| {
                let tip = std::fs::read_to_string(heads.join(branch)).ok()?;
                Some(CommitId::new(tip.trim()))
            }));
            rig.forges.push(forge);
            for _ in 0..*count {
                rig.issue(rig.forges.len() - 1, "");
            }
        }
        rig
    }

    /// Opens a labelled issue.
    pub(super) fn issue(&self, repository: usize, body: &str) -> IssueNumber {
        let mut forge = self.forges[repository].state();
        let number = forge.open_issue("owner", "Greet", body);
        forge.label("owner", number, "ralph");
        number
    }

    pub(super) fn service(&self) -> Arc<Service> {
        let watch = |(forge, clone): (&Arc<MemoryForge>, &Repository)| {
            let name = forge.state().info.name.clone();
            let url = format!("{}.git", clone.root.display());
            let connection = Connection::new(forge.clone(), name, &url);
            Watched::in_clone(&self.options, connection.clone(), connection, clone.clone()).unwrap()
        };
        let watched = self.forges.iter().zip(&self.clones).map(watch).collect();
        let events = Arc::clone(&self.events);
        let report = move |event: &Event| lock(&events).push(event.clone());
        Service::new(self.options.clone(), watched, self.executor.clone(), report)
    }

    /// Returns the jobs that have been made, such as `a issue-1`.
    pub(super) fn started(&self) -> Vec<String> {
        let started = lock(&self.executor.started);
        started.iter().map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn results(&self) -> Vec<PieceResult> {
        let result = |event: &Event| match event {
            Event::PieceEnded { result, .. } => Some(*result),
            _ => None,
        };
        lock(&self.events).iter().filter_map(result).collect()
    }

    /// Returns the number of comments in the first repository.
    pub(super) fn comments(&self) -> usize {
        self.forges[0].state().comments.values().flatten().count()
    }
}

/// Driving a service by hand.
impl Service {
    /// Makes a pass over each repository, whether or not it is due.
    pub(super) fn pass_all(&self) {
        for index in 0..self.watched.len() {
            let context = self.context(index);
            context.end_pass(context.pass());
        }
    }

    /// Makes so many passes, each followed by all the work that may start.
    pub(super) fn rounds(self: &Arc<Self>, count: usize) {
        for _ in 0..count {
            self.pass_all();
            until(|| !self.is_busy() && !self.start_tenders());
        }
    }

    /// Returns a topic's state in the first repository.
    pub(super) fn state_of(&self, topic: Topic) -> Option<TopicState> {
        let states = lock(&self.states);
        Some(states[0].topics.get(&topic)?.status(topic).state)
    }
}

/// Waits for something that another thread does.
#[track_caller]
pub(super) fn until(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(
            start.elapsed() < Duration::from_mins(1),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}
