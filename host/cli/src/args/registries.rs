//! `ralph registry`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use ralph_config::TimeLimit;

use super::Format;

#[derive(Debug, Subcommand)]
pub(crate) enum RegistryCommand {
    /// Trust a registry
    Add {
        /// The registry's name
        name: String,
        /// A folder, an https:// address, or a repository as git+https://, git+ssh:// or git+file://
        url: String,
        /// Its root key, which its keeper gives you
        #[arg(long)]
        key: String,
    },
    /// Stop using a registry; what you have installed from it stays, and so do its revocations
    Remove {
        /// The registry's name
        name: String,
    },
    /// Forget the revocations by a registry that you do not use, or that it no longer lists
    Forget {
        /// The registry's name
        name: String,
    },
    /// Show the registries that this machine uses
    List(Format),
    /// Fetch the registries' indexes, and so learn of revocations
    Refresh,
    /// Make a registry in a folder, with new keys
    Init {
        /// The folder to make it in
        #[arg(value_name = "FOLDER")]
        directory: PathBuf,
        /// The registry's name [default: that of the folder]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        signing: Signing,
    },
    /// Record that a plugin has been reviewed, and copy it into the registry
    Approve(ApproveArgs),
    /// Record that a plugin must no longer load
    Revoke {
        /// NAME, NAME@VERSION, or the digest of any plugin
        plugin: String,
        /// Why, as its users are told
        #[arg(long)]
        reason: String,
        #[command(flatten)]
        place: RegistryDir,
    },
    /// Write and sign the index; do so after each change, and before it expires
    Sign {
        #[command(flatten)]
        place: RegistryDir,
        #[command(flatten)]
        signing: Signing,
    },
    /// Replace the keys, and renew the root for a year
    Rotate {
        /// Keep the root key
        #[arg(long)]
        index_only: bool,
        #[command(flatten)]
        place: RegistryDir,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(Debug, Args)]
pub(crate) struct RegistryDir {
    /// The registry's folder
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    pub dir: PathBuf,
}

#[derive(Debug, Args)]
pub(crate) struct Signing {
    /// Where its secret keys are [default: `~/.ralph/registry-keys/NAME`]
    #[arg(long, value_name = "FOLDER")]
    pub keys: Option<PathBuf>,
    /// How long the index is good for
    #[arg(long, value_name = "T", default_value = "30d")]
    pub expires: TimeLimit,
}

#[derive(Debug, Args)]
pub(crate) struct ApproveArgs {
    /// The `.wasm` file that was reviewed
    pub file: PathBuf,
    /// Who has reviewed it
    #[arg(long, value_name = "WHO")]
    pub reviewer: String,
    /// The most that it may be granted, such as programs=acme; repeatable [default: all that it asks for]
    #[arg(long, value_name = "KIND=PATTERN")]
    pub grant: Vec<String>,
    #[command(flatten)]
    pub place: RegistryDir,
}
