//! Tells a working agent from a stuck one. It has no clock: each call is given the time since the
//! launch, which does not run while the machine sleeps.

use std::time::Duration;

use jiff::Timestamp;
use ralph_model::text::duration;
use ralph_model::{Event, Evidence, Failure, FailureKind, WatchdogSettings, WatchdogVerdict};

use crate::Load;

const CHANNELS: [&str; 6] = ["output", "tool", "subagent", "workspace", "cpu", "network"];
const OUTPUT: usize = 0;
const TOOL: usize = 1;
const SUBAGENT: usize = 2;
const WORKSPACE: usize = 3;
const CPU: usize = 4;
const NETWORK: usize = 5;
/// The share of one core that is more than timers and spinners use.
const BUSY_PERCENT: u128 = 10;
/// The bytes a second that are more than what keeps a connection open.
const ANSWER_RATE: u64 = 20;

pub struct Watchdog {
    settings: WatchdogSettings,
    prints_at_end: bool,
    /// For each channel, when it last showed work, and how often it has.
    seen: [(Option<u64>, u64); CHANNELS.len()],
    /// Its latest retries, until it shows progress.
    retrying: Option<Retries>,
    /// It has given its answer, or its reason for failing, and has done nothing since.
    has_concluded: bool,
    /// A time, and the load by then.
    sample: Option<(u64, Load)>,
    excused: u64,
    /// When this silence was last excused.
    excused_at: Option<u64>,
}

/// Retries that have followed one another closely.
struct Retries {
    first_at: u64,
    last_at: u64,
    count: u32,
    failure: Failure,
}

impl Watchdog {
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

    /// How often to [`Self::judge`].
    pub fn period(&self) -> Duration {
        Duration::from_millis((self.settings.idle / 8).clamp(20, 1000))
    }

    pub fn has_concluded(&self) -> bool {
        self.has_concluded
    }

    pub fn silence(&self, now: u64) -> u64 {
        now.saturating_sub(self.seen[OUTPUT].0.unwrap_or(0))
    }

    /// Takes in a piece of output, with what the parser made of it.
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
                    (self.has_concluded, self.retrying) = (true, None)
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

    /// Its retries, unless none has followed for a while. The last one may then have worked, since
    /// many agents print nothing until the model's answer is whole.
    fn present_retries(&self, now: u64) -> Option<&Retries> {
        let has_lapsed = |it: &Retries| {
            it.failure.kind != FailureKind::Stalled && now - it.last_at > self.settings.retrying
        };
        self.retrying.as_ref().filter(|it| !has_lapsed(it))
    }

    /// For a call that the host is serving, which the agent's output may not show.
    pub fn observe_tool(&mut self, now: u64) {
        self.note(TOOL, now);
    }

    fn note(&mut self, channel: usize, at: u64) {
        self.seen[channel] = (Some(at), self.seen[channel].1 + 1);
    }

    /// Why the attempt failed, if the verdict that ended it leaves that to the watchdog.
    pub fn failure(&self, verdict: &WatchdogVerdict) -> Option<Failure> {
        match &self.retrying {
            _ if self.has_concluded => None,
            Some(it) if it.failure.kind != FailureKind::Stalled => Some(it.failure.clone()),
            _ => Some(Failure::new(FailureKind::Stalled, verdict.to_string())),
        }
    }

