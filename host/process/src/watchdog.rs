//! Tells a working agent from a stuck one.
//!
//! An agent that prints nothing for the `idle` time is ended, unless another *channel* shows recent
//! work: a tool call, a changed file, CPU time or network traffic. Such a silence is *excused*, up
//! to a ceiling.
//!
//! The watchdog has no clock. Each call is given `now`, the milliseconds since the launch, which do
//! not count while the machine sleeps. The settings are in milliseconds too.

use std::time::Duration;

use jiff::Timestamp;
use ralph_model::text::duration;
use ralph_model::{Event, Evidence, Failure, FailureKind, WatchdogSettings, WatchdogVerdict};

use crate::process_table::Load;

/// The names of the channels that can show work. The constants below index them.
const CHANNELS: [&str; 6] = ["output", "tool", "subagent", "workspace", "cpu", "network"];
const OUTPUT: usize = 0;
const TOOL: usize = 1;
const SUBAGENT: usize = 2;
const WORKSPACE: usize = 3;
const CPU: usize = 4;
const NETWORK: usize = 5;
/// The share of one core above which an agent is working, and not just running timers and spinners.
const BUSY_PERCENT: u128 = 10;
/// The bytes a second above which a connection carries an answer, and not just keep-alives.
const ANSWER_RATE: u64 = 20;

/// The judge of one attempt's liveness.
pub struct Watchdog {
    settings: WatchdogSettings,
    /// Whether the agent prints nothing until it has finished.
    prints_at_end: bool,
    /// The activity of each of [`CHANNELS`].
    seen: [Activity; CHANNELS.len()],
    /// The agent's latest retries, until it shows progress.
    retrying: Option<Retries>,
    /// Whether the agent has given its answer, or its reason for failing, and has done nothing
    /// since.
    has_concluded: bool,
    /// The time and the value of the last measurement of the load.
    sample: Option<(u64, Load)>,
    /// The total time of excused silence.
    excused: u64,
    /// When the present silence was last excused.
    excused_at: Option<u64>,
}

/// The work that one channel has shown.
#[derive(Clone, Copy, Default)]
struct Activity {
    last_at: Option<u64>,
    count: u64,
}

/// Retries that have followed one another closely.
struct Retries {
    first_at: u64,
    last_at: u64,
    count: u32,
    failure: Failure,
}

impl Watchdog {
    /// Creates a watchdog for an attempt that starts now. `prints_at_end` excuses the silence of an
    /// agent that prints nothing until it has finished.
    pub fn new(mut settings: WatchdogSettings, prints_at_end: bool) -> Self {
        settings.evidence_ttl = settings.evidence_ttl.min(settings.idle);
        Self {
            settings,
            prints_at_end,
            seen: Default::default(),
            retrying: None,
            has_concluded: false,
            sample: None,
            excused: 0,
            excused_at: None,
        }
    }

    /// Returns how often to call [`Self::judge`].
    pub fn period(&self) -> Duration {
        Duration::from_millis((self.settings.idle / 8).clamp(20, 1000))
    }

    /// Whether the agent has given its answer, or its reason for failing, and has done nothing
    /// since.
    pub fn has_concluded(&self) -> bool {
        self.has_concluded
    }

    /// Returns the milliseconds since the last output that showed work.
    pub fn silence(&self, now: u64) -> u64 {
        now.saturating_sub(self.seen[OUTPUT].last_at.unwrap_or(0))
    }

    /// Records a piece of output, given as the events that the parser made of it.
    pub fn observe(&mut self, now: u64, events: &[Event]) {
        for event in events {
            if event.is_progress() {
                self.retrying = None;
                self.has_concluded &= matches!(event, Event::Notice(_));
            }
            match event {
                Event::ToolCall { .. } | Event::ToolResult { .. } => self.note(TOOL, now),
                Event::Subagent(_) => self.note(SUBAGENT, now),
                Event::Finished | Event::Failure(_) => {
                    self.has_concluded = true;
                    self.retrying = None;
                }
                Event::Retrying(failure) => {
                    let earlier = self.present_retries(now);
                    self.retrying = Some(Retries {
                        first_at: earlier.map_or(now, |it| it.first_at),
                        last_at: now,
                        count: earlier.map_or(0, |it| it.count) + 1,
                        failure: failure.clone(),
                    });
                }
                _ => {}
            }
        }
        // What an agent prints after its answer must not keep it alive.
        let is_answer = events
            .iter()
            .any(|it| matches!(it, Event::Finished | Event::Failure(_)));
        let is_work = self.present_retries(now).is_none() || events.iter().any(Event::is_progress);
        if is_answer || (is_work && !self.has_concluded) {
            self.note(OUTPUT, now);
            self.sample = None;
            self.excused_at = None;
        }
    }

