//! Turns the user's files and flags into one validated [`Workflow`](ralph_model::Workflow).
//!
//! Start at [`Configuration`]. `settings`, `pipeline`, `contracts` and `tools` each read one kind
//! of TOML file, and `document` merges their layers and points errors at their lines. `agents`
//! decides who does each phase's work, and `workflow` puts it all together for each kind of run.

#![warn(missing_docs)]

mod agents;
mod configuration;
mod contracts;
mod detect;
mod document;
mod files;
mod flags;
mod gates;
mod inventory;
mod names;
mod origins;
mod pipeline;
mod project;
mod retries;
mod schema;
mod settings;
mod spelling;
mod task;
mod templates;
mod tools;
mod trust;
mod units;
mod workflow;

pub use agents::AgentOverrides;
pub use configuration::Configuration;
pub use detect::test_command;
pub use files::{ReadError, read_text};
pub use flags::{BranchFlags, Flags, LimitFlags, LoopFlags, Mode, StoryFlags};
pub use inventory::Inventory;
pub use names::json_tracker;
pub use origins::Origin;
pub use pipeline::{CYCLE_BUDGET, CounterCap, PipelineSource, WORKFLOWS};
pub use project::{
    LOCK_FILE, OTHER_PRD_FILES, PRD_DIR, PROJECT_CHOICE_FILE, Project, RULES_FILE, SCRATCH_DIR,
    SETTINGS_FILE, STORY_TEMPLATE_FILE, TASK_FILE, TEMPLATE_DIR,
};
pub use retries::Retries;
pub use schema::schemas;
pub use settings::{ForgeSettings, IssueSettings, SCRIPT_ADAPTER, ServeSettings};
pub use spelling::nearest;
pub use task::{STARTER, TaskError, is_starter, read_task};
pub use templates::shared_templates;
pub use trust::{Trust, TrustError, TrustRequest};
pub use units::{Dollars, Jobs, TimeLimit, UnitError};
pub use workflow::one_shot::PRD_GUIDE;
pub use workflow::pipeline::{BlockGroup, CompiledPipeline};
pub use workflow::story::{ATTEMPTS_LIMIT, StoryOptions};
