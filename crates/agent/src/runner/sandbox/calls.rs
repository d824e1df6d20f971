//! The system calls that a confined task may make.
//!
//! One that is not named here fails as it would on a kernel that lacks it, which programs are best prepared
//! for. That takes in io_uring, namespaces, mounts, tracing, keys, System V's IPC and watching files.

use std::{collections::BTreeMap, os::fd::OwnedFd};

use anyhow::Context;
use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::broker;
use crate::os::seccomp;

/// Calls that touch only the task itself, or what Landlock guards.
#[rustfmt::skip]
const FREE: &[c_long] = &[
    // Files and descriptors.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_preadv2,
    SYS_pwritev2, SYS_openat, SYS_openat2, SYS_close, SYS_close_range, SYS_lseek, SYS_dup, SYS_dup3, SYS_fcntl,
    SYS_flock, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2,
    SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat2,
    SYS_linkat, SYS_symlinkat, SYS_readlinkat, SYS_truncate, SYS_ftruncate, SYS_fsync, SYS_fdatasync, SYS_umask,
    SYS_readahead, SYS_splice, SYS_tee, SYS_copy_file_range, SYS_pipe2, SYS_ioctl,
    // Waiting.
    SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2,
    SYS_signalfd4, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime, SYS_futex, SYS_futex_waitv,
    // The sockets that it has from `socketpair`.
    SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore, SYS_mlock,
    SYS_munlock, SYS_membarrier, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy,
    // Processes and threads.
    SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_set_tid_address,
    SYS_set_robust_list, SYS_rseq, SYS_setsid, SYS_setpgid, SYS_getsid, SYS_getpgid, SYS_getpid, SYS_getppid,
    SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups,
    SYS_setuid, SYS_setgid, SYS_setresuid, SYS_setresgid, SYS_capget, SYS_getrusage, SYS_times, SYS_getpriority,
    SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_getcpu, SYS_pidfd_open,
    // Signals.
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigtimedwait,
    SYS_rt_sigsuspend, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_sigaltstack, SYS_kill, SYS_tkill, SYS_tgkill,
    SYS_pidfd_send_signal, SYS_restart_syscall,
    // Time, and the machine.
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday, SYS_getitimer,
    SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,
    SYS_uname, SYS_sysinfo, SYS_getrandom,
];

/// The same, in forms that not every architecture has.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: &[c_long] = &[
    SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_getdents, SYS_mkdir, SYS_rmdir, SYS_mknod, SYS_unlink,
    SYS_rename, SYS_renameat, SYS_link, SYS_symlink, SYS_readlink, SYS_dup2, SYS_pipe, SYS_poll, SYS_select,
    SYS_epoll_create, SYS_epoll_wait, SYS_eventfd, SYS_fork, SYS_vfork, SYS_getpgrp, SYS_getrlimit, SYS_pause,
    SYS_alarm, SYS_time, SYS_arch_prctl, SYS_sendfile, SYS_fadvise64,
];
/// `renameat`, `sendfile`, `getrlimit` and `fadvise64`, which the `libc` crate does not name everywhere.
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[c_long] = &[38, 71, 163, 223];

/// Calls whose failure programs take in their stride only if it has this number.
#[rustfmt::skip]
const REFUSED: [(c_int, &[c_long]); 3] = [
    (EACCES, &[SYS_connect]),
    (EPERM, &[SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_fchown, SYS_fchownat]),
    // Landlock does not guard attributes, and `fallocate` could fill a disk between two looks.
    (EOPNOTSUPP, &[
        SYS_fallocate, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr,
        SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    ]),
];

const NAMESPACES: c_int =
    CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | CLONE_NEWUTS;
/// The bits of a socket's type that are not flags.
const SOCKET_KIND: u64 = 0xf;

