//! Reads the dependencies that a file states: in a title, on a line under it, or in a section.

use std::collections::{HashMap, HashSet};

use crate::document::Document;
use crate::line::{Kind, plain};
use crate::task::Task;

/// The most dependencies in a file. Ranges could otherwise make the cost quadratic.
const LIMIT: usize = 1_000_000;
/// Words that can only introduce dependencies, after a bracket or before a colon.
const SURE: [&str; 5] = ["depends on", "depends", "blocked by", "blocked on", "deps"];
/// Words that introduce dependencies if ids follow, and else something like a tool.
const LIKELY: [&str; 6] = [
    "dependencies",
    "dependency",
    "prerequisites",
    "requires",
    "needs",
    "after",
];
/// Words in a list of dependencies that name none.
const FILLERS: &str = "and all of both on task tasks story stories none nothing n/a - – —";
/// Words by which a sentence says that there is no dependency.
const DENIALS: &str = "not no never independent independently parallel";

/// A stretch of text that may name dependencies.
struct Clause<'a> {
    line: usize,
    text: &'a str,
    is_sure: bool,
}

/// What a clause names.
#[derive(Default)]
struct Named {
    tasks: Vec<usize>,
    /// Words that look like ids, and are no task's.
    unknown: Vec<String>,
    /// Whether the clause has other words too.
    has_prose: bool,
}

/// Finds tasks by the ids that the file uses for them.
struct Index<'d, 'a> {
    document: &'d Document<'a>,
    by_id: HashMap<String, Vec<usize>>,
    /// How many more dependencies may be found.
    budget: usize,
}

impl<'a> Document<'a> {
    pub(crate) fn read_dependencies(&mut self) -> Result<(), String> {
        let mut index = Index::new(self);
        let mut found = vec![Vec::new(); self.tasks.len()];
        let mut unclear = Vec::new();
        for (position, task) in self.tasks.iter().enumerate() {
            for clause in self.clauses(task) {
                let mut named = index.named(clause.text, clause.line)?;
                let is_own = |task: &usize| self.tasks[*task].own_id.is_some();
                if !clause.is_sure {
                    named.unknown.clear();
                    named.tasks.retain(is_own);
                }
                if named.has_prose {
                    // In "phase 2", the number is no task's.
                    named.unknown.clear();
                    named
                        .tasks
                        .retain(|it| self.tasks[*it].id.parse::<u32>().is_err());
                    if clause.is_sure && named.tasks.is_empty() {
                        unclear.push((position, clause.line));
                    } else if !clause.is_sure {
                        continue;
                    }
                }
                index.add(&mut found, &[position], named, clause.line)?;
            }
        }
        let mut warnings = Vec::new();
        if !self.rules.is_plan {
            warnings = index.read_section(&mut found)?;
        }
        self.warnings.extend(warnings);
        for (task, mut ids) in self.tasks.iter_mut().zip(found) {
            let mut seen = HashSet::new();
            ids.retain(|id| seen.insert(id.clone()));
            task.depends_on = ids;
        }
        for (task, line) in unclear {
            self.note_unclear(task, line);
        }
        self.warn_of_later_dependencies();
        Ok(())
    }

    /// Deals with a dependency that names no task. In a plan it is enough to wait for all above.
    fn note_unclear(&mut self, task: usize, line: usize) {
        let message = |problem| self.lines[line].message(problem);
        if !self.rules.is_plan {
            let problem = "has a dependency that is no task's id. Write `(depends on: ID)`";
            self.tasks[task].doubt = Some(message(problem));
        } else if !self.is_done(&self.tasks[task]) {
            let problem = "has a dependency that is no task's id, so it waits for all tasks above";
            self.warnings.push(message(problem));
        }
        self.tasks[task].is_parallel = false;
    }

    fn warn_of_later_dependencies(&mut self) {
        let waiting = self
            .stages()
            .filter(|(task, _)| self.rules.is_plan && !self.is_done(task));
        let waiting = Vec::from_iter(waiting);
        let stages: HashMap<_, _> = waiting.iter().map(|(task, at)| (&task.id, at)).collect();
        let warnings = waiting.iter().filter_map(|(task, stage)| {
            let is_later = |id: &&String| stages.get(id).is_some_and(|it| *it > stage);
            let id = task.depends_on.iter().find(is_later)?;
            let problem =
                format!("depends on the later `{id}`, so cannot start. Move it below that");
            Some(self.lines[task.line].message(problem))
        });
        let warnings = Vec::from_iter(warnings);
        self.warnings.extend(warnings);
    }

