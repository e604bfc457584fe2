//! Cloning, fetching and pushing.

use ralph_model::CommitId;
use ralph_testkit::{WebResponse, WebServer};
use ralph_workspace::{GitLogin, GitRemote, Pushed, Repository};

use crate::support::Project;

#[test]
fn a_push_only_moves_a_branch_forward_from_where_it_was_seen() {
    let project = Project::new("git clone -q --bare . $OUTSIDE/remote.git");
    let remote = GitRemote {
        url: project.outside.join("remote.git").display().to_string(),
        login: None,
    };
    let repository = project.repository().unwrap();
    let commit = |parent: &str, message: &str| {
        CommitId::new(project.sh(&format!(
            "git commit-tree -p {parent} -m {message} HEAD^{{tree}}"
        )))
    };
    let push = |commit, expected| {
        repository
            .push_commit(&remote, commit, "work", expected)
            .unwrap()
    };
    let tip = || repository.fetch_branch(&remote, "work").unwrap();
    let first = commit("HEAD", "first");
    let second = commit(&first, "second");
    let third = commit(&second, "third");
    let rival = commit(&first, "rival");

    assert_eq!(tip(), None);
    assert_eq!(push(&first, None), Pushed::Done);
    assert_eq!(push(&second, Some(&first)), Pushed::Done);
    assert_eq!(
        push(&second, Some(&first)),
        Pushed::Done,
        "after a lost answer"
    );
    for expected in [None, Some(&first), Some(&second)] {
        assert_eq!(push(&rival, expected), Pushed::BranchMoved);
    }
    project.sh(&format!(
        "git -C $OUTSIDE/remote.git update-ref refs/heads/work {first}"
    ));
    assert_eq!(
        push(&third, Some(&second)),
        Pushed::BranchMoved,
        "after a rewind"
    );
    assert!(
        repository
            .push_commit(&remote, &CommitId::default(), "work", None)
            .is_err()
    );
    assert!(repository.fetch_branch(&remote, "a:refs/heads/b").is_err());
    assert_eq!(tip(), Some(first));
    assert_eq!(project.sh("git for-each-ref | wc -l").trim(), "1");

    let directory = project.outside.join("clones/app");
    let clone = Repository::clone_from(&remote, &directory, &repository.sandbox).unwrap();
    assert!(clone.has_branch("work").unwrap() && directory.join("notes.txt").exists());
}

#[test]
fn git_gives_the_token_only_to_its_own_origin() {
    let asking = || WebResponse::new(401, "").with("www-authenticate", "Basic realm=\"git\"");
    let other = WebServer::start(move |_| asking());
    let elsewhere = other.url.clone();
    let forge = WebServer::start(move |request| {
        if request.target.starts_with("/moved") {
            WebResponse::new(302, "").with("location", &format!("{elsewhere}{}", request.target))
        } else {
            asking()
        }
    });
    let project = Project::new("git config http.proxy ''");
    let repository = project.repository().unwrap();
    for name in ["here", "moved"] {
        let remote = GitRemote {
            url: format!("{}/{name}.git", forge.url),
            login: Some(GitLogin {
                origin: forge.url.clone(),
                user: "me".to_owned(),
                token: "a$b'c".to_owned(),
            }),
        };
        assert!(repository.fetch_branch(&remote, "main").is_err());
    }
    let logins = |server: &WebServer| {
        let requests = server.requests();
        assert!(!requests.is_empty());
        Vec::from_iter(
            requests
                .iter()
                .filter_map(|it| it.headers.get("authorization").cloned()),
        )
    };
    assert_eq!(logins(&forge), ["Basic bWU6YSRiJ2M="]);
    assert!(logins(&other).is_empty());
}
