//! A forge in memory, on which a test plays the other people and the faults.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use ralph_model::CommitId;
use ralph_model::forge::{
    CiJob, Comment, CommentId, Dependency, Forge, ForgeError, ForgeResult, Head, InlineComment,
    Issue, IssueNumber, LabelledText, Labelling, Listing, MergeMethod, Mergeability, NewRequest,
    RepoInfo, Request, RequestNumber, RequestState, Review, ReviewDecision, ThreadId, Topic,
    UserName,
};

/// Returns the tip of a branch, as from a bare repository.
pub type BranchTips = Box<dyn Fn(&str) -> Option<CommitId> + Send>;

/// One repository on a forge. It has no git, and masks nothing.
pub struct MemoryForge(Mutex<ForgeState>);

/// All that a [`MemoryForge`] holds. A test may read and change any of it.
#[derive(Default)]
pub struct ForgeState {
    /// The repository.
    pub info: RepoInfo,
    /// The user whose token is in use, who is `bot` at first.
    pub user: UserName,
    /// The users with write access, who are `bot` and `owner` at first.
    pub writers: BTreeSet<UserName>,
    /// The time, which each change moves on by a second.
    pub now: Timestamp,
    /// The issues.
    pub issues: BTreeMap<IssueNumber, Issue>,
    /// The latest labelling of each issue with each label.
    pub labellings: BTreeMap<(IssueNumber, String), Labelling>,
    /// The issues that block each issue.
    pub blockers: BTreeMap<IssueNumber, Vec<IssueNumber>>,
    /// The comments on each issue and request.
    pub comments: BTreeMap<Topic, Vec<Comment>>,
    /// The requests.
    pub requests: BTreeMap<RequestNumber, Request>,
    /// Where the heads of open requests come from. Without it, a test sets them itself.
    pub tips: Option<BranchTips>,
    /// The reviews of each request.
    pub reviews: BTreeMap<RequestNumber, Vec<Review>>,
    /// The comments on lines of each request.
    pub inline_comments: BTreeMap<RequestNumber, Vec<InlineComment>>,
    /// The CI jobs of each commit. The `log` of one is its log's own text.
    pub jobs: BTreeMap<CommitId, Vec<CiJob>>,
    /// The names of the port's methods that have been called, in order.
    pub calls: Vec<&'static str>,
    /// The error of every call, while the forge is down.
    pub outage: Option<ForgeError>,
    /// Errors, each for the next call of a method. With `Uncertain`, the call takes effect.
    pub faults: Vec<(&'static str, ForgeError)>,
    /// An error for the call that has this place in `calls`.
    pub fault_at: Option<(usize, ForgeError)>,
    listed_issues: BTreeMap<String, Vec<Issue>>,
    listed_requests: Option<Vec<Request>>,
}

impl MemoryForge {
    /// Makes an empty repository whose default branch is `main`.
    pub fn new(name: &str) -> Arc<Self> {
        let url = format!("https://forge.invalid/{name}");
        Arc::new(Self(Mutex::new(ForgeState {
            info: RepoInfo {
                name: name.into(),
                default_branch: "main".to_owned(),
                parent: None,
                clone_url: format!("{url}.git"),
                url,
            },
            user: "bot".into(),
            writers: ["bot".into(), "owner".into()].into(),
            now: Timestamp::now(),
            ..ForgeState::default()
        })))
    }

    /// Locks the state. A call to the port waits until the guard is dropped.
    pub fn state(&self) -> MutexGuard<'_, ForgeState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn call<T>(
        &self,
        method: &'static str,
        act: impl FnOnce(&mut ForgeState) -> ForgeResult<T>,
    ) -> ForgeResult<T> {
        let mut state = self.state();
        state.calls.push(method);
        if let Some(error) = &state.outage {
            return Err(error.clone());
        }
        state.notice_pushes();
        let fault = state.faults.iter().position(|(name, _)| *name == method);
        let fault = fault.map(|place| state.faults.remove(place).1);
        let place = state.calls.len() - 1;
        let timed = state.fault_at.take_if(|(at, _)| *at == place);
        match fault.or(timed.map(|(_, error)| error)) {
            Some(error @ ForgeError::Uncertain(_)) => act(&mut state).and(Err(error)),
            Some(error) => Err(error),
            None => act(&mut state),
        }
    }
}

