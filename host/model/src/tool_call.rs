//! Sums up an agent's call of a tool, for transcripts and logs.

use serde_json::Value;

use crate::text::headline;

/// The fields of a tool's input that say most about the call, best first.
const TELLING_FIELDS: &str = "command file_path pattern path query url description";

/// Returns the tool's name and the most telling field of its JSON `input`, each cut to one line.
pub fn summarize_tool_call(name: &str, input: &str) -> (String, String) {
    let input: Value = serde_json::from_str(input).unwrap_or_default();
    let mut fields = TELLING_FIELDS.split(' ');
    let detail = fields.find_map(|field| input[field].as_str());
    (
        headline(name, 60),
        headline(detail.unwrap_or_default(), 400),
    )
}
