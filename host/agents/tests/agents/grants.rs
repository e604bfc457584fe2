//! Adapters and parsers that break a rule: the run stops, and names the plugin.

use std::sync::Arc;

use serde_json::json;

use crate::support::{Events, Project, assert_has, recording, request};

/// Returns why an attempt stops the run, if the adapter behaves so and its program prints `output`.
fn halt(behaviour: &str, output: &str) -> String {
    let mut request = request("unruly");
    request.agent.settings = json!({ "behaviour": behaviour });
    let project = Project::new();
    let events = Arc::new(Events::default());
    let ended = project
        .agents
        .dry_run(request, events, recording(output, "", 0));
    ended.err().unwrap().to_string()
}

#[test]
fn an_adapter_cannot_go_beyond_its_grants_or_its_memory() {
    for (behaviour, message) in [
        (
            "ungranted-program",
            "tried to start `touch`, a program that it was not granted",
        ),
        ("ungranted-variable", "tried to change `LD_PRELOAD`"),
        ("escape-scratch", "asked for a scratch file `../outside`"),
        ("eat-memory", "asked for more than its 256 MiB of memory"),
    ] {
        assert_has(&halt(behaviour, ""), &format!("plugin `unruly` {message}"));
    }
}

#[test]
fn a_trap_in_an_adapter_or_its_parser_is_explained_by_what_that_has_printed() {
    for reason in [halt("trap", ""), halt("", "trap\n")] {
        assert_has(&reason, "plugin `unruly` trapped: ");
        assert_has(&reason, "on purpose");
    }
}