/// What people do.
impl ForgeState {
    /// Opens an issue.
    pub fn open_issue(&mut self, author: &str, title: &str, body: &str) -> IssueNumber {
        let number = IssueNumber(self.next_number());
        let issue = Issue {
            number,
            title: title.to_owned(),
            body: body.to_owned(),
            author: author.into(),
            is_open: true,
            labels: Vec::new(),
            updated_at: self.tick(),
            url: format!("{}/issues/{number}", self.info.url),
        };
        self.issues.insert(number, issue);
        number
    }

    /// Changes an issue, as by editing or closing it.
    pub fn change_issue(&mut self, number: IssueNumber, change: impl FnOnce(&mut Issue)) {
        change(self.issues.get_mut(&number).expect("the issue exists"));
        self.touch(Topic::Issue(number));
    }

    /// Puts a label on an issue.
    pub fn label(&mut self, by: &str, number: IssueNumber, label: &str) {
        self.change_issue(number, |issue| issue.labels.push(label.to_owned()));
        let Issue { title, body, .. } = self.issues[&number].clone();
        let labelling = Labelling {
            by: by.into(),
            at: self.now,
            text: LabelledText::Known { title, body },
        };
        let key = (number, label.to_owned());
        self.labellings.insert(key, labelling);
    }

    /// Comments on an issue or a request.
    pub fn comment(&mut self, author: &str, topic: Topic, body: &str) -> Comment {
        let comment = self.new_comment(author, topic, body);
        let comments = self.comments.entry(topic).or_default();
        comments.push(comment.clone());
        comment
    }

    /// Reviews a request's present head.
    pub fn review(
        &mut self,
        author: &str,
        number: RequestNumber,
        decision: ReviewDecision,
        body: &str,
    ) {
        self.notice_pushes();
        let comment = self.new_comment(author, Topic::Request(number), body);
        let review = Review {
            id: comment.id,
            author: comment.author,
            decision,
            body: comment.body,
            commit: Some(self.requests[&number].head_commit.clone()),
            submitted_at: comment.created_at,
        };
        self.reviews.entry(number).or_default().push(review);
    }

    /// Starts a thread on a line of a request's code.
    pub fn comment_on_line(
        &mut self,
        author: &str,
        number: RequestNumber,
        path: &str,
        line: u32,
        body: &str,
    ) -> ThreadId {
        let comment = self.new_comment(author, Topic::Request(number), body);
        let thread = ThreadId::new(comment.id.as_str());
        let comments = self.inline_comments.entry(number).or_default();
        comments.push(InlineComment {
            comment,
            thread: thread.clone(),
            path: path.to_owned(),
            line: Some(line),
            ..InlineComment::default()
        });
        thread
    }

    fn next_number(&self) -> u64 {
        (self.issues.len() + self.requests.len() + 1) as u64
    }

    fn tick(&mut self) -> Timestamp {
        self.now += SignedDuration::from_secs(1);
        self.now
    }

    fn touch(&mut self, topic: Topic) {
        let now = self.tick();
        let updated_at = match topic {
            Topic::Issue(it) => self.issues.get_mut(&it).map(|it| &mut it.updated_at),
            Topic::Request(it) => self.requests.get_mut(&it).map(|it| &mut it.updated_at),
        };
        *updated_at.expect("the topic exists") = now;
    }

    fn new_comment(&mut self, author: &str, topic: Topic, body: &str) -> Comment {
        self.touch(topic);
        Comment {
            id: self.now.as_second().to_string().into(),
            author: author.into(),
            body: body.to_owned(),
            created_at: self.now,
            updated_at: self.now,
        }
    }

    /// Moves the head of each open request to its branch's tip.
    fn notice_pushes(&mut self) {
        let Some(tips) = &self.tips else { return };
        let mut moved = Vec::new();
        for request in self.requests.values_mut() {
            if request.state == RequestState::Open
                && let Some(tip) = tips(&request.head.branch)
                && tip != request.head_commit
            {
                request.head_commit = tip;
                moved.push(Topic::Request(request.number));
            }
        }
        for topic in moved {
            self.touch(topic);
        }
    }

