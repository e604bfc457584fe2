//! The HTTP proxy that is the only way out of a sandbox with a list of hosts. It runs in the
//! supervisor.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use ralph_model::Host;
use ralph_util::address::{Scope, scope};
use ralph_util::lock;

use super::environment::{EnvChange, set};
use super::incidents::IncidentLog;
use super::messages;

/// The most bytes that the head of a request or a response may have.
const HEAD_LIMIT: usize = 64 << 10;
/// The longest wait for a head, or for a connection.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The most connections that are served at once. Further ones are closed.
const MAX_CONNECTIONS: usize = 400;
/// The most refused hosts that are reported.
const MAX_REPORTS: usize = 20;

/// Listens on a loopback port. Zero takes any free one.
pub(crate) fn listen(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

/// Returns the variables that point programs at the proxy, for all hosts but those in `direct`.
pub(crate) fn variables(port: u16, direct: &str) -> Vec<EnvChange> {
    let url = format!("http://127.0.0.1:{port}");
    let mut changes = Vec::new();
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        let value = if name == "NO_PROXY" { direct } else { &url };
        changes.extend([set(name, value), set(name.to_lowercase(), value)]);
    }
    changes.push(set("NODE_USE_ENV_PROXY", "1"));
    changes
}

/// The proxy of one sandbox.
pub(crate) struct Proxy {
    /// The hosts that may be reached.
    hosts: Vec<Host>,
    incidents: IncidentLog,
    /// The refused hosts that are in the log already.
    reported: Mutex<BTreeSet<Host>>,
    /// How many connections are open.
    connections: AtomicUsize,
}

impl Proxy {
    /// Creates a proxy that allows `hosts`, and reports others to `incidents`.
    pub(crate) fn new(hosts: Vec<Host>, incidents: IncidentLog) -> Arc<Self> {
        Arc::new(Self {
            hosts,
            incidents,
            reported: Mutex::default(),
            connections: 0.into(),
        })
    }

    /// Answers proxy requests on `listener`, on other threads, until this process ends.
    pub(crate) fn serve(self: &Arc<Self>, listener: TcpListener) {
        self.accept(listener, Self::answer);
    }

    /// Joins a port in the sandbox's own network to the same port of this machine.
    #[cfg(target_os = "linux")]
    pub(crate) fn forward(self: &Arc<Self>, listener: TcpListener) {
        self.accept(listener, |proxy, client| {
            let port = Some(client.local_addr()?.port());
            let mut loopback = proxy.hosts.iter().filter(|it| it.is_loopback());
            let host = loopback.find(|it| it.port == port);
            let server = connect(host.ok_or(io::ErrorKind::NotFound)?, |_| true)?;
            join(client, &server)
        });
    }

    /// Calls `handle` for each connection, on a thread of its own.
    fn accept(
        self: &Arc<Self>,
        listener: TcpListener,
        handle: fn(&Self, &TcpStream) -> io::Result<()>,
    ) {
        let proxy = Arc::clone(self);
        std::thread::spawn(move || {
            std::thread::scope(|scope| {
                for client in listener.incoming().flatten() {
                    let proxy = &*proxy;
                    if proxy.connections.load(Ordering::Relaxed) < MAX_CONNECTIONS {
                        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                            proxy.connections.fetch_add(1, Ordering::Relaxed);
                            // The client sees a failure as a closed connection.
                            let _ = handle(proxy, &client);
                            proxy.connections.fetch_sub(1, Ordering::Relaxed);
                        });
                    }
                }
            })
        });
    }

    /// Reads one request, and joins the client to its target if that is allowed.
    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        let Some((target, request)) = parse_request(&read_head(client)?) else {
            let reason = "this is a proxy, and that is no request for one";
            return refuse(client, "400 Bad Request", reason);
        };
        // The host is checked by name, before any look-up, which could itself carry data out. An
        // entry with its exact name comes before a wildcard.
        let entries = self.hosts.iter().filter(|it| it.covers(&target));
        let Some(entry) = entries.min_by_key(|it| it.name != target.name) else {
            let refused = messages::network_entry(&target);
            let incident = messages::refused_host(&refused);
            let mut reported = lock(&self.reported);
            if reported.len() < MAX_REPORTS && reported.insert(target) {
                self.incidents.append(&incident, Some(refused));
            }
            drop(reported);
            return refuse(client, "403 Forbidden", &incident.message);
        };
        let server = match upstream(&target) {
            Some(upstream) => tunnel(&upstream, &target),
            None => connect(&target, |address| may_lead_to(entry, address)),
        };
        let mut server = match server {
            Ok(server) => server,
            Err(error) => {
                let reason = format!("failed to reach `{target}`: {error}");
                return refuse(client, "502 Bad Gateway", &reason);
            }
        };
        match request {
            Some(head) => server.write_all(&head)?,
            None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
        }
        join(client, &server)
    }
}

