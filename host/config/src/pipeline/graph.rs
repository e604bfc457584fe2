//! The three graphs that are written in the format of `pipeline.toml`.

/// Which graph is being read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Graph {
    Pipeline,
    /// The phases of one story.
    Story,
    /// The phases of one iteration of a loop.
    Loop,
}

impl Graph {
    /// The graphs that a run goes through once in each iteration.
    pub(crate) const REPEATED: [Self; 2] = [Self::Story, Self::Loop];

    /// The name of its files, without the ending.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pipeline => "pipeline",
            Self::Story => "story",
            Self::Loop => "loop",
        }
    }

    /// The TOML that the user's files are laid over.
    pub(super) const fn bundled(self) -> &'static str {
        match self {
            Self::Pipeline => include_str!("../../defaults/pipeline.toml"),
            Self::Story => include_str!("../../defaults/story.toml"),
            Self::Loop => include_str!("../../defaults/loop.toml"),
        }
    }
}
