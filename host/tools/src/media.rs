//! Images, documents, sound and video: inline where the model takes that, and else by reference.

use std::collections::VecDeque;
use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::reply::Answer;
use crate::{Reply, Toolbox, lock};

pub(crate) const SCHEME: &str = "ralph://media/";
/// Of a file that is read through its reference.
const LARGEST: u64 = 32 << 20;
/// Of what other servers have sent. The oldest goes first.
const MOST_KEPT: usize = 64 << 20;
const MOST_REFERENCES: usize = 1000;
const OPENAI_VISION: [&str; 6] = ["gpt-4o", "gpt-4-turbo", "gpt-4.1", "gpt-5", "o1", "o3"];

#[rustfmt::skip]
const TYPES: [(&str, &str); 21] = [
    ("png", "image/png"), ("jpg", "image/jpeg"), ("jpeg", "image/jpeg"), ("gif", "image/gif"), ("webp", "image/webp"),
    ("pdf", "application/pdf"), ("odt", "application/vnd.oasis.opendocument.text"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ("mp3", "audio/mpeg"), ("wav", "audio/wav"), ("ogg", "audio/ogg"), ("flac", "audio/flac"), ("m4a", "audio/mp4"), ("aac", "audio/aac"),
    ("mp4", "video/mp4"), ("mov", "video/quicktime"), ("webm", "video/webm"), ("mkv", "video/x-matroska"), ("avi", "video/x-msvideo"),
];

/// The model that the tools serve, as far as that is known.
#[derive(Debug, Clone, Default)]
pub struct Viewer {
    pub provider: Option<String>,
    pub model: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Delivery {
    Inline,
    Reference,
    Unsupported,
}

impl Viewer {
    fn delivery(&self, mime: &str) -> Delivery {
        let (kind, model) = (
            mime.split('/').next().unwrap_or_default(),
            self.model.as_deref().unwrap_or_default(),
        );
        match (self.provider.as_deref(), kind) {
            (None | Some("anthropic" | "claude"), "image") => Delivery::Inline,
            (Some("anthropic" | "claude"), "audio" | "video") => Delivery::Unsupported,
            (Some("openai" | "codex"), "image")
                if model.is_empty() || OPENAI_VISION.iter().any(|it| model.starts_with(it)) =>
            {
                Delivery::Inline
            }
            (Some("openai" | "codex"), "application" | "audio" | "video") => Delivery::Unsupported,
            _ => Delivery::Reference,
        }
    }
}

/// What the references stand for.
#[derive(Default)]
pub(crate) struct References {
    items: VecDeque<Item>,
    count: u64,
}

#[derive(Clone)]
struct Item {
    uri: String,
    name: String,
    mime: String,
    /// In base 64. Without it, `name` is a path.
    data: Option<String>,
}

impl Toolbox {
    pub(crate) fn read_image(&self, arguments: &Arguments) -> Answer {
        match type_of(arguments.text("path")?).is_some_and(|it| it.starts_with("image/")) {
            true => self.read_media(arguments),
            false => Err("That is not named as a PNG, JPEG, GIF or WebP image.".into()),
        }
    }

    pub(crate) fn read_media(&self, arguments: &Arguments) -> Answer {
        let path = arguments.text("path")?;
        let mime = type_of(path).ok_or_else(|| {
            format!(
                "The known endings are {}.",
                ralph_model::text::list(TYPES.map(|it| it.0))
            )
        })?;
        let size = self.locate(path)?.open()?.metadata()?.len();
        match self.viewer.delivery(mime) {
            Delivery::Unsupported => {
                Err(format!("This model's provider does not take `{mime}`.").into())
            }
            Delivery::Inline if size <= self.services.settings.media.max_inline_bytes => {
                let bytes = self.media_bytes(path)?;
                // A provider refuses the whole conversation for an image that is not what it is said to be.
                let mime = image_type(&bytes)
                    .ok_or("That file is no PNG, JPEG, GIF or WebP image, whatever its name.")?;
                Ok(Reply::of(
                    json!({"type": "image", "mimeType": mime, "data": BASE64_STANDARD.encode(bytes)}),
                ))
            }
            Delivery::Inline | Delivery::Reference => Ok(self.reference(path, mime, None).into()),
        }
    }

    /// Turns what is not text in another server's reply into references, but for an image that the
    /// model is known to take.
    pub(crate) fn with_references(&self, mut reply: Reply) -> Reply {
        for block in &mut reply.blocks {
            let part = block.get("resource").unwrap_or(block);
            let (mime, uri) = (
                part["mimeType"]
                    .as_str()
                    .unwrap_or("application/octet-stream"),
                part["uri"].as_str(),
            );
            let data = part["data"].as_str().or(part["blob"].as_str());
            let fits = data.is_some_and(|it| {
                it.len() as u64 / 4 * 3 <= self.services.settings.media.max_inline_bytes
            });
            let is_shown = block["type"] == "image"
                && fits
                && self.viewer.provider.is_some()
                && self.viewer.delivery(mime) == Delivery::Inline;
            let text = match (data, part["text"].as_str()) {
                _ if is_shown || block["type"] == "text" => continue,
                (Some(data), _) => self.reference(uri.unwrap_or(mime), mime, Some(data.to_owned())).to_string(),
                (None, Some(text)) => text.to_owned(),
                (None, None) => json!({"type": "resource_reference", "uri": uri, "mimeType": mime, "title": part["name"]}).to_string(),
            };
            *block = json!({"type": "text", "text": text});
        }
        reply
    }

    pub(crate) fn resources(&self) -> Vec<Value> {
        lock(&self.state.media)
            .items
            .iter()
            .map(|it| json!({"uri": it.uri, "name": it.name, "mimeType": it.mime}))
            .collect()
    }

    pub(crate) fn resource(&self, uri: &str) -> Answer<Value> {
        let item = lock(&self.state.media)
            .items
            .iter()
            .find(|it| it.uri == uri)
            .cloned()
            .ok_or("There is no such resource.")?;
        let blob = item.data.map_or_else(
            || {
                self.media_bytes(&item.name)
                    .map(|it| BASE64_STANDARD.encode(it))
            },
            Ok,
        )?;
        Ok(json!({"uri": uri, "mimeType": item.mime, "blob": blob}))
    }

    fn reference(&self, name: &str, mime: &str, data: Option<String>) -> Value {
        let mut references = lock(&self.state.media);
        references.count += 1;
        let uri = format!("{SCHEME}{}", references.count);
        references.items.push_back(Item {
            uri: uri.clone(),
            name: name.to_owned(),
            mime: mime.to_owned(),
            data,
        });
        while references.items.len() > MOST_REFERENCES
            || references
                .items
                .iter()
                .flat_map(|it| &it.data)
                .map(String::len)
                .sum::<usize>()
                > MOST_KEPT
        {
            references.items.pop_front();
        }
        json!({"type": "resource_reference", "uri": uri, "mimeType": mime, "title": name})
    }

    fn media_bytes(&self, path: &str) -> Answer<Vec<u8>> {
        let (file, mut bytes) = (self.locate(path)?.open()?, Vec::new());
        if file.metadata()?.len() > LARGEST {
            return Err(format!("That file is over the limit of {} MiB.", LARGEST >> 20).into());
        }
        Ok(file.take(LARGEST).read_to_end(&mut bytes).map(|_| bytes)?)
    }
}

fn type_of(path: &str) -> Option<&'static str> {
    let ending = Path::new(path).extension()?;
    TYPES
        .iter()
        .find(|it| ending.eq_ignore_ascii_case(it.0))
        .map(|it| it.1)
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        _ => (bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP"))
            .then_some("image/webp"),
    }
}

#[cfg(test)]
mod tests {
    use super::Delivery::*;
    use super::*;

    #[test]
    fn each_provider_gets_what_it_takes() {
        for (provider, model, wanted) in [
            ("anthropic", "opus", [Inline, Reference, Unsupported]),
            ("openai", "gpt-4o-mini", [Inline, Unsupported, Unsupported]),
            ("openai", "gpt-3.5", [Reference, Unsupported, Unsupported]),
            ("gemini", "pro", [Reference, Reference, Reference]),
            ("other", "", [Reference, Reference, Reference]),
        ] {
            let viewer = Viewer {
                provider: Some(provider.into()),
                model: Some(model.into()),
            };
            assert_eq!(
                ["image/png", "application/pdf", "video/mp4"].map(|it| viewer.delivery(it)),
                wanted,
                "{provider}"
            );
        }
    }
}
