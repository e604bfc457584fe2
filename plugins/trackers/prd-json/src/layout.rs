//! Finds a PRD's stories, in one list or nested in phases or epics.

use ralph_task_data::project::{self, GROUP_LISTS, OTHER_LISTS, STORY_LISTS};
use ralph_task_data::{DEPENDENCIES, Entry, Node, Remark, is_one_of, progress, task, words};

/// A PRD's stories, in the file's order.
#[derive(Default)]
pub(crate) struct Layout<'a> {
    /// The key of the outermost list, which is empty for a top-level array.
    pub key: &'a str,
    pub tasks: Vec<&'a Node>,
    /// Where each of the tasks stands.
    pub places: Vec<Place<'a>>,
}

/// Where a story stands among the phases or epics.
#[derive(Clone, Default)]
pub(crate) struct Place<'a> {
    /// The groups that hold the story, outermost first.
    pub groups: Vec<&'a Node>,
    pub stage: Option<u32>,
}

impl<'a> Layout<'a> {
    /// Returns `None` if nothing in the file looks like a list of stories.
    pub(crate) fn of(root: &'a Node) -> Result<Option<Self>, Remark> {
        let top = root.as_list().map(|list| ("", list));
        let Some((key, list)) = top.or_else(|| list_in(root)) else {
            return unread_list(root).map_or(Ok(None), Err);
        };
        let mut layout = Self {
            key,
            ..Self::default()
        };
        layout.collect(key, list, &Place::default())?;
        Ok(Some(layout))
    }

    fn collect(&mut self, key: &str, list: &'a [Node], outer: &Place<'a>) -> Result<(), Remark> {
        let has_groups = list.iter().any(|node| children(key, node).is_some());
        let is_ordered = has_groups && is_ordered(key, list)?;
        for node in list {
            let mut place = outer.clone();
            if is_ordered {
                // Any number above those so far will do.
                place.stage = u32::try_from(self.tasks.len()).ok();
            }
            if let Some((key, list)) = children(key, node) {
                place.groups.push(node);
                self.collect(key, list, &place)?;
                continue;
            }
            let finished = place.groups.iter().find(|group| progress::is_done(group));
            if let Some(group) = finished.filter(|_| !progress::is_stated(node)) {
                let text = "this group is done, but a story in it has no status; give each one";
                return Err(Remark::at(group, text));
            }
            if has_groups && is_one_of(key, &GROUP_LISTS) && !progress::is_stated(node) {
                let text = format!(
                    "this entry of `{key}` has no stories; list them under `stories`, even if \
                     there are none yet"
                );
                return Err(Remark::at(node, text));
            }
            self.tasks.push(node);
            self.places.push(place);
        }
        Ok(())
    }
}

/// Finds the list of stories or groups in a map, and its key.
fn list_in(map: &Node) -> Option<(&str, &[Node])> {
    let under = |key: &&str| {
        let entry = map.entry(key)?;
        Some((entry.key.as_str(), entry.node.as_list()?))
    };
    let mut others = GROUP_LISTS.iter().chain(&OTHER_LISTS).filter_map(under);
    let is_work = |(key, list): &(&str, &[Node])| {
        let is_task = |node: &Node| task::is_named(node) && progress::is_stated(node);
        let is_described = |node: &Node| *key == "features" && node.get("description").is_some();
        list.iter().any(|node| is_task(node) || is_described(node))
    };
    let has_groups = |(_, list): &(&str, &[Node])| list.iter().any(|node| list_in(node).is_some());
    let nested = || others.clone().find(has_groups);
    let found = STORY_LISTS.iter().find_map(under).or_else(nested);
    // An outline of phases may stand beside the list of work.
    found
        .or_else(|| {
            others
                .clone()
                .filter(|(key, _)| !is_one_of(key, &GROUP_LISTS))
                .find(is_work)
        })
        .or_else(|| others.find(is_work))
}

/// Returns the list in an entry of the list `key`, if that entry is a group and not a story.
fn children<'a>(key: &str, node: &'a Node) -> Option<(&'a str, &'a [Node])> {
    if is_one_of(key, &STORY_LISTS) {
        return None;
    }
    let (inner, list) = list_in(node)?;
    // The `tasks` of a story are its steps, unless only they have statuses.
    let is_group = is_one_of(key, &GROUP_LISTS)
        || is_one_of(inner, &["stories", "userStories"])
        || (!progress::is_stated(node) && list.iter().any(progress::is_stated));
    // A phase with a status of its own and steps in words is one story.
    let is_story = progress::is_stated(node) && list.iter().any(|step| !step.is_map());
    (is_group && !is_story).then_some((inner, list))
}

/// Whether each of these groups waits for those before it, as phases do, and epics if any says so.
fn is_ordered(key: &str, groups: &[Node]) -> Result<bool, Remark> {
    let mut is_ordered = is_one_of(key, &["phases", "milestones", "sprints"]);
    let mut earlier = std::collections::HashSet::new();
    for (index, group) in groups.iter().enumerate() {
        is_ordered |= group.get("phase").is_some();
        let is_group = children(key, group).is_some();
        for dependency in group
            .items_at(&DEPENDENCIES)
            .into_iter()
            .filter(|_| is_group)
        {
            if !dependency.text().is_some_and(|name| earlier.contains(name)) {
                let text = "a group can depend only on an earlier one; name that by its `id`, \
                            and put it first";
                return Err(Remark::at(dependency, text));
            }
            is_ordered = true;
        }
        let names = ["name", "title", "phase"]
            .iter()
            .filter_map(|key| group.text_at(&[key]));
        earlier.extend(names.map(str::to_owned).chain([task::id(index, group)]));
    }
    Ok(is_ordered)
}

/// Names what looks like a list of tasks, in a file that has none under a known key.
fn unread_list(root: &Node) -> Option<Remark> {
    let is_work = |node: &&Node| progress::word(node).is_none_or(words::is_known);
    let lists = project::other_lists(root, &[]).into_iter();
    let mut lists = lists
        .filter(|(_, tasks)| tasks.iter().all(is_work))
        .map(|(entry, _)| entry);
    let by_id = |entry: &&Entry| {
        is_one_of(&entry.key, &STORY_LISTS)
            && entry.node.items().iter().any(|it| progress::is_stated(it))
    };
    let entry = root.entries().iter().find(by_id).or_else(|| lists.next())?;
    let text = format!(
        "`{:.40}` looks like a list of tasks, and is not understood; make it an array under \
         `stories`, at the top of the file",
        entry.key
    );
    Some(Remark::new(entry.key_span.start, text))
}
