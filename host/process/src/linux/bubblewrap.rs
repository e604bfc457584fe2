//! Starts a program in namespaces of its own.
//!
//! Bubblewrap cannot mount anything under Landlock, so it starts a copy of `ralph`, which applies
//! that and then becomes the program. Where the sandbox has its own network, that copy first opens
//! the proxy's ports in it. It hands those, and what a supervisor needs, out to the keeper.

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

use super::sockets::{self, Supervisor};
use super::{mounts, needs_supervisor};
use crate::launch::{Fence, Launch, detach};
use crate::sandbox::proxy::{self, Proxy};
use crate::sandbox::trusted_path;
use crate::{Tier, descriptors};

const FLAG: &str = "--enter-sandbox";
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

static PROBED: OnceLock<Result<PathBuf, String>> = OnceLock::new();
static PROBED_NETWORK: OnceLock<Result<(), String>> = OnceLock::new();

/// The error says how to get it.
pub(crate) fn strongest(work_tree: &Path, needs_own_network: bool) -> Result<Tier, String> {
    let program = PROBED.get_or_init(|| {
        let program = which::which_in("bwrap", trusted_path(&[work_tree]), "/")
            .map_err(|_| "Install bubblewrap.".to_owned())?;
        probe(&program, &[]).map(|()| program)
    });
    let program = program.clone()?;
    if needs_own_network {
        PROBED_NETWORK
            .get_or_init(|| probe(&program, &["--unshare-net"]))
            .clone()?;
    }
    Ok(Tier::Bubblewrap(program))
}

/// Why the probe has failed, if it has.
pub(crate) fn obstacle() -> Option<String> {
    PROBED
        .get()?
        .clone()
        .err()
        .or_else(|| PROBED_NETWORK.get()?.clone().err())
}

#[expect(clippy::disallowed_methods, reason = "this is the sandbox's own probe")]
fn probe(program: &Path, more: &[&str]) -> Result<(), String> {
    let attempt = || -> io::Result<Option<String>> {
        // When it fails it can leave a process behind, which would hold a pipe open for ever.
        let (mut command, mut said, mut text) =
            (Command::new(program), tempfile::tempfile()?, String::new());
        command
            .args(BASE)
            .args(more)
            .args(["/bin/sh", "-c", ":"])
            .current_dir("/")
            .process_group(0);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(said.try_clone()?)
            .spawn()?;
        if child.wait()?.success() {
            return Ok(None);
        }
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        said.rewind()
            .and_then(|()| said.read_to_string(&mut text))
            .map(|_| Some(headline(&text, 200)))
    };
    let Some(fault) = attempt().unwrap_or_else(|error| Some(error.to_string())) else {
        return Ok(());
    };
    Err(format!(
        "Bubblewrap fails here ({fault}). It needs user namespaces: on Ubuntu, an AppArmor profile for `bwrap` allows them."
    ))
}

