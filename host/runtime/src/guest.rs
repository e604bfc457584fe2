//! The host's state for one instance of a plugin, and the one way to call into an instance.

use std::sync::Arc;

use ralph_model::ports::{PhaseHost, RunHost};
use ralph_model::{Action, Finding, Halt, Interface};
use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{Engine, Store, Trap, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::attempt::AttemptHost;
use crate::imports::tracker::TrackerCall;
use crate::limits::{self, Meter, Ticker, Violation, ensure};
use crate::log::{Log, LogListener};
use crate::plugin::Plugin;
use crate::service::ServiceHost;
use crate::usage::UsageReports;
use crate::wasi;

/// What an instance was made for, with the one part of the host that it can call.
pub(crate) enum Subject<'a> {
    Adapter(&'a mut dyn AttemptHost),
    Parser,
    WorkSource(&'a dyn ServiceHost),
    Observer(&'a dyn ServiceHost),
    Forge(&'a dyn ServiceHost),
    Policy(&'a mut dyn PhaseHost),
    Router(&'a mut dyn RunHost),
    Guard(&'a mut dyn RunHost),
    Tracker(TrackerCall<'a>),
}

impl Subject<'_> {
    /// Returns the interface that the plugin has to export.
    pub(crate) fn interface(&self) -> Interface {
        match self {
            Self::Adapter(_) => Interface::Adapter,
            Self::Parser => Interface::Parser,
            Self::WorkSource(_) => Interface::WorkSource,
            Self::Observer(_) => Interface::Observer,
            Self::Forge(_) => Interface::Forge,
            Self::Policy(_) => Interface::Policy,
            Self::Router(_) => Interface::Router,
            Self::Guard(_) => Interface::Guard,
            Self::Tracker(_) => Interface::Tracker,
        }
    }
}

/// Returns the handle by which a plugin names its attempt, run, phase or latest response. An
/// instance has only one of each, so the handle needs no number of its own.
pub(crate) fn sole_handle<T: 'static>() -> Resource<T> {
    Resource::new_own(0)
}

/// The data of a Wasmtime store: all that the host keeps for one instance of a plugin.
pub(crate) struct Guest {
    pub plugin: Arc<Plugin>,
    /// What the instance can call. The lifetime is a fiction: see `Runtime::call_once`.
    pub subject: Subject<'static>,
    pub meter: Meter,
    /// The agents' last messages, for a policy. The index is the number of the `agent-report`.
    pub final_texts: Vec<String>,
    /// The findings that a guard has reported with their lines.
    pub findings: Vec<Finding>,
    /// What a parser has reported, until its owner takes it.
    pub usage: UsageReports,
    wasi: WasiCtx,
    table: ResourceTable,
    log: Log,
}

impl Guest {
    /// Makes the store for one instance, with its limits in force.
    pub(crate) fn store(
        engine: &Engine,
        ticker: Ticker,
        plugin: Arc<Plugin>,
        subject: Subject<'static>,
        listener: LogListener,
    ) -> Store<Self> {
        let log = Log::new(&plugin.manifest.name, listener);
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits::MAX_HANDLES);
        let limits = match subject {
            Subject::Tracker(_) | Subject::WorkSource(_) => limits::TRACKER,
            Subject::Forge(_) => limits::FORGE,
            _ => limits::DEFAULT,
        };
        let guest = Self {
            plugin,
            subject,
            meter: Meter::new(limits),
            final_texts: Vec::new(),
            findings: Vec::new(),
            usage: UsageReports::default(),
            wasi: wasi::context(&log),
            table,
            log,
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.meter);
        store.set_hostcall_fuel(limits.output);
        store.set_epoch_deadline(1);
        ticker.request_tick();
        store.epoch_deadline_callback(move |store| {
            store.data().meter.check_cpu()?;
            ticker.request_tick();
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    /// Fails unless the plugin is granted `action`.
    pub(crate) fn require(&self, action: Action) -> Result<(), Violation> {
        let actions = &self.plugin.manifest.grants.actions;
        ensure(actions.contains(&action), Violation::Action(action))
    }

    /// Counts a call to the host, and returns the adapter's attempt.
    pub(crate) fn attempt(&mut self) -> Result<&mut dyn AttemptHost, Violation> {
        self.meter.count_host_call()?;
        match &mut self.subject {
            Subject::Adapter(attempt) => Ok(&mut **attempt),
            _ => Err(Violation::WrongSubject("an attempt")),
        }
    }

    /// Counts a call to the host, and makes it on the run at no cost in CPU time to the plugin.
    pub(crate) fn with_run<T>(
        &mut self,
        call: impl FnOnce(&mut dyn RunHost) -> Result<T, Halt>,
    ) -> wasmtime::Result<T> {
        self.meter.count_host_call()?;
        self.with_run_uncounted(call)
    }

    /// Makes a call on the run that has a limit of its own.
    pub(crate) fn with_run_uncounted<T>(
        &mut self,
        call: impl FnOnce(&mut dyn RunHost) -> Result<T, Halt>,
    ) -> wasmtime::Result<T> {
        let run: &mut dyn RunHost = match &mut self.subject {
            Subject::Router(run) | Subject::Guard(run) => &mut **run,
            Subject::Policy(phase) => &mut **phase,
            _ => return Err(Violation::WrongSubject("a run").into()),
        };
        Ok(self.meter.excluding(|| call(run))?)
    }

    /// Counts a call to the host, and makes it on the phase at no cost in CPU time to the plugin.
    pub(crate) fn with_phase<T>(
        &mut self,
        call: impl FnOnce(&mut dyn PhaseHost) -> Result<T, Halt>,
    ) -> wasmtime::Result<T> {
        self.meter.count_host_call()?;
        let Subject::Policy(phase) = &mut self.subject else {
            return Err(Violation::WrongSubject("a phase").into());
        };
        Ok(self.meter.excluding(|| call(&mut **phase))?)
    }

    /// Turns the error of a call into the reason to stop the run. That names the plugin, unless
    /// the error is the host's own halt passing through.
    fn explain(&self, error: &wasmtime::Error) -> Halt {
        if let Some(halt) = error.downcast_ref::<Halt>() {
            return halt.clone();
        }
        let message = if let Some(violation) = error.downcast_ref::<Violation>() {
            violation.to_string()
        } else if let Some(trap) = error.downcast_ref::<Trap>() {
            match self.log.tail().as_str() {
                "" => format!("trapped: {trap}"),
                printed => format!("trapped: {printed}"),
            }
        } else if format!("{error:#}").contains("fuel allocated for hostcalls") {
            // Wasmtime has no public type for this error.
            let limit = self.meter.limits.output >> 20;
            format!("handed over more than its limit of {limit} MiB at once")
        } else {
            format!("failed: {error:#} {}", self.log.tail())
        };
        Halt::plugin(&self.plugin.manifest.name, message.trim_end())
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

/// Makes one call into a plugin, within its limits and in a span of the diagnostic log.
pub(crate) fn call<T>(
    store: &mut Store<Guest>,
    function: &str,
    call: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
) -> Result<T, Halt> {
    let plugin = store.data().plugin.manifest.name.as_str();
    let _span = tracing::debug_span!("plugin", plugin, function).entered();
    tracing::debug!("calling a plugin");
    call_without_span(store, call)
}

/// Makes one call into a plugin, within its limits. This is for calls too frequent to log.
pub(crate) fn call_without_span<T>(
    store: &mut Store<Guest>,
    call: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
) -> Result<T, Halt> {
    store.data_mut().meter.renew();
    call(store).map_err(|error| store.data().explain(&error))
}
