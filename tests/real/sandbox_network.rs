//! A list of hosts. Every server is the test's own, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::mpsc;

use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_every_tier, in_tiers};
use crate::support::{Env, PYTHON, require_program, require_python};

/// Answers each request with 200 and `served`. Gives its port, and the first line of each head.
fn serve() -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (tell, heard) = mpsc::channel();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut lines = BufReader::new(client.try_clone().unwrap())
                .lines()
                .map_while(Result::ok);
            while let [first, ..] = &lines
                .by_ref()
                .take_while(|it| !it.is_empty())
                .collect::<Vec<_>>()[..]
            {
                let _ = tell.send(first.clone());
                if !first.starts_with("CONNECT") {
                    let _ = client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved");
                    break;
                }
                let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            }
        }
    });
    (port, heard)
}

fn with_curl(env: &Env) {
    env.link(which::which("curl").unwrap());
}

#[test]
fn only_listed_hosts_are_reached_and_a_refusal_is_logged() {
    require_program("curl");
    require_python();
    in_every_tier(|env, is_confined| {
        with_curl(&env);
        let ((listed, heard), (other, overheard), udp) =
            (serve(), serve(), UdpSocket::bind("127.0.0.1:0").unwrap());
        env.allow(&format!("network = ['localhost:{listed}']"));
        let ways = |port: u16| {
            format!(
                "curl -fs --noproxy '' localhost:{port}/plain; \
                 curl -fsp --noproxy '' localhost:{port}/tunnel; \
                 curl -fs --noproxy '*' localhost:{port}/direct"
            )
        };
        let round_about = [
            format!(
                "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
                udp.local_addr().unwrap().port()
            ),
            format!(
                r"s = socket(); s.sendto(b'GET /fast\r\n\r\n', MSG_FASTOPEN, ('127.0.0.1', {other})); s.recv(1)"
            ),
        ];
        let round_about = round_about
            .map(|it| format!("{PYTHON} -Sc \"from socket import *; {it}\""))
            .join("\n");
        env.agent_does(
            &format!("{}\n{}\n{round_about}; echo", ways(listed), ways(other)),
            &[],
        )
        .exits(0);

        assert_eq!(
            heard.try_iter().collect::<Vec<_>>(),
            ["plain", "tunnel", "direct"].map(|it| format!("GET /{it} HTTP/1.1"))
        );
        udp.set_nonblocking(true).unwrap();
        assert_eq!(
            (overheard.try_iter().count(), udp.recv(&mut [0]).is_ok()),
            if is_confined { (0, false) } else { (4, true) }
        );
        assert_eq!(
            env.review()
                .contains(&format!("refused a connection to `localhost:{other}`")),
            is_confined
        );
    });
}

#[test]
fn an_agent_reaches_its_provider_and_a_check_does_not() {
    require_program("curl");
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |mut env, tier| {
        with_curl(&env);
        let (port, heard) = serve();
        env.variables
            .push(("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{port}")));
        env.allow("network = []");
        env.fake_claude("curl -fs $ANTHROPIC_BASE_URL/agent >&2; result RALPH_COMPLETE 0");
        env.agent_does(
            "",
            &[
                "--agent",
                "claude",
                "--check",
                "! curl -fs $ANTHROPIC_BASE_URL/check",
            ],
        )
        .exits(0);
        assert_eq!(
            heard.try_iter().collect::<Vec<_>>(),
            ["GET /agent HTTP/1.1"]
        );
        assert_eq!(env.promises("network"), tier.name == "bubblewrap");
    });
}

#[test]
fn the_users_own_proxy_carries_what_is_listed_and_hears_of_nothing_else() {
    require_program("curl");
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |mut env, _| {
        with_curl(&env);
        let (port, heard) = serve();
        env.variables
            .push(("HTTP_PROXY", format!("http://127.0.0.1:{port}")));
        env.allow("network = ['*.listed.invalid']");
        env.sandboxed("curl -fs a.listed.invalid/x")
            .exits(0)
            .says("served");
        env.ralph(["-Q", "--check", "curl -fsS other.invalid"])
            .exits(2)
            .complains("add `\"other.invalid\"` to `network`");
        assert_eq!(
            heard.try_iter().collect::<Vec<_>>(),
            ["CONNECT a.listed.invalid:80 HTTP/1.1", "GET /x HTTP/1.1"]
        );
        assert_eq!(env.note("phases"), "");
    });
}
