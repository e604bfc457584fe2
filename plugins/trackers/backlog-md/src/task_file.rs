//! One task: YAML front matter, and a body in Markdown.

use ralph_plugin_sdk::{Status, Story, terms_hash};
use ralph_task_data::{DEPENDENCIES, Editor, Node, Remark, is_one_of, progress, task, words, yaml};
use serde_json::Value;

use super::config::Config;

/// Keys that do not bear on the work.
const BOOKKEEPING: [&str; 5] = [
    "assignee",
    "reporter",
    "created_date",
    "updated_date",
    "ordinal",
];

/// A parsed task file.
pub(crate) struct TaskFile {
    pub text: String,
    pub front: Node,
    body_start: usize,
}

/// Returns where the front matter's closing line starts and ends.
fn closing_line(text: &str) -> Option<(usize, usize)> {
    let mut end = 0;
    let mut lines = text.split_inclusive(['\r', '\n']).map(|line| {
        end += line.len();
        (line.trim_end(), end - line.len(), end)
    });
    lines
        .find(|(line, ..)| !line.is_empty())
        .filter(|(line, ..)| *line == "---")?;
    lines
        .find(|(line, ..)| *line == "---")
        .map(|(_, start, end)| (start, end))
}

/// Whether a text is clearly a task of Backlog.md's, and not another document with front matter.
pub(crate) fn has_format(text: &str) -> bool {
    closing_line(text).is_some_and(|(end, _)| {
        let keys = Vec::from_iter(
            text[..end]
                .split(['\r', '\n'])
                .filter_map(|line| Some(line.split_once(':')?.0)),
        );
        let has = |wanted: &[&str]| keys.iter().any(|key| is_one_of(key, wanted));
        has(&["id"]) && has(&["status"]) && has(&["created_date", "ordinal"])
    })
}

impl TaskFile {
    pub(crate) fn parse(text: &str) -> Result<Self, Remark> {
        let missing = || {
            Remark::new(
                0,
                "a task must start with front matter, between lines of `---`",
            )
        };
        let (end, body_start) = closing_line(text).ok_or_else(missing)?;
        if !text[..end].contains('\n') {
            let text = "its lines end in CR alone, which Backlog.md cannot read; save it with LF";
            return Err(Remark::new(0, text));
        }
        // Backlog.md accepts `assignee: @kim`, which is not YAML. The mended text is as long.
        let mend = |line: &str| {
            let is_name = ["assignee:", "reporter:", "- @"]
                .iter()
                .any(|it| line.trim_start().starts_with(it));
            if is_name {
                line.replace('@', "_")
            } else {
                line.to_owned()
            }
        };
        let front = yaml::parse(&String::from_iter(
            text[..end].split_inclusive('\n').map(mend),
        ))?;
        if front.text_at(&["id"]).is_none() {
            return Err(Remark::at(
                &front,
                "a task's front matter must have an `id`",
            ));
        }
        Ok(Self {
            text: text.to_owned(),
            front,
            body_start,
        })
    }

    pub(crate) fn id(&self) -> &str {
        self.front.text_at(&["id"]).unwrap_or_default()
    }

    pub(crate) fn word(&self) -> Option<&str> {
        self.front.text_at(&["status"])
    }

    /// Returns the reason why the task is not to be built.
    pub(crate) fn skipped(&self) -> Option<String> {
        self.word()
            .filter(|word| words::is_skipped(word))
            .map(str::to_lowercase)
    }

    pub(crate) fn story(
        &self,
        config: &Config,
        warnings: &mut Vec<Remark>,
    ) -> Result<Story, Remark> {
        let front = &self.front;
        let (Some(node), Some(word)) = (front.get("status"), self.word()) else {
            return Err(Remark::at(
                front,
                "this task has no `status`; give it one, such as `To Do`",
            ));
        };
        let status = config.status(word);
        if status == Status::Unknown {
            warnings.push(progress::unknown_word(node, word));
        }
        let links = front
            .entries()
            .iter()
            .filter(|entry| is_one_of(&entry.key, &DEPENDENCIES));
        let depends_on = links.flat_map(|entry| entry.node.items()).map(|link| {
            let unnamed =
                || Remark::at(link, "this dependency is not understood; write a task's id");
            link.text().map(str::to_owned).ok_or_else(unnamed)
        });
        let description = Vec::from_iter(self.section("description"));
        Ok(Story {
            id: self.id().to_owned(),
            title: front.text_at(&["title"]).unwrap_or_default().to_owned(),
            status,
            word: Some(word.to_owned()),
            reason: None,
            priority: front.text_at(&["priority"]).and_then(words::priority),
            depends_on: depends_on.collect::<Result<_, _>>()?,
            started_at: None,
            terms: terms_hash(&(description, self.criteria())),
        })
    }

    pub(crate) fn describe(&self) -> Value {
        let mut details = task::describe(&self.text, &self.front, &BOOKKEEPING);
        let is_marker = |line: &str| {
            line.starts_with("<!--") && (line.contains(":BEGIN") || line.contains(":END"))
        };
        let body = self.text[self.body_start..]
            .lines()
            .filter(|line| !is_marker(line));
        let parts = details.description.as_deref().into_iter().chain(body);
        details.description = Some(Vec::from_iter(parts).join("\n").trim().to_owned());
        details
            .criteria
            .extend(self.criteria().into_iter().map(str::to_owned));
        details.into()
    }

    /// Returns the file's text with another status, which was set at a time in RFC 3339.
    pub(crate) fn with_status(&self, word: &str, at: &str) -> String {
        let mut editor = Editor::new(&self.text);
        if self.word() != Some(word) {
            editor.set(&self.front, "status", word);
            editor.set(
                &self.front,
                "updated_date",
                format!("{at:.16}").replace('T', " "),
            );
        }
        editor.finish()
    }

    /// Returns the lines under a heading of the second level, whose start is given in lower case.
    fn section<'a>(&'a self, heading: &'a str) -> impl Iterator<Item = &'a str> {
        let is_wanted = move |line: &str| {
            line.strip_prefix("## ")
                .is_some_and(|it| it.to_lowercase().starts_with(heading))
        };
        let lines = self.text[self.body_start..]
            .lines()
            .skip_while(move |line| !is_wanted(line));
        lines.skip(1).take_while(|line| !line.starts_with("## "))
    }

    /// Returns the acceptance criteria and the definition of done, without boxes and numbers.
    fn criteria(&self) -> Vec<&str> {
        let lines = self
            .section("acceptance criteria")
            .chain(self.section("definition of done"));
        lines.filter_map(criterion).collect()
    }
}

fn criterion(line: &str) -> Option<&str> {
    let rest = line
        .trim()
        .strip_prefix(['-', '*', '+'])?
        .trim_start()
        .strip_prefix('[')?;
    let text = rest
        .trim_start_matches([' ', 'x', 'X'])
        .strip_prefix(']')?
        .trim_start();
    let unnumbered = text
        .strip_prefix('#')
        .map(|it| it.trim_start_matches(|it: char| it.is_ascii_digit()));
    Some(unnumbered.unwrap_or(text).trim_start())
}
