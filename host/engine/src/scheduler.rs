//! The lead's main loop, which hands items to workers.
//!
//! Every worker takes its item through the same graph and the same integration. With one job that
//! worker is the lead, which goes on from item to item. With more, the lead has the
//! [pool](crate::pool) start a numbered worker for each item.

use ralph_model::{Ending, Halt, Step};

use crate::integrate::{delivery, item};
use crate::pool;
use crate::source::iterations::{Iterations, Next};
use crate::state::Position;
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, graph};

/// Works until the run ends, or for `limit` iterations.
pub(crate) fn run(lead: &mut Worker, limit: Option<u32>) -> Result<Ending, Halt> {
    let workflow = lead.workflow();
    let done = lead.shared(|shared| shared.history.ended());
    let repeat = workflow.repeat.as_ref();
    let iterations = repeat.map(|repeat| Iterations::new(repeat, done, limit));
    // A pipeline is a single item, so it is never between two.
    let is_between_items = |lead: &mut Worker| {
        repeat.is_some()
            && lead.state().iteration().is_none()
            && lead.state().path.position == Position::Before
            && lead.phase_name() == workflow.entry
    };
    loop {
        let ending = match &iterations {
            Some(iterations) if is_between_items(lead) => begin_iteration(lead, iterations)?,
            _ => graph::work_on_item(lead, is_between_items)?,
        };
        if let Some(ending) = ending {
            return Ok(ending);
        }
    }
}

/// Has numbered workers do all that they can, and then begins the lead's next iteration, if the
/// lead is to do one. Returns the run's end instead, if that has come.
fn begin_iteration(lead: &mut Worker, iterations: &Iterations<'_>) -> Result<Option<Ending>, Halt> {
    if iterations.has_workers() || lead.shared(|shared| shared.assignments().next().is_some()) {
        // Workers start from the branch's tip, which has to be where the lead's checkout is.
        let commit = lead.tree().accepted_commit();
        if lead.shared(|it| it.branch.ahead_of_lead.is_empty() && it.branch.tip != commit) {
            lead.record(Step::Followed { commit })?;
        }
        let worked = pool::run_workers(lead, iterations, iterations.jobs());
        let caught_up = delivery::catch_up_with_workers(lead);
        // In place, all other changes since are the user's, whatever has become of the workers.
        if lead.tree().is_in_place() {
            delivery::follow_user(lead)?;
        }
        worked.and(caught_up)?;
    }
    match iterations.next(lead)? {
        Next::End(ending) => return Ok(Some(ending)),
        // A person has just made a story ready, which a worker will take.
        Next::Iteration(_) if iterations.has_workers() => {}
        Next::Iteration(story) => {
            // The checks run first, since the prompt says which of them fail.
            CheckRunner::new(lead).run()?;
            if let Some((story, _)) = story.as_deref()
                && !lead.backlog(|backlog| backlog.claim(story))?
            {
                return Ok(None);
            }
            let number = lead.shared(|shared| shared.history.ended()) + 1;
            item::begin(lead, number, story.map(|story| *story))?;
            lead.backlog(|backlog| backlog.hold_open_stories())?;
        }
    }
    Ok(None)
}