    fn require(&self, topic: Topic) -> ForgeResult<()> {
        let exists = match topic {
            Topic::Issue(number) => self.issues.contains_key(&number),
            Topic::Request(number) => self.requests.contains_key(&number),
        };
        exists.then_some(()).ok_or_else(not_found)
    }

    fn change_request(
        &mut self,
        number: RequestNumber,
        change: impl FnOnce(&mut Request),
    ) -> ForgeResult<()> {
        change(self.requests.get_mut(&number).ok_or_else(not_found)?);
        self.touch(Topic::Request(number));
        Ok(())
    }
}

impl Forge for MemoryForge {
    fn current_user(&self) -> ForgeResult<UserName> {
        self.call("current_user", |state| Ok(state.user.clone()))
    }

    fn repository(&self) -> ForgeResult<RepoInfo> {
        self.call("repository", |state| Ok(state.info.clone()))
    }

    fn can_write(&self, user: &UserName) -> ForgeResult<bool> {
        self.call("can_write", |state| Ok(state.writers.contains(user)))
    }

    fn open_issues(&self, label: &str) -> ForgeResult<Listing<Issue>> {
        self.call("open_issues", |state| {
            let mut items = Vec::from_iter(state.issues.values().cloned());
            items.retain(|issue| issue.is_open && issue.labels.iter().any(|it| it == label));
            let last = state.listed_issues.insert(label.to_owned(), items.clone());
            let has_changed = last.as_ref() != Some(&items);
            Ok(Listing { items, has_changed })
        })
    }

    fn issue(&self, number: IssueNumber) -> ForgeResult<Issue> {
        self.call("issue", |state| {
            state.issues.get(&number).cloned().ok_or_else(not_found)
        })
    }

    fn labelling(&self, number: IssueNumber, label: &str) -> ForgeResult<Option<Labelling>> {
        self.call("labelling", |state| {
            let issue = state.issues.get(&number).ok_or_else(not_found)?;
            let labelling = state.labellings.get(&(number, label.to_owned())).cloned();
            Ok(labelling.filter(|_| issue.labels.iter().any(|it| it == label)))
        })
    }

    fn dependencies(&self, number: IssueNumber) -> ForgeResult<Vec<Dependency>> {
        self.call("dependencies", |state| {
            let describe = |number: &IssueNumber| Dependency {
                repository: state.info.name.clone(),
                number: *number,
                is_open: state.issues[number].is_open,
            };
            let blockers = state.blockers.get(&number).into_iter().flatten();
            Ok(blockers.map(describe).collect())
        })
    }

    fn comments(&self, topic: Topic) -> ForgeResult<Vec<Comment>> {
        self.call("comments", |state| {
            state.require(topic)?;
            Ok(state.comments.get(&topic).cloned().unwrap_or_default())
        })
    }

    fn post_comment(&self, topic: Topic, body: &str) -> ForgeResult<Comment> {
        self.call("post_comment", |state| {
            state.require(topic)?;
            Ok(state.comment(&state.user.clone(), topic, body))
        })
    }

    fn edit_comment(&self, topic: Topic, id: &CommentId, body: &str) -> ForgeResult<()> {
        self.call("edit_comment", |state| {
            let now = state.tick();
            let mut comments = state.comments.get_mut(&topic).into_iter().flatten();
            let comment = comments.find(|it| it.id == *id).ok_or_else(not_found)?;
            body.clone_into(&mut comment.body);
            comment.updated_at = now;
            Ok(())
        })
    }

    fn open_requests(&self) -> ForgeResult<Listing<Request>> {
        self.call("open_requests", |state| {
            let mut items = Vec::from_iter(state.requests.values().cloned());
            items.retain(|request| request.state == RequestState::Open);
            for request in &mut items {
                request.mergeability = Mergeability::Unknown;
            }
            let last = state.listed_requests.replace(items.clone());
            let has_changed = last.as_ref() != Some(&items);
            Ok(Listing { items, has_changed })
        })
    }

    fn request(&self, number: RequestNumber) -> ForgeResult<Request> {
        self.call("request", |state| {
            state.requests.get(&number).cloned().ok_or_else(not_found)
        })
    }

