//! The tools that read media files, and the handling of media from the user's servers.

use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ralph_model::text;
use ralph_util::lock;
use serde_json::{Value, json};

use super::support::{Support, TABLE};
use crate::arguments::Arguments;
use crate::files::paths::ConfinedPath;
use crate::reply::{Reply, ToolResult};
use crate::toolbox::Toolbox;

/// The most bytes of a media file that is read.
const FILE_LIMIT: u64 = 32 << 20;

/// `read_image`: does what `read_media` does, for images only.
pub(crate) fn read_image(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    match type_by_name(arguments.text("path")?) {
        Some(mime) if mime.starts_with("image/") => read_media(toolbox, arguments),
        _ => Err("That is not named as a PNG, JPEG, GIF or WebP image.".into()),
    }
}

/// `read_media`: returns an image inline if the model takes that, and otherwise a reference.
pub(crate) fn read_media(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let path = arguments.text("path")?;
    let Some(mime) = type_by_name(path) else {
        let endings = text::list(TABLE.types.iter().map(|(ending, _)| ending));
        return Err(format!("The known endings are {endings}.").into());
    };
    let file = ConfinedPath::to_read(toolbox, path)?.open()?;
    let fits = file.metadata()?.len() <= toolbox.services.settings.media.max_inline_bytes;
    match toolbox.model_info.support(mime) {
        Support::Unsupported => {
            Err(format!("This model's provider does not take `{mime}`.").into())
        }
        Support::Inline if fits => {
            let bytes = read_file(toolbox, path)?;
            // A provider refuses the whole conversation for an image with the wrong type.
            let mime = image_type(&bytes)
                .ok_or("That file is no PNG, JPEG, GIF or WebP image, whatever its name.")?;
            let data = BASE64_STANDARD.encode(bytes);
            let block = json!({"type": "image", "mimeType": mime, "data": data});
            Ok(Reply::of(block))
        }
        _ => Ok(lock(&toolbox.state.media).add(path, mime, None).into()),
    }
}

/// Returns the content of a resource, as MCP's `resources/read` has it.
pub(crate) fn read_resource(toolbox: &Toolbox, uri: &str) -> ToolResult<Value> {
    let resource = lock(&toolbox.state.media).find(uri);
    let resource = resource.ok_or("There is no such resource.")?;
    let blob = match resource.data {
        Some(data) => data,
        None => BASE64_STANDARD.encode(read_file(toolbox, &resource.name)?),
    };
    Ok(json!({"uri": uri, "mimeType": resource.mime, "blob": blob}))
}

/// Turns each block in the reply of one of the user's servers into text, with references in place
/// of media. Only an image that the model is known to take stays as it is.
pub(crate) fn replace_with_references(toolbox: &Toolbox, mut reply: Reply) -> Reply {
    let inline_limit = toolbox.services.settings.media.max_inline_bytes;
    let caller = &toolbox.model_info;
    for block in &mut reply.blocks {
        let part = block.get("resource").unwrap_or(block);
        let mime = part["mimeType"].as_str();
        let mime = mime.unwrap_or("application/octet-stream");
        let uri = part["uri"].as_str();
        let data = part["data"].as_str().or(part["blob"].as_str());
        let fits = data.is_some_and(|base64| base64.len() as u64 / 4 * 3 <= inline_limit);
        let is_taken = caller.provider.is_some() && caller.support(mime) == Support::Inline;
        if block["type"] == "text" || (block["type"] == "image" && fits && is_taken) {
            continue;
        }
        let text = if let Some(data) = data {
            let mut references = lock(&toolbox.state.media);
            let reference = references.add(uri.unwrap_or(mime), mime, Some(data.to_owned()));
            reference.to_string()
        } else if let Some(text) = part["text"].as_str() {
            text.to_owned()
        } else {
            let title = &part["name"];
            json!({"type": "resource_reference", "uri": uri, "mimeType": mime, "title": title})
                .to_string()
        };
        *block = json!({"type": "text", "text": text});
    }
    reply
}

fn read_file(toolbox: &Toolbox, path: &str) -> ToolResult<Vec<u8>> {
    let file = ConfinedPath::to_read(toolbox, path)?.open()?;
    if file.metadata()?.len() > FILE_LIMIT {
        return Err(format!("That file is over the limit of {} MiB.", FILE_LIMIT >> 20).into());
    }
    let mut bytes = Vec::new();
    file.take(FILE_LIMIT).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns a file's MIME type, as the ending of its name gives it.
fn type_by_name(path: &str) -> Option<&'static str> {
    let ending = Path::new(path).extension()?;
    let mut types = TABLE.types.iter();
    let (_, mime) = types.find(|(known, _)| ending.eq_ignore_ascii_case(known))?;
    Some(mime)
}

/// Returns an image's MIME type, as its first bytes give it.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, rest @ ..] if rest.starts_with(b"WEBP") => {
            Some("image/webp")
        }
        _ => None,
    }
}
