//! The calls that no library wraps safely in the form needed here, and so with `seccomp` the
//! crate's only `unsafe`. The standard library's `Command` rebuilds the environment for every start and leaves
//! ignored signals ignored, and neither it nor rustix tells what a child used.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_char, c_int, c_short},
    fs, io,
    marker::PhantomData,
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Command, ExitStatus},
    ptr,
};

use muster_model::{Size, Span};
use nix::sys::signal::SigSet;
use rustix::process::{Resource, Rlimit};
use tokio::io::{Interest, unix::AsyncFd};

/// A list of strings in the form that `exec` takes.
pub struct Strings<'a>(Vec<*mut c_char>, PhantomData<&'a CStr>);

impl<'a> FromIterator<&'a CStr> for Strings<'a> {
    fn from_iter<I: IntoIterator<Item = &'a CStr>>(strings: I) -> Self {
        let pointers = strings.into_iter().map(|string| string.as_ptr().cast_mut());
        Self(pointers.chain([ptr::null_mut()]).collect(), PhantomData)
    }
}

/// Starts `program` in a process group of its own, with default signal handling, and with `stdio`
/// as its first three descriptors. Returns its pid.
pub fn spawn(program: &CStr, argv: &Strings, envp: &Strings, stdio: [BorrowedFd; 3]) -> io::Result<i32> {
    const FLAGS: c_int =
        libc::POSIX_SPAWN_SETPGROUP | libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
    let mut attributes = MaybeUninit::uninit();
    let mut actions = MaybeUninit::uninit();
    let mut signals = MaybeUninit::<libc::sigset_t>::zeroed();
    let (attributes, actions, signals) =
        (attributes.as_mut_ptr(), actions.as_mut_ptr(), signals.as_mut_ptr());
    let mut pid = 0;
    // SAFETY: Both objects are initialised, which cannot fail on Linux, before any other use, and
    // are destroyed once. A signal set is plain bits. The lists end in a null pointer and borrow
    // their strings, which `posix_spawn` only reads.
    let error = unsafe {
        libc::posix_spawnattr_init(attributes);
        libc::posix_spawn_file_actions_init(actions);
        libc::posix_spawnattr_setflags(attributes, FLAGS as c_short);
        libc::posix_spawnattr_setsigmask(attributes, signals);
        // `sigfillset` would leave out the C library's own two signals, which would end up ignored.
        signals.write_bytes(0xff, 1);
        libc::posix_spawnattr_setsigdefault(attributes, signals);
        let error = (0..)
            .zip(stdio)
            .map(|(number, fd)| libc::posix_spawn_file_actions_adddup2(actions, fd.as_raw_fd(), number))
            .find(|&error| error != 0)
            .unwrap_or_else(|| {
                let (argv, envp) = (argv.0.as_ptr(), envp.0.as_ptr());
                libc::posix_spawn(&mut pid, program.as_ptr(), actions, attributes, argv, envp)
            });
        libc::posix_spawn_file_actions_destroy(actions);
        libc::posix_spawnattr_destroy(attributes);
        error
    };
    if error == 0 { Ok(pid) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// What [`reap`] found.
pub enum Reaped {
    /// A child that has ended.
    Child(Exit),
    /// Children that all still run.
    NoneEnded,
    /// No child, which for a subreaper means no descendant.
    NoneLeft,
}

/// The end of a child. Its figures cover the descendants that it waited for.
pub struct Exit {
    pub pid: i32,
    pub status: ExitStatus,
    pub cpu_time: Span,
    /// The most that any one of those processes had resident.
    pub peak_memory: Size,
}

/// Collects one child that has ended, without waiting.
pub fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: All zeroes are a valid `rusage`, and both pointers are to live locals.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut usage), usage)
    };
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    match pid {
        0 => Reaped::NoneEnded,
        ..0 => Reaped::NoneLeft,
        _ => Reaped::Child(Exit {
            pid,
            status: ExitStatus::from_raw(status),
            cpu_time: Span(micros(usage.ru_utime) + micros(usage.ru_stime)),
            peak_memory: Size(usage.ru_maxrss as u64 * 1024),
        }),
    }
}

/// Has the runtime tell when `fd` is readable.
pub fn watch(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: An `OwnedFd` stays open, and the same, for as long as its owner lives.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}

/// Undoes what whoever started the agent may have passed down: descriptors, which tasks would
/// inherit, and an ignored SIGCHLD, which would discard their statuses.
pub fn shed_inheritance() -> io::Result<()> {
    for fd in open_descriptors()? {
        // SAFETY: This takes no pointer, and leaves the descriptor open for any owner.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    // SAFETY: The default action runs none of our code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    Ok(())
}

/// Runs `child` in a copy of this process that has no descriptor but those `kept` and the first
/// three, and returns its pid. That takes a fraction of the time of starting the program again.
/// Only a runner may call this, since it has one thread.
pub fn fork<const N: usize>(
    kept: [OwnedFd; N],
    child: impl FnOnce([OwnedFd; N]) -> io::Result<()>,
) -> io::Result<i32> {
    // SAFETY: With one thread, no lock is held and nothing is half done in the copy.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => {
            let lived = open_descriptors().and_then(|open| {
                for fd in open.into_iter().filter(|&fd| kept.iter().all(|it| it.as_raw_fd() != fd)) {
                    // SAFETY: Their owners are in frames that the copy never returns to, and `child` uses none.
                    unsafe { libc::close(fd) };
                }
                child(kept)
            });
            // SAFETY: It takes no pointer, and runs no destructor of what belongs to the parent.
            unsafe { libc::_exit(lived.is_err().into()) }
        }
        pid => Ok(pid),
    }
}

/// Starts `command` as [`spawn`] would, with that limit on open files, and has it killed if this process
/// is. With `at_terminal` it leads a session, of the terminal that is its standard input.
pub fn spawn_afresh(command: &mut Command, at_terminal: bool, open_files: Rlimit) -> io::Result<i32> {
    let prepare = move || {
        // The C library's own call would pass over its two private signals, which `posix_spawn` left ignored.
        for signal in 1..=64 {
            let default = [0u64; 4];
            // SAFETY: All zeroes are the kernel's default action, and no layout of it is longer.
            unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default, ptr::null::<u8>(), 8) };
        }
        SigSet::empty().thread_set_mask()?;
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        rustix::process::setrlimit(Resource::Nofile, open_files)?;
        if at_terminal {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        } else {
            Ok(rustix::process::setpgid(None, None)?)
        }
    };
    // SAFETY: It only makes system calls.
    unsafe { command.pre_exec(prepare) };
    Ok(command.spawn()?.id() as i32)
}

/// This process's descriptors past the first three. The one that listed them is among them, and is closed.
fn open_descriptors() -> io::Result<Vec<c_int>> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.parse().ok()).filter(|&fd| fd > 2).collect())
}

/// Has glibc give a block of a file back to the kernel once it is freed. Left alone, it learns that such
/// sizes are usual, and then every thread that ever held some keeps them.
pub fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 2 << 20), (libc::M_TRIM_THRESHOLD, 4 << 20)] {
        // SAFETY: It takes two numbers, and only tunes the allocator.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
