//! A backlog of stories, the rule for which story comes next, and the checks of its dependencies.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

use crate::StoryId;
use crate::limits::elapsed_ms;
use crate::text::list;

/// The most bytes that a backlog's file may have.
pub const BACKLOG_LIMIT: u64 = 64 << 20;
/// The most stories that a backlog may have.
pub const STORY_LIMIT: usize = 100_000;
/// The most dependency cycles that are warned of.
const CYCLES_SHOWN: usize = 10;
/// The most stories of an earlier stage that a story is said to wait for.
const STAGE_SHOWN: usize = 5;

/// A story's status, whatever the backlog's format calls it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// The story has not been started.
    #[default]
    Open,
    /// A run or a person is working on the story.
    InProgress,
    /// The story is finished.
    Done,
    /// The story was given up, or has a question, and waits for a person.
    Blocked,
    /// A person has asked for the story's work to be revised.
    ToRevise,
    /// The story's work waits for a person's review.
    NeedsReview,
    /// A person is still writing the story.
    InDesign,
    /// The file has a status that its tracker does not know.
    Unknown,
}

/// One item of a backlog, with no more than the engine needs to schedule it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Story {
    /// Identifies the story in its backlog. In some formats it is only the story's position.
    pub id: StoryId,
    /// The story's name, for people.
    pub title: String,
    /// The status that the file gives the story.
    pub status: Status,
    /// The status as the file spells it, if the format has words for statuses.
    #[serde(rename = "word")]
    pub raw_status: Option<String>,
    /// Why the story needs a person.
    pub reason: Option<String>,
    /// The story's place in the order: the lowest goes first, and one with none last.
    pub priority: Option<f64>,
    /// The ids of the stories that must be done first.
    pub depends_on: Vec<StoryId>,
    /// When work on the story began, as the file has it.
    pub started_at: Option<String>,
    /// A hash of what the story asks for, by which a change to that is noticed.
    #[serde(skip)]
    pub content_hash: u64,
    /// The story waits until every story of a lower stage is settled. With none, it waits for none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<u32>,
    /// Why the story is not to be built, if it is not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
}

impl Story {
    /// Whether the story is done or skipped, so that nothing waits for it.
    pub fn is_settled(&self) -> bool {
        self.status == Status::Done || self.skipped.is_some()
    }

    /// Returns why the story is skipped, or else why it needs a person.
    pub fn explanation(&self) -> Option<&String> {
        let skipped = self
            .skipped
            .as_ref()
            .filter(|_| self.status != Status::Done);
        skipped.or(self.reason.as_ref())
    }
}

/// A new status for one story, for its tracker to write.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoryUpdate {
    /// The new status.
    pub status: Status,
    /// The spelling to use, when an earlier status is being put back.
    #[serde(rename = "word")]
    pub raw_status: Option<String>,
    /// Why the story needs a person.
    pub reason: Option<String>,
    /// The time of the change, in RFC 3339.
    pub at: String,
}

impl StoryUpdate {
    /// Makes an update with no spelling or reason.
    pub fn new(status: Status, at: Timestamp) -> Self {
        Self {
            status,
            raw_status: None,
            reason: None,
            at: format!("{at:.3}"),
        }
    }

    /// Makes the update that puts back the status that `story` has, as it was spelled.
    pub fn restoring(story: &Story, at: Timestamp) -> Self {
        Self {
            raw_status: story.raw_status.clone(),
            ..Self::new(story.status, at)
        }
    }

    /// Makes the update that undoes the taking of a story. One that had been abandoned in progress
    /// becomes open.
    pub fn reopening(story: &Story, at: Timestamp) -> Self {
        match story.status {
            Status::InProgress => Self::new(Status::Open, at),
            _ => Self::restoring(story, at),
        }
    }

    /// Changes a story as its backlog would.
    pub fn apply_to(&self, story: &mut Story) {
        story.status = self.status;
        story.raw_status.clone_from(&self.raw_status);
        story.reason.clone_from(&self.reason);
    }
}

/// An update that a work source is to get.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ItemChange {
    /// The update.
    pub update: StoryUpdate,
    /// Whether it is sent even if somebody else has taken or finished the item by then.
    pub is_forced: bool,
}

