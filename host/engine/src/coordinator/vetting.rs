//! Judges an edit of the backlog: no story may count as done without proof.

use ralph_model::{Backlog, Status, Story};

use crate::state::History;

/// Each correction costs a pass over the file, so an edit that needs more is rejected.
const CORRECTION_LIMIT: usize = 20;

/// What an edit that may stand has changed.
#[derive(Default)]
pub(super) struct Review {
    /// Stories whose status has to be put back, as they were.
    pub corrections: Vec<Story>,
    /// The ids of unfinished stories whose terms, dependencies or status have changed otherwise.
    pub altered: Vec<String>,
}

/// Reviews an edit that an agent may have made. The error says why all of it has to be rejected.
pub(super) fn review_agents_edit(
    before: &Backlog,
    after: &Backlog,
    history: &History,
) -> Result<Review, String> {
    if before
        .quality_gates
        .iter()
        .any(|gate| !after.quality_gates.contains(gate))
    {
        return Err("a quality gate was changed or removed".to_owned());
    }
    let locate = after.locator();
    let has_shrunk = after.stories.len() < before.stories.len();
    let mut review = Review::default();
    for old in &before.stories {
        let was_done = old.status == Status::Done;
        let Some(new) = locate(old).filter(|new| !has_shrunk || new.title == old.title) else {
            if was_done {
                continue;
            }
            return Err(format!("the unfinished story `{}` was removed", old.id));
        };
        let is_done = new.status == Status::Done;
        // An old story may be reopened, but one that this run finished is reset by accident.
        if is_done != was_done && (is_done || history.has_finished(old)) {
            review.corrections.push(old.clone());
        }
        let has_other_status = new.status != old.status && !is_done && !is_in_hand(old, history);
        let has_other_terms = new.terms != old.terms || new.depends_on != old.depends_on;
        if !was_done && (has_other_status || has_other_terms) {
            review.altered.push(old.id.clone());
        }
    }
    if review.corrections.len() > CORRECTION_LIMIT {
        return Err(format!(
            "{} statuses were changed without proof",
            review.corrections.len()
        ));
    }
    Ok(review)
}

/// The stories that this run has finished and that the user's edit has reopened, as they were.
/// An editor that saves an older version does that.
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
