//! Steps and the applying of outcomes: the half that holds the token, and runs no agent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use fs_err as fs;
use ralph_app::forge::Connection;
use ralph_config::IssueSettings;
use ralph_model::forge::{
    Forge, ForgeError, Head, IssueNumber, RepoName, Request, RequestNumber, RequestState, Topic,
    UserName,
};
use ralph_model::text::list;
use ralph_model::{CommitId, Diagnostic};
use ralph_util::lock;
use ralph_workspace::Repository;
use tracing::debug;

use crate::claim::{Claim, has_publication};
use crate::decide::Decision;
use crate::error::Result;
use crate::git::{Git, LazyClone};
use crate::marker::Marker;
use crate::piece::{Ending, Outcome, PieceId, TaskKind};
use crate::publication::Publication;
use crate::state::{TopicFiles, instance_name, piece_branch, piece_dir, unless_missing};
use crate::step::{Permit, Standing, Step, Wait};
use crate::work::{Plan, Work};

/// Coordinates the work on one repository's issues and requests.
pub struct Coordinator {
    /// The repository that has the issues and the requests.
    pub(crate) forge: Arc<dyn Forge>,
    /// The repository that is pushed to.
    pub(crate) head_forge: Arc<dyn Forge>,
    pub(crate) git: Arc<dyn Git>,
    pub(crate) settings: IssueSettings,
    /// The host and the name of the repository.
    pub(crate) key: String,
    pub(crate) files: TopicFiles,
    home: PathBuf,
    instance: String,
    user: OnceLock<UserName>,
    /// The warnings so far, each with whether it has been taken.
    warnings: Mutex<BTreeMap<String, bool>>,
}

impl Coordinator {
    /// Makes a coordinator, and sends nothing yet. `base` has the issues and the requests, and
    /// `head` is pushed to. `clone` opens or makes a clone, when git is first needed.
    pub fn new(
        home: &Path,
        base: Connection,
        head: Connection,
        settings: IssueSettings,
        clone: impl Fn() -> Result<Repository, Diagnostic> + Send + Sync + 'static,
    ) -> Result<Self> {
        let git = Arc::new(LazyClone {
            open: Box::new(clone),
            opened: Mutex::default(),
            base: base.clone(),
            head: head.clone(),
        });
        let key = format!("{}/{}", base.host, base.name).to_lowercase();
        Self::with_ports(home, key, [base.forge, head.forge], git, settings)
    }

    pub(crate) fn with_ports(
        home: &Path,
        key: String,
        [forge, head_forge]: [Arc<dyn Forge>; 2],
        git: Arc<dyn Git>,
        settings: IssueSettings,
    ) -> Result<Self> {
        Ok(Self {
            forge,
            head_forge,
            git,
            settings,
            files: TopicFiles::new(home, &key),
            key,
            home: home.to_owned(),
            instance: instance_name(home)?,
            user: OnceLock::new(),
            warnings: Mutex::default(),
        })
    }

    /// Names this instance in claims, in place of the id that its home has. An instance takes its
    /// own claims back at once, so no two with different homes may have one name at the same time.
    #[must_use]
    pub fn named(mut self, instance: &str) -> Self {
        instance.clone_into(&mut self.instance);
        self
    }

    /// Reads the forge, and does what a topic needs now, short of running an agent.
    pub fn step(&self, topic: Topic, permit: Permit) -> Result<Step> {
        let decision = self.decide(topic, permit)?;
        let needs_claim = match &decision {
            Decision::Notice(_) => true,
            Decision::Work(_) => permit.may_work,
            Decision::Unrecorded(_) => has_publication(&*self.git, topic)?,
            Decision::Rest(_) | Decision::Merge(..) => false,
        };
        if !needs_claim {
            return self.carry_out(topic, decision).map(Step::Rest);
        }
        let Some(claim) = self.claim(topic)? else {
            return Ok(Step::Rest(claimed_elsewhere()));
        };
        if let Some(publication) = claim.publication() {
            self.publish(topic, publication)?;
            claim.set_publication(None);
        }
        // The claim's last holder may have done what was due.
        match self.decide(topic, permit)? {
            Decision::Work(need) if permit.may_work => {
                let plan = self.settle(self.plan(*need)?)?;
                Ok(Step::Work(Box::new(Work::new(plan, claim)?)))
            }
            Decision::Notice(notice) => {
                self.post(topic, &Marker::Notice(notice.key), &notice.text)?;
                Ok(Step::Rest(Standing::needs_person(notice.text)))
            }
            other => {
                drop(claim);
                self.carry_out(topic, other).map(Step::Rest)
            }
        }
    }

