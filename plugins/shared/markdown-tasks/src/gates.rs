//! Reads a file's quality gates: bullets, sentences, table rows and blocks of shell lines.
//!
//! The host tells commands from prose. This module only has to hand it one gate at a time.

use crate::Rules;
use crate::line::{Kind, Line, plain};

const SHELLS: [&str; 7] = ["", "sh", "bash", "zsh", "shell", "console", "text"];
/// Commands that change how the later lines of a block run.
const SET_UP: [&str; 5] = ["cd", "export", "source", ".", "set"];
/// The most bytes of such commands in a block, since each gate repeats them.
const SET_UP_LIMIT: usize = 1024;
const CONTROL: [&str; 6] = ["if", "for", "while", "until", "case", "function"];
/// Words that may stand around a list of commands without asking for anything more.
const FILLERS: &str = "run and then also both all must should pass passes succeed succeeds \
    before after each every task story commit committing";

/// How far the gates go on.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Outside,
    /// To the next heading.
    Section,
    /// For as long as bullets and code follow a line such as `Quality gates:`.
    Label,
}

/// Returns the gates, and marks their lines so that none is taken for a task.
pub(crate) fn take(lines: &mut [Line], rules: &Rules) -> Result<Vec<String>, String> {
    let mut gates = Vec::new();
    let mut extent = Extent::Outside;
    let mut index = 0;
    while let Some(line) = lines.get(index).copied() {
        let mut end = index + 1;
        let is_inside = extent != Extent::Outside;
        let after_label = match line.kind {
            // A heading such as `Quality gates: the plan` may well have tasks under it.
            Kind::Heading(_, text) => {
                after_label(text, rules).filter(|rest| rest.is_empty() || rest.contains('`'))
            }
            Kind::Text if !line.is_nested => after_label(line.text, rules),
            _ => None,
        };
        match (line.kind, after_label) {
            (kind, Some(rest)) => {
                if matches!(kind, Kind::Heading(..)) {
                    extent = Extent::Section;
                } else if extent != Extent::Section {
                    let goes_on = rest.is_empty() || rest.ends_with(':');
                    extent = if goes_on {
                        Extent::Label
                    } else {
                        Extent::Outside
                    };
                }
                gates.extend(sentences(rest));
            }
            (Kind::Fence(language), _) if is_inside => {
                let is_code = |it: &&Line| matches!(it.kind, Kind::Code | Kind::FenceEnd);
                end += lines[end..].iter().take_while(is_code).count();
                if !SHELLS.contains(&language.to_lowercase().as_str()) {
                    let problem = "is among the gates, but is no shell. Write `sh`, or move it";
                    return Err(line.message(problem));
                }
                gates.extend(commands(&lines[index + 1..end])?);
            }
            (Kind::Bullet(text), _) if is_inside => {
                let text = join_wrapped(text, lines, &mut end);
                gates.extend(split_commands(&text));
            }
            (Kind::Checkbox(checkbox), _)
                if extent == Extent::Section
                    && !(rules.is_plan && (rules.split_id)(checkbox.text).is_some()) =>
            {
                gates.extend(split_commands(&join_wrapped(
                    checkbox.text,
                    lines,
                    &mut end,
                )));
            }
            (Kind::Text, _) if extent == Extent::Section && !line.is_nested => {
                gates.extend(sentences(&join_wrapped(line.text, lines, &mut end)));
            }
            (kind, _) => {
                let is_filler = matches!(kind, Kind::Blank | Kind::Comment);
                if matches!(kind, Kind::Heading(..)) || (extent == Extent::Label && !is_filler) {
                    extent = Extent::Outside;
                }
                index = end;
                continue;
            }
        }
        for line in &mut lines[index..end] {
            line.kind = Kind::Gate;
        }
        index = end;
    }
    gates.retain(|gate| !gate.is_empty());
    Ok(gates)
}

/// Returns what follows the name of the gates, if `text` starts with it.
fn after_label<'a>(text: &'a str, rules: &Rules) -> Option<&'a str> {
    let (label, rest) = text.split_once(':').unwrap_or((text, ""));
    let label = label.split_once(" (").map_or(label, |(label, _)| label);
    let is_label = rules.gate_headings.contains(&plain(label).as_str());
    is_label.then(|| rest.trim_start_matches(['*', '_']).trim())
}

/// Joins to a sentence the lines onto which it is wrapped, and moves `end` past them. A bare
/// command ends with its line.
fn join_wrapped(start: &str, lines: &[Line], end: &mut usize) -> String {
    let is_sentence = start.starts_with(char::is_uppercase) || start.contains(". ");
    let mut text = start.to_owned();
    while let Some(next) = lines.get(*end)
        && matches!(next.kind, Kind::Text)
        && is_sentence
        && !text.ends_with(['.', ':'])
        && !next.text.starts_with(char::is_uppercase)
    {
        text.extend([" ", next.text]);
        *end += 1;
    }
    text
}

