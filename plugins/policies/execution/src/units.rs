//! Reads a plan's work units, and checks that they can be worked on side by side.

use std::collections::BTreeSet;

use ralph_plugin_sdk::WorkUnit;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The directories that no unit may have.
const RESERVED: [&str; 3] = [".agent", ".git", ".worktrees"];
const ERRORS_SHOWN: usize = 20;

/// The limits on work units, from the `parallelization` of the phase that will carry the plan out.
#[derive(Deserialize, Serialize)]
pub(crate) struct Limits {
    max_work_units: usize,
    require_allowed_directories: bool,
}

/// Reads a plan's units, in either of its two forms. A plan with a single unit counts as having
/// none.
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
    /// Returns feedback for the planner, if its units cannot be worked on side by side.
    pub(crate) fn unmet(&self, plan: &Value) -> Option<String> {
        let units = of(plan);
        let count = units.len();
        let most = self.max_work_units;
        let mut errors = if count > most {
            vec![format!("there are {count}, and at most {most} are allowed")]
        } else {
            [errors_of_order(&units), self.errors_of_directories(&units)].concat()
        };
        errors.truncate(ERRORS_SHOWN);
        (!errors.is_empty()).then(|| {
            format!(
                "The plan's `work_units` cannot be worked on side by side:\n- {}\n\n\
                 Correct them, or leave them out.",
                errors.join("\n- ")
            )
        })
    }

    /// Lists the units' directories that are not allowed, or that overlap.
    fn errors_of_directories(&self, units: &[WorkUnit]) -> Vec<String> {
        let mut errors = Vec::new();
        let mut claims = Vec::new();
        for WorkUnit { id, folders, .. } in units {
            if folders.is_empty() && self.require_allowed_directories {
                errors.push(format!("`{id}` has no `allowed_directories`"));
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
                    errors.push(format!(
                        "`{id}` cannot have `{folder}`: name a folder of the project's own, \
                         such as `src/api`"
                    ));
                } else if folder.contains(['*', '?']) || is_like_a_file(folder) {
                    errors.push(format!(
                        "`{id}` cannot have `{folder}`: name a whole folder, not a file or a \
                         pattern, and end it with `/` if its name has a dot"
                    ));
                } else {
                    claims.push((parts, id));
                }
            }
        }
        // Once sorted, each directory is followed at once by those inside it.
        claims.sort();
        let mut outer: Option<&(Vec<&str>, &String)> = None;
        for claim in &claims {
            match outer.filter(|it| claim.0.starts_with(&it.0)) {
                Some((_, other)) if *other != claim.1 => errors.push(format!(
                    "`{other}` and `{}` both have `{}`",
                    claim.1,
                    claim.0.join("/")
                )),
                Some(_) => {}
                None => outer = Some(claim),
            }
        }
        errors
    }
}

fn is_like_a_file(folder: &str) -> bool {
    !folder.ends_with('/') && std::path::Path::new(folder).extension().is_some()
}

/// Lists the units' invalid ids, unknown dependencies and cycles.
fn errors_of_order(units: &[WorkUnit]) -> Vec<String> {
    let mut errors = Vec::new();
    let mut ids = BTreeSet::new();
    for WorkUnit { id, .. } in units {
        if !(1..=64).contains(&id.len())
            || !id
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
        {
            errors.push(format!(
                "`{id}` is no `unit_id`: use up to 64 letters, digits, `_` and `-`"
            ));
        } else if !ids.insert(id.as_str()) {
            errors.push(format!("two have the `unit_id` `{id}`"));
        }
    }
    for WorkUnit { id, needs, .. } in units {
        errors.extend(
            needs
                .iter()
                .filter(|it| !ids.contains(it.as_str()))
                .map(|it| format!("`{id}` depends on `{it}`, which is no unit")),
        );
    }
    // Take out each unit that waits for none of the rest. Any that remain are behind a cycle.
    while let Some(ready) = units.iter().find(|unit| {
        ids.contains(unit.id.as_str()) && unit.needs.iter().all(|need| !ids.contains(need.as_str()))
    }) {
        ids.remove(ready.id.as_str());
    }
    if !ids.is_empty() {
        errors.push(format!(
            "`{}` can never start, since their `dependencies` go in a circle",
            Vec::from_iter(ids).join("`, `")
        ));
    }
    errors
}
