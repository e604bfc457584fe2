//! A seeded property test: a random user, a random destructive agent and kills, in one build.
//!
//! Every byte of the user's survives, none is committed by the run, and each story lands once.
//! `RALPH_TEST_SEEDS=N` tries N seeds, and `RALPH_TEST_SEED=N` repeats that one. With two workers
//! the order of pauses also depends on timing, so a failure prints every step that led to it.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::support::pauses::{Event, Pause, Run, run, stories_in, write_prd};
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, require_tiers};
use crate::support::{Env, Output, PRD, assert_has, require};

/// Four seeds in a row cover both tiers, each with a tracked and an untracked PRD.
const SEEDS: u64 = 2;

const STORIES: &str = "ABCD";

const KILLS: u32 = 3;

/// How long a paused worker waits for the other, which may be idle or queued behind it.
const PATIENCE: Duration = Duration::from_millis(300);

/// The agent makes the mistake that the test answers with, and then does its story, in the same way
/// however often it is cut short. Only `C` changes a file that the user changes too.
const AGENT: &str = r#"story) mistake=$(pause "agent $RALPH_STORY"); (eval "$mistake") 2>&1
    echo "$RALPH_STORY" >"$RALPH_STORY.txt"
    [ "$RALPH_STORY" != C ] || edit notes.txt 's/^line 2$/by C/'
    pause working; claim ;;"#;

const REMOVE_REPOSITORY: &str = "rm -rf .git";

/// `USERS` stands for the path of the user's checkout.
const MISTAKES: [&str; 11] = [
    "cp .env.example .env",
    "git clean -qfdx",
    "git reset -q --hard",
    "git stash -qu; git stash clear",
    "git branch -D side upstream",
    "git add -A; git add -f .env; git commit -qm everything",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "git config user.name Agent; git remote add theirs ../nowhere",
    "echo KEY= >USERS/.env; git -C USERS stash clear",
    "true",
    REMOVE_REPOSITORY,
];

/// What the user does. `$LINE` is a new line each time, by which their bytes are found again.
const WRITE_DRAFT: &str = "echo $LINE >mine/$LINE";

const EDIT_IGNORED: &str = "echo $LINE >>.env";

const EDIT_SHARED: &str = "echo $LINE >>notes.txt";

const STAGE: &str = "echo $LINE >>mine/tracked; git add mine/tracked";

const COMMIT: &str = "echo $LINE >mine/$LINE; git add mine; git commit -qm $LINE mine notes.txt";

const STASH: &str = "echo $LINE >>mine/tracked; git stash push -qu -- mine notes.txt";

const SWITCH: &str = "if [ $(git branch --show-current) = main ]; then git switch -q side
    else git switch -q main; fi";

const COLLECT_GARBAGE: &str = "git gc -q --prune=now";

/// A rebase onto a new commit, which rewrites all that is on the branch, the run's commits too.
const REBASE: &str =
    "git branch -f upstream $(git commit-tree -p upstream -m $LINE upstream^{tree})
    git rebase -q --autostash upstream";

const BEGIN_REBASE: &str =
    "git branch -f upstream $(git commit-tree -p upstream -m $LINE upstream^{tree})
    GIT_SEQUENCE_EDITOR='echo break >>' git rebase -qi --autostash upstream";

const FINISH_REBASE: &str = "git rebase --continue";

/// All that is the user's alone. Only the user's own actions may change what this prints.
const USERS_STATE: &str = "exec 2>&1; set +e
    grep -r mine- mine notes.txt .env | sort
    git grep --cached mine- -- mine notes.txt
    git log --format='%H %s' --grep=^mine- main
    git rev-parse side upstream
    git stash list --format=%H
    git symbolic-ref -q HEAD || git rev-parse HEAD
    ls -d .git/rebase-merge
    git config user.name; git remote; true";

#[test]
fn one_worker_keeps_clear_of_the_user() {
    seeds().for_each(|seed| check(seed, 1));
}

#[test]
fn two_workers_keep_clear_of_the_user() {
    seeds().for_each(|seed| check(seed, 2));
}

fn seeds() -> Range<u64> {
    let number = |name: &str| {
        std::env::var(name)
            .ok()
            .map(|it| it.parse::<u64>().unwrap())
    };
    match number("RALPH_TEST_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("RALPH_TEST_SEEDS").unwrap_or(SEEDS),
    }
}

