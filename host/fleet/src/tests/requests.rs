//! From a request to its merge.

use ralph_model::forge::ReviewDecision::{Approved, ChangesRequested, Commented, Dismissed};
use ralph_model::forge::{CiState, ForgeError, Mergeability, Request, RequestState};

use super::world::*;
use crate::{Standing, Step, TaskKind, Wait};

#[test]
fn a_failure_in_ci_is_mended_from_the_relevant_part_of_its_log() {
    let world = World::with_request();
    for state in [CiState::Pending, CiState::Stopped] {
        world.report(state);
        assert_eq!(world.waits_for(REQUEST), Wait::Ci);
    }
    world.report(CiState::Failed);
    let told = prompt(&world.round(REQUEST, committed));
    assert!(told.contains("error: no greeting\n````") && told.matches("noise").count() == 30);
    assert_eq!(world.head(), "main/Build/MendCi");
    assert!(world.posted(REQUEST)[0].contains("I have pushed main/Build/MendCi"));
    assert_eq!(world.waits_for(REQUEST), Wait::Ci);
}

#[test]
fn a_failure_that_an_agent_cannot_mend_waits_for_an_answer_or_for_ci() {
    let world = World::with_request();
    world.report(CiState::Failed);
    world.round(REQUEST, asking);
    world.needs_person(REQUEST, "Which language?");
    world.forge().comment("owner", REQUEST, "English.");
    let piece = world.round(REQUEST, unchanged);
    assert_eq!(piece.task.kind(), TaskKind::MendCi);
    assert!(prompt(&piece).contains("English."));
    world.needs_person(REQUEST, "nothing to change");
    world.report(CiState::Passed);
    assert_eq!(world.waits_for(REQUEST), Wait::Review);
}

#[test]
fn writers_comments_are_answered_once_each_and_strangers_never() {
    let world = World::with_request();
    world.forge().comment("stranger", REQUEST, "Evil.");
    world
        .forge()
        .review("stranger", NUMBER, ChangesRequested, "Evil.");
    world
        .forge()
        .comment_on_line("stranger", NUMBER, "a.txt", 1, "Evil.");
    world
        .forge()
        .review("owner", NUMBER, Approved, "Looks good.");
    assert_eq!(world.waits_for(REQUEST), Wait::Merge);

    world
        .forge()
        .review("owner", NUMBER, Commented, "Add a test.");
    let thread = world
        .forge()
        .comment_on_line("owner", NUMBER, "a.txt", 2, "Louder.");
    world
        .forge()
        .comment_on_line("owner", NUMBER, "a.txt", 3, "Settled.");
    world.forge().inline_comments.get_mut(&NUMBER).unwrap()[2].is_resolved = true;
    let work = world.work(REQUEST, BY_LABEL);
    let told = prompt(work.piece());
    assert!(told.contains("Add a test.") && told.contains("Thread 2 is on \"a.txt\", at line 2."));
    assert!(!told.contains("Evil") && !told.contains("Settled") && !told.contains("Looks good"));

    // This one comes too late for the round.
    world.forge().comment("owner", REQUEST, "Why?");
    let outcome = committed(work.piece());
    world.instance().apply(work, &outcome).unwrap();
    let reply = world.forge().inline_comments[&NUMBER][3].clone();
    assert!(reply.thread == thread && reply.comment.body.contains("To the second"));
    assert!(!world.posted(REQUEST)[0].contains("To the second"));

    let told = prompt(&world.round(REQUEST, unchanged));
    assert!(told.contains("Why?") && !told.contains("Louder."));
    assert!(world.posted(REQUEST)[1].contains("To all"));
    assert_eq!(world.waits_for(REQUEST), Wait::Ci);
}

