//! Listing directories, finding files, and finding lines in them.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};

use ralph_model::text;
use serde_json::{Value, json};

use super::walk::{Entry, Walk};
use crate::Toolbox;
use crate::arguments::Arguments;
use crate::reply::{Answer, Fault};

const USUAL_LIMIT: usize = 1000;
const MOST_ENTRIES: usize = 10_000;
const MOST_CONTEXT: usize = 100;
const MOST_DEPTH: usize = 50;
const LINE_LIMIT: usize = 500;

/// What an answer can still take.
struct Room {
    items: usize,
    bytes: usize,
    is_overrun: bool,
}

impl Room {
    fn takes(&mut self, bytes: usize) -> bool {
        self.is_overrun |= self.items == 0 || self.bytes < bytes;
        (self.items, self.bytes) = (
            self.items.saturating_sub(1),
            self.bytes.saturating_sub(bytes),
        );
        !self.is_overrun
    }
}

impl Toolbox {
    pub(crate) fn list(&self, arguments: &Arguments) -> Answer {
        self.listing(arguments, arguments.flag("recursive", false)?)
    }

    pub(crate) fn list_all(&self, arguments: &Arguments) -> Answer {
        self.listing(arguments, true)
    }

    pub(crate) fn tree(&self, arguments: &Arguments) -> Answer {
        let start = self.start(arguments)?;
        let depth = arguments
            .count("max_depth")?
            .unwrap_or(MOST_DEPTH)
            .min(MOST_DEPTH);
        let walk = self.walk(&start, &arguments.texts("exclude_patterns")?, depth)?;
        let (mut room, mut open) = (self.room(MOST_ENTRIES), Vec::<Value>::new());
        let close_to = |open: &mut Vec<Value>, depth: usize| {
            while let Some(node) = (open.len() > depth.max(1)).then(|| open.pop()).flatten() {
                open.last_mut()
                    .and_then(|it| it["children"].as_array_mut())
                    .into_iter()
                    .for_each(|it| it.push(node.clone()));
            }
        };
        for entry in
            walk.take_while(|it| room.takes(it.path.file_name().unwrap_or_default().len() + 30))
        {
            close_to(&mut open, entry.depth);
            let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
            open.push(if entry.is_dir {
                json!({"name": name, "type": "dir", "children": []})
            } else {
                json!({"name": name, "type": "file"})
            });
        }
        close_to(&mut open, 1);
        let mut tree = open.pop().unwrap_or_default();
        if room.is_overrun {
            tree["truncated"] = true.into();
        }
        Ok(tree.into())
    }

    pub(crate) fn find_files(&self, arguments: &Arguments) -> Answer {
        let (pattern, start, mut room) = (
            arguments.text("pattern")?,
            self.start(arguments)?,
            self.room(
                arguments
                    .count("limit")?
                    .filter(|it| *it > 0)
                    .unwrap_or(USUAL_LIMIT),
            ),
        );
        let files = self
            .files_under(&start, &[pattern.to_owned()], arguments)?
            .map(|it| self.shown(&it.path));
        let matches = Vec::from_iter(files.take_while(|it| room.takes(it.len() + 3)));
        Ok(json!({"pattern": pattern, "base": arguments.text("path")?, "matches": matches, "truncated": room.is_overrun}).into())
    }

