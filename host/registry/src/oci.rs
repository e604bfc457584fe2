//! Plugins in an OCI registry, in the CNCF's layout for WebAssembly.

use std::collections::BTreeMap;
use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use ralph_model::PLUGIN_LIMIT;
use ralph_runtime::Plugin;
use semver::Version;
use serde_json::{Value, json};
use tracing::debug;
use url::Url;

use crate::digest::Digest;
use crate::error::{Error, FetchError, OciError, Result};
use crate::fetch;
use crate::logins::refuse_login_in;

/// The media type of the one layer, which is the plugin's file.
const LAYER: &str = "application/wasm";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
/// The name under which Docker keeps its own hub's password.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
const DOCKER_HUB_HOSTS: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];
/// The longest wait for a connection, or for the next bytes.
const SILENCE_LIMIT: Duration = Duration::from_mins(2);
/// The most pages of tags that are read, so that a server cannot keep a client busy for ever.
const PAGES_LIMIT: usize = 100;

/// A client for one reference, with its credentials.
struct Repository {
    reference: Reference,
    client: Client,
    auth: RegistryAuth,
    runtime: tokio::runtime::Runtime,
}

impl Repository {
    /// Prepares a client. `actions` is the access to ask for: `pull`, or `pull,push`.
    fn open(text: &str, actions: &str) -> Result<Self> {
        refuse_login_in(text)?;
        let reference = Reference::try_from(text.trim_start_matches("oci://"))
            .map_err(|error| OciError::BadReference(text.to_owned(), error))?;
        debug!(%reference, actions, "opening an OCI repository");
        let url = format!("http://{}", reference.registry()).parse();
        let is_local = url.is_ok_and(|url| fetch::is_loopback(&url));
        let config = ClientConfig {
            protocol: if is_local {
                ClientProtocol::HttpsExcept(vec![reference.registry().to_owned()])
            } else {
                ClientProtocol::Https
            },
            connect_timeout: Some(SILENCE_LIMIT),
            read_timeout: Some(SILENCE_LIMIT),
            ..ClientConfig::default()
        };
        Ok(Self {
            client: Client::try_from(config).map_err(Error::other)?,
            auth: credentials(&reference, is_local, actions)?,
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
            reference,
        })
    }

    /// Runs a request to its end.
    fn request<T>(
        &self,
        request: impl Future<Output = Result<T, OciDistributionError>>,
    ) -> Result<T, OciError> {
        self.runtime
            .block_on(request)
            .map_err(|error| self.explain(error))
    }

    /// Returns the digest of the plugin that the reference stands for now.
    fn layer(&self) -> Result<String, OciError> {
        let request = self.client.pull_image_manifest(&self.reference, &self.auth);
        let (manifest, _) = self.request(request)?;
        match &manifest.layers[..] {
            [layer] if layer.media_type == LAYER => Ok(layer.digest.clone()),
            _ => Err(OciError::NotAComponent(self.reference.to_string(), LAYER)),
        }
    }

