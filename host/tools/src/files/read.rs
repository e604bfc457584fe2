//! The tools that read files. Only the part that is asked for is ever in memory.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::time::UNIX_EPOCH;

use cap_std::fs::MetadataExt;
use ralph_model::{DOCUMENT_LIMIT, text};
use serde_json::{Value, json};

use super::paths::ConfinedPath;
use crate::arguments::Arguments;
use crate::reply::{ToolError, ToolResult};
use crate::toolbox::Toolbox;

/// The most bytes of a file that are scanned to count its lines, or to find one.
const SCAN_LIMIT: u64 = 64 << 20;
const ONE_RANGE_ONLY: &str =
    "Give only one of: `line_start` and `line_end`; `offset` and `limit`; `head`; `tail`.";

/// `read_file`: returns a small file as it is, and otherwise JSON with a part of the file.
pub(crate) fn read_file(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let path = arguments.text("path")?;
    let default_limit = toolbox.result_limit as u64;
    let limit = arguments.positive("max_bytes")?.unwrap_or(default_limit);
    let limit = limit.min(DOCUMENT_LIMIT).min(4 * default_limit);
    let mut reader = Reader::open(toolbox, path, limit)?;
    let mut result = match Range::of(arguments)? {
        None if reader.size <= limit => return Ok(reader.whole()?.into()),
        None => reader.lines(1, u64::MAX)?,
        Some(Range::Lines { first, last }) => reader.lines(first, last)?,
        Some(Range::LastLines(count)) => reader.last_lines(count)?,
        Some(Range::Bytes { offset, length }) => reader.byte_range(offset, length)?,
    };
    result["path"] = path.into();
    if result["truncated"] == true {
        result["reason"] = "oversize".into();
        result["total_bytes"] = reader.size.into();
    }
    Ok(result.into())
}

/// `read_multiple_files`: returns each file's text, or why it has none.
pub(crate) fn read_files(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let mut room = toolbox.result_limit as u64;
    let mut read = |path: &str| {
        let mut reader = Reader::open(toolbox, path, room)?;
        room = room
            .checked_sub(reader.size)
            .ok_or("There is no room for it in this answer. `read_file` reads it in parts.")?;
        reader.whole()
    };
    let mut files = Vec::new();
    for path in arguments.texts("paths")? {
        files.push(match read(&path) {
            Ok(content) => json!({"path": path, "content": content}),
            Err(ToolError::Message(error)) => json!({"path": path, "error": error}),
            Err(halt) => return Err(halt),
        });
    }
    Ok(json!({ "files": files }).into())
}

/// `stat_path`: returns a path's type, size, times and mode.
pub(crate) fn stat(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let entry = ConfinedPath::to_read(toolbox, arguments.text("path")?)?;
    let metadata = entry.dir().metadata(&entry.path)?;
    let created = metadata.created().ok();
    let created = created.and_then(|time| time.into_std().duration_since(UNIX_EPOCH).ok());
    let kind = match metadata.file_type() {
        kind if kind.is_dir() => "dir",
        kind if kind.is_file() => "file",
        _ => "other",
    };
    let result = json!({
        "type": kind,
        "size_bytes": metadata.len(),
        "created_unix": created.map(|since_epoch| since_epoch.as_secs()),
        "modified_unix": metadata.mtime(),
        "mode": metadata.mode(),
    });
    Ok(result.into())
}

/// `list_allowed_roots`: returns the directories in which the caller may write.
pub(crate) fn roots(toolbox: &Toolbox, _: &Arguments) -> ToolResult {
    let roots = match &toolbox.access.roots[..] {
        [] => std::slice::from_ref(&toolbox.project),
        roots => roots,
    };
    let roots = Vec::from_iter(roots.iter().map(|root| root.to_string_lossy()));
    Ok(json!({ "allowed_roots": roots }).into())
}

/// The part of a file that a call asks for. Lines count from 1.
enum Range {
    Lines { first: u64, last: u64 },
    LastLines(u64),
    Bytes { offset: u64, length: u64 },
}

impl Range {
    /// Reads the range from a call's arguments. Returns `None` if they give none.
    fn of(arguments: &Arguments) -> ToolResult<Option<Self>> {
        let mut ranges = Vec::new();
        let first = arguments.positive("line_start")?;
        let last = arguments.positive("line_end")?;
        ranges.extend(first.or(last).map(|_| Self::Lines {
            first: first.unwrap_or(1),
            last: last.unwrap_or(u64::MAX),
        }));
        let offset = arguments.positive("offset")?;
        let length = arguments.positive("limit")?;
        ranges.extend(offset.or(length).map(|_| Self::Bytes {
            offset: offset.unwrap_or(0),
            length: length.unwrap_or(u64::MAX),
        }));
        let head = arguments.positive("head")?;
        ranges.extend(head.map(|last| Self::Lines { first: 1, last }));
        ranges.extend(arguments.positive("tail")?.map(Self::LastLines));
        if ranges.len() > 1 {
            return Err(ONE_RANGE_ONLY.into());
        }
        Ok(ranges.pop())
    }
}

