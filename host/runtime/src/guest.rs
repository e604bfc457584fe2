//! One instance of a plugin, and what the host holds on its behalf.

use std::sync::Arc;

use ralph_model::ports::{PhaseHost, RunHost};
use ralph_model::{Action, Halt};
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, Store, Trap, UpdateDeadline};

use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::agents::Attempt;
use crate::limits::{self, Meter, Ticker, Violation};
use crate::log::{Listener, Log};
use crate::usage_host::UsageReports;
use crate::{Plugin, wasi};

/// What an instance was made for. It can reach nothing else.
pub(crate) enum Subject {
    Bytes,
    Backlog,
    Attempt(Box<Attempt>),
    /// These two are borrowed for one call: see `Runtime::lending`.
    Run(&'static mut dyn RunHost),
    Phase(&'static mut dyn PhaseHost),
}

pub(crate) struct Guest {
    pub plugin: Arc<Plugin>,
    pub subject: Subject,
    pub meter: Meter,
    /// The agents' last messages, by the number of their `agent-report`.
    pub reports: Vec<String>,
    pub usage: UsageReports,
    wasi: WasiCtx,
    table: ResourceTable,
    log: Log,
}

impl Guest {
    pub(crate) fn store(
        engine: &Engine,
        ticker: Ticker,
        plugin: Arc<Plugin>,
        subject: Subject,
        listener: Listener,
    ) -> Store<Self> {
        let log = Log::new(&plugin.manifest.name, listener);
        let (wasi, mut table) = (wasi::context(&log), ResourceTable::new());
        table.set_max_capacity(limits::HANDLES);
        let allowance = if matches!(subject, Subject::Backlog) {
            limits::FOR_BACKLOG
        } else {
            limits::USUAL
        };
        let guest = Self {
            plugin,
            subject,
            meter: Meter::new(allowance),
            reports: Vec::new(),
            usage: UsageReports::default(),
            wasi,
            table,
            log,
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.meter);
        store.set_hostcall_fuel(allowance.output);
        store.set_epoch_deadline(1);
        ticker.wind();
        store.epoch_deadline_callback(move |store| {
            store.data().meter.check_cpu()?;
            ticker.wind();
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    pub(crate) fn require(&self, action: Action) -> Result<(), Violation> {
        if self.plugin.manifest.grants.actions.contains(&action) {
            return Ok(());
        }
        Err(Violation(format!(
            "used `{action}`, which it was not granted"
        )))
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

/// Makes one call into a plugin, within its limits. Whatever goes wrong names the plugin, unless
/// it is the host's own halt passing through.
pub(crate) fn call<T>(
    store: &mut Store<Guest>,
    call: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
) -> Result<T, Halt> {
    store.data_mut().meter.begin_call();
    call(store).map_err(|error| {
        if let Some(halt) = error.downcast_ref::<Halt>() {
            return halt.clone();
        }
        let guest = store.data();
        let fault = if let Some(Violation(fault)) = error.downcast_ref() {
            fault.clone()
        } else if let Some(trap) = error.downcast_ref::<Trap>() {
            let said = guest.log.last_words();
            format!(
                "trapped: {}",
                if said.is_empty() {
                    trap.to_string()
                } else {
                    said
                }
            )
        } else if format!("{error:#}").contains("fuel allocated for hostcalls") {
            format!(
                "handed over more than its limit of {} MiB at once",
                guest.meter.allowance.output >> 20
            )
        } else {
            format!("failed: {error:#} {}", guest.log.last_words())
                .trim_end()
                .to_owned()
        };
        Halt::plugin(&guest.plugin.manifest.name, fault)
    })
}
