//! The service's own loop, which starts passes and tenders, and says when it is done.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::{Timestamp, ZonedDateTime};
use ralph_config::IssueSettings;
use ralph_fleet::{Error, Wait};
use ralph_model::Diagnostic;
use ralph_model::forge::{ForgeError, Topic};
use ralph_process::secrets::mask;
use ralph_util::lock;
use tracing::debug;

use crate::budget::Budget;
use crate::event::Event;
use crate::executor::Executor;
use crate::state::{RepositoryState, TopicEntry, backoff};
use crate::status::{RepositoryStatus, Status};
use crate::watched::Watched;

/// How many passes may be under way on one host. Other hosts have their own, so none waits for one
/// that is down.
const PASSES_PER_HOST: usize = 4;
/// How long a stop waits for passes and tenders. Cutting one short is as safe as a crash.
const GRACE: Duration = Duration::from_secs(45);
/// How often the status is written, and the budget read while it has no room.
const TICK: Duration = Duration::from_secs(1);
/// The longest pause after failed passes, unless the interval or a rate limit is longer.
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

/// How a service works.
#[derive(Debug, Clone)]
pub struct Options {
    /// `$RALPH_HOME`.
    pub home: PathBuf,
    /// The label, and the limits for each issue.
    pub issues: IssueSettings,
    /// The most pieces that run at once.
    pub jobs: usize,
    /// The most US dollars that a day may cost.
    pub daily_budget: Option<f64>,
    /// The time from the end of a repository's pass to the start of its next.
    pub interval: Duration,
    /// Whether it makes one pass, does the work that this finds, and ends.
    pub is_once: bool,
}

/// How a service has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    /// Whether it was asked to stop.
    pub was_stopped: bool,
    /// Whether anything has failed.
    pub had_problems: bool,
    /// Whether work is queued, for which the budget had no room.
    pub has_work_left: bool,
}

/// Watches repositories, and works on their issues and requests.
pub struct Service {
    pub(crate) options: Options,
    pub(crate) watched: Vec<Watched>,
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) budget: Budget,
    /// The state of each of `watched`. Nothing slow happens under this lock.
    pub(crate) states: Mutex<Vec<RepositoryState>>,
    report: Box<dyn Fn(&Event) + Send + Sync>,
    /// Whether the loop has something new to look at.
    is_woken: Mutex<bool>,
    woken: Condvar,
    is_stopping: AtomicBool,
    has_unsaved_changes: AtomicBool,
    has_reported_budget: AtomicBool,
    /// The last error in the service's own files, which is reported once.
    own_problem: Mutex<Option<Diagnostic>>,
}

/// The service, turned to one repository.
pub(crate) struct Context<'a> {
    pub service: &'a Service,
    pub watched: &'a Watched,
    index: usize,
}

