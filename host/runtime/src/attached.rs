//! What an attempt's agent is given of the host's tools: a toolbox, an endpoint, and files that point to it.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use fs_err as fs;
use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, Event};
use ralph_tools::mcp::{Endpoint, random_token};
use ralph_tools::{Access, Desk, State, Toolbox, Viewer};
use ralph_workspace::ConfinedFiles;
use serde_json::Value;

use crate::agents::Attempt;
use crate::lent_file::LentFile;

/// The most bytes of one result, which all go into a model's context.
pub(crate) const RESULT_LIMIT: usize = 40_000;
pub(crate) const ENDPOINT_VARIABLE: &str = "RALPH_MCP_ENDPOINT";

pub(crate) struct Served {
    pub endpoint: Endpoint,
    pub token: String,
}

impl Attempt {
    pub(crate) fn toolbox(&self) -> io::Result<Toolbox> {
        let (host, request) = (&self.host, &self.request);
        let mut access = Access::of_class(&request.class, request.may_edit);
        access.roots.clone_from(&host.directories);
        Ok(Toolbox {
            project: fs::canonicalize(&host.project)?,
            sandbox: host.sandbox.clone(),
            services: host.services.clone(),
            env: request
                .env
                .iter()
                .map(|(name, value)| (name.clone(), Some(value.clone())))
                .collect(),
            access,
            desk: Desk {
                contracts: Vec::from_iter(request.artifact.clone()),
                is_in_run: true,
                plan: request.plan.clone(),
                draft: self.scratch.path().join(".plan-draft.json"),
                drain: String::new(),
            },
            notes: request.notes.clone(),
            result_limit: RESULT_LIMIT,
            viewer: Viewer::default(),
            after_command: None,
            state: State::default(),
        })
    }

    /// Gives the URL.
    pub(crate) fn serve_tools(&mut self, provider: Option<String>) -> io::Result<Option<String>> {
        if self.served.is_none() && self.request.agent.settings["mcp"] != false {
            let (toolbox, token) = (self.toolbox()?, random_token()?);
            let model = self
                .request
                .agent
                .model
                .as_deref()
                .and_then(|it| it.rsplit('/').next())
                .map(String::from);
            let viewer = Viewer {
                provider: Some(provider.unwrap_or_default()),
                model,
            };
            let toolbox = Toolbox {
                access: toolbox.access.without_files_and_shell(),
                viewer,
                ..toolbox
            };
            let endpoint = Endpoint::open(
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
                Some(token.clone()),
                toolbox,
            )?;
            self.served = Some(Served { endpoint, token });
        }
        Ok(self.served.as_ref().map(|it| it.endpoint.url()))
    }

    /// Whether the program will find the endpoint in that file.
    pub(crate) fn lend_file(&mut self, path: &Path, content: &str) -> bool {
        let Ok(files) = ConfinedFiles::open(&self.host.project) else {
            return false;
        };
        let theirs = files.excerpt(path, DOCUMENT_LIMIT).unwrap_or_default();
        let lent = LentFile::place(files, path, content).map(|it| self.lent.push(it));
        let is_attached = lent.is_some() || theirs.contains(ENDPOINT_VARIABLE);
        if !is_attached {
            self.observer.event(&Event::Notice(format!(
                "it lacks ralph's tools until `{}` has this: {content}",
                path.display()
            )));
        }
        is_attached
    }
}

/// `ours`, laid over what the user has in the variable. `None` if that is not JSON, and has to stay.
pub(crate) fn merged_variable(name: &str, ours: &str) -> Option<String> {
    let Some(theirs) = std::env::var(name).ok().filter(|it| !it.trim().is_empty()) else {
        return Some(ours.to_owned());
    };
    let mut merged = serde_json::from_str(&theirs).ok()?;
    merge(&mut merged, serde_json::from_str(ours).ok()?);
    Some(merged.to_string())
}

fn merge(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => more
            .into_iter()
            .for_each(|(key, it)| merge(base.entry(key).or_insert(Value::Null), it)),
        (Value::Array(base), Value::Array(more)) => base.extend(more),
        (base, more) => *base = more,
    }
}
