//! Reads and merges the `mcp.toml` files, and holds back what needs the user's trust.

use std::path::Path;

use ralph_model::{Diagnostic, McpServer, ToolSettings, WebSearch};

use super::validate;
use crate::document::{Document, Key, Layer, Report, Reporter, key, table};
use crate::names::NAMES;
use crate::project::Project;
use crate::trust::{TrustRequest, untrusted_warning};

/// Returns the tools' settings that are in force.
pub(crate) fn read(
    project: &Project,
    warnings: &mut Vec<String>,
) -> Result<ToolSettings, Diagnostic> {
    let mut report = Report::default();
    // Errors are looked for in everything, and only what is trusted takes effect.
    let mut everything = Document::default();
    let mut trusted = Document::default();
    for path in project.layers("mcp") {
        let Some(mut layer) = read_layer(&path, &mut report)? else {
            continue;
        };
        add_layer(&mut everything, layer.clone());
        if Some(&path) != project.user_tool_settings().as_ref() {
            let own: ToolSettings = table::deserialize(&layer.table)?;
            validate::check_key_variables(&own.web_search, &layer, &mut report);
            let mut untrusted = Vec::new();
            for (key, request) in requests_of(&own) {
                if !project.allows(std::slice::from_ref(&request))? {
                    table::remove(&mut layer.table, &key);
                    untrusted.push(request);
                }
            }
            if !untrusted.is_empty() {
                let file = path.strip_prefix(&project.root).unwrap_or(&path);
                warnings.push(untrusted_warning(file.display(), &untrusted));
            }
        }
        add_layer(&mut trusted, layer);
    }
    let all = table::deserialize(&everything.table)?;
    validate::check(&all, &mut Reporter::new(&everything, &mut report));
    report.finish(warnings)?;

    let mut settings: ToolSettings = table::deserialize(&trusted.table)?;
    let search = &mut settings.web_search;
    let is_known = |it: &String| search.backends.contains_key(it) || it == WebSearch::USUAL_BACKEND;
    search.fallback.retain(is_known);
    // A query that was meant for a private service must not go to a public one.
    search.enabled &= is_known(&search.backend);
    Ok(settings)
}

/// Returns what the project's `mcp.toml` asks for that needs the user's trust.
pub(crate) fn requests(project: &Project) -> Result<Vec<TrustRequest>, Diagnostic> {
    let mut report = Report::default();
    let layer = read_layer(&project.own_file("mcp.toml"), &mut report)?;
    report.finish(&mut Vec::new())?;
    let file = table::deserialize(&layer.map(|it| it.table).unwrap_or_default())?;
    Ok(requests_of(&file).into_iter().map(|it| it.1).collect())
}

fn read_layer(path: &Path, report: &mut Report) -> Result<Option<Layer>, Diagnostic> {
    let mut layer = Layer::read(path, report)?;
    if let Some(layer) = &mut layer {
        layer.check_types::<ToolSettings>(&NAMES.retired.mcp, report);
    }
    Ok(layer)
}

/// Adds a layer in which each server and search backend replaces, whole, one of the same name. If
/// they merged, a project could give the user's entry, with its key, another address.
fn add_layer(document: &mut Document, layer: Layer) {
    for entries in [key!["mcp_servers"], key!["web_search", "backends"]] {
        let layer_entries = table::get(&layer.table, &entries).and_then(toml::Value::as_table);
        for name in layer_entries.into_iter().flat_map(toml::Table::keys) {
            table::remove(&mut document.table, &entries.child(name));
        }
    }
    document.add(layer);
}

/// Returns a request for each server and private address, with the key to drop if it is not
/// allowed.
fn requests_of(settings: &ToolSettings) -> Vec<(Key, TrustRequest)> {
    let mut requests = Vec::new();
    let mut ask = |key: Key, value: String| {
        let request = TrustRequest::new(key.to_string(), value);
        requests.push((key, request));
    };
    for (name, server) in &settings.mcp_servers {
        ask(key!["mcp_servers", name], as_shell_line(server));
    }
    for (name, backend) in &settings.web_search.backends {
        if let Some(url) = &backend.url {
            ask(key!["web_search", "backends", name], url.clone());
        }
    }
    let web_visit = key!["web_visit"];
    if settings.web_visit.allow_private_networks {
        ask(web_visit.child("allow_private_networks"), "true".to_owned());
    }
    for host in &settings.web_visit.private_hosts {
        ask(web_visit.child("private_hosts"), host.to_string());
    }
    requests
}

/// Describes a server as a shell line. A secret is neither shown nor stored, only its digest.
fn as_shell_line(server: &McpServer) -> String {
    let mut words = Vec::new();
    for (name, value) in &server.env {
        words.push(match ralph_model::secret_in(name, value) {
            Some(_) => format!("{name}=#{}", &ralph_model::digest(value)[..12]),
            None => format!("{name}={value}"),
        });
    }
    words.extend(server.url.clone());
    words.extend(server.command.clone());
    words.extend_from_slice(&server.args);
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| format!("{words:?}"))
}
