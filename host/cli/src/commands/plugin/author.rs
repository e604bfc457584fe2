//! `ralph plugin new`, `build`, `pack`, `test` and `publish`.

use std::path::{Path, PathBuf};

use ralph_model::Diagnostic;
use ralph_model::text::count;
use ralph_runtime::Plugin;

use crate::args::{NewPluginArgs, PackArgs, TestArgs};
use crate::authoring::{self, PluginProject, Trial, Verdict};
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;

pub(super) fn new(args: &NewPluginArgs) -> Result<(), Diagnostic> {
    let toolchain = authoring::scaffold(&args.name, args.kind, args.lang)?;
    display::line(&format!(
        "Made `{0}/`, with its code in `{1}`. Next:\n\n  cd {0}",
        args.name, toolchain.source
    ));
    toolchain
        .first
        .iter()
        .for_each(|it| display::line(&format!("  {it}")));
    display::line("  ralph plugin test");
    Ok(())
}

pub(super) fn build(directory: &Path) -> Result<(), Diagnostic> {
    let project = PluginProject::read(&directory.join(authoring::MANIFEST))?;
    report(&project.build(&AppContext::bare()?)?, &project.output());
    Ok(())
}

pub(super) fn pack(args: &PackArgs) -> Result<(), Diagnostic> {
    let project = PluginProject::read(&args.manifest)?;
    let output = args
        .output
        .clone()
        .unwrap_or_else(|| PathBuf::from(format!("{}.wasm", project.manifest.name)));
    report(&project.pack(&args.component, &output)?, &output);
    Ok(())
}

fn report(plugin: &Plugin, file: &Path) {
    display::line(&format!(
        "Wrote `{}` ({} KB).",
        file.display(),
        plugin.bytes().len().div_ceil(1000)
    ));
}

pub(super) fn test(args: &TestArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::bare()?;
    let (plugin, own_cases) = if args.path.is_dir() {
        let project = PluginProject::read(&args.path.join(authoring::MANIFEST))?;
        let plugin = if project.is_stale() {
            project.build(&machine)
        } else {
            Plugin::open(&project.output())
        };
        (
            plugin?,
            Some(args.path.join("tests/cases.toml")).filter(|it| it.exists()),
        )
    } else {
        (Plugin::open(&args.path)?, None)
    };
    let cases = args
        .cases
        .clone()
        .or(own_cases)
        .map(|it| authoring::read_cases(&it, &plugin))
        .transpose()?
        .unwrap_or_default();
    let trial = Trial::new(&machine, plugin)?;
    let mut verdicts = Vec::new();
    for verdict in trial
        .conformance(&cases)
        .into_iter()
        .chain(cases.iter().map(|it| trial.judge(it)))
    {
        if !args.format.json {
            display::field(
                if verdict.fault.is_some() {
                    "FAILED"
                } else {
                    "ok"
                },
                &verdict.name,
            );
            verdict
                .fault
                .iter()
                .flat_map(|it| it.lines())
                .for_each(|it| display::field("", &format!("  {it}")));
        }
        verdicts.push(verdict);
    }
    let failed = verdicts
        .iter()
        .filter(|it: &&Verdict| it.fault.is_some())
        .count();
    if args.format.json {
        display::json(&verdicts);
    } else {
        display::line(&format!(
            "\n{}, {failed} failed.",
            count(verdicts.len(), "test")
        ));
    }
    Ok(if failed == 0 {
        Status::Done
    } else {
        Status::Failed
    })
}

pub(super) fn publish(file: &Path, reference: &str) -> Result<(), Diagnostic> {
    let plugin = Plugin::open(file)?;
    let whole = display::with_progress(&format!("Publishing `{}`", plugin.manifest.name), || {
        ralph_registry::publish(&plugin, reference)
    })?;
    display::line(&format!(
        "Published. To install it: ralph plugin add {whole} --digest sha256:{}",
        plugin.digest()
    ));
    Ok(())
}
