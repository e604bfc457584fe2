//! The tools that find files, and lines in them.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ralph_model::text;
use serde::Serialize;
use serde_json::json;

use super::budget::Budget;
use super::paths::ConfinedPath;
use super::walk::{self, Globs, Walk, relative};
use crate::arguments::Arguments;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

const DEFAULT_MAX_MATCHES: usize = 1000;
const DEFAULT_MAX_FILE_BYTES: u64 = 5_000_000;
/// The most lines that are shown before a match, and after it.
const MAX_CONTEXT: usize = 100;
/// The most bytes that are shown of one line.
const LINE_LIMIT: usize = 500;

/// `search_files`: returns the files whose paths fit a glob.
pub(crate) fn find_files(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let pattern = arguments.text("pattern")?;
    let mut budget = budget(toolbox, arguments)?;
    let files = files_to_search(toolbox, arguments, &[pattern.to_owned()])?;
    let paths = files.map(|file| relative(&file, &toolbox.project).display().to_string());
    // In JSON, each path gets two quotes and a comma.
    let matches = Vec::from_iter(paths.take_while(|path| budget.take(path.len() + 3)));
    let result = json!({
        "pattern": pattern,
        "base": arguments.text("path")?,
        "matches": matches,
        "truncated": budget.is_exceeded,
    });
    Ok(result.into())
}

/// `grep_files`: returns the lines that fit a regular expression, each with its context.
pub(crate) fn find_lines(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let pattern = arguments.text("pattern")?;
    let matcher = RegexMatcherBuilder::new()
        .fixed_strings(!arguments.flag("regex", true)?)
        .case_insensitive(!arguments.flag("case_sensitive", true)?)
        .word(arguments.flag("whole_word", false)?)
        .multi_line(true)
        .crlf(true)
        .build(pattern)
        .map_err(|error| format!("`pattern` cannot be used: {error}"))?;
    let context = |name| {
        arguments
            .count(name)
            .map(|it| it.unwrap_or(0).min(MAX_CONTEXT))
    };
    let mut collector = Collector {
        lines_before: context("context_before")?,
        lines_after: context("context_after")?,
        budget: budget(toolbox, arguments)?,
        matches: Vec::new(),
        path: String::new(),
        recent: VecDeque::new(),
    };
    let mut searcher = SearcherBuilder::new()
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(16 << 20))
        .before_context(collector.lines_before)
        .after_context(collector.lines_after)
        .build();
    let max_bytes = arguments.positive("max_file_bytes")?;
    let max_bytes = max_bytes.unwrap_or(DEFAULT_MAX_FILE_BYTES);
    let mut skipped = 0;
    for path in files_to_search(toolbox, arguments, &arguments.texts("include")?)? {
        collector.path = relative(&path, &toolbox.project).display().to_string();
        collector.recent.clear();
        let is_searched = match ConfinedPath::new(toolbox, &path)?.open() {
            Ok(file) if file.metadata().is_ok_and(|it| it.len() <= max_bytes) => searcher
                .search_reader(&matcher, file, &mut collector)
                .is_ok(),
            _ => false,
        };
        skipped += u64::from(!is_searched);
        if collector.budget.is_exceeded {
            break;
        }
    }
    let result = json!({
        "pattern": pattern,
        "base": arguments.text("path")?,
        "matches": collector.matches,
        "truncated": collector.budget.is_exceeded,
        "skipped_files": skipped,
    });
    Ok(result.into())
}

/// Makes the budget for a search, from the call's `limit`.
fn budget(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult<Budget> {
    let limit = arguments.count("limit")?.filter(|limit| *limit > 0);
    let limit = limit.unwrap_or(DEFAULT_MAX_MATCHES);
    Ok(Budget::new(limit, toolbox.result_limit))
}

/// Returns the files below the call's `path` that fit `included`, and not the call's `exclude`.
/// If `path` is a file, it is the only one, whatever the globs say.
fn files_to_search<'a>(
    toolbox: &'a Toolbox,
    arguments: &Arguments,
    included: &[String],
) -> ToolResult<impl Iterator<Item = PathBuf> + use<'a>> {
    let start = walk::start(toolbox, arguments)?;
    let included = Globs::new(toolbox, &start, included)?;
    let entries = Walk::new(toolbox, &start, &arguments.texts("exclude")?, usize::MAX)?;
    let files = entries.filter(|entry| entry.is_file).map(|file| file.path);
    Ok(files.filter(move |file| *file == start || included.allows(file)))
}

/// One line that fits the pattern, as the result shows it.
#[derive(Serialize)]
struct Match {
    path: String,
    line: u64,
    text: String,
    context_before: Vec<String>,
    context_after: Vec<String>,
}

/// Collects matches. Each gets its own context, though another match may lie in that.
struct Collector {
    lines_before: usize,
    lines_after: usize,
    budget: Budget,
    matches: Vec<Match>,
    /// The file that is being searched, from the project.
    path: String,
    /// The last lines that were seen in that file, with their numbers.
    recent: VecDeque<(u64, String)>,
}

impl Collector {
    /// Takes a line that is a match, or near one. Returns whether the search should go on.
    fn add_line(&mut self, number: u64, bytes: &[u8], is_match: bool) -> bool {
        let line = String::from_utf8_lossy(bytes);
        let line = text::head(line.trim_end_matches(['\r', '\n']), LINE_LIMIT);
        for earlier in self.matches.iter_mut().rev() {
            if earlier.path != self.path || number - earlier.line > self.lines_after as u64 {
                break;
            }
            self.budget.bytes = self.budget.bytes.saturating_sub(line.len());
            earlier.context_after.push(line.to_owned());
        }
        let reach = self.lines_before as u64;
        self.recent.retain(|(seen, _)| number - seen <= reach);
        if is_match {
            let found = Match {
                path: self.path.clone(),
                line: number,
                text: line.to_owned(),
                context_before: self.recent.iter().map(|(_, text)| text.clone()).collect(),
                context_after: Vec::new(),
            };
            if self.budget.take(json!(found).to_string().len()) {
                self.matches.push(found);
            }
        }
        self.recent.push_back((number, line.to_owned()));
        !self.budget.is_exceeded
    }
}

impl Sink for Collector {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        Ok(self.add_line(found.line_number().unwrap_or(0), found.bytes(), true))
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        Ok(self.add_line(near.line_number().unwrap_or(0), near.bytes(), false))
    }
}
