//! The routes under `/api/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use axum::http::{Method, StatusCode};
use ralph_model::{Diagnostic, Message};
use serde::Serialize;
use serde_json::{Value, json};

use crate::gate::{Access, lacks_token};
use crate::project::Project;
use crate::run::{Run, imported_view};
use crate::{Dashboard, paging};

const DIRS_SHOWN: usize = 2000;

pub(crate) struct Refusal(pub StatusCode, pub Diagnostic);

impl<T: Into<Diagnostic>> From<T> for Refusal {
    fn from(problem: T) -> Self {
        Self(StatusCode::BAD_REQUEST, problem.into())
    }
}

pub(crate) fn missing(what: &str) -> Refusal {
    Refusal(
        StatusCode::NOT_FOUND,
        Diagnostic::new(
            format!("there is no such {what}"),
            "It may have been removed, or pruned.",
        ),
    )
}

/// The part of a list that is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    offset: usize,
    limit: usize,
}

impl Window {
    pub(crate) fn of<T, V: Serialize>(
        self,
        all: impl ExactSizeIterator<Item = T>,
        view: impl FnMut(T) -> V,
    ) -> Value {
        let total = all.len();
        json!({"total": total, "items": Vec::from_iter(all.skip(self.offset).take(self.limit).map(view))})
    }
}

pub(crate) struct Call {
    pub method: Method,
    pub route: String,
    pub query: BTreeMap<String, String>,
    pub body: Value,
    pub access: Access,
}

type Answer = Result<Value, Refusal>;

fn done(message: String) -> Answer {
    Ok(json!({"message": message}))
}

impl Call {
    pub(crate) fn answer(&self, dashboard: &Dashboard) -> Answer {
        let route = Vec::from_iter(self.route.split('/'));
        if self.access != Access::Acts && (self.method != Method::GET || route == ["folders"]) {
            return Err(lacks_token());
        }
        dashboard.runs.refresh();
        match (self.method.as_str(), &route[..]) {
            ("GET", ["session"]) => Ok(
                json!({"version": env!("CARGO_PKG_VERSION"), "can_act": self.access == Access::Acts}),
            ),
            ("GET", ["folders"]) => directories(dashboard, self.word("path")),
            ("GET", ["projects"]) => Ok(dashboard
                .projects
                .all()?
                .into_iter()
                .map(|it| Project::open(dashboard, it).view())
                .collect()),
            ("POST", ["projects"]) => done(format!(
                "Added {}.",
                dashboard.add_project(&from_home(self.text("path")?))?
            )),
            (_, ["projects", id, rest @ ..]) => {
                let entry = dashboard
                    .projects
                    .all()?
                    .into_iter()
                    .find(|it| it.id == *id)
                    .ok_or_else(|| missing("project"))?;
                self.for_project(&Project::open(dashboard, entry), rest)
            }
            _ => Err(missing("route")),
        }
    }

    fn for_project(&self, project: &Project, route: &[&str]) -> Answer {
        let dashboard = project.dashboard;
        match (self.method.as_str(), route) {
            ("GET", []) => Ok(project.view()),
            ("DELETE", []) => dashboard.projects.remove(&project.entry.id).map(|()| {
                done(format!(
                    "{} is off the list. Its files stay.",
                    project.entry.name
                ))
            })?,
            ("GET", ["stories"]) => Ok(project.stories(self.word("buckets"), self.window()?)?),
            ("POST", ["reopen"]) => done(project.reopen(self.text("story")?)?),
            ("GET", ["metrics"]) => Ok(project.metrics()),
            ("GET", ["notes", name]) => Ok(project.note(name)),
            ("GET", ["logs"]) => Ok(project.logs(self.word("run"))),
            ("GET", ["log"]) => {
                let file = self
                    .word("name")
                    .and_then(|it| project.open_log(it))
                    .ok_or_else(|| missing("log"))?;
                Ok(paging::page_before(
                    &file,
                    self.number("before")?,
                    self.word("q").unwrap_or_default(),
                )?)
            }
            ("GET", ["runs"]) => Ok(project.run_rows(self.window()?)),
            (method, ["runs", id, rest @ ..]) => {
                match project.runs.iter().find(|it| it.dir.id == *id) {
                    Some(listed) => self.for_run(dashboard, &project.run(listed)?, rest),
                    None => {
                        match (
                            method,
                            rest,
                            project.imported_runs().iter().find(|it| it.id == *id),
                        ) {
                            ("GET", [], Some(run)) => Ok(imported_view(run)),
                            ("GET", ["steps"], Some(run)) => {
                                Ok(self.window()?.of(run.timeline().into_iter().rev(), |it| it))
                            }
                            _ => Err(missing("run")),
                        }
                    }
                }
            }
            _ => Err(missing("route")),
        }
    }

