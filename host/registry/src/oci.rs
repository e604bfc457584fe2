//! Plugins in an OCI registry, in the CNCF's layout for WebAssembly.

use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use ralph_model::{Diagnostic, PLUGIN_LIMIT};
use ralph_runtime::Plugin;
use serde_json::json;

use crate::{Digest, fetch};

const LAYER: &str = "application/wasm";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
/// Docker keeps its own hub's password under this name.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
const DOCKER_HUB_HOSTS: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];
const SILENCE_LIMIT: Duration = Duration::from_mins(2);

struct Repository {
    reference: Reference,
    client: Client,
    auth: RegistryAuth,
    runtime: tokio::runtime::Runtime,
}

impl Repository {
    /// `actions` is `pull`, or `pull,push`.
    fn open(text: &str, actions: &str) -> Result<Self, Diagnostic> {
        let reference: Reference = text.trim_start_matches("oci://").parse().map_err(|error| {
            Diagnostic::new(
                format!("`{text}` is no OCI reference: {error}"),
                "Use such as `oci://ghcr.io/team/plugin:1.0.0`.",
            )
        })?;
        let is_local = format!("http://{}", reference.registry())
            .parse()
            .is_ok_and(|it| fetch::is_loopback(&it));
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
            client: Client::try_from(config).map_err(|it| Diagnostic::from_error(&it))?,
            auth: credentials(&reference, is_local, actions)?,
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
            reference,
        })
    }

    fn explain(&self, error: &OciDistributionError) -> Diagnostic {
        let (reference, registry) = (&self.reference, self.reference.registry());
        let has_code = |codes: &[OciErrorCode]| matches!(error, OciDistributionError::RegistryError { envelope, .. } if envelope.errors.iter().any(|it| codes.contains(&it.code)));
        let is_refused = matches!(
            error,
            OciDistributionError::UnauthorizedError { .. }
                | OciDistributionError::AuthenticationFailure(_)
                | OciDistributionError::ServerError {
                    code: 401 | 403,
                    ..
                }
        );
        if is_refused || has_code(&[OciErrorCode::Unauthorized, OciErrorCode::Denied]) {
            let who = if self.auth == RegistryAuth::Anonymous {
                "without a password"
            } else {
                "with the stored password"
            };
            return Diagnostic::new(
                format!("`{registry}` refuses `{reference}` {who}"),
                format!(
                    "Log in with `docker login {registry}`, and check the name: some registries refuse what they do not have."
                ),
            );
        }
        if has_code(&[OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown]) {
            return Diagnostic::new(
                format!("`{registry}` has no `{reference}`"),
                "Check the name and the tag.",
            );
        }
        Diagnostic::new(
            format!(
                "failed to use `{reference}`: {}",
                Diagnostic::from_error(error)
            ),
            "Check the address, and `HTTPS_PROXY`.",
        )
    }
}

