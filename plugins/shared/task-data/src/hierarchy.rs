//! Derives dependencies from parents and children, and deferrals from dependencies.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use ralph_plugin_sdk::{Status, Story};

use crate::Reading;

/// The most levels of parents that are followed, which also ends a circle of them.
const DEPTH_LIMIT: usize = 16;

/// Makes each parent wait for its children, and each child for what its parents wait for.
/// `parents` has the id of each story's parent.
pub fn link(stories: &mut [Story], parents: &[Option<&str>]) {
    let ids = Vec::from_iter(stories.iter().map(|story| story.id.clone()));
    let positions: HashMap<&str, usize> = ids.iter().map(String::as_str).zip(0..).collect();
    let parent = |child: &usize| {
        positions
            .get(parents[*child]?)
            .copied()
            .filter(|it| it != child)
    };
    let ancestors = |child: usize| successors(parent(&child), parent).take(DEPTH_LIMIT);
    // A parent may name its own descendants, and they must not then wait for each other.
    let outside = |(index, story): (usize, &Story)| {
        let is_inside = |id: &str| {
            positions
                .get(id)
                .is_some_and(|&other| ancestors(other).any(|it| it == index))
        };
        Vec::from_iter(story.depends_on.iter().filter(|id| !is_inside(id)).cloned())
    };
    let handed_down = Vec::from_iter(stories.iter().enumerate().map(outside));
    for child in 0..stories.len() {
        // A child that is told to wait for its parent comes after it.
        if let Some(parent) = parent(&child)
            && !handed_down[child].contains(&ids[parent])
        {
            stories[parent].depends_on.push(ids[child].clone());
        }
        let inherited = ancestors(child).flat_map(|ancestor| &handed_down[ancestor]);
        stories[child].depends_on.extend(inherited.cloned());
    }
    for story in stories {
        let mut seen = HashSet::new();
        story.depends_on.retain(|id| seen.insert(id.clone()));
    }
}

/// Skips the unfinished stories that wait, however indirectly, for one that is deferred. The host
/// counts a dependency on a skipped story as met, which is right only if it will never be built.
pub fn defer_dependents(reading: &mut Reading) {
    let stories = &reading.backlog.stories;
    let placements = &mut reading.placements;
    let is_deferred = |index: &usize| {
        let reason = placements[*index].skipped.as_deref().unwrap_or_default();
        reason.starts_with("deferred") || reason == "postponed"
    };
    let mut pending = Vec::from_iter((0..stories.len()).filter(is_deferred));
    let mut dependents: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, story) in stories.iter().enumerate() {
        for id in &story.depends_on {
            dependents.entry(id).or_default().push(index);
        }
    }
    while let Some(deferred) = pending.pop() {
        let id = stories[deferred].id.as_str();
        for index in dependents.remove(id).unwrap_or_default() {
            if stories[index].status != Status::Done && placements[index].skipped.is_none() {
                placements[index].skipped = Some(format!("deferred with `{id}`, which it needs"));
                pending.push(index);
            }
        }
    }
}
