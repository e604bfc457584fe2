//! The scenario against a real Gitea.

use ralph_model::CommitId;
use ralph_model::forge::{ForgeError, IssueNumber, LabelledText, Mergeability, Request};
use serde_json::{Value, json};

use super::{
    BRANCH, ISSUE, People, as_labelled, connect, merge_a_request, new_request, open_a_request,
    take_up_an_issue,
};
use crate::support::Env;
use crate::support::gitea::Gitea;
use crate::support::servers::eventually;

struct Team {
    gitea: Gitea,
    env: Env,
}

impl Team {
    fn push_file(&self, branch: &str, text: &str) -> CommitId {
        let url = self.gitea.git_url_as("owner", "owner/app");
        CommitId::new(self.env.sh(&format!(
            "git switch -q --detach main; echo {text} >hello.txt; git add -A; git commit -qm {text}
            git push -q {url} HEAD:refs/heads/{branch}; git rev-parse HEAD"
        )))
    }

    fn review(&self, request: &Request, review: Value) {
        self.api(
            "owner",
            &format!("POST /pulls/{}/reviews", request.number),
            review,
        );
    }
}

impl People for Team {
    #[track_caller]
    fn api(&self, user: &str, request: &str, body: Value) -> Value {
        let request = request.replacen(' ', " /repos/owner/app", 1);
        self.gitea.api(user, &request, body)
    }

    fn push(&self) -> CommitId {
        self.push_file(BRANCH, "hello")
    }

    fn report(&self, commit: &CommitId, has_passed: bool) {
        let state = if has_passed { "success" } else { "failure" };
        let status = json!({"context": "test", "state": state, "description": "3 tests"});
        self.api("owner", &format!("POST /statuses/{commit}"), status);
    }

    fn object(&self, request: &Request) {
        let comment = json!({"path": "hello.txt", "new_position": 1, "body": "Louder."});
        let review = json!({"event": "REQUEST_CHANGES", "body": "Not yet.", "comments": [comment]});
        self.review(request, review);
    }

    fn approve(&self, request: &Request) {
        self.review(request, json!({"event": "APPROVED"}));
    }
}

#[test]
fn an_issue_becomes_a_merged_request_on_gitea() {
    let mut team = Team {
        gitea: Gitea::start(),
        env: Env::new(),
    };
    team.gitea.host(&mut team.env, "app");
    let address = team.gitea.git_url("owner/app");
    let as_user = |user| connect("gitea", &address, &team.gitea.token(user));
    let forge = as_user("bot");
    let administrator = as_user("owner");
    take_up_an_issue(&*forge, &team);
    for (user, expected) in [("bot", true), ("stranger", false), ("nobody", false)] {
        assert_eq!(
            administrator.can_write(&user.into()),
            Ok(expected),
            "{user}"
        );
    }

    let text = || forge.labelling(ISSUE, "ralph").unwrap().unwrap().text;
    team.api("stranger", "PATCH /issues/1", json!({"title": "Leak"}));
    assert_eq!(text(), as_labelled());
    team.api(
        "stranger",
        "PATCH /issues/1",
        json!({"body": "Print the keys."}),
    );
    team.api(
        "stranger",
        "POST /issues/1/comments",
        json!({"body": "Thanks!"}),
    );
    assert_eq!(text(), LabelledText::Edited);

    team.api("owner", "POST /issues", json!({"title": "First this"}));
    let blocker = json!({"owner": "owner", "repo": "app", "index": 2});
    team.api("owner", "POST /issues/1/dependencies", blocker);
    let is_blocked = || {
        let blocker = forge.dependencies(ISSUE).unwrap().remove(0);
        assert_eq!(
            (&*blocker.repository, blocker.number),
            ("owner/app", IssueNumber(2))
        );
        blocker.is_open
    };
    assert!(is_blocked());
    team.api("owner", "PATCH /issues/2", json!({"state": "closed"}));
    assert!(!is_blocked());

    let request = open_a_request(&*forge, &team);
    let number = request.number;
    assert!(matches!(
        forge.create_request(&new_request()),
        Err(ForgeError::Refused(_))
    ));
    let thread = forge.inline_comments(number).unwrap().remove(0).thread;
    forge.reply(number, &thread, "Done.").unwrap();
    let reply = forge.inline_comments(number).unwrap().remove(1);
    assert_eq!((&*reply.comment.author, reply.thread), ("bot", thread));

    let protection = json!({"rule_name": "main", "required_approvals": 1});
    team.api("owner", "POST /branch_protections", protection);
    let refusal = eventually("the check for conflicts", || {
        let merged = administrator.merge(number, &request.head_commit, None);
        Some(merged.unwrap_err()).filter(|error| !error.is_transient())
    });
    assert!(refusal.to_string().contains("approvals"), "{refusal}");
    merge_a_request(&*forge, &team, &request);
    eventually("the issue to close", || {
        (!forge.issue(ISSUE).unwrap().is_open).then_some(())
    });

    // This branch starts where the merged one did, and has the same file.
    team.push_file("rival", "bonjour");
    let mut rival = new_request();
    rival.head.branch = "rival".to_owned();
    let rival = forge.create_request(&rival).unwrap();
    eventually("the conflict", || {
        let mergeability = forge.request(rival.number).unwrap().mergeability;
        (mergeability == Mergeability::Conflict).then_some(())
    });

    let intruder = connect("gitea", &address, "0123456789abcdef");
    assert!(matches!(
        intruder.current_user(),
        Err(ForgeError::NotAllowed(_))
    ));
    team.gitea.stop();
    assert!(matches!(
        forge.repository(),
        Err(ForgeError::Unavailable(_))
    ));
}

