//! Starts a program in namespaces of its own, with bubblewrap.
//!
//! Bubblewrap cannot mount anything under Landlock, so it starts a copy of `ralph`, which applies
//! Landlock and then becomes the program. Where the sandbox has its own network, that copy first
//! opens the proxy's ports in it. It sends those listeners, and the socket broker's descriptors,
//! out to the supervisor.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use ralph_model::text::headline;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process_group};

use super::broker::{self, SocketBroker, needs_broker};
use super::{confine, mounts};
use crate::descriptors;
use crate::launch::{Launch, detach};
use crate::sandbox::environment::trusted_path;
use crate::sandbox::proxy::{self, Proxy};
use crate::sandbox::spec::SandboxSpec;
use crate::sandbox::tier::Tier;

/// The argument that makes `ralph` the entry point inside bubblewrap.
const FLAG: &str = "--enter-sandbox";
/// The arguments of every bubblewrap sandbox: its own processes, and a read-only view of the files.
const BASE: [&str; 10] = [
    "--die-with-parent",
    "--unshare-pid",
    "--unshare-ipc",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
];

/// The path of a `bwrap` that works, which is probed once for each process.
static PROBED: OnceLock<Result<PathBuf, ProbeError>> = OnceLock::new();
/// Whether that `bwrap` can also make a network namespace.
static PROBED_NETWORK: OnceLock<Result<(), ProbeError>> = OnceLock::new();

/// Why bubblewrap cannot be used. The text is a hint on how to get it.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum ProbeError {
    /// No `bwrap` is on the trusted `PATH`.
    #[error("Install bubblewrap.")]
    Missing,
    /// `bwrap` failed with this message.
    #[error(
        "Bubblewrap fails here ({0}). It needs user namespaces: on Ubuntu, an \
             AppArmor profile for `bwrap` allows them."
    )]
    Failed(String),
}

/// Returns the bubblewrap tier, if it works here.
pub(crate) fn strongest(work_tree: &Path, needs_own_network: bool) -> Result<Tier, ProbeError> {
    let program = PROBED.get_or_init(|| {
        let program = which::which_in("bwrap", trusted_path(&[work_tree]), "/")
            .map_err(|_| ProbeError::Missing)?;
        probe(&program, &[]).map(|()| program)
    });
    let program = program.clone()?;
    if needs_own_network {
        let network = PROBED_NETWORK.get_or_init(|| probe(&program, &["--unshare-net"]));
        network.clone()?;
    }
    Ok(Tier::Bubblewrap(program))
}

/// Returns the error of an earlier call of [`strongest`], if there was one.
pub(crate) fn probe_error() -> Option<ProbeError> {
    match PROBED.get()? {
        Ok(_) => PROBED_NETWORK.get()?.clone().err(),
        Err(error) => Some(error.clone()),
    }
}

/// Runs an empty script under bubblewrap, with `options` added to the usual ones.
#[expect(clippy::disallowed_methods, reason = "this is the sandbox's own probe")]
fn probe(program: &Path, options: &[&str]) -> Result<(), ProbeError> {
    let failure = || -> io::Result<Option<String>> {
        // A failure can leave a process behind, which would hold a pipe open for ever.
        let mut stderr = tempfile::tempfile()?;
        let mut child = Command::new(program)
            .args([&BASE[..], options, &["/bin/sh", "-c", ":"]].concat())
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(stderr.try_clone()?)
            .spawn()?;
        if child.wait()?.success() {
            return Ok(None);
        }
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        stderr.rewind()?;
        Ok(Some(headline(&io::read_to_string(stderr)?, 200)))
    };
    match failure() {
        Ok(None) => Ok(()),
        Ok(Some(message)) => Err(ProbeError::Failed(message)),
        Err(error) => Err(ProbeError::Failed(error.to_string())),
    }
}

