//! The three SDKs each have their own lists of providers' wordings. These tests keep them level.

use ralph_plugin_sdk::FailureKind;

const RUST_PHRASES: &str = include_str!("../src/failure.rs");
const RUST_OPENINGS: &str = include_str!("../src/limit.rs");
const PYTHON: &str = include_str!("../../python/ralph_plugin/_failure.py");
const JAVASCRIPT: &str = include_str!("../../js/src/errors.js");

/// Lists the string literals from `start` up to the next line that closes a list.
fn strings<'a>(source: &'a str, start: &str) -> Vec<&'a str> {
    let (_, rest) = source.split_once(start).expect("the list should be there");
    let lines = rest.lines().take_while(|it| !it.starts_with([']', ')']));
    lines
        .flat_map(|line| line.split('"').skip(1).step_by(2))
        .collect()
}

#[test]
fn the_phrases_and_their_kinds_are_the_same() {
    let python = strings(PYTHON, "\n_PHRASES:");
    assert_eq!(python, strings(JAVASCRIPT, "const PHRASES"));
    // Those two have rows of a kind and its phrases, with `|` between the phrases.
    let mut phrases = Vec::new();
    for row in python.chunks(2) {
        for phrase in row[1].split('|') {
            let kind = format!("{:?}", FailureKind::of_words(phrase)).to_lowercase();
            assert!(kind.contains(&row[0].replace('-', "")), "{phrase}: {kind}");
            phrases.push(phrase);
        }
    }
    assert_eq!(phrases, strings(RUST_PHRASES, "const PHRASES"));
}

#[test]
fn the_openings_of_a_usage_limit_are_the_same() {
    let rust = strings(RUST_OPENINGS, "const OPENINGS");
    assert!(!rust.is_empty());
    assert_eq!(rust, strings(PYTHON, "\n_LIMIT_OPENINGS ="));
    assert_eq!(rust, strings(JAVASCRIPT, "const LIMIT_OPENINGS"));
}