    /// Returns the clauses of a task's title, and those that are whole lines of its body.
    fn clauses(&self, task: &Task<'a>) -> Vec<Clause<'a>> {
        let mut clauses = Vec::new();
        let mut add = |line, text, is_sure| {
            clauses.push(Clause {
                line,
                text,
                is_sure,
            })
        };
        let mut prose = Vec::new();
        for (position, piece) in task.title.split(['(', '[']).enumerate() {
            let (inside, after) = piece.split_once([')', ']']).unwrap_or((piece, ""));
            match after_keyword(inside).filter(|_| position > 0) {
                Some((text, is_sure)) => add(task.line, text, is_sure),
                None => prose.push(inside),
            }
            prose.push(after);
        }
        for piece in prose {
            let lower = piece.to_ascii_lowercase();
            let start = SURE.iter().find_map(|keyword| lower.find(keyword));
            if let Some((text, _)) = start.and_then(|start| after_keyword(&piece[start..]))
                && !has_denial(piece)
            {
                add(task.line, text, false);
            }
        }
        for &index in task.body.iter().chain(&task.tail) {
            let line = &self.lines[index];
            let text = match line.kind {
                Kind::Bullet(text) => text,
                Kind::Text => line.text,
                _ => continue,
            };
            if let Some((rest, is_sure)) = after_keyword(text) {
                let is_labelled =
                    text.starts_with('(') || text[..text.len() - rest.len()].contains(':');
                add(index, rest, is_sure && is_labelled);
            }
        }
        clauses
    }
}

impl<'d, 'a> Index<'d, 'a> {
    fn new(document: &'d Document<'a>) -> Self {
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        for (position, task) in document.tasks.iter().enumerate() {
            let id = task.own_id.unwrap_or(&task.id);
            by_id
                .entry(id.to_ascii_lowercase())
                .or_default()
                .push(position);
        }
        Self {
            document,
            by_id,
            budget: LIMIT,
        }
    }

    fn get(&self, word: &str) -> Option<&Vec<usize>> {
        let word = word.to_ascii_lowercase();
        self.by_id
            .get(&word)
            .or_else(|| self.by_id.get(word.strip_prefix('#')?))
    }

    fn spend(&mut self, count: usize, line: usize) -> Result<(), String> {
        self.budget = self.budget.checked_sub(count).ok_or_else(|| {
            let problem = format!("passes the limit of {LIMIT} dependencies. Use shorter ranges");
            self.document.lines[line].message(problem)
        })?;
        Ok(())
    }

    /// Returns the tasks of a range such as `T1-T3`.
    fn range(&self, word: &str) -> Option<Vec<usize>> {
        let mut cuts = ["–", "—", "..", "-"]
            .into_iter()
            .flat_map(|it| word.match_indices(it).take(4));
        cuts.find_map(|(at, dash)| {
            let first = *self.get(&word[..at])?.first()?;
            let last = *self.get(&word[at + dash.len()..])?.last()?;
            (first <= last).then(|| Vec::from_iter(first..=last))
        })
    }

    fn named(&mut self, text: &str, line: usize) -> Result<Named, String> {
        let ranges = [" through ", " to ", " – "].into_iter();
        let text = ranges.fold(text.to_owned(), |text, it| text.replace(it, "–"));
        let mut named = Named::default();
        for word in words(&text) {
            if let Some(tasks) = self.get(word).cloned().or_else(|| self.range(word)) {
                self.spend(tasks.len(), line)?;
                named.tasks.extend(tasks);
            } else if self.looks_like_id(word) {
                named.unknown.push(word.to_owned());
            } else {
                named.has_prose |= !is_among(FILLERS, word);
            }
        }
        Ok(named)
    }

    fn looks_like_id(&self, word: &str) -> bool {
        let rules = &self.document.rules;
        word.contains(char::is_numeric) && (!rules.is_plan || (rules.split_id)(word).is_some())
    }

    /// Makes the stories of `waiting` depend on those of `named`. A group stands for its stories.
    fn add(
        &mut self,
        found: &mut [Vec<String>],
        waiting: &[usize],
        named: Named,
        line: usize,
    ) -> Result<(), String> {
        let tasks = &self.document.tasks;
        let needed = self.stories(&named.tasks, line)?;
        for story in self.stories(waiting, line)? {
            self.spend(needed.len() + named.unknown.len(), line)?;
            let others = needed
                .iter()
                .filter(|&&other| other != story || waiting == [story]);
            found[story].extend(others.map(|&other| tasks[other].id.clone()));
            found[story].extend(named.unknown.iter().cloned());
        }
        Ok(())
    }

