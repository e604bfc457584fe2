//! The daily budget.

use jiff::{ToSpan, ZonedDateTime};
use ralph_fleet::PieceId;
use ralph_util::lock;

use super::rig::{Act, Rig};
use super::{start_hanging, stop};
use crate::budget::{Budget, Grant, Need};
use crate::{Event, Job, Status};

fn job(name: &str) -> Job {
    Job {
        repository: "localhost/o/a".to_owned(),
        piece: PieceId::try_from(name.to_owned()).unwrap(),
    }
}

fn caps(rig: &Rig) -> Vec<f64> {
    let started = lock(&rig.executor.started);
    started.iter().filter_map(|(_, cap)| *cap).collect()
}

#[test]
fn reservations_count_until_they_are_settled_and_a_new_day_starts_from_zero() {
    let mut rig = Rig::new(&[], &[]);
    rig.options.daily_budget = Some(10.0);
    rig.options.jobs = 2;
    let today: ZonedDateTime = "2030-05-01T23:00[Europe/Berlin]".parse().unwrap();
    let tomorrow = &today + 2.hours();
    // Each call is a new process's.
    let budget = || Budget::new(&rig.options);
    let reserve = |name, limit, now| {
        let need = Need {
            limit,
            ..Need::default()
        };
        budget().reserve(&job(name), need, now).unwrap()
    };
    let settle = |name, total, now| budget().settle(&job(name).piece, total, now).unwrap();
    let up_to = |cap| Grant::UpTo(Some(cap));

    assert_eq!(reserve("a", None, &today), up_to(5.0));
    assert_eq!(reserve("b", Some(2.0), &today), up_to(2.0));
    assert_eq!(reserve("c", None, &today), up_to(3.0));
    assert_eq!(reserve("d", None, &today), Grant::Refused);
    assert_eq!(reserve("a", None, &today), up_to(5.0), "it keeps its own");
    assert_eq!(settle("a", Some(4.0), &today), 4.0);
    assert_eq!(settle("a", Some(4.0), &today), 0.0, "it is charged once");
    assert_eq!(settle("b", None, &today), 2.0, "an unknown cost is all");
    assert_eq!(reserve("a", None, &today), up_to(5.0), "one more is left");
    assert_eq!(reserve("d", None, &today), Grant::Refused);

    assert_eq!(settle("a", Some(4.5), &tomorrow), 0.5);
    let spend = budget().spend(&tomorrow).unwrap();
    assert_eq!([spend.spent, spend.reserved], [0.5, 3.0]);
    assert_eq!(reserve("a", None, &tomorrow), up_to(9.5));
    assert_eq!(settle("a", Some(1.0), &tomorrow), 1.0, "it began anew");
    assert_eq!(budget().spend(&(&today + 3.days())).unwrap().reserved, 0.0);
}

#[test]
fn a_piece_that_uses_up_its_share_resumes_and_nobody_is_asked_until_its_own_limit() {
    let mut rig = Rig::new(&[1], &[Act::Commit(12.0); 4]);
    rig.options.daily_budget = Some(10.0);
    rig.options.jobs = 2;
    for _ in 0..2 {
        assert!(rig.service().run().unwrap().has_work_left);
        assert_eq!((caps(&rig), rig.comments()), (vec![5.0, 10.0], 0));
    }
    let is_spent = |event: &&Event| matches!(event, Event::BudgetSpent(_));
    assert_eq!(lock(&rig.events).iter().filter(is_spent).count(), 2);

    rig.options.daily_budget = Some(20.0);
    rig.options.issues.max_cost = Some(11.0);
    assert!(!rig.service().run().unwrap().has_work_left);
    assert_eq!((caps(&rig), rig.comments()), (vec![5.0, 10.0, 11.0], 1));
    assert_eq!(Status::read(&rig.options.home).unwrap().spend.spent, 11.0);
}

#[test]
fn a_stopped_or_killed_piece_is_charged_what_it_has_cost() {
    let mut rig = Rig::new(&[1], &[Act::Hang, Act::Commit(3.0)]);
    rig.options.daily_budget = Some(10.0);
    stop(start_hanging(&rig));
    // A kill leaves a reservation behind.
    let budget = Budget::new(&rig.options);
    let grant = budget.reserve(&job("issue-9-0"), Need::default(), &ZonedDateTime::now());
    assert_eq!(grant, Ok(Grant::UpTo(Some(9.0))));

    rig.service().run().unwrap();
    assert_eq!(caps(&rig), [10.0, 10.0]);
    let spend = Status::read(&rig.options.home).unwrap().spend;
    assert_eq!([spend.spent, spend.reserved], [3.0, 0.0]);
}

#[test]
fn a_damaged_ledger_is_refused_and_kept() {
    let rig = Rig::new(&[1], &[]);
    let file = rig.options.home.join("serve/budget.json");
    ralph_util::atomic::write(&file, b"{").unwrap();
    let error = rig.service().run().unwrap_err();
    assert!(error.message.contains("budget.json` cannot be read"));
    assert_eq!(std::fs::read(file).unwrap(), b"{");
}