    /// A verdict that ends the attempt, or the first that excuses a silence. `load` measures its
    /// processes, and `file_age` gives the time since a file changed.
    pub fn judge(
        &mut self,
        now: u64,
        load: impl FnOnce() -> Load,
        file_age: impl FnOnce() -> Option<u64>,
    ) -> Option<WatchdogVerdict> {
        let WatchdogSettings {
            idle,
            evidence_ttl,
            quiet_ceiling,
            linger,
            ..
        } = self.settings;
        let silence = self.silence(now);
        if self.has_concluded && silence >= linger.min(idle) && now < self.settings.session_ceiling
        {
            // What still changes files has not quite finished.
            let is_editing =
                silence < idle && file_age().is_some_and(|age| age < linger.min(silence));
            return (!is_editing).then(|| {
                self.verdict(
                    now,
                    true,
                    "it has finished, and did not exit".to_owned(),
                    None,
                )
            });
        }
        if let Some(reason) = self.past_a_limit(now) {
            return Some(self.verdict(now, true, reason, None));
        }
        if silence + evidence_ttl >= idle {
            self.take_sample(now, load);
        }
        if silence < idle {
            return None;
        }
        if self.fresh_channel(now).is_none()
            && let Some(at) = file_age()
                .and_then(|age| now.checked_sub(age))
                .filter(|at| Some(*at) > self.seen[WORKSPACE].0)
        {
            self.note(WORKSPACE, at);
        }
        let (channel, reason) = (
            self.fresh_channel(now),
            format!("no output for {}", duration(silence)),
        );
        let is_retrying = self.present_retries(now).is_some();
        if channel.is_none() && (is_retrying || !self.prints_at_end) {
            let reason = if is_retrying {
                format!("nothing but retries for {}", duration(silence))
            } else {
                reason
            };
            return Some(self.verdict(
                now,
                true,
                format!("{reason}, and no other sign of work"),
                None,
            ));
        }
        let earlier = self.excused_at.replace(now);
        self.excused += now - earlier.unwrap_or(now);
        if self.excused >= quiet_ceiling {
            return Some(self.verdict(
                now,
                true,
                format!(
                    "it has been silent for its ceiling of {}",
                    duration(quiet_ceiling)
                ),
                channel,
            ));
        }
        let excuse = if channel.is_some() {
            "it is at work"
        } else {
            "it prints only at its end"
        };
        earlier
            .is_none()
            .then(|| self.verdict(now, false, format!("{reason}, but {excuse}"), channel))
    }

    fn past_a_limit(&self, now: u64) -> Option<String> {
        let WatchdogSettings {
            session_ceiling,
            retrying,
            retries,
            ..
        } = self.settings;
        let is_hopeless = |it: &&Retries| match it.failure.kind {
            FailureKind::UsageLimit | FailureKind::Misconfigured => true,
            // One refusal may only be a token that is being refreshed.
            FailureKind::Auth => it.count >= 2,
            FailureKind::Stalled => false,
            _ => it.count >= retries || it.last_at - it.first_at >= retrying,
        };
        if now >= session_ceiling {
            Some(format!(
                "it reached its ceiling of {}",
                duration(session_ceiling)
            ))
        } else {
            self.retrying
                .as_ref()
                .filter(is_hopeless)
                .map(|_| "it does nothing but retry".to_owned())
        }
    }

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

    fn fresh_channel(&self, now: u64) -> Option<usize> {
        // Retrying uses the processor and the network too.
        (TOOL..=if self.present_retries(now).is_some() {
            WORKSPACE
        } else {
            NETWORK
        })
            .find(|it| {
                self.seen[*it]
                    .0
                    .is_some_and(|at| now - at < self.settings.evidence_ttl)
            })
    }

    fn verdict(
        &self,
        now: u64,
        ends_attempt: bool,
        reason: String,
        active: Option<usize>,
    ) -> WatchdogVerdict {
        let evidence = |(channel, (at, counter)): (&str, (Option<u64>, u64))| {
            let age = at.map(|at| Duration::from_millis(now - at));
            Evidence {
                channel: channel.to_owned(),
                last_at: age.map(|age| Timestamp::now() - age),
                age_seconds: age.map(|it| it.as_secs_f64()),
                counter,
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

    /// The second at which it is ended, and the kind of failure.
    fn fate(settings: WatchdogSettings, agent: Agent) -> (u64, Option<FailureKind>) {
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
        fate(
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
            assert_eq!(fate(settings, agent), (second, Some(FailureKind::Stalled)));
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
            assert_eq!(fate(WatchdogSettings::default(), agent).0, second);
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
