//! Splits Rust source into its code and the tests that stand beside that.
//!
//! It reads tokens, and no syntax tree. A parser would recurse, and deeply nested code from an
//! agent could overflow its stack.

use std::collections::BTreeSet;
use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// The size of the largest file that is split. Tokens take far more memory than the text, and a
/// larger file is most likely generated.
const SIZE_LIMIT: usize = 1 << 20;

/// One file's text, in two parts.
#[derive(Default)]
pub(super) struct Source {
    /// All that is not in `tests`.
    pub code: String,
    /// The outermost items that are tests, or are compiled differently for tests.
    pub tests: String,
}

impl Source {
    /// Splits a file's text. One that cannot be read as Rust's tokens is all code.
    pub(super) fn split(text: &str) -> Self {
        let mut source = Self::default();
        let mut end = 0;
        for range in with_tokens(text, test_ranges) {
            source.code += &text[end..range.start];
            // An inner attribute cannot go at a file's end, so a trial does without it.
            let item = &text[range.clone()];
            let comment = if item.starts_with("#![") { "// " } else { "" };
            source.tests.extend([comment, item, "\n"]);
            end = range.end;
        }
        source.code += &text[end..];
        source
    }
}

/// Joins the code of one version of a file with the tests of another.
pub(super) fn mix(code: &str, tests: &str) -> String {
    let [own, other] = [code, tests].map(Source::split);
    if own.tests == other.tests {
        code.to_owned()
    } else {
        format!("{}\n{}", own.code, other.tests)
    }
}

/// Returns the names of the test functions.
pub(super) fn test_names(text: &str) -> BTreeSet<String> {
    with_tokens(text, |file| {
        let mut names = BTreeSet::new();
        let mut pending = vec![file];
        while let Some(block) = pending.pop() {
            for item in items(block) {
                if item.has_word("mod") {
                    pending.extend(item.body.as_ref().map(Group::stream));
                } else if item.is_for_tests {
                    let mut from_keyword = item.words.into_iter().skip_while(|word| word != "fn");
                    names.extend(from_keyword.nth(1));
                }
            }
        }
        names
    })
}

/// Whether an assertion has gone from a doc comment, or its example has been turned off.
pub(super) fn has_lost_examples(old: &str, new: &str) -> bool {
    let comments = |text| {
        let lines = str::lines(text).map(str::trim);
        Vec::from_iter(lines.filter(|line| line.starts_with("///") || line.starts_with("//!")))
    };
    let [old, new] = [old, new].map(comments);
    // A fence with a word after it, such as `ignore`, no longer ends with its backticks.
    let running = |lines: &[&str]| lines.iter().filter(|line| line.ends_with("```")).count();
    let assertions: Vec<_> = old.iter().filter(|line| line.contains("assert")).collect();
    assertions.iter().any(|line| !new.contains(line))
        || (!assertions.is_empty() && running(&new) < running(&old))
}

/// Calls `read` with a text's tokens. Returns the default if it has none, or is too large.
fn with_tokens<T: Default>(text: &str, read: impl FnOnce(TokenStream) -> T) -> T {
    if text.len() > SIZE_LIMIT {
        return T::default();
    }
    let found = text.parse().map(read).unwrap_or_default();
    // The lexer keeps each text for as long as its thread lives, unless it is told this.
    proc_macro2::extra::invalidate_current_thread_spans();
    found
}

/// Returns where in a file the outermost items are that belong to the tests.
fn test_ranges(file: TokenStream) -> Vec<Range<usize>> {
    let is_for_tests = |item: &Item| {
        // Such a macro takes the place of the standard one in every test below it.
        let is_assertion =
            item.has_word("macro_rules") && item.words.iter().any(|it| it.starts_with("assert"));
        item.is_for_tests || is_assertion
    };
    let tests = items(file).into_iter().filter(is_for_tests);
    tests.map(|item| item.range).collect()
}

/// An item with its attributes, or an inner attribute by itself.
#[derive(Default)]
struct Item {
    range: Range<usize>,
    is_for_tests: bool,
    /// The item's keywords and names, outside any brackets.
    words: Vec<String>,
    /// The item's last block in braces.
    body: Option<Group>,
}

impl Item {
    fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|it| it == word)
    }
}

