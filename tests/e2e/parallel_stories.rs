//! The flag `--jobs`. The merge queue's tests with real git are in `tests/real`.

use serde_json::Value;

use crate::support::Env;
use crate::support::pauses::write_prd;

#[test]
fn two_jobs_land_their_stories_and_json_mode_prints_one_ordered_stream() {
    let env = Env::with_prd();
    write_prd(&env, "A B", &["true"]);
    env.sh("git commit -qa --amend -m start");
    let output = env.ralph(["build", "-j2", "--json"]).exits(0);
    for (line, seq) in output.stdout.lines().zip(1..) {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["seq"], seq);
    }
    assert_eq!(env.buckets(), "A:done B:done");
    assert_eq!(env.sh("git ls-files '[AB].txt'"), "A.txt\nB.txt");
    env.assert_no_worktree();
}

#[test]
fn jobs_that_could_land_nothing_are_refused() {
    let env = Env::with_prd();
    env.ralph(["build", "--jobs", "2", "--no-commit"])
        .exits(2)
        .complains("only as commits");
    env.ralph(["build", "--jobs", "0"])
        .exits(2)
        .complains("a number from 1 to 256");
    env.sh("rm -rf .git");
    env.ralph(["build", "--jobs", "2"])
        .exits(2)
        .complains("Use a git repository");
}
