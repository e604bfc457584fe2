//! A backlog that a work source keeps.
//!
//! Each claim and update is recorded before it is sent, and again once it has been answered. So one
//! that a crash or an outage cuts short is completed later, and meanwhile the run goes by its own
//! records where they are ahead of the source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::{SourceError, WorkSource};
use ralph_model::text::list;
use ralph_model::{
    Backlog, Halt, ItemChange, Status, Step, Story, StoryId, StoryUpdate, WorkSourceSpec, WorkerId,
};
use serde_json::Value;
use tracing::debug;

use super::vetting::is_in_hand;
use super::{BacklogStore, blocking};
use crate::coordinator::recorder::Recorder;
use crate::state::{Claim, History, SourceState};

/// For how long a listing is reused, and a source that has failed is not asked for what can wait.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);
/// For how long a run waits for a service that is down.
const SERVICE_PATIENCE: Duration = Duration::from_secs(30 * 60);
/// The same for a source with a folder, whose errors seldom pass by themselves.
const FOLDER_PATIENCE: Duration = Duration::from_secs(60);
/// The most stories whose descriptions count as the backlog's text. Each costs a request.
const MOST_DESCRIBED: usize = 50;

/// What the coordinator knows of a work source between requests.
pub(crate) struct SourceCache {
    spec: WorkSourceSpec,
    source: Arc<dyn WorkSource>,
    /// Whether agents can write the source's folder itself, and not only a copy.
    is_exposed: bool,
    /// The last listing, with the updates that have been sent since.
    listing: Option<Backlog>,
    /// The time until which the source is not asked for what can wait.
    quiet_until: Timestamp,
    /// Whether the last call to the source has failed.
    is_down: bool,
    /// Whether the run has stopped waiting for the source.
    has_given_up: bool,
    /// The items whose claims were lost, each with the status that it was listed with. One is tried
    /// again only after that has changed.
    lost: BTreeMap<StoryId, Status>,
}

impl SourceCache {
    /// Makes the cache of a source that has not been asked anything yet.
    pub(crate) fn new(spec: WorkSourceSpec, source: Arc<dyn WorkSource>, is_exposed: bool) -> Self {
        Self {
            spec,
            source,
            is_exposed,
            listing: None,
            quiet_until: Timestamp::MIN,
            is_down: false,
            has_given_up: false,
            lost: BTreeMap::new(),
        }
    }
}

/// Reads and updates a work source, for one request.
pub(crate) struct SourceStore<'a> {
    cache: &'a mut SourceCache,
    recorder: &'a mut Recorder,
    /// Whether this request has failed because the source has.
    may_retry: bool,
}

