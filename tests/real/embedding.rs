//! Ralph under another program: Pro's hooks, traces, and the engine as a library.

use std::path::Path;

use serde_json::json;

use crate::support::{Env, Output, RALPH, require};

#[test]
fn the_example_drives_a_run_with_a_display_of_its_own() {
    let example = Path::new(RALPH).with_file_name("examples/own_display");
    require(
        "the example, which `cargo build --examples` builds",
        example.exists(),
    );
    let env = Env::new();
    let output = Output::of(env.command(example.to_str().unwrap()).arg("Greet.")).exits(0);
    assert!(
        output
            .stdout
            .starts_with("\"a plan of 1 step\" after 0 tool calls\n  on to \"planning_analysis\""),
        "{}",
        output.stdout
    );
    assert!(
        output
            .stdout
            .ends_with("Success: \"no check is declared\"\n")
    );
    assert_eq!(
        (env.committed().as_str(), &env.receipt()["result"]),
        ("hello.txt", &json!("success"))
    );
}
