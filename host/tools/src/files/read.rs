//! Reading files. Only the part that is asked for is ever in memory.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use cap_std::fs::MetadataExt;
use ralph_model::{DOCUMENT_LIMIT, text};
use serde_json::{Value, json};

use crate::Toolbox;
use crate::arguments::Arguments;
use crate::reply::{Answer, Fault};

/// No more of a file is gone through to count its lines, or to find one.
const MOST_COUNTED: u64 = 64 << 20;
const GROUPS: [[&str; 2]; 3] = [
    ["line_start", "line_end"],
    ["offset", "limit"],
    ["head", "tail"],
];

trait Source: BufRead + Seek {}
impl<T: BufRead + Seek> Source for T {}

struct Reader {
    file: Box<dyn Source>,
    size: u64,
    /// The most bytes to give.
    most: u64,
}

impl Toolbox {
    pub(crate) fn read_file(&self, arguments: &Arguments) -> Answer {
        // Some models fill every argument, with 0 for one that they do not want.
        let given = |name: &str| Ok::<_, Fault>(arguments.number(name)?.filter(|it| *it > 0));
        let [lines, bytes, ends] =
            GROUPS.map(|[one, other]| Ok::<_, Fault>((given(one)?, given(other)?)));
        let (path, most) = (
            arguments.text("path")?,
            given("max_bytes")?.unwrap_or(self.result_limit as u64),
        );
        let mut reader = self.reader(
            path,
            most.min(DOCUMENT_LIMIT).min(4 * self.result_limit as u64),
        )?;
        let mut result = match (lines?, bytes?, ends?) {
            ((None, None), (None, None), (None, None)) if reader.size <= reader.most => return Ok(as_text(&reader.bytes(0, u64::MAX)?)?.into()),
            ((first, last), (None, None), (None, None)) => reader.lines(first.unwrap_or(1), last.unwrap_or(u64::MAX))?,
            ((None, None), (None, None), (Some(count), None)) => reader.lines(1, count)?,
            ((None, None), (None, None), (None, Some(count))) => reader.last_lines(count)?,
            ((None, None), (offset, limit), (None, None)) => reader.part(offset.unwrap_or(0), limit.unwrap_or(u64::MAX))?,
            _ => return Err("Give only one of: `line_start` and `line_end`; `offset` and `limit`; `head`; `tail`.".into()),
        };
        result["path"] = path.into();
        if result["truncated"] == true {
            (result["reason"], result["total_bytes"]) = ("oversize".into(), reader.size.into());
        }
        Ok(result.into())
    }

    pub(crate) fn read_files(&self, arguments: &Arguments) -> Answer {
        let mut room = self.result_limit as u64;
        let mut read = |path: &str| {
            let mut reader = self.reader(path, room)?;
            room = room
                .checked_sub(reader.size)
                .ok_or("There is no room for it in this answer. `read_file` reads it in parts.")?;
            as_text(&reader.bytes(0, u64::MAX)?)
        };
        let files = arguments
            .texts("paths")?
            .into_iter()
            .map(|path| match read(&path) {
                Ok(content) => Ok(json!({"path": path, "content": content})),
                Err(Fault::Told(error)) => Ok(json!({"path": path, "error": error})),
                Err(halt) => Err(halt),
            });
        Ok(json!({"files": files.collect::<Answer<Vec<_>>>()?}).into())
    }

    pub(crate) fn stat(&self, arguments: &Arguments) -> Answer {
        let place = self.locate(arguments.text("path")?)?;
        let found = place.dir().metadata(&place.path)?;
        let created = found
            .created()
            .ok()
            .and_then(|it| it.into_std().duration_since(std::time::UNIX_EPOCH).ok());
        let kind = if found.is_dir() {
            "dir"
        } else if found.is_file() {
            "file"
        } else {
            "other"
        };
        Ok(json!({
            "type": kind, "size_bytes": found.len(), "created_unix": created.map(|it| it.as_secs()), "modified_unix": found.mtime(), "mode": found.mode(),
        })
        .into())
    }

    pub(crate) fn roots(&self, _: &Arguments) -> Answer {
        let roots = if self.access.roots.is_empty() {
            std::slice::from_ref(&self.project)
        } else {
            &self.access.roots
        };
        Ok(
            json!({"allowed_roots": Vec::from_iter(roots.iter().map(|it| it.to_string_lossy()))})
                .into(),
        )
    }