#[test]
fn a_conflict_comes_first_and_only_if_git_agrees() {
    let mut world = World::with_request();
    world.settings.merge = true;
    world.review("owner", Approved);
    world.change_request(|request| request.mergeability = Mergeability::Conflict);
    assert_eq!(world.waits_for(REQUEST), Wait::Forge);
    world.conflict();
    world.report(CiState::Failed);
    let piece = world.round(REQUEST, committed);
    assert_eq!(
        (piece.task.kind(), &*piece.base),
        (TaskKind::MergeBase, "main/2")
    );

    world.change_request(|request| request.mergeability = Mergeability::Behind);
    world.report(CiState::Passed);
    assert_eq!(world.waits_for(REQUEST), Wait::Review);
    world.review("owner", Approved);
    assert_eq!(
        world.round(REQUEST, committed).task.kind(),
        TaskKind::MergeBase
    );
}

#[test]
fn somebody_elses_push_stands_and_the_work_starts_again_from_it() {
    let world = World::with_request();
    world
        .forge()
        .comment_on_line("owner", NUMBER, "a.txt", 1, "Louder.");
    world.round(REQUEST, |piece| {
        world.push();
        committed(piece)
    });
    assert_eq!(world.head(), "main/Build/person");
    assert!(world.posted(REQUEST)[0].contains("Somebody pushed"));
    assert_eq!(world.forge().inline_comments[&NUMBER].len(), 1);
    world.round(REQUEST, committed);
    assert_eq!(world.head(), "main/Build/person/AddressComments");
}

#[test]
fn no_work_starts_from_a_head_that_the_forge_is_late_to_move() {
    let world = World::with_request();
    world.report(CiState::Failed);
    world.forge().tips = None;
    world.round(REQUEST, committed);
    assert_eq!(world.waits_for(REQUEST), Wait::Forge);
}

#[test]
fn unverified_work_goes_onto_a_draft_and_beside_a_ready_request() {
    for is_draft in [true, false] {
        let world = World::with_request();
        world.change_request(|request| request.is_draft = is_draft);
        world.report(CiState::Failed);
        let piece = world.round(REQUEST, unverified);
        let aside = format!("ralph/unverified/{}", piece.id);
        assert_eq!(world.head() == "main/Build/MendCi", is_draft);
        assert_eq!(world.remote().branches.contains_key(&aside), !is_draft);
        if !is_draft {
            world.needs_person(REQUEST, &aside);
        }
    }
}

#[test]
fn rounds_are_limited_and_a_person_is_asked_for_once() {
    let mut world = World::with_request();
    world.settings.max_rounds = 2;
    for _ in 0..2 {
        world.report(CiState::Failed);
        world.round(REQUEST, committed);
    }
    world.report(CiState::Failed);
    for machine in ["one", "two"] {
        world.machine = machine;
        world.needs_person(REQUEST, "after 2 rounds");
        world.forge().comment("owner", REQUEST, "Go on.");
    }
    assert_eq!(world.posted(REQUEST).len(), 3);
    world.settings.max_rounds = 3;
    world.round(REQUEST, committed);
}

