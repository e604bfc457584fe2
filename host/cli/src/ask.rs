//! Asks a person at a terminal. Without a terminal, nothing is ever asked.

use std::io;
use std::io::{IsTerminal, Write};

use crate::display;

/// Whether there is a terminal to ask at.
pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks for a line of text. Returns `None` without a terminal, or for an empty answer.
pub(crate) fn line(question: &str) -> Option<String> {
    if !is_possible() {
        return None;
    }
    let _ = write!(io::stderr(), "{question} ");
    let answer = io::stdin().lines().next()?.ok()?;
    Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
}

/// Asks for yes or no. Anything but yes is no.
pub(crate) fn agrees(question: &str) -> bool {
    let answer = line(&format!("{question} [y/N]")).unwrap_or_default();
    ["y", "yes"].contains(&answer.to_lowercase().as_str())
}

/// Asks for one of `options`, by its number or its text, and returns its index.
pub(crate) fn choice(question: &str, options: &[String]) -> Option<usize> {
    if !is_possible() {
        return None;
    }
    display::note(question);
    for (option, number) in options.iter().zip(1..) {
        display::note(&format!("  {number}. {option}"));
    }
    loop {
        let answer = line(&format!("1 to {}:", options.len()))?;
        let is_chosen =
            |index: &usize| options[*index] == answer || answer == (index + 1).to_string();
        if let Some(index) = (0..options.len()).find(is_chosen) {
            return Some(index);
        }
    }
}
