//! Reads and ticks a Markdown checklist.
//!
//! Each outermost `- [ ]` is a story, and what is indented under it describes it. The items under
//! a heading "Quality gates" are the gates.

use ralph_plugin_sdk::{Backlog, Status, Story, StoryUpdate, Tracker, export_tracker, terms_hash};
use serde_json::{Value, json};

struct Checklist;

/// A parsed checklist.
#[derive(Default)]
struct Page<'a> {
    title: &'a str,
    gates: Vec<&'a str>,
    items: Vec<Item<'a>>,
}

/// One story.
struct Item<'a> {
    id: String,
    title: &'a str,
    indent: usize,
    /// The offset in the file of the character between the item's brackets.
    mark_at: usize,
    /// The character between the item's brackets.
    mark: u8,
    /// The lines that are indented under the item.
    details: Vec<&'a str>,
}

impl Tracker for Checklist {
    fn read(file_name: &str, content: &str) -> Result<Option<Backlog>, String> {
        let name = file_name.to_ascii_lowercase();
        if ![".md", ".markdown", ".txt"]
            .iter()
            .any(|ending| name.ends_with(ending))
        {
            return Ok(None);
        }
        let page = parse(content);
        let story = |item: &Item| Story {
            id: item.id.clone(),
            title: item.title.to_owned(),
            status: match item.mark {
                b' ' => Status::Open,
                b'x' | b'X' => Status::Done,
                _ => Status::Unknown,
            },
            word: Some(format!("[{}]", char::from(item.mark))),
            reason: None,
            priority: None,
            depends_on: dependencies(item.title),
            started_at: None,
            terms: terms_hash(&terms(item)),
        };
        Ok(Some(Backlog {
            title: page.title.to_owned(),
            branch: None,
            quality_gates: page.gates.iter().map(|gate| (*gate).to_owned()).collect(),
            stories: page.items.iter().map(story).collect(),
        }))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        let (criteria, prose): (Vec<_>, Vec<_>) = find(content, id)?
            .details
            .into_iter()
            .partition(|it| bullet(it).is_some());
        let criteria: Vec<_> = criteria
            .into_iter()
            .filter_map(bullet)
            .map(|it| checkbox(it).map_or(it, |(_, text)| text))
            .collect();
        Ok(json!({ "description": prose.join("\n").trim(), "criteria": criteria, "extra": [] }))
    }

    fn update(content: &str, id: &str, update: &StoryUpdate) -> Result<String, String> {
        let at = find(content, id)?.mark_at;
        let earlier = update.word.as_ref().and_then(|word| word.get(1..2));
        let mark = earlier.unwrap_or(if update.status == Status::Done {
            "x"
        } else {
            " "
        });
        Ok([&content[..at], mark, &content[at + 1..]].concat())
    }
}

/// Returns an item's details without blank lines and checkboxes, so that ticking one is no change.
fn terms<'a>(item: &Item<'a>) -> Vec<&'a str> {
    let lines = item.details.iter().filter(|line| !line.is_empty());
    lines
        .map(|line| {
            bullet(line)
                .and_then(checkbox)
                .map_or(*line, |(_, text)| text)
        })
        .collect()
}

fn find<'a>(content: &'a str, id: &str) -> Result<Item<'a>, String> {
    parse(content)
        .items
        .into_iter()
        .find(|item| item.id == id)
        .ok_or_else(|| format!("it has no story `{id}`"))
}

fn parse(content: &str) -> Page<'_> {
    let mut page = Page::default();
    let mut offset = 0;
    let mut fence = None;
    let mut in_gates = false;
    let mut in_item = false;
    for raw in content.split_inclusive('\n') {
        let line = raw.trim();
        let indent = raw.len() - raw.trim_start().len();
        let start = offset + indent;
        offset += raw.len();
        // `fence` is the text that will close the open code block or comment, if any.
        let was_fenced = fence.is_some();
        fence = match fence {
            Some(closer) => Some(closer).filter(|it| !line.contains(*it)),
            None if line.starts_with("<!--") && !line.contains("-->") => Some("-->"),
            None => ["```", "~~~"]
                .into_iter()
                .find(|it| line.starts_with(it) && !line[3..].contains(it)),
        };
        // A blank line, or one indented further than the item just above, belongs to that item.
        let owner = page.items.last_mut().filter(|item| {
            in_item
                && (line.is_empty()
                    || indent > item.indent + 1
                    || raw.starts_with('\t') && item.indent == 0)
        });
        if let Some(item) = owner {
            item.details.push(line);
            continue;
        }
        in_item = false;
        if was_fenced {
            continue;
        }
        if line.starts_with('#') {
            let heading = line.trim_start_matches('#').trim();
            in_gates = heading
                .trim_end_matches(':')
                .eq_ignore_ascii_case("quality gates");
            if page.title.is_empty() && !in_gates {
                page.title = heading;
            }
        } else if let Some(text) = bullet(line).filter(|_| in_gates) {
            page.gates
                .push(checkbox(text).map_or(text, |(_, text)| text));
        } else if let Some(text) = bullet(line)
            && let Some((mark, title)) = checkbox(text)
        {
            let (id, title) =
                own_id(title).unwrap_or_else(|| ((page.items.len() + 1).to_string(), title));
            let mark_at = start + line.len() - text.len() + 1;
            page.items.push(Item {
                id,
                title,
                indent,
                mark_at,
                mark,
                details: Vec::new(),
            });
            in_item = true;
        }
    }
    page
}

/// Returns what follows a list's marker: `-`, `*`, `+`, `1.` or `1)`.
fn bullet(line: &str) -> Option<&str> {
    let after_number = line.trim_start_matches(|it: char| it.is_ascii_digit());
    let markers: &[char] = if after_number.len() < line.len() {
        &['.', ')']
    } else {
        &['-', '*', '+']
    };
    after_number
        .strip_prefix(markers)?
        .strip_prefix(char::is_whitespace)
        .map(str::trim_start)
}

/// Splits text such as `[x] Title` into its mark and its title.
fn checkbox(text: &str) -> Option<(u8, &str)> {
    let [b'[', mark, b']', ..] = text.as_bytes() else {
        return None;
    };
    Some((*mark, text[3..].strip_prefix(char::is_whitespace)?.trim()))
}

/// Splits a title such as `US-12: Log in` into its id and the rest.
fn own_id(title: &str) -> Option<(String, &str)> {
    let (id, rest) = title.split_once(':')?;
    let id = id.trim_matches('*');
    let is_id = id.contains(|it: char| it.is_ascii_digit())
        && id
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    is_id.then(|| (id.to_owned(), rest.trim_start_matches('*').trim()))
}

/// Reads the ids from a title that ends with `(depends on: A, B)`.
fn dependencies(title: &str) -> Vec<String> {
    let list = title
        .rsplit_once("(depends on")
        .and_then(|(_, rest)| rest.strip_suffix(')'));
    let ids = list
        .unwrap_or_default()
        .split([':', ',', ' '])
        .filter(|id| !id.is_empty());
    ids.map(String::from).collect()
}

export_tracker!(Checklist);
