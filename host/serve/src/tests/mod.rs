//! The service's logic, over forges in memory.

mod budget;
mod rig;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use ralph_model::forge::{
    CiJob, CiState, ForgeError, Issue, IssueNumber, Mergeability, RequestNumber, Topic,
};
use ralph_util::lock;

use self::rig::{Act, Rig, Scripted, until};
use crate::{Event, PieceResult, Service, Status, TopicState};

const FIRST: IssueNumber = IssueNumber(1);

/// Starts the first issue's job, which has to be one that hangs.
fn start_hanging(rig: &Rig) -> Arc<Service> {
    let service = rig.service();
    service.pass_all();
    service.start_tenders();
    until(|| service.state_of(Topic::Issue(FIRST)) == Some(TopicState::Working));
    service
}

fn stop(service: Arc<Service>) {
    service.stop();
    until(|| !service.is_busy());
    service.unlock();
}

#[test]
fn repositories_take_turns_and_a_restart_repeats_nothing() {
    let rig = Rig::new(&[3, 1], &[]);
    let service = rig.service();
    service.rounds(1);
    let expected = ["a issue-1", "b issue-1", "a issue-2", "a issue-3"];
    assert_eq!(rig.started(), expected);
    stop(service);

    let summary = rig.service().run().unwrap();
    assert!(!summary.had_problems && !summary.has_work_left);
    assert_eq!((rig.started().len(), rig.comments()), (4, 3));
    let status = Status::read(&rig.options.home).unwrap();
    let topics = &status.repositories["localhost/o/a"].topics;
    let states = Vec::from_iter(topics.iter().map(|it| it.state));
    assert_eq!(states, [TopicState::NeedsPerson; 3]);
}

#[test]
fn idle_passes_are_cheap_and_still_find_what_the_lists_do_not_show() {
    let rig = Rig::new(&[2], &[Act::Commit(0.0)]);
    let forge = &rig.forges[0];
    let blocker = forge.state().open_issue("owner", "By hand", "");
    rig.issue(0, "Depends on #3");
    let blocked = rig.issue(0, "");
    forge.state().blockers.insert(blocked, vec![blocker]);
    let request = RequestNumber(6);
    let service = rig.service();
    service.rounds(3);
    assert_eq!(rig.started(), ["a issue-1", "a issue-2"]);

    let set_ci = |state| {
        let head = forge.state().requests[&request].head_commit.clone();
        let job = CiJob {
            state,
            ..CiJob::default()
        };
        forge.state().jobs.insert(head, vec![job]);
    };
    let assert_idle = || {
        for _ in 0..40 {
            forge.state().calls.clear();
            service.rounds(1);
            let calls = forge.state().calls.clone();
            assert!(
                calls.len() == 1 || calls == ["open_issues", "open_requests"],
                "{calls:?}"
            );
        }
    };
    assert_idle();
    set_ci(CiState::Passed);
    service.rounds(20);
    assert_idle();

    let mut state = forge.state();
    state.requests.get_mut(&request).unwrap().mergeability = Mergeability::Blocked;
    state.calls.clear();
    drop(state);
    service.rounds(10);
    assert!(forge.state().calls.contains(&"reviews"), "it took a step");

    set_ci(CiState::Failed);
    service.rounds(10);
    assert_eq!(rig.started()[2..], ["a request-6"]);
    forge.state().change_issue(blocker, |it| it.is_open = false);
    service.rounds(10);
    let mut last = rig.started().split_off(3);
    last.sort();
    assert_eq!(last, ["a issue-4", "a issue-5"]);

    // Without its issue's label, a request is left alone.
    forge.state().change_issue(FIRST, |it| it.labels.clear());
    service.rounds(2);
    forge
        .state()
        .comment("owner", Topic::Request(request), "Again.");
    service.rounds(2);
    assert_eq!(service.state_of(Topic::Request(request)), None);
    assert_eq!(rig.started().len(), 5);
}

#[test]
fn a_reply_in_the_second_of_the_last_change_is_found() {
    let rig = Rig::new(&[1], &[]);
    let topic = Topic::Issue(FIRST);
    let service = rig.service();
    let forge = &rig.forges[0];
    forge.state().now = Timestamp::now() + SignedDuration::from_hours(1);
    service.rounds(2);
    let mut state = forge.state();
    let listed = state.issues[&FIRST].clone();
    state.comment("owner", topic, "That one.");
    state.issues.insert(FIRST, listed);
    drop(state);
    until(|| {
        service.rounds(1);
        rig.started().len() == 2
    });
}

#[test]
fn work_stops_on_an_issue_that_is_closed_or_has_lost_its_label() {
    let changes: [fn(&mut Issue); 2] = [|it| it.is_open = false, |it| it.labels.clear()];
    for change in changes {
        let rig = Rig::new(&[1], &[Act::Hang]);
        let service = start_hanging(&rig);
        rig.forges[0].state().change_issue(FIRST, change);
        service.rounds(3);
        assert_eq!(rig.results(), [PieceResult::Cancelled]);
        assert!(lock(&rig.executor.jobs).is_empty());
        assert_eq!(service.state_of(Topic::Issue(FIRST)), None);
        assert_eq!(rig.comments(), 0);
    }
}