impl BacklogStore for SourceStore<'_> {
    fn read(&mut self) -> Result<Arc<Backlog>, Halt> {
        if self.cache.listing.is_none() {
            self.demand(Self::relist)?;
        } else if self.recorder.now() >= self.cache.quiet_until {
            tolerate(self.relist())?;
            self.try_to_send()?;
        }
        Ok(Arc::new(self.view()))
    }

    fn describe(&mut self, story: &Story) -> Result<Option<Value>, Halt> {
        self.demand(|store| match store.call(|it| it.describe(&story.id)) {
            Err(SourceError::Failed(_)) if store.fresh_item(&story.id)?.is_none() => Ok(None),
            described => described.map(Some),
        })
    }

    fn text(&mut self) -> Result<String, Halt> {
        let mut text = String::new();
        for (index, story) in self.read()?.unfinished().enumerate() {
            text += &format!("{}\n", story.title);
            if index < MOST_DESCRIBED {
                text += &self.describe(story)?.unwrap_or_default().to_string();
            }
        }
        Ok(text)
    }

    fn can_block(&mut self, _: &Story) -> Result<bool, Halt> {
        Ok(self.state().can_block)
    }

    fn claim(&mut self, story: &Story) -> Result<bool, Halt> {
        self.demand(|store| store.take(story))
    }

    fn block(&mut self, story: &Story, reason: &str) -> Result<(), Halt> {
        self.update(story, blocking(reason, self.recorder.now()))
    }

    fn reopen(&mut self, story: &Story) -> Result<(), Halt> {
        self.update(story, StoryUpdate::reopening(story, self.recorder.now()))
    }

    fn mark_done(&mut self, story: &Story, _: WorkerId) -> Result<(), Halt> {
        self.update(story, StoryUpdate::new(Status::Done, self.recorder.now()))
    }

    fn undo_agents_statuses(&mut self) -> Result<bool, Halt> {
        if !self.cache.is_exposed {
            return Ok(false);
        }
        let before = self.view();
        let locate = before.locator();
        self.demand(Self::relist)?;
        let mut has_claimed = false;
        for found in self.cache.listing.clone().unwrap_or_default().stories {
            let now = self.recorder.now();
            let is_held = matches!(self.state().claims.get(&found.id), Some(Claim::Held(_)));
            if is_held && found.status != Status::InProgress {
                has_claimed |= found.status == Status::Done;
                self.force(&found.id, StoryUpdate::new(Status::InProgress, now))?;
            } else if let Some(old) = locate(&found).filter(|old| self.is_unproven(old, &found)) {
                self.force(&old.id, StoryUpdate::restoring(old, now))?;
                self.recorder.note_in_receipt(format!(
                    "The status of `{}` was changed during an attempt, and was put back.",
                    old.id
                ))?;
            }
        }
        self.try_to_send()?;
        Ok(has_claimed)
    }

    fn hold_open_stories(&mut self) -> Result<(), Halt> {
        self.demand(|store| {
            store.release(|story, history| !is_in_hand(story, history))?;
            store.finish_landed()?;
            let open = store.history().open_stories();
            for story in Vec::from_iter(open.map(|(story, _)| story.clone())) {
                if store.state().claims.get(&story.id) != Some(&Claim::Lost) {
                    store.take(&story)?;
                }
            }
            Ok(())
        })?;
        self.try_to_send()
    }

    fn release_open_stories(&mut self) -> Result<(), Halt> {
        self.close()
    }

    fn close(&mut self) -> Result<(), Halt> {
        self.demand(|store| {
            store.finish_landed()?;
            store.release(|_, _| true)?;
            // One that keeps failing must not hold back the others.
            let unsent = store.unsent().into_iter();
            let results = Vec::from_iter(unsent.map(|id| store.send_at_last(&id)));
            results.into_iter().collect()
        })
    }

    fn pause_before_retry(&mut self, waited: Duration) -> Option<Duration> {
        let patience = match self.cache.spec.folder {
            Some(_) => FOLDER_PATIENCE,
            None => SERVICE_PATIENCE,
        };
        self.cache.has_given_up |= self.may_retry && waited >= patience;
        let pause = waited.clamp(Duration::from_secs(1), Duration::from_secs(60));
        (self.may_retry && !self.cache.has_given_up).then_some(pause)
    }
}

/// Claims.
impl SourceStore<'_> {
    /// Claims an item, unless the run holds it already. Returns whether it then does.
    fn take(&mut self, story: &Story) -> Result<bool, SourceError> {
        match self.state().claims.get(&story.id) {
            Some(Claim::Held(_) | Claim::Finished) => return Ok(true),
            Some(Claim::Asked(_)) => match self.fresh_item(&story.id)? {
                Some(item) if !item.is_settled() && item.status != Status::InProgress => {}
                item => return Ok(self.end_claim(story, is_ours(item.as_ref()))?),
            },
            Some(Claim::Lost) | None => {}
        }
        // An older update must not arrive after the claim.
        self.send(&story.id)?;
        let started = Step::ClaimStarted {
            story: story.clone(),
        };
        self.recorder.record(started)?;
        let at = format!("{:.3}", self.recorder.now());
        let won = self.call(|source| source.claim(&story.id, &at))?;
        Ok(self.end_claim(story, won)?)
    }

    fn end_claim(&mut self, story: &Story, won: bool) -> Result<bool, Halt> {
        debug!(id = %story.id, won, "a claim has been answered");
        let id = story.id.clone();
        if !won {
            self.cache.lost.insert(id.clone(), story.status);
            // Others are at work, so the listing is out of date.
            self.cache.quiet_until = Timestamp::MIN;
        }
        self.recorder.record(Step::ClaimEnded { id, won })?;
        Ok(won)
    }

    /// Gives up the claims on those stories that `is_due` picks.
    fn release(&mut self, is_due: impl Fn(&Story, &History) -> bool) -> Result<(), SourceError> {
        let mut claims = Vec::from_iter(self.state().claims.values().cloned());
        // These need no answer from the source, so they are recorded even if it is down.
        claims.sort_by_key(|claim| !matches!(claim, Claim::Held(_)));
        for claim in claims {
            let (Claim::Asked(story) | Claim::Held(story)) = &claim else {
                continue;
            };
            if !is_due(story, self.history()) {
                continue;
            }
            let is_held =
                matches!(claim, Claim::Held(_)) || is_ours(self.fresh_item(&story.id)?.as_ref());
            let id = story.id.clone();
            let change = is_held.then(|| ItemChange {
                update: StoryUpdate::reopening(story, self.recorder.now()),
                is_forced: false,
            });
            self.recorder.record(Step::ClaimReleased { id, change })?;
        }
        Ok(())
    }

    /// Marks as done the stories that have landed, if a crash or a halt has come before that.
    fn finish_landed(&mut self) -> Result<(), Halt> {
        let open = self.history().open_stories();
        let landed = open.filter(|(_, iteration)| iteration.has_landed);
        for id in Vec::from_iter(landed.map(|(story, _)| story.id.clone())) {
            if self.state().claims.get(&id) != Some(&Claim::Finished) {
                self.force(&id, StoryUpdate::new(Status::Done, self.recorder.now()))?;
            }
        }
        Ok(())
    }
}

