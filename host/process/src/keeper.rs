//! A small process between `ralph` and a program, which sees to it that nothing survives.
//!
//! It adopts every orphan below it, so neither `setsid` nor a double fork gets away. It ends them
//! all when the program exits, when `ralph` asks, or when the line to `ralph` closes, as it does
//! however `ralph` dies. Then it puts back the protected files, and removes the program's private
//! home. It is outside the program's sandbox.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};

use crate::launch::Launch;
use crate::sandbox::home::PrivateHome;
use crate::sandbox::protect::Watch;
use crate::{Tier, nursery, system, table};

/// The time between TERM and KILL: for a program that is asked to end, and for what is left over.
pub(crate) const GRACE: Duration = Duration::from_secs(3);
const SHORT_GRACE: Duration = Duration::from_millis(300);

/// `ralph`'s end of the line. It becomes readable when the keeper ends.
pub(crate) struct Line {
    socket: BufReader<UnixStream>,
    pub keeper: Pid,
}

impl Line {
    /// Starts a keeper, which starts the program with these standard streams.
    pub(crate) fn open(launch: &Launch, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let keeper = nursery::fork_keeper([
            stdin.as_fd(),
            stdout.as_fd(),
            stderr.as_fd(),
            theirs.as_fd(),
        ])?;
        drop(theirs);
        let mut line = Self {
            socket: BufReader::new(ours),
            keeper,
        };
        line.socket
            .get_mut()
            .write_all(&[serde_json::to_vec(launch)?, b"\n".into()].concat())?;
        let started = line
            .answer()
            .unwrap_or_else(|| Err("its keeper ended".to_owned()));
        started.map(|()| line).map_err(io::Error::other)
    }

    /// Ends the program if it is still running, and gives its status once the keeper is done.
    pub(crate) fn close(mut self) -> ExitStatus {
        // A keeper that has ended needs no asking.
        let _ = self.socket.get_mut().write_all(b"e");
        let status = self.answer().unwrap_or(libc::SIGKILL);
        let _ = io::copy(&mut self.socket, &mut io::sink());
        ExitStatus::from_raw(status)
    }

    fn answer<T: serde::de::DeserializeOwned>(&mut self) -> Option<T> {
        let mut text = String::new();
        self.socket
            .read_line(&mut text)
            .ok()
            .and_then(|_| serde_json::from_str(&text).ok())
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.get_ref().as_fd()
    }
}

/// To be called first thing in `main`. If this process is to make keepers, or is a keeper's way
/// into the sandbox, it never returns.
pub fn serve_if_asked() {
    system::enter_if_asked();
    nursery::serve_if_asked();
}

enum News {
    Exited(i32),
    EndWithin(Duration),
    NoneLeft,
}

pub(crate) fn serve(mut line: UnixStream) -> io::Result<()> {
    system::adopt_orphans()?;
    let (mut from_ralph, mut launch) = (BufReader::new(line.try_clone()?), String::new());
    from_ralph.read_line(&mut launch)?;
    let mut launch: Launch = serde_json::from_str(&launch)?;
    let home = PrivateHome::make(&mut launch);
    // It puts the files back when it is dropped.
    let watch = launch.fence.as_ref().map(Watch::begin).transpose();
    let started = (home.as_ref().and(watch.as_ref()))
        .map_err(ToString::to_string)
        .and_then(|_| launch.start().map_err(|it| it.to_string()));
    // From here on, nothing may return before the program has been ended.
    let _ =
        line.write_all(format!("{}\n", serde_json::json!(started.as_ref().map(drop))).as_bytes());
    let Ok(program) = started.as_ref().map(Pid::from_child) else {
        return Ok(());
    };
    let is_wrapper = launch
        .fence
        .as_ref()
        .is_some_and(|it| matches!(it.tier, Tier::Bubblewrap(_)));

    let (tell, news) = mpsc::channel();
    let tell_too = tell.clone();
    std::thread::spawn(move || {
        let is_asked = from_ralph.read(&mut [0]).is_ok_and(|length| length > 0);
        tell_too.send(News::EndWithin(if is_asked { GRACE } else { SHORT_GRACE }))
    });
    std::thread::spawn(move || reap(program, &tell));
    let status = see_out(program, is_wrapper, &news);
    drop(watch);
    home.into_iter()
        .flatten()
        .zip(&launch.fence)
        .for_each(|(home, fence)| home.finish(fence));
    line.write_all(format!("{status}\n").as_bytes())?;
    // `ralph` need not wait while the kernel takes this process apart.
    line.shutdown(std::net::Shutdown::Write)
}

fn reap(program: Pid, tell: &mpsc::Sender<News>) -> Option<()> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                tell.send(News::Exited(status.as_raw())).ok()?
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return tell.send(News::NoneLeft).ok(),
        }
    }
}

/// Waits until nothing is left, and gives the program's status.
fn see_out(program: Pid, is_wrapper: bool, news: &mpsc::Receiver<News>) -> i32 {
    const AGAIN: Duration = Duration::from_millis(20);
    /// A process that is stuck in the kernel cannot be killed, and must not hold up the run.
    const HOPELESS: Duration = Duration::from_secs(10);
    let (mut status, mut kill_at, mut is_warned) = (None, None::<Instant>, false);
    loop {
        let item = if kill_at.is_some() {
            news.recv_timeout(AGAIN).ok()
        } else {
            news.recv().ok()
        };
        let mut end_within =
            |grace| kill_at = kill_at.into_iter().chain([Instant::now() + grace]).min();
        match item {
            Some(News::NoneLeft) => break,
            Some(News::EndWithin(grace)) => end_within(grace),
            Some(News::Exited(raw)) => {
                status = Some(raw);
                end_within(SHORT_GRACE);
                // Where orphans cannot be adopted, this is all that reaches them.
                if cfg!(not(target_os = "linux")) {
                    let _ = kill_process_group(program, Signal::KILL);
                }
                // Most often nothing is left, and the news of that is on its way.
                continue;
            }
            None => {}
        }
        let overdue = kill_at.and_then(|at| Instant::now().checked_duration_since(at));
        if overdue.is_some_and(|it| it > HOPELESS) {
            break;
        }
        if overdue.is_some() || !std::mem::replace(&mut is_warned, true) {
            let signal = if overdue.is_some() {
                Signal::KILL
            } else {
                Signal::TERM
            };
            let below = table::family(rustix::process::getpid());
            // With bubblewrap would go all that is inside it, and the grace too.
            let is_spared = |pid| is_wrapper && pid == program && overdue.is_none();
            below
                .iter()
                .skip(1)
                .filter(|it| !is_spared(it.pid))
                .for_each(|it| _ = kill_process(it.pid, signal));
            if below.is_empty() && status.is_none() {
                let _ = kill_process_group(program, signal);
            }
        }
    }
    status.unwrap_or(libc::SIGKILL)
}
