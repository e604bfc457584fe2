//! Makes text from agents and files safe to show.

use crate::secrets;

/// Returns `text` without secrets, escape sequences and control characters. Line ends and tabs
/// stay.
pub fn sanitize(text: &str) -> String {
    let reorders_text = |it: char| matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Line by line, so that an unfinished sequence cannot swallow what follows.
    let lines: Vec<_> = secrets::mask(text)
        .split('\n')
        .map(|line| anstream::adapter::strip_str(line).to_string())
        .collect();
    let mut text = lines.join("\n");
    text.retain(|it| matches!(it, '\n' | '\t') || !(it.is_control() || reorders_text(it)));
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_that_drives_a_terminal_gets_through() {
        let hostile = "\x1b[2Jé\x1b]0;title\x07b\rc\u{9b}d\u{202e}e\x1b]unfinished\n\tnext";
        assert_eq!(super::sanitize(hostile), "ébcde\n\tnext");
    }
}