    /// Whether the reference stands for `plugin` already. It is an error if it has other bytes.
    fn has(&self, plugin: &Plugin) -> Result<bool, OciError> {
        match self.layer() {
            Ok(digest) if digest == Digest::of(plugin).to_string() => Ok(true),
            Ok(_) | Err(OciError::NotAComponent(..)) => {
                Err(OciError::TagTaken(self.reference.to_string()))
            }
            Err(OciError::NotFound(..)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Tells a refusal and a missing image from the client's other errors.
    fn explain(&self, error: OciDistributionError) -> OciError {
        use OciDistributionError::{
            AuthenticationFailure, RegistryError, ServerError, UnauthorizedError,
        };
        let reference = self.reference.to_string();
        let registry = self.reference.registry().to_owned();
        let has_code = |code| match &error {
            RegistryError { envelope, .. } => envelope.errors.iter().any(|it| it.code == code),
            _ => false,
        };
        let is_refused = matches!(
            error,
            UnauthorizedError { .. }
                | AuthenticationFailure(_)
                | ServerError {
                    code: 401 | 403,
                    ..
                }
        );
        if is_refused || has_code(OciErrorCode::Unauthorized) || has_code(OciErrorCode::Denied) {
            let credentials = match self.auth {
                RegistryAuth::Anonymous => "without a password",
                _ => "with the stored password",
            };
            OciError::Refused(registry, reference, credentials)
        } else if has_code(OciErrorCode::ManifestUnknown)
            || has_code(OciErrorCode::NameUnknown)
            || has_code(OciErrorCode::NotFound)
            || matches!(error, ServerError { code: 404, .. })
        {
            OciError::NotFound(registry, reference)
        } else {
            OciError::Request(reference, error.into())
        }
    }
}

/// Finds the credentials for a reference: in the `RALPH_OCI_*` variables, or else Docker's.
fn credentials(
    reference: &Reference,
    is_local: bool,
    actions: &str,
) -> Result<RegistryAuth, OciError> {
    let registry = reference.registry();
    let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
    // The host must match, so that a lock file cannot have the password sent to another.
    if variable("RALPH_OCI_HOST").as_deref() == Some(registry)
        && let Some(user) = variable("RALPH_OCI_USER")
        && let Some(password) = variable("RALPH_OCI_PASSWORD")
    {
        return Ok(RegistryAuth::Basic(user, password));
    }
    match docker_credential::get_credential(stored_name(registry)) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(token)) => {
            let scheme = if is_local { "http" } else { "https" };
            let address = format!("{scheme}://{}/v2/", reference.resolve_registry());
            let scope = format!("repository:{}:{actions}", reference.repository());
            match exchange(&address, &token, &scope) {
                Ok(auth) => auth.ok_or_else(|| OciError::TokenRefused(registry.to_owned())),
                Err(error) => Err(OciError::Request(reference.to_string(), error.into())),
            }
        }
        Err(
            CredentialRetrievalError::CredentialDecodingError
            | CredentialRetrievalError::CredentialMismatchError,
        ) => Err(OciError::BadCredentials(registry.to_owned())),
        // Public plugins need no Docker, and its helpers fail for a registry that they do not know.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

/// Returns the name under which Docker keeps a registry's password.
fn stored_name(registry: &str) -> &str {
    if DOCKER_HUB_HOSTS.contains(&registry) {
        DOCKER_HUB
    } else {
        registry
    }
}

/// Exchanges Docker's identity token, which is an OAuth refresh token, for an access token. The
/// registry at `address` names the service that does that when it refuses a request. Returns `None`
/// if the token is not accepted. No redirect is followed, so that no other server can ask for it.
fn exchange(
    address: &str,
    identity_token: &str,
    scope: &str,
) -> Result<Option<RegistryAuth>, ureq::Error> {
    let client = fetch::client();
    let probe = client.get(address).call()?;
    if probe.status().is_success() {
        return Ok(Some(RegistryAuth::Anonymous));
    }
    let headers = probe.headers().get_all("www-authenticate").iter();
    let parsed = headers.filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok());
    let mut challenges = parsed.flatten();
    let Some(bearer) = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok(None);
    };
    let parameter = |name: &str| {
        let found = bearer
            .params
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name));
        found
            .map(|(_, value)| value.to_unescaped())
            .unwrap_or_default()
    };
    let realm = parameter("realm");
    match (Url::parse(address), Url::parse(&realm)) {
        (Ok(registry), Ok(service)) if fetch::may_lead_to(&registry, &service) => {}
        _ => return Err(ureq::Error::RequireHttpsOnly(realm)),
    }
    let form = [
        ("grant_type", "refresh_token"),
        ("client_id", "ralph"),
        ("refresh_token", identity_token),
        ("service", &parameter("service")),
        ("scope", scope),
    ];
    let mut response = client.post(realm).send_form(form)?;
    if response.status().is_server_error() {
        return Err(ureq::Error::StatusCode(response.status().as_u16()));
    }
    let body = response.body_mut().read_to_vec()?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let token = answer["access_token"].as_str().or(answer["token"].as_str());
    // The client puts the token in a header without checking it.
    let token = token.filter(|it| it.bytes().all(|byte| byte.is_ascii_graphic()));
    Ok(token.map(|it| RegistryAuth::Bearer(it.to_owned())))
}

/// Reads a tag as a version. It may begin with `v`, and has `_` where the version has `+`.
fn version_of(tag: &str) -> Option<Version> {
    let version = tag.strip_prefix('v').unwrap_or(tag);
    version.replace('_', "+").parse().ok()
}

/// Returns the version that a reference's tag names, unless a digest fixes the reference.
pub(crate) fn tagged_version(text: &str) -> Option<Version> {
    let reference = Reference::try_from(text.trim_start_matches("oci://")).ok()?;
    version_of(reference.tag().filter(|_| reference.digest().is_none())?)
}

