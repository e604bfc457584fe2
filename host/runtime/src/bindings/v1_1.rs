//! What interface 1.1 has added: programs to talk with, and reports on cost.

wasmtime::component::bindgen!({
    path: "wit",
    inline: "package ralph:runtime; world additions {
        import ralph:plugin/process-host@1.1.0;
        import ralph:plugin/usage-host@1.1.0;
    }",
    imports: { default: trappable },
    with: {
        "ralph:plugin/types": super::v1_0::host::ralph::plugin::types,
        "ralph:plugin/attempt-host": super::v1_0::host::ralph::plugin::attempt_host,
    },
});