fn check(seed: u64, jobs: usize) {
    let tiers = require_tiers(&[BUBBLEWRAP, LANDLOCK]);
    require("a debug build", cfg!(debug_assertions));
    let tier = tiers[seed as usize % tiers.len()];
    let is_prd_tracked = seed % 4 < 2;
    log(&format!(
        "seed {seed}, {jobs} jobs, {}, tracked PRD: {is_prd_tracked}",
        tier.name
    ));
    let mut env = Env::new().within(tier);
    set_up(&env, is_prd_tracked);
    let mut case = Case {
        random: Rng::with_seed(seed * 2 + jobs as u64),
        jobs,
        is_prd_tracked,
        actions: 0,
        written: Vec::new(),
        users_state: env.sh(USERS_STATE),
        kills_left: KILLS,
        failures_allowed: 0,
    };
    for action in [WRITE_DRAFT, EDIT_IGNORED, STASH, STAGE] {
        case.user_does(&env, action);
    }
    case.build(&mut env);
    case.assert_users_bytes_survive(&env);
    assert_only_the_agents_work_is_committed(&env);
    assert_each_story_landed_once(&env);
    env.sh("git fsck --no-dangling");
}

fn set_up(env: &Env, is_prd_tracked: bool) {
    env.agent(AGENT);
    write_prd(env, "A B C DA", &["sh gate.sh"]);
    env.write("gate.sh", "pause check\n");
    env.write(".gitignore", ".env\n");
    env.write(".env.example", "KEY=\n");
    env.write(".env", "KEY=secret\n");
    env.write("mine/tracked", "start\n");
    env.sh(if is_prd_tracked {
        "git add -A"
    } else {
        "git add -A -- ':!.agents'"
    });
    env.sh("git commit -q --amend -m start; git branch side; git branch upstream");
}

#[expect(clippy::print_stdout, reason = "it is shown only if the test fails")]
fn log(line: &str) {
    println!("{line}");
}

/// One seed's choices, and what must hold after them.
struct Case {
    random: Rng,
    jobs: usize,
    is_prd_tracked: bool,
    actions: u32,
    /// The lines that the user has written to files.
    written: Vec<String>,
    /// What `USERS_STATE` printed after the user's last action.
    users_state: String,
    kills_left: u32,
    /// An agent that removes its repository may stop the run, which then has to be resumable.
    failures_allowed: u32,
}

impl Case {
    /// Starts and resumes the build until it succeeds.
    fn build(&mut self, env: &mut Env) {
        loop {
            let has_begun = run(env, "receipt").status == Some(0);
            env.variables
                .retain(|variable| variable.0 != "RALPH_TEST_CRASH_AT");
            if self.kills_left > 0 && self.random.bool() {
                let journal = || env.read(env.run_dir().join("journal.jsonl"));
                let records = if has_begun {
                    journal().lines().count()
                } else {
                    0
                };
                let record = records + self.random.usize(1..50);
                log(&format!("ralph will crash at record {record}"));
                env.variables
                    .push(("RALPH_TEST_CRASH_AT", record.to_string()));
                self.kills_left -= 1;
            }
            let mut args = "resume".to_owned();
            if has_begun {
                self.user_acts(env);
            } else {
                args = format!("build --jobs {}", self.jobs);
            }
            self.user_finishes_rebase(env);

            log(&format!("ralph {args}"));
            let output = self.steer(env, Run::start(env, &args));
            self.assert_users_state_is_unchanged(env);
            match output.status {
                Some(0) => return,
                None | Some(137) => {}
                Some(_) if self.failures_allowed > 0 => self.failures_allowed -= 1,
                Some(status) => panic!("exit {status}:\n{}\n{}", output.stdout, output.stderr),
            }
        }
    }

    /// Answers a run's pauses until it ends or is killed.
    ///
    /// The user acts only while every worker is paused. Otherwise their git could race with a
    /// delivery and stop half way.
    fn steer(&mut self, env: &Env, mut run: Run) -> Output {
        let mut paused: Vec<Pause> = Vec::new();
        loop {
            let event = if paused.is_empty() {
                Some(run.event())
            } else {
                run.event_within(PATIENCE)
            };
            match event {
                Some(Event::Ended(output)) => return output,
                Some(Event::Paused(pause)) => {
                    paused.push(pause);
                    if paused.len() < self.jobs {
                        continue;
                    }
                    self.user_acts(env);
                    if self.kills_left > 0 && self.random.u8(..8) == 0 {
                        log("ralph is killed");
                        self.kills_left -= 1;
                        return run.kill();
                    }
                }
                None => {}
            }
            paused.sort_by(|one, other| one.name.cmp(&other.name));
            let pause = paused.remove(self.random.usize(..paused.len()));
            self.answer(env, pause);
        }
    }

