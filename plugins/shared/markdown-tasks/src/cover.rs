//! A tick *covers* the boxes under it if all of those are open: it then stands for them too.
//!
//! People and tools that tick only the outermost box leave finished work that way, and it must not
//! be built again. Once any box under the tick has been touched, the open ones mean work.

use crate::document::Document;
use crate::task::Task;

/// The most further lines that the warning names.
const MOST_NAMED: usize = 10;

impl Document<'_> {
    /// Notes which tasks a tick covers, and names those ticks in one warning.
    pub(crate) fn find_covers(&mut self) {
        let mut is_untouched = vec![false; self.tasks.len()];
        let mut covers = Vec::new();
        // A sub-task comes after its parent.
        for (index, task) in self.tasks.iter().enumerate().rev() {
            let Some(own) = task.checkbox else {
                continue;
            };
            let has_boxes = !task.is_story() || self.steps(task).next().is_some();
            let are_all_open = self.steps(task).all(|(_, step)| self.is_open(&step))
                && task.required.iter().all(|&child| is_untouched[child]);
            is_untouched[index] = are_all_open && self.is_open(&own);
            if own.is_ticked() && has_boxes && are_all_open {
                covers.push(index);
            }
        }
        covers.reverse();
        for &cover in &covers {
            let line = self.tasks[cover].line;
            let mut pending = vec![cover];
            while let Some(index) = pending.pop() {
                self.tasks[index].covered_by = Some(line);
                pending.extend(&self.tasks[index].required);
            }
        }
        let covers = Vec::from_iter(covers.iter().map(|&index| &self.tasks[index]));
        let warning = self.cover_warning(&covers);
        self.warnings.extend(warning);
    }

    fn cover_warning(&self, covers: &[&Task]) -> Option<String> {
        let (first, others) = covers.split_first()?;
        let mut problem = "is ticked, and counts as done although the boxes under it are open. \
                           Tick those, or untick it to have them built"
            .to_owned();
        if !others.is_empty() {
            let number = |task: &&Task| self.lines[task.line].number.to_string();
            let numbers = Vec::from_iter(others.iter().take(MOST_NAMED).map(number));
            let noun = if others.len() == 1 { "line" } else { "lines" };
            problem += &format!(". The same holds on {noun} {}", numbers.join(", "));
        }
        if others.len() > MOST_NAMED {
            problem += &format!(" and {} more", others.len() - MOST_NAMED);
        }
        Some(self.lines[first.line].message(problem))
    }
}
