//! Turns the links between issues into dependencies, as `bd ready` understands them.

use std::collections::{HashMap, HashSet};

use ralph_plugin_sdk::Status;
use ralph_task_data::{Node, Reading, Remark, hierarchy};

/// Returns the id of an issue's parent.
pub(crate) fn parent(issue: &Node) -> Option<&str> {
    let mut links = issue.items_at(&["dependencies"]).into_iter();
    target(links.find(|link| kind(link) == "parent-child")?)
}

fn kind(link: &Node) -> String {
    let kind = link
        .text_at(&["dependency_type", "type"])
        .unwrap_or("blocks");
    kind.to_lowercase().replace('_', "-")
}

fn target(link: &Node) -> Option<&str> {
    link.text()
        .or_else(|| link.text_at(&["depends_on_id", "id"]))
}

/// Gives each story the dependencies of its issue, and skips those that their links rule out.
pub(crate) fn apply(issues: &[Node], reading: &mut Reading) -> Result<(), Remark> {
    let parents = Vec::from_iter(issues.iter().map(parent));
    let mut children: HashMap<&str, Vec<String>> = HashMap::new();
    for (parent, story) in parents.iter().zip(&reading.backlog.stories) {
        if let Some(parent) = parent {
            children.entry(parent).or_default().push(story.id.clone());
        }
    }
    let mut awaited = HashSet::new();
    let stories = &mut reading.backlog.stories;
    for ((issue, story), placement) in issues
        .iter()
        .zip(&mut *stories)
        .zip(&mut reading.placements)
    {
        for link in issue.items_at(&["dependencies"]) {
            let unnamed = || {
                Remark::at(
                    link,
                    "this dependency names no issue; give it a `depends_on_id`",
                )
            };
            let id = target(link).ok_or_else(unnamed)?;
            match kind(link).as_str() {
                "blocks" => {
                    awaited.insert(id);
                    story.depends_on.push(id.to_owned());
                }
                "waits-for" => match children.get(id) {
                    Some(ids) => story
                        .depends_on
                        .extend(ids.iter().filter(|id| **id != story.id).cloned()),
                    None => story.depends_on.push(id.to_owned()),
                },
                "conditional-blocks" if story.status == Status::Done => {}
                "conditional-blocks" => {
                    placement.skipped = Some(format!("wanted only if `{id}` fails"))
                }
                kind if ["block", "depend", "wait"]
                    .iter()
                    .any(|stem| kind.contains(stem)) =>
                {
                    let text = format!(
                        "the kind of dependency `{kind:.40}` is not understood; change it to \
                         `blocks` or to `related`"
                    );
                    return Err(Remark::at(link, text));
                }
                _ => {}
            }
        }
    }
    hierarchy::link(stories, &parents);

    let deferred = reading.placements.iter().filter(|it| {
        it.skipped
            .as_ref()
            .is_some_and(|it| it.starts_with("deferred"))
    });
    let deferred: HashSet<String> = deferred.map(|it| it.id.clone()).collect();
    for (index, placement) in reading.placements.iter_mut().enumerate() {
        if stories[index].status == Status::Done || placement.skipped.is_some() {
            continue;
        }
        let id = placement.id.as_str();
        // An epic that blocks another issue has to be closed, so it is taken after its children.
        let is_container = issues[index].text_at(&["issue_type"]) == Some("epic")
            && children.contains_key(id)
            && !awaited.contains(id);
        if let Some(parent) = parents[index].filter(|parent| deferred.contains(*parent)) {
            placement.skipped = Some(format!("deferred with its parent `{parent}`"));
        } else if is_container {
            placement.skipped = Some("an epic, whose children are the work".to_owned());
        }
    }
    hierarchy::defer_dependents(reading);
    Ok(())
}