/// Returns the gates of a paragraph or a table's row. A sentence that only introduces a list is
/// none.
fn sentences(text: &str) -> Vec<String> {
    let mut gates = Vec::new();
    let mut start = 0;
    let mut is_in_code = false;
    for (at, symbol) in text.char_indices() {
        is_in_code ^= symbol == '`';
        let next = text[at..].strip_prefix(". ");
        let is_stop =
            next.is_some_and(|it| it.starts_with(|it: char| it.is_uppercase() || it == '`'));
        let end = at + symbol.len_utf8();
        if (is_stop && !is_in_code) || end == text.len() {
            let sentence = text[start..end].trim();
            let is_frame = sentence.ends_with(':') || sentence.starts_with("|-");
            if sentence.contains('`') || !is_frame {
                gates.extend(split_commands(sentence));
            }
            start = end;
        }
    }
    gates
}

/// Makes a gate of each command in a list such as ``Run `a` and `b` ``. The sentence stays a gate
/// too if it says more. Any other text is one gate.
fn split_commands(text: &str) -> Vec<String> {
    let is_filler = |prose: &&str| {
        let mut words = prose.split(|it: char| !it.is_alphanumeric());
        words.all(|word| {
            word.is_empty() || FILLERS.split(' ').any(|it| it.eq_ignore_ascii_case(word))
        })
    };
    let pieces = Vec::from_iter(text.split('`'));
    let prose = Vec::from_iter(pieces.iter().copied().step_by(2));
    let quoted = Vec::from_iter(pieces.iter().skip(1).step_by(2));
    let is_file =
        |it: &&&str| !it.contains(' ') && it.contains(['/', '.']) && !it.starts_with("./");
    let words = prose.join(" ").to_lowercase();
    let has_denial = ["never", "not ", "n't ", "fail"]
        .iter()
        .any(|it| words.contains(it));
    match &prose[..] {
        [_, between @ .., _]
            if !between.is_empty()
                && between
                    .iter()
                    .all(|it| is_filler(it) && !it.contains(" - "))
                && !has_denial
                && !quoted.iter().any(is_file) =>
        {
            let commands = quoted.iter().map(|command| format!("`{command}`"));
            let rest = (!prose.iter().all(is_filler)).then(|| text.to_owned());
            commands.chain(rest).collect()
        }
        [_] if text.starts_with("Run ") && !has_denial && !text.contains(['"', '\'']) => {
            let parts = text["Run ".len()..]
                .split(" and ")
                .flat_map(|it| it.split(", "));
            let parts = parts.map(|it| it.trim_start_matches("then ").trim_end_matches(','));
            parts.map(|command| format!("Run {command}")).collect()
        }
        _ => vec![text.to_owned()],
    }
}

/// Makes a gate of each command in a code block, with the block's earlier `cd` and `export` lines.
fn commands(block: &[Line]) -> Result<Vec<String>, String> {
    let mut gates = Vec::new();
    let mut set_up = String::new();
    let mut command = String::new();
    // In a transcript, the lines without a prompt are output.
    let has_prompts = block.iter().any(|line| line.text.starts_with("$ "));
    for line in block {
        let text = match line.kind {
            Kind::FenceEnd => line.text.trim_end_matches(['`', '~']),
            _ => line.text,
        };
        let is_output = has_prompts && command.is_empty() && !text.starts_with("$ ");
        if text.is_empty() || text.starts_with('#') || is_output {
            continue;
        }
        let text = text.strip_prefix("$ ").unwrap_or(text);
        let has_quotes = text.contains(['"', '\'']);
        let uncommented = text.split_once(" #").filter(|_| !has_quotes);
        let text = uncommented.map_or(text, |(before, _)| before);
        command.push_str(text.trim_end_matches('\\').trim_end());
        if text.ends_with(['\\', '|']) || text.ends_with("&&") {
            command.push(' ');
            continue;
        }
        let command = std::mem::take(&mut command);
        let first = command.split(' ').next().unwrap_or_default();
        let is_assignment = first.contains('=') && first == command;
        let is_set_up = (SET_UP.contains(&first) || is_assignment) && !command.contains(['&', ';']);
        let is_open = CONTROL.contains(&first)
            && !["fi", "done", "esac"]
                .iter()
                .any(|it| command.ends_with(it));
        let is_script = is_open || command.contains("<<") || command.ends_with(['{', '(']);
        let can_join = !command.contains(" #") && set_up.len() + command.len() <= SET_UP_LIMIT;
        if is_script || (is_set_up && !can_join) {
            let problem = "makes the gates a script. Put it in a file, and name that as the gate";
            return Err(line.message(problem));
        } else if is_set_up {
            set_up.extend([&command, " && "]);
        } else {
            gates.push(format!("{set_up}{command}"));
        }
    }
    gates.push(command.trim_end().to_owned());
    Ok(gates)
}
