//! A wall clock that is off. The monotonic clocks stay true, as they do when an admin sets the date.

use std::{
    env,
    ffi::{c_int, c_void},
    mem,
    sync::LazyLock,
};

use libc::{clockid_t, timespec};

use crate::{CLOCK_VARIABLE, Clock};

type GetTime = unsafe extern "C" fn(clockid_t, *mut timespec) -> c_int;

/// The C library's own, which unlike a raw system call costs a benchmark nothing.
static TRUE_TIME: LazyLock<GetTime> = LazyLock::new(|| {
    // SAFETY: the C library has a function of this name and type.
    unsafe { mem::transmute::<*mut c_void, GetTime>(libc::dlsym(libc::RTLD_NEXT, c"clock_gettime".as_ptr())) }
});

static CLOCK: LazyLock<Option<Clock>> = LazyLock::new(|| env::var_os(CLOCK_VARIABLE).map(Clock::at));

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(id: clockid_t, time: *mut timespec) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let status = unsafe { TRUE_TIME(id, time) };
    if status == 0
        && id == libc::CLOCK_REALTIME
        && let Some(clock) = &*CLOCK
    {
        // SAFETY: the call above has just written there.
        unsafe { (*time).tv_sec += clock.seconds_ahead() };
    }
    status
}