/// Updates.
impl SourceStore<'_> {
    /// Records an update, and sends it unless the source is down.
    fn update(&mut self, story: &Story, update: StoryUpdate) -> Result<(), Halt> {
        let is_in_hand = is_in_hand(story, self.history());
        if is_in_hand && self.state().has_lost(&story.id) {
            return Ok(());
        }
        let change = ItemChange {
            is_forced: !is_in_hand || update.status == Status::Done,
            update,
        };
        let id = story.id.clone();
        self.recorder.record(Step::UpdateDue { id, change })?;
        self.try_to_send()
    }

    /// Records an update that holds whatever the item's status is by then.
    fn force(&mut self, id: &StoryId, update: StoryUpdate) -> Result<(), Halt> {
        let change = ItemChange {
            update,
            is_forced: true,
        };
        let id = id.clone();
        self.recorder.record(Step::UpdateDue { id, change })
    }

    /// Sends the updates that wait, unless the source has failed a moment ago.
    fn try_to_send(&mut self) -> Result<(), Halt> {
        let mut unsent = self.unsent();
        // Taking turns keeps one that always fails from holding back the others.
        let turn = self.recorder.state.lifecycle.seq as usize % unsent.len().max(1);
        unsent.rotate_left(turn);
        for id in unsent {
            if !self.cache.is_down || self.recorder.now() >= self.cache.quiet_until {
                tolerate(self.send(&id))?;
            }
        }
        Ok(())
    }

    /// Sends the update that waits for an item, if there is one.
    fn send(&mut self, id: &StoryId) -> Result<(), SourceError> {
        let Some(ItemChange { update, is_forced }) = self.state().unsent.get(id).cloned() else {
            return Ok(());
        };
        let mut listed_as = None;
        if !is_forced && self.fresh_item(id)?.is_some_and(|item| is_anothers(&item)) {
            debug!(%id, "dropping an update, since somebody else has the item");
        } else {
            self.call(|source| source.update(id, update.clone()))?;
            let listing = self.cache.listing.iter_mut().flat_map(|it| &mut it.stories);
            for story in listing.filter(|story| story.id == *id) {
                update.apply_to(story);
            }
            self.cache.quiet_until = Timestamp::MIN;
            if update.status == Status::Blocked {
                listed_as = self.fresh_item(id)?.map(|item| item.status);
            }
        }
        let id = id.clone();
        Ok(self.recorder.record(Step::UpdateSent { id, listed_as })?)
    }

    /// Sends an update at the end of a run. If that fails, it is still done with if a person has
    /// set that status, or has removed the item.
    fn send_at_last(&mut self, id: &StoryId) -> Result<(), SourceError> {
        let wanted = self.state().unsent.get(id).map(|it| it.update.status);
        let error = match self.send(id) {
            Err(SourceError::Failed(error)) => error,
            sent => return sent,
        };
        let listed_as = self.fresh_item(id)?.map(|item| item.status);
        let has_items = self.cache.listing.iter().any(|it| !it.stories.is_empty());
        if listed_as.is_none() && has_items {
            self.recorder.note_in_receipt(format!(
                "The status of `{id}` could not be set, since the backlog no longer has it."
            ))?;
        } else if listed_as != wanted {
            let unsent = list(self.unsent());
            let error = format!("{error} (the new status of {unsent} has not reached it)");
            return Err(SourceError::Failed(error));
        }
        let id = id.clone();
        Ok(self.recorder.record(Step::UpdateSent { id, listed_as })?)
    }

    fn unsent(&self) -> Vec<StoryId> {
        self.state().unsent.keys().cloned().collect()
    }

    /// Whether an item that was listed as `old` has been settled or reopened behind the run's back.
    fn is_unproven(&self, old: &Story, found: &Story) -> bool {
        let was_free = !old.is_settled() && old.status != Status::InProgress;
        let is_reopened = self.history().has_finished(old) && found.status != Status::Done;
        let is_waiting = self.state().unsent.contains_key(&old.id);
        !is_waiting && (is_reopened || (was_free && found.is_settled()))
    }
}

