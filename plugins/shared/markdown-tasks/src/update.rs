//! Writes a status into a task file, by changing marks and no other byte.

use std::collections::HashSet;

use ralph_plugin_sdk::{Status, StoryUpdate};

use crate::checkbox::Checkbox;
use crate::document::Document;
use crate::task::Task;

/// A checkbox and the mark that it is to get.
type Edit<'a, 'b> = (Checkbox<'a>, &'b str);

impl<'a> Document<'a> {
    /// Returns the file with the story's boxes changed, and its parents' to match.
    pub fn update(&self, id: &str, update: &StoryUpdate) -> Result<String, String> {
        let index = self.find(id)?;
        let task = &self.tasks[index];
        let restored = update.word.as_ref().and_then(|it| self.restore(task, it));
        let mut edits = restored.unwrap_or_else(|| self.mark(task, update.status));
        edits.extend(self.mark_parents(index, update.status == Status::Done));
        edits.extend(self.tick_covered_beside(index));

        let offset = |mark: &str| mark.as_ptr().addr() - self.content.as_ptr().addr();
        edits.sort_by_key(|(checkbox, _)| offset(checkbox.mark));
        let mut written = String::with_capacity(self.content.len());
        let mut copied = 0;
        for (checkbox, mark) in edits {
            written.extend([&self.content[copied..offset(checkbox.mark)], mark]);
            copied = offset(checkbox.mark) + checkbox.mark.len();
        }
        Ok(written + &self.content[copied..])
    }

    /// Spells a task's status so that it can be put back: each of its boxes, as in `[x][ ][ ]`, or
    /// just one if they are alike.
    pub(crate) fn word(&self, task: &Task<'a>) -> String {
        if task.covered_by.is_some_and(|line| line != task.line) {
            return format!("[{}]", self.rules.done);
        }
        let mut marks = Vec::from_iter(self.boxes(task).map(|checkbox| checkbox.mark));
        if marks.windows(2).all(|pair| pair[0] == pair[1]) {
            marks.truncate(1);
        }
        format!("[{}]", marks.join("]["))
    }

    /// Returns the edits that put back an earlier word, if it fits the task's boxes.
    fn restore<'b>(&self, task: &Task<'a>, word: &'b str) -> Option<Vec<Edit<'a, 'b>>> {
        let marks = Vec::from_iter(word.strip_prefix('[')?.strip_suffix(']')?.split("]["));
        let fits = marks.len() == 1 || marks.len() == self.boxes(task).count();
        fits.then(|| self.boxes(task).zip(marks.into_iter().cycle()).collect())
    }

    /// Returns the edits that give a task a status. One that the format lacks is written as open.
    fn mark(&self, task: &Task<'a>, status: Status) -> Vec<Edit<'a, 'static>> {
        let started = self.rules.started.filter(|_| status == Status::InProgress);
        match (task.checkbox, started) {
            _ if status == Status::Done => {
                let open = self.boxes(task).filter(|checkbox| !checkbox.is_ticked());
                open.map(|checkbox| (checkbox, self.rules.done)).collect()
            }
            (Some(own), Some(started)) => vec![(own, started)],
            (Some(own), None) if !self.is_open(&own) => vec![(own, " ")],
            (None, _) if self.is_done(task) => self.boxes(task).map(|it| (it, " ")).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns the edits that tick the parents which a story finishes, or else untick its parents,
    /// whose ticks could otherwise come to cover it.
    fn mark_parents(&self, story: usize, is_done: bool) -> Vec<Edit<'a, 'static>> {
        let mut parents = self.groups_of(story, is_done);
        parents.retain(|parent| is_done || parent.checkbox.is_some_and(|own| own.is_ticked()));
        let status = if is_done { Status::Done } else { Status::Open };
        let edits = parents.into_iter().map(|it| self.mark(it, status));
        edits.flatten().collect()
    }

    /// Returns the edits that tick the other tasks under the tick which covers a story. They stay
    /// done, though a change to the story ends that cover.
    fn tick_covered_beside(&self, story: usize) -> Vec<Edit<'a, 'static>> {
        let task = &self.tasks[story];
        let own = self.groups_of(story, false).into_iter().chain([task]);
        let own = HashSet::<usize>::from_iter(own.map(|it| it.line));
        let covered = self.tasks.iter().filter(|it| it.covered_by.is_some());
        let others =
            covered.filter(|it| it.covered_by == task.covered_by && !own.contains(&it.line));
        others.flat_map(|it| self.mark(it, Status::Done)).collect()
    }

    /// Returns the groups that require a story, from the innermost. With `only_finished`, it stops
    /// at the first that has other work left.
    pub(crate) fn groups_of(&self, story: usize, only_finished: bool) -> Vec<&Task<'a>> {
        let mut groups = Vec::new();
        let mut child = story;
        while let Some(index) = self.tasks[child].parent {
            let parent = &self.tasks[index];
            let mut others = parent.required.iter().filter(|&&other| other != child);
            let has_work = others.any(|&other| !self.is_done(&self.tasks[other]));
            if !parent.required.contains(&child) || (only_finished && has_work) {
                break;
            }
            groups.push(parent);
            child = index;
        }
        groups
    }
}