/// The stories of a backlog, as its tracker or work source reads them.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Backlog {
    /// The name of the whole piece of work.
    pub title: String,
    /// The branch that `--branch` works on, unless the user names one.
    pub branch: Option<String>,
    /// Conditions that all work must meet. Those that are shell lines become checks.
    pub quality_gates: Vec<String>,
    /// The stories, in the file's order.
    pub stories: Vec<Story>,
    /// Whether a story in progress may be taken, as the format's own tool would.
    pub resumes_in_progress: bool,
    /// What the tracker has found odd in the file.
    #[serde(rename = "warnings")]
    pub remarks: Vec<String>,
    /// Whether a work source has listed the stories. Their ids then never change, and one that is
    /// in progress is somebody's until they release it.
    #[serde(skip)]
    pub is_from_source: bool,
}

/// The group under which a story is shown. It follows from the status and the dependencies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bucket {
    /// The story is finished.
    Done,
    /// The story needs a person, as one with [`Status::Blocked`] does.
    Attention,
    /// The story is in progress.
    Active,
    /// The story is still being written.
    InDesign,
    /// The story is open, and its dependencies are done.
    Ready,
    /// The story is open, and waits for a dependency or an earlier stage.
    #[serde(rename = "blocked")]
    Waiting,
    /// The story is not to be built.
    Skipped,
}

display_as_serialized!(Bucket);

/// Which stories may be taken besides the open ones.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Eligibility {
    /// Whether stories that are to be revised or reviewed may be taken.
    pub include_revise: bool,
    /// How long a story may be in progress before it counts as abandoned, and may be taken.
    pub stale_after_seconds: Option<u64>,
}

impl Eligibility {
    /// Whether the story's status allows it to be taken.
    fn admits(&self, story: &Story, now: Timestamp) -> bool {
        match (story.status, self.stale_after_seconds) {
            (Status::Open, _) => true,
            (Status::ToRevise | Status::NeedsReview, _) => self.include_revise,
            (Status::InProgress, Some(limit)) => {
                let started = story.started_at.as_ref().and_then(|time| time.parse().ok());
                started.is_none_or(|started| elapsed_ms(started, now) / 1000 > limit)
            }
            _ => false,
        }
    }
}

impl Backlog {
    /// Returns each story with its bucket, in the file's order.
    pub fn buckets(&self) -> impl Iterator<Item = (&Story, Bucket)> {
        let is_unblocked = self.unblocked();
        self.stories.iter().map(move |story| {
            let bucket = match story.status {
                Status::Done => Bucket::Done,
                _ if story.skipped.is_some() => Bucket::Skipped,
                Status::InProgress => Bucket::Active,
                Status::InDesign => Bucket::InDesign,
                Status::Open if is_unblocked(story) => Bucket::Ready,
                Status::Open => Bucket::Waiting,
                Status::Blocked | Status::ToRevise | Status::NeedsReview | Status::Unknown => {
                    Bucket::Attention
                }
            };
            (story, bucket)
        })
    }

    /// Returns the story to take next: of those that can be taken, the first of lowest priority.
    pub fn next(
        &self,
        eligibility: &Eligibility,
        now: Timestamp,
        is_set_aside: impl Fn(&Story) -> bool,
    ) -> Option<&Story> {
        let is_unblocked = self.unblocked();
        let can_be_taken = |story: &&Story| {
            let is_admitted = match story.status {
                Status::InProgress if self.is_from_source => false,
                Status::InProgress if self.resumes_in_progress => true,
                _ => eligibility.admits(story, now),
            };
            is_admitted && !story.is_settled() && is_unblocked(story) && !is_set_aside(story)
        };
        let rank = |story: &Story| story.priority.unwrap_or(f64::INFINITY);
        let candidates = self.stories.iter().filter(can_be_taken);
        candidates.min_by(|a, b| rank(a).total_cmp(&rank(b)))
    }

    /// Returns a test of whether a story's dependencies and all earlier stages are settled.
    fn unblocked(&self) -> impl Fn(&Story) -> bool {
        let settled = self.stories.iter().filter(|story| story.is_settled());
        let settled: HashSet<&str> = settled.map(|story| story.id.as_str()).collect();
        let stage = self.present_stage();
        move |story| {
            let mut needed = story.depends_on.iter();
            story.stage <= stage && needed.all(|id| settled.contains(id.as_str()))
        }
    }

    /// Returns the lowest stage that has an unfinished story.
    fn present_stage(&self) -> Option<u32> {
        self.unfinished().filter_map(|story| story.stage).min()
    }

