//! Works through the tasks of Backlog.md: as a work source for its directory, and as a tracker for
//! one task's file that is kept elsewhere.

mod board;
mod config;
mod folder;
mod task_file;
#[cfg(test)]
mod tests;

use ralph_plugin_sdk::{
    Backlog, ItemUpdate, Page, Status, StoryUpdate, Tracker, WorkSource, export_tracker,
    export_work_source, tracker_host,
};
use ralph_task_data::{Reading, Remark, source};
use serde_json::Value;

use self::config::Config;
use self::task_file::TaskFile;

struct BacklogMd;

impl WorkSource for BacklogMd {
    fn list(_: Option<&str>) -> Result<Page, String> {
        board::read(folder::cards()?, &folder::config()?).map(source::page)
    }

    fn describe(id: &str) -> Result<Value, String> {
        Ok(folder::find(id)?.task.describe())
    }

    fn claim(id: &str, at: &str) -> Result<bool, String> {
        let config = folder::config()?;
        let card = folder::find(id)?;
        let status = card.task.word().map(|word| config.status(word));
        let is_taken =
            card.is_completed() || matches!(status, Some(Status::InProgress | Status::Done));
        if is_taken || card.task.skipped().is_some() {
            return Ok(false);
        }
        if let Some(word) = config.word(&source::claim(at))? {
            folder::set_status(&card, &config, word, at)?;
        }
        Ok(true)
    }

    fn update(id: &str, change: &ItemUpdate) -> Result<(), String> {
        let config = folder::config()?;
        let change = source::story_update(change);
        // A task that is given up must not stay in progress, though the board cannot say more.
        let instead = (change.status != Status::InProgress).then_some(config.default.as_str());
        match config.word(&change)?.or(instead) {
            Some(word) => folder::set_status(&folder::find(id)?, &config, word, &change.at),
            None => Ok(()),
        }
    }
}

impl Tracker for BacklogMd {
    fn read(_: &str, content: &str) -> Result<Option<Backlog>, String> {
        if !tracker_host::is_chosen() && !task_file::has_format(content) {
            return Ok(None);
        }
        let reading = read(content, &config_beside()?).map_err(|error| error.locate(content))?;
        Ok(Some(reading.report(
            content,
            tracker_host::arrange,
            tracker_host::warn,
        )))
    }

    fn describe(content: &str, _: &str) -> Result<Value, String> {
        let task = TaskFile::parse(content).map_err(|error| error.locate(content))?;
        Ok(task.describe())
    }

    fn update(content: &str, _: &str, change: &StoryUpdate) -> Result<String, String> {
        update(content, change, &config_beside()?).map_err(|error| error.locate(content))
    }
}

export_work_source!(BacklogMd);
export_tracker!(BacklogMd);

fn config_beside() -> Result<Config, String> {
    Config::parse(tracker_host::companion("../config.yml").as_deref())
}

fn read(content: &str, config: &Config) -> Result<Reading, Remark> {
    let task = TaskFile::parse(content)?;
    let mut reading = Reading::new("");
    let story = task.story(config, &mut reading.warnings)?;
    reading.push(story, task.skipped());
    Ok(reading)
}

fn update(content: &str, change: &StoryUpdate, config: &Config) -> Result<String, Remark> {
    let task = TaskFile::parse(content)?;
    let word = config.word(change)?;
    Ok(word.map_or_else(
        || content.to_owned(),
        |word| task.with_status(word, &change.at),
    ))
}