#[test]
fn a_failing_repository_backs_off_and_stops_no_other() {
    let mut rig = Rig::new(&[1, 1], &[]);
    rig.options.interval = Duration::from_mins(1);
    let service = rig.service();
    assert_eq!(service.ailments().len(), 2);
    let minutes_to_next_pass = |outage| {
        rig.forges[0].state().outage = outage;
        let before = Instant::now();
        service.pass_all();
        let due_at = lock(&service.states)[0].due_at.unwrap();
        (due_at - before).as_secs() / 60
    };
    let down = || Some(ForgeError::Unavailable("it is down".to_owned()));
    let pauses = [(); 6].map(|()| minutes_to_next_pass(down()));
    assert_eq!(pauses, [1, 2, 4, 8, 15, 15]);
    let limited = ForgeError::RateLimited(Duration::from_mins(40));
    assert_eq!(minutes_to_next_pass(Some(limited)), 40);
    service.rounds(1);
    assert_eq!(rig.started(), ["b issue-1"]);
    let ailment = "localhost/o/a: its last pass has failed";
    assert_eq!(service.ailments(), [ailment]);

    assert_eq!(minutes_to_next_pass(None), 1);
    assert!(service.ailments().is_empty());
    let later = Timestamp::now() + SignedDuration::from_mins(9);
    let ailment = lock(&service.states)[0].ailment(rig.options.interval, later);
    assert_eq!(ailment, Some("its next pass is overdue"));
}

#[test]
fn one_failing_topic_stops_no_other() {
    for error in [ForgeError::Unavailable, ForgeError::NotAllowed] {
        let rig = Rig::new(&[2], &[]);
        let fault = ("issue", error("no".to_owned()));
        rig.forges[0].state().faults.push(fault);
        let service = rig.service();
        service.rounds(2);
        assert_eq!(rig.started(), ["a issue-2"]);
        let state = service.state_of(Topic::Issue(FIRST));
        assert_eq!(state, Some(TopicState::Failing));
        service.rounds(1);
        assert_eq!(rig.started().len(), 2);
    }
}

#[test]
fn a_piece_is_given_up_at_its_third_crash_but_never_for_want_of_an_agent() {
    let acts = [Act::Refuse, Act::Crash, Act::Crash, Act::Refuse, Act::Crash];
    let rig = Rig::new(&[1], &acts);
    for tries in 1..=4 {
        assert!(rig.service().run().unwrap().had_problems);
        assert_eq!((rig.started().len(), rig.comments()), (tries, 0));
    }
    rig.service().run().unwrap();
    let comments = &rig.forges[0].state().comments[&Topic::Issue(FIRST)];
    assert!(comments[0].body.contains("it crashed"), "{comments:?}");
}

#[test]
fn after_a_job_has_failed_its_repository_starts_none_for_a_while() {
    let mut rig = Rig::new(&[2], &[Act::Refuse]);
    rig.options.is_once = false;
    let service = rig.service();
    service.rounds(2);
    assert_eq!(rig.started(), ["a issue-1"]);
    service.rounds(1);
    assert_eq!(rig.started()[1..], ["a issue-2", "a issue-1"]);
}

#[test]
fn a_failed_publication_is_finished_without_a_second_job() {
    let rig = Rig::new(&[1], &[Act::Commit(2.0)]);
    let fault = ("create_request", ForgeError::Unavailable("down".to_owned()));
    rig.forges[0].state().faults.push(fault);
    let service = rig.service();
    service.rounds(4);
    assert_eq!(rig.forges[0].state().requests.len(), 1);
    assert_eq!(rig.started().len(), 1);
    assert!(lock(&rig.executor.jobs).is_empty());
    let charged = "ralph_serve_spent_today_dollars 2\n";
    assert!(service.metrics().contains(charged));
}

#[test]
fn a_second_instance_leaves_a_running_piece_alone_and_a_stop_hands_it_over() {
    let mut rig = Rig::new(&[1], &[Act::Hang]);
    let first = start_hanging(&rig);
    rig.service().run().unwrap();
    let is_standing_by = |event: &Event| matches!(event, Event::StandingBy { .. });
    assert!(lock(&rig.events).iter().any(is_standing_by));

    let first_executor = std::mem::take(&mut rig.executor);
    rig.options.home = rig.root.join("other");
    let second = rig.service();
    second.rounds(2);
    assert_eq!(
        second.state_of(Topic::Issue(FIRST)),
        Some(TopicState::Waiting)
    );
    assert!(rig.started().is_empty());

    stop(first);
    assert!(lock(&first_executor.jobs).is_empty());
    second.rounds(2);
    assert_eq!(
        rig.results(),
        [PieceResult::Interrupted, PieceResult::Asked]
    );
}

#[test]
fn jobs_that_outlive_the_service_are_taken_up_or_removed() {
    let mut rig = Rig::new(&[3], &[]);
    let mut executor = Scripted::default();
    executor.outlives_service = true;
    lock(&executor.acts).extend([Act::Hang; 2]);
    rig.executor = Arc::new(executor);
    rig.options.jobs = 2;
    let service = start_hanging(&rig);
    until(|| rig.started().len() == 2);
    stop(service);
    assert_eq!(lock(&rig.executor.jobs).len(), 2);

    lock(&rig.executor.jobs)
        .values_mut()
        .for_each(|it| *it = Act::Ask);
    rig.forges[0]
        .state()
        .change_issue(FIRST, |it| it.is_open = false);
    rig.service().run().unwrap();
    assert_eq!(rig.started()[2..], ["a issue-3"]);
    assert_eq!(rig.comments(), 2);
    assert!(lock(&rig.executor.jobs).is_empty());
}

#[test]
fn metrics_count_topics_and_escape_names() {
    let rig = Rig::new(&[2], &[]);
    rig.forges[0].state().info.name = "o/\"a\\\n".into();
    let service = rig.service();
    service.pass_all();
    let page = service.metrics();
    for line in [
        "# TYPE ralph_serve_passes_total counter",
        "ralph_serve_healthy 1",
        r#"ralph_serve_topics{repository="localhost/o/\"a\\\n",kind="issue",state="queued"} 2"#,
    ] {
        assert!(page.lines().any(|it| it == line), "{page}");
    }
}
