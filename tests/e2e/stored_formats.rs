//! What release 0.1.0 left on disk still opens and resumes. The archives are described in
//! `tests/fixtures/format-1/README.md`.
//!
//! These tests must outlast changes to the engine, so they assert only what a user can see.

use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Env, Output, PRD, assert_has, tests_dir};

/// The folder in which the archives were made. Journals hold absolute paths, so each archive is
/// unpacked there again.
const BASE: &str = "/tmp/ralph-format-1";
const STORIES: [&str; 4] = ["A", "B", "C", "D"];

/// The stand-in after the upgrade. It appends, so a file shows who has worked on it: the release's
/// stand-in wrote `whole` in an attempt that finished, and `half` in one that was cut short.
const APPENDS: &str = r#"story) echo rest >>"$RALPH_STORY.txt" ;;
development) echo rest >>hello.txt ;;
loop) echo rest >>hello.txt; echo RALPH_COMPLETE ;;"#;

/// A file that git ignores. It gets into the user's checkout only if the agent works there.
const IGNORED: &str = "agent.log";

/// An unpacked archive, which is removed when this is dropped.
struct Fixture {
    env: Env,
    /// Keeps other tests and test processes from the path. It comes last so that it is dropped last.
    _lock: File,
}

impl Deref for Fixture {
    type Target = Env;

    fn deref(&self) -> &Env {
        &self.env
    }
}

impl Fixture {
    fn unpack(name: &str) -> Self {
        let lock = lock(name);
        let root = Path::new(BASE).join(name);
        // A test process that was killed leaves its folder behind.
        if root.exists() {
            fs::remove_dir_all(&root).unwrap();
        }
        let folder = tempfile::Builder::new()
            .prefix(name)
            .rand_bytes(0)
            .tempdir_in(BASE)
            .unwrap();
        let env = Env::empty_in(folder);
        env.agent(APPENDS);
        env.link(which::which("gzip").unwrap());
        env.link(which::which("tar").unwrap());
        let archive = tests_dir().join(format!("fixtures/format-1/{name}.tar.gz"));
        // `-m` dates the files now, so that the runs never grow old enough to be pruned.
        Output::of(
            env.command("tar")
                .args(["--no-same-owner", "-C", "..", "-xpmzf"])
                .arg(archive),
        )
        .exits(0);
        Self { env, _lock: lock }
    }

    /// Asserts that `list` shows one run with this status, and that `usage` counts its attempts.
    #[track_caller]
    fn assert_opens(&self, status: &str, attempts: usize) {
        let list = self.ralph(["list", "--json"]).exits(0).json();
        assert_eq!(list.as_array().unwrap().len(), 1, "{list}");
        assert_eq!(list[0]["status"], status);
        let result = if status == "killed" {
            "unfinished"
        } else {
            status
        };
        let receipt = self.ralph(["receipt", list[0]["id"].as_str().unwrap(), "--json"]);
        assert_eq!(receipt.exits(0).json()["result"], result);
        let usage = self.ralph(["usage", "--json"]).exits(0).json();
        assert_eq!(usage["total"]["attempts"], attempts);
    }

    #[track_caller]
    fn resume(&self, branch: &str) {
        self.resume_with(["resume"], branch);
    }

    /// Resumes the run, which must succeed under the same id and keep the commits that it has made.
    #[track_caller]
    fn resume_with<const N: usize>(&self, args: [&str; N], branch: &str) {
        let run = self.receipt()["run"].clone();
        let tip = self.sh(&format!("git rev-parse {branch}"));
        self.ralph(args).exits(0);
        let receipt = self.receipt();
        assert_eq!(receipt["run"], run);
        assert_eq!(receipt["result"], "success");
        assert_eq!(self.sh(&format!("git merge-base {tip} {branch}")), tip);
        self.assert_receipt_has_commits_of(branch);
        self.assert_users_work_is_intact(branch);
    }

    /// Resumes a run that began in the user's checkout, and asserts that its agent still works there.
    #[track_caller]
    fn resume_in_place(&self) {
        self.agent(&APPENDS.replace("echo rest", &format!("touch {IGNORED}; echo rest")));
        self.resume("main");
        assert!(
            self.has(IGNORED),
            "the agent worked outside the user's checkout"
        );
    }

    /// Asserts that each story has one commit on the branch and is done. `contents` has the lines
    /// of each story's file, joined by spaces.
    #[track_caller]
    fn assert_stories_landed(&self, branch: &str, contents: [&str; 4]) {
        let files = STORIES.map(|id| self.lines_on(branch, &format!("{id}.txt")));
        assert_eq!(files, contents);
        let commits =
            STORIES.map(|id| self.sh(&format!("git rev-list --count {branch} -- {id}.txt")));
        assert_eq!(commits, ["1"; 4]);
        assert_eq!(self.commits_on(branch).len(), STORIES.len());
        let prd: Value = serde_json::from_str(&self.lines_on(branch, PRD)).unwrap();
        assert_eq!(field_of_each(&prd["stories"], "status"), ["done"; 4]);
    }

