//! Generated from `wit/`: what the host offers, and a module for each kind of plugin.

pub(crate) mod host {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "host",
        imports: { default: trappable },
    });
}

pub(crate) use host::ralph::plugin::{attempt_host, phase_host, run_host, types};

pub(crate) mod adapter {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "adapter-plugin",
        imports: { default: trappable },
        with: { "ralph:plugin/types": super::host::ralph::plugin::types, "ralph:plugin/attempt-host": super::host::ralph::plugin::attempt_host },
    });
}

pub(crate) mod parser {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "parser-plugin",
        imports: { default: trappable },
        with: { "ralph:plugin/types": super::host::ralph::plugin::types },
    });
}

pub(crate) mod policy {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "policy-plugin",
        imports: { default: trappable },
        with: {
            "ralph:plugin/types": super::host::ralph::plugin::types,
            "ralph:plugin/run-host": super::host::ralph::plugin::run_host,
            "ralph:plugin/phase-host": super::host::ralph::plugin::phase_host,
        },
    });
}

pub(crate) mod router {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "router-plugin",
        imports: { default: trappable },
        with: { "ralph:plugin/types": super::host::ralph::plugin::types, "ralph:plugin/run-host": super::host::ralph::plugin::run_host },
    });
}

pub(crate) mod guard {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "guard-plugin",
        imports: { default: trappable },
        with: { "ralph:plugin/types": super::host::ralph::plugin::types, "ralph:plugin/run-host": super::host::ralph::plugin::run_host },
    });
}

pub(crate) mod tracker {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "tracker-plugin",
        imports: { default: trappable },
        with: { "ralph:plugin/types": super::host::ralph::plugin::types },
    });
}