/// Returns a request's target and, unless a tunnel is wanted, the head to send there. Whatever else
/// comes over the connection goes to that same host.
fn parse_request(head: &[u8]) -> Option<(Host, Option<Vec<u8>>)> {
    let mut headers = [httparse::EMPTY_HEADER; 200];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok()?;
    let method = request.method?;
    let url = request.path?;
    let target: Host = url.parse().ok()?;
    if target.port.is_none() || target.name.contains('*') {
        return None;
    }
    if method == "CONNECT" {
        return Some((target, None));
    }
    let uri: http::Uri = url.parse().ok()?;
    if uri.scheme_str() != Some("http") {
        return None;
    }
    let host = Host {
        port: target.port.filter(|it| *it != 80),
        ..target.clone()
    };
    let query = uri.query().map(|it| format!("?{it}")).unwrap_or_default();
    let mut names = request.headers.iter().map(|it| it.name);
    let is_upgrade = names.any(|it| it.eq_ignore_ascii_case("upgrade"));
    let connection = if is_upgrade { "upgrade" } else { "close" };
    let start = format!("{method} {}{query} HTTP/1.{}", uri.path(), request.version?);
    let mut head = format!("{start}\r\nHost: {host}\r\nConnection: {connection}\r\n").into_bytes();
    for header in request.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        if !(name == "host" || name == "connection" || name.starts_with("proxy-")) {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    Some((target, Some([head, b"\r\n".into()].concat())))
}

/// Reads an HTTP head, a byte at a time so that nothing after it is consumed.
fn read_head(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut byte = [0];
    stream.set_read_timeout(Some(TIME_LIMIT))?;
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") && head.len() < HEAD_LIMIT {
        stream.read_exact(&mut byte)?;
        head.extend(byte);
    }
    stream.set_read_timeout(None).map(|()| head)
}

/// Answers with an error status, and closes the connection.
fn refuse(mut client: &TcpStream, status: &str, reason: &str) -> io::Result<()> {
    let body = format!("ralph: {reason}\n");
    write!(
        client,
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )?;
    // To close with a request's body unread would lose the answer.
    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(TIME_LIMIT))?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Whether a host that `entry` allows may resolve to `address`. Whoever controls a name must not be
/// able to point it at this machine or its cloud's metadata, nor, where the user has not spelled
/// the name out, at the local network.
fn may_lead_to(entry: &Host, address: IpAddr) -> bool {
    let is_allowed_by_name = match scope(address) {
        Scope::Local => false,
        Scope::Private => !entry.name.starts_with('*'),
        Scope::Reserved | Scope::Public => true,
    };
    is_allowed_by_name || entry.address().is_some() || entry.is_loopback()
}

/// Connects to the first of a host's addresses that is allowed and answers.
fn connect(host: &Host, is_allowed: impl Fn(IpAddr) -> bool) -> io::Result<TcpStream> {
    let addresses = (host.name.as_str(), host.port.unwrap_or(80)).to_socket_addrs()?;
    let mut last = Err(io::Error::other(
        "the name leads to a private address; list that address instead",
    ));
    for address in addresses.filter(|it| is_allowed(it.ip())) {
        last = last.or_else(|_| TcpStream::connect_timeout(&address, TIME_LIMIT));
    }
    last
}

/// Returns the URL of the user's own proxy, if `target` is reached through one.
fn upstream(target: &Host) -> Option<String> {
    let variable = |name: &str| {
        let read = |name: &str| std::env::var(name).ok().filter(|it| !it.is_empty());
        read(&name.to_lowercase()).or_else(|| read(name))
    };
    let is_exempt = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*" || target.name == domain || target.name.ends_with(&format!(".{domain}"))
    };
    let is_direct =
        target.is_loopback() || variable("NO_PROXY").is_some_and(|it| it.split(',').any(is_exempt));
    match target.port {
        _ if is_direct => None,
        Some(80) => variable("HTTP_PROXY"),
        _ => variable("HTTPS_PROXY"),
    }
}

/// Opens a tunnel to `target` through the user's proxy.
fn tunnel(proxy: &str, target: &Host) -> io::Result<TcpStream> {
    let host = proxy
        .parse()
        .map_err(|_| io::Error::other("your proxy's URL cannot be read"))?;
    let mut server = connect(&host, |_| true)?;
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some((login, _)) = proxy.trim_start_matches("http://").rsplit_once('@') {
        let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
        let login = base64::prelude::BASE64_STANDARD.encode(login);
        request += &format!("Proxy-Authorization: Basic {login}\r\n");
    }
    server.write_all((request + "\r\n").as_bytes())?;
    let answer = String::from_utf8_lossy(&read_head(&server)?).into_owned();
    if answer.split(' ').nth(1) != Some("200") {
        let status = answer.lines().next().unwrap_or_default();
        return Err(io::Error::other(format!("your proxy said {status}")));
    }
    Ok(server)
}

/// Copies bytes both ways between two connections, until both directions have ended.
fn join(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let _ = match io::copy(&mut from, &mut to) {
            Ok(_) => to.shutdown(Shutdown::Write),
            Err(_) => to.shutdown(Shutdown::Both),
        };
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || copy(client, server))?;
        copy(server, client);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_be_pointed_inwards() {
        let leads = |entry: &str| {
            [
                "127.0.0.1",
                "::ffff:127.0.0.1",
                "0.0.0.0",
                "169.254.0.9",
                "64:ff9b::a9fe:9",
                "10.0.0.9",
                "fd00::9",
                "192.0.2.9",
            ]
            .map(|it| u8::from(may_lead_to(&entry.parse().unwrap(), it.parse().unwrap())))
        };
        assert_eq!(leads("*.example.org"), [0, 0, 0, 0, 0, 0, 0, 1]);
        assert_eq!(leads("registry.example.org"), [0, 0, 0, 0, 0, 1, 1, 1]);
        assert_eq!(leads("localhost")[0], 1);
    }

    #[test]
    fn a_plain_request_cannot_name_one_host_and_ask_for_another() {
        let request = b"GET http://a.org?q HTTP/1.1\r\nhost: b.org\r\n\
            Proxy-Authorization: x\r\nAccept: y\r\n\r\n";
        let (target, head) = parse_request(request).unwrap();
        assert_eq!(target.to_string(), "a.org:80");
        assert_eq!(
            head.unwrap(),
            b"GET /?q HTTP/1.1\r\nHost: a.org\r\nConnection: close\r\nAccept: y\r\n\r\n"
        );
        assert!(parse_request(b"GET / HTTP/1.1\r\nHost: a.org\r\n\r\n").is_none());
    }
}
