//! What a run has asked of its work source, and has yet to tell it.

use std::collections::BTreeMap;

use ralph_model::{ItemChange, Status, Step, Story, StoryId};

/// A run's claims, and the updates that wait.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SourceState {
    /// The claims, each until its iteration ends or it is released.
    pub claims: BTreeMap<StoryId, Claim>,
    /// The latest update of each item that the source has not confirmed.
    pub unsent: BTreeMap<StoryId, ItemChange>,
    /// Whether the source has been seen to list an item as blocked after being told so.
    pub can_block: bool,
}

/// Where the claim on an item stands. A story here is as it was before the claim.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Claim {
    /// The source has been asked, and its answer is not known.
    Asked(Story),
    /// The item is the run's.
    Held(Story),
    /// The item is the run's, and is done.
    Finished,
    /// Somebody else has the item.
    Lost,
}

impl SourceState {
    /// Takes in a step. `story` is the one that its worker had in hand before it.
    pub(super) fn apply(&mut self, step: &Step, story: Option<&Story>) {
        match step {
            Step::ClaimStarted { story } => {
                let claim = Claim::Asked(story.clone());
                self.claims.insert(story.id.clone(), claim);
            }
            Step::ClaimEnded { id, won } => {
                let claim = match self.claims.remove(id) {
                    Some(Claim::Asked(story)) if *won => Claim::Held(story),
                    _ => Claim::Lost,
                };
                self.claims.insert(id.clone(), claim);
            }
            Step::ClaimReleased { id, change } => {
                self.claims.remove(id);
                self.unsent
                    .extend(change.clone().map(|it| (id.clone(), it)));
            }
            Step::IterationEnded { .. } => _ = story.map(|story| self.claims.remove(&story.id)),
            Step::UpdateDue { id, change } => {
                if change.update.status == Status::Done
                    && let Some(claim) = self.claims.get_mut(id)
                {
                    *claim = Claim::Finished;
                }
                self.unsent.insert(id.clone(), change.clone());
            }
            Step::UpdateSent { id, listed_as } => {
                self.unsent.remove(id);
                self.can_block |= *listed_as == Some(Status::Blocked);
            }
            _ => {}
        }
    }

    /// Whether somebody else had the item when the run last asked for it.
    pub(crate) fn has_lost(&self, id: &StoryId) -> bool {
        self.claims.get(id) == Some(&Claim::Lost)
    }

    /// Returns the items that the source may have wrong: as claimed, or without an update.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &StoryId> {
        let claimed = self.claims.iter().filter(|(id, claim)| {
            matches!(claim, Claim::Asked(_) | Claim::Held(_)) && !self.unsent.contains_key(*id)
        });
        claimed.map(|(id, _)| id).chain(self.unsent.keys())
    }
}
