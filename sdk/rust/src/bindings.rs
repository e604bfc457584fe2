//! The bindings, generated from `wit/`. Each kind of plugin has its own module, so that a plugin
//! exports only the interfaces that it names.
#![allow(unsafe_code, missing_docs, reason = "generated code")]

pub mod host {
    wit_bindgen::generate!({
        path: "wit",
        world: "host",
        additional_derives: [PartialEq],
        generate_unused_types: true,
    });
}

pub mod adapter {
    wit_bindgen::generate!({
        path: "wit",
        world: "adapter-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::adapter",
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/attempt-host@1.1.0": super::host::ralph::plugin::attempt_host,
            "ralph:plugin/process-host@1.1.0": super::host::ralph::plugin::process_host,
            "ralph:plugin/usage-host@1.1.0": super::host::ralph::plugin::usage_host,
        },
    });
}

pub mod parser {
    wit_bindgen::generate!({
        path: "wit",
        world: "parser-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::parser",
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/usage-host@1.1.0": super::host::ralph::plugin::usage_host,
        },
    });
}

pub mod policy {
    wit_bindgen::generate!({
        path: "wit",
        world: "policy-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::policy",
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/run-host@1.1.0": super::host::ralph::plugin::run_host,
            "ralph:plugin/phase-host@1.1.0": super::host::ralph::plugin::phase_host,
        },
    });
}

pub mod router {
    wit_bindgen::generate!({
        path: "wit",
        world: "router-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::router",
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/run-host@1.1.0": super::host::ralph::plugin::run_host,
        },
    });
}

pub mod guard {
    wit_bindgen::generate!({
        path: "wit",
        world: "guard-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::guard",
        with: {
            "ralph:plugin/guard-host@1.1.0": super::host::ralph::plugin::guard_host,
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/run-host@1.1.0": super::host::ralph::plugin::run_host,
        },
    });
}

pub mod tracker {
    wit_bindgen::generate!({
        path: "wit",
        world: "tracker-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::tracker",
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/tracker-host@1.1.0": super::host::ralph::plugin::tracker_host,
        },
    });
}

pub mod work_source {
    wit_bindgen::generate!({
        path: "wit",
        world: "work-source-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::work_source",
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/service-host@1.1.0": super::host::ralph::plugin::service_host,
        },
    });
}

pub mod observer {
    wit_bindgen::generate!({
        path: "wit",
        world: "observer-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::observer",
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/service-host@1.1.0": super::host::ralph::plugin::service_host,
        },
    });
}

pub mod forge {
    wit_bindgen::generate!({
        path: "wit",
        world: "forge-plugin",
        pub_export_macro: true,
        default_bindings_module: "ralph_plugin_sdk::bindings::forge",
        additional_derives: [PartialEq],
        with: {
            "ralph:plugin/types@1.1.0": super::host::ralph::plugin::types,
            "ralph:plugin/service-host@1.1.0": super::host::ralph::plugin::service_host,
        },
    });
}