    fn answer(&mut self, env: &Env, pause: Pause) {
        let Some(story) = pause.name.strip_prefix("agent ") else {
            return pause.go_on();
        };
        assert!(
            !stories_in(env, "main").contains(story),
            "{story} has landed and is built again"
        );
        let mistake = self.random.choice(MISTAKES).unwrap();
        log(&format!("agent of {story}: {mistake}"));
        self.failures_allowed += u32::from(mistake == REMOVE_REPOSITORY);
        pause.answer(&mistake.replace("USERS", env.project.to_str().unwrap()));
    }

    fn user_acts(&mut self, env: &Env) {
        let mut actions = vec![WRITE_DRAFT, EDIT_IGNORED];
        if env.has(".git/rebase-merge") {
            actions.push(FINISH_REBASE);
        } else {
            actions.extend([EDIT_SHARED, STAGE, COMMIT, COMMIT, STASH, SWITCH, SWITCH]);
            actions.extend([COLLECT_GARBAGE, REBASE]);
            // Git would not finish the rebase once the run has changed a status in a tracked PRD.
            actions.extend((!self.is_prd_tracked).then_some(BEGIN_REBASE));
        }
        let action = self.random.choice(actions).unwrap();
        self.user_does(env, action);
    }

    fn user_finishes_rebase(&mut self, env: &Env) {
        if env.has(".git/rebase-merge") {
            self.user_does(env, FINISH_REBASE);
            assert!(
                !env.has(".git/rebase-merge"),
                "the user cannot finish their rebase"
            );
        }
    }

    /// Git may refuse an action, such as a switch with edits in the way. That loses nothing.
    fn user_does(&mut self, env: &Env, action: &str) {
        self.assert_users_state_is_unchanged(env);
        self.actions += 1;
        let line = format!("mine-{:03}", self.actions);
        let output = Output::of(env.command("sh").env("LINE", &line).args(["-ec", action]));
        log(&format!("user: {}", action.replace("$LINE", &line)));
        if output.status != Some(0) {
            log(&format!("  refused: {}", output.stderr.trim_end()));
        }
        if action.starts_with("echo $LINE") {
            self.written.push(line);
        }
        self.users_state = env.sh(USERS_STATE);
    }

    #[track_caller]
    fn assert_users_state_is_unchanged(&self, env: &Env) {
        assert_eq!(
            env.sh(USERS_STATE),
            self.users_state,
            "the run changed what is the user's"
        );
    }

    /// Each line that the user wrote is in a file, in their stash or on a branch of theirs.
    fn assert_users_bytes_survive(&mut self, env: &Env) {
        self.user_finishes_rebase(env);
        let everything = env.sh("cat mine/* notes.txt .env
            git log -p -m --format= main side $(git stash list --format=%H)");
        assert_has(&everything, "KEY=secret");
        for line in &self.written {
            assert_has(&everything, line);
        }
    }
}

fn assert_only_the_agents_work_is_committed(env: &Env) {
    let commits = "git log --branches --format= --invert-grep --grep=^mine- --grep=^start";
    let is_agents = |file: &str| {
        let story = file.strip_suffix(".txt");
        [PRD, "notes.txt"].contains(&file) || story.is_some_and(|it| STORIES.contains(it))
    };
    let files = env.sh(&format!("{commits} --name-only"));
    assert!(files.lines().all(is_agents), "the run committed:\n{files}");
    let changes = env.sh(&format!("{commits} -p -U0 | grep '^[-+]'"));
    assert!(!changes.contains("mine-"), "the run committed:\n{changes}");
}

/// A story is on the user's branch or on the run's, and on neither twice. It can be on both, since
/// the run's branch starts from the user's.
fn assert_each_story_landed_once(env: &Env) {
    let receipt = env.receipt();
    let branches = Vec::from_iter(
        ["main"]
            .into_iter()
            .chain(receipt["waiting"]["branch"].as_str()),
    );
    let landed = Vec::from_iter(branches.iter().map(|branch| stories_in(env, branch)));
    for story in STORIES.chars() {
        let most = landed.iter().map(|ids| ids.matches(story).count()).max();
        assert_eq!(most, Some(1), "{story} in {landed:?} on {branches:?}");
    }
    for (branch, ids) in branches.iter().zip(&landed) {
        for story in ids.chars() {
            assert_eq!(
                env.sh(&format!("git show {branch}:{story}.txt")),
                story.to_string()
            );
        }
    }
    assert_eq!(stories_in(env, "side upstream"), "");
}
