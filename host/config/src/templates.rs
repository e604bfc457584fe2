//! The prompt templates that a workflow carries: the bundled ones and the user's.

use std::collections::BTreeMap;

use ralph_model::Interface;

use crate::files::{ReadError, read_text};
use crate::inventory::Inventory;
use crate::project::Project;

/// The text of each template, by its name.
pub(crate) type Templates = BTreeMap<String, String>;

/// Returns the name and the text of a template in `defaults/prompts`.
macro_rules! bundled {
    ($name:literal) => {{
        let text = include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/defaults/prompts/",
            $name
        ));
        ($name.to_owned(), text.to_owned())
    }};
}
pub(crate) use bundled;

/// Returns the bundled parts that any policy's templates can include, by name.
pub fn shared_templates() -> BTreeMap<String, String> {
    BTreeMap::from([
        bundled!("changes.jinja"),
        bundled!("checks.jinja"),
        bundled!("propose_commit.jinja"),
        bundled!("way_out.jinja"),
        bundled!("submit.jinja"),
        bundled!("task.jinja"),
    ])
}

/// Returns the shared templates with the user's over them. They are read before the run, since an
/// agent could change the files later.
pub(crate) fn read(project: &Project) -> Result<Templates, ReadError> {
    let mut templates = shared_templates();
    for path in project.template_files() {
        let Some(text) = read_text(&path)? else {
            continue;
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Other templates can include one in these directories by either name.
        for directory in ["partials", "shared"] {
            if path.parent().is_some_and(|it| it.ends_with(directory)) {
                templates.insert(format!("{directory}/{name}"), text.clone());
            }
        }
        templates.insert(name.into_owned(), text);
    }
    Ok(templates)
}

/// Whether the workflow or the plugin `policy` has the template `name`.
pub(crate) fn exists(all: &Templates, inventory: &dyn Inventory, policy: &str, name: &str) -> bool {
    let manifest = inventory.manifest(policy);
    all.contains_key(name) || manifest.is_some_and(|it| it.templates.contains_key(name))
}

/// Adds the template `name` from whichever policy has it, with its siblings, which it may extend.
/// Returns whether any policy has it.
pub(crate) fn import(all: &mut Templates, inventory: &dyn Inventory, name: &str) -> bool {
    let policies = inventory.plugins(Interface::Policy);
    let mut manifests = policies.iter().filter_map(|it| inventory.manifest(it));
    let Some(owner) = manifests.find(|it| it.templates.contains_key(name)) else {
        return false;
    };
    add_missing(all, owner.templates.clone());
    true
}

/// Adds those of `defaults` whose names `all` does not have yet.
pub(crate) fn add_missing(all: &mut Templates, defaults: impl Into<Templates>) {
    for (name, text) in defaults.into() {
        all.entry(name).or_insert(text);
    }
}
