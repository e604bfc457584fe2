//! The routes under `/api/`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use axum::http::Method;
use ralph_model::Message;
use serde_json::{Value, json};

use crate::auth::Access;
use crate::backend::Backend;
use crate::dashboard::Dashboard;
use crate::error::Refusal::{self, NotFound};
use crate::paging::{self, Window};
use crate::project::Project;
use crate::run::Run;
use crate::{imported, logs, metrics, overview, stories};

const DIRECTORIES_SHOWN: usize = 2000;

/// A request under `/api/` whose credentials have been checked.
pub(crate) struct ApiRequest {
    pub method: Method,
    /// The path after `/api/`.
    pub route: String,
    pub query: BTreeMap<String, String>,
    /// The body, or null if it is not JSON.
    pub body: Value,
    pub access: Access,
}

type Answer = Result<Value, Refusal>;

impl ApiRequest {
    /// Carries the request out. It blocks, since it reads files and may start processes.
    pub(crate) fn answer(&self, dashboard: &Dashboard) -> Answer {
        let route = Vec::from_iter(self.route.split('/'));
        let can_act = self.access == Access::ReadAndAct;
        // Listing directories shows more than the projects, so it counts as acting.
        if !can_act && (self.method != Method::GET || route == ["folders"]) {
            return Err(Refusal::NoToken);
        }
        dashboard.runs.refresh();
        match (self.method.as_str(), &route[..]) {
            ("GET", ["session"]) => {
                Ok(json!({"version": env!("CARGO_PKG_VERSION"), "can_act": can_act}))
            }
            ("GET", ["folders"]) => directories(dashboard, self.parameter("path").unwrap_or("~")),
            ("GET", ["projects"]) => {
                let view = |listed| overview::view(&Project::open(dashboard, listed));
                Ok(dashboard.projects.all()?.into_iter().map(view).collect())
            }
            ("POST", ["projects"]) => {
                let name = dashboard.add_project(&from_home(&self.field("path")?))?;
                done(format!("Added {name}."))
            }
            (_, ["projects", id, rest @ ..]) => {
                let mut all = dashboard.projects.all()?.into_iter();
                let listed = all.find(|it| it.id == *id).ok_or(NotFound("project"))?;
                self.for_project(&Project::open(dashboard, listed), rest)
            }
            _ => Err(NotFound("route")),
        }
    }

    /// Answers a route under `projects/ID/`.
    fn for_project(&self, project: &Project, route: &[&str]) -> Answer {
        let Project {
            dashboard, listed, ..
        } = project;
        match (self.method.as_str(), route) {
            ("GET", []) => Ok(overview::view(project)),
            ("DELETE", []) => {
                dashboard.projects.remove(&listed.id)?;
                done(format!("{} is off the list. Its files stay.", listed.name))
            }
            ("GET", ["stories"]) => {
                stories::list(project, self.parameter("buckets"), self.window()?)
            }
            ("POST", ["reopen"]) => done(stories::reopen(project, &self.field("story")?)?),
            ("GET", ["metrics"]) => Ok(metrics::view(project)),
            ("GET", ["notes", name]) => Ok(logs::note(project, name)),
            ("GET", ["logs"]) => Ok(logs::list(project, self.parameter("run"))),
            ("GET", ["log"]) => {
                let name = self.parameter("name").unwrap_or_default();
                let file = project.open_log(name).ok_or(NotFound("log"))?;
                let search = self.parameter("q").unwrap_or_default();
                Ok(paging::lines_before(&file, self.number("before")?, search)?)
            }
            ("GET", ["runs"]) => Ok(overview::runs(project, self.window()?)),
            (_, ["runs", id, rest @ ..]) => match project.find_run(id) {
                Some(run) => self.for_run(&*dashboard.backend, &project.run(run)?, rest),
                None => self.for_imported_run(project, id, rest),
            },
            _ => Err(NotFound("route")),
        }
    }

