//! The code that runs in a supervisor: it starts the program, ends its descendants and cleans up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};

use crate::launch::Launch;
use crate::sandbox::home::PrivateHome;
use crate::sandbox::protect::ProtectionGuard;
use crate::sandbox::proxy::{self, Proxy};
use crate::{process_table, system};

/// The time between TERM and KILL for a program that `ralph` asks to end.
pub(crate) const GRACE: Duration = Duration::from_secs(3);
/// The time between TERM and KILL for what a program leaves behind, and after `ralph` has died.
const SHORT_GRACE: Duration = Duration::from_millis(300);

/// What the supervisor's threads tell its main loop.
enum Event {
    /// The program has ended with this wait status.
    Exited(i32),
    /// Every process has to end within this time.
    EndWithin(Duration),
    /// The supervisor has no child left.
    AllReaped,
}

/// Supervises the one program that `ralph` sends over the control socket.
pub(super) fn supervise(mut control: UnixStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    system::adopt_orphans()?;
    let mut from_ralph = BufReader::new(control.try_clone()?);
    let mut request = String::new();
    from_ralph.read_line(&mut request)?;
    let mut launch: Launch = serde_json::from_str(&request)?;
    let spec = launch.spec.clone();
    // The home and the baseline touch different files, and the program has to wait for both.
    let mut guard = Ok(None);
    let home = std::thread::scope(|scope| {
        scope.spawn(|| guard = spec.as_ref().map(ProtectionGuard::begin).transpose());
        PrivateHome::make(&mut launch)
    });
    let started = match (&home, &guard) {
        (Err(error), _) | (_, Err(error)) => Err(error.to_string()),
        _ => start(&launch).map_err(|error| error.to_string()),
    };
    // From here on, nothing may return before the program has been ended.
    let reply = serde_json::json!(started.as_ref().map(drop));
    let _ = control.write_all(format!("{reply}\n").as_bytes());
    let Ok(program) = started.as_ref().map(Pid::from_child) else {
        return Ok(());
    };

    let (from_reaper, events) = mpsc::channel();
    let from_control = from_reaper.clone();
    std::thread::spawn(move || {
        let is_asked = from_ralph.read(&mut [0]).is_ok_and(|length| length > 0);
        from_control.send(Event::EndWithin(if is_asked { GRACE } else { SHORT_GRACE }))
    });
    std::thread::spawn(move || reap(program, &from_reaper));
    let status = await_all(program, launch.uses_bubblewrap(), &events);
    // Dropping the guard restores the protected files.
    drop(guard);
    if let (Ok(Some(home)), Some(spec)) = (home, &launch.spec) {
        home.finish(spec);
    }
    control.write_all(format!("{status}\n").as_bytes())?;
    // `ralph` need not wait while the kernel takes this process apart.
    control.shutdown(std::net::Shutdown::Write)
}

/// Starts the program with this process's standard streams, and the proxy if it needs one.
fn start(launch: &Launch) -> io::Result<Child> {
    let mut proxy_port = None;
    if let Some(spec) = &launch.spec {
        #[cfg(target_os = "linux")]
        if let crate::sandbox::tier::Tier::Bubblewrap(bwrap) = &spec.tier {
            return system::start_wrapped(bwrap, launch, spec);
        }
        if let Some(hosts) = &spec.rules.hosts {
            let listener = proxy::listen(0)?;
            proxy_port = Some(listener.local_addr()?.port());
            Proxy::new(hosts.clone(), spec.incidents.clone()).serve(listener);
        }
    }
    system::start(launch, proxy_port)
}

/// Reaps children until there are none, or until nobody receives the events.
fn reap(program: Pid, events: &mpsc::Sender<Event>) -> Result<(), mpsc::SendError<Event>> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                events.send(Event::Exited(status.as_raw()))?
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return events.send(Event::AllReaped),
        }
    }
}

/// Waits until no descendant is left, and returns the program's wait status.
///
/// Once they have to end, they get TERM once, and KILL again and again after the grace period.
fn await_all(program: Pid, is_bubblewrap: bool, events: &mpsc::Receiver<Event>) -> i32 {
    const POLL_PERIOD: Duration = Duration::from_millis(20);
    /// A process that is stuck in the kernel cannot be killed, and must not hold up the run.
    const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
    let mut status = None;
    let mut kill_at: Option<Instant> = None;
    let mut has_sent_term = false;
    loop {
        let event = match kill_at {
            Some(_) => events.recv_timeout(POLL_PERIOD).ok(),
            None => events.recv().ok(),
        };
        let mut end_within = |grace| {
            let deadline = Instant::now() + grace;
            kill_at = Some(kill_at.unwrap_or(deadline).min(deadline));
        };
        match event {
            Some(Event::AllReaped) => break,
            Some(Event::EndWithin(grace)) => end_within(grace),
            Some(Event::Exited(raw)) => {
                status = Some(raw);
                end_within(SHORT_GRACE);
                // Where orphans cannot be adopted, this is all that reaches them.
                if cfg!(not(target_os = "linux")) {
                    let _ = kill_process_group(program, Signal::KILL);
                }
                // Most often nothing is left, and `AllReaped` is on its way.
                continue;
            }
            None => {}
        }
        let signal = match kill_at.and_then(|at| Instant::now().checked_duration_since(at)) {
            Some(overdue) if overdue > GIVE_UP_AFTER => break,
            Some(_) => Signal::KILL,
            None if has_sent_term => continue,
            None => {
                has_sent_term = true;
                Signal::TERM
            }
        };
        // Ending bubblewrap would kill all that is inside it, with no grace period.
        let spared = (is_bubblewrap && signal == Signal::TERM).then_some(program);
        let tree = process_table::tree(getpid());
        for process in tree.iter().skip(1).filter(|it| Some(it.pid) != spared) {
            let _ = kill_process(process.pid, signal);
        }
        // Without `/proc`, only the program's process group can be found.
        if tree.is_empty() && status.is_none() {
            let _ = kill_process_group(program, signal);
        }
    }
    status.unwrap_or(libc::SIGKILL)
}