    fn for_run(&self, dashboard: &Dashboard, run: &Run, route: &[&str]) -> Answer {
        let backend = &*dashboard.backend;
        match (self.method.as_str(), route) {
            ("GET", []) => Ok(run.view(backend)),
            ("GET", ["steps"]) => Ok(self
                .window()?
                .of(run.summary.facts.timeline.iter().rev(), |it| it)),
            ("GET", ["commits", id]) => run.commit(id, backend)?.ok_or_else(|| missing("commit")),
            ("GET", ["attempts", number]) => match std::fs::File::open(
                run.dir
                    .transcript(number.parse().map_err(|_| missing("attempt"))?),
            ) {
                Ok(file) => Ok(paging::items_after(
                    &file,
                    self.number("after")?.unwrap_or(0),
                )?),
                Err(_) => Ok(json!({"size": 0, "end": 0, "items": []})),
            },
            ("POST", ["stop"]) => done(backend.stop(&run.dir)?),
            ("POST", ["steer"]) => done(backend.send(
                &run.dir,
                Message::Steer {
                    text: self.text("text")?.to_owned(),
                },
            )?),
            ("POST", ["answer"]) => done(backend.send(
                &run.dir,
                Message::Answer {
                    story: self.body["story"].as_str().map(String::from),
                    text: self.text("text")?.to_owned(),
                },
            )?),
            _ => Err(missing("route")),
        }
    }

    fn word(&self, name: &str) -> Option<&str> {
        self.query
            .get(name)
            .map(String::as_str)
            .filter(|it| !it.is_empty())
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Diagnostic> {
        self.word(name)
            .map(|it| {
                it.parse().map_err(|_| {
                    Diagnostic::new(
                        format!("`{name}` is no number"),
                        "Give a whole number, from 0.",
                    )
                })
            })
            .transpose()
    }

    fn window(&self) -> Result<Window, Diagnostic> {
        Ok(Window {
            offset: self.number("offset")?.unwrap_or(0),
            limit: self.number("limit")?.unwrap_or(50).min(500),
        })
    }

    fn text(&self, name: &str) -> Result<&str, Diagnostic> {
        self.body[name]
            .as_str()
            .filter(|it| !it.trim().is_empty())
            .ok_or_else(|| {
                Diagnostic::new(
                    format!("there is no {name}"),
                    format!("Send a JSON object with `{name}`."),
                )
            })
    }
}

fn from_home(path: &str) -> PathBuf {
    let home = std::env::home_dir().unwrap_or_else(|| "/".into());
    home.join(Path::new(path).strip_prefix("~").unwrap_or(path.as_ref()))
}

fn directories(dashboard: &Dashboard, path: Option<&str>) -> Answer {
    let unusable =
        |error: std::io::Error| Diagnostic::new(error.to_string(), "Choose another folder.");
    let path = fs_err::canonicalize(from_home(path.unwrap_or("~"))).map_err(unusable)?;
    let entries = fs_err::read_dir(&path)
        .map_err(unusable)?
        .flatten()
        .filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    let mut directories = Vec::from_iter(
        entries
            .map(|it| it.path())
            .filter(|it| it.is_dir())
            .take(DIRS_SHOWN),
    );
    directories.sort_by_key(|it| it.to_string_lossy().to_lowercase());
    let is_project = |it: &Path| it.join(".git").exists() || dashboard.is_project(it);
    let directory = |it: &PathBuf| json!({"name": it.file_name().unwrap_or_default().to_string_lossy(), "path": it.to_string_lossy(), "is_project": is_project(it)});
    Ok(
        json!({"path": path.to_string_lossy(), "parent": path.parent().map(Path::to_string_lossy), "is_project": is_project(&path), "folders": Vec::from_iter(directories.iter().map(directory))}),
    )
}
