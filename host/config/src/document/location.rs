//! A place in a configuration file, and the excerpt that shows it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::key::Key;

/// A file's text, with the name by which messages call it.
#[derive(Debug, Clone)]
pub(crate) struct SourceFile {
    pub name: String,
    pub text: String,
    /// The byte offset of each line.
    line_starts: Vec<usize>,
}

impl SourceFile {
    pub(super) fn new(name: String, text: String) -> Self {
        let later_lines = text.match_indices('\n').map(|(at, _)| at + 1);
        Self {
            line_starts: [0].into_iter().chain(later_lines).collect(),
            name,
            text,
        }
    }

    /// Returns the offset and the text of the line with this number, counted from 1.
    pub(super) fn line(&self, number: usize) -> (usize, &str) {
        let start = self.line_starts[number - 1];
        (start, self.text[start..].lines().next().unwrap_or_default())
    }
}

/// Where a key is written or, if it is missing, where its nearest parent is.
#[derive(Default)]
pub(crate) struct Location<'a> {
    /// The key as the file spells it, which is how messages show it.
    pub spelling: Key,
    /// The key in the merged document. It differs from `spelling` for a key that was moved.
    pub key: Key,
    /// The file, or `None` for what no file has, such as a flag.
    pub file: Option<&'a SourceFile>,
    /// The bytes to underline.
    pub span: Range<usize>,
}

impl Location<'_> {
    /// Returns the location of something that is in no file, such as a flag.
    pub(crate) fn nowhere(key: Key) -> Self {
        Self {
            spelling: key.clone(),
            key,
            ..Self::default()
        }
    }

    /// Returns the file's name, which is empty if there is no file.
    pub(crate) fn file_name(&self) -> &str {
        self.file.map_or("", |file| &file.name)
    }

    /// Returns the line's number, counted from 1.
    pub(crate) fn line(&self) -> usize {
        let Some(file) = self.file else { return 1 };
        let starts = &file.line_starts;
        starts.partition_point(|start| *start <= self.span.start)
    }

    /// Renders an error as a compiler would: the message, and the line with the span underlined.
    pub(super) fn render(&self, message: &str) -> String {
        let Some(file) = self.file else {
            return format!("error: {message}");
        };
        let (start, line) = file.line(self.line());
        let column = |offset: usize| line.floor_char_boundary(offset.saturating_sub(start));
        let mark = AnnotationKind::Primary.span(column(self.span.start)..column(self.span.end));
        let snippet = Snippet::source(line)
            .line_start(self.line())
            .path(&file.name)
            .annotation(mark);
        let title = Level::ERROR.primary_title(shorten(message));
        Renderer::plain().render(&[title.element(snippet)])
    }
}

/// Cuts a message that quotes a file down to one line of readable length.
pub(super) fn shorten(message: &str) -> String {
    ralph_model::text::headline(message, 400)
}