impl Service {
    /// Makes a service, which does nothing until it is run. `report` is called on any thread.
    pub fn new(
        options: Options,
        watched: Vec<Watched>,
        executor: Arc<dyn Executor>,
        report: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(&options),
            states: Mutex::new(watched.iter().map(|_| Default::default()).collect()),
            options,
            watched,
            executor,
            report: Box::new(report),
            is_woken: Mutex::default(),
            woken: Condvar::new(),
            is_stopping: AtomicBool::new(false),
            has_unsaved_changes: AtomicBool::new(false),
            has_reported_budget: AtomicBool::new(false),
            own_problem: Mutex::default(),
        })
    }

    /// Serves until it is stopped or, with [`Options::is_once`], done. It fails only at the start.
    pub fn run(self: &Arc<Self>) -> Result<Summary, Diagnostic> {
        // Jobs that are running count against the limit before any new one starts.
        for index in 0..self.watched.len() {
            self.context(index).take_over()?;
        }
        let mut saved_at = Instant::now();
        while !self.is_stopping() {
            // This comes first, so that whatever a pass or a tender has left is seen below.
            let is_done = self.options.is_once && !self.is_busy() && self.has_passed();
            let next_pass = self.start_passes();
            if !self.start_tenders() && is_done {
                break;
            }
            if saved_at.elapsed() >= TICK && self.has_unsaved_changes.swap(false, Ordering::SeqCst)
            {
                self.save_status(Some(std::process::id()));
                saved_at = Instant::now();
            }
            self.await_news(next_pass.min(TICK));
        }
        let stopped_at = Instant::now();
        while self.is_busy() && stopped_at.elapsed() < GRACE {
            self.await_news(TICK);
        }
        self.save_status(None);
        self.unlock();
        Ok(self.summary())
    }

    /// Asks the service to stop. Its pieces resume at the next start.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.wake();
    }

    /// Says what is wrong with each repository whose passes are not succeeding in time.
    pub fn ailments(&self) -> Vec<String> {
        let now = Timestamp::now();
        let states = lock(&self.states);
        let ailment = |(watched, state): (&Watched, &RepositoryState)| {
            let ailment = state.ailment(self.options.interval, now)?;
            Some(format!("{}: {ailment}", watched.name))
        };
        let repositories = self.watched.iter().zip(&*states);
        repositories.filter_map(ailment).collect()
    }

    /// Starts the passes that are due, the most overdue first. Returns the time until the next.
    fn start_passes(self: &Arc<Self>) -> Duration {
        let now = Instant::now();
        let mut states = lock(&self.states);
        let mut passing: BTreeMap<&str, usize> = BTreeMap::new();
        let mut waiting = Vec::new();
        for (index, state) in states.iter().enumerate() {
            if state.is_passing {
                *passing.entry(&self.watched[index].host).or_default() += 1;
            } else if state.due_at.is_none() || !self.options.is_once {
                waiting.push((state.due_at, index));
            }
        }
        waiting.sort();
        let mut starting = Vec::new();
        let mut next = Duration::MAX;
        for (due_at, index) in waiting {
            let on_host = passing.entry(&self.watched[index].host).or_default();
            if let Some(time) = due_at.filter(|time| *time > now) {
                next = next.min(time - now);
            } else if *on_host < PASSES_PER_HOST {
                *on_host += 1;
                states[index].is_passing = true;
                starting.push(index);
            }
        }
        drop(states);
        for index in starting {
            self.spawn(index, |context| context.pass(), |it, end| it.end_pass(end));
        }
        next
    }

    /// Starts tenders while there is work and room for it, and returns whether it has started any.
    pub(crate) fn start_tenders(self: &Arc<Self>) -> bool {
        let mut has_started = false;
        while let Some((index, topic)) = self.choose_topic() {
            has_started = true;
            let end = move |context: &Context<'_>, result| context.end_tending(topic, result);
            self.spawn(index, move |context| context.tend(topic), end);
        }
        has_started
    }

    /// Gives a run to the repository that has the fewest, and of those has waited longest for one.
    /// A job that exists needs neither a free run nor money.
    fn choose_topic(&self) -> Option<(usize, Topic)> {
        let choose = |states: &[RepositoryState], has_room: bool| {
            let candidates = states.iter().enumerate().filter_map(|(index, state)| {
                // One pass has no later time to wait for, so each topic gets its one try.
                let is_held = state.pass < state.held_until && !self.options.is_once;
                let (topic, entry) = state.next_topic(is_held || !has_room)?;
                let rank = (entry.job.is_none(), state.running(), state.turn);
                Some((rank, index, topic))
            });
            candidates.min().map(|(_, index, topic)| (index, topic))
        };
        let running = self.running();
        let has_free_run = running < self.options.jobs;
        choose(&lock(&self.states), has_free_run)?;
        let has_room = has_free_run && self.has_money(running);
        let mut states = lock(&self.states);
        let (index, topic) = choose(&states, has_room)?;
        debug!(
            repository = self.watched[index].name,
            ?topic,
            "its turn has come"
        );
        states[index].turn = states.iter().map(|state| state.turn).max()? + 1;
        states[index].topics.get_mut(&topic)?.is_tended = true;
        Some((index, topic))
    }

    /// Whether the budget has room for another piece.
    fn has_money(&self, running: usize) -> bool {
        let spend = self.budget.spend(&ZonedDateTime::now());
        let Ok(spend) = spend.map_err(|error| self.report_own_problem(error)) else {
            return false;
        };
        let has_room = self.budget.has_room(&spend);
        if has_room {
            self.has_reported_budget.store(false, Ordering::SeqCst);
        } else if running == 0 && !self.has_reported_budget.swap(true, Ordering::SeqCst) {
            self.report(&Event::BudgetSpent(spend));
        }
        has_room
    }

    /// Does `work` on a thread, and then hands its result to `end`, even if it has panicked.
    fn spawn<T>(
        self: &Arc<Self>,
        index: usize,
        work: impl FnOnce(&Context<'_>) -> Result<T, Error> + Send + 'static,
        end: impl Fn(&Context<'_>, Result<T, Error>) + Copy + Send + 'static,
    ) {
        let service = Arc::clone(self);
        let spawned = std::thread::Builder::new().spawn(move || {
            let context = service.context(index);
            let panicked = |_| Err(Diagnostic::without_hint("`ralph` has met a bug").into());
            let result = catch_unwind(AssertUnwindSafe(|| work(&context)));
            end(&context, result.unwrap_or_else(panicked));
            service.wake();
        });
        if let Err(error) = spawned {
            end(&self.context(index), Err(error.into()));
        }
    }

    pub(crate) fn context(&self, index: usize) -> Context<'_> {
        Context {
            service: self,
            watched: &self.watched[index],
            index,
        }
    }

    pub(crate) fn running(&self) -> usize {
        lock(&self.states).iter().map(|it| it.running()).sum()
    }

    /// Whether a pass or a tender is under way.
    pub(crate) fn is_busy(&self) -> bool {
        let is_tended = |state: &RepositoryState| state.topics.values().any(|it| it.is_tended);
        (lock(&self.states).iter()).any(|state| state.is_passing || is_tended(state))
    }

    /// Whether every repository has had a pass.
    fn has_passed(&self) -> bool {
        lock(&self.states).iter().all(|it| it.due_at.is_some())
    }

    /// Hands the repositories over. Closing a lock would not, while a new child still shares it.
    pub(crate) fn unlock(&self) {
        for file in lock(&self.states).iter().flat_map(|state| &state.lock) {
            let _ = file.unlock();
        }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    /// Sleeps, unless the service is stopping.
    pub(crate) fn sleep(&self, duration: Duration) {
        let guard = lock(&self.is_woken);
        drop((self.woken).wait_timeout_while(guard, duration, |_| !self.is_stopping()));
    }

    fn wake(&self) {
        self.has_unsaved_changes.store(true, Ordering::SeqCst);
        *lock(&self.is_woken) = true;
        self.woken.notify_all();
    }

    fn await_news(&self, limit: Duration) {
        let waited = (self.woken).wait_timeout_while(lock(&self.is_woken), limit, |it| !*it);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }

    pub(crate) fn report(&self, event: &Event) {
        self.has_unsaved_changes.store(true, Ordering::SeqCst);
        (self.report)(event);
    }

    fn report_own_problem(&self, error: Diagnostic) {
        if lock(&self.own_problem).replace(error.clone()).as_ref() != Some(&error) {
            self.report(&Event::Problem {
                repository: None,
                topic: None,
                error,
            });
        }
    }

    fn save_status(&self, pid: Option<u32>) {
        let mut repositories = BTreeMap::new();
        for (watched, state) in self.watched.iter().zip(&*lock(&self.states)) {
            let topics = state.topics.iter();
            let status = RepositoryStatus {
                pid,
                updated_at: Timestamp::now(),
                passed_at: state.passed_at,
                problem: state.problem.clone(),
                topics: topics.map(|(topic, entry)| entry.status(*topic)).collect(),
            };
            repositories.extend(state.lock.is_some().then(|| (watched.name.clone(), status)));
        }
        let saved = self.budget.spend(&ZonedDateTime::now()).and_then(|spend| {
            let status = Status {
                spend,
                repositories,
            };
            status.save(&self.options.home)
        });
        saved.unwrap_or_else(|error| self.report_own_problem(error));
    }

    fn summary(&self) -> Summary {
        let states = lock(&self.states);
        let mut topics = states.iter().flat_map(|state| state.topics.values());
        Summary {
            was_stopped: self.is_stopping(),
            had_problems: lock(&self.own_problem).is_some()
                || states.iter().any(|state| state.totals.problems > 0),
            has_work_left: topics.any(|it| it.is_queued() && it.wait() == Some(Wait::Capacity)),
        }
    }
}

impl Context<'_> {
    /// Reads or changes the repository's state.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut RepositoryState) -> T) -> T {
        act(&mut lock(&self.service.states)[self.index])
    }

    /// Reads or changes a topic's state.
    pub(crate) fn with_topic<T>(&self, topic: Topic, act: impl FnOnce(&mut TopicEntry) -> T) -> T {
        self.with(|state| act(state.topics.entry(topic).or_default()))
    }

    /// Notes a pass's result, and sets the time of the next.
    pub(crate) fn end_pass(&self, result: Result<usize, Error>) {
        let interval = self.service.options.interval;
        let mut pause = interval;
        let problem = result.clone().err().map(|error| masked(error.into()));
        self.with(|state| {
            state.totals.passes += 1;
            state.problem.clone_from(&problem);
            if problem.is_none() {
                state.passed_at = Some(Timestamp::now());
                state.failed_passes = 0;
            } else {
                state.totals.failed_passes += 1;
                let longer = interval.saturating_mul(backoff(state.failed_passes) as u32);
                pause = pause.max(longer.min(LONGEST_PAUSE));
                state.failed_passes += 1;
            }
        });
        let repository = self.watched.name.clone();
        match result {
            Ok(steps) => self.service.report(&Event::PassEnded { repository, steps }),
            Err(Error::Forge(ForgeError::RateLimited(wait))) => pause = interval.max(wait),
            Err(_) => {}
        }
        if let Some(problem) = problem {
            self.report_problem(None, problem);
        }
        self.with(|state| {
            state.is_passing = false;
            state.due_at = Some(Instant::now() + pause);
        });
    }

    fn end_tending(&self, topic: Topic, result: Result<(), Error>) {
        self.with_topic(topic, |entry| entry.is_working = false);
        match result {
            Ok(()) if self.service.is_stopping() => {}
            Ok(()) => {
                let is_known = self.with_topic(topic, |entry| {
                    entry.problem = None;
                    entry.failures = 0;
                    !entry.is_due || entry.wait() != Some(Wait::Capacity)
                });
                if is_known {
                    self.report_standing(topic);
                }
            }
            Err(error) => self.fail(topic, error.into()),
        }
        self.with_topic(topic, |entry| entry.is_tended = false);
    }

    /// Notes and reports an error with one topic.
    pub(crate) fn fail(&self, topic: Topic, error: Diagnostic) {
        let pass = self.with(|state| state.pass);
        self.with_topic(topic, |entry| entry.fail(error.clone(), pass));
        self.report_problem(Some(topic), error);
    }

    pub(crate) fn report_problem(&self, topic: Option<Topic>, error: Diagnostic) {
        self.with(|state| state.totals.problems += 1);
        self.service.report(&Event::Problem {
            repository: Some(self.watched.name.clone()),
            topic,
            error: masked(error),
        });
    }

    /// Reports a topic's standing, if that has changed.
    pub(crate) fn report_standing(&self, topic: Topic) {
        let changed = self.with_topic(topic, |entry| {
            let status = entry.status(topic);
            let now = Some((status.state, status.reason.clone()));
            (std::mem::replace(&mut entry.reported, now.clone()) != now).then_some(status)
        });
        if let Some(status) = changed {
            let repository = self.watched.name.clone();
            self.service.report(&Event::Standing { repository, status });
        }
    }
}

fn masked(error: Diagnostic) -> Diagnostic {
    Diagnostic {
        message: mask(&error.message).into_owned(),
        hint: error.hint.map(|hint| mask(&hint).into_owned()),
    }
}
