//! Exact resumption, with real git: after its records, at random instants, and on a full disk.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crate::support::{Env, Output, PRD, RALPH, require};

/// The stand-in, whose attempts do the same however often they are cut short. One claim is refused,
/// and one story fails once.
const AGENT: &str = r#"development) if grep -q 'not accepted' "$prompt"; then rm -f broken
    else touch broken; fi; echo hello >hello.txt ;;
    story) echo $RALPH_STORY >$RALPH_STORY.txt; [ $RALPH_STORY = A ] || grep -q 'How it ended' "$prompt" ;;"#;

/// A kind of run to crash.
struct Kind {
    set_up: fn() -> Env,
    command: &'static str,
}

const PIPELINE: Kind = Kind {
    set_up: Env::new,
    command: "-Q",
};

const STORIES: Kind = Kind {
    set_up: || {
        let env = Env::with_prd();
        env.write(
            PRD,
            r#"[{"id": "A", "status": "open"}, {"id": "B", "status": "open"}]"#,
        );
        env.write(".agents/ralph/config.sh", "MAX_RETRIES=1");
        env.sh("git add -A; git commit -q --amend -m start");
        env
    },
    command: "build",
};

impl Kind {
    fn env(&self) -> Env {
        let env = (self.set_up)();
        env.agent(AGENT);
        env.sh("echo mine >>notes.txt; touch draft.txt");
        env
    }

    fn args(&self) -> [&str; 3] {
        [self.command, "--check", "test ! -e broken"]
    }

    /// Resumes, and returns the tree, the commits, and the attempts that finished.
    fn outcome(&self, env: &Env) -> (String, usize) {
        let has_begun = env.ralph(["receipt"]).status == Some(0);
        if has_begun {
            env.ralph(["resume"])
        } else {
            env.ralph(self.args())
        }
        .exits(0);
        let started = env.records("attempt-started").len();
        let ended = env.records("attempt-ended").len();
        assert!(env.note("phases").lines().count() <= started && started <= ended + 1);
        assert_eq!(
            env.receipt()["commits"].as_array().unwrap().len() + 1,
            env.subjects().lines().count()
        );
        (
            env.sh("git log --format='%T %s'; git status --porcelain -uall; git diff"),
            ended,
        )
    }

    /// Asserts that a run has the outcome of an undisturbed one after each of a number of crashes.
    /// `crash` gets the number of the case, and how long the undisturbed run took.
    fn survives(
        &self,
        cases: impl Fn(&Env) -> usize,
        crash: impl Fn(&Self, &mut Env, usize, std::time::Duration) + Sync,
    ) {
        let calm = self.env();
        let start = Instant::now();
        calm.ralph(self.args()).exits(0);
        let length = start.elapsed();
        let expected = self.outcome(&calm);
        let count = cases(&calm);
        let next = AtomicUsize::new(1);
        let work = || {
            for case in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|it| *it <= count)
            {
                let mut env = self.env();
                crash(self, &mut env, case, length);
                assert_eq!(self.outcome(&env), expected, "case {case}");
            }
        };
        std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(work)));
    }

    /// Crashes after every fourth record, or as `RALPH_TEST_CRASH_STEP` says. Each case takes seconds,
    /// and the testkit tries every record in memory.
    fn survives_crashes_after_records(&self) {
        require("a debug build", cfg!(debug_assertions));
        let step = std::env::var("RALPH_TEST_CRASH_STEP").map_or(4, |it| it.parse().unwrap());
        self.survives(
            |calm| {
                let journal = calm.read(calm.run_dir().join("journal.jsonl"));
                journal.lines().count() / step
            },
            |this, env, case, _| {
                env.variables = vec![("RALPH_TEST_CRASH_AT", (case * step).to_string())];
                env.ralph(this.args()).exits(137);
                env.variables.clear();
            },
        );
    }

    fn survives_kills_at_random_instants(&self) {
        self.survives(
            |_| 12,
            |this, env, seed, length| {
                let mut run = env.spawn(this.args());
                // Any instant will do, so this waits for nothing.
                std::thread::sleep(length.mul_f64(fastrand::Rng::with_seed(seed as u64).f64()));
                run.kill().unwrap();
                run.wait().unwrap();
            },
        );
    }
}

#[test]
fn a_pipeline_survives_crashes_after_records() {
    PIPELINE.survives_crashes_after_records();
}

#[test]
fn a_story_run_survives_crashes_after_records() {
    STORIES.survives_crashes_after_records();
}

#[test]
fn a_pipeline_survives_kills_at_random_instants() {
    PIPELINE.survives_kills_at_random_instants();
}

#[test]
fn a_story_run_survives_kills_at_random_instants() {
    STORIES.survives_kills_at_random_instants();
}

#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let env = Env::new();
    let unshare = || {
        let mut command = env.command("/usr/bin/unshare");
        command.args(["--mount", "--map-root-user"]);
        command
    };
    require(
        "user namespaces",
        unshare().arg("true").status().is_ok_and(|it| it.success()),
    );
    env.agent(
        "development) echo hello >hello.txt; once fill && yes >~/.ralph/runs/filler; true ;;",
    );
    let script = format!(
        "mkdir ~/.ralph/runs; /usr/bin/mount -t tmpfs -o size=2m none ~/.ralph/runs
        ! '{RALPH}' -Q --sandbox off; rm ~/.ralph/runs/filler; '{RALPH}' resume"
    );
    Output::of(unshare().args(["sh", "-ec", &script]))
        .exits(0)
        .complains("No space left")
        .complains("Make room on the disk");
    assert_eq!(
        (env.subjects().as_str(), env.attempts("planning")),
        ("feat: greet\nstart", 1)
    );
}
