//! Pages of a list, a log or a transcript. The work for a page does not grow with the file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use ralph_model::text::head;
use serde::Serialize;
use serde_json::{Value, json};

/// The most bytes that are read at once.
const CHUNK: u64 = 256 << 10;
const PAGE_LINES: usize = 500;
/// The most bytes of one line that are shown.
const LINE_LIMIT: usize = 4000;
/// The most bytes that one page of a search looks through.
const SEARCH_LIMIT: u64 = 32 << 20;

/// The part of a list that a request asks for.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub offset: usize,
    pub limit: usize,
}

impl Window {
    /// Returns the list's length and this part of it. Only those items are given to `view`.
    pub(crate) fn page<T, V: Serialize>(
        self,
        all: impl ExactSizeIterator<Item = T>,
        view: impl FnMut(T) -> V,
    ) -> Value {
        let total = all.len();
        let items = Vec::from_iter(all.skip(self.offset).take(self.limit).map(view));
        json!({"total": total, "items": items})
    }
}

/// Returns a page of a log: the lines before an offset, or else the last ones, that contain
/// `search` in any case. A line that is longer than a chunk comes in parts.
pub(crate) fn lines_before(file: &File, before: Option<u64>, search: &str) -> io::Result<Value> {
    let size = file.metadata()?.len();
    let search = search.to_lowercase();
    let limit = if search.is_empty() {
        CHUNK
    } else {
        SEARCH_LIMIT
    };
    let end = before.unwrap_or(size).min(size);
    let mut start = end;
    let mut lines = Vec::new();
    while start > 0 && end - start < limit && lines.len() < PAGE_LINES {
        let chunk_start = start.saturating_sub(CHUNK);
        let chunk = read(file, chunk_start, start)?;
        let mut pieces = Vec::from_iter(chunk.split_inclusive(|byte| *byte == b'\n'));
        // The first line may have begun before this chunk, so it is left for the next.
        if chunk_start > 0 && pieces.len() > 1 {
            pieces.remove(0);
        }
        for piece in pieces.iter().rev() {
            start -= piece.len() as u64;
            let text = String::from_utf8_lossy(piece);
            if search.is_empty() || text.to_lowercase().contains(&search) {
                lines.push(json!({"offset": start, "text": shorten(text.trim_end(), &search)}));
            }
            if lines.len() == PAGE_LINES {
                break;
            }
        }
    }
    lines.reverse();
    Ok(json!({"size": size, "start": start, "lines": lines}))
}

/// Strips a line's colours, and cuts a long one to its start or to the part around `search`.
fn shorten(line: &str, search: &str) -> String {
    let found = line.to_lowercase().find(search);
    let beyond_limit = found.filter(|at| at + search.len() > LINE_LIMIT);
    let start = beyond_limit.map_or(0, |at| at.saturating_sub(200));
    let rest = &line[line.floor_char_boundary(start)..];
    let before = if beyond_limit.is_some() { "…" } else { "" };
    let after = if rest.len() > LINE_LIMIT { "…" } else { "" };
    let text = anstream::adapter::strip_str(head(rest, LINE_LIMIT));
    format!("{before}{text}{after}")
}

/// Returns a page of a transcript: the whole lines of JSON after an offset.
pub(crate) fn items_after(file: &File, after: u64) -> io::Result<Value> {
    let size = file.metadata()?.len();
    let start = after.min(size);
    let chunk = read(file, start, size.min(start + CHUNK))?;
    let mut end = start;
    let mut items = Vec::<Value>::new();
    for line in chunk.split_inclusive(|byte| *byte == b'\n') {
        if line.ends_with(b"\n") {
            end += line.len() as u64;
            items.extend(serde_json::from_slice(line).ok());
        }
    }
    // A line that is still being written does not count, or the page would keep asking for it.
    let size = if end == start { end } else { size };
    Ok(json!({"size": size, "end": end, "items": items}))
}

fn read(file: &File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}
