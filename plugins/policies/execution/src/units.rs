//! Whether a plan's work units can be worked on side by side.

use std::collections::BTreeSet;

use ralph_plugin_sdk::WorkUnit;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const RESERVED: [&str; 3] = [".agent", ".git", ".worktrees"];
const FAULTS_SHOWN: usize = 20;

/// From the `parallelization` of the phase that will carry the plan out.
#[derive(Deserialize, Serialize)]
pub(crate) struct Limits {
    max_work_units: usize,
    require_allowed_directories: bool,
}

/// None, unless it has several.
pub(crate) fn of(plan: &Value) -> Vec<WorkUnit> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let texts = |list: &Value| list.as_array().into_iter().flatten().map(text).collect();
    let unit = |it: &Value| WorkUnit {
        id: text(&it["unit_id"]),
        description: text(&it["description"]),
        folders: texts(&it["allowed_directories"]),
        needs: texts(&it["dependencies"]),
    };
    let of_parallel_plan = |it: &Value| WorkUnit {
        id: text(&it["id"]),
        description: text(&it["description"]),
        folders: texts(&it["edit_area"]["directories"]),
        needs: texts(&it["depends_on"]),
    };
    let several = |key: &str| plan[key].as_array().filter(|it| it.len() > 1);
    let units = several("work_units").map(|it| it.iter().map(unit).collect());
    units
        .or_else(|| several("parallel_plan").map(|it| it.iter().map(of_parallel_plan).collect()))
        .unwrap_or_default()
}

impl Limits {
    /// `None` if they can, or if there are not several.
    pub(crate) fn unmet(&self, plan: &Value) -> Option<String> {
        let units = of(plan);
        let mut faults = match units.len() > self.max_work_units {
            true => vec![format!(
                "there are {}, and at most {} are allowed",
                units.len(),
                self.max_work_units
            )],
            false => [faults_of_order(&units), self.faults_of_folders(&units)].concat(),
        };
        faults.truncate(FAULTS_SHOWN);
        (!faults.is_empty()).then(|| format!("The plan's `work_units` cannot be worked on side by side:\n- {}\n\nCorrect them, or leave them out.", faults.join("\n- ")))
    }

    fn faults_of_folders(&self, units: &[WorkUnit]) -> Vec<String> {
        let (mut faults, mut claims) = (Vec::new(), Vec::new());
        for WorkUnit { id, folders, .. } in units {
            if folders.is_empty() && self.require_allowed_directories {
                faults.push(format!("`{id}` has no `allowed_directories`"));
            }
            for folder in folders {
                let parts = Vec::from_iter(folder.split('/').filter(|it| !["", "."].contains(it)));
                let is_reserved = parts
                    .first()
                    .is_none_or(|first| RESERVED.iter().any(|it| it.eq_ignore_ascii_case(first)));
                if is_reserved
                    || folder.starts_with('/')
                    || folder.contains('\\')
                    || parts.contains(&"..")
                {
                    faults.push(format!("`{id}` cannot have `{folder}`: name a folder of the project's own, such as `src/api`"));
                } else if folder.contains(['*', '?']) || is_like_a_file(folder) {
                    faults.push(format!("`{id}` cannot have `{folder}`: name a whole folder, not a file or a pattern, and end it with `/` if its name has a dot"));
                } else {
                    claims.push((parts, id));
                }
            }
        }
        // Sorted, each folder is followed at once by those inside it.
        claims.sort();
        let mut outer: Option<&(Vec<&str>, &String)> = None;
        for claim in &claims {
            match outer.filter(|it| claim.0.starts_with(&it.0)) {
                Some((_, other)) if *other != claim.1 => faults.push(format!(
                    "`{other}` and `{}` both have `{}`",
                    claim.1,
                    claim.0.join("/")
                )),
                Some(_) => {}
                None => outer = Some(claim),
            }
        }
        faults
    }
}

fn is_like_a_file(folder: &str) -> bool {
    !folder.ends_with('/') && std::path::Path::new(folder).extension().is_some()
}

fn faults_of_order(units: &[WorkUnit]) -> Vec<String> {
    let (mut faults, mut ids) = (Vec::new(), BTreeSet::new());
    for WorkUnit { id, .. } in units {
        if !(1..=64).contains(&id.len())
            || !id
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
        {
            faults.push(format!(
                "`{id}` is no `unit_id`: use up to 64 letters, digits, `_` and `-`"
            ));
        } else if !ids.insert(id.as_str()) {
            faults.push(format!("two have the `unit_id` `{id}`"));
        }
    }
    for WorkUnit { id, needs, .. } in units {
        faults.extend(
            needs
                .iter()
                .filter(|it| !ids.contains(it.as_str()))
                .map(|it| format!("`{id}` depends on `{it}`, which is no unit")),
        );
    }
    while let Some(ready) = units.iter().find(|it| {
        ids.contains(it.id.as_str()) && it.needs.iter().all(|it| !ids.contains(it.as_str()))
    }) {
        ids.remove(ready.id.as_str());
    }
    if !ids.is_empty() {
        faults.push(format!(
            "`{}` can never start, since their `dependencies` go in a circle",
            Vec::from_iter(ids).join("`, `")
        ));
    }
    faults
}
