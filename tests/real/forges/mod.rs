//! One scenario through the `Forge` port, against a real Gitea and against GitHub's emulator.

mod gitea;
mod github;
mod openapi;

use std::sync::Arc;

use ralph_app::forge::Forges;
use ralph_app::{App, Frontend, Notice};
use ralph_config::{Flags, Project};
use ralph_model::CommitId;
use ralph_model::forge::{
    CiState, Forge, ForgeError, Head, IssueNumber, LabelledText, NewRequest, Request, RequestState,
    ReviewDecision, Topic,
};
use ralph_process::Interrupt;
use ralph_runtime::{Catalog, Runtime};
use serde_json::{Value, json};

use crate::support::servers::eventually;
use crate::support::{Env, compile_cache};

const BRANCH: &str = "ralph/issue-1";
const ISSUE: IssueNumber = IssueNumber(1);

/// What people do to the repository `owner/app`, where forges differ.
trait People {
    /// Makes a request whose path is within the repository's.
    fn api(&self, user: &str, request: &str, body: Value) -> Value;
    /// Pushes a commit that adds `hello.txt` to [`BRANCH`].
    fn push(&self) -> CommitId;
    /// Reports that CI has passed or failed.
    fn report(&self, commit: &CommitId, has_passed: bool);
    /// Has the owner ask for changes, with a comment on the first line of `hello.txt`.
    fn object(&self, request: &Request);
    /// Has the owner approve.
    fn approve(&self, request: &Request);
}

struct Silent;

