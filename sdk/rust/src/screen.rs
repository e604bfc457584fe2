//! Reads what a program has written to a terminal.

/// Removes escape sequences and control characters, even a sequence that is cut off at the end.
pub fn without_escapes(screen: &str) -> String {
    let mut text = String::new();
    let mut rest = screen.chars();
    while let Some(next) = rest.next() {
        match next {
            '\x1b' => match rest.next() {
                Some('[') => _ = rest.find(|it| ('@'..='~').contains(it)),
                // These begin a string, which ends in BEL, or in ESC and one more character.
                Some(']' | 'P' | '_')
                    if rest.find(|it| ['\x07', '\x1b'].contains(it)) == Some('\x1b') =>
                {
                    _ = rest.next()
                }
                Some('(' | ')') => _ = rest.next(),
                _ => {}
            },
            other if other.is_control() && !['\n', '\r', '\t'].contains(&other) => {}
            other => text.push(other),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_text_is_left() {
        assert_eq!(
            super::without_escapes(
                "\x1b[1;31ma\x1b]0;title\x07b\x1b]8;;url\x1b\\c\x1b(Bd\x07\x1b[3"
            ),
            "abcd"
        );
    }
}