/// Starts the program from a supervisor, under `bwrap`, with the proxy and the broker that it
/// needs.
#[expect(clippy::disallowed_methods, reason = "this is the sandbox itself")]
#[expect(unsafe_code, reason = "descriptors are changed between fork and exec")]
pub(crate) fn start_wrapped(
    bwrap: &Path,
    launch: &Launch,
    spec: &SandboxSpec,
) -> io::Result<Child> {
    // `ralph` is passed by descriptor, since its file may be hidden in there, or have been
    // replaced.
    let executable = File::open("/proc/self/exe")?;
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(bwrap);
    command
        .args(BASE)
        .args(spec.rules.hosts.as_ref().map(|_| "--unshare-net"))
        .current_dir("/");
    command.args(mounts::arguments(&spec.rules));
    command.args([
        format!("/proc/self/fd/{}", executable.as_raw_fd()),
        FLAG.to_owned(),
        theirs.as_raw_fd().to_string(),
    ]);
    // Bubblewrap stays in the sandbox as its first process, where its variables can be read.
    for (name, _) in launch.env.iter().filter(|(_, value)| value.is_none()) {
        command.env_remove(name);
    }
    let let_inherit = move || {
        Ok([theirs.as_fd(), executable.as_fd()]
            .iter()
            .try_for_each(|it| fcntl_setfd(it, FdFlags::empty()))?)
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    let mut child = unsafe { detach(&mut command).pre_exec(let_inherit) }.spawn()?;
    drop(command);

    let reply = ours
        .write_all(&[serde_json::to_vec(launch)?, b"\n".into()].concat())
        .and_then(|()| descriptors::receive(&ours));
    // If nothing comes back, bubblewrap has failed, and has said why on the program's standard
    // error.
    let Ok(Some(mut received)) = reply else {
        return Ok(child);
    };
    // The broker's two descriptors come last. Before them are the proxy's listener, and then those
    // of the forwarded ports.
    if needs_broker(spec)
        && let Some(at) = received.len().checked_sub(2)
        && let Ok(attached) = received.split_off(at).try_into()
    {
        SocketBroker::start(attached, spec, None);
    }
    let mut listeners = received.into_iter().map(TcpListener::from);
    let hosts = spec.rules.hosts.clone().unwrap_or_default();
    let proxy = Proxy::new(hosts, spec.incidents.clone());
    if let Some(listener) = listeners.next() {
        proxy.serve(listener);
    }
    listeners.for_each(|it| proxy.forward(it));
    // The socket closes at a successful exec. Otherwise it carries the error.
    let mut error = String::new();
    let _ = ours.read_to_string(&mut error);
    if error.is_empty() {
        Ok(child)
    } else {
        child.wait().and(Err(io::Error::other(error)))
    }
}

/// Becomes the confined program, or exits, if bubblewrap has started this process.
#[expect(unsafe_code, reason = "the descriptor is inherited")]
pub(crate) fn enter_if_asked() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|it| it != FLAG) {
        return;
    }
    let descriptor: Option<RawFd> = args.next().and_then(|it| it.to_str()?.parse().ok());
    let Some(descriptor) = descriptor.filter(|it| *it > 2) else {
        return;
    };
    // SAFETY: `start_wrapped` left it open for this process, in which nothing else knows of it.
    let mut socket = unsafe { UnixStream::from_raw_fd(descriptor) };
    let Err(error) = become_program(&socket);
    let _ = socket.write_all(error.to_string().as_bytes());
    std::process::exit(127);
}

/// Reads the launch, sends out the descriptors that the supervisor needs, and executes the program.
fn become_program(socket: &UnixStream) -> io::Result<std::convert::Infallible> {
    fcntl_setfd(socket, FdFlags::CLOEXEC)?;
    let mut text = String::new();
    BufReader::new(socket).read_line(&mut text)?;
    let mut launch: Launch = serde_json::from_str(&text)?;
    let mut listeners = Vec::new();
    if let Some(spec) = &launch.spec
        && let Some(hosts) = &spec.rules.hosts
    {
        // A port that cannot be opened, being below 1024, is still reached through the proxy.
        let ports = spec.rules.loopback_ports().into_iter();
        let room = descriptors::MAX_DESCRIPTORS - 3;
        listeners.extend(ports.take(room).flat_map(proxy::listen));
        listeners.insert(0, proxy::listen(0)?);
        // If all of the machine's loopback is allowed, even that has to go through the proxy.
        let allows_loopback = hosts.iter().any(|it| it.is_loopback() && it.port.is_none());
        let direct = if allows_loopback {
            ""
        } else {
            "localhost,127.0.0.1,::1"
        };
        let proxy_port = listeners[0].local_addr()?.port();
        launch.env.extend(proxy::variables(proxy_port, direct));
    }
    let has_broker = launch.spec.as_ref().is_some_and(needs_broker);
    let attached = has_broker.then(broker::attach).transpose()?;
    let mut sent = Vec::from_iter(listeners.iter().map(AsFd::as_fd));
    sent.extend(attached.iter().flatten().map(AsFd::as_fd));
    descriptors::send(socket, &sent)?;
    Err(confine::command(&launch, None)?.exec())
}
