//! This crate's errors: an enum for each subject, and [`Error`], which holds any of them.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use miette::Diagnostic;
use ralph_model::text::{duration, headline};
use semver::{Version, VersionReq};
use thiserror::Error;

use crate::digest::{Digest, DigestMismatch};
use crate::privileges::{Privilege, UnknownGrantKind};

const ASK_OWNER: &str = "Use another, or ask whoever keeps that file.";
const LOG_IN: &str = "Put its login in `~/.netrc`, or set `RALPH_REGISTRY_HOST` with \
                      `RALPH_REGISTRY_TOKEN`, or with `RALPH_REGISTRY_USER` and \
                      `RALPH_REGISTRY_PASSWORD`.";
const TELL_PUBLISHER: &str = "Nothing was installed. Tell whoever publishes it.";

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of this crate's.
#[derive(Debug, Error, Diagnostic)]
#[error(transparent)]
pub enum Error {
    /// One of the files that this crate keeps cannot be used.
    #[diagnostic(transparent)]
    File(#[from] FileError),
    /// A download or a clone failed.
    #[diagnostic(transparent)]
    Fetch(#[from] FetchError),
    /// An OCI registry cannot be used.
    #[diagnostic(transparent)]
    Oci(#[from] OciError),
    /// A plugin cannot be found, installed or loaded.
    #[diagnostic(transparent)]
    Plugin(#[from] PluginError),
    /// A file is no usable plugin.
    #[diagnostic(transparent)]
    Read(#[from] ralph_runtime::ReadError),
    /// A vetted registry cannot be added or believed.
    #[diagnostic(transparent)]
    Registry(#[from] RegistryError),
    /// A registry's maintainer cannot make a change.
    #[diagnostic(transparent)]
    Publish(#[from] PublishError),
    /// The rules are invalid, or forbid something.
    #[diagnostic(transparent)]
    Rules(#[from] RulesError),
    /// What a person typed names no plugin.
    #[diagnostic(transparent)]
    Source(#[from] SourceError),
    /// The system or another crate failed, with this message and hint.
    #[error("{0}")]
    Other(String, #[help] Option<String>),
}

ralph_model::into_diagnostic!(Error, RulesError);

impl Error {
    /// Wraps an error of a third-party library's.
    pub(crate) fn other(error: impl std::error::Error + 'static) -> Self {
        ralph_model::Diagnostic::from_error(&error).into()
    }
}

impl From<ralph_model::Diagnostic> for Error {
    fn from(error: ralph_model::Diagnostic) -> Self {
        Self::Other(error.message, error.hint)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::other(error)
    }
}

/// Why a lock file, a file of rules or one of a registry's files cannot be read.
#[derive(Debug, Error, Diagnostic)]
pub enum FileError {
    /// The file's `format` is higher than this version knows.
    #[error("`{0}` was written for a newer ralph")]
    #[diagnostic(help("Upgrade ralph."))]
    NewerFormat(PathBuf),
    /// The file does not parse. The hint depends on who writes that file.
    #[error("`{0}` cannot be read: {1}")]
    Malformed(PathBuf, String, #[help] &'static str),
    /// A lock file pins something under a name that no plugin can have.
    #[error("`{0}` has `{name}`, which is no plugin's name", name = headline(.1, 80))]
    BadPinName(PathBuf, String, #[help] &'static str),
    /// This machine's copy of a registry no longer verifies.
    #[error("in `{0}`, {1}")]
    BadCopy(PathBuf, Box<RegistryError>, #[help] &'static str),
}

/// Why a file cannot be fetched from a directory, a web server or a git repository.
#[derive(Debug, Error, Diagnostic)]
pub enum FetchError {
    /// `git clone` failed, with this on its standard error.
    #[error("failed to clone `{0}`: {1}")]
    #[diagnostic(help("See that `git clone` works for it with no prompt."))]
    Clone(String, String),
    /// The address is neither HTTPS nor on this machine.
    #[error("`{0}` is no HTTPS address")]
    #[diagnostic(help("Use `https://`. Plain `http://` is only for this machine."))]
    NotHttps(String),
    /// The address holds a password, or a user's name that may be a token.
    #[error("the address has a user or a password, which would go into the lock file")]
    #[diagnostic(help(
        "Take it out. Put a web server's login in `~/.netrc`; git and OCI registries use the \
         logins that git and `docker login` have stored."
    ))]
    PasswordInAddress,
    /// The server wants a login, and there is none for its host.
    #[error("`{0}` needs a login")]
    #[diagnostic(help("{LOG_IN}"))]
    NeedsLogin(String),
    /// The server did not accept the login for its host.
    #[error("`{0}` did not accept your login")]
    #[diagnostic(help("{LOG_IN}"))]
    LoginRefused(String),
    /// A redirect leads to plain HTTP, to no address, or on and on.
    #[error("`{0}` redirects in a circle, or to an address that is not HTTPS")]
    #[diagnostic(help("Check the address, or tell whoever keeps that server."))]
    BadRedirect(String),
    /// The request failed.
    #[error("failed to download `{0}`")]
    #[diagnostic(help(
        "Check the address, and `HTTPS_PROXY`. For an authority of your own, add it to the \
         system's, or set `SSL_CERT_FILE`."
    ))]
    Request(String, #[source] Box<ureq::Error>),
    /// Only part of the file arrived. The second field says how much.
    #[error("the download of `{0}` was cut short {1}")]
    #[diagnostic(help("Try again. Nothing was installed."))]
    CutShort(String, String),
    /// The file is larger than this many bytes.
    #[error("`{0}` is over the limit of {mebibytes} MiB", mebibytes = .1 >> 20)]
    #[diagnostic(help("See that it is the file that you mean."))]
    TooLarge(String, u64),
    /// The offline mirror lacks this file.
    #[error("the mirror has no `{0}`")]
    #[diagnostic(help("Make it anew with `ralph plugin sync --export`."))]
    NotInMirror(String),
    /// The plugin's source has no file.
    #[error("there is no such plugin at `{0}`")]
    #[diagnostic(help("Check the path or the address. If it is private: {LOG_IN}"))]
    NotFound(String),
}

/// Why a plugin cannot be pulled from an OCI registry, or pushed to one.
#[derive(Debug, Error, Diagnostic)]
pub enum OciError {
    /// The reference does not parse.
    #[error("`{0}` is no OCI reference")]
    #[diagnostic(help("Use such as `oci://ghcr.io/team/plugin:1.0.0`."))]
    BadReference(String, #[source] oci_client::ParseError),
    /// The registry denied access. The last field says with which credentials.
    #[error("`{0}` refuses `{1}` {2}")]
    #[diagnostic(help(
        "Log in with `docker login {0}`, and check the name: some registries refuse what they do \
         not have."
    ))]
    Refused(String, String, &'static str),
    /// The registry has no such repository or tag.
    #[error("`{0}` has no `{1}`")]
    #[diagnostic(help("Check the name and the tag."))]
    NotFound(String, String),
    /// A request failed for another reason.
    #[error("failed to use `{0}`")]
    #[diagnostic(help("Check the address, and `HTTPS_PROXY`."))]
    Request(String, #[source] Box<dyn std::error::Error + Send + Sync>),
    /// Docker's identity token could not be exchanged for an access token.
    #[error("`{0}` did not accept Docker's stored token")]
    #[diagnostic(help("Log in again, with `docker login {0}` or your cloud's own command."))]
    TokenRefused(String),
    /// Docker's stored credentials do not decode.
    #[error("Docker's stored password for `{0}` cannot be read")]
    #[diagnostic(help("Log in again with `docker login {0}`."))]
    BadCredentials(String),
    /// The reference names something else, such as a container image.
    #[error("`{0}` is no WebAssembly component, which has one layer of the type `{1}`")]
    #[diagnostic(help("Name what `ralph plugin publish` has put there."))]
    NotAComponent(String, &'static str),
    /// A version's tag already stands for other bytes.
    #[error("`{0}` has been published already, with other bytes")]
    #[diagnostic(help(
        "Raise `version` in the plugin's manifest, and build and publish it again."
    ))]
    TagTaken(String),
    /// The layer's bytes do not have its digest.
    #[error("`{0}` has been changed")]
    #[diagnostic(help("Tell whoever keeps that registry."))]
    Changed(String, #[source] oci_client::errors::DigestError),
}

/// Why a plugin cannot be chosen, installed or loaded.
#[derive(Debug, Error, Diagnostic)]
pub enum PluginError {
    /// A name was given, and this machine has no registry.
    #[error("there is no registry to ask for `{0}`")]
    #[diagnostic(help("Add one with `ralph registry add`, or give a `.wasm` file or an address."))]
    NoRegistry(String),
    /// No registry lists the name.
    #[error("no registry has a plugin `{0}`")]
    #[diagnostic(help("`ralph plugin search` shows those that there are."))]
    Unlisted(String),
    /// Several registries list the name.
    #[error("the name `{0}` is claimed by the registries {1}")]
    #[diagnostic(help("Say which you mean: `ralph plugin add {0} --registry NAME`."))]
    Ambiguous(String, String),
    /// The registry lists only other versions.
    #[error("no version of `{0}` is in the range {1}")]
    #[diagnostic(help("The registry has {2}."))]
    NoVersion(String, VersionReq, String),
    /// A source's bytes are not those that were approved or asked for.
    #[error("the file from `{0}` {1}")]
    #[diagnostic(help("{TELL_PUBLISHER}"))]
    WrongBytes(String, DigestMismatch),
    /// A source has a plugin of another name.
    #[error("`{0}` has the plugin `{1}` in place of `{2}`")]
    #[diagnostic(help("{TELL_PUBLISHER}"))]
    WrongName(String, String, String),
    /// A source no longer has the bytes that a lock file pins.
    #[error("the plugin `{0}` from `{1}` {2}")]
    #[diagnostic(help(
        "Nothing was installed. If that change is meant, `ralph plugin update {0}` takes it."
    ))]
    ChangedAtSource(String, String, DigestMismatch),
    /// The store no longer has the bytes that a lock file pins.
    #[error("the installed plugin `{0}` {1}")]
    #[diagnostic(help("Run `ralph plugin sync`."))]
    ChangedInStore(String, DigestMismatch),
    /// A pinned plugin is not in the store.
    #[error("the plugin `{0}` is in a lock file, and not installed on this machine")]
    #[diagnostic(help("Run `ralph plugin sync`."))]
    NotInstalled(String),
    /// A lock file pins a plugin under another's name.
    #[error("what is pinned as `{0}` is the plugin `{1}`")]
    #[diagnostic(help("Use `ralph plugin remove {0}`, and add the right one."))]
    PinnedAsAnother(String, String),
    /// A registry has revoked the plugin's digest.
    #[error("the registry `{0}` has revoked the plugin `{1}` {2}: {3}")]
    #[diagnostic(help(
        "Take another version with `ralph plugin update {1}`, or use `ralph plugin remove {1}`."
    ))]
    Revoked(String, String, String, String),
    /// A pinned plugin has been revoked, and an update has found nothing to put in its place.
    #[error("the source of `{0}` has no other version that can be used, and {1}")]
    #[diagnostic(help(
        "Add another version with `ralph plugin add`, or use `ralph plugin remove {0}`."
    ))]
    NoReplacement(String, Box<PluginError>),
    /// The plugin asks for more than a registry approved it with.
    #[error(
        "the plugin `{0}` asks to {1}, which is above the ceiling that the registry `{2}` has \
         approved for it"
    )]
    #[diagnostic(help("Ask its reviewer, or its author for a version that asks for less."))]
    AboveCeiling(String, Privilege, String),
}

