//! Lists a toolbox's tools, and passes each call to the host's tool or the user's server.

use ralph_model::{Contract, Halt, text};
use ralph_process::Watcher;
use serde_json::{Map, Value};

use crate::access;
use crate::catalog::{TOOLS, Tool};
use crate::media::tools::replace_with_references;
use crate::reply::{Reply, ToolError};
use crate::toolbox::Toolbox;
use crate::upstream::AGENT_PREFIX;

impl Toolbox {
    /// Returns the definitions of the tools on offer, as MCP lists them. Those that return media
    /// are listed only for a client that `sees_media`.
    pub fn definitions(&self, sees_media: bool) -> Vec<Value> {
        let offered = TOOLS.iter().filter(|tool| self.offers(tool));
        let listed = offered.filter(|tool| sees_media || tool.capability != access::MEDIA);
        let mut definitions = Vec::from_iter(listed.map(Tool::definition));
        if self.access.allows(access::UPSTREAM) {
            definitions.extend(self.services.upstreams.definitions());
        }
        definitions
    }

    /// Calls a tool, and masks secrets in its reply. Returns `None` if there is no such tool.
    /// `watcher` follows a call that takes time, and can end it.
    pub fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        watcher: &mut dyn Watcher,
    ) -> Result<Option<Reply>, Halt> {
        let _call = self.state.activity.begin().ok_or(Halt::Interrupted)?;
        let name = match name.strip_prefix(AGENT_PREFIX).unwrap_or(name) {
            // Models are trained on this name.
            "bash" if self.access.allows(access::SHELL) => "unsafe_exec",
            "bash" => "exec",
            name => name,
        };
        let built_in = TOOLS.iter().find(|tool| tool.name == name);
        let result = match (built_in, self.services.upstreams.find(name)) {
            (None, None) => return Ok(None),
            (Some(tool), _) if self.offers(tool) => {
                tracing::debug!(tool = name, "calling a tool");
                tool.call(self, arguments, watcher)
            }
            (None, Some((server, tool))) if self.access.allows(access::UPSTREAM) => {
                tracing::debug!(tool = name, "calling an upstream tool");
                let reply = server.call(tool, arguments, watcher);
                reply.map(|reply| replace_with_references(self, reply))
            }
            _ => Err(format!("`{name}` cannot be used here.").into()),
        };
        match result {
            Ok(reply) => Ok(Some(reply.masked())),
            Err(ToolError::Message(text)) => Ok(Some(Reply::from(text).failed().masked())),
            Err(ToolError::Halt(halt)) => Err(halt),
        }
    }

    /// Returns the message for a client that has called a tool which does not exist.
    pub fn no_such_tool(&self, name: &str) -> String {
        let name = text::headline(name, 100);
        let known = self.definitions(false);
        let known = text::list(known.iter().filter_map(|tool| tool["name"].as_str()));
        format!("There is no such tool as `{name}`. The tools are {known}.")
    }

    /// Whether a tool is both allowed here, and of any use.
    fn offers(&self, tool: &Tool) -> bool {
        let settings = &self.services.settings;
        let takes_plan = self.artifacts.contract(Contract::PLAN).is_some();
        let is_useful = match tool.capability {
            access::SEARCH => settings.web_search.enabled,
            access::VISIT | access::DOWNLOAD => settings.web_visit.enabled,
            access::MEDIA => settings.media.enabled,
            access::SUBMIT => !self.artifacts.contracts.is_empty(),
            access::PLAN_READ => takes_plan || self.artifacts.plan.is_some(),
            access::PLAN_WRITE => takes_plan || tool.name == "coordinate",
            _ => true,
        };
        // With the lesser capability, `write_file` refuses some files by itself.
        let is_partly_allowed =
            tool.capability == access::WRITE && self.access.allows(access::WRITE_EPHEMERAL);
        is_useful && (self.access.allows(tool.capability) || is_partly_allowed)
    }
}