    /// Publishes an outcome, whose commit must be in the clone. After an error, the next step
    /// finishes the job, or returns the same piece.
    pub fn apply(&self, work: Work, outcome: &Outcome) -> Result<Standing> {
        let piece = work.piece();
        let topic = piece.topic;
        if outcome.piece != piece.id {
            let message = format!("the outcome is of `{}`, not `{}`", outcome.piece, piece.id);
            return Err(Diagnostic::without_hint(message).into());
        }
        let is_draft = match topic {
            Topic::Request(number) => self.forge.request(number)?.is_draft,
            Topic::Issue(_) => false,
        };
        let publication = Publication::new(&work.plan, outcome, is_draft);
        let recorded = publication
            .has_several_writes()
            .then(|| publication.clone());
        work.claim.set_publication(recorded);
        if !work.claim.renew()? {
            return Ok(claimed_elsewhere());
        }
        let standing = self.publish(topic, publication)?;
        work.claim.set_publication(None);
        if outcome.ending == Ending::OverBudget {
            return Ok(standing);
        }
        self.forget(&piece.id);
        // An issue's plan has its text as it was labelled, which the next piece may need.
        if matches!(topic, Topic::Request(_)) || has_ended(&standing) {
            self.files.remove_plan(topic)?;
        }
        Ok(standing)
    }

    /// Whether a piece is still worth finishing: its claim is held, and its topic is open.
    pub fn is_wanted(&self, work: &Work) -> Result<bool> {
        let piece = work.piece();
        if let Topic::Request(number) = piece.topic
            && self.forge.request(number)?.state != RequestState::Open
        {
            return Ok(false);
        }
        Ok(!work.claim.is_lost() && piece.issue.map_or(Ok(true), |it| self.is_open(it))?)
    }

    /// Returns the issue for which our account has opened a request, if it has.
    pub fn issue_of(&self, request: &Request) -> Result<Option<IssueNumber>> {
        Ok(match self.own_marker(&request.author, &request.body)? {
            Some(Marker::Round(round)) => round.issue,
            _ => None,
        })
    }

    /// Returns the request that a user means who names none: the open one from `branch`, or else
    /// the only open one that was made for an issue.
    pub fn usual_request(&self, branch: Option<&str>) -> Result<RequestNumber> {
        let default_branch = self.forge.repository()?.default_branch;
        if let Some(branch) = branch.filter(|it| *it != default_branch) {
            let head = Head {
                repository: self.head_name()?,
                branch: branch.to_owned(),
            };
            let found = self.forge.find_request(&head, &default_branch)?;
            if let Some(request) = found.filter(|it| it.state == RequestState::Open) {
                return Ok(request.number);
            }
        }
        let mut ours = Vec::new();
        for request in self.forge.open_requests()?.items {
            ours.extend(self.issue_of(&request)?.map(|_| request.number));
        }
        let message = match &ours[..] {
            [only] => return Ok(*only),
            [] => "no pull request is open from this branch, or from `ralph issue`".to_owned(),
            several => {
                let numbers = list(several.iter().map(ToString::to_string));
                format!("`ralph issue` has several pull requests open: {numbers}")
            }
        };
        Err(Diagnostic::new(message, "Name one, as in `ralph follow 12`.").into())
    }

