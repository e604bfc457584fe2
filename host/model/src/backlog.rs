//! Stories, and the one rule for which comes next.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::list;

pub const BACKLOG_LIMIT: u64 = 64 << 20;
const STORY_LIMIT: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Open,
    InProgress,
    Done,
    Blocked,
    ToRevise,
    NeedsReview,
    InDesign,
    Unknown,
}

/// `wit/plugin.wit` documents each field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Story {
    pub id: String,
    pub title: String,
    pub status: Status,
    pub word: Option<String>,
    pub reason: Option<String>,
    pub priority: Option<f64>,
    pub depends_on: Vec<String>,
    pub started_at: Option<String>,
    #[serde(skip)]
    pub terms: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoryUpdate {
    pub status: Status,
    pub word: Option<String>,
    pub reason: Option<String>,
    pub at: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Backlog {
    pub title: String,
    pub branch: Option<String>,
    pub quality_gates: Vec<String>,
    pub stories: Vec<Story>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bucket {
    Done,
    /// It needs a person.
    Attention,
    Active,
    InDesign,
    Ready,
    /// It waits for a dependency.
    Blocked,
}

impl std::fmt::Display for Bucket {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// Which stories may be taken besides the open ones.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Eligibility {
    pub include_revise: bool,
    /// A story that has been in progress for longer counts as abandoned.
    pub stale_after_seconds: Option<u64>,
}

impl Eligibility {
    fn admits(&self, story: &Story, now: Timestamp) -> bool {
        let started = story
            .started_at
            .as_ref()
            .and_then(|time| time.parse::<Timestamp>().ok());
        let is_stale = |limit| {
            started.is_none_or(|at| now.duration_since(at).as_secs().max(0).unsigned_abs() > limit)
        };
        match story.status {
            Status::Open => true,
            Status::ToRevise | Status::NeedsReview => self.include_revise,
            Status::InProgress => self.stale_after_seconds.is_some_and(is_stale),
            _ => false,
        }
    }
}

impl Backlog {
    /// Each story with its bucket, in the file's order.
    pub fn buckets(&self) -> impl Iterator<Item = (&Story, Bucket)> {
        let is_unblocked = self.unblocked();
        self.stories.iter().map(move |story| {
            let bucket = match story.status {
                Status::Done => Bucket::Done,
                Status::InProgress => Bucket::Active,
                Status::InDesign => Bucket::InDesign,
                Status::Open if is_unblocked(story) => Bucket::Ready,
                Status::Open => Bucket::Blocked,
                Status::Blocked | Status::ToRevise | Status::NeedsReview | Status::Unknown => {
                    Bucket::Attention
                }
            };
            (story, bucket)
        })
    }

    /// The story of lowest priority that can be taken, and of those the first.
    pub fn next(
        &self,
        eligibility: &Eligibility,
        now: Timestamp,
        is_set_aside: impl Fn(&Story) -> bool,
    ) -> Option<&Story> {
        let is_unblocked = self.unblocked();
        let rank = |story: &Story| story.priority.unwrap_or(f64::INFINITY);
        let takeable = self
            .stories
            .iter()
            .filter(|it| eligibility.admits(it, now) && is_unblocked(it) && !is_set_aside(it));
        takeable.min_by(|a, b| rank(a).total_cmp(&rank(b)))
    }

    fn unblocked(&self) -> impl Fn(&Story) -> bool {
        let done = self
            .stories
            .iter()
            .filter(|story| story.status == Status::Done);
        let done: BTreeSet<&str> = done.map(|story| story.id.as_str()).collect();
        move |story| story.depends_on.iter().all(|id| done.contains(id.as_str()))
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Story> {
        self.stories
            .iter()
            .filter(|story| story.status != Status::Done)
    }

    /// Why no run can work from it, if none can.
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

    /// Dependencies that can never be met.
    pub fn warnings(&self) -> Vec<String> {
        let index: HashMap<_, _> = self
            .stories
            .iter()
            .enumerate()
            .map(|(at, it)| (it.id.as_str(), at))
            .collect();
        let mut warnings = Vec::new();
        for story in self.unfinished() {
            let unknown = list(
                story
                    .depends_on
                    .iter()
                    .filter(|id| !index.contains_key(id.as_str())),
            );
            if !unknown.is_empty() {
                warnings.push(format!(
                    "`{}` depends on the unknown story {unknown}",
                    story.id
                ));
            }
        }
        warnings.extend(
            self.cycles(&index)
                .iter()
                .map(|ids| format!("these stories form a dependency cycle: {ids}")),
        );
        warnings
    }

    /// A depth-first walk with a stack of its own, since a chain may be 100,000 long.
    fn cycles(&self, index: &HashMap<&str, usize>) -> Vec<String> {
        const ENOUGH: usize = 10;
        let mut seen: Vec<_> = self
            .stories
            .iter()
            .map(|story| story.status == Status::Done)
            .collect();
        let (mut depth_on_path, mut cycles) = (vec![None; seen.len()], Vec::new());
        for start in 0..seen.len() {
            let mut path = Vec::new();
            let mut next = Some(start);
            loop {
                if let Some(at) = next.filter(|at| !std::mem::replace(&mut seen[*at], true)) {
                    depth_on_path[at] = Some(path.len());
                    path.push((
                        at,
                        self.stories[at]
                            .depends_on
                            .iter()
                            .filter_map(|id| index.get(id.as_str())),
                    ));
                } else if let Some(depth) = next
                    .and_then(|at| depth_on_path[at])
                    .filter(|_| cycles.len() < ENOUGH)
                {
                    cycles.push(list(
                        path[depth..].iter().map(|(at, _)| &self.stories[*at].id),
                    ));
                }
                let Some((at, dependencies)) = path.last_mut() else {
                    break;
                };
                next = dependencies.next().copied();
                if next.is_none() {
                    depth_on_path[*at] = None;
                    path.pop();
                }
            }
        }
        cycles
    }

    /// Finds stories of an earlier reading in this one. Ids that are only positions shift when a
    /// story is inserted, so a title counts for more than an id.
    pub fn locator<'a>(&'a self) -> impl Fn(&Story) -> Option<&'a Story> {
        let by_id: HashMap<_, _> = self.stories.iter().map(|it| (it.id.as_str(), it)).collect();
        let by_title: HashMap<_, _> = self
            .stories
            .iter()
            .map(|it| (it.title.as_str(), it))
            .collect();
        move |earlier| {
            let same_id = by_id.get(earlier.id.as_str()).copied();
            let is_position = earlier.id.bytes().all(|byte| byte.is_ascii_digit());
            let same_title = by_title
                .get(earlier.title.as_str())
                .copied()
                .filter(|_| is_position);
            same_id
                .filter(|it| it.title == earlier.title)
                .or(same_title)
                .or(same_id)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backlog(dependencies: impl IntoIterator<Item = Vec<usize>>) -> Backlog {
        let story = |(id, depends_on): (usize, Vec<usize>)| Story {
            id: id.to_string(),
            title: String::new(),
            status: Status::Open,
            word: None,
            reason: None,
            priority: None,
            depends_on: depends_on.iter().map(usize::to_string).collect(),
            started_at: None,
            terms: 0,
        };
        let stories = dependencies.into_iter().enumerate().map(story).collect();
        Backlog {
            title: String::new(),
            branch: None,
            quality_gates: Vec::new(),
            stories,
        }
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
    fn the_longest_chain_overflows_no_stack() {
        let chain = backlog((1..=STORY_LIMIT).map(|next| vec![next % STORY_LIMIT]));
        assert!(chain.warnings()[0].ends_with("and 99988 more"));
    }
}
