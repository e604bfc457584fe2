//! A user's project in a temporary directory, and a run that is driven step by step.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use ralph_model::checkout::{
    CommitDelivery, CommitRequest, Commits, Destination, Isolation, OpenAttempt, PatchDelivery,
    Proposal, Reconciled, Snapshots,
};
use ralph_model::{
    BacklogFileSpec, BacklogOrigin, BacklogSpec, Check, CommitId, Committer, Diagnostic, Halt,
    Identity, PluginUse, Repeat, SandboxMode, SandboxSettings, SnapshotId, WorkSourceSpec,
    Workflow,
};
use ralph_process::{Command, Interrupt, Output, Sandbox};
use ralph_workspace::{Copies, CopySettings, Deliveries, Repository, UserBranch, Workspace};
use tempfile::TempDir;

/// The longest that a script or a hook may take.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
pub(crate) const BACKLOG: &str = "backlog";

/// A script that writes a new file.
pub(crate) const GREET: &str = "echo hello >hello.txt";
/// A script that changes a line near the top of a committed file.
pub(crate) const EDIT: &str = "edit notes.txt 's/^line 2$/by the agent/'";
/// A script by which the user commits a file of their own.
pub(crate) const COMMIT: &str = "echo mine >mine.txt; git add mine.txt; git commit -qm mine";

/// The shell functions that every script has.
const FUNCTIONS: &str = r#"
    edit() { sed "$2" "$1" >"$OUTSIDE/edited" && cat "$OUTSIDE/edited" >"$1"; }
    commit_all() { git add -A; git commit -qm "$1"; }
    hook() { mkdir -p .git/hooks; printf '#!/bin/sh\n%s\n' "$2" >.git/hooks/$1
        chmod +x .git/hooks/$1; }
"#;

/// The user's checkout, with one commit of `PROMPT.md` and of twelve lines in `notes.txt`.
pub(crate) struct Project {
    _temp: TempDir,
    /// The directory around the checkout and Ralph's home. Scripts know it as `$OUTSIDE`.
    pub outside: PathBuf,
    /// The directory in which the user starts runs.
    pub directory: PathBuf,
    /// The workflow of the next run. At first it commits, and has no checks.
    pub workflow: Workflow,
    /// The branch for a run that keeps apart from the user's checkout, as with `--worktree`.
    pub apart_on: Option<&'static str>,
    sandbox: Sandbox,
    runs: Cell<u32>,
}

