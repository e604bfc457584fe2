//! Unix sockets work between a sandbox's own processes, and those of others stay shut.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use crate::sandbox_guarantees::{done, everyone_does};
use crate::support::tiers::{BARE_BUBBLEWRAP, BUBBLEWRAP, OLD_LANDLOCK, in_every_tier, in_tiers};
use crate::support::{Env, PYTHON, require_python};

/// A server and a client in two processes, at addresses of each kind.
const OWN: &str = "import os, socket, struct
os.chdir(os.environ['TMPDIR'])
os.symlink('moved', 'link')
for kind in socket.SOCK_STREAM, socket.SOCK_SEQPACKET:
    whole, hidden = os.path.abspath(f'whole{kind}'), f'\\0own-{os.getpid()}-{kind}'
    for bound, asked in [(whole, whole), ('near', 'near'), ('draft', 'link'), (hidden, hidden)]:
        server = socket.socket(socket.AF_UNIX, kind)
        server.bind(bound)
        server.listen()
        if bound == 'draft': os.rename('draft', 'moved')
        if os.fork() == 0:
            client = socket.socket(socket.AF_UNIX, kind)
            client.connect(asked)
            client.send(b'hello')
            os._exit(0)
        assert os.wait()[1] == 0
        peer = server.accept()[0]
        assert peer.recv(9) == b'hello'
        assert struct.unpack('3i', peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1] == os.getuid()
        server.close()
        if bound == 'near':
            assert socket.socket(socket.AF_UNIX, kind).connect_ex('near') == 111
            os.unlink('near')
";

#[test]
fn a_sandboxs_own_processes_reach_each_other() {
    require_python();
    in_every_tier(|env, _| {
        env.write("own.py", OWN);
        env.sandboxed(&format!("{PYTHON} -S own.py")).exits(0);
        env.allow("network = []");
        env.sandboxed(&format!("{PYTHON} -S own.py")).exits(0);
    });
}

#[test]
fn the_hosts_sockets_cannot_be_used_unless_one_is_allowed() {
    const CLIENT: &str = "import socket, sys
kind, address = sys.argv[1:]
if kind == 'pair': socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'', address)
elif kind == 'datagram': socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'', address)
else: socket.socket(socket.AF_UNIX).connect(address.replace('@', '\\0'))";
    require_python();
    in_every_tier(|env, is_confined| {
        let shared = tempfile::tempdir_in("/tmp").unwrap();
        let named = env.root.join("bus");
        let in_project = env.project.join(".git/bus");
        let in_tmp = shared.path().join("agent");
        let datagrams = env.root.join("log");
        let abstract_name = SocketAddr::from_abstract_name(named.to_str().unwrap()).unwrap();
        let _servers = (
            [&named, &in_project, &in_tmp].map(|it| UnixListener::bind(it).unwrap()),
            UnixListener::bind_addr(&abstract_name).unwrap(),
            UnixDatagram::bind(&datagrams).unwrap(),
        );
        env.write("../client.py", CLIENT);
        let client = format!("{PYTHON} -S {}/client.py", env.root.display());
        let targets = [
            format!("stream {}", named.display()),
            format!("stream {}", in_project.display()),
            format!("stream {}", in_tmp.display()),
            format!("stream @{}", named.display()),
            format!("pair {}", datagrams.display()),
            format!("datagram {}", datagrams.display()),
        ];
        let attempt = |(target, n)| format!("{client} {target} && touch $NOTES/did-$WHO-{n}");
        let script: Vec<_> = targets.iter().zip(1..).map(attempt).collect();
        // Ten datagrams fill the queue, and a filter runs more often than that.
        everyone_does(
            &env,
            &format!("if mkdir $NOTES/once-$WHO; then {}; fi", script.join("\n")),
        );
        assert_eq!(done(&env).len(), if is_confined { 0 } else { 24 });

        env.allow(&format!("sockets = [{named:?}, {in_tmp:?}]"));
        env.sandboxed(&format!("{client} {}; {client} {}", targets[0], targets[2]))
            .exits(0);
        assert_eq!(
            env.sandboxed(&format!("{client} {}", targets[1])).status == Some(0),
            !is_confined
        );
    });
}

