//! Installing plugins from web servers and OCI registries.

use std::fs;

use crate::support::plugins::Server;
use crate::support::{Env, PYTHON, assert_has, require_program, require_python, tests_dir};

/// Makes another machine, with the same project's lock file.
fn colleague(env: &Env) -> Env {
    let other = Env::new();
    other.write(".agent/plugins.lock", env.read(".agent/plugins.lock"));
    other
}

#[test]
fn a_url_goes_through_the_proxy_trusts_the_systems_authorities_and_is_not_asked_during_a_run() {
    require_python();
    require_program("openssl");
    let mut env = Env::new();
    env.link(which::which("openssl").unwrap());
    env.sh(
        "cd ..; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -subj /CN=authority -keyout ca.key -out ca.pem
$new -subj /CN=plugins.test -keyout server.key -out server.crt -CA ca.pem -CAkey ca.key -addext \
subjectAltName=DNS:plugins.test -addext basicConstraints=CA:FALSE
cat server.key server.crt >server.pem",
    );
    let server = env.web_server();
    env.pack("router", "way", "1.0.0", "");
    env.variables
        .push(("HTTPS_PROXY", format!("http://{}", server.address)));
    env.refuses(
        "plugin add https://plugins.test/way.wasm --yes",
        "SSL_CERT_FILE",
    );
    env.variables.push((
        "SSL_CERT_FILE",
        env.root.join("ca.pem").display().to_string(),
    ));
    env.refuses(
        "plugin add https://plugins.test/cut/way.wasm --yes",
        "was cut short",
    );
    env.refuses(
        "plugin add http://plugins.test/way.wasm --yes",
        "is no HTTPS address",
    );
    env.refuses(
        "plugin add oci://plugins.test/team/way:1 --yes",
        "plugins.test/team/way",
    );
    assert_has(&env.read("../requests"), "GET /v2/");
    env.run("plugin add https://plugins.test/way.wasm --yes")
        .exits(0);

    let mut other = colleague(&env);
    let requests = env.read("../requests");
    other.variables.clone_from(&env.variables);
    other
        .run("-Q")
        .exits(2)
        .complains("not installed on this machine");
    assert_eq!(env.read("../requests"), requests);
    other.refuses("plugin sync", "has not been granted");
    other.run("plugin sync --yes").exits(0);
    assert_eq!(other.installed(), "way@1.0.0");

    env.run("plugin sync --export ../mirror").exits(0);
    drop(server);
    let offline = colleague(&env);
    offline
        .run(&format!(
            "plugin sync --yes --mirror {}",
            env.root.join("mirror").display()
        ))
        .exits(0);
    assert_eq!(offline.installed(), "way@1.0.0");
}

fn oci_registry(env: &Env, more: &str) -> Server {
    let settings = format!(
        "version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: {}/blobs\n\
         http:\n  addr: 127.0.0.1:0\n{more}",
        env.root.display()
    );
    env.write("../registry.yml", settings);
    let mut command = env.command(which::which("docker-registry").unwrap().to_str().unwrap());
    Server::start(command.args(["serve", "../registry.yml"]), |it| {
        Some(
            it.split_once("listening on ")?
                .1
                .split('"')
                .next()?
                .to_owned(),
        )
    })
}

