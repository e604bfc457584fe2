//! Prompts and handoffs, from Jinja templates. `docs/pipeline.md` lists the variables.

use std::io;
use std::sync::Arc;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use ralph_model::{Contract, Halt, Problem, WorkPhase};
use serde_json::{Map, Value, json};

use crate::Run;

/// A template can come from a plugin or a cloned repository, so its work and its output are bounded.
const FUEL: u64 = 5_000_000;
const OUTPUT_LIMIT: usize = 48 << 20;

impl Run {
    /// The inner error is for the policy: the template is missing or broken.
    pub(crate) fn render_prompt(
        self: &Arc<Self>,
        work: &WorkPhase,
        name: &str,
        values: &Value,
    ) -> Result<Result<String, String>, Halt> {
        let mut variables = self.prompt_variables(work)?;
        if let (Some(variables), Some(values)) = (variables.as_object_mut(), values.as_object()) {
            variables.extend(values.clone());
        }
        let (run, policy) = (Arc::clone(self), work.policy.name.clone());
        let find = move |name: &str| {
            let users = run.workflow.templates.get(name).cloned();
            users.or_else(|| run.ports.plugins.template(&policy, name))
        };
        Ok(render(find, name, &variables).map(|prompt| prompt + "\n"))
    }

    fn prompt_variables(&self, work: &WorkPhase) -> Result<Value, Halt> {
        let (mut artifacts, mut handoffs) = (Map::new(), Map::new());
        for contract in self.workflow.contracts() {
            if let Some(content) = self.artifact(&contract.kind)? {
                handoffs.insert(contract.kind.clone(), handoff(contract, &content).into());
                artifacts.insert(contract.kind.clone(), content);
            }
        }
        let artifact = work.artifact.as_ref().map(|contract| {
            let path = self.ports.files.absolute(contract.path.as_ref()).display().to_string();
            json!({ "type": contract.kind, "path": path, "schema": contract.schema.to_string() })
        });
        let state = self.state().clone();
        let check = |check: &ralph_model::Check| {
            let failed = state.check_reports.get(&check.name).filter(|report| !report.passed);
            json!({ "name": check.name, "command": check.command, "advisory": check.advisory, "failure": failed.map(|it| &it.output_tail) })
        };
        let base_commit = self.tree().base_commit();
        Ok(json!({
            "task": self.workflow.task.trim(),
            "phase": self.phase_name(),
            "feedback": state.feedback,
        "check_rule": work.checks,
            "checks": self.active_checks().into_iter().map(check).collect::<Vec<_>>(),
            "counters": state.counters.with_caps(&self.workflow.counters),
            "base_commit": base_commit,
            "artifact": artifact,
            "artifacts": artifacts,
            "handoffs": handoffs,
        }))
    }
}

/// An artifact as Markdown.
pub(crate) fn handoff(contract: &Contract, content: &Value) -> String {
    let source = contract.handoff_template.clone();
    let variables = json!({ "artifact": content, "type": contract.kind });
    let rendered = render(move |_| Some(source.clone()), &contract.kind, &variables);
    // An optional field of an odd shape must not cost the run its artifact.
    rendered.unwrap_or_else(|_| format!("```json\n{content:#}\n```"))
}

fn render(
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
        Err(error) => {
            Err(format!("failed to fill the template `{name}`: {}", Problem::from_error(&error)))
        }
    }
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > OUTPUT_LIMIT {
            return Err(io::Error::other(format!("its output is over {} MiB", OUTPUT_LIMIT >> 20)));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