impl Project {
    /// Creates the project, and runs `setup` in it as the user.
    pub(crate) fn new(setup: &str) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let outside = temp.path().canonicalize().unwrap();
        let directory = outside.join("project");
        let home = outside.join("home");
        fs::create_dir(&directory).unwrap();
        fs::create_dir(&home).unwrap();
        fs::write(directory.join("PROMPT.md"), "Write hello.txt.\n").unwrap();
        let notes: String = (1..=12).map(|line| format!("line {line}\n")).collect();
        fs::write(directory.join("notes.txt"), notes).unwrap();
        let settings = SandboxSettings {
            mode: SandboxMode::Off,
            ..SandboxSettings::default()
        };
        let interrupt = Interrupt::new().unwrap();
        let project = Self {
            _temp: temp,
            sandbox: Sandbox::new(&settings, &home, &directory, interrupt).unwrap(),
            outside,
            directory,
            workflow: Workflow::default(),
            apart_on: None,
            runs: Cell::new(0),
        };
        project.sh(&format!(
            "git init -q --template=; commit_all start\n{setup}"
        ));
        project
    }

    /// Gives the workflow a check with this shell line. Only [`Run::check`] runs one.
    pub(crate) fn with_check(mut self, command: &str) -> Self {
        self.workflow.checks.push(Check {
            name: "check".to_owned(),
            command: command.to_owned(),
            timeout_ms: 0,
            advisory: false,
            retries: 0,
            at_finish: false,
            held_out: None,
        });
        self
    }

    /// Hides a path of the project from agents.
    pub(crate) fn hiding(mut self, path: &str) -> Self {
        self.sandbox = self.sandbox.hiding([self.directory.join(path)]);
        self
    }

    /// Has runs deliver their work as uncommitted changes.
    pub(crate) fn without_commits(mut self) -> Self {
        self.workflow.committer = Committer::Nobody;
        self
    }

    /// Makes the file [`BACKLOG`] the workflow's backlog.
    pub(crate) fn with_backlog(mut self) -> Self {
        self.workflow.repeat = Some(Repeat {
            counter: "iteration".to_owned(),
            cap_is_goal: false,
            pause_ms: 0,
            max_idle_iterations: 0,
            max_same_failures: 0,
            last_terminal: None,
            backlog: Some(BacklogSpec {
                origin: BacklogOrigin::File(BacklogFileSpec::new("", self.directory.join(BACKLOG))),
                eligibility: Default::default(),
                max_failures: 1,
                jobs: 1,
                rejected_dir: "rejected".into(),
                tries_new_tests: false,
                race: None,
            }),
        });
        self
    }

    /// Makes the directory [`BACKLOG`] the folder of the workflow's work source.
    pub(crate) fn with_source(self) -> Self {
        let mut project = self.with_backlog();
        project.workflow.backlog_mut().unwrap().origin = BacklogOrigin::Source(WorkSourceSpec {
            source: PluginUse::default(),
            folder: Some(BACKLOG.into()),
            documents: Vec::new(),
        });
        project
    }

    /// Runs a script in the user's checkout, and returns its output without the last line break.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.sh_in(&self.directory, script)
    }

    #[track_caller]
    fn sh_in(&self, directory: &Path, script: &str) -> String {
        let output = self.output_in(directory, script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.succeeded(), "`{script}` failed: {stderr}");
        String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()
    }

    fn output_in(&self, directory: &Path, script: &str) -> Output {
        self.await_clock_tick();
        let command = Command::new("sh", directory)
            .args(["-ec", &format!("{FUNCTIONS}{script}")])
            .env("OUTSIDE", &self.outside)
            .time_limit(DEADLINE)
            .plumbing(true);
        self.sandbox.output(&command).unwrap()
    }

    /// Waits until the file system's clock, which moves in steps, has passed the present time. A
    /// real agent takes longer than that to start.
    fn await_clock_tick(&self) {
        let now = SystemTime::now();
        let file = self.outside.join("clock");
        while fs::write(&file, "\n")
            .and_then(|()| file.metadata()?.modified())
            .unwrap()
            <= now
        {
            assert!(now.elapsed().unwrap() < DEADLINE);
            std::thread::yield_now();
        }
    }

    pub(crate) fn subjects(&self) -> String {
        self.sh("git log --format=%s")
    }

    pub(crate) fn status(&self) -> String {
        self.sh("git status --porcelain --untracked-files=all")
    }

    /// Returns the files in the user's latest commit, a line each.
    pub(crate) fn committed(&self) -> String {
        self.sh("git show --format= --name-only")
    }

    pub(crate) fn repository(&self) -> Option<Repository> {
        let mut repository = Repository::discover(&self.directory, &self.sandbox).unwrap()?;
        repository.note_filters().unwrap();
        Some(repository)
    }

    /// Starts a run in a copy.
    #[track_caller]
    pub(crate) fn start(&self) -> Run<'_> {
        self.open(self.new_run_dir(), false, None).unwrap()
    }

    /// Starts a run in the user's own checkout.
    #[track_caller]
    pub(crate) fn start_in_place(&self) -> Run<'_> {
        self.open(self.new_run_dir(), true, None).unwrap()
    }

    pub(crate) fn new_run_dir(&self) -> PathBuf {
        self.runs.set(self.runs.get() + 1);
        let directory = self.outside.join(format!("home/runs/{}", self.runs.get()));
        fs::create_dir_all(&directory).unwrap();
        directory
    }

    /// Opens a run's checkout, as a new one or at a snapshot.
    pub(crate) fn open(
        &self,
        directory: PathBuf,
        is_in_place: bool,
        snapshot: Option<&SnapshotId>,
    ) -> Result<Run<'_>, Diagnostic> {
        let user = self.repository();
        let checked_out = user.as_ref().and_then(|it| it.branch().unwrap());
        let branch = self.apart_on.map(String::from).or(checked_out);
        let mut copies = None;
        let tree = if is_in_place {
            let repository = user.clone().unwrap();
            Workspace::open_in_place(repository, &directory, &self.workflow, snapshot, true)?
        } else {
            let settings = CopySettings {
                home: &self.outside.join("home"),
                run_dir: &directory,
                workflow: &self.workflow,
                user: user.clone(),
                project: &self.directory,
                sandbox: &self.sandbox,
                identity: &Identity::default(),
                branch: branch.clone(),
                is_apart: self.apart_on.is_some(),
            };
            copies.insert(Copies::new(settings)?).open_lead(snapshot)?
        };
        let id = directory.file_name().unwrap().to_str().unwrap();
        let backlog = self.workflow.backlog_file().map(|it| it.path.as_path());
        Ok(Run {
            project: self,
            tree,
            branch: UserBranch::new(user, branch, id, backlog),
            copies,
            directory,
            deliveries: Deliveries::default(),
            attempts: 0,
        })
    }
}

