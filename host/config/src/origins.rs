//! Each setting in force, with where it came from.

use ralph_model::Diagnostic;
use serde::Serialize;
use serde_json::json;
use toml::{Table, Value};

use crate::document::{BUNDLED, Document, Key, key, within};
use crate::report::Report;
use crate::{Configuration, contracts, pipeline, trust};

#[derive(Debug, Serialize)]
pub struct Origin {
    /// `ralph-workflow`, `pipeline` or `artifacts`.
    pub subject: &'static str,
    pub key: String,
    pub value: serde_json::Value,
    /// A file, `(bundled)` or `(flag)`.
    pub source: String,
    pub line: Option<usize>,
    /// False for what a project asks for and has not been allowed.
    pub in_force: bool,
}

impl Configuration {
    pub fn origins(&mut self) -> Result<Vec<Origin>, Diagnostic> {
        let mut report = Report::default();
        let written = pipeline::read(&self.project, pipeline::Graph::Pipeline, &mut report)?;
        let contracts = contracts::read(&self.project, &mut report)?;
        let written = report.conclude_with(written, &mut self.warnings)?;
        let mut origins = self.own_origins();
        origins.extend(of("pipeline", &written.document, &written.document.table));
        origins.extend(of(
            "artifacts",
            &contracts.document,
            &contracts.document.table,
        ));
        Ok(origins)
    }

    fn own_origins(&self) -> Vec<Origin> {
        const SUBJECT: &str = "ralph-workflow";
        let (settings, flags, watchdog) = (&self.settings, &self.settings.flags, self.watchdog());
        let mut origins = of(SUBJECT, &settings.document, &settings.document.table);
        for layer in &settings.document.layers {
            // These add to the user's own, once they are trusted.
            let asked: Table = trust::KEYS
                .into_iter()
                .filter(|it| !layer.table.contains_key(*it))
                .filter_map(|it| layer.written(it))
                .collect();
            let alone = Document {
                layers: vec![layer.clone()],
                table: Table::new(),
            };
            let awaits = |key: &str| {
                !settings.is_trusted && settings.requests.iter().any(|it| it.key == key)
            };
            origins.extend(of(SUBJECT, &alone, &asked).into_iter().map(|it| Origin {
                in_force: !awaits(&it.key),
                ..it
            }));
        }
        let plain = |key: &str, value, source: &str| Origin {
            subject: SUBJECT,
            key: key.to_owned(),
            value,
            source: source.to_owned(),
            line: None,
            in_force: true,
        };
        let given = [
            ("general.developer_iters", json!(flags.cycles)),
            (
                "general.agent",
                json!(Some(&flags.agents).filter(|it| !it.is_empty())),
            ),
            ("sandbox.mode", json!(flags.sandbox)),
        ];
        for (key, value) in given.into_iter().filter(|(_, it)| !it.is_null()) {
            origins.retain(|it| it.key != key);
            origins.push(plain(key, value, "(flag)"));
        }
        let usual = [
            (
                "general.max_same_agent_retries",
                json!(crate::chains::USUAL_TRIES),
            ),
            ("general.max_retries", json!(crate::chains::USUAL_TRIES)),
            (
                "general.agent_idle_timeout_seconds",
                json!(watchdog.idle / 1000),
            ),
            (
                "general.agent_max_session_seconds",
                json!(watchdog.session_ceiling / 1000),
            ),
            ("sandbox.mode", json!(self.sandbox().mode)),
            ("keep_days", json!(self.keep_days())),
        ];
        let is_set = |origins: &[Origin], key: &str| {
            origins.iter().any(|it| {
                it.in_force
                    && (it.key == key
                        || (it.key == "general.idle_timeout" && key.contains("idle_timeout")))
            })
        };
        for (key, value) in usual {
            if !is_set(&origins, key) {
                origins.push(plain(key, value, BUNDLED));
            }
        }
        origins.sort_by(|one, other| one.key.cmp(&other.key));
        origins
    }
}

fn of(subject: &'static str, document: &Document, table: &Table) -> Vec<Origin> {
    let (mut origins, mut left) = (
        Vec::new(),
        table
            .iter()
            .rev()
            .map(|(name, it)| (key![name], it))
            .collect::<Vec<(Key, _)>>(),
    );
    while let Some((key, value)) = left.pop() {
        if let Value::Table(members) = value {
            left.extend(
                members
                    .iter()
                    .rev()
                    .map(|(name, it)| (within(&key, name), it)),
            );
            continue;
        }
        let spot = document.name_at(key.clone());
        let line = (spot.file != BUNDLED).then(|| spot.line());
        // A webhook's URL is a secret.
        let value = if key[0] == "notify" && value.to_string().contains("://") {
            json!("(hidden)")
        } else {
            json!(value)
        };
        origins.push(Origin {
            subject,
            key: key.join("."),
            value,
            source: spot.file.to_owned(),
            line,
            in_force: true,
        });
    }
    origins
}
