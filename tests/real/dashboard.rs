//! Runs the tests of the dashboard's page, in a browser.

use std::process::Command;

use crate::support::{Output, RALPH, compile_cache, require, require_program, tests_dir};

#[test]
fn the_page_works_in_a_browser() {
    let folder = tests_dir().join("../host/dashboard/web");
    require_program("chromium");
    require(
        "`npm ci` in `host/dashboard/web`",
        folder.join("node_modules").exists(),
    );
    // The tests give `ralph` a home and a PATH of its own.
    let tested = Output::of(
        Command::new("npm")
            .args(["test", "--silent"])
            .current_dir(folder)
            .env("RALPH", RALPH)
            .env("RALPH_TEST_CACHE", compile_cache())
            .env_remove("RALPH_DASHBOARD_PAGE"),
    );
    tested.exits(0);
}
