//! The tools that the host offers to agents: read, search, edit, run and submit.
//!
//! **Invariant:** a tool can do nothing that a command in the sandbox could not.

mod exec;
mod files;
mod search;

use std::path::PathBuf;

use ralph_model::ports::ProjectFiles;
use ralph_model::{Halt, text};
use ralph_process::{Sandbox, Watcher, secrets};
use ralph_workspace::ConfinedFiles;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const DEFINITIONS: &str = include_str!("tools.json");
const SUBMIT: &str = "ralph_submit_artifact";
/// The most bytes of one result, which all go into a model's context.
const RESULT_LIMIT: usize = 40_000;

/// The tools of one attempt.
pub struct Toolbox {
    pub project: PathBuf,
    pub sandbox: Sandbox,
    /// For commands. `None` withholds the variable.
    pub env: Vec<(String, Option<String>)>,
    pub may_edit: bool,
    pub artifact: Option<PathBuf>,
    /// Files that may be used wherever they lie, and in any phase.
    pub notes: Vec<PathBuf>,
}

/// The error is for the agent to read.
type Answer = Result<String, String>;

impl Toolbox {
    pub fn definitions(&self) -> Vec<Value> {
        let mut all: Vec<Value> = serde_json::from_str(DEFINITIONS).unwrap_or_default();
        all.retain(|it| it["name"] != SUBMIT || self.artifact.is_some());
        all
    }

    /// `watcher` follows any command that the tool runs.
    pub fn call(&self, name: &str, input: &str, watcher: &mut dyn Watcher) -> Result<Answer, Halt> {
        let answer = match name {
            "read_file" => parse(input).and_then(|it| self.read(it)),
            "search_files" => parse(input).and_then(|it| self.find_files(it)),
            "grep_files" => parse(input).and_then(|it| self.find_lines(it)),
            "write_file" => parse(input).and_then(|it| self.write(it)),
            "edit_file" => parse(input).and_then(|it| self.edit(it)),
            // Models are trained on the second name.
            "exec" | "bash" => match parse(input) {
                Ok(input) => self.exec(input, watcher)?,
                Err(fault) => Err(fault),
            },
            SUBMIT => parse(input).and_then(|it| self.submit(it)),
            _ => {
                let known = self.definitions();
                Err(format!(
                    "There is no such tool. The tools are {}.",
                    text::list(known.iter().filter_map(|it| it["name"].as_str()))
                ))
            }
        };
        let masked = |text: String| secrets::mask(&text).into_owned();
        Ok(answer.map(masked).map_err(masked))
    }

    fn submit(&self, Submission { content }: Submission) -> Answer {
        let path = self.artifact.as_ref().ok_or("This task asks for nothing to be handed in.")?;
        let content = match content {
            Value::String(text) => serde_json::from_str(&text)
                .map_err(|error| format!("`content` is not JSON: {error}."))?,
            other => other,
        };
        self.files()?.write(path, format!("{content:#}\n").as_bytes()).map_err(sentence)?;
        Ok("Handed in. It is validated when you finish.".to_owned())
    }

    fn files(&self) -> Result<ConfinedFiles, String> {
        ConfinedFiles::open(&self.project).map_err(sentence)
    }
}

#[derive(Deserialize)]
struct Submission {
    content: Value,
}

fn parse<T: DeserializeOwned>(input: &str) -> Result<T, String> {
    serde_json::from_str(input)
        .map_err(|error| format!("The arguments do not fit the tool's schema: {error}."))
}

fn sentence(error: impl std::fmt::Display) -> String {
    format!("{error}.")
}

/// As many whole lines as fit, and then `rest` of the first that does not, by its place.
fn within_limit(lines: impl Iterator<Item = String>, rest: impl FnOnce(usize) -> String) -> String {
    let mut result = String::new();
    for (index, line) in lines.enumerate() {
        if !result.is_empty() && result.len() + line.len() > RESULT_LIMIT {
            return result + &rest(index);
        }
        result += text::head(&line, RESULT_LIMIT);
        result += if line.len() > RESULT_LIMIT { " [the line goes on]\n" } else { "\n" };
    }
    result
}