    /// Answers a route under `projects/ID/runs/ID/`.
    fn for_run(&self, backend: &dyn Backend, run: &Run, route: &[&str]) -> Answer {
        let timeline = &run.summary.details.timeline;
        match (self.method.as_str(), route) {
            ("GET", []) => Ok(json!(run.view(backend))),
            ("GET", ["steps"]) => Ok(self.window()?.page(timeline.iter().rev(), |it| it)),
            ("GET", ["commits", id]) => run.commit(id, backend),
            ("GET", ["attempts", number]) => {
                let number = number.parse().map_err(|_| NotFound("attempt"))?;
                let Ok(file) = File::open(run.dir.transcript(number)) else {
                    return Ok(json!({"size": 0, "end": 0, "items": []}));
                };
                let after = self.number("after")?.unwrap_or(0);
                Ok(paging::items_after(&file, after)?)
            }
            ("POST", ["stop"]) => done(backend.stop(&run.dir)?),
            ("POST", ["steer"]) => {
                let text = self.field("text")?;
                done(backend.send(&run.dir, Message::Steer { text })?)
            }
            ("POST", ["answer"]) => {
                let story = self.body["story"].as_str().map(Into::into);
                let text = self.field("text")?;
                done(backend.send(&run.dir, Message::Answer { story, text })?)
            }
            _ => Err(NotFound("route")),
        }
    }

    /// Answers a route under `projects/ID/runs/ID/` for a run of another tool's.
    fn for_imported_run(&self, project: &Project, id: &str, route: &[&str]) -> Answer {
        let runs = project.imported_runs();
        let run = runs.iter().find(|it| it.id == id).ok_or(NotFound("run"))?;
        let timeline = imported::timeline(run);
        match (self.method.as_str(), route) {
            ("GET", []) => Ok(json!(imported::view(run))),
            ("GET", ["steps"]) => Ok(self.window()?.page(timeline.iter().rev(), |it| it)),
            _ => Err(NotFound("run")),
        }
    }

    /// Returns a query parameter, unless it is missing or empty.
    fn parameter(&self, name: &str) -> Option<&str> {
        Some(self.query.get(name)?.as_str()).filter(|it| !it.is_empty())
    }

    /// Parses an optional query parameter.
    fn number<T: FromStr>(&self, name: &'static str) -> Result<Option<T>, Refusal> {
        let parsed = self.parameter(name).map(str::parse).transpose();
        parsed.map_err(|_| Refusal::NotANumber(name))
    }

    fn window(&self) -> Result<Window, Refusal> {
        Ok(Window {
            offset: self.number("offset")?.unwrap_or(0),
            limit: self.number("limit")?.unwrap_or(50).min(500),
        })
    }

    /// Returns a required text field of the body, which must not be blank.
    fn field(&self, name: &'static str) -> Result<String, Refusal> {
        let text = self.body[name].as_str().filter(|it| !it.trim().is_empty());
        Ok(text.ok_or(Refusal::MissingField(name))?.to_owned())
    }
}

/// Returns the answer to an action: a sentence for the user.
fn done(message: String) -> Answer {
    Ok(json!({"message": message}))
}

/// Resolves a path that is relative, or begins with `~`, from the user's home directory.
fn from_home(path: &str) -> PathBuf {
    let home = std::env::home_dir().unwrap_or_else(|| "/".into());
    home.join(Path::new(path).strip_prefix("~").unwrap_or(path.as_ref()))
}

/// Lists the visible directories in `path`, for choosing a project to add.
fn directories(dashboard: &Dashboard, path: &str) -> Answer {
    let path = fs_err::canonicalize(from_home(path)).map_err(Refusal::UnreadableDirectory)?;
    let mut children: Vec<_> = fs_err::read_dir(&path)
        .map_err(Refusal::UnreadableDirectory)?
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .filter(|child| child.is_dir())
        .take(DIRECTORIES_SHOWN)
        .collect();
    children.sort_by_key(|it| it.to_string_lossy().to_lowercase());
    let view = |child: &PathBuf| {
        json!({
            "name": child.file_name().unwrap_or_default().to_string_lossy(),
            "path": child.to_string_lossy(),
            "is_project": dashboard.can_add(child),
        })
    };
    Ok(json!({
        "path": path.to_string_lossy(),
        "parent": path.parent().map(Path::to_string_lossy),
        "is_project": dashboard.can_add(&path),
        "folders": Vec::from_iter(children.iter().map(view)),
    }))
}