#[test]
fn an_oci_registry_takes_a_plugin_and_gives_back_the_pinned_bytes() {
    require_program("docker-registry");
    require_program("curl");
    let env = Env::new();
    let registry = oci_registry(&env, "");
    let place = format!("oci://{}/team/way", registry.address);
    env.pack("router", "way", "1.0.0", "");
    env.run(&format!("plugin publish ../way.wasm {place}"))
        .exits(0)
        .says("team/way:1.0.0");
    env.run(&format!("plugin publish ../way.wasm {place}:stable"))
        .exits(0);
    env.link(which::which("curl").unwrap());
    let manifest = env.sh(&format!(
        "curl -sf -H 'Accept: \
        application/vnd.oci.image.manifest.v1+json' http://{}/v2/team/way/manifests/1.0.0",
        registry.address
    ));
    assert_has(&manifest, "application/vnd.wasm.config.v0+json");
    assert_has(&manifest, r#""application/wasm""#);

    env.refuses(&format!("plugin add {place}:none --yes"), "has no `");
    env.run(&format!("plugin add {place}:stable --yes"))
        .exits(0);
    env.pack("router", "way", "1.1.0", "");
    env.run(&format!("plugin publish ../way.wasm {place}:stable"))
        .exits(0);
    let other = colleague(&env);
    other.run("plugin sync --yes").exits(0);
    env.run("plugin update").exits(0);
    assert_eq!(
        (other.installed(), env.installed()),
        ("way@1.0.0".into(), "way@1.1.0".into())
    );

    let digest = ralph_model::digest(fs::read(env.root.join("way.wasm")).unwrap());
    env.flip_a_byte(env.sh(&format!(
        "ls ../blobs/docker/registry/v2/blobs/sha256/*/{digest}/data"
    )));
    other.refuses("plugin update", "has been changed");
}

#[test]
fn an_oci_registry_with_a_password_gets_dockers_stored_one() {
    require_program("docker-registry");
    let env = Env::new();
    // The bcrypt of `sesame`.
    env.write(
        "../passwords",
        "team:$2y$04$iWeDaP2VHXCE0Pqaxhii3.ZUyT1.0PmQRaACOuommMNCV4koMM.lC\n",
    );
    let registry = oci_registry(
        &env,
        &format!(
            "auth:\n  htpasswd:\n    realm: test\n    path: {}/passwords\n",
            env.root.display()
        ),
    );
    let host = &registry.address;
    let store = |env: &Env, json: String| env.write("../home/.docker/config.json", json);
    let publish = format!("plugin publish ../way.wasm oci://{host}/way");
    let add = format!("plugin add {host}/way:1.0.0 --yes");
    env.pack("router", "way", "1.0.0", "");
    env.refuses(&publish, "without a password");
    // `team:sesame`, and `team:wrong`.
    store(
        &env,
        format!(r#"{{"auths": {{"{host}": {{"auth": "dGVhbTpzZXNhbWU="}}}}}}"#),
    );
    env.run(&publish).exits(0);
    store(
        &env,
        format!(r#"{{"auths": {{"{host}": {{"auth": "dGVhbTp3cm9uZw=="}}}}}}"#),
    );
    env.refuses(&add, "with the stored password");
    store(&env, r#"{"credsStore": "safe"}"#.to_owned());
    env.script(
        "../bin/docker-credential-safe",
        r#"cat >/dev/null; echo '{"Username": "team", "Secret": "sesame"}'"#,
    );
    env.run(&add).exits(0);
    assert!(!env.read(".agent/plugins.lock").contains("sesame"));

    let mut other = colleague(&env);
    other.refuses("plugin sync --yes", "docker login");
    other.variables.extend([
        ("RALPH_OCI_HOST", host.clone()),
        ("RALPH_OCI_USER", "team".into()),
        ("RALPH_OCI_PASSWORD", "sesame".into()),
    ]);
    other.run("plugin sync --yes").exits(0);
}

#[test]
fn a_registry_with_a_token_service_takes_an_identity_token_or_a_password() {
    require_program("docker-registry");
    require_program("openssl");
    require_python();
    let env = Env::new();
    env.link(which::which("openssl").unwrap());
    env.sh(
        "cd ..; openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test \
            -keyout token.key -out token.pem",
    );
    let mut command = env.command(PYTHON);
    command.arg(tests_dir().join("support/token_server.py"));
    let service = Server::start(command.current_dir(&env.root), |it| Some(it.to_owned()));
    let auth = format!(
        "auth:\n  token:\n    realm: http://{}/token\n    service: ours\n    issuer: test\n    \
         rootcertbundle: {}/token.pem\n",
        service.address,
        env.root.display()
    );
    let registry = oci_registry(&env, &auth);
    let host = &registry.address;
    let log_in = |env: &Env, entry: &str| {
        let config = format!(r#"{{"auths": {{"{host}": {{{entry}}}}}}}"#);
        env.write("../home/.docker/config.json", config);
    };
    let publish = format!("plugin publish ../way.wasm oci://{host}/way");
    env.pack("router", "way", "1.0.0", "");
    env.refuses(&publish, "without a password");
    log_in(&env, r#""identitytoken": "stale""#);
    env.refuses(&publish, "did not accept");
    // Beside the token, Docker stores the user with an empty password.
    log_in(&env, r#""auth": "dGVhbTo=", "identitytoken": "identity""#);
    env.run(&publish).exits(0);
    env.run(&format!("plugin add oci://{host}/way:1.0.0 --yes"))
        .exits(0);
    env.run("plugin update").exits(0).says("nothing newer");

    for entry in [
        r#""identitytoken": "identity""#,
        r#""auth": "dGVhbTpzZXNhbWU=""#,
    ] {
        let other = colleague(&env);
        log_in(&other, entry);
        other.run("plugin sync --yes").exits(0);
        assert_eq!(other.installed(), "way@1.0.0");
    }
}

#[test]
fn a_versions_tag_is_never_overwritten_and_an_update_finds_the_newest() {
    require_program("docker-registry");
    let env = Env::new();
    let registry = oci_registry(&env, "");
    let place = format!("oci://{}/team/way", registry.address);
    let publish = format!("plugin publish ../way.wasm {place}");
    let release = |version| {
        env.pack("router", "way", version, "");
        env.run(&publish).exits(0);
        ralph_model::digest(fs::read(env.root.join("way.wasm")).unwrap())
    };
    release("1.0.0");
    env.run(&publish).exits(0);
    env.pack("router", "way", "1.0.0", "options = []");
    env.refuses(&publish, "has been published already");
    env.refuses(&format!("{publish}:1.0.0"), "has been published already");
    env.run(&format!("plugin info {place}:1.0.0"))
        .exits(0)
        .says("It is not installed.");
    env.run(&format!("plugin add {place}:1.0.0 --yes")).exits(0);

    let digests = ["1.9.0", "1.10.0", "2.0.0-rc.1"].map(release);
    env.run("plugin update")
        .exits(0)
        .says("from 1.0.0 to 1.10.0");
    assert_has(&env.read(".agent/plugins.lock"), "team/way:1.10.0");
    let is_compiled = || env.sh("ls ../home/.ralph/cache/").contains(&digests[1]);
    assert!(is_compiled());

    let key = env.new_registry("corp");
    env.run(&format!("registry add corp ../corp --key {key}"))
        .exits(0);
    env.run(&format!(
        "registry revoke {} --reason leaks --dir ../corp",
        digests[1]
    ))
    .exits(0);
    env.run("registry sign --dir ../corp").exits(0);
    env.run("plugin update")
        .exits(0)
        .says("from 1.10.0 to 1.9.0");
    assert!(!is_compiled());
}