    /// Asserts that the pipeline went on from development, and committed the work of both attempts.
    #[track_caller]
    fn assert_pipeline_finished(&self, branch: &str) {
        assert_eq!(self.lines_on(branch, "hello.txt"), "half rest");
        assert_eq!(self.commits_on(branch).len(), 1);
        assert_eq!(self.attempts("planning"), 0);
        assert_eq!(self.attempts("development"), 1);
    }

    #[track_caller]
    fn assert_receipt_has_commits_of(&self, branch: &str) {
        assert_eq!(
            field_of_each(&self.receipt()["commits"], "id"),
            self.commits_on(branch)
        );
    }

    /// Asserts that the user's edit and new file are still there, and in no commit of the branch.
    #[track_caller]
    fn assert_users_work_is_intact(&self, branch: &str) {
        assert_eq!(self.read("notes.txt"), "committed\nmine\n");
        assert_eq!(self.read("draft.txt"), "mine\n");
        assert_eq!(
            self.sh(&format!(
                "git log --format=%s {branch} -- notes.txt draft.txt"
            )),
            "start"
        );
    }

    /// Asserts that the user's checkout is as it was before the run.
    #[track_caller]
    fn assert_checkout_is_as_at_start(&self) {
        assert_eq!(self.sh("git branch --show-current"), "main");
        assert_eq!(self.subjects(), "start");
        assert_eq!(self.status(), " M notes.txt\n?? draft.txt");
        self.assert_users_work_is_intact("main");
    }

    /// Undoes the run, which must take all its commits off the branch.
    #[track_caller]
    fn undo(&self, branch: &str) {
        self.ralph(["undo", "--yes"]).exits(0);
        assert_eq!(self.sh(&format!("git log --format=%s {branch}")), "start");
        self.assert_checkout_is_as_at_start();
    }

    /// The ids of the branch's commits, oldest first, without the project's first.
    fn commits_on(&self, branch: &str) -> Vec<String> {
        let ids = self.sh(&format!("git rev-list --reverse --min-parents=1 {branch}"));
        ids.lines().map(str::to_owned).collect()
    }

    /// The lines of a committed file, joined by spaces.
    fn lines_on(&self, branch: &str, path: &str) -> String {
        self.sh(&format!("git show {branch}:{path}"))
            .replace('\n', " ")
    }

    /// The stories that the stand-in has been given since the upgrade, sorted, such as "BCD".
    fn stories_attempted(&self) -> String {
        let mut ids = Vec::from_iter(self.note("stories").chars());
        ids.sort_unstable();
        String::from_iter(ids)
    }
}

/// Waits for the lock on an archive's path. The lock files stay, and any user can take them.
fn lock(name: &str) -> File {
    if fs::create_dir(BASE).is_ok() {
        fs::set_permissions(BASE, fs::Permissions::from_mode(0o1777)).unwrap();
    }
    let path = Path::new(BASE).join(format!("{name}.lock"));
    if let Ok(file) = File::create_new(&path) {
        file.set_permissions(fs::Permissions::from_mode(0o644))
            .unwrap();
    }
    let file = File::open(path).unwrap();
    file.lock().unwrap();
    file
}

fn field_of_each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it[field].as_str().unwrap())
        .collect()
}

#[test]
fn a_finished_build_has_its_receipt_and_can_be_undone() {
    let fixture = Fixture::unpack("build-finished");
    fixture.assert_opens("success", 4);
    let receipt = fixture.receipt();
    assert_eq!(receipt["verified"], true);
    assert_eq!(field_of_each(&receipt["stories"], "id"), STORIES);
    assert_eq!(
        field_of_each(&receipt["stories"], "result"),
        ["succeeded"; 4]
    );
    fixture.assert_stories_landed("main", ["whole"; 4]);
    fixture.assert_receipt_has_commits_of("main");
    fixture.undo("main");
}

