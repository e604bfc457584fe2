//! The tools that the host offers to agents, and MCP in both directions.
//!
//! **Invariant:** a tool can do nothing that a command in the sandbox could not.

mod access;
mod activity;
mod arguments;
mod artifacts;
mod catalog;
mod coordination;
mod exec;
mod files;
mod git;
pub mod mcp;
mod media;
mod plan;
mod reply;
mod web;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ralph_model::{Halt, ToolSettings, text};
use ralph_process::{Sandbox, Watcher};
use serde_json::{Map, Value};

pub use crate::access::Access;
pub use crate::activity::Activity;
pub use crate::artifacts::Desk;
pub use crate::media::Viewer;
pub use crate::reply::Reply;

use crate::arguments::Arguments;
use crate::catalog::{Run, TOOLS, Tool};
use crate::mcp::Upstreams;
use crate::reply::Fault;

/// How Claude Code spells a tool of ours.
const PREFIX: &str = "mcp__ralph__";

/// What all the attempts of a run share.
#[derive(Default)]
pub struct Services {
    pub settings: ToolSettings,
    pub upstreams: Upstreams,
}

/// The tools of one attempt, or of `ralph mcp`.
pub struct Toolbox {
    /// With its links followed.
    pub project: PathBuf,
    pub sandbox: Sandbox,
    pub services: Arc<Services>,
    /// For commands. `None` withholds the variable.
    pub env: Vec<(String, Option<String>)>,
    pub access: Access,
    pub desk: Desk,
    /// Files that may be used though they lie outside the project.
    pub notes: Vec<PathBuf>,
    /// About the most bytes of one result.
    pub result_limit: usize,
    pub viewer: Viewer,
    /// For putting in order what a command has done.
    pub after_command: Option<Box<dyn Fn() + Send + Sync>>,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    pub activity: Arc<Activity>,
    /// Held from the reading of a file to its writing.
    editing: Mutex<()>,
    media: Mutex<media::References>,
}

impl Toolbox {
    /// As MCP lists them.
    pub fn definitions(&self, sees_media: bool) -> Vec<Value> {
        let own = TOOLS
            .iter()
            .filter(|it| self.offers(it) && (sees_media || it.needs != access::MEDIA));
        let others = self
            .access
            .allows(access::UPSTREAM)
            .then(|| self.services.upstreams.definitions());
        own.map(Tool::definition)
            .chain(others.into_iter().flatten())
            .collect()
    }

    /// `None` if there is no such tool. `watcher` follows whatever takes time, and can end it.
    pub fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        watcher: &mut dyn Watcher,
    ) -> Result<Option<Reply>, Halt> {
        let _busy = self.state.activity.begin().ok_or(Halt::Interrupted)?;
        let name = match name.strip_prefix(PREFIX).unwrap_or(name) {
            // Models are trained on this name.
            "bash" if self.access.allows(access::SHELL) => "unsafe_exec",
            "bash" => "exec",
            name => name,
        };
        let refusal = || Err(Fault::Told(format!("`{name}` cannot be used here.")));
        let answer = match (
            TOOLS.iter().find(|it| it.name == name),
            self.services.upstreams.find(name),
        ) {
            (Some(tool), _) if !self.offers(tool) => refusal(),
            (Some(tool), _) => {
                Arguments::of(tool, arguments).and_then(|arguments| match tool.run {
                    Run::Quick(run) => run(self, &arguments),
                    Run::Watched(run) => run(self, &arguments, watcher),
                })
            }
            (None, Some(_)) if !self.access.allows(access::UPSTREAM) => refusal(),
            (None, Some((upstream, tool))) => upstream
                .call(tool, arguments, watcher)
                .map(|it| self.with_references(it)),
            (None, None) => return Ok(None),
        };
        match answer {
            Ok(reply) => Ok(Some(reply.masked())),
            Err(Fault::Told(fault)) => Ok(Some(Reply::from(fault).failed().masked())),
            Err(Fault::Halt(halt)) => Err(halt),
        }
    }

    /// For a client that has sent this name.
    pub fn no_such_tool(&self, name: &str) -> String {
        let known = self.definitions(false);
        format!(
            "There is no such tool as `{}`. The tools are {}.",
            text::headline(name, 100),
            text::list(known.iter().filter_map(|it| it["name"].as_str()))
        )
    }

    fn offers(&self, tool: &Tool) -> bool {
        let ToolSettings {
            web_search,
            web_visit,
            media,
            ..
        } = &self.services.settings;
        let is_of_use = match tool.needs {
            access::SEARCH => web_search.enabled,
            access::VISIT | access::DOWNLOAD => web_visit.enabled,
            access::MEDIA => media.enabled,
            access::SUBMIT => !self.desk.contracts.is_empty(),
            access::PLAN_READ => self.desk.takes_plan() || self.desk.plan.is_some(),
            access::PLAN_WRITE => self.desk.takes_plan() || tool.name == "coordinate",
            _ => true,
        };
        is_of_use
            && (self.access.allows(tool.needs)
                || (tool.needs == access::WRITE && self.access.allows(access::WRITE_EPHEMERAL)))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
