//! `ralph plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use ralph_registry::Digest;

use super::Format;

#[derive(Debug, Subcommand)]
pub(crate) enum PluginCommand {
    /// Show the plugins that load, and why any other does not
    List(Format),
    /// Show what a plugin may do, where it is from, and who approved it
    Info {
        /// Its name or, for one that is not installed, whatever `add` takes
        plugin: String,
        /// Ask only this registry
        #[arg(long, value_name = "NAME")]
        registry: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Look for plugins in your registries
    Search {
        /// What to look for [default: every plugin]
        words: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Install a plugin, and pin it in the project's lock file
    Add(AddArgs),
    /// Take a plugin out of the lock file
    Remove(RemoveArgs),
    /// Take what each plugin's source has now: the file, the address, the newest version
    /// among the tags, or the newest in the range
    Update {
        /// The plugins to update [default: all]
        names: Vec<String>,
        #[command(flatten)]
        agreement: Agreement,
    },
    /// Install just what the lock files pin, and the guards that the rules require
    Sync(SyncArgs),
    /// Start a plugin of your own, in a new folder
    New(NewPluginArgs),
    /// Build a plugin's project into NAME.wasm, and install that wherever the project was added
    Build {
        /// The plugin's project
        #[arg(default_value = ".")]
        #[arg(value_name = "FOLDER")]
        directory: PathBuf,
    },
    /// Embed a manifest in a component that another toolchain has built
    Pack(PackArgs),
    /// Try a plugin in the real host: what its kind must do, and your own cases
    Test(TestArgs),
    /// Push a plugin to an OCI registry, in the CNCF's layout for WebAssembly
    Publish {
        /// The plugin's `.wasm` file
        file: PathBuf,
        /// Where to, such as oci://ghcr.io/team/plugin; with no tag, the plugin's version is the
        /// tag. A version's tag is never overwritten
        reference: String,
    },
    /// Read an agent's recorded output with its parser
    Parse(ParseArgs),
}

#[derive(Debug, Clone, Copy, Args)]
pub(crate) struct Agreement {
    /// Grant what is asked for, without asking
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct AddArgs {
    /// A `.wasm` file, a plugin's project such as ./acme, an https:// or oci:// address, or
    /// NAME[@RANGE] in a registry
    pub source: String,
    /// Install it for all your projects
    #[arg(short, long)]
    pub global: bool,
    /// Ask only this registry
    #[arg(long, value_name = "NAME")]
    pub registry: Option<String>,
    /// Refuse any other bytes
    #[arg(long, value_name = "sha256:HEX")]
    pub digest: Option<Digest>,
    #[command(flatten)]
    pub agreement: Agreement,
}

#[derive(Debug, Args)]
pub(crate) struct RemoveArgs {
    /// The plugin's name
    pub name: String,
    /// Take it out of your own lock file, even if the project has a plugin of that name
    #[arg(short, long)]
    pub global: bool,
    /// Also take back what you have granted it, in every project
    #[arg(long)]
    pub forget: bool,
}

#[derive(Debug, Args)]
pub(crate) struct SyncArgs {
    /// Take everything from a folder that --export has made, and nothing from the network
    #[arg(long, value_name = "FOLDER")]
    pub mirror: Option<PathBuf>,
    /// Write a folder for --mirror, and install nothing
    #[arg(long, value_name = "FOLDER")]
    pub export: Option<PathBuf>,
    #[command(flatten)]
    pub agreement: Agreement,
}

#[derive(Debug, Args)]
pub(crate) struct NewPluginArgs {
    /// The name of the plugin and its folder
    pub name: String,
    /// What kind of plugin it is
    #[arg(long)]
    pub kind: Kind,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    pub lang: Language,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// An adapter with its parser
    #[value(alias = "adapter", alias = "parser")]
    Agent,
    /// Carries out a phase
    Policy,
    /// Chooses what comes next
    Router,
    /// Objects to changes
    Guard,
    /// Reads and edits a backlog
    Tracker,
    /// Lists, claims and updates the work in a folder, a program or a service
    WorkSource,
    /// Is told what happens in a run
    Observer,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

#[derive(Debug, Args)]
pub(crate) struct PackArgs {
    /// The component's `.wasm` file
    pub component: PathBuf,
    /// The manifest; the templates are taken from `templates/` beside it
    #[arg(long, value_name = "FILE", default_value = "plugin.toml")]
    pub manifest: PathBuf,
    /// Where to write the plugin [default: NAME.wasm]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct TestArgs {
    /// A plugin's project, which is built first if it has changed, or a `.wasm` file
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// Your own cases [default: tests/cases.toml in the project]
    #[arg(long, value_name = "FILE")]
    pub cases: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct ParseArgs {
    /// The plugin whose parser to use
    pub agent: String,
    /// What the agent wrote to standard output
    #[arg(long, value_name = "FILE")]
    pub stdout: PathBuf,
    /// What it wrote to standard error
    #[arg(long, value_name = "FILE")]
    pub stderr: Option<PathBuf>,
    /// Its exit status, or minus the signal that killed it [default: it was ended by ralph]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub exit: Option<i32>,
    #[command(flatten)]
    pub format: Format,
}
