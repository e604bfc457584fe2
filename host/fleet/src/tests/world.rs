//! A forge, a remote and the instances that work on them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use ralph_config::IssueSettings;
use ralph_model::forge::{
    CiJob, CiState, Forge, IssueNumber, Mergeability, Request, RequestNumber, ReviewDecision, Topic,
};
use ralph_model::{CommitId, Diagnostic, Usage};
use ralph_testkit::{ForgeState, MemoryForge};
use ralph_util::lock;
use ralph_workspace::{Pushed, RemoteNote};
use tempfile::TempDir;

use crate::claim::Note;
use crate::error::{Error, Result};
use crate::git::{Git, Side};
use crate::{Coordinator, Ending, Outcome, Permit, Piece, Reply, Standing, Step, Wait, Work};

pub(super) const ISSUE_NUMBER: IssueNumber = IssueNumber(1);
pub(super) const ISSUE: Topic = Topic::Issue(ISSUE_NUMBER);
pub(super) const NUMBER: RequestNumber = RequestNumber(2);
pub(super) const REQUEST: Topic = Topic::Request(NUMBER);
pub(super) const BRANCH: &str = "ralph/issue-1";
pub(super) const BY_LABEL: Permit = Permit {
    is_named: false,
    may_work: true,
};
pub(super) const BY_NAME: Permit = Permit {
    is_named: true,
    may_work: true,
};

/// A remote. A commit's id is that of its parent, a slash and a name.
#[derive(Default)]
pub(super) struct Remote {
    pub branches: BTreeMap<String, CommitId>,
    pub notes: BTreeMap<String, RemoteNote>,
    pub has_conflict: bool,
    pub calls: usize,
    /// The call that fails, and whether it takes effect first.
    pub fault: Option<(usize, bool)>,
    /// Whether calls fail, as they do for a process that has been killed.
    pub is_down: bool,
}

#[derive(Default)]
struct MemoryGit(Mutex<Remote>);

impl MemoryGit {
    fn call<T>(&self, act: impl FnOnce(&mut Remote) -> T) -> Result<T> {
        let mut remote = lock(&self.0);
        remote.calls += 1;
        let calls = remote.calls;
        let error = Error::Git(Diagnostic::without_hint("down"));
        match remote.fault.filter(|(at, _)| *at == calls) {
            _ if remote.is_down => Err(error),
            Some((_, takes_effect)) => {
                takes_effect.then(|| act(&mut remote));
                remote.is_down = true;
                Err(error)
            }
            None => Ok(act(&mut remote)),
        }
    }
}

impl Git for MemoryGit {
    fn fetch(&self, _: Side, branch: &str) -> Result<Option<CommitId>> {
        self.call(|remote| remote.branches.get(branch).cloned())
    }

    fn conflicts(&self, _: &CommitId, _: &CommitId) -> Result<bool> {
        self.call(|remote| remote.has_conflict)
    }

    fn push(&self, commit: &CommitId, branch: &str, expected: Option<&CommitId>) -> Result<Pushed> {
        self.call(|remote| match remote.branches.get(branch) {
            Some(tip) if tip.starts_with(commit.as_str()) => Pushed::Done,
            tip if tip != expected => Pushed::BranchMoved,
            _ => {
                remote.branches.insert(branch.to_owned(), commit.clone());
                remote.has_conflict &= !commit.contains("MergeBase");
                Pushed::Done
            }
        })
    }

    fn read_note(&self, reference: &str) -> Result<Option<RemoteNote>> {
        self.call(|remote| remote.notes.get(reference).cloned())
    }

    fn write_note(
        &self,
        reference: &str,
        expected: Option<&CommitId>,
        text: &str,
        _: Option<&CommitId>,
    ) -> Result<Option<CommitId>> {
        self.call(|remote| {
            let is_as_expected = remote.notes.get(reference).map(|it| &it.version) == expected;
            let version = is_as_expected.then(|| CommitId::new(remote.calls.to_string()))?;
            let note = RemoteNote {
                version: version.clone(),
                text: text.to_owned(),
            };
            remote.notes.insert(reference.to_owned(), note);
            Some(version)
        })
    }

