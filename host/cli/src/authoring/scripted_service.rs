//! The world of a work source or an observer under test: scripted responses, programs and files.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use ralph_model::text::{count, headline};
use ralph_model::{Diagnostic, Halt, PluginUse};
use ralph_runtime::{ProgramOutput, ServiceError, ServiceHost, ServiceRequest, ServiceResponse};
use ralph_util::lock;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// What a case says of that world.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServiceScript {
    pub settings: Map<String, Value>,
    /// The answer to each request, in order.
    pub responses: Vec<Response>,
    /// What each program does, in order.
    pub outputs: Vec<Output>,
    /// The work source's folder. If only files are given, it is [`USUAL_FOLDER`].
    pub folder: Option<String>,
    /// The files in that folder, by path.
    pub files: BTreeMap<PathBuf, String>,
    /// Whether the last response and output answer all further calls, and none need be used.
    #[serde(skip)]
    pub is_open_ended: bool,
}

const USUAL_FOLDER: &str = "backlog";

/// The answer to one request.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Response {
    pub status: Option<u16>,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The body as JSON, in place of `body`.
    pub json: Option<Value>,
    /// Why no response comes.
    pub fails: Option<String>,
}

/// What one program does.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Output {
    pub stdout: String,
    pub stderr: String,
    pub succeeded: Option<bool>,
    /// Whether the program is not installed.
    pub missing: bool,
}

/// Answers a plugin from a script, and records what it has asked for.
pub(super) struct ScriptedService {
    plugin: PluginUse,
    script: ServiceScript,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: Vec<Value>,
    commands: Vec<Vec<String>>,
    files: BTreeMap<PathBuf, String>,
    /// The call for which the script had no answer.
    unanswered: Option<String>,
}

impl ScriptedService {
    pub(super) fn new(name: &str, script: ServiceScript) -> Self {
        Self {
            plugin: PluginUse {
                name: name.to_owned(),
                settings: script.settings.clone().into(),
            },
            state: Mutex::new(State {
                files: script.files.clone(),
                ..State::default()
            }),
            script,
        }
    }

    /// Returns what the plugin has done to its world, for a case's `expect`.
    pub(super) fn observed(&self) -> Value {
        let state = lock(&self.state);
        json!({"requests": state.requests, "commands": state.commands, "files": state.files})
    }

    /// Whether the plugin has sent a request or started a program.
    pub(super) fn was_contacted(&self) -> bool {
        let state = lock(&self.state);
        !state.requests.is_empty() || !state.commands.is_empty()
    }

    /// Describes the call for which the script had no answer, if there was one.
    pub(super) fn unanswered(&self) -> Option<String> {
        lock(&self.state).unanswered.clone()
    }

    /// Describes the answers that the plugin has not used, if there are any.
    pub(super) fn unused(&self) -> Option<String> {
        let state = lock(&self.state);
        let lists = [
            (
                "response",
                self.script.responses.len(),
                state.requests.len(),
            ),
            ("output", self.script.outputs.len(), state.commands.len()),
        ];
        let (noun, given, used) = lists.into_iter().find(|(_, given, used)| used < given)?;
        Some(format!(
            "the case gives {}, and the plugin used {used}",
            count(given, noun)
        ))
    }

    /// Returns the answer with this number, counted from 1. If there is none, the plugin is stopped.
    fn answer<T: Clone>(&self, answers: &[T], number: usize, fault: String) -> Result<T, Halt> {
        let last = answers.last().filter(|_| self.script.is_open_ended);
        answers.get(number - 1).or(last).cloned().ok_or_else(|| {
            lock(&self.state).unanswered = Some(fault.clone());
            Diagnostic::without_hint(fault).into()
        })
    }

    /// Checks a plugin's path as a run would, and drops any `.` from it.
    fn locate(&self, path: &str) -> Result<PathBuf, ServiceError> {
        let parts = Path::new(path).components();
        let parts = parts.filter(|it| *it != Component::CurDir);
        let refusal = if self.folder().is_none() {
            "this work source has no folder".to_owned()
        } else if parts.clone().all(|it| matches!(it, Component::Normal(_))) {
            return Ok(parts.collect());
        } else {
            format!("`{}` lies outside the folder", headline(path, 200))
        };
        Err(ServiceError::Failed(refusal))
    }
}

impl ServiceHost for ScriptedService {
    fn plugin(&self) -> &PluginUse {
        &self.plugin
    }

