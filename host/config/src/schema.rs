//! The JSON Schemas of the TOML files, made from the types that read them.

use serde_json::Value;

use crate::document::schema;
use crate::{contracts, pipeline, settings};

/// Returns each file's schema, with the file's name less `.toml`.
pub fn schemas() -> [(&'static str, Value); 5] {
    [
        ("ralph-workflow", schema::of::<settings::Settings>()),
        ("pipeline", schema::of::<pipeline::Pipeline>()),
        ("artifacts", schema::of::<contracts::File>()),
        ("agents", schema::of::<settings::AgentsFile>()),
        ("mcp", schema::of::<ralph_model::ToolSettings>()),
    ]
}
