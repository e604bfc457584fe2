//! The only way out of a sandbox that has a list of hosts. It runs in the keeper.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::Engine;
use ralph_model::Host;
use ralph_util::address::{Scope, scope};

use super::environment::{Change, set};
use super::{IncidentLog, denials};

const HEAD_LIMIT: usize = 64 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MOST_CONNECTIONS: usize = 400;
const MOST_REPORTS: usize = 20;

pub(crate) fn listen(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

/// Points programs at the proxy, for all but `direct`.
pub(crate) fn variables(port: u16, direct: &str) -> Vec<Change> {
    let url = format!("http://127.0.0.1:{port}");
    let both_cases =
        |(name, value): (&str, &str)| [set(name, value), set(name.to_lowercase(), value)];
    let proxies = [
        ("HTTP_PROXY", &*url),
        ("HTTPS_PROXY", &url),
        ("ALL_PROXY", &url),
        ("NO_PROXY", direct),
    ];
    proxies
        .into_iter()
        .flat_map(both_cases)
        .chain([set("NODE_USE_ENV_PROXY", "1")])
        .collect()
}

pub(crate) struct Proxy {
    hosts: Vec<Host>,
    incidents: IncidentLog,
    reported: Mutex<BTreeSet<Host>>,
    connections: AtomicUsize,
}

impl Proxy {
    pub(crate) fn new(hosts: Vec<Host>, incidents: IncidentLog) -> Arc<Self> {
        Arc::new(Self {
            hosts,
            incidents,
            reported: Mutex::default(),
            connections: 0.into(),
        })
    }

    /// Until this process ends.
    pub(crate) fn serve(self: &Arc<Self>, listener: TcpListener) {
        self.accept(listener, Self::answer);
    }

    /// Joins a port in the sandbox's own network to the same port of this machine.
    #[cfg(target_os = "linux")]
    pub(crate) fn forward(self: &Arc<Self>, listener: TcpListener) {
        self.accept(listener, |proxy, client| {
            let port = Some(client.local_addr()?.port());
            let host = proxy
                .hosts
                .iter()
                .find(|it| it.is_loopback() && it.port == port);
            join(
                client,
                &connect(host.ok_or(io::ErrorKind::NotFound)?, |_| true)?,
            )
        });
    }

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
                    if proxy.connections.load(Ordering::Relaxed) < MOST_CONNECTIONS {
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

    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        let Some((target, request)) = parse_request(&read_head(client)?) else {
            return refuse(
                client,
                "400 Bad Request",
                "this is a proxy, and that is no request for one",
            );
        };
        // By name, and before any look-up, which could carry data out by itself.
        let Some(entry) = self
            .hosts
            .iter()
            .filter(|it| it.covers(&target))
            .min_by_key(|it| it.name != target.name)
        else {
            let (incident, mut reported) = (
                denials::refused_host(&target),
                self.reported.lock().unwrap_or_else(PoisonError::into_inner),
            );
            if reported.len() < MOST_REPORTS && reported.insert(target) {
                self.incidents.add(&incident);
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
                return refuse(
                    client,
                    "502 Bad Gateway",
                    &format!("failed to reach `{target}`: {error}"),
                );
            }
        };
        match request {
            Some(head) => server.write_all(&head)?,
            None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
        }
        join(client, &server)
    }
}

/// Gives the target and, unless a tunnel is wanted, the head to send there. Whatever else comes
/// over the connection goes to that same host.
fn parse_request(head: &[u8]) -> Option<(Host, Option<Vec<u8>>)> {
    let mut headers = [httparse::EMPTY_HEADER; 200];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok()?;
    let (method, url) = (request.method?, request.path?);
    let target = url
        .parse::<Host>()
        .ok()
        .filter(|it| it.port.is_some() && !it.name.contains('*'))?;
    if method == "CONNECT" {
        return Some((target, None));
    }
    let uri = url
        .parse::<http::Uri>()
        .ok()
        .filter(|it| it.scheme_str() == Some("http"))?;
    let host = Host {
        port: target.port.filter(|it| *it != 80),
        ..target.clone()
    };
    let query = uri.query().map(|it| format!("?{it}")).unwrap_or_default();
    let connection = if request
        .headers
        .iter()
        .any(|it| it.name.eq_ignore_ascii_case("upgrade"))
    {
        "upgrade"
    } else {
        "close"
    };
    let mut head = format!(
        "{method} {}{query} HTTP/1.{}\r\nHost: {host}\r\nConnection: {connection}\r\n",
        uri.path(),
        request.version?
    )
    .into_bytes();
    for header in request.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        if !(name == "host" || name == "connection" || name.starts_with("proxy-")) {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    Some((target, Some([head, b"\r\n".into()].concat())))
}

/// A byte at a time, so that nothing after it is taken.
fn read_head(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let (mut head, mut byte) = (Vec::new(), [0]);
    stream.set_read_timeout(Some(TIME_LIMIT))?;
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") && head.len() < HEAD_LIMIT {
        stream.read_exact(&mut byte)?;
        head.extend(byte);
    }
    stream.set_read_timeout(None).map(|()| head)
}

fn refuse(mut client: &TcpStream, status: &str, reason: &str) -> io::Result<()> {
    let body = format!("ralph: {reason}\n");
    write!(
        client,
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )?;
    // To close with a request's body unread would lose the answer.
    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(TIME_LIMIT))?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Whoever controls a name must not be able to point it at this machine or its cloud's metadata,
/// nor, where the user has not spelled the name out, at the local network.
fn may_lead_to(entry: &Host, address: IpAddr) -> bool {
    let is_allowed_by_name = match scope(address) {
        Scope::Local => false,
        Scope::Private => !entry.name.starts_with('*'),
        Scope::Reserved | Scope::Public => true,
    };
    is_allowed_by_name || entry.address().is_some() || entry.is_loopback()
}

fn connect(host: &Host, is_allowed: impl Fn(IpAddr) -> bool) -> io::Result<TcpStream> {
    let addresses: Vec<SocketAddr> = (host.name.as_str(), host.port.unwrap_or(80))
        .to_socket_addrs()?
        .collect();
    let mut last = Err(io::Error::other(
        "the name leads to a private address; list that address instead",
    ));
    for address in addresses.iter().filter(|it| is_allowed(it.ip())) {
        last = last.or_else(|_| TcpStream::connect_timeout(address, TIME_LIMIT));
    }
    last
}

/// The URL of the user's own proxy, if `target` is reached through one.
fn upstream(target: &Host) -> Option<String> {
    let variable = |name: &str| {
        [name.to_lowercase(), name.to_owned()]
            .iter()
            .find_map(|it| std::env::var(it).ok().filter(|it| !it.is_empty()))
    };
    let is_exempt = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*" || target.name == domain || target.name.ends_with(&format!(".{domain}"))
    };
    let is_direct =
        target.is_loopback() || variable("NO_PROXY").is_some_and(|it| it.split(',').any(is_exempt));
    variable(if target.port == Some(80) {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    })
    .filter(|_| !is_direct)
}