/// Why a vetted registry cannot be added, removed or believed.
#[derive(Debug, Error, Diagnostic)]
pub enum RegistryError {
    /// This machine has no registry of that name. The hint lists those that it has.
    #[error("there is no registry `{0}`")]
    Unknown(String, #[help] String),
    /// The name is not one that a registry can have.
    #[error("a registry cannot be named `{0}`")]
    #[diagnostic(help("Use lower-case letters, digits and hyphens."))]
    BadName(String),
    /// The key is not a minisign public key.
    #[error("that is no root key")]
    #[diagnostic(help(
        "Give `--key` the 56 characters that `ralph registry init` has printed for its keeper."
    ))]
    BadKey,
    /// This file of rules allows no further registry.
    #[error("`{0}` allows only its own registries")]
    #[diagnostic(help("Ask whoever keeps that file."))]
    Forbidden(PathBuf),
    /// The name already stands for another address or key.
    #[error("there is another registry named `{0}`")]
    #[diagnostic(help(
        "If it has only rotated its keys, `ralph registry refresh` follows that. Else remove it \
         first, or use another name."
    ))]
    NameTaken(String),
    /// The registry is not among those that the user has added.
    #[error("you have added no registry `{0}`")]
    #[diagnostic(help(
        "`ralph registry list` shows them. One that a file of rules names is taken out there."
    ))]
    NotAdded(String),
    /// No revocation by a registry of that name is on record.
    #[error("this machine has seen no revocation by a registry `{0}`")]
    #[diagnostic(help("Use the name that the message about the revoked plugin gives."))]
    NothingRevoked(String),
    /// The record of revocations would become too large to read.
    #[error("the registry `{0}` has more revocations than this machine can keep")]
    #[diagnostic(help("Tell its keeper. `ralph registry forget` drops those of any registry."))]
    TooManyRevocations(String),
    /// The registry's documents do not verify.
    #[error("the registry `{0}` {1}")]
    Defective(String, Defect, #[help] &'static str),
    /// The root or the index has expired. The last field is the command that renews it.
    #[error("the {0} of the registry `{1}` expired at {2:.0}")]
    #[diagnostic(help(
        "Its keeper has to run `ralph registry {3}`. Check this machine's clock too."
    ))]
    Expired(&'static str, String, Timestamp, &'static str),
}