/// Each call, with the cases in which it matches. If there are none, it always does.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// Keeps this thread, and all that it starts, to these calls. Returns where the broker is asked.
pub fn confine(has_gpu: bool) -> anyhow::Result<OwnedFd> {
    let install = || {
        let listener = seccomp::listen_for(broker::CALLS)?;
        // Of all filters, the sternest answer counts. So the last lets through what the others deal with.
        let mut allowed = always(&[FREE, OLDER, broker::CALLS, &[SYS_socket]].concat());
        for (error, calls) in REFUSED {
            apply(always(calls), SeccompAction::Errno(error as u32), SeccompAction::Allow)?;
            allowed.extend(always(calls));
        }
        apply(file_system_controls()?, SeccompAction::Errno(ENOTTY as u32), SeccompAction::Allow)?;
        allowed.extend(guarded()?);
        if has_gpu {
            // CUDA listens on a Unix socket as it starts. It can neither connect nor accept.
            allowed
                .extend(always(&[SYS_bind, SYS_listen]).into_iter().chain([(SYS_socket, stream_sockets()?)]));
        } else {
            apply(always(&[SYS_socket]), SeccompAction::Errno(EACCES as u32), SeccompAction::Allow)?;
        }
        apply(allowed, SeccompAction::Allow, SeccompAction::Errno(ENOSYS as u32))?;
        anyhow::Ok(listener)
    };
    install().context("its kernel does not take seccomp filters")
}

/// Calls that are harmless with some arguments.
fn guarded() -> anyhow::Result<Rules> {
    use SeccompCmpOp::*;
    Ok(Rules::from([
        (SYS_socketpair, stream_sockets()?),
        // A child of the runner's would not be the task's.
        (SYS_clone, vec![case([(0, MaskedEq((NAMESPACES | CLONE_PARENT) as u64), 0)])?]),
        // A process that cannot be dumped hides what it holds from the runner.
        (SYS_prctl, vec![case([(0, Ne, PR_SET_DUMPABLE)])?]),
        // Only its own priority, which its limit lets it lower and not raise.
        (SYS_setpriority, vec![case([(0, Eq, PRIO_PROCESS as c_int), (1, Eq, 0)])?]),
        // Only its own limits, and not the one that marks it as its runner's.
        (SYS_prlimit64, vec![case([(0, Eq, 0), (1, Ne, RLIMIT_LOCKS as c_int)])?]),
    ]))
}

/// Landlock guards only the controls of devices. Among these are twins of `fallocate`, and setting a file's flags.
fn file_system_controls() -> anyhow::Result<Rules> {
    let of_family = |family: u8| case([(1, SeccompCmpOp::MaskedEq(0xff00), c_int::from(family) << 8)]);
    Ok(Rules::from([(SYS_ioctl, vec![of_family(b'X')?, of_family(b'f')?])]))
}

/// Unix sockets that have one peer. One for datagrams could send to any of the machine's services.
fn stream_sockets() -> anyhow::Result<Vec<SeccompRule>> {
    let of_kind =
        |kind| case([(0, SeccompCmpOp::Eq, AF_UNIX), (1, SeccompCmpOp::MaskedEq(SOCKET_KIND), kind)]);
    [SOCK_STREAM, SOCK_SEQPACKET].into_iter().map(of_kind).collect()
}

/// All of these hold of the arguments at those places, of which the kernel reads 32 bits.
fn case<const N: usize>(conditions: [(u8, SeccompCmpOp, c_int); N]) -> anyhow::Result<SeccompRule> {
    let condition =
        |(at, test, value)| SeccompCondition::new(at, SeccompCmpArgLen::Dword, test, value as u64);
    Ok(SeccompRule::new(conditions.into_iter().map(condition).collect::<Result<_, _>>()?)?)
}

fn always(calls: &[c_long]) -> Rules {
    calls.iter().map(|&call| (call, Vec::new())).collect()
}

/// The filter also kills a process that calls as another architecture would.
fn apply(rules: Rules, on_match: SeccompAction, otherwise: SeccompAction) -> anyhow::Result<()> {
    let filter = SeccompFilter::new(rules, otherwise, on_match, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
