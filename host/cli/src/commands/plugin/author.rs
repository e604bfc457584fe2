//! The commands for a plugin's author: `ralph plugin new`, `build`, `pack`, `test` and `publish`.

use std::path::Path;

use ralph_model::Diagnostic;
use ralph_model::text::count;
use ralph_runtime::Plugin;

use super::develop;
use crate::args::{NewPluginArgs, PackArgs, TestArgs};
use crate::authoring::{self, Harness, PluginProject, TestResult};
use crate::display;
use crate::exit::Status;
use crate::terminal;

/// Makes a project, and says what to do next.
pub(super) fn new(args: &NewPluginArgs) -> Result<(), Diagnostic> {
    let toolchain = authoring::scaffold(&args.name, args.kind, args.lang)?;
    display::line(&format!(
        "Made `{0}/`, with its code in `{1}`. Next:\n\n  cd {0}",
        args.name, toolchain.source
    ));
    if let Some(command) = toolchain.first {
        display::line(&format!("  {command}"));
    }
    display::line("  ralph plugin test");
    Ok(())
}

/// Builds the project in `directory` with its language's toolchain.
pub(super) fn build(directory: &Path) -> Result<(), Diagnostic> {
    let project = PluginProject::read(&directory.join(authoring::MANIFEST))?;
    let context = terminal::app_without_plugins()?;
    report_written(&project.build(&context)?, &project.output());
    develop::pick_up(&context, &project.manifest.name, &project.output())
}

/// Makes a plugin of a manifest and a component that the author has built.
pub(super) fn pack(args: &PackArgs) -> Result<(), Diagnostic> {
    let project = PluginProject::read(&args.manifest)?;
    let default = format!("{}.wasm", project.manifest.name);
    let output = args.output.as_deref().unwrap_or(default.as_ref());
    report_written(&project.pack(&args.component, output)?, output);
    develop::pick_up(
        &terminal::app_without_plugins()?,
        &project.manifest.name,
        output,
    )
}

fn report_written(plugin: &Plugin, file: &Path) {
    let kilobytes = plugin.bytes().len().div_ceil(1000);
    display::line(&format!("Wrote `{}` ({kilobytes} KB).", file.display()));
}

/// Runs the conformance checks and the author's cases, on a plugin's file or on a project. A
/// project is built first if need be.
pub(super) fn test(args: &TestArgs) -> Result<Status, Diagnostic> {
    let context = terminal::app_without_plugins()?;
    let plugin = if args.path.is_dir() {
        let project = PluginProject::read(&args.path.join(authoring::MANIFEST))?;
        if project.is_stale() {
            project.build(&context)?
        } else {
            Plugin::open(&project.output())?
        }
    } else {
        Plugin::open(&args.path)?
    };
    let project_cases = Some(args.path.join("tests/cases.toml")).filter(|it| it.exists());
    let cases = match args.cases.clone().or(project_cases) {
        Some(file) => authoring::read_cases(&file, &plugin)?,
        None => Vec::new(),
    };
    let harness = Harness::new(&context, plugin)?;
    let conformance = authoring::check_conformance(&harness, &cases).into_iter();
    let all = conformance.chain(cases.iter().map(|case| harness.run_case(case)));
    let results: Vec<_> = if args.format.json {
        all.collect()
    } else {
        all.inspect(show_result).collect()
    };
    let failed = results.iter().filter(|it| it.error.is_some()).count();
    if args.format.json {
        display::json(&results);
    } else {
        let tests = count(results.len(), "test");
        display::line(&format!("\n{tests}, {failed} failed."));
    }
    match failed {
        0 => Ok(Status::Done),
        _ => Ok(Status::Failed),
    }
}

fn show_result(TestResult { name, error }: &TestResult) {
    display::field(if error.is_some() { "FAILED" } else { "ok" }, name);
    for line in error.as_deref().unwrap_or_default().lines() {
        display::field("", &format!("  {line}"));
    }
}

/// Pushes a plugin's file to an OCI registry.
pub(super) fn publish(file: &Path, reference: &str) -> Result<(), Diagnostic> {
    let plugin = Plugin::open(file)?;
    let activity = format!("Publishing `{}`", plugin.manifest.name);
    let reference =
        display::with_progress(&activity, || ralph_registry::publish(&plugin, reference))?;
    display::line(&format!(
        "Published. To install it: ralph plugin add {reference} --digest sha256:{}",
        plugin.digest()
    ));
    Ok(())
}
