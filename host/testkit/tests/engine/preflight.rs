//! Checks that could never pass stop a run before any agent is paid.

use ralph_model::RunResult;
use ralph_testkit::{INSTALLED, LOCK_FILE, World};

use crate::support::*;

/// Returns a project whose check fails with this output until something is installed or written.
fn failing_with(jobs: u32, output: &'static str) -> World {
    project(one_phase(jobs), "parser open\n", do_story).with_checks(move |_, files| {
        let passes = files.contains_key(INSTALLED) || files.contains_key("parser");
        if passes {
            Ok(())
        } else {
            Err(output.to_owned())
        }
    })
}

#[test]
fn a_missing_program_or_module_stops_the_run_before_any_agent() {
    for jobs in [1, 3] {
        for (output, reason) in [
            ("pytest: not found", "`pytest` is not on PATH"),
            ("No module named yaml", "`yaml` cannot be imported"),
        ] {
            let world = failing_with(jobs, output);
            let ending = run_to(&world, RunResult::Unstartable);
            assert!(ending.reason.contains(reason), "{}", ending.reason);
            assert!(ending.hint.unwrap().starts_with("Install it"));
            assert_eq!(attempts(&world), 0);
            assert_eq!(backlog(&world), "parser open\n");
        }
    }
}

#[test]
fn a_failing_test_or_a_module_that_a_story_names_stops_nothing() {
    for output in ["1 test failed", "No module named parser"] {
        let world = failing_with(1, output);
        run_to(&world, RunResult::Success);
        assert_eq!(landed(&world.user().log()), ["parser"]);
    }
}

#[test]
fn the_checks_run_again_after_an_installation_that_changes_no_file_of_the_checkout() {
    let world = failing_with(1, "No module named yaml");
    world.user().commit(LOCK_FILE, "yaml");
    run_to(&world, RunResult::Success);
    assert_eq!(landed(&world.user().log()), ["parser"]);
}

#[test]
fn a_project_that_is_not_installed_is_set_up_whatever_its_check_says() {
    let world = project(one_phase(1), "parser open\n", do_story).with_checks(|_, files| {
        if files.contains_key(INSTALLED) {
            Ok(())
        } else {
            Err("no idea".to_owned())
        }
    });
    world.user().commit(LOCK_FILE, "yaml");
    run_to(&world, RunResult::Success);
    assert_eq!(attempts(&world), 1);
}