    pub(crate) fn find_lines(&self, arguments: &Arguments) -> Answer {
        let pattern = arguments.text("pattern")?;
        let matcher = RegexMatcherBuilder::new()
            .fixed_strings(!arguments.flag("regex", true)?)
            .case_insensitive(!arguments.flag("case_sensitive", true)?)
            .word(arguments.flag("whole_word", false)?)
            .multi_line(true)
            .crlf(true)
            .build(pattern)
            .map_err(|error| format!("`pattern` cannot be used: {error}"))?;
        let context = |name| Ok::<_, Fault>(arguments.count(name)?.unwrap_or(0).min(MOST_CONTEXT));
        let (before, after) = (context("context_before")?, context("context_after")?);
        let mut searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(16 << 20))
            .before_context(before)
            .after_context(after)
            .build();
        let room = self.room(
            arguments
                .count("limit")?
                .filter(|it| *it > 0)
                .unwrap_or(USUAL_LIMIT),
        );
        let mut found = Found {
            matches: Vec::new(),
            room,
            path: String::new(),
            recent: VecDeque::new(),
            before,
            after,
        };
        let (largest, mut skipped) = (
            arguments
                .number("max_file_bytes")?
                .filter(|it| *it > 0)
                .unwrap_or(5_000_000),
            0,
        );
        for entry in self.files_under(
            &self.start(arguments)?,
            &arguments.texts("include")?,
            arguments,
        )? {
            (found.path, found.recent) = (self.shown(&entry.path), VecDeque::new());
            let file = self
                .place(&entry.path)?
                .open()
                .ok()
                .filter(|it| it.metadata().is_ok_and(|it| it.len() <= largest));
            skipped += u64::from(
                file.is_none_or(|it| searcher.search_reader(&matcher, it, &mut found).is_err()),
            );
            if found.room.is_overrun {
                break;
            }
        }
        Ok(json!({
            "pattern": pattern, "base": arguments.text("path")?, "matches": found.matches, "truncated": found.room.is_overrun, "skipped_files": skipped,
        })
        .into())
    }

    fn listing(&self, arguments: &Arguments, is_recursive: bool) -> Answer {
        let (start, mut room) = (self.start(arguments)?, self.room(MOST_ENTRIES));
        if !start.is_dir() {
            return Err("That is no folder.".into());
        }
        let walk = self.walk(&start, &[], if is_recursive { usize::MAX } else { 1 })?;
        let line = |it: Entry| {
            format!(
                "\n[{}] {}",
                if it.is_dir { "DIR" } else { "FILE" },
                it.path.strip_prefix(&start).unwrap_or(&it.path).display()
            )
        };
        let lines: String = walk
            .skip(1)
            .map(line)
            .take_while(|it| room.takes(it.len()))
            .collect();
        Ok(format!(
            "Directory: {}{lines}{}",
            arguments.text("path")?,
            if room.is_overrun {
                "\nThere are more."
            } else {
                ""
            }
        )
        .into())
    }

    fn room(&self, items: usize) -> Room {
        Room {
            items,
            bytes: self.result_limit,
            is_overrun: false,
        }
    }

    fn start(&self, arguments: &Arguments) -> Answer<std::path::PathBuf> {
        let start = self.real(arguments.text("path")?.as_ref())?;
        Ok(start.metadata().map(|_| start)?)
    }

    fn walk(
        &self,
        start: &Path,
        excluded: &[String],
        max_depth: usize,
    ) -> Answer<impl Iterator<Item = Entry> + use<>> {
        let (excluded, activity) = (
            self.globs(start, excluded)?,
            Arc::clone(&self.state.activity),
        );
        let walk = Walk::new(&self.project, start, max_depth, move |it| {
            excluded
                .iter()
                .any(|globs| globs.matched(&it.path, it.is_dir).is_whitelist())
        })?;
        Ok(walk.take_while(move |_| !activity.is_closed()))
    }

    fn files_under(
        &self,
        start: &Path,
        wanted: &[String],
        arguments: &Arguments,
    ) -> Answer<impl Iterator<Item = Entry> + use<>> {
        let (wanted, entries) = (
            self.globs(start, wanted)?,
            self.walk(start, &arguments.texts("exclude")?, usize::MAX)?,
        );
        Ok(entries.filter(move |it| {
            it.is_file
                && (it.depth == 0
                    || wanted
                        .iter()
                        .any(|globs| !globs.matched(&it.path, false).is_ignore()))
        }))
    }

    /// A glob may be from the start or, as results are shown, from the project.
    fn globs(&self, start: &Path, patterns: &[String]) -> Answer<[Override; 2]> {
        let from = |base: &Path| {
            let mut globs = OverrideBuilder::new(base);
            let added = patterns.iter().try_for_each(|it| {
                globs
                    .add(&it.trim_start_matches("./").replace('#', "\\#"))
                    .map(drop)
            });
            added
                .and_then(|()| globs.build())
                .map_err(|error| format!("A glob cannot be used: {error}."))
        };
        Ok([from(start)?, from(&self.project)?])
    }
}

/// Gives each match its own context, though another match may lie in that.
struct Found {
    matches: Vec<Value>,
    room: Room,
    path: String,
    /// The last lines, with their numbers.
    recent: VecDeque<(u64, String)>,
    before: usize,
    after: usize,
}

impl Found {
    fn see(&mut self, number: u64, line: &[u8], is_match: bool) -> bool {
        let line = text::head(
            String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']),
            LINE_LIMIT,
        )
        .to_owned();
        let is_near = |it: &&mut Value| {
            it["path"] == *self.path
                && it["line"]
                    .as_u64()
                    .is_some_and(|it| number - it <= self.after as u64)
        };
        for earlier in self
            .matches
            .iter_mut()
            .rev()
            .take_while(is_near)
            .filter_map(|it| it["context_after"].as_array_mut())
        {
            self.room.bytes = self.room.bytes.saturating_sub(line.len());
            earlier.push(line.as_str().into());
        }
        self.recent.retain(|it| number - it.0 <= self.before as u64);
        if is_match {
            let before = Vec::from_iter(self.recent.iter().map(|it| &it.1));
            let found = json!({"path": self.path, "line": number, "text": line, "context_before": before, "context_after": []});
            self.matches
                .extend(self.room.takes(found.to_string().len()).then_some(found));
        }
        self.recent.push_back((number, line));
        !self.room.is_overrun
    }
}

impl Sink for Found {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        Ok(self.see(found.line_number().unwrap_or(0), found.bytes(), true))
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        Ok(self.see(near.line_number().unwrap_or(0), near.bytes(), false))
    }
}
