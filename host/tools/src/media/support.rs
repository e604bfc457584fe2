//! Which media there are, and in which form a model takes them. The facts are in `media.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

/// The contents of `media.toml`.
pub(super) static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("media.toml")).expect("a test reads this file"));

/// The shape of `media.toml`, which explains each key.
#[derive(Deserialize)]
pub(super) struct Table {
    pub types: Vec<(String, String)>,
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
struct Provider {
    names: Vec<String>,
    image_models: Vec<String>,
    unsupported: Vec<String>,
}

/// The model that calls the tools, as far as that is known.
#[derive(Debug, Clone, Default)]
pub struct ModelInfo {
    /// The model's provider. With `None`, the client is trusted to take images inline.
    pub provider: Option<String>,
    /// The model's name, without its provider.
    pub model: Option<String>,
}

/// How a model takes one type of media.
#[derive(Debug, PartialEq)]
pub(super) enum Support {
    /// As data in the tool's result.
    Inline,
    /// As the URI of an MCP resource, which the client may fetch.
    Reference,
    Unsupported,
}

impl ModelInfo {
    /// Returns how the model takes media of this MIME type.
    pub(super) fn support(&self, mime: &str) -> Support {
        let kind = mime.split('/').next().unwrap_or_default();
        let Some(name) = &self.provider else {
            return match kind {
                "image" => Support::Inline,
                _ => Support::Reference,
            };
        };
        let Some(provider) = TABLE.providers.iter().find(|it| it.names.contains(name)) else {
            return Support::Reference;
        };
        // An agent's default model is taken to be a recent one.
        let model = self.model.as_deref().unwrap_or_default();
        let sees_images = |start: &String| model.is_empty() || model.starts_with(start);
        if provider.unsupported.iter().any(|it| it == kind) {
            Support::Unsupported
        } else if kind == "image" && provider.image_models.iter().any(sees_images) {
            Support::Inline
        } else {
            Support::Reference
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Support::{Inline, Reference, Unsupported};
    use super::*;

    #[test]
    fn each_provider_gets_what_it_takes() {
        for (provider, model, wanted) in [
            ("anthropic", "opus", [Inline, Reference, Unsupported]),
            ("openai", "gpt-4o-mini", [Inline, Unsupported, Unsupported]),
            ("codex", "", [Inline, Unsupported, Unsupported]),
            ("openai", "gpt-3.5", [Reference, Unsupported, Unsupported]),
            ("gemini", "pro", [Reference, Reference, Reference]),
            ("other", "", [Reference, Reference, Reference]),
        ] {
            let caller = ModelInfo {
                provider: Some(provider.into()),
                model: Some(model.into()),
            };
            let found = ["image/png", "application/pdf", "video/mp4"].map(|it| caller.support(it));
            assert_eq!(found, wanted, "{provider}");
        }
    }
}
