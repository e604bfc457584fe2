//! `ralph registry`: for those who use one, and for its keeper.

use std::path::Path;
use std::time::Duration;

use ralph_model::Diagnostic;
use ralph_model::text::{count, headline};
use ralph_process::real_path;
use ralph_registry::{Address, Ceiling, Keys, Publisher, privileges};
use ralph_runtime::Plugin;
use serde_json::json;

use super::plugin::install::installer;
use super::plugin::show::introduce;
use crate::args::{ApproveArgs, Format, RegistryCommand, Signing};
use crate::display;
use crate::exit::Status;
use crate::machine::{AppContext, shell_word};

const UNSIGNED: &str = "It counts once you have run `ralph registry sign`.";

pub(super) fn run(command: RegistryCommand) -> Result<Status, Diagnostic> {
    let machine = AppContext::bare()?;
    match command {
        RegistryCommand::Add { name, url, key } => {
            if url.starts_with("git@") {
                return Err(Diagnostic::new(
                    format!("`{url}` is no address of a registry"),
                    "Write it as `git+ssh://git@HOST/PATH`.",
                ));
            }
            let url = if url.contains("://") {
                url
            } else {
                absolute(url.as_ref())?
            };
            installer(&machine, None)?.add_registry(
                &name,
                Address {
                    url,
                    key: key.trim().to_owned(),
                },
            )?;
            display::line(&format!(
                "Added `{name}`. `ralph plugin search` shows what it has."
            ));
        }
        RegistryCommand::Remove { name } => {
            installer(&machine, None)?.remove_registry(&name)?;
            display::line(&format!("Removed `{name}`."));
        }
        RegistryCommand::List(format) => list(&machine, format)?,
        RegistryCommand::Refresh => return refresh(&machine),
        RegistryCommand::Init {
            directory,
            name,
            signing,
        } => init(&machine, &directory, name, &signing)?,
        RegistryCommand::Approve(args) => approve(&args)?,
        RegistryCommand::Revoke {
            plugin,
            reason,
            place,
        } => {
            let digests = Publisher::open(&place.dir)?.revoke(&plugin, &reason)?;
            digests
                .iter()
                .for_each(|it| display::line(&format!("Revoked {it}.")));
            display::line(UNSIGNED);
        }
        RegistryCommand::Sign { place, signing } => {
            sign(&machine, &Publisher::open(&place.dir)?, &signing)?
        }
        RegistryCommand::Rotate {
            index_only,
            place,
            signing,
        } => {
            let mut publisher = Publisher::open(&place.dir)?;
            let keys = keys(&machine, publisher.name(), &signing);
            publisher.rotate(&keys, index_only)?;
            display::line(&format!(
                "The new keys are in `{}`. Whoever has pinned an earlier root key follows by themselves.",
                keys.0.display()
            ));
            display::field("Root key", publisher.root_key());
            sign(&machine, &publisher, &signing)?;
        }
    }
    Ok(Status::Done)
}

fn absolute(directory: &Path) -> Result<String, Diagnostic> {
    Ok(real_path(directory).display().to_string())
}

fn keys(machine: &AppContext, registry: &str, signing: &Signing) -> Keys {
    Keys(
        signing
            .keys
            .clone()
            .unwrap_or_else(|| machine.home.join("registry-keys").join(registry)),
    )
}

fn init(
    machine: &AppContext,
    directory: &Path,
    name: Option<String>,
    signing: &Signing,
) -> Result<(), Diagnostic> {
    let whole = absolute(directory)?;
    let name = name.unwrap_or_else(|| whole.rsplit('/').next().unwrap_or_default().to_owned());
    let keys = keys(machine, &name, signing);
    let publisher = Publisher::create(directory, &name, &keys)?;
    sign(machine, &publisher, signing)?;
    display::field(
        "Keys",
        &format!(
            "`{}`. Keep the root key offline: only `rotate` needs it.",
            keys.0.display()
        ),
    );
    display::field("Root key", publisher.root_key());
    display::line(&format!(
        "Serve the folder in any way. To use it from here:\n\n  ralph registry add {name} {} --key {}",
        shell_word(&whole),
        publisher.root_key()
    ));
    Ok(())
}

