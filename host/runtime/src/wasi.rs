//! The WASI that plugins get: no files, sockets or variables, a clock that stands still, and
//! seeded randomness. It lets ordinary libraries link, and keeps a policy's replay exact.

use std::time::Duration;

use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx, WasiView};

use crate::limits::Violation;
use crate::log::Log;

/// The name of the monotonic clock. It has the version that `wasmtime-wasi` defines, so as to take
/// that one's place.
const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";

/// Makes the WASI state of one instance, whose output goes to `log`.
pub(crate) fn context(log: &Log) -> WasiCtx {
    // Any fixed bytes would do. Multiplying spreads the hexadecimal digits over a byte's range.
    let seed = ralph_model::digest("ralph");
    let noise = || Deterministic::new(seed.bytes().map(|it| it.wrapping_mul(167)).collect());
    WasiCtx::builder()
        .stdout(log.clone())
        .stderr(log.clone())
        .wall_clock(Stopped)
        .monotonic_clock(Stopped)
        .secure_random(noise())
        .insecure_random(noise())
        .insecure_random_seed(0)
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .build()
}

/// Offers plugins WASI, with a monotonic clock that traps any attempt to sleep.
pub(crate) fn add_to_linker<T: WasiView>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // Sleeping uses no CPU time, so no limit would end it.
    linker.allow_shadowing(true);
    let mut clock = linker.instance(MONOTONIC_CLOCK)?;
    clock.func_wrap("now", |_, (): ()| Ok((0_u64,)))?;
    clock.func_wrap("resolution", |_, (): ()| Ok((1_u64,)))?;
    for name in ["subscribe-instant", "subscribe-duration"] {
        clock.func_wrap(name, |_, (_,): (u64,)| {
            Err::<(Resource<DynPollable>,), _>(Violation::Sleep.into())
        })?;
    }
    linker.allow_shadowing(false);
    Ok(())
}

/// A clock that always shows zero.
struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}