    /// Returns the warnings that steps have had since the last call. None is returned twice.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = lock(&self.warnings);
        let take = |(text, is_taken): (&String, &mut bool)| {
            (!std::mem::replace(is_taken, true)).then(|| text.clone())
        };
        warnings.iter_mut().filter_map(take).collect()
    }

    pub(crate) fn warn(&self, text: String) {
        debug!(text, "a step has a warning");
        lock(&self.warnings).entry(text).or_default();
    }

    /// Does what a decision asks, as far as that needs no claim.
    fn carry_out(&self, topic: Topic, decision: Decision) -> Result<Standing> {
        let standing = match decision {
            Decision::Rest(standing) | Decision::Unrecorded(standing) => standing,
            Decision::Notice(notice) => Standing::needs_person(notice.text),
            Decision::Work(_) => Standing::waiting(Wait::Capacity, "it waits for its turn"),
            Decision::Merge(number, head) => self.merge(number, &head)?,
        };
        debug!(?topic, ?standing, "took a step");
        if has_ended(&standing)
            && let Err(error) = self.tidy(topic)
        {
            debug!(%error, "cannot tidy up yet");
        }
        Ok(standing)
    }

    /// Merges a request. That needs no claim, since the forge does it once, and only for `head`.
    fn merge(&self, number: RequestNumber, head: &CommitId) -> Result<Standing> {
        match self.forge.merge(number, head, self.settings.merge_method) {
            Ok(()) => Ok(Standing::Merged),
            Err(ForgeError::Refused(why)) => {
                let reason = format!("the forge has refused the merge: {why}");
                Ok(Standing::waiting(Wait::Forge, reason))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn claim(&self, topic: Topic) -> Result<Option<Claim>> {
        match self.files.lock(topic)? {
            Some(lock) => Claim::take(&self.git, topic, &self.instance, lock),
            None => Ok(None),
        }
    }

    /// Returns the plan to carry out. A piece that has begun stays as it was, so that it can resume
    /// although the base has moved or more comments have come.
    fn settle(&self, mut plan: Plan) -> Result<Plan> {
        match self.files.plan(plan.piece.topic) {
            Some(mut begun) if begun.piece.id == plan.piece.id => {
                begun.piece.max_cost = plan.piece.max_cost;
                if plan.piece.task.kind() == TaskKind::Build {
                    // The label may have been given anew.
                    begun.piece.task = plan.piece.task;
                }
                plan = begun;
            }
            Some(outdated) => self.forget(&outdated.piece.id),
            None => {}
        }
        self.files.save_plan(&plan)?;
        Ok(plan)
    }

    /// Removes what a crash has left of the work on a topic that has ended.
    fn tidy(&self, topic: Topic) -> Result<()> {
        if let Some(plan) = self.files.plan(topic)
            && let Some(claim) = self.claim(topic)?
        {
            claim.set_publication(None);
            self.forget(&plan.piece.id);
            self.files.remove_plan(topic)?;
        }
        Ok(())
    }

    /// Removes a piece's files and its local branch. Its run stays, for its receipt and its usage.
    fn forget(&self, piece: &PieceId) {
        let files = unless_missing(fs::remove_dir_all(piece_dir(&self.home, piece)));
        let branch = self.git.delete_local_branch(&piece_branch(piece));
        debug!(%piece, ?files, ?branch, "forgot a piece");
    }

    /// Posts a comment. It is an error if no later step would know it, since each would then repeat
    /// the work and the comment.
    pub(crate) fn post(&self, topic: Topic, marker: &Marker, text: &str) -> Result<()> {
        let posted = self.forge.post_comment(topic, &marker.above(text))?;
        if self.own_marker(&posted.author, &posted.body)?.is_some() {
            return Ok(());
        }
        let message = format!(
            "the forge has changed a comment's first line, or has not posted it as `{}`",
            self.user()?
        );
        Err(Diagnostic::new(message, "Use the token of an ordinary account.").into())
    }

    /// Returns the user whose token is in use.
    pub(crate) fn user(&self) -> Result<&UserName> {
        if let Some(user) = self.user.get() {
            return Ok(user);
        }
        let user = self.forge.current_user()?;
        Ok(self.user.get_or_init(|| user))
    }

    /// Returns the name of the repository that is pushed to, as the forge spells it now.
    pub(crate) fn head_name(&self) -> Result<RepoName> {
        Ok(self.head_forge.repository()?.name)
    }

    /// Returns the marker of a text, if our own account has written it.
    pub(crate) fn own_marker(&self, author: &UserName, body: &str) -> Result<Option<Marker>> {
        match Marker::split(body) {
            Some((marker, _)) if author == self.user()? => Ok(Some(marker)),
            _ => Ok(None),
        }
    }

    /// Whether an issue is open. One that has been deleted or moved away is not.
    pub(crate) fn is_open(&self, number: IssueNumber) -> Result<bool> {
        match self.forge.issue(number) {
            Err(ForgeError::NotFound(_)) => Ok(false),
            issue => Ok(issue?.is_open),
        }
    }
}

/// Whether a topic needs no more work of its own.
fn has_ended(standing: &Standing) -> bool {
    matches!(
        standing,
        Standing::Requested { .. } | Standing::Merged | Standing::Closed
    )
}

fn claimed_elsewhere() -> Standing {
    Standing::waiting(Wait::Claim, "another `ralph` is working on it")
}
