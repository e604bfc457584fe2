//! Jinja templates, for prompts and handoffs.

use std::collections::BTreeSet;
use std::io;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use ralph_model::{Contract, Diagnostic};
use serde_json::{Value, json};

/// A template can come from a plugin or a cloned repository, so its work and its output are bounded.
const FUEL: u64 = 5_000_000;
const OUTPUT_LIMIT: usize = 48 << 20;

/// An artifact as Markdown.
pub fn handoff(contract: &Contract, content: &Value) -> String {
    let source = contract.handoff_template.clone();
    let variables = json!({ "artifact": content, "type": contract.kind });
    let rendered = render(move |_| Some(source.clone()), &contract.kind, &variables);
    // An optional field of an odd shape must not cost the run its artifact.
    rendered.unwrap_or_else(|_| format!("```json\n{content:#}\n```"))
}

/// A line for each of the workflow's templates that cannot be read.
pub fn template_faults(workflow: &ralph_model::Workflow) -> Vec<String> {
    let environment = Environment::new();
    let fault = |(name, text): (&String, &String)| {
        let error = environment.template_from_named_str(name, text).err()?;
        Some(format!(
            "a phase that uses the template `{name}` will fail: {error}"
        ))
    };
    workflow.templates.iter().filter_map(fault).collect()
}

/// The variables that a template uses and does not get.
pub(crate) fn unknown_variables(source: &str, variables: &Value) -> BTreeSet<String> {
    let environment = Environment::new();
    let used = environment
        .template_from_str(source)
        .map(|it| it.undeclared_variables(false));
    let is_known = |name: &String| {
        variables.get(name).is_some()
            || ["super", "self", "loop"].contains(&name.as_str())
            || environment.globals().any(|(it, _)| it == name)
    };
    used.into_iter()
        .flatten()
        .filter(|it| !is_known(it))
        .collect()
}

/// Fills the template `name`, which `find` supplies like any that it includes.
pub(crate) fn render(
    find: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    name: &str,
    variables: &Value,
) -> Result<String, String> {
    let mut environment = Environment::new();
    let mut output = Bounded(Vec::new());
    let rendered = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build()
        .and_then(|syntax| {
            environment.set_syntax(syntax);
            environment.set_fuel(Some(FUEL));
            environment.set_auto_escape_callback(|_| AutoEscape::None);
            environment.set_loader(move |name| Ok(find(name)));
            environment
                .get_template(name)?
                .render_captured_to(Serde(variables), &mut output)
                .map(drop)
        });
    match rendered {
        Ok(()) => Ok(String::from_utf8_lossy(&output.0).trim_end().to_owned()),
        Err(error) => Err(format!(
            "failed to fill the template `{name}`: {}",
            Diagnostic::from_error(&error)
        )),
    }
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > OUTPUT_LIMIT {
            return Err(io::Error::other(format!(
                "its output is over {} MiB",
                OUTPUT_LIMIT >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
