//! Runs of each kind from another program, through `ralph::embed`.

use std::path::Path;

use serde_json::json;

use crate::support::{Env, Output, RALPH, require};

fn example(env: &Env, args: &[&str]) -> Output {
    let example = Path::new(RALPH).with_file_name("examples/own_display");
    require(
        "the example, which `cargo build --examples` builds",
        example.exists(),
    );
    Output::of(env.command(example.to_str().unwrap()).args(args))
}

#[test]
fn a_program_runs_a_pipeline_with_a_display_of_its_own() {
    let env = Env::new();
    let shown = example(&env, &["Greet."]).exits(0).stdout;
    let start = "\"a plan of 1 step\" after 0 tool calls\n  on to \"planning_analysis\"";
    assert!(shown.starts_with(start), "{shown}");
    assert!(shown.ends_with("Success: \"no check is declared\"\n"));
    assert_eq!(env.committed(), "hello.txt");
    assert_eq!(env.receipt()["result"], json!("success"));
}

#[test]
fn a_program_runs_a_loop_that_the_commands_then_know() {
    let env = Env::new();
    example(&env, &["--loop", "Greet."])
        .exits(0)
        .says("Success: ");
    assert_eq!(env.committed(), "hello.txt");
    let (id, _) = env.newest_loop();
    assert_eq!(
        env.ralph(["show", &id, "--json"]).json()["status"],
        "completed"
    );
}

#[test]
fn a_program_builds_a_prd_and_makes_no_run_once_that_is_done() {
    let env = Env::with_prd();
    example(&env, &["--build"]).exits(0).says("Success: ");
    assert_eq!(env.note("stories"), "ABC");
    assert_eq!(env.receipt()["verified"], true);
    assert_eq!(example(&env, &["--build"]).exits(0).stdout, "");
    assert_eq!(env.note("stories"), "ABC");
}
