//! Starts a program without copying this process, as `posix_spawn` does, but confined.
//!
//! A fork costs `ralph` about as much as a small git command takes, and there are dozens to a
//! story.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};

use rustix::process::{Pid, WaitOptions, waitpid};

use super::confine::restriction;
use crate::launch::{Launch, die_with_parent};

/// The size of the child's stack, until exec.
const STACK: usize = 64 << 10;

/// Starts a program with no supervisor, in a session of its own. It can have neither a terminal nor
/// a proxy.
#[expect(unsafe_code, reason = "`Command` forks to do anything before exec")]
pub(crate) fn spawn(launch: &Launch, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    let mut variables =
        BTreeMap::from_iter(std::env::vars_os().map(|(name, value)| (name, Some(value))));
    variables.extend(launch.env.iter().cloned());
    let path = variables.get(OsStr::new("PATH")).cloned().flatten();
    let path = path.unwrap_or("/bin:/usr/bin".into());
    let program = which::which_in(&launch.program, Some(path), &launch.directory)
        .map_err(|_| rustix::io::Errno::NOENT)?;
    let program = CString::new(program.as_os_str().as_bytes())?;
    let directory = CString::new(launch.directory.as_bytes())?;
    let mut args = Vec::new();
    for word in [&launch.program].into_iter().chain(&launch.args) {
        args.push(CString::new(word.as_bytes())?);
    }
    let mut env = Vec::new();
    for (name, value) in &variables {
        if let Some(value) = value {
            let variable = [name.as_bytes(), value.as_bytes()].join(&b'=');
            env.push(CString::new(variable)?);
        }
    }
    let pointers =
        |words: &[CString]| Vec::from_iter(words.iter().map(|it| it.as_ptr()).chain([null()]));
    let argv = pointers(&args);
    let envp = pointers(&env);
    let restrict = launch.confinement().map(|spec| restriction(spec, None));
    let restrict = restrict.transpose()?;

    let become_program = || {
        rustix::process::setsid()?;
        die_with_parent()?;
        rustix::stdio::dup2_stdin(&stdin)?;
        rustix::stdio::dup2_stdout(&stdout)?;
        rustix::stdio::dup2_stderr(&stderr)?;
        rustix::process::chdir(&directory)?;
        restrict.iter().try_for_each(|it| it())?;
        reset_signals();
        // SAFETY: both lists end in a null pointer, and what they point to outlives the call.
        unsafe { libc::execve(program.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
        Err(io::Error::last_os_error())
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    unsafe { vfork(&become_program) }
}

/// The memory through which the parent and the child communicate.
struct Child<'a> {
    become_program: &'a dyn Fn() -> io::Result<()>,
    /// The error number with which `become_program` has failed.
    error: Option<i32>,
}

/// Runs `become_program` in a new process, and suspends this thread until that has called exec.
///
/// # Safety
///
/// The child shares this process's memory until then, so it may only make system calls.
#[expect(unsafe_code, reason = "see above")]
unsafe fn vfork(become_program: &dyn Fn() -> io::Result<()>) -> io::Result<Pid> {
    extern "C" fn enter(child: *mut c_void) -> c_int {
        // SAFETY: the thread that owns it is suspended until this process has called exec, or
        // ended.
        let child = unsafe { &mut *child.cast::<Child>() };
        child.error = (child.become_program)()
            .err()
            .map(|it| it.raw_os_error().unwrap_or(libc::EINVAL));
        127
    }
    let mut child = Child {
        become_program,
        error: None,
    };
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK / size_of::<u128>());
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: the stack is aligned, and outlives the child's use of it. No handler of ours can run
    // there, since all signals are blocked until the child has reset them.
    let (pid, error) = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let pid = libc::clone(
            enter,
            stack.as_mut_ptr_range().end.cast(),
            flags,
            (&raw mut child).cast(),
        );
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        (pid, error)
    };
    let pid = Pid::from_raw(pid.max(0)).ok_or(error)?;
    match child.error {
        Some(error) => {
            waitpid(Some(pid), WaitOptions::empty())?;
            Err(io::Error::from_raw_os_error(error))
        }
        None => Ok(pid),
    }
}

/// Gives every signal its default action, and unblocks it.
#[expect(unsafe_code, reason = "the standard library has no such calls")]
fn reset_signals() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: no handler is installed, and the set is filled before it is read.
    unsafe {
        (1..libc::SIGRTMIN()).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), null_mut());
    }
}