/// Takes the name of a socket that it has bound for one of the user's, or changes an address while it is checked.
const IMPOSTOR: &str = "import ctypes, os, socket, sys, threading
theirs = sys.argv[1]
own = socket.socket(socket.AF_UNIX)
own.bind('own'); own.listen(4096)
decoy = socket.socket(socket.AF_UNIX)
decoy.bind('decoy'); decoy.listen()
os.unlink('decoy'); os.symlink(theirs, 'decoy')
socket.socket(socket.AF_UNIX).connect_ex('decoy')
os.rename(theirs, 'decoy')
socket.socket(socket.AF_UNIX).connect_ex('decoy')
address, libc = ctypes.create_string_buffer(b'\\1\\0own', 16), ctypes.CDLL(None)
def flip():
    while True:
        for name in b'\\1\\0decoy\\0', b'\\1\\0own\\0': ctypes.memmove(address, name, len(name))
threading.Thread(target=flip, daemon=True).start()
for _ in range(200):
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
        libc.connect(client.fileno(), address, 16)
";

#[test]
fn a_socket_of_the_users_does_not_become_the_sandboxs_by_a_name_or_a_race() {
    require_python();
    in_every_tier(|env, is_confined| {
        let server = UnixListener::bind(env.project.join("theirs")).unwrap();
        server.set_nonblocking(true).unwrap();
        env.write("impostor.py", IMPOSTOR);
        env.sandboxed(&format!("{PYTHON} -S impostor.py theirs"))
            .exits(0);
        assert_eq!(server.accept().is_ok(), !is_confined);
    });
}

/// Runs a test on a thread whose processes cannot make a system call, as under Docker's own filter.
fn without_call(call: i64, test: impl FnOnce() + Send) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(
        [(call, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(1),
        architecture,
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&program)
                .map(|()| test())
                .unwrap()
        });
    });
}

#[test]
fn in_docker_sockets_work_and_are_checked_and_the_race_is_reported() {
    require_python();
    in_tiers(&[OLD_LANDLOCK], |env, _| {
        let _server = UnixListener::bind(env.root.join("bus")).unwrap();
        env.write("own.py", OWN);
        without_call(libc::SYS_pidfd_getfd, || {
            env.sandboxed(&format!("{PYTHON} -S own.py")).exits(0);
            let foreign = "import socket; socket.socket(socket.AF_UNIX).connect('../bus')";
            env.sandboxed(&format!("{PYTHON} -Sc \"{foreign}\""))
                .exits(1)
                .complains("Permission denied");
            env.ralph(["sandbox"])
                .says("a program that races the check");
        });
    });
}

fn fails_to_connect(env: &Env, socket: &std::path::Path) -> crate::support::Output {
    let check = format!(
        "{PYTHON} -c 'import socket; \
         socket.socket(socket.AF_UNIX).connect({socket:?})' 2>/dev/null || \
         {{ echo 'Cannot connect to the daemon at unix://{}. Is it running?'; exit 1; }}",
        socket.display()
    );
    env.ralph(["-Q", "--check", &check])
}

#[test]
fn a_check_that_needs_a_socket_stops_the_run_with_the_line_that_allows_it() {
    require_python();
    in_tiers(&[BUBBLEWRAP, BARE_BUBBLEWRAP, OLD_LANDLOCK], |env, _| {
        let socket = env.root.join("engine.sock");
        let _server = UnixListener::bind(&socket).unwrap();
        fails_to_connect(&env, &socket)
            .exits(2)
            .complains(&format!("sockets = [{socket:?}]"));
        assert_eq!(env.note("phases"), "");
    });
}
