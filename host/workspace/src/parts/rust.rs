//! Splits Rust source into its code and the tests that stand beside that.

use std::collections::BTreeSet;
use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};

/// Parsing takes far more memory than the text, and a larger file is most likely generated.
const SIZE_LIMIT: usize = 1 << 20;

/// One file's text, in two parts.
pub(super) struct Source {
    pub code: String,
    /// The outermost items that are tests, or are compiled differently for tests.
    pub tests: String,
}

impl Source {
    /// A file that cannot be parsed is all code.
    pub(super) fn split(text: &str) -> Self {
        let mut source = Self { code: String::new(), tests: String::new() };
        let mut end = 0;
        for range in with_syntax(text, |file| test_ranges(text, file)) {
            source.code += &text[end..range.start];
            // An inner attribute cannot go at a file's end, so a trial does without it.
            let is_inner = text[range.clone()].starts_with("#![");
            source.tests.extend([if is_inner { "// " } else { "" }, &text[range.clone()], "\n"]);
            end = range.end;
        }
        source.code += &text[end..];
        source
    }
}

/// The code of one version of a file, with the tests of another.
pub(super) fn mix(code: &str, tests: &str) -> String {
    let [own, other] = [code, tests].map(Source::split);
    if own.tests == other.tests {
        code.to_owned()
    } else {
        format!("{}\n{}", own.code, other.tests)
    }
}

/// The names of the test functions.
pub(super) fn test_names(text: &str) -> BTreeSet<String> {
    struct Names(BTreeSet<String>);
    impl Visit<'_> for Names {
        fn visit_item_fn(&mut self, function: &syn::ItemFn) {
            if function.attrs.iter().any(is_test_attribute) {
                self.0.insert(function.sig.ident.to_string());
            }
        }
    }
    with_syntax(text, |file| {
        let mut names = Names(BTreeSet::new());
        visit::visit_file(&mut names, file);
        names.0
    })
}

/// Whether an assertion has gone from a documentation comment, or its example has been turned off.
pub(super) fn has_lost_examples(old: &str, new: &str) -> bool {
    let comments = |text| {
        let lines = str::lines(text).map(str::trim);
        Vec::from_iter(lines.filter(|line| line.starts_with("///") || line.starts_with("//!")))
    };
    let [old, new] = [old, new].map(comments);
    let running = |lines: &[&str]| lines.iter().filter(|line| line.ends_with("```")).count();
    let assertions: Vec<_> = old.iter().filter(|line| line.contains("assert")).collect();
    assertions.iter().any(|line| !new.contains(line))
        || (!assertions.is_empty() && running(&new) < running(&old))
}

fn with_syntax<T: Default>(text: &str, read: impl FnOnce(&syn::File) -> T) -> T {
    let file =
        Some(text).filter(|it| it.len() <= SIZE_LIMIT).and_then(|it| syn::parse_str(it).ok());
    let found = file.as_ref().map(read).unwrap_or_default();
    // The parser keeps each text for as long as its thread lives, unless it is told this.
    proc_macro2::extra::invalidate_current_thread_spans();
    found
}

fn test_ranges(text: &str, file: &syn::File) -> Vec<Range<usize>> {
    let inner = file.attrs.iter().filter(|it| is_test_attribute(it)).map(Spanned::span);
    let items = file.items.iter().filter(|item| is_for_tests(item)).map(Spanned::span);
    inner
        .chain(items)
        .map(|span| span.byte_range())
        .filter(|it| text.get(it.clone()).is_some())
        .collect()
}

fn is_for_tests(item: &syn::Item) -> bool {
    let attributes = match item {
        // Such a macro takes the place of the standard one in every test below it.
        syn::Item::Macro(it)
            if it.ident.as_ref().is_some_and(|it| it.to_string().starts_with("assert")) =>
        {
            return true;
        }
        syn::Item::Const(it) => &it.attrs,
        syn::Item::Enum(it) => &it.attrs,
        syn::Item::Fn(it) => &it.attrs,
        syn::Item::Impl(it) => &it.attrs,
        syn::Item::Macro(it) => &it.attrs,
        syn::Item::Mod(it) => &it.attrs,
        syn::Item::Static(it) => &it.attrs,
        syn::Item::Struct(it) => &it.attrs,
        syn::Item::Type(it) => &it.attrs,
        syn::Item::Use(it) => &it.attrs,
        _ => return false,
    };
    attributes.iter().any(is_test_attribute)
}

/// Such as `#[test]`, `#[tokio::test]`, or a `#[cfg]` that holds only in tests.
fn is_test_attribute(attribute: &syn::Attribute) -> bool {
    match &attribute.meta {
        syn::Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            let is_inner = matches!(attribute.style, syn::AttrStyle::Inner(_));
            let names_test = condition.split(['(', ')', ',']).any(|word| word == "test");
            // Other items may need a `not(test)` one, or an `any(test, ..)` one, in every build.
            names_test
                && (is_inner || !["not(test", "any(test"].iter().any(|it| condition.contains(it)))
        }
        meta => {
            meta.path().segments.last().is_some_and(|it| it.ident == "test" || it.ident == "rstest")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_tests_can_come_from_different_versions() {
        let version = |n| {
            format!(
                "const É: u8 = {n};\n#[cfg(test)]\nmod tests {{ #[test] fn t{n}() {{}} }}\nfn f() {{ \"}}\"; }}"
            )
        };
        let mixed = mix(&version(2), &version(1));
        assert!(mixed.contains("= 2;") && mixed.contains("fn f()"), "{mixed}");
        assert_eq!(Vec::from_iter(test_names(&mixed)), ["t1"]);
    }

    #[test]
    fn an_example_is_lost_if_it_is_changed_or_ignored() {
        let old = "/// ```\n/// assert_eq!(f(), 1);\n/// ```\nfn f() {}";
        assert!(!has_lost_examples(old, &format!("/// More.\n{old}")));
        assert!(has_lost_examples(old, &old.replace('1', "2")));
        assert!(has_lost_examples(old, &old.replacen("```", "```ignore", 1)));
    }
}
