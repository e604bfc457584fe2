//! `ralph registry`: for those who use one, and for its maintainer.

use std::path::Path;
use std::time::Duration;

use ralph_model::Diagnostic;
use ralph_model::text::{count, headline};
use ralph_process::real_path;
use ralph_registry::{Address, Ceiling, Keys, Library, Publisher, privileges};
use ralph_runtime::Plugin;
use serde_json::json;

use super::plugin::install::installer;
use super::plugin::show::describe;
use crate::args::{ApproveArgs, Format, RegistryCommand, Signing};
use crate::display;
use crate::exit::Status;
use crate::terminal;
use ralph_app::{App, shell_word};

/// The reminder that follows an approval or a revocation.
const UNSIGNED: &str = "It counts once you have run `ralph registry sign`.";

/// Runs a subcommand.
pub(super) fn run(command: RegistryCommand) -> Result<Status, Diagnostic> {
    let context = terminal::app_without_plugins()?;
    match command {
        RegistryCommand::Add { name, url, key } => add(&context, &name, url, &key)?,
        RegistryCommand::Remove { name } => {
            installer(&context, None)?.remove_registry(&name)?;
            display::line(&format!("Removed `{name}`."));
        }
        RegistryCommand::Forget { name } => {
            installer(&context, None)?.forget_revocations(&name)?;
            display::line(&format!(
                "Forgot the revocations by `{name}`. Those that it lists count whenever you use it."
            ));
        }
        RegistryCommand::List(format) => list(&context.open_library()?, format),
        RegistryCommand::Refresh => return refresh(&context),
        RegistryCommand::Init {
            directory,
            name,
            signing,
        } => init(&context, &directory, name, &signing)?,
        RegistryCommand::Approve(args) => approve(&args)?,
        RegistryCommand::Revoke {
            plugin,
            reason,
            place,
        } => {
            for digest in Publisher::open(&place.dir)?.revoke(&plugin, &reason)? {
                display::line(&format!("Revoked {digest}."));
            }
            display::line(UNSIGNED);
        }
        RegistryCommand::Sign { place, signing } => {
            sign(&context, &Publisher::open(&place.dir)?, &signing)?
        }
        RegistryCommand::Rotate {
            index_only,
            place,
            signing,
        } => {
            let mut publisher = Publisher::open(&place.dir)?;
            let keys = keys(&context, publisher.name(), &signing);
            publisher.rotate(&keys, index_only)?;
            display::line(&format!(
                "The new keys are in `{}`. Whoever has pinned an earlier root key follows by \
                 themselves.",
                keys.0.display()
            ));
            display::field("Root key", publisher.root_key());
            sign(&context, &publisher, &signing)?;
        }
    }
    Ok(Status::Done)
}

/// Adds the registry at `url`, which is an address or a directory, to the user's list.
fn add(context: &App, name: &str, mut url: String, key: &str) -> Result<(), Diagnostic> {
    if url.starts_with("git@") {
        return Err(Diagnostic::new(
            format!("`{url}` is no address of a registry"),
            "Write it as `git+ssh://git@HOST/PATH`.",
        ));
    }
    if !url.contains("://") {
        url = real_path(url.as_ref()).display().to_string();
    }
    installer(context, None)?.add_registry(name, Address::new(&url, key.trim()))?;
    let message = format!("Added `{name}`. `ralph plugin search` shows what it has.");
    display::line(&message);
    Ok(())
}

/// Returns the directory of a registry's secret keys: `--keys`, or else one in Ralph's home.
fn keys(context: &App, registry: &str, signing: &Signing) -> Keys {
    let default = context.home.join("registry-keys").join(registry);
    Keys(signing.keys.clone().unwrap_or(default))
}

/// Makes and signs an empty registry. Its name is by default that of its directory.
fn init(
    context: &App,
    directory: &Path,
    name: Option<String>,
    signing: &Signing,
) -> Result<(), Diagnostic> {
    let absolute = real_path(directory).display().to_string();
    let name = name.unwrap_or_else(|| absolute.rsplit('/').next().unwrap_or_default().to_owned());
    let keys = keys(context, &name, signing);
    let publisher = Publisher::create(directory, &name, &keys)?;
    sign(context, &publisher, signing)?;
    let advice = "Keep the root key offline: only `rotate` needs it.";
    display::field("Keys", &format!("`{}`. {advice}", keys.0.display()));
    display::field("Root key", publisher.root_key());
    display::line(&format!(
        "Serve the folder in any way. To use it from here:\n\n  \
         ralph registry add {name} {} --key {}",
        shell_word(&absolute),
        publisher.root_key()
    ));
    Ok(())
}