/// What is wrong with a registry's documents. Each message follows "the registry `name`".
#[derive(Debug, Error)]
pub enum Defect {
    /// There is no first root.
    #[error("has no `{0}`")]
    NoRoot(String),
    /// No root is signed by the pinned key.
    #[error("is not signed by the key that is pinned for it")]
    WrongKey,
    /// A root lacks the signature of the root before it.
    #[error("skips a key rotation: `{0}` is not signed by the root key before it")]
    RootNotEndorsed(String),
    /// A root's file holds another version, or another registry's root.
    #[error("skips a key rotation: `{0}` is version {1} of `{name}`", name = headline(.2, 80))]
    RootOutOfPlace(String, u32, String),
    /// The index belongs to a later root than any that is served.
    #[error("skips a key rotation: `{0}` is missing")]
    RootMissing(String),
    /// A root lacks its own key's signature.
    #[error("has a `{0}` that its own key has not signed")]
    RootNotSelfSigned(String),
    /// The index lacks the signature of the latest root's index key.
    #[error("has an index that is missing, has been changed, or is signed with a wrong key")]
    IndexNotSigned,
    /// The index is another registry's.
    #[error("has the index of `{}`", headline(.0, 80))]
    ForeignIndex(String),
    /// The index lists a name that no plugin can have.
    #[error("lists `{}`, which is no plugin's name", headline(.0, 80))]
    BadPluginName(String),
    /// A document does not parse.
    #[error("has a broken `{0}`: {1}")]
    Malformed(String, serde_json::Error),
    /// A document's `format` is higher than this version knows.
    #[error("is in a newer format than this ralph knows")]
    NewerFormat,
    /// A document's `type` is not the one for its file.
    #[error("has another kind of document as `{0}`")]
    WrongType(String),
    /// A root that this machine has seen is gone or changed.
    #[error("no longer has the root {0} that this machine has seen")]
    RootRolledBack(u32),
    /// The index's serial is lower than one that this machine has seen.
    #[error("serves an older index (serial {0}) than this machine has seen (serial {1})")]
    IndexRolledBack(u64, u64),
    /// The index has changed, and its serial has not.
    #[error("serves another index under the serial {0} than this machine has seen")]
    IndexReplaced(u64),
}