#[expect(clippy::disallowed_methods, reason = "this is the sandbox itself")]
#[expect(
    unsafe_code,
    reason = "descriptors must be opened up between fork and exec"
)]
pub(crate) fn start_wrapped(bwrap: &Path, launch: &Launch, fence: &Fence) -> io::Result<Child> {
    // By descriptor, since its file may be hidden in there, or have been replaced.
    let ((mut ours, theirs), itself) = (UnixStream::pair()?, File::open("/proc/self/exe")?);
    let mut command = Command::new(bwrap);
    command
        .args(BASE)
        .args(fence.policy.hosts.as_ref().map(|_| "--unshare-net"))
        .current_dir("/");
    command.args(mounts::arguments(&fence.policy));
    command.args([
        format!("/proc/self/fd/{}", itself.as_raw_fd()),
        FLAG.to_owned(),
        theirs.as_raw_fd().to_string(),
    ]);
    // Bubblewrap stays in the sandbox as its first process, where its variables can be read.
    for (name, _) in launch.env.iter().filter(|(_, value)| value.is_none()) {
        command.env_remove(name);
    }
    let open_up = move || {
        Ok([theirs.as_fd(), itself.as_fd()]
            .iter()
            .try_for_each(|it| fcntl_setfd(it, FdFlags::empty()))?)
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    let mut child = unsafe { detach(&mut command).pre_exec(open_up) }.spawn()?;
    drop(command);

    let greeted = ours
        .write_all(&[serde_json::to_vec(launch)?, b"\n".into()].concat())
        .and_then(|()| descriptors::receive(&ours));
    // Without a greeting bubblewrap has failed, and has said why on the program's standard error.
    let Ok(Some(mut received)) = greeted else {
        return Ok(child);
    };
    let attached = received
        .len()
        .checked_sub(2)
        .filter(|_| needs_supervisor(fence));
    if let Some(Ok(attached)) = attached.map(|at| received.split_off(at).try_into()) {
        Supervisor::start(attached, fence, None);
    }
    let mut listeners = received.into_iter().map(TcpListener::from);
    let proxy = Proxy::new(
        fence.policy.hosts.clone().unwrap_or_default(),
        fence.incidents.clone(),
    );
    listeners.next().into_iter().for_each(|it| proxy.serve(it));
    listeners.for_each(|it| proxy.forward(it));
    let mut fault = String::new();
    let _ = ours.read_to_string(&mut fault);
    if fault.is_empty() {
        Ok(child)
    } else {
        child.wait().and(Err(io::Error::other(fault)))
    }
}

/// To be called first thing in `main`. If bubblewrap has started this process, it never returns.
#[expect(unsafe_code, reason = "the descriptor is inherited")]
pub(crate) fn enter_if_asked() {
    let mut args = std::env::args_os().skip(1);
    let descriptor = args
        .next()
        .filter(|it| it == FLAG)
        .and(args.next())
        .and_then(|it| it.to_str()?.parse::<RawFd>().ok());
    let Some(descriptor) = descriptor.filter(|it| *it > 2) else {
        return;
    };
    // SAFETY: `start_wrapped` left it open for this process, in which nothing else knows of it.
    let mut line = unsafe { UnixStream::from_raw_fd(descriptor) };
    let Err(error) = become_program(&line);
    let _ = line.write_all(error.to_string().as_bytes());
    std::process::exit(127);
}

fn become_program(line: &UnixStream) -> io::Result<std::convert::Infallible> {
    fcntl_setfd(line, FdFlags::CLOEXEC)?;
    let mut text = String::new();
    BufReader::new(line).read_line(&mut text)?;
    let mut launch: Launch = serde_json::from_str(&text)?;
    let mut listeners = Vec::new();
    if let Some(policy) = launch
        .fence
        .as_ref()
        .map(|it| &it.policy)
        .filter(|it| it.hosts.is_some())
    {
        // One that cannot be opened, being below 1024, is still reached through the proxy.
        listeners.extend(
            policy
                .loopback_ports()
                .into_iter()
                .take(descriptors::MOST - 3)
                .flat_map(proxy::listen),
        );
        listeners.insert(0, proxy::listen(0)?);
        let wants_hosts_loopback = policy
            .hosts
            .iter()
            .flatten()
            .any(|it| it.is_loopback() && it.port.is_none());
        let direct = if wants_hosts_loopback {
            ""
        } else {
            "localhost,127.0.0.1,::1"
        };
        launch
            .env
            .extend(proxy::variables(listeners[0].local_addr()?.port(), direct));
    }
    let attached = launch
        .fence
        .as_ref()
        .is_some_and(needs_supervisor)
        .then(sockets::attach)
        .transpose()?;
    let sent = listeners
        .iter()
        .map(AsFd::as_fd)
        .chain(attached.iter().flatten().map(AsFd::as_fd));
    descriptors::send(line, &Vec::from_iter(sent))?;
    Err(launch.command()?.exec())
}