fn credentials(
    reference: &Reference,
    is_local: bool,
    actions: &str,
) -> Result<RegistryAuth, Diagnostic> {
    let registry = reference.registry();
    let variable = |name: &str| {
        std::env::var(format!("RALPH_OCI_{name}"))
            .ok()
            .filter(|it| !it.is_empty())
    };
    // With its host, lest a lock file have the password sent to any other.
    if let (Some(user), Some(password), true) = (
        variable("USER"),
        variable("PASSWORD"),
        variable("HOST").as_deref() == Some(registry),
    ) {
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
            exchange(&address, &token, &scope).map(RegistryAuth::Bearer).ok_or_else(|| {
                Diagnostic::new(
                    format!("`{registry}` did not accept Docker's stored token"),
                    format!(
                        "Log in again, with `docker login {registry}` or your cloud's own command."
                    ),
                )
            })
        }
        Err(CredentialRetrievalError::CredentialDecodingError) => Err(Diagnostic::new(
            format!("Docker's stored password for `{registry}` cannot be read"),
            format!("Log in again with `docker login {registry}`."),
        )),
        // Public plugins need no Docker, and a helper fails for each registry that it does not know.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

/// The name under which Docker keeps a registry's password.
fn stored_name(registry: &str) -> &str {
    if DOCKER_HUB_HOSTS.contains(&registry) {
        DOCKER_HUB
    } else {
        registry
    }
}

/// Docker's identity token is an OAuth refresh token. This trades it for an access token, at the
/// service that the registry at `address` names.
fn exchange(address: &str, identity_token: &str, scope: &str) -> Option<String> {
    let agent = fetch::agent(address.starts_with("https://"));
    let refusal = agent
        .get(address)
        .config()
        .http_status_as_error(false)
        .build()
        .call()
        .ok()?;
    let challenges =
        http_auth::parse_challenges(refusal.headers().get("www-authenticate")?.to_str().ok()?)
            .ok()?;
    let bearer = challenges
        .iter()
        .find(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| {
        bearer
            .params
            .iter()
            .find(|it| it.0 == name)
            .map(|it| it.1.to_unescaped())
    };
    let realm = parameter("realm")?;
    let form = [
        ("grant_type", "refresh_token"),
        ("client_id", "ralph"),
        ("refresh_token", identity_token),
        ("service", &parameter("service").unwrap_or_default()),
        ("scope", scope),
    ];
    let answer = agent
        .post(realm)
        .send_form(form)
        .ok()?
        .body_mut()
        .read_to_vec()
        .ok()?;
    Some(
        serde_json::from_slice::<serde_json::Value>(&answer).ok()?["access_token"]
            .as_str()?
            .to_owned(),
    )
}

/// With `pinned`, it takes that layer, wherever the tag has moved.
pub(crate) fn pull(reference: &str, pinned: Option<&Digest>) -> Result<Vec<u8>, Diagnostic> {
    let it = Repository::open(reference, "pull")?;
    it.runtime.block_on(async {
        let digest = match pinned {
            Some(digest) => it.client.auth(&it.reference, &it.auth, oci_client::RegistryOperation::Pull).await.map(|_| digest.to_string()).map_err(|error| it.explain(&error))?,
            None => match &it.client.pull_image_manifest(&it.reference, &it.auth).await.map_err(|error| it.explain(&error))?.0.layers[..] {
                [layer] if layer.media_type == LAYER => layer.digest.clone(),
                _ => return Err(Diagnostic::new(format!("`{}` is no WebAssembly component, which has one layer of the type `{LAYER}`", it.reference), "Name what `ralph plugin publish` has put there.")),
            },
        };
        // Only the pages that are written take any memory.
        let mut room = vec![0; PLUGIN_LIMIT as usize];
        let mut cursor = Cursor::new(&mut room[..]);
        match it.client.pull_blob(&it.reference, digest.as_str(), &mut cursor).await {
            Ok(()) => Ok(cursor.get_ref()[..cursor.position() as usize].to_vec()),
            Err(OciDistributionError::IoError(error)) if error.kind() == ErrorKind::WriteZero => Err(fetch::too_large(reference, PLUGIN_LIMIT)),
            Err(OciDistributionError::DigestError(error)) => Err(Diagnostic::new(format!("`{reference}` has been changed: {error}"), "Tell whoever keeps that registry.")),
            Err(error) => Err(it.explain(&error)),
        }
    })
}

/// With no tag, the plugin's version is one. Gives the whole reference.
pub fn publish(plugin: &Plugin, reference: &str) -> Result<String, Diagnostic> {
    let has_tag = reference
        .rsplit('/')
        .next()
        .is_some_and(|it| it.contains([':', '@']));
    let it = Repository::open(
        &if has_tag {
            reference.to_owned()
        } else {
            format!("{reference}:{}", plugin.manifest.version.replace('+', "_"))
        },
        "pull,push",
    )?;
    let layers = [ImageLayer::new(
        plugin.bytes().to_vec(),
        LAYER.to_owned(),
        None,
    )];
    let config = json!({
        "created": jiff::Timestamp::now(), "architecture": "wasm", "os": "wasip2", "layerDigests": [Digest::of(plugin)],
        "component": {"imports": plugin.imports, "exports": plugin.exports},
    });
    let config = Config::new(config.to_string(), CONFIG.to_owned(), None);
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.to_owned()),
        ..OciImageManifest::build(&layers, &config, None)
    };
    it.runtime
        .block_on(
            it.client
                .push(&it.reference, &layers, config, &it.auth, Some(manifest)),
        )
        .map_err(|error| it.explain(&error))?;
    Ok(format!("oci://{}", it.reference))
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