impl Defect {
    /// Returns the error that says that `registry` has this defect.
    pub(crate) fn of(self, registry: &str) -> RegistryError {
        let hint = match self {
            Self::NoRoot(_) => {
                "Check its address. If it is private, put its login in `~/.netrc`, or set \
                 `RALPH_REGISTRY_HOST` and `RALPH_REGISTRY_TOKEN`."
            }
            Self::WrongKey => {
                "Get its root key from its keeper, by another way than the registry itself. If \
                 the key is new, run `ralph registry refresh` once the rotation is published."
            }
            Self::IndexNotSigned | Self::RootMissing(_) => {
                "If an index or a key rotation is being published just now, run `ralph registry \
                 refresh` in a while. Else tell its keeper."
            }
            Self::NewerFormat => "Upgrade ralph.",
            Self::RootRolledBack(_) | Self::IndexRolledBack(..) | Self::IndexReplaced(_) => {
                "That could hide a revocation. If a mirror is behind, update it; else tell the \
                 registry's keeper."
            }
            _ => "Install nothing from it, and tell its keeper.",
        };
        RegistryError::Defective(registry.to_owned(), self, hint)
    }
}

/// Why a registry's maintainer cannot make a change.
#[derive(Debug, Error, Diagnostic)]
pub enum PublishError {
    /// The keys' directory is inside the registry's.
    #[error("the secret keys would be published with the registry")]
    #[diagnostic(help("Give `--keys` a folder outside it."))]
    KeysInside,
    /// The secret key of this role is neither in the directory nor in the environment.
    #[error("the registry's {0} key is not in `{1}`")]
    #[diagnostic(help(
        "Name its folder with `--keys`, or put the key's text in `RALPH_REGISTRY_KEY`."
    ))]
    NoKey(&'static str, PathBuf),
    /// The name is not one that a registry can have.
    #[error("a registry cannot be named `{0}`")]
    #[diagnostic(help("Give `--name` lower-case letters, digits and hyphens."))]
    BadName(String),
    /// The directory already has a root.
    #[error("`{0}` is a registry already")]
    #[diagnostic(help("`ralph registry rotate` gives it new keys."))]
    Exists(PathBuf),
    /// The directory lacks a root, or the file of approvals.
    #[error("`{0}` is no registry")]
    #[diagnostic(help("Name its folder with `--dir`, or make one with `ralph registry init`."))]
    NotARegistry(PathBuf),
    /// The latest root does not parse.
    #[error("`{0}` is damaged")]
    #[diagnostic(help("Put it back as it was."))]
    DamagedRoot(PathBuf, #[source] serde_json::Error),
    /// The last index does not parse, so its revocations are unknown.
    #[error("`{0}` is damaged")]
    #[diagnostic(help("Put it back as it was, so that no revocation is lost."))]
    DamagedIndex(PathBuf, #[source] serde_json::Error),
    /// The last index has these revocations, and the file of approvals lacks them.
    #[error("`{0}` lacks what the last index has revoked: {1}")]
    #[diagnostic(help(
        "Nothing was signed. A revocation is for good: restore the file, or use `ralph registry \
         revoke DIGEST --reason WHY`."
    ))]
    DropsRevocation(PathBuf, String),
    /// The bytes to approve have been revoked.
    #[error("{0} has been revoked")]
    #[diagnostic(help("Approve a mended version."))]
    Revoked(Digest),
    /// The name and version to approve already stand for other bytes.
    #[error("`{0}` {1} has been approved with other bytes")]
    #[diagnostic(help("Give this one a new version."))]
    VersionTaken(String, Version),
    /// What is to be revoked is neither an approved name nor a digest.
    #[error("the registry has not approved `{0}`")]
    #[diagnostic(help("Give `NAME`, `NAME@VERSION` or a digest."))]
    NotApproved(String),
}

