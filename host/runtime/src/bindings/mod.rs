//! The code generated from `wit/`, with a module for what each version has added.
//!
//! Wasmtime matches a plugin's imports and exports to these by semantic version, so a plugin that
//! was built for an older one needs no bindings of its own.

mod v1_0;
mod v1_1;

use wasmtime::component::{HasSelf, Linker};

pub(crate) use self::v1_0::host::ralph::plugin::{attempt_host, phase_host, run_host, types};
pub(crate) use self::v1_0::{adapter, guard, parser, policy, router, tracker};
pub(crate) use self::v1_1::host::ralph::plugin::{
    guard_host, process_host, service_host, tracker_host, usage_host,
};
pub(crate) use self::v1_1::{forge, observer, work_source};
use crate::guest::Guest;

/// What a host function returns if its type in WIT is a `result`, as the generated traits demand.
/// The outer error traps the plugin, and the inner one is returned to it.
pub(crate) type Fallible<T, E = types::Failure> = wasmtime::Result<Result<T, E>>;

/// Offers plugins the host's side of every version.
pub(crate) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    v1_0::host::Imports::add_to_linker::<Guest, HasSelf<Guest>>(linker, |guest| guest)?;
    guard_host::add_to_linker::<Guest, HasSelf<Guest>>(linker, |guest| guest)?;
    service_host::add_to_linker::<Guest, HasSelf<Guest>>(linker, |guest| guest)?;
    tracker_host::add_to_linker::<Guest, HasSelf<Guest>>(linker, |guest| guest)?;
    process_host::add_to_linker::<Guest, HasSelf<Guest>>(linker, |guest| guest)?;
    usage_host::add_to_linker::<Guest, HasSelf<Guest>>(linker, |guest| guest)
}
