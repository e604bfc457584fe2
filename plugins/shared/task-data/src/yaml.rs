//! Parses one YAML document.

use std::ops::Range;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};

use crate::node::NESTING_LIMIT;
use crate::{Entry, Node, Remark, Value};

/// Parses a text. An alias is refused, since a change to its value would change two places.
pub fn parse(source: &str) -> Result<Node, Remark> {
    let offsets = source.char_indices().map(|(offset, _)| offset);
    let mut reader = Reader {
        source,
        offsets: if source.is_ascii() {
            Vec::new()
        } else {
            offsets.collect()
        },
        parser: Parser::new_from_str(source),
    };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return root.ok_or("it is empty".into()),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => {
                let node = reader.node(event, span, 0)?;
                if root.is_none() {
                    root = Some(node);
                } else if !node.is_blank() {
                    let text = "a second YAML document starts here; join the two";
                    return Err(Remark::at(&node, text));
                }
            }
        }
    }
}

struct Reader<'a> {
    source: &'a str,
    /// The byte at which each character starts, unless all are ASCII. The parser counts characters.
    offsets: Vec<usize>,
    parser: Parser<'a, StrInput<'a>>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Remark> {
        let next = self.parser.next_event().ok_or("it ends too early")?;
        next.map_err(|error| {
            let at = self.offset(*error.marker());
            let start = self.source[..at].rfind('\n').map_or(0, |end| end + 1);
            let line = &self.source[start..];
            let hint = if line.trim_start_matches(' ').starts_with('\t') {
                "; YAML must be indented with spaces, so replace the tabs"
            } else {
                ""
            };
            Remark::new(at, format!("{}{hint}", error.info()))
        })
    }

    fn offset(&self, marker: Marker) -> usize {
        if self.offsets.is_empty() {
            return marker.index().min(self.source.len());
        }
        let offset = self.offsets.get(marker.index());
        offset.copied().unwrap_or(self.source.len())
    }

    /// Reads the value that starts with `event`.
    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Remark> {
        let start = self.offset(span.start);
        if depth > NESTING_LIMIT {
            return Err(Remark::too_deep(start));
        }
        match event {
            Event::Scalar(text, style, ..) => {
                let end = self.offset(span.end).max(start);
                Ok(self.scalar(&text, style, start..end))
            }
            Event::SequenceStart(..) => self.list(start, depth),
            Event::MappingStart(..) => self.map(start, depth),
            _ => Err(Remark::new(
                start,
                "an alias is not read; write its value out",
            )),
        }
    }

    fn scalar(&self, text: &str, style: ScalarStyle, span: Range<usize>) -> Node {
        let written = &self.source[span.clone()];
        let length = match style {
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => quoted_length(written),
            _ => written.trim_end().len(),
        };
        let value = match (style, text) {
            (ScalarStyle::Plain, "" | "~" | "null" | "Null" | "NULL") => Value::Null,
            _ => Value::Text(text.to_owned()),
        };
        // The parser gives a missing value the place of whatever is near it.
        let is_missing = matches!(value, Value::Null) && &written[..length] != text;
        let length = if is_missing { 0 } else { length };
        Node {
            span: span.start..span.start + length,
            value,
        }
    }

    fn list(&mut self, start: usize, depth: usize) -> Result<Node, Remark> {
        let is_flow = self.source[start..].starts_with('[');
        let mut elements: Vec<Node> = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if event == Event::SequenceEnd {
                let last = elements.last().filter(|_| !is_flow);
                let end = last.map_or(self.after(span), |last| last.span.end);
                return Ok(Node {
                    span: start..end.max(start),
                    value: Value::List(elements),
                });
            }
            let element = self.node(event, span, depth + 1)?;
            if is_flow && element.is_map() && !self.source[element.span.start..].starts_with('{') {
                return Err(Remark::at(&element, "put this map in braces"));
            }
            elements.push(element);
        }
    }

    fn map(&mut self, start: usize, depth: usize) -> Result<Node, Remark> {
        let is_flow = self.source[start..].starts_with('{');
        let mut entries: Vec<Entry> = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if event == Event::MappingEnd {
                let last = entries.last().filter(|_| !is_flow);
                let end = last.map_or(self.after(span), |last| last.node.span.end);
                return Ok(Node {
                    span: start..end.max(start),
                    value: Value::Map(entries),
                });
            }
            let key = self.node(event, span, depth + 1)?;
            let after_key = self.source[key.span.end..].trim_start_matches([' ', '\t']);
            let Some(name) = key.text().filter(|_| after_key.starts_with(':')) else {
                return Err(Remark::at(&key, "a key must be text with a colon after it"));
            };
            let (event, span) = self.next()?;
            let mut node = self.node(event, span, depth + 1)?;
            if node.span.is_empty() && node.as_list().is_none() {
                let after_colon = self.source.len() - after_key.len() + 1;
                node.span = after_colon..after_colon;
            }
            entries.push(Entry {
                key: name.to_owned(),
                key_span: key.span.clone(),
                node,
            });
        }
    }

    /// Returns the place after a closing bracket.
    fn after(&self, bracket: Span) -> usize {
        self.source
            .ceil_char_boundary(self.offset(bracket.start) + 1)
    }
}

/// Returns the length of the quoted text at the start of `written`, which may go on to a comment.
fn quoted_length(written: &str) -> usize {
    let bytes = written.as_bytes();
    let mut index = 1;
    while index < bytes.len() {
        match (bytes[0], &bytes[index..]) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => index += 2,
            (quote, [byte, ..]) if *byte == quote => return index + 1,
            _ => index += 1,
        }
    }
    bytes.len()
}
