//! Fills Jinja templates, for prompts and for handoffs (the Markdown copies of artifacts).
//!
//! A template can come from a plugin or a cloned repository, so its work and output are bounded.

use std::collections::BTreeSet;
use std::io;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use ralph_model::{Contract, Workflow};
use serde_json::{Value, json};

/// The most instructions that filling one template may take.
const FUEL: u64 = 5_000_000;
/// The most bytes that one template may produce.
const OUTPUT_LIMIT: usize = 48 << 20;

/// A template is missing or broken, or went over a limit.
#[derive(Debug, thiserror::Error)]
#[error("failed to fill the template `{name}`")]
pub struct RenderError {
    name: String,
    source: minijinja::Error,
}

/// Renders an artifact as Markdown, with its contract's template.
pub fn handoff(contract: &Contract, content: &Value) -> String {
    let source = contract.handoff_template.clone();
    let variables = json!({ "artifact": content, "type": contract.kind });
    let rendered = render(move |_| Some(source.clone()), &contract.kind, &variables);
    // An optional field of an odd shape must not cost the run its artifact.
    rendered.unwrap_or_else(|error| {
        tracing::debug!(%error, "the handoff falls back to JSON");
        format!("```json\n{content:#}\n```")
    })
}

/// Returns a warning for each of the workflow's templates that has a syntax error.
pub fn template_warnings(workflow: &Workflow) -> Vec<String> {
    let environment = Environment::new();
    let warning = |(name, text): (&String, &String)| {
        let error = environment.template_from_named_str(name, text).err()?;
        Some(format!(
            "a phase that uses the template `{name}` will fail: {error}"
        ))
    };
    workflow.templates.iter().filter_map(warning).collect()
}

/// Returns the variables that a template uses and that `variables` does not define.
pub fn unknown_variables(source: &str, variables: &Value) -> BTreeSet<String> {
    let environment = Environment::new();
    let Ok(template) = environment.template_from_str(source) else {
        return BTreeSet::new();
    };
    let mut used = template.undeclared_variables(false);
    used.retain(|name| {
        variables.get(name).is_none()
            && !["super", "self", "loop"].contains(&name.as_str())
            && environment.globals().all(|(global, _)| global != name)
    });
    used.into_iter().collect()
}

/// Fills the template `name`. `find` returns its source, and that of any template it includes.
pub fn render(
    find: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    name: &str,
    variables: &Value,
) -> Result<String, RenderError> {
    let failed = |source| RenderError {
        name: name.to_owned(),
        source,
    };
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build();
    let mut environment = Environment::new();
    environment.set_syntax(syntax.map_err(failed)?);
    environment.set_fuel(Some(FUEL));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_loader(move |name| Ok(find(name)));
    let mut output = BoundedOutput(Vec::new());
    let template = environment.get_template(name).map_err(failed)?;
    template
        .render_captured_to(Serde(variables), &mut output)
        .map_err(failed)?;
    Ok(String::from_utf8_lossy(&output.0).trim_end().to_owned())
}

/// A buffer that refuses to grow beyond [`OUTPUT_LIMIT`].
struct BoundedOutput(Vec<u8>);

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > OUTPUT_LIMIT {
            let message = format!("its output is over {} MiB", OUTPUT_LIMIT >> 20);
            return Err(io::Error::other(message));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
