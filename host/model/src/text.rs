//! Decoding, shortening and counting text.

/// Text as editors save it: UTF-8 or UTF-16, with or without a byte-order mark, with any line
/// ending. Bytes that are neither are read as Windows-1252.
pub fn decode(bytes: &[u8]) -> String {
    let guess = match bytes {
        [1..=255, 0, ..] => encoding_rs::UTF_16LE,
        [0, 1..=255, ..] => encoding_rs::UTF_16BE,
        _ if std::str::from_utf8(bytes).is_ok() => encoding_rs::UTF_8,
        _ => encoding_rs::WINDOWS_1252,
    };
    // A byte-order mark overrules the guess.
    guess.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// At most the first `limit` bytes of `text`, cut between characters.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// At most the last `limit` bytes of `text`, cut between characters.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// The first line that has anything on it, cut to `limit` characters.
pub fn headline(text: &str, limit: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names in backticks, and how many more there are.
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let shown: Vec<_> =
        names.by_ref().take(SHOWN).map(|name| format!("`{}`", name.as_ref())).collect();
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
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let saved =
            ["\u{feff}aé\r\n".into(), utf16("\u{feff}aé\r\n"), utf16("aé\n"), b"a\xe9\r".to_vec()];
        for bytes in saved {
            assert_eq!(decode(&bytes), "aé\n", "{bytes:?}");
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
