//! Works through the issues of Beads: as a work source for `.beads`, and as a tracker for an
//! export that is kept elsewhere.

mod command;
mod issues;
mod links;
mod store;
#[cfg(test)]
mod tests;

use ralph_plugin_sdk::{
    Backlog, ItemUpdate, Page, Status, StoryUpdate, Tracker, WorkSource, export_tracker,
    export_work_source, service, tracker_host,
};
use ralph_task_data::{Reading, Remark, source};
use serde_json::Value;

use self::issues::Issues;
use self::store::Store;

struct Beads;

impl WorkSource for Beads {
    fn list(_: Option<&str>) -> Result<Page, String> {
        Store::open()?
            .with(|issues| issues.read())
            .map(source::page)
    }

    fn describe(id: &str) -> Result<Value, String> {
        Store::open()?.with(|issues| issues.describe(id))
    }

    fn claim(id: &str, at: &str) -> Result<bool, String> {
        let store = Store::open()?;
        let arguments = store.with(|all| {
            let issue = all.find(id)?;
            let is_taken = matches!(issues::status(issue), Status::InProgress | Status::Done);
            Ok((!is_taken && issues::skipped(issue).is_none()).then(|| command::claim(issue)))
        })?;
        let Some(arguments) = arguments else {
            return Ok(false);
        };
        if let Some(file) = store.file {
            let text = store.with(|issues| issues.update(id, &source::claim(at)))?;
            return service::write_file(file, &text).map(|()| true);
        }
        match store::run(&arguments) {
            Err(error) if error.contains("already claimed") => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn update(id: &str, change: &ItemUpdate) -> Result<(), String> {
        let store = Store::open()?;
        let change = source::story_update(change);
        if let Some(file) = store.file {
            return service::write_file(file, &store.with(|issues| issues.update(id, &change))?);
        }
        let arguments = store.with(|issues| Ok(command::update(issues.find(id)?, &change)))?;
        arguments.map_or(Ok(()), |arguments| store::run(&arguments))
    }
}

impl Tracker for Beads {
    fn read(_: &str, content: &str) -> Result<Option<Backlog>, String> {
        let reading = read(content, tracker_host::is_chosen());
        let reading = reading.map_err(|error| error.locate(content))?;
        Ok(reading.map(|it| it.report(content, tracker_host::arrange, tracker_host::warn)))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        let details = Issues::parse(content).and_then(|issues| issues.describe(id));
        details.map_err(|error| error.locate(content))
    }

    fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, String> {
        update(content, id, change).map_err(|error| error.locate(content))
    }
}

export_work_source!(Beads);
export_tracker!(Beads);

fn read(content: &str, is_chosen: bool) -> Result<Option<Reading>, Remark> {
    if !is_chosen && !issues::has_format(content) {
        return Ok(None);
    }
    Issues::parse(content)?.read().map(Some)
}

fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, Remark> {
    Issues::parse(content)?.update(id, change)
}