fn sign(machine: &AppContext, publisher: &Publisher, signing: &Signing) -> Result<(), Diagnostic> {
    let (serial, expires) = publisher.sign(
        &keys(machine, publisher.name(), signing),
        Duration::from_millis(signing.expires.ms),
    )?;
    let (approvals, revocations) = publisher.counts();
    display::line(&format!(
        "Signed {} and {}, as serial {serial}. The index expires at {expires:.0}.",
        count(approvals, "approval"),
        count(revocations, "revocation")
    ));
    if publisher.root_expires() <= expires {
        display::warning(&format!(
            "the root expires at {:.0}; renew it with `ralph registry rotate`",
            publisher.root_expires()
        ));
    }
    Ok(())
}

fn approve(args: &ApproveArgs) -> Result<(), Diagnostic> {
    let (mut publisher, plugin) = (Publisher::open(&args.place.dir)?, Plugin::open(&args.file)?);
    if args.reviewer.trim().is_empty() {
        return Err(Diagnostic::new(
            "an approval needs a reviewer",
            "Give `--reviewer` a name.",
        ));
    }
    let asked = privileges(&plugin.manifest);
    let mut ceiling = if args.grant.is_empty() {
        Ceiling::of(&asked)
    } else {
        Ceiling::default()
    };
    const HINT: &str = "Give `--grant` such as `programs=acme` or `hosts=*.example.com`.";
    for grant in &args.grant {
        let (kind, pattern) = grant.split_once('=').ok_or_else(|| {
            Diagnostic::new(format!("`{}` has no `=`", headline(grant, 80)), HINT)
        })?;
        ceiling
            .0
            .entry(kind.to_owned())
            .or_default()
            .push(pattern.to_owned());
    }
    ceiling
        .fault()
        .map_or(Ok(()), |it| Err(Diagnostic::new(it, HINT)))?;
    publisher.approve(&plugin, args.reviewer.trim(), ceiling.clone())?;
    introduce(&ralph_registry::Library::default(), &plugin);
    for privilege in asked.iter().filter(|it| !ceiling.allows(it)) {
        display::warning(&format!(
            "nobody can install it, since it asks to {privilege}, which is above this ceiling"
        ));
    }
    display::line(&format!("Approved. {UNSIGNED}"));
    Ok(())
}

fn list(machine: &AppContext, format: Format) -> Result<(), Diagnostic> {
    let library = machine.open_library()?;
    if format.json {
        let items = library.registries().map(|(name, address, copy)| json!({"name": name, "url": address.url, "key": address.key, "serial": copy.map(|it| it.serial()), "expires": copy.map(|it| it.expires())}));
        display::json(&Vec::from_iter(items));
    } else if library.registries().next().is_none() {
        display::line("There is no registry. `ralph registry add` adds one.");
    } else {
        let rows = library.registries().map(|(name, address, copy)| {
            let index = copy.map_or("not fetched yet".to_owned(), |it| {
                format!(
                    "serial {}, expires {}",
                    it.serial(),
                    it.expires().strftime("%F")
                )
            });
            [name.clone(), address.url.clone(), index]
        });
        display::table(["Name", "Address", "Index"], rows);
    }
    Ok(())
}

/// One that fails does not keep the others' revocations from arriving.
fn refresh(machine: &AppContext) -> Result<Status, Diagnostic> {
    let (mut installer, mut status) = (installer(machine, None)?, Status::Done);
    for name in Vec::from_iter(installer.library.registries().map(|it| it.0.clone())) {
        match installer.refresh(&name) {
            Ok(it) => display::line(&format!(
                "`{name}` is at serial {}, with {}.",
                it.serial(),
                count(it.approvals().count(), "approval")
            )),
            Err(problem) => {
                display::problem(&problem);
                status = Status::BadInput;
            }
        }
    }
    let (catalog, pins) = (installer.library.catalog()?, installer.library.pins()?);
    catalog
        .refusals()
        .iter()
        .filter(|it| pins.contains_key(it.0))
        .for_each(|it| display::warning(&it.1.in_sentences()));
    Ok(status)
}
