//! Judges an edit of the backlog: no story may count as done without proof.

use ralph_model::{Backlog, Status, Story, StoryId};

use crate::state::History;

/// The most statuses that are put back. Each costs a pass over the file, so an edit that needs more
/// is rejected.
const CORRECTION_LIMIT: usize = 20;

/// Why all of an edit of the backlog is rejected.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    #[error("a quality gate was changed or removed")]
    GateChanged,
    #[error("the unfinished story `{0}` was removed")]
    StoryRemoved(StoryId),
    #[error("the unfinished story `{0}` was marked as not to be built")]
    StorySkipped(StoryId),
    #[error("{0} statuses were changed without proof")]
    TooManyCorrections(usize),
}

/// What is questionable in an edit that may stand.
#[derive(Default)]
pub(super) struct Vetted {
    /// Stories whose status has to be put back, as they were.
    pub corrections: Vec<Story>,
    /// The ids of unfinished stories whose content, dependencies or status have changed otherwise.
    pub altered: Vec<StoryId>,
}

/// Judges an edit that an agent may have made.
pub(super) fn vet_agents_edit(
    before: &Backlog,
    after: &Backlog,
    history: &History,
) -> Result<Vetted, Rejection> {
    let is_kept = |gate| after.quality_gates.contains(gate);
    if !before.quality_gates.iter().all(is_kept) {
        return Err(Rejection::GateChanged);
    }
    let locate = after.locator();
    let has_shrunk = after.stories.len() < before.stories.len();
    let mut vetted = Vetted::default();
    for old in &before.stories {
        let was_done = old.status == Status::Done;
        let Some(new) = locate(old).filter(|new| !has_shrunk || new.title == old.title) else {
            if was_done {
                continue;
            }
            return Err(Rejection::StoryRemoved(old.id.clone()));
        };
        let is_done = new.status == Status::Done;
        if new.is_settled() && !is_done && !old.is_settled() {
            return Err(Rejection::StorySkipped(old.id.clone()));
        }
        // An old story may be reopened, but one that this run finished is reset by accident.
        if is_done != was_done && (is_done || history.has_finished(old)) {
            vetted.corrections.push(old.clone());
        }
        let has_other_status = new.status != old.status && !is_done && !is_in_hand(old, history);
        let has_other_content =
            new.content_hash != old.content_hash || new.depends_on != old.depends_on;
        if !was_done && (has_other_status || has_other_content) {
            vetted.altered.push(old.id.clone());
        }
    }
    if vetted.corrections.len() > CORRECTION_LIMIT {
        return Err(Rejection::TooManyCorrections(vetted.corrections.len()));
    }
    Ok(vetted)
}

/// Returns the stories that this run has finished and that the user's edit has reopened, as they
/// were before. An editor that saves an older version does that.
pub(super) fn reopened(before: &Backlog, after: &Backlog, history: &History) -> Vec<Story> {
    let locate = after.locator();
    let is_reopened = |old: &&Story| {
        old.status == Status::Done
            && history.has_finished(old)
            && locate(old).is_some_and(|new| new.status != Status::Done)
    };
    before.stories.iter().filter(is_reopened).cloned().collect()
}

/// Whether a worker is at this story.
pub(super) fn is_in_hand(story: &Story, history: &History) -> bool {
    history.open_stories().any(|(open, _)| open.id == story.id)
}
