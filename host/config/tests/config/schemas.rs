//! The JSON Schemas of the files.

use std::path::Path;

use serde_json::Value;

use crate::pipeline_files::IN_BLOCKS;

#[test]
fn the_committed_schemas_are_up_to_date() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schemas");
    for (name, schema) in ralph_config::schemas() {
        let committed = std::fs::read_to_string(directory.join(format!("{name}.json"))).unwrap();
        let hint = format!("run `cargo run -- config schema {name} >schemas/{name}.json`");
        assert!(committed == format!("{schema:#}\n"), "{hint}");
    }
}

/// Asserts that the schema `name` accepts the first file and refuses the second.
#[track_caller]
fn check(name: &str, valid: &str, invalid: &str) {
    let mut schemas = ralph_config::schemas().into_iter();
    let (_, schema) = schemas.find(|(other, _)| *other == name).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    assert!(validator.is_valid(&toml::from_str::<Value>(valid).unwrap()));
    assert!(!validator.is_valid(&toml::from_str::<Value>(invalid).unwrap()));
}

#[test]
fn the_schemas_tell_valid_files_from_invalid_ones() {
    check("pipeline", IN_BLOCKS, "phases.a.role = 'planner'");
    check(
        "artifacts",
        "artifacts.a.decision_vocabulary = ['x']",
        "artifacts.a.drain = 1",
    );
    check(
        "mcp",
        "mcp_servers.a.transport = 'http'",
        "mcp_servers.a.transport = 'sse'",
    );
    check(
        "agents",
        "agent_chains.a.agents = ['x']",
        "agent_chains.a = 1",
    );
    let settings = "checks = ['a', { command = 'b', timeout = '1m' }]
        general.max_time = 9
        agents.a.attach = 'x'";
    check("ralph-workflow", settings, "sandbox.mode = 'loose'");
}