    fn reader(&self, path: &str, most: u64) -> Answer<Reader> {
        let file = self.locate(path)?.open()?;
        let (size, mut file) = (
            file.metadata()?.len(),
            BufReader::with_capacity(1 << 16, file),
        );
        // UTF-16 has no lines until it is decoded.
        if size <= DOCUMENT_LIMIT && matches!(file.fill_buf()?, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        {
            let mut bytes = Vec::new();
            file.take(size).read_to_end(&mut bytes)?;
            let text = text::decode(&bytes);
            return Ok(Reader {
                size: text.len() as u64,
                file: Box::new(io::Cursor::new(text)),
                most,
            });
        }
        Ok(Reader {
            size,
            file: Box::new(file),
            most,
        })
    }
}

impl Reader {
    fn bytes(&mut self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(offset.min(self.size)))?;
        self.file
            .by_ref()
            .take(length.min(self.most))
            .read_to_end(&mut bytes)
            .map(|_| bytes)
    }

    fn part(&mut self, offset: u64, length: u64) -> io::Result<Value> {
        let bytes = self.bytes(offset, length)?;
        let is_cut = length.min(self.size.saturating_sub(offset)) > self.most;
        Ok(
            json!({"content": String::from_utf8_lossy(&bytes), "total_bytes": self.size, "returned_bytes": bytes.len(), "truncated": is_cut}),
        )
    }

    fn lines(&mut self, first: u64, last: u64) -> Answer<Value> {
        let mut start = self.file.by_ref().take(MOST_COUNTED);
        for _ in 1..first {
            if start.skip_until(b'\n')? == 0 {
                break;
            }
        }
        if start.limit() == 0 {
            return Err(
                "That line is not in the first 64 MiB. `offset` and `tail` go further.".into(),
            );
        }
        let (mut bytes, mut count, mut source) =
            (Vec::new(), 0, self.file.by_ref().take(self.most + 1));
        while count < last.saturating_sub(first - 1) && source.read_until(b'\n', &mut bytes)? > 0 {
            count += 1;
        }
        let is_cut = source.limit() == 0;
        if is_cut {
            bytes.pop();
            bytes.truncate(
                bytes
                    .iter()
                    .rposition(|it| *it == b'\n')
                    .map_or(bytes.len(), |it| it + 1),
            );
        }
        self.describe_lines(&bytes, is_cut)
    }

    fn last_lines(&mut self, count: u64) -> Answer<Value> {
        let bytes = self.bytes(self.size.saturating_sub(self.most), u64::MAX)?;
        let lines = bytes
            .split_inclusive(|it| *it == b'\n')
            .rev()
            .take(usize::try_from(count).unwrap_or(usize::MAX));
        let start = bytes.len() - lines.map(<[u8]>::len).sum::<usize>();
        self.describe_lines(&bytes[start..], start == 0 && self.size > self.most)
    }

    fn describe_lines(&mut self, bytes: &[u8], is_cut: bool) -> Answer<Value> {
        let (content, mut total) = (
            as_text(if is_cut {
                whole_characters(bytes)
            } else {
                bytes
            })?,
            (self.size <= MOST_COUNTED).then_some(0),
        );
        self.file.rewind()?;
        while let Some(total) = &mut total
            && self.file.skip_until(b'\n')? > 0
        {
            *total += 1;
        }
        Ok(
            json!({"returned_lines": content.lines().count(), "content": content, "total_lines": total, "truncated": is_cut}),
        )
    }
}

fn as_text(bytes: &[u8]) -> Answer<String> {
    Some(text::decode(bytes))
        .filter(|it| !it.contains('\0'))
        .ok_or_else(|| "That is no text file.".into())
}

/// Or a cut would make all of it look like another encoding.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let bytes = &bytes[bytes
        .iter()
        .take(3)
        .take_while(|it| **it & 0xc0 == 0x80)
        .count()..];
    let cut = str::from_utf8(bytes)
        .err()
        .filter(|it| it.error_len().is_none());
    &bytes[..cut.map_or(bytes.len(), |it| it.valid_up_to())]
}