    /// Returns the agent's retries, unless none has followed for a while. The last one may then
    /// have worked, since many agents print nothing until the model's answer is whole.
    fn present_retries(&self, now: u64) -> Option<&Retries> {
        let retries = self.retrying.as_ref()?;
        let has_lapsed = retries.failure.kind != FailureKind::Stalled
            && now - retries.last_at > self.settings.retrying;
        (!has_lapsed).then_some(retries)
    }

    /// Records a tool call that the host is serving, which the agent's output may not show.
    pub fn observe_tool(&mut self, now: u64) {
        self.note(TOOL, now);
    }

    /// Records that `channel` showed work at the time `at`.
    fn note(&mut self, channel: usize, at: u64) {
        self.seen[channel].last_at = Some(at);
        self.seen[channel].count += 1;
    }

    /// Returns why the attempt that `verdict` ended has failed. `None` if the agent had concluded.
    pub fn failure(&self, verdict: &WatchdogVerdict) -> Option<Failure> {
        match &self.retrying {
            _ if self.has_concluded => None,
            Some(it) if it.failure.kind != FailureKind::Stalled => Some(it.failure.clone()),
            _ => Some(Failure::new(FailureKind::Stalled, verdict.to_string())),
        }
    }

    /// Returns a verdict that ends the attempt, or the first one that excuses a silence. `load`
    /// measures the agent's processes, and `file_age` returns the time since a file changed.
    pub fn judge(
        &mut self,
        now: u64,
        load: impl FnOnce() -> Load,
        file_age: impl FnOnce() -> Option<u64>,
    ) -> Option<WatchdogVerdict> {
        let settings = self.settings;
        let silence = self.silence(now);
        let has_lingered = self.has_concluded && silence >= settings.linger.min(settings.idle);
        if has_lingered && now < settings.session_ceiling {
            // An agent that still changes files has not quite finished.
            let is_recent = |age| age < settings.linger.min(silence);
            let is_editing = silence < settings.idle && file_age().is_some_and(is_recent);
            let reason = "it has finished, and did not exit".to_owned();
            return (!is_editing).then(|| self.verdict(now, true, reason, None));
        }
        if let Some(reason) = self.exceeded_limit(now) {
            return Some(self.verdict(now, /* ends_attempt */ true, reason, None));
        }
        if silence + settings.evidence_ttl >= settings.idle {
            self.take_sample(now, load);
        }
        if silence < settings.idle {
            return None;
        }
        if self.fresh_channel(now).is_none()
            && let Some(changed_at) = file_age().and_then(|age| now.checked_sub(age))
            && Some(changed_at) > self.seen[WORKSPACE].last_at
        {
            self.note(WORKSPACE, changed_at);
        }
        self.judge_silence(now)
    }

    /// Ends or excuses a silence that has lasted longer than the `idle` time.
    fn judge_silence(&mut self, now: u64) -> Option<WatchdogVerdict> {
        let silence = duration(self.silence(now));
        let channel = self.fresh_channel(now);
        let is_retrying = self.present_retries(now).is_some();
        if channel.is_none() && (is_retrying || !self.prints_at_end) {
            let symptom = if is_retrying {
                "nothing but retries"
            } else {
                "no output"
            };
            let reason = format!("{symptom} for {silence}, and no other sign of work");
            return Some(self.verdict(now, /* ends_attempt */ true, reason, None));
        }
        let last_excused = self.excused_at.replace(now);
        self.excused += now - last_excused.unwrap_or(now);
        if self.excused >= self.settings.quiet_ceiling {
            let ceiling = duration(self.settings.quiet_ceiling);
            let reason = format!("it has been silent for its ceiling of {ceiling}");
            return Some(self.verdict(now, /* ends_attempt */ true, reason, channel));
        }
        if last_excused.is_some() {
            return None;
        }
        let reason = match channel {
            Some(_) => format!("no output for {silence}, but it is at work"),
            None => format!("no output for {silence}, but it prints only at its end"),
        };
        Some(self.verdict(now, /* ends_attempt */ false, reason, channel))
    }

