//! The [`Parser`] trait, and the code that cuts a process's output into lines for it.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::bindings::parser::exports::ralph::plugin::parser::{Channel, Guest, GuestReader};
use crate::{Event, Exit};

/// The most bytes in a line. A longer one is skipped with a notice, and the host's log still has
/// it.
const LINE_LIMIT: usize = 32 << 20;

/// Turns one process's output into events.
///
/// Lines arrive whole and without their ending, however the bytes were split. Invalid UTF-8 is
/// replaced. The order between the two streams is not defined.
pub trait Parser: Default + 'static {
    /// Reads standard output before it is cut into lines. A terminal's may have no line ends.
    fn screen(&mut self, _bytes: &[u8], _events: &mut Vec<Event>) {}
    /// Reads a line of standard output.
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>);
    /// Reads a line of standard error.
    fn stderr(&mut self, line: &str, events: &mut Vec<Event>);
    /// Adds the last events, once the process has ended. A status other than 0 fails the attempt,
    /// unless this adds [`Event::Finished`].
    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>);
}

/// Exports a type that implements [`Parser`].
#[macro_export]
macro_rules! export_parser {
    ($parser:ty) => {
        const _: () = {
            type Exported = $crate::LineReader<$parser>;
            $crate::bindings::parser::export!(Exported);
        };
    };
}

/// The last few lines of a stream, for explaining a failure.
#[derive(Debug, Default)]
pub struct LastLines(VecDeque<String>);

impl LastLines {
    const LINES: usize = 8;
    const LINE_BYTES: usize = 400;

    /// Keeps the start of `line`, unless it is blank.
    pub fn push(&mut self, line: &str) {
        if !line.trim().is_empty() {
            self.0
                .push_back(line[..line.floor_char_boundary(Self::LINE_BYTES)].to_owned());
            if self.0.len() > Self::LINES {
                self.0.pop_front();
            }
        }
    }

    /// Returns the lines as one text, if there are any.
    pub fn text(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| Vec::from(self.0.clone()).join("\n"))
    }
}

/// The type that [`export_parser`] exports: a parser, with the unfinished lines of its standard
/// output and standard error.
pub struct LineReader<P>(RefCell<(P, Lines, Lines)>);

impl<P: Parser> Guest for LineReader<P> {
    type Reader = Self;
}

impl<P: Parser> GuestReader for LineReader<P> {
    fn new() -> Self {
        Self(RefCell::default())
    }

    fn feed(&self, channel: Channel, bytes: Vec<u8>) -> Vec<Event> {
        let (parser, stdout, stderr) = &mut *self.0.borrow_mut();
        let mut events = Vec::new();
        match channel {
            Channel::Stdout => {
                parser.screen(&bytes, &mut events);
                stdout.feed(&bytes, &mut events, |line, events| {
                    parser.stdout(line, events)
                })
            }
            Channel::Stderr => stderr.feed(&bytes, &mut events, |line, events| {
                parser.stderr(line, events)
            }),
        }
        events
    }

    fn finish(&self, exit: Exit) -> Vec<Event> {
        let (parser, stdout, stderr) = &mut *self.0.borrow_mut();
        let mut events = Vec::new();
        stdout.feed(stdout.missing_end(), &mut events, |line, events| {
            parser.stdout(line, events)
        });
        stderr.feed(stderr.missing_end(), &mut events, |line, events| {
            parser.stderr(line, events)
        });
        parser.finish(exit, &mut events);
        events
    }
}

/// Joins chunks into lines.
#[derive(Default)]
struct Lines {
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
    /// Whether the present line is over the limit.
    skipping: bool,
}

impl Lines {
    /// Returns the bytes that would end the last line, if it is unfinished.
    fn missing_end(&self) -> &'static [u8] {
        if self.partial.is_empty() { b"" } else { b"\n" }
    }

    fn feed(
        &mut self,
        mut bytes: &[u8],
        events: &mut Vec<Event>,
        mut read: impl FnMut(&str, &mut Vec<Event>),
    ) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend(&bytes[..end], events);
            if !std::mem::take(&mut self.skipping) {
                let line = self.partial.strip_suffix(b"\r").unwrap_or(&self.partial);
                match std::str::from_utf8(line) {
                    Ok(line) => read(line, events),
                    Err(_) => read(&String::from_utf8_lossy(line), events),
                }
            }
            self.partial.clear();
            bytes = &bytes[end + 1..];
        }
        self.extend(bytes, events);
    }

    fn extend(&mut self, bytes: &[u8], events: &mut Vec<Event>) {
        if self.skipping {
            return;
        }
        if self.partial.len() + bytes.len() > LINE_LIMIT {
            self.partial = Vec::new();
            self.skipping = true;
            events.push(Event::Notice(
                "skipped a line of output over 32 MiB".to_owned(),
            ));
        } else {
            self.partial.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Echo;

    impl Parser for Echo {
        fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
            events.push(Event::Text(line.to_owned()));
        }
        fn stderr(&mut self, _: &str, _: &mut Vec<Event>) {}
        fn finish(&mut self, _: Exit, _: &mut Vec<Event>) {}
    }

    fn read<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<Event> {
        let reader = LineReader::<Echo>::new();
        let mut events: Vec<_> = chunks
            .flat_map(|chunk| reader.feed(Channel::Stdout, chunk.to_vec()))
            .collect();
        events.extend(reader.finish(Exit::Code(0)));
        events
    }

    #[test]
    fn lines_are_the_same_for_every_chunk_size() {
        let bytes = ["añb\r\n\n€".as_bytes(), b"\xff\nunended"].concat();
        let lines = ["añb", "", "€\u{fffd}", "unended"].map(|line| Event::Text(line.into()));
        for size in 1..=bytes.len() {
            assert_eq!(read(bytes.chunks(size)), lines, "chunks of {size}");
        }
    }

    #[test]
    fn a_line_over_the_limit_is_skipped_with_one_notice() {
        let bytes = [&vec![b'x'; LINE_LIMIT + (2 << 20)][..], b"\nnext\n"].concat();
        let events = read(bytes.chunks(1 << 20));
        assert!(matches!(&events[..], [Event::Notice(_), Event::Text(text)] if text == "next"));
    }
}