fn tunnel(proxy: &str, target: &Host) -> io::Result<TcpStream> {
    let host = proxy
        .parse()
        .map_err(|_| io::Error::other("your proxy's URL cannot be read"))?;
    let mut server = connect(&host, |_| true)?;
    let login = proxy
        .trim_start_matches("http://")
        .rsplit_once('@')
        .map(|(login, _)| {
            let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
            format!(
                "Proxy-Authorization: Basic {}\r\n",
                base64::prelude::BASE64_STANDARD.encode(login)
            )
        });
    server.write_all(
        format!(
            "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
            login.unwrap_or_default()
        )
        .as_bytes(),
    )?;
    let answer = String::from_utf8_lossy(&read_head(&server)?).into_owned();
    match answer.split(' ').nth(1) {
        Some("200") => Ok(server),
        _ => Err(io::Error::other(format!(
            "your proxy said {}",
            answer.lines().next().unwrap_or_default()
        ))),
    }
}

fn join(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let pour = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let _ = to.shutdown(if io::copy(&mut from, &mut to).is_ok() {
            Shutdown::Write
        } else {
            Shutdown::Both
        });
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, || pour(client, server))
            .map(|_| pour(server, client))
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
        let (target, head) = parse_request(b"GET http://a.org?q HTTP/1.1\r\nhost: b.org\r\nProxy-Authorization: x\r\nAccept: y\r\n\r\n").unwrap();
        assert_eq!(target.to_string(), "a.org:80");
        assert_eq!(
            head.unwrap(),
            b"GET /?q HTTP/1.1\r\nHost: a.org\r\nConnection: close\r\nAccept: y\r\n\r\n"
        );
        assert!(parse_request(b"GET / HTTP/1.1\r\nHost: a.org\r\n\r\n").is_none());
    }
}