    /// Returns the reason to end the attempt, if it is past its ceiling or retries in vain.
    fn exceeded_limit(&self, now: u64) -> Option<String> {
        if now >= self.settings.session_ceiling {
            let ceiling = duration(self.settings.session_ceiling);
            return Some(format!("it reached its ceiling of {ceiling}"));
        }
        let retries = self.retrying.as_ref()?;
        let time_spent = retries.last_at - retries.first_at;
        let is_hopeless = match retries.failure.kind {
            FailureKind::UsageLimit | FailureKind::Misconfigured => true,
            // One refusal may only be a token that is being refreshed.
            FailureKind::Auth => retries.count >= 2,
            FailureKind::Stalled => false,
            _ => retries.count >= self.settings.retries || time_spent >= self.settings.retrying,
        };
        is_hopeless.then(|| "it does nothing but retry".to_owned())
    }

    /// Measures the load, at most three times in each `evidence_ttl`, and notes CPU or network
    /// work.
    fn take_sample(&mut self, now: u64, load: impl FnOnce() -> Load) {
        let is_early = self
            .sample
            .is_some_and(|(at, _)| now - at < self.settings.evidence_ttl / 3);
        if self.settings.evidence_ttl == 0 || is_early {
            return;
        }
        let load = load();
        let Some((then, earlier)) = self.sample.replace((now, load)) else {
            return;
        };
        let cpu = load.cpu.saturating_sub(earlier.cpu);
        if cpu.as_millis() * 100 > u128::from(now - then) * BUSY_PERCENT {
            self.note(CPU, now);
        }
        if load.received.saturating_sub(earlier.received) * 1000 > (now - then) * ANSWER_RATE {
            self.note(NETWORK, now);
        }
    }

    /// Returns the first channel, other than output, that has shown work within `evidence_ttl`.
    fn fresh_channel(&self, now: u64) -> Option<usize> {
        // Retrying uses the CPU and the network too, so those do not count then.
        let last = match self.present_retries(now) {
            Some(_) => WORKSPACE,
            None => NETWORK,
        };
        let is_fresh = |at| now - at < self.settings.evidence_ttl;
        (TOOL..=last).find(|channel| self.seen[*channel].last_at.is_some_and(is_fresh))
    }

