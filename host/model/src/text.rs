//! Decodes text, shortens it, and formats numbers and lists for people.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Decodes a text file in any of the usual encodings, and turns its line endings into `\n`.
pub fn decode(bytes: &[u8]) -> String {
    FileEncoding::of(bytes)
        .decode(bytes)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

/// How a file was saved: as UTF-8 or UTF-16, with or without a byte-order mark, or else as
/// Windows-1252. Encoding a decoded text again results in the same bytes.
#[derive(Debug, Clone, Copy)]
pub struct FileEncoding {
    encoding: &'static Encoding,
    /// The length of the byte-order mark, or zero.
    mark_length: usize,
}

impl FileEncoding {
    /// Detects the encoding of a file's content.
    pub fn of(bytes: &[u8]) -> Self {
        let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or_else(|| match bytes {
            [1..=255, 0, ..] => (UTF_16LE, 0),
            [0, 1..=255, ..] => (UTF_16BE, 0),
            _ if std::str::from_utf8(bytes).is_ok() => (UTF_8, 0),
            _ => (WINDOWS_1252, 0),
        });
        Self {
            encoding,
            mark_length,
        }
    }

    /// Decodes the file's content, without its byte-order mark.
    pub fn decode(self, bytes: &[u8]) -> String {
        let content = &bytes[self.mark_length..];
        let (text, _) = self.encoding.decode_without_bom_handling(content);
        text.into_owned()
    }

    /// Encodes text as the file was, with any byte-order mark.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = [if self.mark_length > 0 { "\u{feff}" } else { "" }, text].concat();
        match self.encoding {
            it if it == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            other => other.encode(&text).0.into_owned(),
        }
    }
}

/// Returns at most the first `limit` bytes of `text`, cut between characters.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// Returns at most the last `limit` bytes of `text`, cut between characters.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// Returns the first line that is not blank, cut to `limit` characters.
pub fn headline(text: &str, limit: usize) -> String {
    let first_line = text.trim_start().lines().next();
    let line = first_line.unwrap_or_default().trim_end();
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// Formats a number with its noun: "1 file", "2 files", "2 stories".
pub fn count(number: usize, noun: &str) -> String {
    match noun.strip_suffix("ry") {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ries"),
        None => format!("{number} {noun}s"),
    }
}

/// Formats a duration: "850 ms", "12.3 s", "4 min 05 s", "2 h 07 min".
pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0 => format!("{milliseconds} ms"),
        seconds @ ..60 => format!("{seconds}.{} s", milliseconds % 1000 / 100),
        seconds @ ..3600 if seconds % 60 == 0 => format!("{} min", seconds / 60),
        seconds @ ..3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
        seconds if seconds % 3600 < 60 => format!("{} h", seconds / 3600),
        seconds => format!("{} h {:02} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Formats US dollars, with four decimals for a small amount and two for any other.
pub fn dollars(amount: f64) -> String {
    if amount < 0.1 {
        format!("${amount:.4}")
    } else {
        format!("${amount:.2}")
    }
}

/// Formats the first few names in backticks, and says how many more there are.
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let shown: Vec<_> = names
        .by_ref()
        .take(SHOWN)
        .map(|name| format!("`{}`", name.as_ref()))
        .collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let utf16 = |text: &str| {
            text.encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>()
        };
        let files = [
            "\u{feff}aé\r\n".into(),
            utf16("\u{feff}aé\r\n"),
            utf16("aé\n"),
            b"a\xe9\r".to_vec(),
        ];
        for bytes in files {
            assert_eq!(decode(&bytes), "aé\n", "{bytes:?}");
            let encoding = FileEncoding::of(&bytes);
            assert_eq!(encoding.encode(&encoding.decode(&bytes)), bytes);
        }
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(tail("aéé", 3), "é");
        assert_eq!(headline("\n  ééé\nrest", 2), "éé…");
    }

    #[test]
    fn a_long_list_says_how_many_it_left_out() {
        assert!(list((0..15).map(|n| n.to_string())).ends_with("`11` and 3 more"));
    }
}