/// Splits a file or a module into its items. An item ends at a semicolon or a closing brace.
fn items(block: TokenStream) -> Vec<Item> {
    let mut items = Vec::new();
    let mut open: Option<Item> = None;
    let mut is_inner = false;
    let mut tokens = block.into_iter().peekable();
    let is_semicolon =
        |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ';');
    while let Some(token) = tokens.next() {
        let span = token.span().byte_range();
        let item = open.get_or_insert_with(|| Item {
            range: span.clone(),
            ..Item::default()
        });
        item.range.end = span.end;
        let mut is_last = is_semicolon(&token);
        match token {
            TokenTree::Punct(mark) if mark.as_char() == '!' && item.words.is_empty() => {
                is_inner = true
            }
            TokenTree::Ident(word) => item.words.push(word.to_string()),
            TokenTree::Group(group)
                if group.delimiter() == Delimiter::Bracket && item.words.is_empty() =>
            {
                item.is_for_tests |= is_test_attribute(&group, is_inner);
                is_last = std::mem::take(&mut is_inner);
            }
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                // In a constant's value, an expression can go on after a brace.
                let is_value = (item.has_word("const") || item.has_word("static"))
                    && !item.has_word("fn")
                    && !item.has_word("impl");
                is_last = !tokens.peek().is_some_and(is_semicolon)
                    && (!is_value || item.has_word("struct"));
                item.body = Some(group);
            }
            _ => {}
        }
        items.extend(open.take_if(|_| is_last));
    }
    items
}

/// Whether an attribute is like `#[test]` or `#[tokio::test]`, or is a `#[cfg]` that holds only in
/// tests.
fn is_test_attribute(attribute: &Group, is_inner: bool) -> bool {
    let mut text = attribute.span().source_text().unwrap_or_default();
    text.retain(|letter| !letter.is_whitespace());
    let text = text.trim_matches(['[', ']']);
    let Some(condition) = text.strip_prefix("cfg(") else {
        let path = text.split('(').next().unwrap_or_default();
        return matches!(path.rsplit("::").next(), Some("test" | "rstest"));
    };
    // Other items may need a `not(test)` one, or an `any(test, ..)` one, in every build.
    let is_shared = condition.contains("not(test") || condition.contains("any(test");
    condition.split(['(', ')', ',']).any(|word| word == "test") && (is_inner || !is_shared)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_tests_can_come_from_different_versions() {
        let version = |n| {
            format!(
                "const É: u8 = {n};\n#[cfg(test)]\nmod tests {{ #[test] fn t{n}() {{}} }}\n\
                 fn f() {{ \"}}\"; }}"
            )
        };
        let mixed = mix(&version(2), &version(1));
        assert!(
            mixed.contains("= 2;") && mixed.contains("fn f()"),
            "{mixed}"
        );
        assert_eq!(Vec::from_iter(test_names(&mixed)), ["t1"]);
    }

    #[test]
    fn each_item_is_taken_whole() {
        let code = "//! Top.\n/// É.\nconst A: u8 = if true { 1 } else { 2 };\n\
            impl<const N: u8> B<N> {}\nuse c::{d};";
        let tests = [
            "/// Doc.\n#[cfg(test)]\nuse e::{f, g};",
            "#[cfg(test)] mod h;",
            "#[tokio::test] async fn i() {}",
        ];
        let source = Source::split(&format!("{code}{}fn j() {{}}", tests.concat()));
        assert_eq!(source.code, format!("{code}fn j() {{}}"));
        assert_eq!(source.tests, tests.join("\n") + "\n");
    }

    #[test]
    fn deep_nesting_does_no_harm() {
        let text = format!(
            "#[test] fn a() {}{}",
            "{".repeat(200_000),
            "}".repeat(200_000)
        );
        assert_eq!(Source::split(&text).code, "");
    }

    #[test]
    fn an_example_is_lost_if_it_is_changed_or_ignored() {
        let old = "/// ```\n/// assert_eq!(f(), 1);\n/// ```\nfn f() {}";
        assert!(!has_lost_examples(old, &format!("/// More.\n{old}")));
        assert!(has_lost_examples(old, &old.replace('1', "2")));
        assert!(has_lost_examples(old, &old.replacen("```", "```ignore", 1)));
    }
}
