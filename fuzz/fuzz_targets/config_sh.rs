//! The reader of `config.sh` and `agents.sh`.
#![no_main]

use ralph_fuzz::stretched;

use crate::shell_file::Variables;

#[path = "../../host/config/src/shell_file.rs"]
#[expect(dead_code, reason = "only the reading of a file is fuzzed")]
mod shell_file;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let stretched = stretched(input);
    let source = String::from_utf8_lossy(stretched.as_deref().unwrap_or(input));
    if let Err(fault) = Variables::default().read(&source) {
        let line = fault.split(':').next().and_then(|it| it.parse().ok());
        assert!(
            line.is_some_and(|it| (1..=source.lines().count()).contains(&it)),
            "{fault}"
        );
    }
    // A value that is much longer is refused.
    if (1..=32 << 10).contains(&source.len()) {
        check_quoting(&source);
    }
});

/// However it is quoted, any text is a value, and none of it is a statement.
fn check_quoting(text: &str) {
    let escaped = |is_special: fn(char) -> bool| -> String {
        text.chars()
            .flat_map(|it| is_special(it).then_some('\\').into_iter().chain([it]))
            .collect()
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
