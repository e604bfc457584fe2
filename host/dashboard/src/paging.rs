//! Pages of a file of any size. The work for one does not grow with the file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use ralph_model::text::head;
use serde_json::{Value, json};

const CHUNK: u64 = 256 << 10;
const PAGE_LINES: usize = 500;
const LINE_LIMIT: usize = 4000;
/// How much one page of a search looks through.
const SEARCH_LIMIT: u64 = 32 << 20;

fn read(file: &File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

/// The lines before an offset, or the last ones. A line that is longer than a chunk comes in parts.
pub(crate) fn page_before(file: &File, before: Option<u64>, search: &str) -> io::Result<Value> {
    let (size, search) = (file.metadata()?.len(), search.to_lowercase());
    let (from, mut lines) = (before.unwrap_or(size).min(size), Vec::new());
    let (mut start, limit) = (
        from,
        if search.is_empty() {
            CHUNK
        } else {
            SEARCH_LIMIT
        },
    );
    while start > 0 && from - start < limit && lines.len() < PAGE_LINES {
        let first = start.saturating_sub(CHUNK);
        let chunk = read(file, first, start)?;
        let mut pieces = Vec::from_iter(chunk.split_inclusive(|it| *it == b'\n'));
        // It may have begun earlier, and is then whole in the next chunk.
        if first > 0 && pieces.len() > 1 {
            pieces.remove(0);
        }
        for piece in pieces.iter().rev() {
            start -= piece.len() as u64;
            let text = String::from_utf8_lossy(piece);
            if search.is_empty() || text.to_lowercase().contains(&search) {
                lines.push(json!({"offset": start, "text": shown(text.trim_end(), &search)}));
            }
            if lines.len() == PAGE_LINES {
                break;
            }
        }
    }
    lines.reverse();
    Ok(json!({"size": size, "start": start, "lines": lines}))
}

/// Of a long line, its start or the part around what was sought.
fn shown(line: &str, search: &str) -> String {
    let found = line
        .to_lowercase()
        .find(search)
        .filter(|at| at + search.len() > LINE_LIMIT);
    let rest = &line[line.floor_char_boundary(found.map_or(0, |at| at.saturating_sub(200)))..];
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(found.is_some()),
        anstream::adapter::strip_str(head(rest, LINE_LIMIT)),
        mark(rest.len() > LINE_LIMIT)
    )
}

/// The whole lines of JSON after an offset.
pub(crate) fn items_after(file: &File, after: u64) -> io::Result<Value> {
    let size = file.metadata()?.len();
    let start = after.min(size);
    let chunk = read(file, start, size.min(start + CHUNK))?;
    let lines = Vec::from_iter(
        chunk
            .split_inclusive(|it| *it == b'\n')
            .filter(|it| it.ends_with(b"\n")),
    );
    let end = start + lines.iter().map(|it| it.len() as u64).sum::<u64>();
    let items = Vec::from_iter(
        lines
            .iter()
            .filter_map(|it| serde_json::from_slice::<Value>(it).ok()),
    );
    // A last line that has no end yet is not there.
    Ok(json!({"size": if lines.is_empty() { end } else { size }, "end": end, "items": items}))
}