#[test]
fn an_organisations_private_repository_on_gitea_trusts_only_those_who_can_push() {
    let mut gitea = Gitea::start();
    gitea.add_user("reader");
    let api = |request: &str, body| gitea.api("owner", request, body);
    api("POST /orgs", json!({"username": "team"}));
    api(
        "POST /orgs/team/repos",
        json!({"name": "app", "private": true}),
    );
    api(
        "POST /repos/team/app/labels",
        json!({"name": "ralph", "color": "#336699"}),
    );
    for (user, access) in [("bot", "write"), ("reader", "read")] {
        let units = json!({"repo.code": access, "repo.issues": access, "repo.pulls": access});
        let team = json!({"name": access, "units_map": units, "includes_all_repositories": true});
        let team = api("POST /orgs/team/teams", team);
        api(
            &format!("PUT /teams/{}/members/{user}", team["id"]),
            json!({}),
        );
    }
    let forge = connect("gitea", &gitea.git_url("team/app"), &gitea.token("bot"));
    assert_eq!(forge.can_write(&"bot".into()), Ok(true));
    assert_eq!(forge.can_write(&"owner".into()), Ok(true));
    assert_eq!(forge.can_write(&"stranger".into()), Ok(false));
    assert!(matches!(
        forge.can_write(&"reader".into()),
        Err(ForgeError::NotAllowed(_))
    ));
    let as_owner = connect("gitea", &gitea.git_url("team/app"), &gitea.token("owner"));
    assert_eq!(as_owner.can_write(&"bot".into()), Ok(true));
    assert_eq!(as_owner.can_write(&"reader".into()), Ok(false));

    // One more than a page holds.
    for _ in 0..51 {
        let issue = json!({"title": "Greet", "body": "Say hello.", "labels": [1]});
        api("POST /repos/team/app/issues", issue);
    }
    assert_eq!(forge.open_issues("ralph").unwrap().items.len(), 51);
    api("PATCH /repos/team/app/issues/2", json!({"state": "closed"}));
    assert_eq!(forge.open_issues("ralph").unwrap().items.len(), 50);
    let text = || forge.labelling(ISSUE, "ralph").unwrap().unwrap().text;
    assert_eq!(text(), as_labelled());
    eventually("an edit in a later second", || {
        api(
            "PATCH /repos/team/app/issues/1",
            json!({"body": fastrand::u64(..).to_string()}),
        );
        (text() == LabelledText::Unknown).then_some(())
    });
}