/// Lists the versions among the tags of a reference's repository, each with its own reference.
pub(crate) fn versions(text: &str) -> Result<BTreeMap<Version, String>> {
    let repository = Repository::open(text, "pull")?;
    let Repository {
        client,
        reference,
        auth,
        ..
    } = &repository;
    let untagged = text.rsplit_once(':').map_or(text, |(name, _)| name);
    let mut versions = BTreeMap::new();
    let mut last = None;
    for _ in 0..PAGES_LIMIT {
        let request = client.list_tags(reference, auth, None, last.as_deref());
        let mut tags = repository.request(request)?.tags;
        for tag in &tags {
            versions.extend(version_of(tag).map(|it| (it, format!("{untagged}:{tag}"))));
        }
        // A registry that has no pages gives the whole list again.
        if tags.is_empty() || last.is_some_and(|it| tags.contains(&it)) {
            break;
        }
        last = tags.pop();
    }
    Ok(versions)
}

/// Downloads a plugin: the `pinned` layer wherever the tag has moved, or else the tag's.
pub(crate) fn pull(text: &str, pinned: Option<&Digest>) -> Result<Vec<u8>> {
    let repository = Repository::open(text, "pull")?;
    let Repository {
        client,
        reference,
        auth,
        runtime,
    } = &repository;
    let digest = if let Some(digest) = pinned {
        repository.request(client.auth(reference, auth, RegistryOperation::Pull))?;
        digest.to_string()
    } else {
        repository.layer()?
    };
    // A buffer of fixed size enforces the limit. Only the pages that are written take memory.
    let mut buffer = vec![0; PLUGIN_LIMIT as usize];
    let mut cursor = Cursor::new(&mut buffer[..]);
    match runtime.block_on(client.pull_blob(reference, digest.as_str(), &mut cursor)) {
        Ok(()) => Ok(cursor.get_ref()[..cursor.position() as usize].to_vec()),
        Err(OciDistributionError::IoError(error)) if error.kind() == ErrorKind::WriteZero => {
            Err(FetchError::TooLarge(text.to_owned(), PLUGIN_LIMIT).into())
        }
        Err(OciDistributionError::DigestError(error)) => {
            Err(OciError::Changed(text.to_owned(), error).into())
        }
        Err(error) => Err(repository.explain(error).into()),
    }
}

/// Pushes a plugin to an OCI registry, and returns its whole reference. If `target` has no tag,
/// the plugin's version is the tag. A tag that is a version is never moved to other bytes.
pub fn publish(plugin: &Plugin, target: &str) -> Result<String> {
    let mut target = target.to_owned();
    let last_segment = target.rsplit('/').next().unwrap_or_default();
    if !last_segment.contains([':', '@']) {
        target = format!("{target}:{}", plugin.manifest.version.replace('+', "_"));
    }
    let mut repository = Repository::open(&target, "pull,push")?;
    if repository.reference.tag().and_then(version_of).is_some() {
        let mut has_it = repository.has(plugin);
        // Some registries refuse to be asked about a repository until an upload has made it.
        if let Err(OciError::Refused(..)) = has_it {
            let digest = Digest::of(plugin).to_string();
            let bytes = plugin.bytes().to_vec();
            let client = &repository.client;
            repository.request(client.push_blob(&repository.reference, bytes, &digest))?;
            repository = Repository::open(&target, "pull,push")?;
            has_it = repository.has(plugin);
        }
        if has_it? {
            return Ok(format!("oci://{}", repository.reference));
        }
    }
    let layer = ImageLayer::new(plugin.bytes().to_vec(), LAYER.to_owned(), None);
    let layers = &[layer];
    let config = json!({
        "created": jiff::Timestamp::now(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(plugin)],
        "component": {"imports": plugin.imports, "exports": plugin.exports},
    });
    let config = Config::new(config.to_string(), CONFIG.to_owned(), None);
    let mut manifest = OciImageManifest::build(layers, &config, None);
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.to_owned());
    let Repository {
        client,
        reference,
        auth,
        ..
    } = &repository;
    repository.request(client.push(reference, layers, config, auth, Some(manifest)))?;
    Ok(format!("oci://{reference}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_docker_hub_gets_docker_hubs_password() {
        assert_eq!(stored_name("docker.io"), DOCKER_HUB);
        for other in [
            "notdocker.io",
            "evil.docker.io",
            "docker.io.example.org",
            "docker.io:5000",
        ] {
            assert_eq!(stored_name(other), other);
        }
    }
}