#[test]
fn a_killed_build_resumes_in_place_with_its_half_done_story() {
    let fixture = Fixture::unpack("build-killed");
    fixture.assert_opens("killed", 2);
    fixture.resume_in_place();
    fixture.assert_stories_landed("main", ["whole", "half rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_build_that_crashed_after_a_commit_does_not_make_it_again() {
    let fixture = Fixture::unpack("build-crashed-after-commit");
    fixture.assert_opens("killed", 1);
    fixture.resume_in_place();
    fixture.assert_stories_landed("main", ["whole", "rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_stopped_pipeline_resumes_in_place_with_its_half_done_work() {
    check_pipeline_resumes("pipeline-stopped", "interrupted");
}

#[test]
fn a_killed_pipeline_resumes_in_place_with_its_half_done_work() {
    check_pipeline_resumes("pipeline-killed", "killed");
}

fn check_pipeline_resumes(name: &str, status: &str) {
    let fixture = Fixture::unpack(name);
    fixture.assert_opens(status, 3);
    fixture.resume_in_place();
    fixture.assert_pipeline_finished("main");
    fixture.undo("main");
}

#[test]
fn a_killed_parallel_build_resumes_with_the_work_of_both_workers() {
    check_workers_resume("parallel-killed", "killed");
}

#[test]
fn a_stopped_parallel_build_resumes_with_the_work_of_both_workers() {
    check_workers_resume("parallel-stopped", "interrupted");
}

fn check_workers_resume(name: &str, status: &str) {
    let fixture = Fixture::unpack(name);
    fixture.assert_opens(status, 3);
    fixture.resume("main");
    fixture.assert_stories_landed("main", ["whole", "half rest", "half rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_parallel_build_that_crashed_while_landing_a_story_lands_it_once() {
    let fixture = Fixture::unpack("parallel-crashed-at-landing");
    fixture.assert_opens("killed", 3);
    fixture.resume("main");
    // The story's policy has changed since that release, so `B`'s phase starts again.
    fixture.assert_stories_landed("main", ["whole", "whole rest", "half rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_finished_worktree_run_has_its_receipt_and_can_be_undone() {
    let fixture = Fixture::unpack("worktree-finished");
    fixture.assert_opens("success", 4);
    fixture.assert_stories_landed("work", ["whole"; 4]);
    fixture.assert_receipt_has_commits_of("work");
    fixture.undo("work");
}

#[test]
fn a_killed_worktree_pipeline_resumes_on_its_branch_with_its_half_done_work() {
    let fixture = Fixture::unpack("worktree-killed");
    fixture.assert_opens("killed", 3);
    fixture.resume("work");
    fixture.assert_pipeline_finished("work");
    fixture.assert_checkout_is_as_at_start();
    fixture.undo("work");
}

#[test]
fn a_paused_worktree_build_resumes_on_its_branch() {
    let fixture = Fixture::unpack("worktree-paused");
    fixture.assert_opens("paused", 1);
    // It began as `build 1` and has done that iteration, so it needs to be given more.
    fixture.resume_with(["resume", "--max-iter", "5"], "work");
    fixture.assert_stories_landed("work", ["whole", "rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.assert_checkout_is_as_at_start();
    fixture.undo("work");
}

#[test]
fn another_build_goes_on_from_a_paused_worktree_build() {
    let fixture = Fixture::unpack("worktree-paused");
    fixture
        .ralph(["build", "--worktree", "--branch", "work"])
        .exits(0);
    fixture.assert_stories_landed("work", ["whole", "rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.assert_users_work_is_intact("work");
    fixture.assert_checkout_is_as_at_start();
}

#[test]
fn a_stopped_loop_resumes_in_place_with_its_memory() {
    let fixture = Fixture::unpack("loop-stopped");
    fixture.assert_opens("stopped", 1);
    let id = fixture.newest_loop().0;
    fixture.agent(&format!(
        "loop) touch {IGNORED}; echo rest >>hello.txt; echo RALPH_COMPLETE ;;"
    ));
    fixture.ralph(["resume", &id, "--max-iter", "5"]).exits(0);

    let listed = &fixture.ralph(["list", "--json"]).exits(0).json()[0];
    assert_eq!(listed["status"], "completed");
    assert_eq!(listed["iteration"], 2);
    assert_eq!(fixture.attempts("loop"), 1);
    assert_has(&fixture.note("prompt-loop"), "The first half is written.");
    assert!(
        fixture.has(IGNORED),
        "the agent worked outside the user's checkout"
    );
    assert_eq!(fixture.lines_on("main", "hello.txt"), "half rest");
    assert_eq!(fixture.commits_on("main").len(), 2);
    fixture.assert_receipt_has_commits_of("main");
    fixture.assert_users_work_is_intact("main");
}

#[test]
fn a_trusted_project_keeps_what_it_was_granted_and_no_more() {
    let mut fixture = Fixture::unpack("trust");
    let is_trusted = |env: &Env| env.ralph(["trust", "--json"]).exits(0).json()["trusted"].clone();
    assert_eq!(is_trusted(&fixture), true);

    fixture
        .env
        .variables
        .push(("DEPLOY_TOKEN", "granted".into()));
    fixture.agent(r#"loop) echo "$DEPLOY_TOKEN" >"$NOTES/token"; echo RALPH_COMPLETE ;;"#);
    fixture.ralph(["run", "Deploy", "-n", "1"]).exits(0);
    assert_eq!(fixture.note("token"), "granted\n");

    fixture.sh(r#"echo "read = ['~/.aws']" >>.agent/ralph-workflow.toml"#);
    assert_eq!(is_trusted(&fixture), false);
}

#[test]
fn a_locked_plugin_loads_from_the_store_with_its_grants() {
    let fixture = Fixture::unpack("plugin-lock");
    assert_eq!(fixture.installed(), "acme@1.2.3");
    let info = fixture
        .ralph(["plugin", "info", "acme", "--json"])
        .exits(0)
        .json();
    assert_eq!(info["grants"]["programs"], json!(["acme"]));
    assert_eq!(info["grants"]["secrets"], json!(["ACME_KEY"]));
    // Without `--yes`, this fails if it has to ask for the grants again.
    fixture.ralph(["plugin", "sync"]).exits(0);
    // A run does not start unless every plugin in the project's lock file loads.
    fixture.ralph(["run", "Greet", "-n", "1"]).exits(0);
}
