//! The calls into a forge's plugin, behind the [`Forge`] port.

mod convert;
mod listing;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ralph_model::CommitId;
use ralph_model::forge::{
    CiJob, Comment, CommentId, Dependency, Forge, ForgeError, ForgeResult, Head, InlineComment,
    Issue, IssueNumber, Labelling, Listing, MergeMethod, NewRequest, RepoInfo, RepoName, Request,
    RequestNumber, Review, ThreadId, Topic, UserName,
};
use ralph_util::lock;
use wasmtime::Store;

use self::convert::all;
use self::listing::LastListing;
use crate::bindings::forge::ForgePlugin;
use crate::bindings::forge::exports::ralph::plugin::forge as wit;
use crate::guest::{Guest, Subject};
use crate::runtime::Runtime;
use crate::service::ServiceHost;

/// What a call into the plugin returns, as the generated code has it. The outer error is a trap.
type Returned<T> = wasmtime::Result<Result<T, wit::ForgeError>>;

/// A forge's server, as one token has it. Its repositories share its rate limit.
pub struct ForgeServer {
    runtime: Arc<Runtime>,
    host: Arc<dyn ServiceHost>,
    mask: fn(&str) -> String,
    /// The time before which the forge wants no request.
    limited_until: Mutex<Option<Instant>>,
}

impl ForgeServer {
    /// Describes the server that `host`'s plugin speaks to. `mask` takes the secrets out of each
    /// text that is to be posted, before the plugin gets it.
    pub fn new(
        runtime: Arc<Runtime>,
        host: Arc<dyn ServiceHost>,
        mask: fn(&str) -> String,
    ) -> Arc<Self> {
        Arc::new(Self {
            runtime,
            host,
            mask,
            limited_until: Mutex::default(),
        })
    }

    /// Returns one of its repositories. This sends no request.
    pub fn repository(self: &Arc<Self>, name: RepoName) -> Arc<dyn Forge> {
        Arc::new(PluginForge {
            server: Arc::clone(self),
            name,
            issues: Mutex::default(),
            requests: Mutex::default(),
        })
    }
}

/// One repository on a [`ForgeServer`].
struct PluginForge {
    server: Arc<ForgeServer>,
    name: RepoName,
    /// The latest listing for each label.
    issues: Mutex<BTreeMap<String, LastListing<Issue>>>,
    requests: Mutex<LastListing<Request>>,
}

impl PluginForge {
    /// Makes one call into a fresh instance, unless the forge has asked for a pause.
    fn call<T: 'static>(
        &self,
        function: &str,
        call: impl FnOnce(&wit::Guest, &mut Store<Guest>, &str) -> Returned<T>,
    ) -> ForgeResult<T> {
        let server = &*self.server;
        let limited_until = *lock(&server.limited_until);
        if let Some(wait) = limited_until.and_then(|it| it.checked_duration_since(Instant::now())) {
            return Err(ForgeError::RateLimited(wait));
        }
        let name = &server.host.plugin().name;
        let subject = Subject::Forge(&*server.host);
        let runtime = &server.runtime;
        let returned = runtime.call_once(name, function, subject, |store, instance| {
            let plugin = ForgePlugin::new(&mut *store, instance)?;
            call(plugin.ralph_plugin_forge(), store, &self.name)
        })?;
        let result = returned.map_err(ForgeError::from);
        if let Err(ForgeError::RateLimited(wait)) = &result {
            tracing::debug!(?wait, "the forge has asked for a pause");
            *lock(&server.limited_until) = Some(Instant::now() + *wait);
        }
        result
    }

    fn masked(&self, text: &str) -> String {
        (self.server.mask)(text)
    }

    fn has_changes(&self, kind: wit::ListKind, since: wit::Instant) -> ForgeResult<bool> {
        self.call("has-changes", |api, store, repo| {
            api.call_has_changes(store, repo, kind, since)
        })
    }
}

impl Forge for PluginForge {
    fn current_user(&self) -> ForgeResult<UserName> {
        let name = self.call("current-user", |api, store, _| api.call_current_user(store))?;
        Ok(name.into())
    }

    fn repository(&self) -> ForgeResult<RepoInfo> {
        let info = self.call("get-repo", |api, store, repo| {
            api.call_get_repo(store, repo)
        })?;
        Ok(info.into())
    }

    fn can_write(&self, user: &UserName) -> ForgeResult<bool> {
        // What a deleted account has written has no author.
        Ok(!user.is_empty()
            && self.call("can-write", |api, store, repo| {
                api.call_can_write(store, repo, user)
            })?)
    }

    fn open_issues(&self, label: &str) -> ForgeResult<Listing<Issue>> {
        let list = || {
            let list = self.call("open-issues", |api, store, repo| {
                api.call_open_issues(store, repo, label)
            })?;
            Ok((all(list.items), list.as_of))
        };
        let has_changes = |since| self.has_changes(wit::ListKind::Issues, since);
        let mut listings = lock(&self.issues);
        let last = listings.entry(label.to_owned()).or_default();
        last.renew(has_changes, list, |issue| issue.number.0)
    }

    fn issue(&self, number: IssueNumber) -> ForgeResult<Issue> {
        let issue = self.call("get-issue", |api, store, repo| {
            api.call_get_issue(store, repo, number.0)
        })?;
        Ok(issue.into())
    }