impl Frontend for Silent {
    fn notify(&self, _: Notice<'_>) {}
}

/// Connects to a repository with the bundled plugin of that name.
fn connect(plugin: &str, address: &str, token: &str) -> Arc<dyn Forge> {
    let env = Env::empty();
    let runtime = Runtime::new(Catalog::bundled().unwrap(), compile_cache(), |_, _| {});
    let app = App {
        home: env.root.join("home/.ralph"),
        project: Project {
            root: env.project.clone(),
            ..Project::default()
        },
        library: Arc::default(),
        runtime: Arc::new(runtime.unwrap()),
        interrupt: Interrupt::new().unwrap(),
        frontend: Arc::new(Silent),
    };
    let configuration = app.configuration(&Flags::default()).unwrap();
    let variables = [("GITEA_TOKEN", token), ("GITHUB_TOKEN", token)];
    let forges = Forges::new(&app, &configuration, Some(plugin)).with_variables(&variables);
    forges.open(address).unwrap().forge
}

fn new_request() -> NewRequest {
    NewRequest {
        head: Head {
            repository: "owner/app".into(),
            branch: BRANCH.to_owned(),
        },
        base: "main".to_owned(),
        title: "Greet".to_owned(),
        body: "Under way.".to_owned(),
        is_draft: false,
    }
}

/// A stranger opens an issue, the owner labels it, and the bot comments on it.
fn take_up_an_issue(forge: &dyn Forge, people: &dyn People) {
    assert_eq!(forge.current_user().unwrap(), "bot");
    let info = forge.repository().unwrap();
    assert_eq!(
        (&*info.name, &*info.default_branch, info.parent),
        ("owner/app", "main", None)
    );
    for user in ["owner", "bot", "stranger", "nobody"] {
        let expected = ["owner", "bot"].contains(&user);
        assert_eq!(forge.can_write(&user.into()), Ok(expected), "{user}");
    }

    people.api(
        "stranger",
        "POST /issues",
        json!({"title": "Greet", "body": "Say hello."}),
    );
    assert_eq!(forge.open_issues("ralph").unwrap().items, []);
    assert_eq!(forge.open_issues("no such label").unwrap().items, []);
    assert_eq!(forge.labelling(ISSUE, "ralph"), Ok(None));
    people.api(
        "owner",
        "POST /issues/1/labels",
        json!({"labels": ["ralph"]}),
    );
    let listing = forge.open_issues("ralph").unwrap();
    assert!(listing.has_changed && !forge.open_issues("ralph").unwrap().has_changed);
    assert_eq!(listing.items, [forge.issue(ISSUE).unwrap()]);
    assert_eq!(listing.items[0].author, "stranger");
    let labelling = forge.labelling(ISSUE, "ralph").unwrap().unwrap();
    assert_eq!(labelling.by, "owner");
    assert!(
        labelling
            .at
            .duration_until(jiff::Timestamp::now())
            .as_mins()
            .abs()
            < 10
    );
    assert_eq!(labelling.text, as_labelled());
    assert_eq!(forge.dependencies(ISSUE), Ok(Vec::new()));
    assert!(matches!(
        forge.issue(IssueNumber(99)),
        Err(ForgeError::NotFound(_))
    ));

    let topic = Topic::Issue(ISSUE);
    let question = forge.post_comment(topic, "In which language?").unwrap();
    people.api(
        "owner",
        "POST /issues/1/comments",
        json!({"body": "In English."}),
    );
    forge.edit_comment(topic, &question.id, "Which?").unwrap();
    let comments = forge.comments(topic).unwrap();
    let comments = Vec::from_iter(comments.iter().map(|it| (&*it.author, &*it.body)));
    assert_eq!(comments, [("bot", "Which?"), ("owner", "In English.")]);
}

fn as_labelled() -> LabelledText {
    LabelledText::Known {
        title: "Greet".to_owned(),
        body: "Say hello.".to_owned(),
    }
}

/// The bot opens a request, whose CI fails and then passes, and to which the owner objects.
fn open_a_request(forge: &dyn Forge, people: &dyn People) -> Request {
    let commit = people.push();
    let new = new_request();
    assert_eq!(forge.find_request(&new.head, "main"), Ok(None));
    let request = forge.create_request(&new).unwrap();
    let number = request.number;
    assert_eq!((&request.head, &request.head_commit), (&new.head, &commit));
    assert!(matches!(
        forge.issue(IssueNumber(number.0)),
        Err(ForgeError::NotFound(_))
    ));
    forge.edit_request(number, "Closes #1").unwrap();
    let found = forge.find_request(&new.head, "main").unwrap().unwrap();
    assert_eq!((found.number, &*found.body), (number, "Closes #1"));
    let listed = forge.open_requests().unwrap().items;
    assert_eq!(
        Vec::from_iter(listed.iter().map(|it| &it.head_commit)),
        [&commit]
    );

    assert_eq!(forge.ci_jobs(number, &commit), Ok(Vec::new()));
    for (has_passed, expected) in [(false, CiState::Failed), (true, CiState::Passed)] {
        people.report(&commit, has_passed);
        let jobs = forge.ci_jobs(number, &commit).unwrap();
        assert_eq!(
            (jobs.len(), &*jobs[0].name, jobs[0].state),
            (1, "test", expected)
        );
        assert_eq!(jobs[0].summary, "3 tests");
    }

    people.object(&request);
    let review = forge.reviews(number).unwrap().remove(0);
    assert_eq!((&*review.author, &*review.body), ("owner", "Not yet."));
    assert_eq!(
        (review.decision, review.commit),
        (ReviewDecision::ChangesRequested, Some(commit))
    );
    let inline = forge.inline_comments(number).unwrap().remove(0);
    assert_eq!((&*inline.path, inline.line), ("hello.txt", Some(1)));
    assert_eq!(inline.comment.body, "Louder.");
    assert_eq!(forge.comments(Topic::Request(number)), Ok(Vec::new()));
    request
}

/// The owner approves the request, and the bot merges it.
fn merge_a_request(forge: &dyn Forge, people: &dyn People, request: &Request) {
    let number = request.number;
    people.approve(request);
    let reviews = forge.reviews(number).unwrap();
    assert_eq!(reviews.last().unwrap().decision, ReviewDecision::Approved);
    let merge = |commit: &CommitId| {
        eventually("the forge's check", || {
            let merged = forge.merge(number, commit, None);
            (!merged.as_ref().is_err_and(ForgeError::is_transient)).then_some(merged)
        })
    };
    assert!(matches!(
        merge(&"1".repeat(40).into()),
        Err(ForgeError::Refused(_))
    ));
    merge(&request.head_commit).unwrap();
    let found = forge.find_request(&request.head, "main").unwrap().unwrap();
    assert_eq!((found.number, found.state), (number, RequestState::Merged));
    assert_eq!(forge.open_requests().unwrap().items, []);
}
