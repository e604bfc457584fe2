//! A parsed task file, and the backlog that it makes.

use std::collections::{HashMap, HashSet};

use ralph_plugin_sdk::tracker_host::Placement;
use ralph_plugin_sdk::{Backlog, Status, Story, terms_hash};

use crate::checkbox::Checkbox;
use crate::line::{Kind, Line, Scan, scan};
use crate::task::Task;
use crate::{Format, Rules, gates, unread_boxes};

/// A parsed task file.
pub struct Document<'a> {
    /// Its lines.
    pub lines: Vec<Line<'a>>,
    /// Its tasks, in the file's order.
    pub tasks: Vec<Task<'a>>,
    /// What is odd about it, but safe.
    pub warnings: Vec<String>,
    pub(crate) content: &'a str,
    pub(crate) rules: Rules,
    gates: Vec<String>,
}

/// A task's status, and why it needs a person if it does.
pub(crate) struct State {
    pub status: Status,
    reason: Option<String>,
}

impl<'a> Document<'a> {
    /// Whether a file clearly has the format `F`.
    pub fn recognises<F: Format>(path: &str, content: &str) -> bool {
        F::recognises(path, &scan(content).lines)
    }

    /// Parses a file as the format `F`.
    pub fn parse<F: Format>(content: &'a str) -> Result<Self, String> {
        let Scan { lines, unclosed } = scan(content);
        let mut document = Self {
            lines,
            tasks: Vec::new(),
            warnings: Vec::new(),
            content,
            rules: F::RULES,
            gates: Vec::new(),
        };
        document.read_hidden_boxes(unclosed)?;
        document.gates = gates::take(&mut document.lines, &F::RULES)?;
        F::find_tasks(&mut document)?;
        document.link_sub_tasks();
        document.find_covers();
        document.assign_ids();
        document.read_dependencies()?;
        document.warn_of_boxes();
        Ok(document)
    }

    /// Returns the stories, with the title and the gates.
    pub fn backlog(&self) -> Backlog {
        let mut terms = Vec::with_capacity(self.tasks.len());
        let mut stories = Vec::new();
        for task in &self.tasks {
            let hash = self.terms(task, task.parent.map(|parent| terms[parent]));
            terms.push(hash);
            if task.is_story() {
                let State { status, reason } = self.state(task);
                stories.push(Story {
                    id: task.id.clone(),
                    title: task.title.to_owned(),
                    status,
                    word: Some(self.word(task)),
                    reason,
                    priority: task.priority,
                    depends_on: task.depends_on.clone(),
                    started_at: None,
                    terms: hash,
                });
            }
        }
        let title = self.lines.iter().find_map(|line| match line.kind {
            Kind::Heading(..=6, text) => Some(text),
            _ => None,
        });
        Backlog {
            title: title.unwrap_or_default().to_owned(),
            branch: None,
            quality_gates: self.gates.clone(),
            stories,
        }
    }

    /// Returns each story's stage, and why it is skipped if it is.
    pub fn placements(&self, builds_optional: bool) -> Vec<Placement> {
        let place = |(task, stage): (&Task, u32)| {
            let skipped = if self.is_done(task) {
                None
            } else if task.is_struck {
                Some("struck out")
            } else {
                (task.is_optional && !builds_optional).then_some("optional")
            };
            Placement {
                id: task.id.clone(),
                stage: self.rules.is_plan.then_some(stage),
                skipped: skipped.map(String::from),
            }
        };
        self.stages().map(place).collect()
    }

    /// Returns each story with its stage. Neighbours share one if both are marked as parallel.
    pub(crate) fn stages(&self) -> impl Iterator<Item = (&Task<'a>, u32)> {
        let mut stage = 0;
        let mut previous: Option<&Task> = None;
        let stories = self.tasks.iter().filter(|task| task.is_story());
        stories.map(move |task| {
            let is_beside = previous.replace(task).is_some_and(|it| {
                it.is_parallel && it.heading == task.heading && it.parent == task.parent
            });
            stage += u32::from(!(is_beside && task.is_parallel));
            (task, stage)
        })
    }

    /// Returns the index of the story `id`.
    pub(crate) fn find(&self, id: &str) -> Result<usize, String> {
        let found = self
            .tasks
            .iter()
            .position(|it| it.is_story() && it.id == id);
        found.ok_or_else(|| format!("it has no story `{id}`"))
    }

    /// Returns the checkboxes in a task's body that must be ticked for it to be done.
    pub fn steps(&self, task: &Task) -> impl Iterator<Item = (&Line<'a>, Checkbox<'a>)> {
        let lines = task.body.iter().map(|&index| &self.lines[index]);
        lines.filter_map(|line| Some((line, line.checkbox().filter(Checkbox::is_step)?)))
    }