    /// Returns a function that lists what a story waits for: its unfinished dependencies or, if it
    /// has none, the first few stories of the stage that holds it back.
    pub fn awaited(&self) -> impl Fn(&Story) -> Vec<StoryId> {
        let settled = self.stories.iter().filter(|story| story.is_settled());
        let settled: HashSet<&str> = settled.map(|story| story.id.as_str()).collect();
        let stage = self.present_stage();
        let in_stage = self.unfinished().filter(|story| story.stage == stage);
        let in_stage = Vec::from_iter(in_stage.map(|story| story.id.clone()).take(STAGE_SHOWN));
        move |story| {
            let needed = story
                .depends_on
                .iter()
                .filter(|id| !settled.contains(id.as_str()));
            match Vec::from_iter(needed.cloned()) {
                needed if needed.is_empty() && story.stage > stage => in_stage.clone(),
                needed => needed,
            }
        }
    }

    /// Returns the stories that need a person, and for which a later stage waits.
    pub fn holding_back(&self) -> impl Iterator<Item = &Story> {
        let stage = self.present_stage();
        let has_later = self.unfinished().any(|story| story.stage > stage);
        self.buckets().filter_map(move |(story, bucket)| {
            let needs_person = matches!(bucket, Bucket::Attention | Bucket::InDesign);
            (has_later && needs_person && story.stage == stage).then_some(story)
        })
    }

    /// Returns the stories that are neither done nor skipped.
    pub fn unfinished(&self) -> impl Iterator<Item = &Story> {
        self.stories.iter().filter(|story| !story.is_settled())
    }

    /// Returns how many stories are done or to be done, which leaves out the skipped ones.
    pub fn planned(&self) -> usize {
        let counts = |story: &&Story| story.status == Status::Done || story.skipped.is_none();
        self.stories.iter().filter(counts).count()
    }

    /// Returns why no run can work from this backlog, if none can.
    pub fn defect(&self) -> Option<String> {
        let mut seen = BTreeSet::new();
        let ids = self.stories.iter().map(|story| story.id.as_str());
        let repeated: BTreeSet<_> = ids.filter(|id| !seen.insert(*id)).collect();
        match self.stories.len() {
            0 => Some("it has no stories".to_owned()),
            count if count > STORY_LIMIT => Some(format!(
                "it has more than the limit of {STORY_LIMIT} stories"
            )),
            _ if repeated.is_empty() => None,
            _ => Some(format!("it repeats the id {}", list(repeated))),
        }
    }

    /// Returns the tracker's remarks, and a warning for each dependency that can never be met.
    pub fn warnings(&self) -> Vec<String> {
        let ids = self.stories.iter().map(|story| story.id.as_str());
        let positions: HashMap<_, u32> = ids.zip(0..).collect();
        let mut dependencies = Vec::new();
        let mut warnings = self.remarks.clone();
        for story in self.unfinished() {
            let mut unknown = Vec::new();
            for id in &story.depends_on {
                let Some(&position) = positions.get(id.as_str()) else {
                    unknown.push(id);
                    continue;
                };
                dependencies.push((positions[story.id.as_str()], position));
                let needed = &self.stories[position as usize];
                if story.stage.is_some() && needed.stage > story.stage && !needed.is_settled() {
                    let waiting = &story.id;
                    warnings.push(format!(
                        "`{waiting}` depends on `{id}`, which comes after it"
                    ));
                }
            }
            if !unknown.is_empty() {
                let unknown = list(unknown);
                warnings.push(format!(
                    "`{}` depends on the unknown story {unknown}",
                    story.id
                ));
            }
        }
        for cycle in cycles(dependencies).iter().take(CYCLES_SHOWN) {
            let ids = list(cycle.iter().map(|node| &self.stories[node.index()].id));
            warnings.push(format!("these stories form a dependency cycle: {ids}"));
        }
        warnings
    }

    /// Returns a function that finds the stories of an earlier reading in this one. Ids that are
    /// only positions shift when a story is inserted, so for those the title counts for more.
    pub fn locator<'a>(&'a self) -> impl Fn(&Story) -> Option<&'a Story> {
        let stories = self.stories.iter();
        let by_id: HashMap<_, _> = stories.clone().map(|it| (it.id.as_str(), it)).collect();
        let by_title: HashMap<_, _> = stories.map(|it| (it.title.as_str(), it)).collect();
        move |earlier| {
            let same_id = by_id.get(earlier.id.as_str()).copied();
            let is_number = earlier.id.bytes().all(|byte| byte.is_ascii_digit());
            let is_position = is_number && !self.is_from_source;
            if !is_position || same_id.is_some_and(|story| story.title == earlier.title) {
                return same_id;
            }
            by_title.get(earlier.title.as_str()).copied().or(same_id)
        }
    }
}

