//! Unpacks and checks the archives of what release 0.1.0 left on disk.
//!
//! `tests/fixtures/format-1/README.md` describes them. Their tests must outlast changes to the
//! engine, so they assert only what a user can see.

use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::{Env, Output, PRD, tests_dir};

/// The directory in which the archives were made. Journals hold absolute paths, so each archive is
/// unpacked there again.
const BASE: &str = "/tmp/ralph-format-1";

/// The ids of the stories in each archived build.
pub const STORIES: [&str; 4] = ["A", "B", "C", "D"];

/// The stand-in after the upgrade. It appends, so a file shows who has worked on it: the release's
/// stand-in wrote `whole` in an attempt that finished, and `half` in one that was cut short.
const APPENDS: &str = r#"story) echo rest >>"$RALPH_STORY.txt" ;;
development) echo rest >>hello.txt ;;
loop) echo rest >>hello.txt; echo RALPH_COMPLETE ;;"#;

/// A file that git ignores. It gets into the user's checkout only if the agent works there.
pub const IGNORED: &str = "agent.log";

/// An unpacked archive, which is removed when this is dropped.
pub struct Fixture {
    /// The environment whose root is the unpacked archive.
    pub env: Env,
    /// The lock that keeps other tests from the path. It comes last, so that it is dropped last.
    _lock: File,
}

impl Deref for Fixture {
    type Target = Env;

    fn deref(&self) -> &Env {
        &self.env
    }
}

impl Fixture {
    /// Unpacks the archive of this name, and sets the stand-in up.
    pub fn unpack(name: &str) -> Self {
        let lock = lock(name);
        let root = Path::new(BASE).join(name);
        // A test process that was killed leaves its directory behind.
        if root.exists() {
            fs::remove_dir_all(&root).unwrap();
        }
        let directory = tempfile::Builder::new()
            .prefix(name)
            .rand_bytes(0)
            .tempdir_in(BASE)
            .unwrap();
        let env = Env::empty_in(directory);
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
    pub fn assert_opens(&self, status: &str, attempts: usize) {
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

    /// Runs `ralph resume`, with the assertions of [`Self::resume_with`].
    #[track_caller]
    pub fn resume(&self, branch: &str) {
        self.resume_with(["resume"], branch);
    }

    /// Resumes the run, which must succeed under the same id and keep the commits that it has made.
    #[track_caller]
    pub fn resume_with<const N: usize>(&self, args: [&str; N], branch: &str) {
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

    /// Resumes a run that began in the user's checkout, and asserts that its agent still works
    /// there.
    #[track_caller]
    pub fn resume_in_place(&self) {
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
    pub fn assert_stories_landed(&self, branch: &str, contents: [&str; 4]) {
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
    pub fn assert_pipeline_finished(&self, branch: &str) {
        assert_eq!(self.lines_on(branch, "hello.txt"), "half rest");
        assert_eq!(self.commits_on(branch).len(), 1);
        assert_eq!(self.attempts("planning"), 0);
        assert_eq!(self.attempts("development"), 1);
    }

    /// Asserts that the receipt lists exactly the branch's commits.
    #[track_caller]
    pub fn assert_receipt_has_commits_of(&self, branch: &str) {
        assert_eq!(
            field_of_each(&self.receipt()["commits"], "id"),
            self.commits_on(branch)
        );
    }

    /// Asserts that the user's edit and new file are still there, and in no commit of the branch.
    #[track_caller]
    pub fn assert_users_work_is_intact(&self, branch: &str) {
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
    pub fn assert_checkout_is_as_at_start(&self) {
        assert_eq!(self.sh("git branch --show-current"), "main");
        assert_eq!(self.subjects(), "start");
        assert_eq!(self.status(), " M notes.txt\n?? draft.txt");
        self.assert_users_work_is_intact("main");
    }

    /// Undoes the run, which must take all its commits off the branch.
    #[track_caller]
    pub fn undo(&self, branch: &str) {
        self.ralph(["undo", "--yes"]).exits(0);
        assert_eq!(self.sh(&format!("git log --format=%s {branch}")), "start");
        self.assert_checkout_is_as_at_start();
    }

    /// The ids of the branch's commits, oldest first, without the project's first.
    pub fn commits_on(&self, branch: &str) -> Vec<String> {
        let ids = self.sh(&format!("git rev-list --reverse --min-parents=1 {branch}"));
        ids.lines().map(str::to_owned).collect()
    }

    /// The lines of a committed file, joined by spaces.
    pub fn lines_on(&self, branch: &str, path: &str) -> String {
        self.sh(&format!("git show {branch}:{path}"))
            .replace('\n', " ")
    }

    /// The stories that the stand-in has been given since the upgrade, sorted, such as "BCD".
    pub fn stories_attempted(&self) -> String {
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
    super::deadline::within("the lock on an archive", move || {
        file.lock().map(|()| file).unwrap()
    })
}

/// Returns one string field of each object in a JSON array.
pub fn field_of_each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it[field].as_str().unwrap())
        .collect()
}
