//! One instance of a plugin, and what the host holds on its behalf.

use std::sync::Arc;

use ralph_model::ports::{PhaseHost, RunHost};
use ralph_model::{Action, Halt, text};
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, Store, Trap, UpdateDeadline};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::agents::Attempt;
use crate::limits::{self, Meter, Violation};
use crate::{Plugin, wasi};

/// What an instance was made for. It can reach nothing else.
pub(crate) enum Subject {
    Bytes,
    Backlog,
    Attempt(Box<Attempt>),
    Run(Box<dyn RunHost>),
    Phase(Box<dyn PhaseHost>),
}

pub(crate) struct Guest {
    pub plugin: Arc<Plugin>,
    pub subject: Subject,
    pub meter: Meter,
    /// The agents' last messages, by the number of their `agent-report`.
    pub reports: Vec<String>,
    wasi: WasiCtx,
    table: ResourceTable,
    log: MemoryOutputPipe,
}

impl Guest {
    pub(crate) fn store(engine: &Engine, plugin: Arc<Plugin>, subject: Subject) -> Store<Self> {
        let ((wasi, log), mut table) = (wasi::context(), ResourceTable::new());
        table.set_max_capacity(limits::HANDLES);
        let allowance =
            if matches!(subject, Subject::Backlog) { limits::FOR_BACKLOG } else { limits::USUAL };
        let guest = Self {
            plugin,
            subject,
            meter: Meter::new(allowance),
            reports: Vec::new(),
            wasi,
            table,
            log,
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.meter);
        store.set_hostcall_fuel(allowance.output);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            store.data().meter.check_cpu()?;
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    pub(crate) fn require(&self, action: Action) -> Result<(), Violation> {
        if self.plugin.manifest.grants.actions.contains(&action) {
            return Ok(());
        }
        Err(Violation(format!("used `{action}`, which it was not granted")))
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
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
            let log = String::from_utf8_lossy(&guest.log.contents()).into_owned();
            let lines = text::tail(&log, 1000)
                .lines()
                .filter(|it| !it.is_empty() && !it.contains("RUST_BACKTRACE"));
            let said = lines.collect::<Vec<_>>().join(" ");
            format!("trapped: {}", if said.is_empty() { trap.to_string() } else { said })
        } else if format!("{error:#}").contains("fuel allocated for hostcalls") {
            format!(
                "handed over more than its limit of {} MiB at once",
                guest.meter.allowance.output >> 20
            )
        } else {
            format!("failed: {error:#}")
        };
        Halt::plugin(&guest.plugin.manifest.name, fault)
    })
}