    fn labelling(&self, number: IssueNumber, label: &str) -> ForgeResult<Option<Labelling>> {
        let labelling = self.call("get-labelling", |api, store, repo| {
            api.call_get_labelling(store, repo, number.0, label)
        })?;
        Ok(labelling.map(Into::into))
    }

    fn dependencies(&self, number: IssueNumber) -> ForgeResult<Vec<Dependency>> {
        let listed = self.call("dependencies", |api, store, repo| {
            api.call_dependencies(store, repo, number.0)
        })?;
        Ok(all(listed))
    }

    fn comments(&self, topic: Topic) -> ForgeResult<Vec<Comment>> {
        let listed = self.call("comments", |api, store, repo| {
            api.call_comments(store, repo, topic.into())
        })?;
        let mut comments: Vec<Comment> = all(listed);
        comments.sort_by_key(|comment| comment.created_at);
        Ok(comments)
    }

    fn post_comment(&self, topic: Topic, body: &str) -> ForgeResult<Comment> {
        let comment = self.call("post-comment", |api, store, repo| {
            api.call_post_comment(store, repo, topic.into(), &self.masked(body))
        })?;
        Ok(comment.into())
    }

    fn edit_comment(&self, topic: Topic, id: &CommentId, body: &str) -> ForgeResult<()> {
        self.call("edit-comment", |api, store, repo| {
            api.call_edit_comment(store, repo, topic.into(), id, &self.masked(body))
        })
    }

    fn open_requests(&self) -> ForgeResult<Listing<Request>> {
        let list = || {
            let list = self.call("open-requests", |api, store, repo| {
                api.call_open_requests(store, repo)
            })?;
            Ok((all(list.items), list.as_of))
        };
        let has_changes = |since| self.has_changes(wit::ListKind::Requests, since);
        lock(&self.requests).renew(has_changes, list, |request| request.number.0)
    }

    fn request(&self, number: RequestNumber) -> ForgeResult<Request> {
        let request = self.call("get-request", |api, store, repo| {
            api.call_get_request(store, repo, number.0)
        })?;
        Ok(request.into())
    }

    fn find_request(&self, head: &Head, base: &str) -> ForgeResult<Option<Request>> {
        let request = self.call("find-request", |api, store, repo| {
            api.call_find_request(store, repo, &head.into(), base)
        })?;
        Ok(request.map(Into::into))
    }

    fn create_request(&self, request: &NewRequest) -> ForgeResult<Request> {
        let request = wit::NewRequest {
            head: (&request.head).into(),
            base: request.base.clone(),
            title: self.masked(&request.title),
            body: self.masked(&request.body),
            is_draft: request.is_draft,
        };
        let created = self.call("create-request", |api, store, repo| {
            api.call_create_request(store, repo, &request)
        })?;
        Ok(created.into())
    }

    fn edit_request(&self, number: RequestNumber, body: &str) -> ForgeResult<()> {
        self.call("edit-request", |api, store, repo| {
            api.call_edit_request(store, repo, number.0, &self.masked(body))
        })
    }

    fn mark_ready(&self, number: RequestNumber) -> ForgeResult<()> {
        self.call("mark-ready", |api, store, repo| {
            api.call_mark_ready(store, repo, number.0)
        })
    }

    fn merge(
        &self,
        number: RequestNumber,
        head: &CommitId,
        method: Option<MergeMethod>,
    ) -> ForgeResult<()> {
        // A forge takes an empty commit to mean any.
        if head.is_empty() {
            return Err(ForgeError::Refused("a merge needs its commit".to_owned()));
        }
        self.call("merge", |api, store, repo| {
            api.call_merge(store, repo, number.0, head, method.map(Into::into))
        })
    }

    fn ci_jobs(&self, number: RequestNumber, commit: &CommitId) -> ForgeResult<Vec<CiJob>> {
        let listed = self.call("ci-jobs", |api, store, repo| {
            api.call_ci_jobs(store, repo, number.0, commit)
        })?;
        Ok(all(listed))
    }

    fn job_log(&self, job: &CiJob) -> ForgeResult<Option<String>> {
        let Some(log) = &job.log else {
            return Ok(None);
        };
        self.call("job-log", |api, store, repo| {
            api.call_job_log(store, repo, log)
        })
    }

    fn reviews(&self, number: RequestNumber) -> ForgeResult<Vec<Review>> {
        let listed = self.call("reviews", |api, store, repo| {
            api.call_reviews(store, repo, number.0)
        })?;
        let mut reviews: Vec<Review> = all(listed);
        reviews.sort_by_key(|review| review.submitted_at);
        Ok(reviews)
    }

    fn inline_comments(&self, number: RequestNumber) -> ForgeResult<Vec<InlineComment>> {
        let listed = self.call("inline-comments", |api, store, repo| {
            api.call_inline_comments(store, repo, number.0)
        })?;
        let mut comments: Vec<InlineComment> = all(listed);
        comments.sort_by_key(|inline| inline.comment.created_at);
        Ok(comments)
    }

    fn reply(&self, number: RequestNumber, thread: &ThreadId, body: &str) -> ForgeResult<()> {
        self.call("reply", |api, store, repo| {
            api.call_reply(store, repo, number.0, thread, &self.masked(body))
        })
    }
}