    fn delete_note(&self, reference: &str, expected: &CommitId) -> Result<bool> {
        self.call(|remote| {
            let is_as_expected =
                remote.notes.get(reference).map(|it| &it.version) == Some(expected);
            is_as_expected && remote.notes.remove(reference).is_some()
        })
    }

    fn delete_local_branch(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

/// A repository in which a stranger has opened an issue.
pub(super) struct World {
    pub forge: Arc<MemoryForge>,
    git: Arc<MemoryGit>,
    pub settings: IssueSettings,
    homes: TempDir,
    /// The home of the instance that acts.
    pub machine: &'static str,
}

impl World {
    pub(super) fn unlabelled() -> Self {
        let git = Arc::new(MemoryGit::default());
        lock(&git.0).branches.insert("main".into(), "main".into());
        let forge = MemoryForge::new("owner/app");
        let remote = Arc::clone(&git);
        let tips = move |branch: &str| lock(&remote.0).branches.get(branch).cloned();
        forge.state().tips = Some(Box::new(tips));
        forge.state().open_issue("stranger", "Greet", "Say hello.");
        // Plans are synced to disk, and there are thousands of them.
        let homes = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
        Self {
            forge,
            git,
            settings: IssueSettings::default(),
            homes: homes.unwrap(),
            machine: "one",
        }
    }

    pub(super) fn labelled() -> Self {
        let world = Self::unlabelled();
        world.forge().label("owner", ISSUE_NUMBER, "ralph");
        world
    }

    /// Makes a world whose issue has a verified request, on which CI has passed.
    pub(super) fn with_request() -> Self {
        let world = Self::labelled();
        world.round(ISSUE, committed);
        world.report(CiState::Passed);
        world
    }

    pub(super) fn forge(&self) -> MutexGuard<'_, ForgeState> {
        self.forge.state()
    }

    pub(super) fn remote(&self) -> MutexGuard<'_, Remote> {
        lock(&self.git.0)
    }

    /// Starts an instance, which knows only what its home has.
    pub(super) fn instance(&self) -> Coordinator {
        let home = self.homes.path().join(self.machine);
        let forge: Arc<dyn Forge> = self.forge.clone();
        let forges = [Arc::clone(&forge), forge];
        let settings = self.settings.clone();
        Coordinator::with_ports(&home, "key".into(), forges, self.git.clone(), settings).unwrap()
    }

    #[track_caller]
    pub(super) fn work(&self, topic: Topic, permit: Permit) -> Work {
        match self.instance().step(topic, permit).unwrap() {
            Step::Work(work) => *work,
            Step::Rest(standing) => panic!("no work is due: {standing:?}"),
        }
    }

    #[track_caller]
    pub(super) fn standing_by(&self, topic: Topic, permit: Permit) -> Standing {
        match self.instance().step(topic, permit).unwrap() {
            Step::Work(work) => panic!("work is due: {:?}", work.piece()),
            Step::Rest(standing) => standing,
        }
    }

    #[track_caller]
    pub(super) fn standing(&self, topic: Topic) -> Standing {
        self.standing_by(topic, BY_LABEL)
    }

    #[track_caller]
    pub(super) fn waits_for(&self, topic: Topic) -> Wait {
        match self.standing(topic) {
            Standing::Waiting { wait, .. } => wait,
            other => panic!("it does not wait: {other:?}"),
        }
    }

    /// Asserts that a topic needs a person, for a reason with these words.
    #[track_caller]
    pub(super) fn needs_person(&self, topic: Topic, words: &str) {
        let standing = self.standing_by(topic, BY_NAME);
        let is_so = matches!(&standing, Standing::NeedsPerson { reason } if reason.contains(words));
        assert!(is_so, "{standing:?}");
    }