/// What is wrong with a file of rules, or what it forbids. The first field is that file.
#[derive(Debug, Error, Diagnostic)]
pub enum RulesError {
    /// `RALPH_RULES` names no file.
    #[error("`RALPH_RULES` is `{0}`, which is no file")]
    #[diagnostic(help("Correct it."))]
    Missing(PathBuf),
    /// A project's file would loosen the rules.
    #[error(
        "`{0}` cannot be used: a project can only tighten the rules, so it cannot have \
         `registries` or `trust`"
    )]
    #[diagnostic(help("Correct it."))]
    ProjectLoosens(PathBuf),
    /// A registry's name is invalid, or an earlier file has it for another address.
    #[error("`{0}` cannot be used: the registry `{1}` is another file's, or that is no plain name")]
    #[diagnostic(help("Correct it."))]
    BadRegistry(PathBuf, String),
    /// `grants` has a key that is no kind of grant.
    #[error("`{0}` cannot be used")]
    #[diagnostic(help("Correct it."))]
    BadGrants(PathBuf, #[source] UnknownGrantKind),
    /// The file forbids a plugin.
    #[error("`{0}` forbids the plugin `{1}`")]
    #[diagnostic(forward(2))]
    ForbidsPlugin(PathBuf, String, #[source] Objection),
    /// The file forbids an agent as it is configured.
    #[error("`{0}` forbids the agent `{1}`")]
    #[diagnostic(forward(2))]
    ForbidsAgent(PathBuf, String, #[source] Objection),
    /// A guard that the file requires is neither bundled nor installed.
    #[error("the rules in `{0}` require the guard `{1}`, which is not installed")]
    GuardMissing(PathBuf, String, #[help] &'static str),
    /// The plugin that has a required guard's name is of another kind.
    #[error("the rules in `{0}` require the guard `{1}`, and that plugin is no guard")]
    #[diagnostic(help("Ask whoever keeps that file."))]
    NotAGuard(PathBuf, String),
    /// The sandbox's tier is weaker than `min_sandbox`.
    #[error("`{0}` requires at least the sandbox `{1}`, and this would be `{2}`")]
    WeakSandbox(PathBuf, &'static str, String, #[help] Option<String>),
}

/// Why a file of rules forbids a plugin or an agent.
#[derive(Debug, Error, Diagnostic)]
pub enum Objection {
    /// The plugin asks for more than `grants` allows.
    #[error("it asks to {0}, which is above the ceiling")]
    #[diagnostic(help("{ASK_OWNER}"))]
    AboveCeiling(Privilege),
    /// `bundled` does not list the plugin.
    #[error("it is not among the bundled plugins that are allowed")]
    #[diagnostic(help("{ASK_OWNER}"))]
    NotListed,
    /// `only_registries` is set, and none of them has approved the plugin.
    #[error("no registry that is allowed has approved {0}")]
    #[diagnostic(help(
        "If the approval is new, run `ralph registry refresh`. Else install it by name from such \
         a registry, or have it approved there."
    ))]
    Unapproved(Digest),
    /// An unapproved plugin has the name of a guard that `guards` requires.
    #[error(
        "it would take the place of a required guard, and none of that file's registries has \
         approved it"
    )]
    #[diagnostic(help("{ASK_OWNER}"))]
    ReplacesGuard,
    /// The file depends on a registry of which this machine has no copy for the key that it names.
    #[error("the index of `{0}` has not been fetched, or not since its key changed")]
    #[diagnostic(help("Run `ralph registry refresh`."))]
    IndexMissing(String),
    /// A registry's index is older than `max_index_age`, in milliseconds.
    #[error("the index of `{0}` was signed more than {limit} ago", limit = duration(*.1))]
    #[diagnostic(help(
        "Run `ralph registry refresh`. If that does not help, its keeper has to sign it again."
    ))]
    IndexStale(String, u64),
    /// The agent's command starts a program that is not allowed.
    #[error("it is set to start `{0}`")]
    #[diagnostic(help("{ASK_OWNER}"))]
    Program(String),
    /// `max_cost` is set, and nothing would enforce it on the agent.
    #[error("it reports no cost, and that file has no other budget that would hold it")]
    #[diagnostic(help("{ASK_OWNER}"))]
    Unbounded,
}

/// Why what a person typed names no plugin.
#[derive(Debug, Error, Diagnostic)]
pub enum SourceError {
    /// `--registry` was given with a file or an address.
    #[error("`{0}` is no name in a registry")]
    #[diagnostic(help("Leave out `--registry`."))]
    NotInRegistry(String),
    /// The text is no file, address or name.
    #[error(
        "`{}` is neither a file nor a plugin's name, which has only lower-case letters, digits \
         and hyphens",
        headline(.0, 80)
    )]
    #[diagnostic(help(
        "Give a `.wasm` file, an `https://` or `oci://` address, or `NAME[@RANGE]`."
    ))]
    BadName(String),
    /// The part after `@` does not parse.
    #[error("`{}` is no range of versions", headline(.0, 80))]
    #[diagnostic(help("Use such as `1.2`, `=1.2.3` or `>=1, <3`."))]
    BadRange(String, #[source] semver::Error),
}