/// A run, whose methods each take the steps that the engine would.
pub(crate) struct Run<'a> {
    project: &'a Project,
    pub tree: Workspace,
    pub branch: UserBranch,
    pub copies: Option<Arc<Copies>>,
    /// The run's directory, whose name is its id.
    pub directory: PathBuf,
    pub deliveries: Deliveries,
    attempts: u32,
}

impl Run<'_> {
    /// Runs a script in the run's checkout, unknown to the run.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.project.sh_in(self.tree.project(), script)
    }

    /// Runs a script as an agent, and returns the remarks for a reviewer, a line each.
    #[track_caller]
    pub(crate) fn attempt(&mut self, script: &str) -> String {
        self.try_attempt(script, true).unwrap().remarks.join("\n")
    }

    /// Runs a script as an agent. The attempt's label is `attempt-NUMBER`.
    #[track_caller]
    pub(crate) fn try_attempt(&mut self, script: &str, may_edit: bool) -> Result<Reconciled, Halt> {
        let attempt = OpenAttempt {
            snapshot_before: self.tree.snapshot()?,
            started_at: Timestamp::now(),
            may_edit,
        };
        self.sh(script);
        self.attempts += 1;
        self.tree
            .reconcile(&format!("attempt-{}", self.attempts), &attempt)
    }

    /// Runs the workflow's check, and returns whether it passes.
    pub(crate) fn check(&mut self) -> bool {
        let before = self.tree.snapshot().unwrap();
        let passes = self.check_passes();
        self.tree.mark_check_output(&before).unwrap();
        passes
    }

    /// Runs the workflow's check unknown to the run, as in a trial.
    pub(crate) fn check_passes(&self) -> bool {
        let command = &self.project.workflow.checks[0].command;
        self.project
            .output_in(self.tree.project(), command)
            .succeeded()
    }

    pub(crate) fn propose(&mut self, message: &str) -> Result<Proposal, Halt> {
        self.tree.propose_commit(&CommitRequest {
            label: "commit",
            message,
            story: None,
            allow_empty: false,
            time_limit: DEADLINE,
        })
    }

    /// Commits the work with the subject `work`, and accepts it. Returns the run's tip.
    #[track_caller]
    pub(crate) fn commit(&mut self) -> CommitId {
        let proposal = self.propose("work").unwrap();
        let is_refused = !matches!(proposal, Proposal::Made | Proposal::NothingToCommit);
        assert!(!is_refused, "{proposal:?}");
        self.accept()
    }

    #[track_caller]
    pub(crate) fn accept(&mut self) -> CommitId {
        for commit in self.tree.accept_commits().unwrap() {
            self.deliveries.commits.push((commit.id, true));
        }
        self.tree.head().unwrap()
    }

    /// Takes in the user's commits, commits the work, and tries to deliver it.
    #[track_caller]
    pub(crate) fn try_to_land(&mut self) -> CommitDelivery {
        if !self.tree.is_in_place()
            && let Some(tip) = self.branch.tip().unwrap()
            && self.tree.accepted_commit().as_ref() != Some(&tip)
        {
            self.tree.try_rebase(&tip).unwrap();
        }
        let commit = self.commit();
        self.branch.deliver(&commit).unwrap()
    }

    #[track_caller]
    pub(crate) fn land(&mut self) {
        assert_eq!(self.try_to_land(), CommitDelivery::Delivered);
    }

    /// Asserts that the work cannot be delivered, and leaves it on the run's own branch. Returns
    /// the reason.
    #[track_caller]
    pub(crate) fn wait(&mut self) -> String {
        let CommitDelivery::Obstructed(reason) = self.try_to_land() else {
            panic!("nothing was in the way");
        };
        let tip = self.tree.head().unwrap();
        assert_eq!(self.branch.keep_branch(None, &tip).unwrap(), "ralph/1");
        reason
    }

    /// Applies the uncommitted work to the user's files.
    pub(crate) fn deliver_changes(&mut self) -> PatchDelivery {
        let delivery = self.tree.deliver_changes().unwrap();
        if let PatchDelivery::Delivered { patch, .. } = &delivery {
            self.deliveries.patches.push(patch.clone());
        }
        delivery
    }

    /// Takes in what the user has done.
    pub(crate) fn follow_user(&mut self, since: &SnapshotId) {
        assert!(self.tree.is_behind_user().unwrap());
        self.tree.follow_user(since).unwrap();
    }

    /// Returns a file on a shelf, by a pattern such as `attempt-1/notes.txt`.
    #[track_caller]
    pub(crate) fn shelved(&self, pattern: &str) -> String {
        self.project
            .sh_in(&self.directory, &format!("cat shelves/{pattern}"))
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}