    fn find_request(&self, head: &Head, base: &str) -> ForgeResult<Option<Request>> {
        self.call("find_request", |state| {
            let is_open = |request: &&Request| request.state == RequestState::Open;
            let requests = state.requests.values();
            let found = requests.filter(|it| it.head == *head && (is_open(it) || it.base == base));
            Ok(found.max_by_key(is_open).cloned())
        })
    }

    fn create_request(&self, new: &NewRequest) -> ForgeResult<Request> {
        self.call("create_request", |state| {
            let mut open = state.requests.values();
            if open.any(|it| it.state == RequestState::Open && it.head == new.head) {
                return Err(ForgeError::Refused("that request exists".to_owned()));
            }
            let tip = match &state.tips {
                Some(tips) => tips(&new.head.branch).ok_or_else(not_found)?,
                None => CommitId::default(),
            };
            let number = RequestNumber(state.next_number());
            let request = Request {
                number,
                title: new.title.clone(),
                body: new.body.clone(),
                author: state.user.clone(),
                state: RequestState::Open,
                is_draft: new.is_draft,
                head: new.head.clone(),
                head_commit: tip,
                base: new.base.clone(),
                mergeability: Mergeability::Mergeable,
                updated_at: state.tick(),
                url: format!("{}/pulls/{number}", state.info.url),
            };
            state.requests.insert(number, request.clone());
            Ok(request)
        })
    }

    fn edit_request(&self, number: RequestNumber, body: &str) -> ForgeResult<()> {
        self.call("edit_request", |state| {
            state.change_request(number, |request| body.clone_into(&mut request.body))
        })
    }

    fn mark_ready(&self, number: RequestNumber) -> ForgeResult<()> {
        self.call("mark_ready", |state| {
            state.change_request(number, |request| request.is_draft = false)
        })
    }

    fn merge(
        &self,
        number: RequestNumber,
        head: &CommitId,
        _: Option<MergeMethod>,
    ) -> ForgeResult<()> {
        self.call("merge", |state| {
            let request = state.requests.get(&number).cloned().ok_or_else(not_found)?;
            let is_ready = request.state == RequestState::Open && !request.is_draft;
            let is_clear = request.mergeability == Mergeability::Mergeable;
            if !is_ready || !is_clear || request.head_commit != *head {
                return Err(ForgeError::Refused("it cannot be merged".to_owned()));
            }
            for rest in request.body.split("Closes #").skip(1) {
                let digits = rest.split(|it: char| !it.is_ascii_digit()).next();
                let issue = digits.and_then(|it| it.parse().ok()).map(IssueNumber);
                if let Some(issue) = issue.filter(|it| state.issues.contains_key(it)) {
                    state.change_issue(issue, |issue| issue.is_open = false);
                }
            }
            state.change_request(number, |request| request.state = RequestState::Merged)
        })
    }

    fn ci_jobs(&self, _: RequestNumber, commit: &CommitId) -> ForgeResult<Vec<CiJob>> {
        self.call("ci_jobs", |state| {
            Ok(state.jobs.get(commit).cloned().unwrap_or_default())
        })
    }

    fn job_log(&self, job: &CiJob) -> ForgeResult<Option<String>> {
        self.call("job_log", |_| Ok(job.log.clone()))
    }

    fn reviews(&self, number: RequestNumber) -> ForgeResult<Vec<Review>> {
        self.call("reviews", |state| {
            Ok(state.reviews.get(&number).cloned().unwrap_or_default())
        })
    }

    fn inline_comments(&self, number: RequestNumber) -> ForgeResult<Vec<InlineComment>> {
        self.call("inline_comments", |state| {
            Ok(state
                .inline_comments
                .get(&number)
                .cloned()
                .unwrap_or_default())
        })
    }

    fn reply(&self, number: RequestNumber, thread: &ThreadId, body: &str) -> ForgeResult<()> {
        self.call("reply", |state| {
            let mut comments = state.inline_comments.get(&number).into_iter().flatten();
            let first = comments.find(|it| it.thread == *thread).cloned();
            let first = first.ok_or_else(not_found)?;
            let comment = state.new_comment(&state.user.clone(), Topic::Request(number), body);
            let comments = state.inline_comments.entry(number).or_default();
            comments.push(InlineComment { comment, ..first });
            Ok(())
        })
    }
}

fn not_found() -> ForgeError {
    ForgeError::NotFound("there is no such thing".to_owned())
}