trait Source: BufRead + Seek {}
impl<T: BufRead + Seek> Source for T {}

/// An open file, from which a limited part is read.
struct Reader {
    /// The file or, if that is UTF-16, its text in UTF-8.
    source: Box<dyn Source>,
    /// The length of `source`.
    size: u64,
    /// The most bytes to return.
    limit: u64,
}

impl Reader {
    fn open(toolbox: &Toolbox, path: &str, limit: u64) -> ToolResult<Self> {
        let file = ConfinedPath::to_read(toolbox, path)?.open()?;
        let mut size = file.metadata()?.len();
        let mut source: Box<dyn Source> = Box::new(BufReader::with_capacity(1 << 16, file));
        // UTF-16 has no lines until it is decoded.
        let is_utf16 = matches!(source.fill_buf()?, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        if is_utf16 && size <= DOCUMENT_LIMIT {
            let mut bytes = Vec::new();
            source.take(size).read_to_end(&mut bytes)?;
            let text = text::decode(&bytes);
            size = text.len() as u64;
            source = Box::new(io::Cursor::new(text));
        }
        Ok(Self {
            source,
            size,
            limit,
        })
    }

    fn whole(&mut self) -> ToolResult<String> {
        as_text(&self.read_at(0, u64::MAX)?)
    }

    fn read_at(&mut self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.source.seek(SeekFrom::Start(offset.min(self.size)))?;
        let mut part = self.source.by_ref().take(length.min(self.limit));
        part.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn byte_range(&mut self, offset: u64, length: u64) -> io::Result<Value> {
        let bytes = self.read_at(offset, length)?;
        let wanted = length.min(self.size.saturating_sub(offset));
        Ok(json!({
            "content": String::from_utf8_lossy(&bytes),
            "total_bytes": self.size,
            "returned_bytes": bytes.len(),
            "truncated": wanted > self.limit,
        }))
    }

    fn lines(&mut self, first: u64, last: u64) -> ToolResult<Value> {
        let mut skipped = self.source.by_ref().take(SCAN_LIMIT);
        for _ in 1..first {
            if skipped.skip_until(b'\n')? == 0 {
                break;
            }
        }
        if skipped.limit() == 0 {
            let advice = "`offset` and `tail` go further.";
            return Err(format!("That line is not in the first 64 MiB. {advice}").into());
        }
        // One byte more than the limit shows whether the lines are over it.
        let mut part = self.source.by_ref().take(self.limit + 1);
        let mut bytes = Vec::new();
        for _ in first..=last {
            if part.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        let is_cut = part.limit() == 0;
        if is_cut {
            bytes.pop();
            if let Some(last_break) = bytes.iter().rposition(|byte| *byte == b'\n') {
                bytes.truncate(last_break + 1);
            }
        }
        self.describe_lines(&bytes, is_cut)
    }

    fn last_lines(&mut self, count: u64) -> ToolResult<Value> {
        let bytes = self.read_at(self.size.saturating_sub(self.limit), u64::MAX)?;
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').rev();
        let lines = lines.take(usize::try_from(count).unwrap_or(usize::MAX));
        let start = bytes.len() - lines.map(<[u8]>::len).sum::<usize>();
        self.describe_lines(&bytes[start..], start == 0 && self.size > self.limit)
    }

    /// Makes the result for some lines, with the number of lines in all of the file.
    fn describe_lines(&mut self, mut bytes: &[u8], is_cut: bool) -> ToolResult<Value> {
        if is_cut {
            bytes = whole_characters(bytes);
        }
        let content = as_text(bytes)?;
        let is_countable = self.size <= SCAN_LIMIT;
        let mut total = 0;
        self.source.rewind()?;
        while is_countable && self.source.skip_until(b'\n')? > 0 {
            total += 1;
        }
        Ok(json!({
            "returned_lines": content.lines().count(),
            "content": content,
            "total_lines": is_countable.then_some(total),
            "truncated": is_cut,
        }))
    }
}

fn as_text(bytes: &[u8]) -> ToolResult<String> {
    let text = text::decode(bytes);
    if text.contains('\0') {
        return Err("That is no text file.".into());
    }
    Ok(text)
}

/// Drops the part of a UTF-8 character that a cut has left at either end, which would make all of
/// the text look like another encoding.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let is_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
    let start = bytes.iter().take(3).take_while(is_continuation).count();
    let bytes = &bytes[start..];
    match str::from_utf8(bytes) {
        Err(error) if error.error_len().is_none() => &bytes[..error.valid_up_to()],
        _ => bytes,
    }
}
