//! What interface 1.1 has added: more that the host offers, and three kinds of plugin.

pub(crate) mod host {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world additions {
            import ralph:plugin/guard-host@1.1.0;
            import ralph:plugin/process-host@1.1.0;
            import ralph:plugin/tracker-host@1.1.0;
            import ralph:plugin/usage-host@1.1.0;
            import ralph:plugin/service-host@1.1.0;
        }",
        imports: { default: trappable },
        with: {
            "ralph:plugin/types": crate::bindings::v1_0::host::ralph::plugin::types,
            "ralph:plugin/attempt-host": crate::bindings::v1_0::host::ralph::plugin::attempt_host,
        },
    });
}

pub(crate) mod work_source {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world work-source-plugin {
            export ralph:plugin/work-source@1.1.0;
        }",
        with: { "ralph:plugin/types": crate::bindings::v1_0::host::ralph::plugin::types },
    });
}

pub(crate) mod observer {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world observer-plugin {
            export ralph:plugin/observer@1.1.0;
        }",
        with: { "ralph:plugin/types": crate::bindings::v1_0::host::ralph::plugin::types },
    });
}

pub(crate) mod forge {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package ralph:runtime; world forge-plugin { export ralph:plugin/forge@1.1.0; }",
    });
}