    /// Returns a task's own checkbox, and then those of its steps.
    pub(crate) fn boxes(&self, task: &Task<'a>) -> impl Iterator<Item = Checkbox<'a>> {
        let steps = self.steps(task).map(|(_, checkbox)| checkbox);
        task.checkbox.into_iter().chain(steps)
    }

    pub(crate) fn is_done(&self, task: &Task<'a>) -> bool {
        task.covered_by.is_some() || self.boxes(task).all(|checkbox| checkbox.is_ticked())
    }

    /// Whether a box says that work has not begun.
    pub(crate) fn is_open(&self, checkbox: &Checkbox) -> bool {
        checkbox.is_empty() || self.rules.queued == Some(checkbox.mark)
    }

    pub(crate) fn state(&self, task: &Task<'a>) -> State {
        let plain = |status| State {
            status,
            reason: None,
        };
        let unclear = |reason| State {
            status: Status::Unknown,
            reason: Some(reason),
        };
        if self.is_done(task) {
            return plain(Status::Done);
        }
        let line = &self.lines[task.line];
        let is_known = |checkbox: &Checkbox| checkbox.is_ticked() || self.is_open(checkbox);
        let unknown = match task.checkbox {
            Some(own) if self.rules.started == Some(own.mark) => return plain(Status::InProgress),
            Some(own) if !own.is_ticked() => (!is_known(&own)).then_some((line, own)),
            _ => self.steps(task).find(|(_, step)| !is_known(step)),
        };
        if let Some((line, Checkbox { mark, .. })) = unknown {
            let problem = format!("has the unknown mark `[{mark}]`. Write `[ ]` or `[x]`");
            return unclear(line.message(problem));
        }
        match &task.doubt {
            Some(doubt) if !task.is_struck => unclear(doubt.clone()),
            _ => plain(Status::Open),
        }
    }

    /// Hashes what a task asks for. Ticking a box does not change that, and striking it out does.
    fn terms(&self, task: &Task, of_parent: Option<u64>) -> u64 {
        let lines = task.body.iter().map(|&index| &self.lines[index]);
        let lines = lines.filter_map(|line| match line.kind {
            Kind::Blank => None,
            Kind::Checkbox(it) => Some((it.text, it.is_optional || it.is_in_strike)),
            _ => Some((line.text, false)),
        });
        let flags = [task.is_struck, task.is_optional];
        terms_hash(&(Vec::from_iter(lines), flags, of_parent))
    }

    /// Counts the boxes in code blocks if the format does. If not, refuses a block that never ends
    /// and so hides some.
    fn read_hidden_boxes(&mut self, unclosed: Option<usize>) -> Result<(), String> {
        if self.rules.counts_code {
            for line in &mut self.lines {
                let Some(checkbox) = line.hidden_checkbox() else {
                    continue;
                };
                line.kind = Kind::Checkbox(checkbox);
                if !checkbox.is_ticked() {
                    let problem =
                        "counts, even in code or a comment. Remove its box if it should not";
                    self.warnings.push(line.message(problem));
                }
            }
        } else if let Some(block) = unclosed.map(|start| &self.lines[start..])
            && let Some(hidden) = block.iter().find(|it| it.hidden_checkbox().is_some())
        {
            let number = hidden.number;
            let problem = format!("is never closed, and hides the task on line {number}. Close it");
            return Err(block[0].message(problem));
        }
        Ok(())
    }

    /// Tells parents of their required sub-tasks, and sub-tasks of what they inherit.
    fn link_sub_tasks(&mut self) {
        for index in 0..self.tasks.len() {
            if let (before, [task, ..]) = self.tasks.split_at_mut(index)
                && let Some(parent) = task.parent.map(|parent| &mut before[parent])
            {
                if !task.is_struck && (parent.is_optional || !task.is_optional) {
                    parent.required.push(index);
                }
                task.is_optional |= parent.is_optional;
                task.is_struck |= parent.is_struck;
            }
        }
    }

    /// Gives each task its own id, or else its position, with a suffix if that is taken.
    fn assign_ids(&mut self) {
        let own: HashSet<_> = self.tasks.iter().filter_map(|task| task.own_id).collect();
        let mut seen = HashSet::new();
        let mut uses = HashMap::new();
        for (index, task) in self.tasks.iter_mut().enumerate() {
            let base = task
                .own_id
                .map_or_else(|| (index + 1).to_string(), String::from);
            let is_repeat = match task.own_id {
                Some(id) => !seen.insert(id),
                None => own.contains(base.as_str()),
            };
            let count = uses.entry(base.clone()).or_insert(0);
            task.id = base.clone();
            while is_repeat && (task.id == base || own.contains(task.id.as_str())) {
                *count += 1;
                task.id = format!("{base}-{}", *count + 1);
            }
            if *count == 1 && is_repeat && task.own_id.is_some() {
                let id = &task.id;
                let problem =
                    format!("repeats an id, so it is `{id}` here, and so on. Renumber it");
                self.warnings.push(self.lines[task.line].message(problem));
            }
        }
    }

    /// Warns of boxes that are not read, or that disagree with those under them.
    fn warn_of_boxes(&mut self) {
        let problem = "has a box that is no task. If it should be one, start its line with `- [ ]`";
        let mut found = Vec::from_iter(unread_boxes(&self.lines).map(|it| it.message(problem)));
        for task in &self.tasks {
            let may_disagree = !task.is_struck && task.covered_by.is_none();
            let Some(own) = task.checkbox.filter(|_| may_disagree) else {
                continue;
            };
            let mut required = task.required.iter().map(|&index| &self.tasks[index]);
            let is_rest_done = required.all(|it| self.is_done(it));
            let problem = if own.is_ticked() && !(is_rest_done && self.is_done(task)) {
                "is ticked, but a box under it is open, so work is left. If none is, tick that too"
            } else if !own.is_ticked() && !task.is_story() && is_rest_done {
                "is open, but its sub-tasks are done, so it is not built. Tick it, or add one"
            } else {
                continue;
            };
            found.push(self.lines[task.line].message(problem));
        }
        self.warnings.extend(found);
    }
}
