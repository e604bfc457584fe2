//! Registries and plugins on web servers that want a login.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use fs_err as fs;
use ralph_registry::{Address, Installer, Logins, Scope, Source};

use crate::support::{LOCK_FILE, Machine, Maintainer, USER_RULES, assert_refused, way};

/// The login `team:sesame`.
const BASIC: &str = "Basic dGVhbTpzZXNhbWU=";
const BEARER: &str = "Bearer sesame";

/// A web server on loopback.
struct Server {
    host: String,
    /// The `Authorization` of each request, which is empty if it had none.
    logins: Receiver<String>,
}

/// A status with any headers after it, and a body.
type Answer = (String, Vec<u8>);

/// Starts a server. `answer` gets each request's path and `Authorization`.
fn serve(answer: impl Fn(&str, &str) -> Answer + Send + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let (sender, logins) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
            let login = head
                .iter()
                .find_map(|it| it.strip_prefix("authorization: "));
            let login = login.unwrap_or_default();
            sender.send(login.to_owned()).unwrap();
            let (status, body) = answer(head[0].split(' ').nth(1).unwrap(), login);
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    Server { host, logins }
}

fn redirect(to: &str) -> Answer {
    (format!("302 Found\r\nlocation: {to}"), Vec::new())
}

/// Returns an installer that has these variables, and no others.
fn logged_in(machine: &Machine, variables: &[(&str, &str)]) -> Installer {
    let mut installer = machine.installer(None).unwrap();
    let value = |name: &str| variables.iter().find(|it| it.0 == name);
    installer.logins = Logins::new(|name| value(name).map(|it| it.1.to_owned()));
    installer
}

#[test]
fn a_registry_behind_a_login_gets_it_from_variables_or_netrc() {
    const HOST: &str = "RALPH_REGISTRY_HOST";
    const TOKEN: &str = "RALPH_REGISTRY_TOKEN";
    let corp = Maintainer::new("corp", &way("1.0.0"));
    let directory = corp.path("");
    let server = serve(
        move |path, login| match fs::read(directory.join(&path[1..])) {
            _ if login != BASIC && login != BEARER => ("401 No".into(), Vec::new()),
            Ok(bytes) => ("200 OK".into(), bytes),
            Err(_) => ("404 No".into(), Vec::new()),
        },
    );
    let host = server.host.as_str();
    let address = Address::new(&format!("http://{host}"), &corp.address.key);
    let machine = Machine::new();
    let add = |variables: &[_]| logged_in(&machine, variables).add_registry("c", address.clone());
    assert_refused(add(&[]), "needs a login");
    assert_refused(add(&[(TOKEN, "sesame")]), "needs a login");
    assert_refused(
        add(&[(HOST, "127.0.0.1"), (TOKEN, "sesame")]),
        "needs a login",
    );
    assert_refused(add(&[(HOST, host), (TOKEN, "old")]), "did not accept");
    add(&[(HOST, host), (TOKEN, "sesame")]).unwrap();
    let user = ("RALPH_REGISTRY_USER", "team");
    add(&[(HOST, host), user, ("RALPH_REGISTRY_PASSWORD", "sesame")]).unwrap();

    machine.write(".netrc", "machine 127.0.0.1 login team password sesame");
    let home = machine.path("").display().to_string();
    let mut installer = logged_in(&machine, &[("HOME", &home)]);
    let (source, _) = Source::parse("way", None).unwrap();
    let candidate = installer.resolve(&source, Some("way"), None).unwrap();
    installer.pin(Scope::Project, "way", candidate.pin).unwrap();
    let lock = fs::read_to_string(machine.path(LOCK_FILE)).unwrap();
    assert!(lock.contains(host) && !lock.contains("sesame"));
}

#[test]
fn a_login_follows_a_redirect_only_within_its_own_server() {
    let storage = serve(|_, _| ("200 OK".into(), way("1.0.0").bytes().to_vec()));
    let elsewhere = format!("http://{}/blob", storage.host);
    let server = serve(move |path, _| match path {
        "/way.wasm" => redirect("moved.wasm"),
        "/moved.wasm" => redirect(&elsewhere),
        "/private.wasm" => redirect("/sign-in"),
        "/sign-in" => ("200 OK\r\ncontent-type: text/html".into(), b"<form>".into()),
        "/file.wasm" => redirect("file:///way.wasm"),
        _ => redirect(path),
    });
    let machine = Machine::new();
    let host = server.host.as_str();
    let variables = [
        ("RALPH_REGISTRY_HOST", host),
        ("RALPH_REGISTRY_TOKEN", "sesame"),
    ];
    let get = |name| {
        let (source, _) = Source::parse(&format!("http://{host}/{name}.wasm"), None).unwrap();
        logged_in(&machine, &variables).resolve(&source, None, None)
    };
    assert_eq!(get("way").unwrap().pin.version, "1.0.0");
    assert_eq!(Vec::from_iter(server.logins.try_iter()), [BEARER, BEARER]);
    assert_eq!(Vec::from_iter(storage.logins.try_iter()), [""]);
    assert_refused(get("private"), "did not accept your login");
    assert_refused(get("circle"), "redirects in a circle");
    assert_refused(get("file"), "not HTTPS");
}

#[test]
fn a_login_in_an_address_is_neither_stored_nor_shown() {
    let (machine, corp) = crate::support::with_registry();
    let check = |result: crate::support::Result| {
        let error = result.unwrap_err();
        assert!(
            error.message.contains("has a user or a password"),
            "{error}"
        );
        assert!(!format!("{error:?}").contains("sesame"));
    };
    for address in [
        "https://team:sesame@",
        "http://sesame@",
        "oci://t:sesame@",
        "t:sesame@",
    ] {
        check(machine.add(&format!("{address}127.0.0.1:0/way")));
    }
    let address = |url| Address::new(url, &corp.address.key);
    for url in [
        "https://sesame@127.0.0.1:0",
        "git+https://t:sesame@127.0.0.1:0/r",
    ] {
        check(machine.add_registry("other", &address(url)));
    }
    let ssh = "git+ssh://git@127.0.0.1:0/r";
    assert_eq!(address(ssh).public_url(), ssh);

    // The rules can name such an address, and a mirror makes it unnecessary to ask there.
    let mirror = machine.export().unwrap();
    let file = format!("plugins/{}.wasm", way("1.0.0").digest());
    machine.write(&format!("mirror/{file}"), way("1.0.0").bytes());
    let private = "git+https://t:sesame@127.0.0.1:0/r";
    machine.write(
        USER_RULES,
        corp.rule("corp").replace(&corp.address.url, private),
    );
    let (source, _) = Source::parse("way", None).unwrap();
    let mut installer = machine.installer(Some(mirror)).unwrap();
    let pin = installer.resolve(&source, Some("way"), None).unwrap().pin;
    let pin = toml::to_string(&pin).unwrap();
    assert!(pin.contains("git+https://127.0.0.1:0/r"), "{pin}");
}