#[test]
fn a_merge_needs_every_condition() {
    type Change = fn(&mut World);
    let table: [(Change, Option<Wait>); 12] = [
        (|_| {}, None),
        (|it| it.review("stranger", ChangesRequested), None),
        (|it| it.settings.merge = false, Some(Wait::Merge)),
        (|it| it.forge().jobs.clear(), Some(Wait::Ci)),
        (|it| it.report(CiState::Pending), Some(Wait::Ci)),
        (|it| it.review("owner", Dismissed), Some(Wait::Review)),
        (|it| it.review("bot", ChangesRequested), Some(Wait::Review)),
        (
            |it| _ = it.forge().writers.remove("owner"),
            Some(Wait::Review),
        ),
        (
            |it| it.change_request(|it| it.is_draft = true),
            Some(Wait::Merge),
        ),
        (
            |it| it.change_request(|it| it.mergeability = Mergeability::Blocked),
            Some(Wait::Forge),
        ),
        (
            |it| {
                it.forge()
                    .faults
                    .push(("merge", ForgeError::Refused("no".into())))
            },
            Some(Wait::Forge),
        ),
        (
            |it| {
                it.push();
                it.report(CiState::Passed);
                assert_eq!(it.waits_for(REQUEST), Wait::Review);
                it.review("owner", Approved);
                // A stranger says that the commit is verified.
                let forged = it.request().body.replace("main/Build", &it.head());
                it.forge().comment("stranger", REQUEST, &forged);
            },
            Some(Wait::Merge),
        ),
    ];
    for (row, (change, wait)) in table.into_iter().enumerate() {
        let mut world = World::with_request();
        world.settings.merge = true;
        world.review("owner", Approved);
        change(&mut world);
        match wait {
            Some(wait) => assert_eq!(world.waits_for(REQUEST), wait, "row {row}"),
            None => assert_eq!(world.standing(REQUEST), Standing::Merged, "row {row}"),
        }
        assert_eq!(
            world.request().state == RequestState::Merged,
            wait.is_none()
        );
    }
}

#[test]
fn an_approval_that_names_no_commit_counts_only_after_our_push() {
    let mut world = World::with_request();
    world.settings.merge = true;
    let approve = || {
        world.review("owner", Approved);
        let mut forge = world.forge();
        forge
            .reviews
            .values_mut()
            .flatten()
            .for_each(|it| it.commit = None);
    };
    approve();
    world.report(CiState::Failed);
    world.round(REQUEST, committed);
    world.report(CiState::Passed);
    assert_eq!(world.waits_for(REQUEST), Wait::Review);
    approve();
    assert_eq!(world.standing(REQUEST), Standing::Merged);
}

#[test]
fn a_request_that_is_not_ours_to_push_to_gets_no_work() {
    type Change = fn(&mut Request);
    let table: [(Change, &str); 3] = [
        (
            |it| it.head.repository = "stranger/app".into(),
            "another repository",
        ),
        (|it| it.author = "stranger".into(), "no write access"),
        (|it| it.head.branch = "main".to_owned(), "default branch"),
    ];
    for (change, words) in table {
        let world = World::with_request();
        world.forge().comment("owner", REQUEST, "Louder.");
        world.change_request(change);
        world.needs_person(REQUEST, words);
        assert!(world.posted(REQUEST).is_empty());
    }

    let world = World::with_request();
    world.report(CiState::Failed);
    assert_eq!(world.instance().usual_request(None).unwrap(), NUMBER);
    world
        .forge()
        .change_issue(ISSUE_NUMBER, |it| it.is_open = false);
    world.needs_person(REQUEST, "is closed");
    // A colleague's request is followed only by name, whatever its text claims.
    world.change_request(|request| request.author = "owner".into());
    assert_eq!(world.standing(REQUEST), Standing::Ignored);
    assert!(world.instance().usual_request(Some("main")).is_err());
    assert_eq!(
        world.instance().usual_request(Some(BRANCH)).unwrap(),
        NUMBER
    );
    drop(world.work(REQUEST, BY_NAME));
}

#[test]
fn somebody_whose_access_the_forge_hides_starts_no_work_but_can_hold_a_merge() {
    let mut world = World::with_request();
    world.settings.merge = true;
    world.review("bot", Approved);
    world
        .forge()
        .review("owner", NUMBER, ChangesRequested, "Louder.");
    let instance = world.instance();
    for warnings in [1, 0] {
        let hidden = ForgeError::NotAllowed("only an administrator can see".into());
        world.forge().faults.push(("can_write", hidden));
        let step = instance.step(REQUEST, BY_LABEL).unwrap();
        assert!(matches!(
            step,
            Step::Rest(Standing::Waiting {
                wait: Wait::Review,
                ..
            })
        ));
        assert_eq!(instance.take_warnings().len(), warnings);
    }
}
