//! Finds the list of tasks that is in use.

use ralph_task_data::{Node, Remark, json, progress};

/// What the host knows besides the file's text.
#[derive(Default)]
pub(crate) struct Surroundings {
    /// Whether the file is known to be Task Master's, by the user's choice or by its path.
    pub is_ours: bool,
    /// The tag in the plugin's settings.
    pub tag: Option<String>,
    /// The text of Task Master's `state.json`.
    pub state: Option<String>,
}

/// The tasks of one tag, or of a file from before there were tags.
pub(crate) struct List<'a> {
    pub tag: Option<&'a str>,
    /// The map that holds the tasks.
    pub holder: &'a Node,
    pub tasks: Vec<&'a Node>,
}

/// Returns all of a file's lists.
fn lists(root: &Node) -> Vec<List<'_>> {
    fn list<'a>(tag: Option<&'a str>, holder: &'a Node) -> Option<List<'a>> {
        let tasks = holder.get("tasks")?.as_list()?.iter().collect();
        Some(List { tag, holder, tasks })
    }
    let tagged = root
        .entries()
        .iter()
        .filter_map(|it| list(Some(&it.key), &it.node));
    list(None, root).map_or_else(|| tagged.collect(), |legacy| vec![legacy])
}

/// Whether a file is clearly Task Master's, and not a PRD that has `tasks`.
pub(crate) fn has_format(root: &Node) -> bool {
    lists(root).iter().any(|list| {
        let has = |task: &Node, key: &str| task.get(key).is_some();
        let is_typical = |task: &&Node| {
            has(task, "testStrategy")
                || (has(task, "dependencies") && (list.tag.is_some() || has(task, "details")))
        };
        let is_possible = |task: &&Node| has(task, "id") && progress::flags(task).is_empty();
        list.tag == Some("master")
            || (list.tasks.iter().any(is_typical) && list.tasks.iter().all(is_possible))
    })
}

/// Returns the list of the tag in the settings, or else of Task Master's current one.
pub(crate) fn in_use<'a>(root: &'a Node, around: &Surroundings) -> Result<List<'a>, Remark> {
    let mut lists = lists(root);
    if lists.is_empty() {
        return Err("it has no list under `tasks`, at the top or in a tag".into());
    }
    let is_tagged = lists[0].tag.is_some();
    let wanted = match (&around.tag, &around.state) {
        (Some(tag), _) => Some(tag.clone()),
        (None, Some(state)) if is_tagged => current_tag(state)?,
        _ => None,
    };
    if wanted.is_none() && lists.len() == 1 {
        return Ok(lists.remove(0));
    }
    let wanted = wanted.as_deref().unwrap_or("master");
    let tags = Vec::from_iter(lists.iter().map(|list| list.tag.unwrap_or("master")));
    match tags.iter().position(|tag| *tag == wanted) {
        Some(index) => Ok(lists.swap_remove(index)),
        None => Err(format!(
            "it has no tag `{wanted}`; set `tag` under `[trackers.task-master]` to one of `{:.300}`",
            tags.join("`, `")
        )
        .into()),
    }
}

fn current_tag(state: &str) -> Result<Option<String>, Remark> {
    let root = json::parse(state).map_err(|error| {
        let error = error.locate_in("state.json", state);
        format!("its current tag is not known ({error}); set `tag` under `[trackers.task-master]`")
    })?;
    Ok(root.text_at(&["currentTag"]).map(str::to_owned))
}
