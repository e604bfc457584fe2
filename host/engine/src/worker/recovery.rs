//! Chooses which agent of a chain makes the next attempt, and what follows a failed one. Routers
//! decide the latter, within the engine's caps.

use std::time::Duration;

use ralph_model::text::{count, duration};
use ralph_model::{
    Agent, Assignment, AttemptFailure, Diagnostic, Failure, FailureKind, Halt, Recovery, Reset,
    Step, Usage, WorkPhase, digest, elapsed_ms,
};

use super::Worker;
use super::view::RunView;
use crate::{budget, reset};

/// The most waits for one agent, with no answer from any in between. At the usual backoff, that is
/// some 16 hours.
const WAIT_LIMIT: u32 = 200;
/// The longest single wait. A month's limit would leave a run asleep for longer than anybody
/// expects.
const LONGEST_WAIT_MS: u64 = 8 * 24 * 3_600_000;

/// Returns the agents that have not been passed over, in order: the present one, those that are
/// fit, those that have failed lately, and then those that cannot work yet, the first to wake
/// first.
fn line_up<'a>(worker: &mut Worker, work: &'a WorkPhase) -> Vec<&'a Agent> {
    let now = worker.context.clock.now();
    let progress = &worker.state.progress;
    let mut agents: Vec<_> = work.chain.agents.iter().collect();
    // Each try at a story begins with another agent of the phase's own chain.
    if let Some(Assignment::Candidate { number, .. }) = &worker.state.assignment
        && progress.other_chain().is_none()
    {
        let first = (*number as usize - 1) % agents.len().max(1);
        agents.rotate_left(first);
    }
    agents.retain(|agent| !progress.passed_over.contains(&agent.id()));
    worker.link.request(|coordinator| {
        agents.sort_by_key(|agent| {
            let cooldown = coordinator.state().cooldowns.of(&agent.id(), now);
            let wakes = cooldown.filter(|it| it.cause.is_some()).map(|it| it.until);
            (wakes, !progress.is_current(&agent.id()), cooldown.is_some())
        });
    });
    agents
}

/// Returns the agent for the next attempt, after waiting for the end of any cooldown.
pub(super) fn await_agent<'a>(worker: &mut Worker, work: &'a WorkPhase) -> Result<&'a Agent, Halt> {
    let no_agent = || Diagnostic::new("the phase has no agent", "Name one with `--agent`.");
    let agent = *line_up(worker, work).first().ok_or_else(no_agent)?;
    let id = agent.id();
    let now = worker.context.clock.now();
    let cooldown = worker.shared(|shared| shared.cooldowns.of(&id, now).cloned());
    let Some((until, cause)) = cooldown.and_then(|it| Some((it.until, it.cause?))) else {
        return Ok(agent);
    };
    let length = elapsed_ms(now, until);
    let why = cause.message.clone();
    if length > LONGEST_WAIT_MS {
        let days = count((length / 86_400_000) as usize, "day");
        let message = format!("agent `{id}` cannot work for another {days}: {why}");
        let hint = "Use another agent, or raise its plan's limit.";
        return Err(Halt::Spent(Diagnostic::new(message, hint)));
    }
    worker.record(Step::Waiting {
        agent: id.clone(),
        until,
        cause,
    })?;
    if length >= worker.balance().time_left_ms()? {
        let wait = duration(length);
        let message =
            format!("its time would be up before agent `{id}` can work again, in {wait}: {why}");
        return Err(budget::spent(message, "time"));
    }
    worker.wait(Duration::from_millis(length)).map(|()| agent)
}

/// Decides and records what follows a failed attempt or a refused answer.
pub(super) fn recover(worker: &mut Worker, work: &WorkPhase, failure: Failure) -> Result<(), Halt> {
    // An agent that was given all that was left of the budget fails when that is gone.
    worker.balance().check(Usage::default())?;
    let failed = describe(worker, work, failure);
    let (wanted, by) = ask_routers(worker, work, &failed)?;
    let recovery = within_caps(wanted, &failed);
    let AttemptFailure { agent, failure, .. } = failed;
    tracing::debug!(agent, ?recovery, by, "chose a recovery");
    worker.record(Step::RecoveryChosen {
        agent: agent.clone(),
        recovery: recovery.clone(),
        by,
    })?;
    match recovery {
        Recovery::Halt { hint } => {
            let message = format!("agent `{agent}` cannot go on: {}", failure.message);
            Err(Diagnostic::new(message, hint).into())
        }
        _ => Ok(()),
    }
}

/// Gathers what a router needs to know of a failure.
fn describe(worker: &mut Worker, work: &WorkPhase, mut failure: Failure) -> AttemptFailure {
    let context = worker.context();
    let now = context.clock.now();
    failure.reset = reset::wait_ms(&failure, now, &context.clock.zone()).map(Reset::AfterMs);
    let retries = worker.state().progress.tries_after(failure.kind);
    let agent = worker.state.progress.agent.clone().unwrap_or_default();
    let seed = digest(format!("{} {now} {retries}", context.run));
    let noise = u16::from_str_radix(&seed[..4], 16).unwrap_or(0);
    AttemptFailure {
        cooldowns: worker.shared(|shared| shared.cooldowns.waits(&agent)),
        agent,
        jitter: f64::from(noise) / 65_536.0,
        retries,
        max_retries: match failure.kind {
            FailureKind::Refused => work.chain.max_refusals,
            _ => work.chain.max_retries,
        },
        failure,
        retry_delay_ms: work.chain.retry_delay_ms,
        agents_left: line_up(worker, work).len().saturating_sub(1) as u32,
    }
}

/// Returns the router's choice, or what takes its place if it would pass a cap.
fn within_caps(wanted: Recovery, failed: &AttemptFailure) -> Recovery {
    let uses_a_try = match wanted {
        Recovery::Retry { .. } | Recovery::FreshSession => true,
        Recovery::Cooldown { .. } => failed.failure.kind == FailureKind::Refused,
        _ => false,
    };
    let recovery = match wanted {
        _ if uses_a_try && failed.retries >= failed.max_retries => {
            Recovery::NextAgent { cooldown_ms: 0 }
        }
        Recovery::Cooldown { .. } if failed.cooldowns >= WAIT_LIMIT => Recovery::Halt {
            hint: format!("It was waited for {WAIT_LIMIT} times. Try again once it works."),
        },
        other => other,
    };
    match recovery {
        Recovery::NextAgent { .. } if failed.agents_left == 0 => Recovery::GiveUp,
        other => other,
    }
}

/// Returns the first router's choice, with that router's name.
fn ask_routers(
    worker: &mut Worker,
    work: &WorkPhase,
    failed: &AttemptFailure,
) -> Result<(Recovery, String), Halt> {
    let context = worker.context();
    for router in &work.routers {
        let view = &mut RunView::new(worker, router);
        if let Some(recovery) = context.plugins.recover(&router.name, view, failed)? {
            return Ok((recovery, router.name.clone()));
        }
    }
    let phase = worker.phase_name();
    let message = format!("no router of `{phase}` deals with a failed attempt");
    Err(Diagnostic::new(message, "Add one that does to the phase's `routers`.").into())
}