/// Returns the groups of nodes that lie on cycles, in order, each from its lowest node.
fn cycles(edges: Vec<(u32, u32)>) -> Vec<Vec<NodeIndex>> {
    let graph = DiGraph::<(), ()>::from_edges(edges);
    // Unlike Tarjan's, this search does not recurse, and a chain may be 100,000 stories long.
    let mut cycles = kosaraju_scc(&graph);
    cycles.retain(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]));
    for nodes in &mut cycles {
        let lowest = (0..nodes.len()).min_by_key(|&index| nodes[index]);
        nodes.rotate_left(lowest.unwrap_or(0));
    }
    cycles.sort();
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backlog(dependencies: impl IntoIterator<Item = Vec<usize>>) -> Backlog {
        let story = |(id, depends_on): (usize, Vec<usize>)| Story {
            id: id.to_string().into(),
            depends_on: depends_on.iter().map(|id| id.to_string().into()).collect(),
            ..Story::default()
        };
        Backlog {
            stories: dependencies.into_iter().enumerate().map(story).collect(),
            ..Backlog::default()
        }
    }

    /// Makes a backlog from words such as `2b`: a stage or `-`, and then a letter for the status.
    fn staged(words: &str) -> Backlog {
        let mut backlog = backlog(words.split(' ').map(|_| Vec::new()));
        for (story, word) in backlog.stories.iter_mut().zip(words.split(' ')) {
            story.stage = word[..1].parse().ok();
            match &word[1..] {
                "d" => story.status = Status::Done,
                "b" => story.status = Status::Blocked,
                "p" => story.status = Status::InProgress,
                "s" => story.skipped = Some("optional".to_owned()),
                _ => {}
            }
        }
        backlog
    }

    fn next(backlog: &Backlog) -> Option<&str> {
        let next = backlog.next(&Eligibility::default(), Timestamp::UNIX_EPOCH, |_| false);
        next.map(|story| story.id.as_str())
    }

    #[test]
    fn a_story_waits_until_every_lower_stage_is_done_or_skipped() {
        for (words, buckets, first, holding_back) in [
            ("2o 1o 1o -o", "blocked ready ready ready", Some("1"), ""),
            ("1d 1s 3o 4o", "done skipped ready blocked", Some("2"), ""),
            ("1b 2o 2b", "attention blocked attention", None, "`0`"),
            ("1d 2b -b", "done attention attention", None, ""),
            ("1p 2o", "active blocked", None, ""),
            ("1s -s", "skipped skipped", None, ""),
        ] {
            let backlog = staged(words);
            let found = Vec::from_iter(backlog.buckets().map(|(_, it)| it.to_string()));
            assert_eq!(found.join(" "), buckets, "{words}");
            assert_eq!(next(&backlog), first, "{words}");
            assert_eq!(list(backlog.holding_back().map(|it| &it.id)), holding_back);
        }
    }

    #[test]
    fn a_skipped_dependency_is_met_and_one_on_a_later_stage_is_warned_of() {
        let mut backlog = staged("1s 1o 2o");
        backlog.stories[1].depends_on = vec!["0".into()];
        assert_eq!(next(&backlog), Some("1"));
        assert_eq!(list(backlog.awaited()(&backlog.stories[2])), "`1`");
        backlog.stories[1].depends_on = vec!["2".into()];
        assert_eq!(
            backlog.warnings(),
            ["`1` depends on `2`, which comes after it"]
        );
    }

    #[test]
    fn a_story_in_progress_is_taken_if_its_format_says_so() {
        let mut backlog = staged("1p 2o");
        backlog.resumes_in_progress = true;
        assert_eq!(next(&backlog), Some("0"));
    }

    #[test]
    fn a_cycle_is_named_without_the_stories_that_only_wait_for_it() {
        let warnings = backlog([vec![1], vec![2], vec![1, 9], vec![3]]).warnings();
        let cycle = "these stories form a dependency cycle:";
        assert_eq!(
            warnings,
            [
                "`2` depends on the unknown story `9`",
                &format!("{cycle} `1`, `2`"),
                &format!("{cycle} `3`")
            ]
        );
        assert_eq!(
            backlog([vec![1, 2], vec![3], vec![3], vec![]]).warnings(),
            [""; 0]
        );
    }

    #[test]
    fn a_cycle_is_named_in_the_order_of_its_dependencies() {
        let warnings = backlog([vec![2], vec![0], vec![1]]).warnings();
        assert!(warnings[0].ends_with("`0`, `2`, `1`"), "{warnings:?}");
    }

    #[test]
    fn the_longest_chain_overflows_no_stack() {
        let chain = backlog((1..=STORY_LIMIT).map(|next| vec![next % STORY_LIMIT]));
        assert!(chain.warnings()[0].ends_with("and 99988 more"));
    }
}
