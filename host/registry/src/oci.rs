//! Plugins in an OCI registry, in the CNCF's layout for WebAssembly.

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
use serde_json::{Value, json};
use tracing::debug;

use crate::digest::Digest;
use crate::error::{Error, FetchError, OciError, Result};
use crate::fetch;

/// The media type of the one layer, which is the plugin's file.
const LAYER: &str = "application/wasm";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
/// The name under which Docker keeps its own hub's password.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
const DOCKER_HUB_HOSTS: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];
/// The longest wait for a connection, or for the next bytes.
const SILENCE_LIMIT: Duration = Duration::from_mins(2);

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
        } else if has_code(OciErrorCode::ManifestUnknown) || has_code(OciErrorCode::NameUnknown) {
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
            exchange(&address, &token, &scope)
                .map(RegistryAuth::Bearer)
                .ok_or_else(|| OciError::TokenRefused(registry.to_owned()))
        }
        Err(CredentialRetrievalError::CredentialDecodingError) => {
            Err(OciError::BadCredentials(registry.to_owned()))
        }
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
/// registry at `address` names the service that does that when it refuses a request.
fn exchange(address: &str, identity_token: &str, scope: &str) -> Option<String> {
    let client = fetch::client(address.starts_with("https://"));
    let probe = client.get(address).config().http_status_as_error(false);
    let refusal = probe.build().call().ok()?;
    let header = refusal.headers().get("www-authenticate")?.to_str().ok()?;
    let mut challenges = http_auth::parse_challenges(header).ok()?.into_iter();
    let bearer = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| {
        let (_, value) = bearer.params.iter().find(|(key, _)| *key == name)?;
        Some(value.to_unescaped())
    };
    let form = [
        ("grant_type", "refresh_token"),
        ("client_id", "ralph"),
        ("refresh_token", identity_token),
        ("service", &parameter("service").unwrap_or_default()),
        ("scope", scope),
    ];
    let mut response = client.post(parameter("realm")?).send_form(form).ok()?;
    let answer: Value = serde_json::from_slice(&response.body_mut().read_to_vec().ok()?).ok()?;
    Some(answer["access_token"].as_str()?.to_owned())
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
        let (manifest, _) = repository.request(client.pull_image_manifest(reference, auth))?;
        match &manifest.layers[..] {
            [layer] if layer.media_type == LAYER => layer.digest.clone(),
            _ => return Err(OciError::NotAComponent(reference.to_string(), LAYER).into()),
        }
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
/// the plugin's version is the tag.
pub fn publish(plugin: &Plugin, target: &str) -> Result<String> {
    let mut target = target.to_owned();
    let last_segment = target.rsplit('/').next().unwrap_or_default();
    if !last_segment.contains([':', '@']) {
        target = format!("{target}:{}", plugin.manifest.version.replace('+', "_"));
    }
    let repository = Repository::open(&target, "pull,push")?;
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
