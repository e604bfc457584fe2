//! The three graphs that are written in the format of `pipeline.toml`, and their bundled files.

/// The budget counter that `-D`, `-Q`, `-T` and `developer_iters` set. In a story build or a loop,
/// it counts the iterations.
pub const CYCLE_BUDGET: &str = "iteration";

/// The whole pipelines that `ralph init --template` can write, each with its name.
pub const WORKFLOWS: [(&str, &str); 3] = [
    ("default", Graph::Pipeline.bundled()),
    (
        "plan-build-review-fix",
        include_str!("../../defaults/workflows/plan-build-review-fix.toml"),
    ),
    (
        "test-first",
        include_str!("../../defaults/workflows/test-first.toml"),
    ),
];

/// A kind of phase graph. Each has files of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Graph {
    /// The phases of a pipeline run.
    Pipeline,
    /// The phases of one story.
    Story,
    /// The phases of one iteration of a loop.
    Loop,
}

impl Graph {
    /// The graphs that a run goes through once in each iteration.
    pub(crate) const REPEATED: [Self; 2] = [Self::Story, Self::Loop];

    /// Returns the name of the graph's files, less `.toml`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pipeline => "pipeline",
            Self::Story => "story",
            Self::Loop => "loop",
        }
    }

    /// Returns the TOML that the user's files are laid over.
    pub(super) const fn bundled(self) -> &'static str {
        match self {
            Self::Pipeline => include_str!("../../defaults/pipeline.toml"),
            Self::Story => include_str!("../../defaults/story.toml"),
            Self::Loop => include_str!("../../defaults/loop.toml"),
        }
    }
}
