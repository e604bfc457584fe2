//! Interface 1.0: what the host offers, and a module for each kind of plugin.

/// The interfaces that plugins import. The other modules reuse its types, through `with`.
pub(crate) mod host {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world imports {
            import ralph:plugin/types@1.1.0;
            import ralph:plugin/attempt-host@1.1.0;
            import ralph:plugin/run-host@1.1.0;
            import ralph:plugin/phase-host@1.1.0;
        }",
        imports: { default: trappable },
    });
}

pub(crate) mod adapter {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world adapter-plugin {
            export ralph:plugin/adapter@1.1.0;
        }",
        imports: { default: trappable },
        with: {
            "ralph:plugin/types": super::host::ralph::plugin::types,
            "ralph:plugin/attempt-host": super::host::ralph::plugin::attempt_host,
        },
    });
}

pub(crate) mod parser {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world parser-plugin {
            export ralph:plugin/parser@1.1.0;
        }",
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
        with: {
            "ralph:plugin/types": super::host::ralph::plugin::types,
            "ralph:plugin/run-host": super::host::ralph::plugin::run_host,
        },
    });
}

pub(crate) mod guard {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world guard-plugin {
            export ralph:plugin/guard@1.1.0;
        }",
        imports: { default: trappable },
        with: {
            "ralph:plugin/types": super::host::ralph::plugin::types,
            "ralph:plugin/run-host": super::host::ralph::plugin::run_host,
        },
    });
}

pub(crate) mod tracker {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world tracker-plugin {
            export ralph:plugin/tracker@1.1.0;
        }",
        imports: { default: trappable },
        with: { "ralph:plugin/types": super::host::ralph::plugin::types },
    });
}