/// Calls to the source, and its listing.
impl<'a> SourceStore<'a> {
    pub(crate) fn new(cache: &'a mut SourceCache, recorder: &'a mut Recorder) -> Self {
        Self {
            cache,
            recorder,
            may_retry: false,
        }
    }

    /// Does something that the run cannot go on without.
    fn demand<T>(
        &mut self,
        action: impl FnOnce(&mut Self) -> Result<T, SourceError>,
    ) -> Result<T, Halt> {
        match action(self) {
            Ok(value) => Ok(value),
            Err(SourceError::Halt(halt)) => Err(halt),
            Err(SourceError::Failed(error)) => {
                self.may_retry = true;
                let hint = "Once it works again, the same `ralph build` carries on from here.";
                Err(Halt::Spent(self.cache.spec.failure(&error, hint)))
            }
        }
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&dyn WorkSource) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let result = call(&*self.cache.source);
        self.cache.is_down = result.is_err();
        if self.cache.is_down {
            self.cache.quiet_until = self.recorder.now() + REFRESH_PERIOD;
        }
        result
    }

    fn relist(&mut self) -> Result<(), SourceError> {
        let listing = self.call(|source| source.list_all())?;
        let lost = &mut self.cache.lost;
        let is_unchanged = |story: &&Story| lost.get(&story.id) == Some(&story.status);
        let unchanged = listing.stories.iter().filter(is_unchanged);
        let unchanged = BTreeSet::from_iter(unchanged.map(|story| &story.id));
        lost.retain(|id, _| unchanged.contains(id));
        self.cache.listing = Some(listing);
        self.cache.quiet_until = self.recorder.now() + REFRESH_PERIOD;
        Ok(())
    }

    /// Returns an item as the source has it now.
    fn fresh_item(&mut self, id: &StoryId) -> Result<Option<Story>, SourceError> {
        self.relist()?;
        let mut stories = self.cache.listing.iter().flat_map(|it| &it.stories);
        Ok(stories.find(|story| story.id == *id).cloned())
    }

    /// Returns the last listing, with what the run knows better.
    fn view(&self) -> Backlog {
        let mut backlog = self.cache.listing.clone().unwrap_or_default();
        for story in &mut backlog.stories {
            let is_held = matches!(self.state().claims.get(&story.id), Some(Claim::Held(_)));
            if self.history().has_finished(story) {
                story.status = Status::Done;
            } else if let Some(change) = self.state().unsent.get(&story.id) {
                change.update.apply_to(story);
            } else if is_held || self.cache.lost.contains_key(&story.id) {
                story.status = Status::InProgress;
            }
        }
        backlog
    }

    fn state(&self) -> &SourceState {
        &self.recorder.state.source
    }

    fn history(&self) -> &History {
        &self.recorder.state.history
    }
}

/// Whether a claim that got no answer seems to have taken effect, going by its item's listing.
fn is_ours(item: Option<&Story>) -> bool {
    item.is_some_and(|item| item.status == Status::InProgress && !is_anothers(item))
}

/// Whether somebody else has finished an item, or holds it. A source shows the latter by a reason.
fn is_anothers(item: &Story) -> bool {
    item.is_settled() || (item.status == Status::InProgress && item.reason.is_some())
}

/// Ignores a failure of the source in something that can wait.
fn tolerate(result: Result<(), SourceError>) -> Result<(), Halt> {
    match result {
        Err(SourceError::Halt(halt)) => return Err(halt),
        Err(SourceError::Failed(error)) => debug!(error, "the work source has failed"),
        Ok(()) => {}
    }
    Ok(())
}
