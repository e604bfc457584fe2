//! Starts what `mcp.toml` asks for.

use std::path::Path;
use std::sync::Arc;

use ralph_config::{Configuration, Flags};
use ralph_model::{Diagnostic, ToolSettings};
use ralph_process::Sandbox;
use ralph_tools::Services;
use ralph_tools::mcp::Upstreams;

use crate::display;
use crate::machine::AppContext;

/// It shows that file's warnings.
pub(crate) fn settings(machine: &AppContext, flags: &Flags) -> Result<ToolSettings, Diagnostic> {
    let mut configuration = Configuration::read(&machine.project, flags)?;
    configuration.warnings.clear();
    let settings = configuration.tools();
    configuration
        .warnings
        .iter()
        .for_each(|it| display::warning(it));
    settings
}

/// A server that does not work is an error, unless the user has said otherwise.
pub(crate) fn start(
    settings: ToolSettings,
    sandbox: &Sandbox,
    project: &Path,
) -> Result<Arc<Services>, Diagnostic> {
    let is_lenient = std::env::var("RALPH_MCP_STRICT")
        .is_ok_and(|it| ["0", "false", "no", "off"].contains(&&*it.trim().to_ascii_lowercase()));
    let (upstreams, checked) = Upstreams::start(&settings, sandbox, project)?;
    for problem in checked.into_iter().filter_map(|it| it.1.err()) {
        if !is_lenient {
            return Err(problem);
        }
        display::warning(&format!("going on without it, since {problem}"));
    }
    Ok(Arc::new(Services {
        settings,
        upstreams,
    }))
}
