//! Questions for a person at a terminal. Without one, nothing is ever asked.

use std::io::{IsTerminal, Write};

use crate::display;

/// `None` without a terminal, or for an empty answer.
pub(crate) fn line(question: &str) -> Option<String> {
    if !is_possible() {
        return None;
    }
    let _ = write!(std::io::stderr(), "{question} ");
    let answer = std::io::stdin().lines().next()?.ok()?;
    Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
}

pub(crate) fn agrees(question: &str) -> bool {
    line(&format!("{question} [y/N]"))
        .is_some_and(|it| ["y", "yes"].contains(&it.to_lowercase().as_str()))
}

/// The place of the chosen option, which can be given by its number or by itself.
pub(crate) fn choice(question: &str, options: &[String]) -> Option<usize> {
    if !is_possible() {
        return None;
    }
    display::note(question);
    options
        .iter()
        .zip(1..)
        .for_each(|(option, number)| display::note(&format!("  {number}. {option}")));
    loop {
        let answer = line(&format!("1 to {}:", options.len()))?;
        let is_it = |at: &usize| options[*at] == answer || answer == (at + 1).to_string();
        if let Some(at) = (0..options.len()).find(is_it) {
            return Some(at);
        }
    }
}

pub(crate) fn is_possible() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}
