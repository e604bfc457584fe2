//! A project's statuses, from its `config.yml`.

use ralph_plugin_sdk::{Status, StoryUpdate};
use ralph_task_data::{Node, is_one_of, words, yaml};

/// What bears on reading and writing tasks.
pub(crate) struct Config {
    /// The board's columns, from left to right. There is at least one.
    statuses: Vec<String>,
    /// The status of a new task.
    pub default: String,
    /// Whether `backlog` can change a task without writing outside its directory.
    pub allows_command: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            statuses: ["To Do", "In Progress", "Done"].map(str::to_owned).into(),
            default: "To Do".to_owned(),
            allows_command: false,
        }
    }
}

impl Config {
    pub(crate) fn parse(text: Option<&str>) -> Result<Self, String> {
        let mut config = Self::default();
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
            return Ok(config);
        };
        let root = yaml::parse(text).map_err(|error| error.locate_in("config.yml", text))?;
        let statuses = root
            .items_at(&["statuses"])
            .into_iter()
            .filter_map(Node::text);
        let statuses = Vec::from_iter(statuses.map(str::to_owned));
        if !statuses.is_empty() {
            config.statuses = statuses;
        }
        config.default = root
            .text_at(&["default_status"])
            .unwrap_or(&config.statuses[0])
            .to_owned();
        config.allows_command = !root.is_set("auto_commit");
        Ok(config)
    }

    /// Returns what a word means. Where no word says so, the first column is open and the last is
    /// done. A word for a skipped task counts as open.
    pub(crate) fn status(&self, word: &str) -> Status {
        let has_done = || {
            self.statuses
                .iter()
                .any(|it| words::status(it) == Status::Done)
        };
        let is_last = self
            .statuses
            .last()
            .is_some_and(|last| is_one_of(word, &[last]));
        match words::status(word) {
            Status::Unknown if words::is_skipped(word) || is_one_of(word, &[&self.default]) => {
                Status::Open
            }
            Status::Unknown if is_last && !has_done() => Status::Done,
            status => status,
        }
    }

    /// Returns the project's word for a new status, if it has one. It must have one for done.
    pub(crate) fn word<'a>(&'a self, change: &'a StoryUpdate) -> Result<Option<&'a str>, String> {
        let mut all = [&self.default].into_iter().chain(&self.statuses);
        let found = all.find(|word| self.status(word) == change.status && !words::is_skipped(word));
        let word = change.word.as_ref().or(found);
        if word.is_none() && change.status == Status::Done {
            return Err("no status in `config.yml` means done; add `Done` to them".to_owned());
        }
        Ok(word.map(String::as_str))
    }

    /// Whether `backlog` accepts a word as a status.
    pub(crate) fn has(&self, word: &str) -> bool {
        self.statuses
            .iter()
            .any(|status| status.eq_ignore_ascii_case(word))
    }
}
