//! Having the kernel put some of a process's system calls to another process, which `seccompiler` cannot do.
#![allow(unsafe_code)]

use std::{
    ffi::c_long,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_FILTER_FLAG_NEW_LISTENER,
    SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND, SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF,
    SECCOMP_SET_MODE_FILTER, seccomp_notif, seccomp_notif_resp, sock_filter, sock_fprog,
};
use rustix::event::{PollFd, PollFlags, poll};

/// Where the calls of [`listen_for`] arrive.
pub struct Listener(OwnedFd);

/// A call, whose thread waits for the answer.
pub struct Request {
    id: u64,
    pub thread: u32,
    pub call: c_long,
    pub arguments: [u64; 6],
}

/// From now on, these `calls` of this thread and all that it starts go to the descriptor that is returned.
/// They are known by number alone, so another filter must rule out other architectures.
pub fn listen_for(calls: &[c_long]) -> io::Result<OwnedFd> {
    let step = |code: u32, k, skip_if_equal: usize| sock_filter {
        code: code as u16,
        jt: skip_if_equal as u8,
        jf: 0,
        k,
    };
    let tests = calls
        .iter()
        .enumerate()
        .map(|(at, &call)| step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, calls.len() - at));
    let answers = [SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF].map(|answer| step(BPF_RET | BPF_K, answer, 0));
    let load_number = step(BPF_LD | BPF_W | BPF_ABS, 0, 0);
    let mut steps = Vec::from_iter([load_number].into_iter().chain(tests).chain(answers));
    let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: The program outlives the call, which copies it.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program)
    } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: The descriptor is new, and nobody else's.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) }),
    }
}

impl From<OwnedFd> for Listener {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl Listener {
    /// Waits for a call. It fails once no process is left that could make one.
    pub fn next(&self) -> io::Result<Request> {
        loop {
            let mut source = [PollFd::new(&self.0, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut source, None))?;
            if !source[0].revents().contains(PollFlags::IN) {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // SAFETY: All zeroes are a valid `seccomp_notif`, as the kernel wants it, and it writes no more than one.
            let (outcome, notice) = unsafe {
                let mut notice: seccomp_notif = std::mem::zeroed();
                (libc::ioctl(self.0.as_raw_fd(), SECCOMP_IOCTL_NOTIF_RECV, &mut notice), notice)
            };
            // It fails if a signal has taken the caller away meanwhile.
            if outcome == 0 {
                let seccomp_notif { id, pid, data, .. } = notice;
                return Ok(Request { id, thread: pid, call: data.nr.into(), arguments: data.args });
            }
        }
    }

    /// Lets the caller go on, unless it is gone, as if its call had had this `outcome`.
    pub fn answer(&self, request: &Request, outcome: io::Result<()>) {
        let error = outcome.err().map_or(0, |error| -error.raw_os_error().unwrap_or(libc::EFAULT));
        let answer = seccomp_notif_resp { id: request.id, val: 0, error, flags: 0 };
        // SAFETY: The kernel only reads the answer, which is of the type that this request takes.
        unsafe { libc::ioctl(self.0.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}
