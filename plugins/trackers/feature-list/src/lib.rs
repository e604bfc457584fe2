//! Reads and edits `feature_list.json`: features in the order in which they are to be built, each
//! with a flag `passes`.

#[cfg(test)]
mod tests;

use ralph_plugin_sdk::{Backlog, StoryUpdate, Tracker, export_tracker, tracker_host};
use ralph_task_data::update::{self, Dialect};
use ralph_task_data::{DEPENDENCIES, Node, Reading, Remark, json, project, task};
use serde_json::Value;

struct FeatureList;

impl Tracker for FeatureList {
    fn read(file_name: &str, content: &str) -> Result<Option<Backlog>, String> {
        let is_chosen = tracker_host::is_chosen();
        // A PRD may have the same shape, but its stories do not wait for each other.
        if !is_chosen && file_name.to_ascii_lowercase().contains("prd") {
            return Ok(None);
        }
        let reading = read(content, is_chosen).map_err(|error| error.locate(content))?;
        Ok(reading.map(|it| it.report(content, tracker_host::arrange, tracker_host::warn)))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        describe(content, id).map_err(|error| error.locate(content))
    }

    fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, String> {
        update(content, id, change).map_err(|error| error.locate(content))
    }
}

export_tracker!(FeatureList);

fn features(root: &Node) -> Result<Vec<&Node>, Remark> {
    let list = root.get("features").unwrap_or(root).as_list();
    let list = list.ok_or("it has no features: an array, at the top or under `features`")?;
    Ok(list.iter().collect())
}

/// Whether a file is a list of features, and says nothing else about their order.
fn has_format(root: &Node) -> bool {
    let is_plain = |feature: &&Node| {
        feature.get("passes").is_some()
            && task::is_named(feature)
            && feature.get("status").is_none()
            && feature.first_entry(&DEPENDENCIES).is_none()
            // A bare array with priorities is a PRD, which goes by them.
            && (root.is_map() || feature.get("priority").is_none())
    };
    root.first_entry(&project::STORY_LISTS).is_none()
        && features(root).is_ok_and(|all| !all.is_empty() && all.iter().all(is_plain))
}

fn read(content: &str, is_chosen: bool) -> Result<Option<Reading>, Remark> {
    let root = match json::parse(content) {
        Ok(root) if is_chosen || has_format(&root) => root,
        Err(error) if is_chosen || content.contains("\"category\"") => return Err(error),
        _ => return Ok(None),
    };
    let features = features(&root)?;
    let mut reading = project::read(&root, &features)?;
    let stories = &mut reading.backlog.stories;
    if let Some(index) = stories
        .windows(2)
        .position(|it| it[0].priority > it[1].priority)
    {
        let text = "features are built in the file's order; to go by `priority`, use \
                    `--tracker prd-json`";
        reading.warnings.push(Remark::at(features[index + 1], text));
    }
    // Dependencies, where a file has any, say more exactly what must come first.
    let has_dependencies = stories.iter().any(|story| !story.depends_on.is_empty());
    for ((story, placement), stage) in stories.iter_mut().zip(&mut reading.placements).zip(0..) {
        story.priority = None;
        placement.stage = (!has_dependencies).then_some(stage);
    }
    Ok(Some(reading))
}

fn describe(content: &str, id: &str) -> Result<Value, Remark> {
    let root = json::parse(content)?;
    let features = features(&root)?;
    let feature = features[task::position(&features, id)?];
    let mut details = task::describe(content, feature, &[]);
    details.context = project::context(content, &root, feature);
    Ok(details.into())
}

fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, Remark> {
    let root = json::parse(content)?;
    let features = features(&root)?;
    let feature = features[task::position(&features, id)?];
    Ok(update::apply(
        content,
        &features,
        feature,
        change,
        Dialect::Flag("passes"),
    ))
}