    /// Takes the piece that is due, applies the outcome that `agent` gives it, and returns it.
    #[track_caller]
    pub(super) fn round(&self, topic: Topic, agent: impl FnOnce(&Piece) -> Outcome) -> Piece {
        let work = self.work(topic, BY_NAME);
        let piece = work.piece().clone();
        self.instance().apply(work, &agent(&piece)).unwrap();
        piece
    }

    pub(super) fn request(&self) -> Request {
        self.forge().requests[&NUMBER].clone()
    }

    pub(super) fn change_request(&self, change: impl FnOnce(&mut Request)) {
        change(self.forge().requests.get_mut(&NUMBER).unwrap());
    }

    pub(super) fn head(&self) -> CommitId {
        self.remote().branches[BRANCH].clone()
    }

    /// Has a person push to the request's branch.
    pub(super) fn push(&self) -> CommitId {
        let commit = CommitId::new(format!("{}/person", self.head()));
        self.remote().branches.insert(BRANCH.into(), commit.clone());
        commit
    }

    /// Has CI report on the request's head.
    pub(super) fn report(&self, state: CiState) {
        let job = CiJob {
            name: "test".to_owned(),
            state,
            log: Some(format!("{}error: no greeting\n", "noise\n".repeat(50))),
            ..CiJob::default()
        };
        let head = self.head();
        self.forge().jobs.insert(head, vec![job]);
    }

    pub(super) fn review(&self, author: &str, decision: ReviewDecision) {
        self.forge().review(author, NUMBER, decision, "");
    }

    /// Has the base move into a conflict.
    pub(super) fn conflict(&self) {
        self.remote().has_conflict = true;
        self.remote()
            .branches
            .insert("main".into(), "main/2".into());
        self.change_request(|request| request.mergeability = Mergeability::Conflict);
    }

    /// Lets the time of every claim pass.
    pub(super) fn expire_claims(&self) {
        for stored in self.remote().notes.values_mut() {
            let mut note: Note = serde_json::from_str(&stored.text).unwrap();
            note.until = Timestamp::UNIX_EPOCH;
            stored.text = serde_json::to_string(&note).unwrap();
        }
    }

    /// Returns the comments of our account on a topic.
    pub(super) fn posted(&self, topic: Topic) -> Vec<String> {
        let comments = self.forge().comments.get(&topic).cloned();
        let ours = comments
            .into_iter()
            .flatten()
            .filter(|it| it.author == "bot");
        ours.map(|comment| comment.body).collect()
    }
}

/// Returns an outcome that has cost a dollar.
pub(super) fn ended(piece: &Piece, ending: Ending) -> Outcome {
    let reply = |to, text: &str| Reply {
        to,
        text: text.to_owned(),
    };
    Outcome {
        ending,
        receipt: "The receipt".to_owned(),
        usage: Usage {
            cost_usd: Some(1.0),
            ..Usage::default()
        },
        replies: vec![reply(None, "To all"), reply(Some(2), "To the second")],
        ..Outcome::failed(piece, "")
    }
}

fn with_commit(piece: &Piece, verified: bool) -> Outcome {
    let commit = format!("{}/{:?}", piece.start, piece.task.kind()).into();
    ended(piece, Ending::Committed { commit, verified })
}

pub(super) fn committed(piece: &Piece) -> Outcome {
    with_commit(piece, true)
}

pub(super) fn unverified(piece: &Piece) -> Outcome {
    with_commit(piece, false)
}

pub(super) fn asking(piece: &Piece) -> Outcome {
    let question = "Which language?".to_owned();
    ended(piece, Ending::Asked { question })
}

pub(super) fn unchanged(piece: &Piece) -> Outcome {
    ended(piece, Ending::Unchanged)
}

/// Returns what a piece's agent is told.
pub(super) fn prompt(piece: &Piece) -> String {
    crate::story::story(piece, None).description
}