    fn send(
        &self,
        request: ServiceRequest,
        _: Option<&str>,
    ) -> Result<ServiceResponse, ServiceError> {
        let ServiceRequest {
            url, headers, body, ..
        } = request;
        let method = request.method.to_ascii_uppercase();
        let lower = |(name, value): (String, String)| (name.to_ascii_lowercase(), value);
        let number = {
            let requests = &mut lock(&self.state).requests;
            requests.push(json!({
                "method": method,
                "url": url,
                "headers": BTreeMap::from_iter(headers.into_iter().map(lower)),
                "body": String::from_utf8_lossy(&body),
                "json": serde_json::from_slice::<Value>(&body).ok(),
            }));
            requests.len()
        };
        let call = headline(&format!("{method} {url}"), 300);
        let fault = format!("`responses` has no answer to request {number}: {call}");
        let response = self.answer(&self.script.responses, number, fault)?;
        if let Some(reason) = response.fails {
            return Err(ServiceError::Failed(reason));
        }
        let body = response.json.map_or(response.body, |it| it.to_string());
        Ok(ServiceResponse {
            status: response.status.unwrap_or(200),
            headers: response.headers.into_iter().map(lower).collect(),
            body: body.into_bytes(),
        })
    }

    fn folder(&self) -> Option<String> {
        let usual = (!self.script.files.is_empty()).then(|| USUAL_FOLDER.to_owned());
        self.script.folder.clone().or(usual)
    }

    fn run_program(
        &self,
        program: &str,
        args: &[String],
    ) -> Result<Option<ProgramOutput>, ServiceError> {
        let command = [&[program.to_owned()], args].concat();
        let call = headline(&command.join(" "), 300);
        let number = {
            let commands = &mut lock(&self.state).commands;
            commands.push(command);
            commands.len()
        };
        let fault = format!("`outputs` has no answer to command {number}: {call}");
        let output = self.answer(&self.script.outputs, number, fault)?;
        Ok((!output.missing).then(|| ProgramOutput {
            succeeded: output.succeeded.unwrap_or(true),
            stdout: output.stdout,
            stderr: output.stderr,
        }))
    }

    fn list_files(&self, directory: &str) -> Result<Vec<String>, ServiceError> {
        let directory = self.locate(directory)?;
        let state = lock(&self.state);
        let inside = state
            .files
            .keys()
            .filter(|it| it.parent() == Some(&directory));
        let names = inside.filter_map(|it| it.file_name()?.to_str());
        Ok(names.map(String::from).collect())
    }

    fn read_file(&self, path: &str) -> Result<Option<String>, ServiceError> {
        let path = self.locate(path)?;
        Ok(lock(&self.state).files.get(&path).cloned())
    }

    fn write_file(&self, path: &str, content: &str) -> Result<(), ServiceError> {
        let path = self.locate(path)?;
        lock(&self.state).files.insert(path, content.to_owned());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(script: &str) -> ScriptedService {
        ScriptedService::new("mine", toml::from_str(script).unwrap())
    }

    #[test]
    fn files_are_listed_read_and_written_only_inside_the_folder() {
        let host = service("files = { 'a.md' = 'a', 'tasks/b.md' = 'b' }");
        host.write_file("./tasks/c.md", "c").unwrap();
        assert_eq!(host.list_files(".").unwrap(), ["a.md"]);
        assert_eq!(host.list_files("tasks/").unwrap(), ["b.md", "c.md"]);
        assert_eq!(host.read_file("none").unwrap(), None);
        assert_eq!(host.observed()["files"]["tasks/c.md"], "c");
        assert!(host.read_file("../a.md").is_err() && service("").read_file("a.md").is_err());
    }

    #[test]
    fn an_answer_too_few_or_too_many_is_noticed() {
        let host = service("outputs = [{ stdout = 'one' }, { missing = true }]");
        let run = || host.run_program("bd", &["list".to_owned()]);
        assert!(
            run()
                .unwrap()
                .is_some_and(|it| it.succeeded && it.stdout == "one")
        );
        assert_eq!(
            host.unused().unwrap(),
            "the case gives 2 outputs, and the plugin used 1"
        );
        assert!(run().unwrap().is_none() && host.unused().is_none());
        assert!(matches!(run(), Err(ServiceError::Halt(_))));
        assert_eq!(
            host.unanswered().unwrap(),
            "`outputs` has no answer to command 3: bd list"
        );
    }
}
