//! Fuzzes the reader of `config.sh` and `agents.sh`.
#![no_main]

use ralph_fuzz::stretched;

use crate::shell_file::Variables;

#[path = "../../host/compat/src/story_settings/shell_file.rs"]
#[expect(dead_code, reason = "only the reading of a file is fuzzed")]
mod shell_file;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let stretched = stretched(input);
    let source = String::from_utf8_lossy(stretched.as_deref().unwrap_or(input));
    if let Err(error) = Variables::default().read(&source) {
        let lines = 1..=source.lines().count();
        assert!(lines.contains(&error.line), "{error}");
    }
    // A value that is much longer is refused.
    if (1..=32 << 10).contains(&source.len()) {
        check_quoting(&source);
    }
});

/// Checks that `text`, however it is quoted, is read as a value, and none of it as a statement.
fn check_quoting(text: &str) {
    let escaped = |is_special: fn(char) -> bool| -> String {
        let mut escaped = String::new();
        for character in text.chars() {
            escaped.extend(is_special(character).then_some('\\'));
            escaped.push(character);
        }
        escaped
    };
    let single = format!("'{}'", text.replace('\'', r"'\''"));
    let double = format!("\"{}\"", escaped(|it| "\"\\$`".contains(it)));
    for source in [
        format!("V_={single}"),
        format!("export V_={double} # why"),
        format!("V_={}", escaped(|it| it != '\n').replace('\n', "'\n'")),
        format!("W_={single}; V_=\"$W_\""),
        format!("V_=${{UNSET_:-{double}}}"),
        format!("V_={single}\n#{}", text.replace('\n', "\n#")),
        format!("if a; then\nW_={double}\nfi\nV_={single}"),
        format!("echo {single}\nV_={single}"),
    ] {
        let mut variables = Variables::default();
        variables.read(&source).expect(&source);
        assert_eq!(variables.get("V_").as_deref(), Some(text), "{source}");
    }
}
