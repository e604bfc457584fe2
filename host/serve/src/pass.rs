//! A pass: finds out what has changed in one repository, and takes a step on each such topic.
//!
//! While nothing changes, a pass either reads the two lists or makes one probe, by turns.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::Duration;

use fs_err as fs;
use jiff::{SignedDuration, Timestamp};
use ralph_fleet::{Error, Permit, PieceId, Standing, Step, Wait, slug};
use ralph_model::forge::{ForgeError, Topic};
use ralph_model::{Diagnostic, digest};
use ralph_util::pid_lock;
use tracing::debug;

use crate::event::Event;
use crate::executor::Kept;
use crate::probe::Probe;
use crate::service::Context;
use crate::state::{Listed, TopicEntry};
use crate::store;

/// How often a topic gets a step although nothing has shown, as when somebody's access changes.
const REFRESH: Duration = Duration::from_hours(24);
/// The age up to which another change may yet come in the same second, by the forge's clock.
const RECENT: SignedDuration = SignedDuration::from_secs(5);
const NO_WORK: Permit = Permit {
    is_named: false,
    may_work: false,
};

impl Context<'_> {
    /// Makes a pass, and returns the number of its steps. One topic's error does not fail it.
    pub(crate) fn pass(&self) -> Result<usize, Error> {
        let pass = self.with(|state| {
            state.pass += 1;
            state.pass
        });
        if !self.take_over()? {
            return Ok(0);
        }
        let probe = self.with(|state| {
            let may_probe = std::mem::take(&mut state.has_listed);
            may_probe.then(|| state.next_probe()).flatten()
        });
        match probe {
            Some((topic, probe)) => self.probe(topic, &probe, pass)?,
            None => self.list(pass)?,
        }
        let mut steps = 0;
        for topic in self.due_topics(pass) {
            if self.service.is_stopping() {
                break;
            }
            steps += 1;
            let looked = self.look_at(topic, pass);
            for warning in self.watched.coordinator.take_warnings() {
                self.report_problem(Some(topic), Diagnostic::without_hint(warning));
            }
            let Err(error) = looked else {
                continue;
            };
            match &error {
                Error::Forge(ForgeError::RateLimited(_)) => return Err(error),
                // The topic backs off too, in case it is the only one that the forge fails on.
                Error::Forge(ForgeError::Unavailable(_)) => {
                    self.with_topic(topic, |entry| entry.fail(error.clone().into(), pass));
                    return Err(error);
                }
                _ => self.fail(topic, error.into()),
            }
        }
        Ok(steps)
    }

    /// Becomes the process of this home that serves the repository, unless another is. It then
    /// deals with the jobs that the last one has left.
    pub(crate) fn take_over(&self) -> Result<bool, Diagnostic> {
        if self.with(|state| state.lock.is_some()) {
            return Ok(true);
        }
        let service = self.service;
        let name = &self.watched.name;
        let locks = store::path(&service.options.home, "locks");
        fs::create_dir_all(&locks)?;
        let Some(lock) = pid_lock::take(&locks.join(&digest(name)[..16]))? else {
            if !self.with(|state| std::mem::replace(&mut state.is_standing_by, true)) {
                let repository = name.clone();
                service.report(&Event::StandingBy { repository });
            }
            return Ok(false);
        };
        let jobs = service.executor.jobs()?.into_iter();
        let own = jobs.filter(|job| job.repository == *name);
        let mut ended = BTreeSet::from_iter(service.budget.unsettled(name)?);
        let mut inherited = Vec::from_iter(own.map(|job| job.piece));
        if !service.executor.outlives_service() {
            ended.extend(inherited.drain(..));
        }
        for piece in ended.iter().filter(|piece| !inherited.contains(piece)) {
            self.discard(piece, Kept::Progress)?;
        }
        debug!(name, ?inherited, "took over a repository");
        self.with(|state| {
            state.lock = Some(lock);
            state.is_standing_by = false;
            state.inherited = inherited;
        });
        Ok(true)
    }

    /// Reads both lists, and marks what has changed, come or gone.
    fn list(&self, pass: u64) -> Result<(), Error> {
        let forge = &*self.watched.forge;
        let mut listed = BTreeMap::new();
        for issue in forge.open_issues(&self.service.options.issues.label)?.items {
            let entry = Listed {
                hash: hash(&issue),
                dependencies: ralph_fleet::declared_dependencies(&issue.body),
                title: issue.title,
                url: issue.url,
                updated_at: issue.updated_at,
                issue: issue.number,
                head: None,
            };
            listed.insert(Topic::Issue(issue.number), entry);
        }
        let mut open_requests = BTreeSet::new();
        for request in forge.open_requests()?.items {
            let topic = Topic::Request(request.number);
            open_requests.insert(topic);
            let issue = self.watched.coordinator.issue_of(&request)?;
            if let Some(issue) = issue.filter(|it| listed.contains_key(&Topic::Issue(*it))) {
                let entry = Listed {
                    hash: hash(&request),
                    dependencies: Vec::new(),
                    title: request.title,
                    url: request.url,
                    updated_at: request.updated_at,
                    issue,
                    head: Some(request.head_commit),
                };
                listed.insert(topic, entry);
            }
        }
        let has_departures = self.note_departures(&listed, &open_requests, pass);
        self.note_changes(listed, pass);
        self.assign_inherited_jobs()?;
        // What has left may have blocked an issue, or have been merged into a request's base.
        if has_departures {
            self.probe_all(pass)?;
        }
        self.with(|state| state.has_listed = true);
        Ok(())
    }

    /// Marks the topics that are no longer listed, and returns whether there are any new ones.
    fn note_departures(
        &self,
        listed: &BTreeMap<Topic, Listed>,
        open_requests: &BTreeSet<Topic>,
        pass: u64,
    ) -> bool {
        self.with(|state| {
            let mut issues = Vec::new();
            for (topic, entry) in &mut state.topics {
                if !entry.has_left && !listed.contains_key(topic) {
                    entry.has_left = true;
                    entry.wake(pass);
                    issues.push(Topic::Issue(entry.listed.issue));
                }
                // A step could merge this request, though its issue is closed or unlabelled.
                if entry.has_left && open_requests.contains(topic) {
                    entry.standing = Some(Standing::Ignored);
                }
            }
            for issue in &issues {
                (state.topics.entry(*issue)).and_modify(|entry| entry.wake(pass));
            }
            !issues.is_empty()
        })
    }

    fn note_changes(&self, listed: BTreeMap<Topic, Listed>, pass: u64) {
        let now = Timestamp::now();
        self.with(|state| {
            for (topic, listed) in listed {
                let entry = state.topics.entry(topic).or_default();
                if std::mem::take(&mut entry.has_left) || entry.listed.hash != listed.hash {
                    let is_recent = now.duration_since(listed.updated_at) < RECENT;
                    entry.recheck_at = is_recent.then(|| now + SignedDuration::from_secs(1));
                    entry.listed = listed;
                    entry.wake(pass);
                }
            }
        });
    }

    /// Gives each job of an earlier process to its topic, and removes those that have none.
    fn assign_inherited_jobs(&self) -> Result<(), Diagnostic> {
        while let Some(piece) = self.with(|state| state.inherited.last().cloned()) {
            let is_assigned = self.with(|state| {
                let mut topics = state.topics.iter_mut();
                let found = topics.find(|(topic, it)| it.job.is_none() && is_of(&piece, **topic));
                found.map(|(_, it)| it.job = Some(piece.clone())).is_some()
            });
            if !is_assigned {
                self.discard(&piece, Kept::Receipt)?;
            }
            self.with(|state| state.inherited.pop());
        }
        Ok(())
    }

    fn probe_all(&self, pass: u64) -> Result<(), Error> {
        let mut probes = Vec::new();
        self.with(|state| {
            for (topic, entry) in state.topics.iter().filter(|(_, entry)| !entry.is_due) {
                probes.extend(entry.probes.iter().map(|probe| (*topic, probe.clone())));
            }
        });
        let mut others = probes.iter().filter(|(_, probe)| !probe.is_of_ci());
        others.try_for_each(|(topic, probe)| self.probe(*topic, probe, pass))
    }

    fn probe(&self, topic: Topic, probe: &Probe, pass: u64) -> Result<(), Error> {
        match probe.has_changed(&*self.watched.forge) {
            Ok(false) => {}
            Err(error) if error.is_transient() => return Err(error.into()),
            // The step meets any other error too, and reports it.
            _ => self.with_topic(topic, |entry| entry.wake(pass)),
        }
        Ok(())
    }

    fn due_topics(&self, pass: u64) -> Vec<Topic> {
        let now = Timestamp::now();
        let refresh = REFRESH.div_duration_f64(self.service.options.interval) as u64;
        self.with(|state| {
            let mut due = Vec::new();
            for (topic, entry) in &mut state.topics {
                entry.is_due |= entry.recheck_at.take_if(|time| *time <= now).is_some();
                entry.is_due |= pass - entry.stepped_in > refresh;
                due.extend(entry.needs_step(pass).then_some(*topic));
            }
            // A merge may close an issue that another waits for.
            due.sort_by_key(|topic| matches!(topic, Topic::Issue(_)));
            due
        })
    }

    /// Takes a step that starts no work, and sets up the topic's probes.
    fn look_at(&self, topic: Topic, pass: u64) -> Result<(), Error> {
        let forge = &*self.watched.forge;
        if self.with_topic(topic, |entry| entry.has_left) {
            return self.let_go(topic, pass);
        }
        let listed = self.with_topic(topic, |entry| entry.listed.clone());
        let mut probes = match (topic, &listed.head) {
            (Topic::Request(number), Some(head)) => Probe::of_request(forge, number, head, pass)?,
            _ => Vec::new(),
        };
        let standing = self.step_without_work(topic)?;
        if let Standing::Waiting {
            wait: Wait::Dependency,
            ..
        } = standing
        {
            let declared = &listed.dependencies;
            probes.extend(Probe::of_blocked_issue(
                forge,
                listed.issue,
                declared,
                pass,
            )?);
        }
        self.with_topic(topic, |entry| {
            entry.is_due = false;
            entry.probes = probes;
            entry.rest(standing, pass);
        });
        self.report_standing(topic);
        Ok(())
    }

    /// Forgets a topic that has left its list. A last step tidies up, and tells what became of it.
    fn let_go(&self, topic: Topic, pass: u64) -> Result<(), Error> {
        if let Some(piece) = self.with_topic(topic, |entry| entry.job.clone()) {
            self.discard(&piece, Kept::Receipt)?;
            self.with_topic(topic, |entry| entry.job = None);
        }
        let is_ignored = |entry: &mut TopicEntry| entry.standing == Some(Standing::Ignored);
        if !self.with_topic(topic, is_ignored) {
            let standing = match self.step_without_work(topic) {
                Err(Error::Forge(ForgeError::NotFound(_))) => Standing::Closed,
                standing => standing?,
            };
            self.with_topic(topic, |entry| entry.rest(standing, pass));
        }
        self.report_standing(topic);
        self.with(|state| state.topics.remove(&topic));
        Ok(())
    }

    fn step_without_work(&self, topic: Topic) -> Result<Standing, Error> {
        match self.watched.coordinator.step(topic, NO_WORK)? {
            Step::Rest(standing) => Ok(standing),
            Step::Work(_) => unreachable!("no work is permitted"),
        }
    }
}

/// Whether a piece is one of a topic's, which its id begins with.
fn is_of(piece: &PieceId, topic: Topic) -> bool {
    piece.as_str().starts_with(&format!("{}-", slug(topic)))
}

fn hash(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
