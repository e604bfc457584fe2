//! The media that tool results have referred to, which clients fetch as MCP resources.

use std::collections::VecDeque;

use serde_json::{Value, json};

/// The start of every resource's URI. A number follows it.
pub(crate) const URI_PREFIX: &str = "ralph://media/";
/// The most bytes that are kept of what the user's servers have sent.
const MAX_BYTES: usize = 64 << 20;
const MAX_REFERENCES: usize = 1000;

/// The latest resources, oldest first. The oldest is dropped when a limit is reached.
#[derive(Default)]
pub(crate) struct References {
    resources: VecDeque<Resource>,
    /// How many there have ever been.
    count: u64,
}

/// What one reference stands for.
#[derive(Clone)]
pub(super) struct Resource {
    uri: String,
    pub name: String,
    pub mime: String,
    /// The content, in base 64. With `None`, `name` is the path of a file that has it.
    pub data: Option<String>,
}

impl References {
    /// Adds a resource, and returns the reference to give the model.
    pub(super) fn add(&mut self, name: &str, mime: &str, data: Option<String>) -> Value {
        self.count += 1;
        let uri = format!("{URI_PREFIX}{}", self.count);
        self.resources.push_back(Resource {
            uri: uri.clone(),
            name: name.to_owned(),
            mime: mime.to_owned(),
            data,
        });
        while self.resources.len() > MAX_REFERENCES || self.bytes() > MAX_BYTES {
            self.resources.pop_front();
        }
        json!({"type": "resource_reference", "uri": uri, "mimeType": mime, "title": name})
    }

    /// Returns the resource with this URI, if it is still kept.
    pub(super) fn find(&self, uri: &str) -> Option<Resource> {
        self.resources.iter().find(|it| it.uri == uri).cloned()
    }

    /// Returns the resources, as MCP lists them.
    pub(crate) fn list(&self) -> Value {
        let describe = |it: &Resource| json!({"uri": it.uri, "name": it.name, "mimeType": it.mime});
        self.resources.iter().map(describe).collect()
    }

    fn bytes(&self) -> usize {
        let contents = self.resources.iter().flat_map(|it| &it.data);
        contents.map(String::len).sum()
    }
}