/// Signs a new index, and warns if the root will expire before it does.
fn sign(context: &App, publisher: &Publisher, signing: &Signing) -> Result<(), Diagnostic> {
    let keys = keys(context, publisher.name(), signing);
    let (serial, expires) = publisher.sign(&keys, Duration::from_millis(signing.expires.ms))?;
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

/// Approves a plugin with the ceiling that `--grant` gives, or else with all that it asks for.
fn approve(args: &ApproveArgs) -> Result<(), Diagnostic> {
    let mut publisher = Publisher::open(&args.place.dir)?;
    let plugin = Plugin::open(&args.file)?;
    if args.reviewer.trim().is_empty() {
        return Err(Diagnostic::new(
            "an approval needs a reviewer",
            "Give `--reviewer` a name.",
        ));
    }
    let asked = privileges(&plugin.manifest);
    let ceiling = match &args.grant[..] {
        [] => Ceiling::of(&asked),
        grants => parse_ceiling(grants)?,
    };
    publisher.approve(&plugin, args.reviewer.trim(), ceiling.clone())?;
    describe(&Library::default(), &plugin);
    for privilege in asked.iter().filter(|it| !ceiling.allows(it)) {
        display::warning(&format!(
            "nobody can install it, since it asks to {privilege}, which is above this ceiling"
        ));
    }
    display::line(&format!("Approved. {UNSIGNED}"));
    Ok(())
}

/// Parses the values of `--grant`, each of which is `KIND=PATTERN`.
fn parse_ceiling(grants: &[String]) -> Result<Ceiling, Diagnostic> {
    const HINT: &str = "Give `--grant` such as `programs=acme` or `hosts=*.example.com`.";
    let mut ceiling = Ceiling::default();
    for grant in grants {
        let malformed = || Diagnostic::new(format!("`{}` has no `=`", headline(grant, 80)), HINT);
        let (kind, pattern) = grant.split_once('=').ok_or_else(malformed)?;
        ceiling.allow(kind, pattern);
    }
    match ceiling.check_kinds() {
        Ok(()) => Ok(ceiling),
        Err(error) => Err(Diagnostic::new(error.to_string(), HINT)),
    }
}

/// Lists the registries in force, as last fetched.
fn list(library: &Library, format: Format) {
    if format.json {
        let items = library.registries().map(|(name, address, copy)| {
            json!({
                "name": name,
                "url": address.public_url(),
                "key": address.key,
                "serial": copy.map(|it| it.serial()),
                "expires": copy.map(|it| it.expires()),
            })
        });
        display::json(&Vec::from_iter(items));
    } else if library.registries().next().is_none() {
        display::line("There is no registry. `ralph registry add` adds one.");
    } else {
        let rows = library.registries().map(|(name, address, copy)| {
            let index = copy.map_or("not fetched yet".to_owned(), |copy| {
                let date = copy.expires().strftime("%F");
                format!("serial {}, expires {date}", copy.serial())
            });
            [name.clone(), address.public_url(), index]
        });
        display::table(["Name", "Address", "Index"], rows);
    }
}

/// Refreshes every registry, and warns of each pinned plugin that no longer loads. A registry that
/// fails does not keep the others' revocations from arriving.
fn refresh(context: &App) -> Result<Status, Diagnostic> {
    let mut installer = installer(context, None)?;
    let mut status = Status::Done;
    for name in installer.registry_names() {
        match installer.refresh(&name) {
            Ok(registry) => display::line(&format!(
                "`{name}` is at serial {}, with {}.",
                registry.serial(),
                count(registry.approvals().count(), "approval")
            )),
            Err(error) => {
                display::error(&error.into());
                status = Status::BadInput;
            }
        }
    }
    let pins = installer.library.pins()?;
    for (name, refusal) in installer.library.catalog()?.refusals() {
        if pins.contains_key(name) {
            display::warning(&refusal.in_sentences());
        }
    }
    Ok(status)
}
