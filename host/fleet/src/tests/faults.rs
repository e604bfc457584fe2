//! Faults, kills and rival instances: whatever happens, nothing reaches the forge twice.

use std::collections::BTreeSet;
use std::sync::Barrier;

use ralph_model::forge::{CiState, ForgeError, Mergeability, ReviewDecision, Topic};

use super::world::*;
use crate::error::Result;
use crate::{Outcome, Piece, PieceId, Standing, Step, Wait};

/// Takes an issue to its merge while something goes wrong.
struct Scenario {
    world: World,
    /// The machine that carries on after a fault.
    successor: &'static str,
    /// The pieces that have been run, each with its machine.
    runs: BTreeSet<(PieceId, &'static str)>,
    failures: usize,
}

impl Scenario {
    fn new(successor: &'static str) -> Self {
        let mut world = World::labelled();
        world.settings.merge = true;
        Self {
            world,
            successor,
            runs: BTreeSet::new(),
            failures: 0,
        }
    }

    fn try_to_advance(&mut self, topic: Topic, agent: fn(&Piece) -> Outcome) -> Result<Standing> {
        let instance = self.world.instance();
        loop {
            let work = match instance.step(topic, BY_LABEL)? {
                Step::Rest(standing) => return Ok(standing),
                Step::Work(work) => *work,
            };
            self.runs
                .insert((work.piece().id.clone(), self.world.machine));
            let outcome = agent(work.piece());
            instance.apply(work, &outcome)?;
        }
    }

    fn advance(&mut self, topic: Topic, agent: fn(&Piece) -> Outcome) -> Standing {
        self.try_to_advance(topic, agent).unwrap_or_else(|_| {
            self.failures += 1;
            self.world.remote().is_down = false;
            if self.successor != self.world.machine {
                self.world.machine = self.successor;
                self.world.expire_claims();
            }
            self.try_to_advance(topic, agent).unwrap()
        })
    }

    fn play(&mut self) {
        self.advance(ISSUE, asking);
        self.world.forge().comment("owner", ISSUE, "English.");
        self.advance(ISSUE, committed);
        self.world.report(CiState::Failed);
        self.advance(REQUEST, committed);
        for line in [1, 2] {
            self.world
                .forge()
                .comment_on_line("owner", NUMBER, "a.txt", line, "Louder.");
        }
        self.advance(REQUEST, committed);
        self.world.conflict();
        self.advance(REQUEST, committed);
        self.world
            .change_request(|it| it.mergeability = Mergeability::Mergeable);
        self.world.report(CiState::Passed);
        self.world.review("owner", ReviewDecision::Approved);
        assert_eq!(self.advance(REQUEST, committed), Standing::Merged);

        let world = &self.world;
        assert_eq!(world.head(), "main/Build/MendCi/AddressComments/MergeBase");
        assert_eq!([ISSUE, REQUEST].map(|it| world.posted(it).len()), [1, 3]);
        assert_eq!(world.forge().inline_comments[&NUMBER].len(), 4);
        assert_eq!(world.forge().requests.len(), 1);
        assert!(!world.forge().issues[&ISSUE_NUMBER].is_open);
        // Only a piece that has left no trace on the remote is run again, by another machine.
        let pieces = BTreeSet::from_iter(self.runs.iter().map(|(piece, _)| piece));
        assert_eq!(pieces.len(), 5);
    }
}

#[test]
fn a_fault_at_any_call_to_the_forge_repeats_nothing() {
    let mut clean = Scenario::new("one");
    clean.play();
    let calls = clean.world.forge().calls.clone();
    for (at, method) in calls.iter().enumerate() {
        let is_write = ["post_comment", "create_request", "reply", "merge"].contains(method);
        let mut errors = vec![ForgeError::Unavailable("down".into())];
        errors.extend(is_write.then(|| ForgeError::Uncertain("lost".into())));
        for error in errors {
            let mut scenario = Scenario::new(if is_write || at % 2 == 0 {
                "two"
            } else {
                "one"
            });
            scenario.world.forge().fault_at = Some((at, error));
            scenario.play();
            assert_eq!(scenario.failures, 1);
            // Once a commit or a reply is on its way, its piece is never run again.
            let is_recorded = is_write && calls[..=at].contains(&"create_request");
            assert!(!is_recorded || scenario.runs.len() == 5, "{method} at {at}");
        }
    }
}

#[test]
fn a_kill_before_or_after_any_call_to_git_repeats_nothing() {
    let mut clean = Scenario::new("one");
    clean.play();
    assert!(clean.world.remote().notes.is_empty());
    let calls = clean.world.remote().calls;
    for at in 1..=calls {
        for (takes_effect, successor) in [(false, "one"), (true, "one"), (true, "two")] {
            let mut scenario = Scenario::new(successor);
            scenario.world.remote().fault = Some((at, takes_effect));
            scenario.play();
        }
    }
}

#[test]
fn a_claim_keeps_others_off_until_it_expires_and_its_old_holder_then_posts_nothing() {
    let mut world = World::labelled();
    let first = world.work(ISSUE, BY_LABEL);
    assert_eq!(world.waits_for(ISSUE), Wait::Claim);
    world.machine = "two";
    assert_eq!(world.waits_for(ISSUE), Wait::Claim);

    world.expire_claims();
    let second = world.work(ISSUE, BY_LABEL);
    assert_eq!(first.piece().id, second.piece().id);
    let outcome = asking(first.piece());
    let late = world.instance().apply(first, &outcome).unwrap();
    assert!(matches!(late, Standing::Waiting { wait, .. } if wait == Wait::Claim));
    assert!(world.posted(ISSUE).is_empty());

    // The holder itself takes a claim back at once, with the piece as it was.
    let piece = second.piece().clone();
    second.detach();
    world
        .remote()
        .branches
        .insert("main".into(), "main/2".into());
    world.machine = "one";
    assert_eq!(world.waits_for(ISSUE), Wait::Claim);
    world.machine = "two";
    assert_eq!(*world.work(ISSUE, BY_LABEL).piece(), piece);
}

#[test]
fn of_instances_that_race_one_works() {
    for _ in 0..20 {
        let mut world = World::labelled();
        let instances = ["one", "two", "three", "four"].map(|machine| {
            world.machine = machine;
            world.instance()
        });
        let barrier = Barrier::new(instances.len());
        std::thread::scope(|scope| {
            for instance in &instances {
                scope.spawn(|| {
                    barrier.wait();
                    if let Step::Work(work) = instance.step(ISSUE, BY_LABEL).unwrap() {
                        let outcome = asking(work.piece());
                        instance.apply(*work, &outcome).unwrap();
                    }
                });
            }
        });
        assert_eq!(world.posted(ISSUE).len(), 1);
    }
}