    fn stories(&mut self, tasks: &[usize], line: usize) -> Result<Vec<usize>, String> {
        let mut stories = Vec::new();
        let mut pending = Vec::from_iter(tasks.iter().rev().copied());
        while let Some(index) = pending.pop() {
            let task = &self.document.tasks[index];
            self.spend(task.required.len(), line)?;
            stories.extend(task.is_story().then_some(index));
            pending.extend(task.required.iter().rev());
        }
        Ok(stories)
    }

    /// Reads sentences such as `B requires A` and `A before B` under the heading or label
    /// "Dependencies". Returns a warning for each that names several tasks in another way.
    fn read_section(&mut self, found: &mut [Vec<String>]) -> Result<Vec<String>, String> {
        let mut warnings = Vec::new();
        let mut is_inside = false;
        for (index, line) in self.document.lines.iter().enumerate() {
            let text = match line.kind {
                _ if line.is_nested => continue,
                Kind::Heading(_, text) | Kind::Bullet(text) => text,
                Kind::Text | Kind::Checkbox(_) => line.text,
                _ => continue,
            };
            let is_start = plain(text) == "dependencies";
            if is_start || matches!(line.kind, Kind::Heading(..) | Kind::Checkbox(_)) {
                is_inside = is_start;
            } else if is_inside {
                for sentence in text.split(". ").flat_map(|it| it.split("; ")) {
                    if !has_denial(sentence) && !self.read_sentence(found, sentence, index)? {
                        let problem = "is not read as a dependency. Write `B depends on A`";
                        warnings.push(line.message(problem));
                    }
                }
            }
        }
        Ok(warnings)
    }

    /// Returns false if the sentence names several tasks, and is not understood.
    fn read_sentence(
        &mut self,
        found: &mut [Vec<String>],
        sentence: &str,
        line: usize,
    ) -> Result<bool, String> {
        let forward = [" depend", " require", " need", " after ", " blocked by "];
        let backward = [" before ", " blocks "];
        let lower = sentence.to_ascii_lowercase();
        let verbs = forward.iter().chain(&backward);
        let verbs = Vec::from_iter(verbs.filter_map(|verb| Some((lower.find(verb)?, verb))));
        let at = verbs.first().map_or(0, |(at, _)| *at);
        let mut sides = Vec::new();
        for text in [&sentence[..at], &sentence[at..]] {
            let mut tasks = self.named(text, line)?.tasks;
            tasks.retain(|&task| self.document.tasks[task].own_id.is_some());
            sides.push(tasks);
        }
        let is_passive = lower.contains("ed by ") && !lower.contains(" blocked by ");
        match verbs[..] {
            [(_, verb)] if !is_passive && sides.iter().all(|side| !side.is_empty()) => {
                if backward.contains(verb) {
                    sides.reverse();
                }
                let named = Named {
                    tasks: sides.remove(1),
                    ..Named::default()
                };
                self.add(found, &sides[0], named, line).map(|()| true)
            }
            _ => Ok(sides.concat().len() < 2),
        }
    }
}

/// Returns what follows the keyword with which `text` starts, and whether that is a sure one.
fn after_keyword(text: &str) -> Option<(&str, bool)> {
    let text = text.trim_start_matches(['*', '_', '(', ' ']);
    SURE.iter().chain(&LIKELY).find_map(|keyword| {
        let rest = keyword.split(' ').try_fold(text, |text, word| {
            let (start, rest) = text.trim_start().split_at_checked(word.len())?;
            start.eq_ignore_ascii_case(word).then_some(rest)
        })?;
        let is_match = !rest.starts_with(char::is_alphabetic);
        is_match.then(|| {
            (
                rest.trim_start_matches(['*', '_', ':']),
                SURE.contains(keyword),
            )
        })
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || ",;:+&()".contains(it));
    let words = words.map(|word| word.trim_matches(['*', '_', '`', '.', '~']));
    words.filter(|word| !word.is_empty())
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

fn has_denial(text: &str) -> bool {
    words(text).any(|word| is_among(DENIALS, word) || word.ends_with("n't"))
}
