//! A WASI with no files, sockets or variables, a clock that stands still, and seeded randomness.
//! It lets ordinary libraries link, and keeps a policy's replay exact.

use std::time::Duration;

use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::DynPollable;

use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx};

use crate::guest::Guest;
use crate::limits::Violation;
use crate::log::Log;

pub(crate) fn context(log: &Log) -> WasiCtx {
    let noise = || {
        Deterministic::new(
            ralph_model::digest("ralph")
                .bytes()
                .map(|it| it.wrapping_mul(167))
                .collect(),
        )
    };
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

pub(crate) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // Sleeping uses no CPU time, so no limit would end it.
    linker.allow_shadowing(true);
    let mut clock = linker.instance(MONOTONIC_CLOCK)?;
    for name in ["now", "resolution"] {
        clock.func_wrap(name, move |_, (): ()| {
            Ok((u64::from(name == "resolution"),))
        })?;
    }
    for name in ["subscribe-instant", "subscribe-duration"] {
        clock.func_wrap(
            name,
            |_, (_,): (u64,)| -> wasmtime::Result<(Resource<DynPollable>,)> {
                Err(
                    Violation("tried to sleep, but a plugin's clock stands still".to_owned())
                        .into(),
                )
            },
        )?;
    }
    linker.allow_shadowing(false);
    Ok(())
}

/// Under the version that `wasmtime-wasi` defines, so as to take its place.
const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";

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
