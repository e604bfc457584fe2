//! The limits and gates that the engine enforces on a phase, whatever its plugins do.

use ralph_model::{RunResult, Step};
use ralph_testkit::World;
use ralph_testkit::workflows::{
    COMMIT, DONE, MAX_REFUSALS, PATIENT_ROUTER, check, phase, pipeline,
};

use crate::support::*;

#[test]
fn a_router_that_chooses_a_cooldown_after_each_refusal_cannot_pass_the_cap() {
    let mut work = phase(COMMIT, DONE);
    work.routers[0].name = PATIENT_ROUTER.to_owned();
    let world = World::new(pipeline(vec![("work", work)]), |attempt| {
        // The agent succeeds in the end, so that this test ends even if the cap is not enforced.
        attempt.write(
            "file",
            if attempt.request.number < 20 {
                "broken"
            } else {
                "sound"
            },
        );
    });
    let world = world.with_checks(test);
    run_to(&world, RunResult::Failure);
    assert_eq!(attempts(&world), 1 + MAX_REFUSALS as usize);
}

#[test]
fn the_journal_says_whether_a_gate_has_passed() {
    let mut work = phase(COMMIT, DONE);
    work.gate = Some(check("gate"));
    let world = World::new(pipeline(vec![("work", work)]), |attempt| {
        attempt.write("file", &attempt.request.number.to_string());
    });
    let world = world.with_checks(|check, files| match check.name.as_str() {
        "gate" if files["file"] == "1" => Err("not yet".to_owned()),
        _ => Ok(()),
    });
    run_to(&world, RunResult::Success);
    let verdict = |record: ralph_model::Record| match record.step {
        Step::TreeChecked { passed, checks, .. } if checks == ["gate"] => Some(passed),
        _ => None,
    };
    let mut verdicts: Vec<_> = world.records().into_iter().filter_map(verdict).collect();
    verdicts.dedup();
    assert_eq!(verdicts, [false, true]);
}
