//! Hands a run's records to the observer plugins that the user has turned on.
//!
//! **Invariant:** no observer holds up or fails a run. Each has a thread and a bounded queue, and
//! the user gets one warning for all that goes wrong with it.

mod queue;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use ralph_compat::Warn;
use ralph_model::{Diagnostic, Interface, PluginUse, Record};
use ralph_process::{Interrupt, sanitize, secrets};
use ralph_runtime::{Catalog, Plugin, RunEvent, Runtime};
use serde_json::Value;

use self::queue::Queue;
use crate::app::App;
use crate::service::Service;

/// How long all observers together get for the last events, and how long if the user is in a hurry.
const LAST_WAIT: Duration = Duration::from_secs(5);
const LAST_WAIT_WHEN_URGENT: Duration = Duration::from_secs(2);
/// The pause after an observer's failure. It doubles with each further one, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The threads of a run's observers. Dropping it waits briefly until they have had the last events.
pub(crate) struct ObserverPlugins {
    /// Each observer, with a channel that closes when its thread ends.
    threads: Vec<(Arc<Subscriber>, Receiver<Infallible>)>,
    last_wait: Duration,
    interrupt: Interrupt,
}

/// What a run shares with one observer's thread.
struct Subscriber {
    name: String,
    queue: Queue,
    warn: Warn,
    has_warned: AtomicBool,
}

/// The run's end of its observers' queues.
pub(super) struct EventFeed {
    subscribers: Vec<Arc<Subscriber>>,
    run: String,
    project: String,
}

impl ObserverPlugins {
    /// Makes a set with no observer in it.
    pub(crate) fn new(app: &App) -> Self {
        Self {
            threads: Vec::new(),
            last_wait: LAST_WAIT,
            interrupt: app.interrupt.clone(),
        }
    }

    /// Starts an observer's thread, or warns that it cannot.
    pub(crate) fn start(&mut self, app: &App, plugin: &PluginUse) {
        if let Err(mut error) = self.try_start(app, plugin) {
            let name = &plugin.name;
            error.message = format!("the run goes without the observer `{name}`: {error}");
            app.warn(error.in_sentences());
        }
    }

    fn try_start(&mut self, app: &App, plugin: &PluginUse) -> Result<(), Diagnostic> {
        let service = Service::for_observer(app, plugin)?;
        // In a runtime of its own, its compiling keeps none of the run's plugins from loading.
        let component = app.runtime.find(&plugin.name, Interface::Observer)?;
        let mut catalog = Catalog::default();
        catalog.add(Plugin::clone(component));
        let runtime = app.runtime.with(catalog);

        let subscriber = Arc::new(Subscriber {
            name: plugin.name.clone(),
            queue: Queue::default(),
            warn: app.warner(),
            has_warned: AtomicBool::new(false),
        });
        let (running, ended) = mpsc::channel();
        let shared = Arc::clone(&subscriber);
        let thread = std::thread::Builder::new().name("observer".into());
        thread.spawn(move || {
            shared.deliver(&runtime, &service);
            drop(running);
        })?;
        self.threads.push((subscriber, ended));
        Ok(())
    }

    /// Returns the feed for a run in the project of this name, unless there is no observer.
    pub(super) fn feed(&self, run: &str, project: &str) -> Option<EventFeed> {
        let subscribers = self.threads.iter().map(|(it, _)| Arc::clone(it));
        (!self.threads.is_empty()).then(|| EventFeed {
            subscribers: subscribers.collect(),
            run: run.to_owned(),
            project: sanitize(project),
        })
    }
}

impl Drop for ObserverPlugins {
    fn drop(&mut self) {
        let mut wait = self.last_wait;
        if self.interrupt.is_urgent() {
            wait = wait.min(LAST_WAIT_WHEN_URGENT);
        }
        let deadline = Instant::now() + wait;
        for (subscriber, _) in &self.threads {
            subscriber.queue.close();
        }
        for (subscriber, ended) in &self.threads {
            let left = deadline.saturating_duration_since(Instant::now());
            if ended.recv_timeout(left) == Err(RecvTimeoutError::Timeout) {
                let name = &subscriber.name;
                subscriber.warn_once(&format!(
                    "the observer `{name}` is too slow, and may have missed the end of the run"
                ));
            }
        }
    }
}

impl Subscriber {
    /// Calls the observer with each batch of events, until the queue is closed and empty.
    fn deliver(&self, runtime: &Runtime, service: &Service) {
        let mut pause = FIRST_PAUSE;
        while let Some(events) = self.queue.take() {
            let Err(error) = runtime.observe(&self.name, service, &events) else {
                pause = FIRST_PAUSE;
                continue;
            };
            self.warn_once(&format!(
                "an observer has missed some events, and the run goes on: {error}"
            ));
            // An outage may pass, so it is called again, but never so often that it costs much.
            self.queue.pause(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// Warns the user of the first trouble with this observer. The diagnostic log gets all of it.
    fn warn_once(&self, text: &str) {
        let text = sanitize(text);
        tracing::debug!(observer = self.name, text, "an observer is in trouble");
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            (self.warn)(text);
        }
    }
}

impl EventFeed {
    /// Queues a record for each observer, with its secrets masked.
    pub(super) fn push(&self, record: &Record, summary: Option<String>) {
        let json = serde_json::to_string(record).unwrap_or_default();
        let details: Value = serde_json::from_str(&secrets::mask(&json)).unwrap_or_default();
        let event = Arc::new(RunEvent {
            run: self.run.clone(),
            project: self.project.clone(),
            kind: details["type"].as_str().unwrap_or_default().to_owned(),
            summary,
            details,
        });
        for subscriber in &self.subscribers {
            if subscriber.queue.push(Arc::clone(&event), json.len()) {
                let name = &subscriber.name;
                subscriber.warn_once(&format!(
                    "the observer `{name}` has fallen behind, and misses some events"
                ));
            }
        }
    }
}