    /// Builds a verdict, with the evidence of every channel.
    fn verdict(
        &self,
        now: u64,
        ends_attempt: bool,
        reason: String,
        active: Option<usize>,
    ) -> WatchdogVerdict {
        let evidence = |(channel, activity): (&str, Activity)| {
            let age = activity.last_at.map(|at| Duration::from_millis(now - at));
            Evidence {
                channel: channel.to_owned(),
                last_at: age.map(|age| Timestamp::now() - age),
                age_seconds: age.map(|it| it.as_secs_f64()),
                counter: activity.count,
            }
        };
        let evidence_summary = CHANNELS.into_iter().zip(self.seen).map(evidence).collect();
        WatchdogVerdict {
            ends_attempt,
            reason,
            active_channel: active.map(|it| CHANNELS[it].to_owned()),
            evidence_summary,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Agent {
        /// The events of its output in a given second, if it has any then.
        says: Option<fn(u64) -> Option<Event>>,
        cpu_percent: u64,
        bytes_a_second: u64,
        edits_until: u64,
        prints_at_end: bool,
    }

    /// Returns the second at which the agent is ended, and the kind of failure.
    fn outcome(settings: WatchdogSettings, agent: Agent) -> (u64, Option<FailureKind>) {
        let mut dog = Watchdog::new(settings, agent.prints_at_end);
        let step = |second: u64| {
            if let Some(event) = agent.says.and_then(|says| says(second)) {
                dog.observe(second * 1000, &[event]);
            }
            let file_age =
                || (agent.edits_until > 0).then(|| second.saturating_sub(agent.edits_until) * 1000);
            let cpu = Duration::from_millis(second * 10 * agent.cpu_percent);
            let load = || Load {
                cpu,
                received: second * agent.bytes_a_second,
            };
            let verdict = dog.judge(second * 1000, load, file_age)?;
            verdict
                .ends_attempt
                .then(|| (second, dog.failure(&verdict).map(|it| it.kind)))
        };
        (0..10_000).find_map(step).unwrap()
    }

    fn talking(says: fn(u64) -> Option<Event>) -> (u64, Option<FailureKind>) {
        outcome(
            WatchdogSettings::default(),
            Agent {
                says: Some(says),
                cpu_percent: 1,
                ..Agent::default()
            },
        )
    }

    fn retry(kind: FailureKind) -> Option<Event> {
        Some(Event::Retrying(Failure::new(kind, "again")))
    }

    #[test]
    fn silence_is_excused_by_work_and_only_up_to_the_ceiling() {
        let usual = WatchdogSettings::default();
        for (settings, agent, second) in [
            (
                usual,
                Agent {
                    cpu_percent: 3,
                    ..Agent::default()
                },
                300,
            ),
            (
                usual,
                Agent {
                    cpu_percent: 50,
                    ..Agent::default()
                },
                2100,
            ),
            (
                usual,
                Agent {
                    bytes_a_second: 5,
                    ..Agent::default()
                },
                300,
            ),
            (
                usual,
                Agent {
                    bytes_a_second: 100,
                    ..Agent::default()
                },
                2100,
            ),
            (
                usual,
                Agent {
                    edits_until: 1000,
                    ..Agent::default()
                },
                1030,
            ),
            (
                usual,
                Agent {
                    prints_at_end: true,
                    ..Agent::default()
                },
                2100,
            ),
            (
                WatchdogSettings {
                    evidence_ttl: 0,
                    ..usual
                },
                Agent {
                    cpu_percent: 50,
                    edits_until: 1000,
                    ..Agent::default()
                },
                300,
            ),
            (
                WatchdogSettings {
                    idle: 5000,
                    ..usual
                },
                Agent {
                    edits_until: 10,
                    ..Agent::default()
                },
                15,
            ),
        ] {
            assert_eq!(
                outcome(settings, agent),
                (second, Some(FailureKind::Stalled))
            );
        }
    }

    #[test]
    fn no_amount_of_output_extends_the_session_ceiling() {
        assert_eq!(
            talking(|_| Some(Event::Text("a".into()))),
            (3300, Some(FailureKind::Stalled))
        );
    }

    #[test]
    fn retrying_is_not_work() {
        assert_eq!(
            talking(|_| retry(FailureKind::Auth)),
            (1, Some(FailureKind::Auth))
        );
        assert_eq!(
            talking(|_| retry(FailureKind::Offline)),
            (2, Some(FailureKind::Offline))
        );
        assert_eq!(
            talking(|at| retry(FailureKind::Transient).filter(|_| at % 15 == 0)),
            (30, Some(FailureKind::Transient))
        );
        assert_eq!(
            talking(|at| retry(FailureKind::Transient).filter(|_| at % 60 == 0)),
            (300, Some(FailureKind::Transient))
        );
        assert_eq!(
            talking(|_| retry(FailureKind::Stalled)),
            (300, Some(FailureKind::Stalled))
        );
        assert_eq!(
            talking(|at| if at % 3 == 0 {
                Some(Event::Text("a".into()))
            } else {
                retry(FailureKind::Transient)
            })
            .0,
            3300
        );
    }

    #[test]
    fn one_retry_does_not_count_against_the_silent_work_that_follows() {
        let says: fn(u64) -> Option<Event> = |at| retry(FailureKind::Transient).filter(|_| at == 0);
        for (bytes_a_second, second) in [(0, 300), (100, 2100)] {
            let agent = Agent {
                says: Some(says),
                bytes_a_second,
                ..Agent::default()
            };
            assert_eq!(outcome(WatchdogSettings::default(), agent).0, second);
        }
        let after_the_lapse = |at| match at {
            0 => retry(FailureKind::Transient),
            _ => Some(Event::MessageEnd),
        };
        assert_eq!(talking(after_the_lapse).0, 3300);
    }

    #[test]
    fn an_answer_counts_however_the_agent_lingers() {
        assert_eq!(
            talking(|at| Some(if at == 10 {
                Event::Finished
            } else {
                Event::Notice("spinner".into())
            })),
            (15, None)
        );
    }
}
