//! The project's backlog directory, and the `backlog` command.

use ralph_plugin_sdk::service;
use ralph_task_data::source;

use super::board::{ACTIVE, COMPLETED, Card, IdKey};
use super::config::Config;

pub(crate) fn config() -> Result<Config, String> {
    let text = service::read_file("config.yml")?.or(service::read_file("config.yaml")?);
    Config::parse(text.as_deref())
}

/// Returns the paths of the tasks' files.
fn paths() -> Result<Vec<String>, String> {
    let mut paths = Vec::new();
    for directory in [ACTIVE, COMPLETED] {
        let is_task = |name: &String| {
            let name = name.to_lowercase();
            name.ends_with(".md") && name != "readme.md" && !name.starts_with('.')
        };
        let names = service::list_files(directory)?.into_iter().filter(is_task);
        paths.extend(names.map(|name| format!("{directory}/{name}")));
    }
    Ok(paths)
}

fn load(path: String) -> Result<Option<Card>, String> {
    let text = service::read_file(&path)?;
    text.map(|text| Card::parse(path, &text)).transpose()
}

/// Reads every task. A directory that only has the same name as Backlog.md's has none.
pub(crate) fn cards() -> Result<Vec<Card>, String> {
    let cards = Vec::from_iter(
        paths()?
            .into_iter()
            .filter_map(|path| load(path).transpose()),
    );
    if cards.iter().all(Result::is_err) && service::read_file("config.yml")?.is_none() {
        return Ok(Vec::new());
    }
    cards.into_iter().collect()
}

/// Finds a task, looking first in the files that are named after it.
pub(crate) fn find(id: &str) -> Result<Card, String> {
    let wanted = IdKey::of(id);
    let mut paths = paths()?;
    paths.sort_by_cached_key(|path| {
        path.split(['/', ' '])
            .nth(1)
            .is_none_or(|it| IdKey::of(it) != wanted)
    });
    for path in paths {
        if let Some(card) = load(path)?.filter(|card| card.task.id() == id) {
            return Ok(card);
        }
    }
    Err(format!("there is no task `{id}`"))
}

/// Gives a task a status, with `backlog` if that is installed and can do it.
pub(crate) fn set_status(card: &Card, config: &Config, word: &str, at: &str) -> Result<(), String> {
    if card.task.word() == Some(word) {
        return Ok(());
    }
    // `backlog` finds only the directories of these names, at the top of the project.
    let is_usual =
        service::folder().is_some_and(|folder| folder == "backlog" || folder == ".backlog");
    let is_possible = is_usual && config.allows_command && config.has(word) && !card.is_completed();
    let arguments = [
        "task",
        "edit",
        &format!("--status={word}"),
        "--",
        card.task.id(),
    ]
    .map(str::to_owned);
    if is_possible
        && source::uses_command(&service::settings()?)?
        && let Some(output) = service::run_program("backlog", &arguments)?
    {
        return source::stdout("backlog-md", "backlog task edit", output).map(drop);
    }
    service::write_file(&card.path, &card.task.with_status(word, at))
}
