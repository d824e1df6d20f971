//! Syncs that are slow, noted or skipped.

use std::{
    env,
    ffi::{c_int, c_long},
    path::Path,
    process,
    sync::{LazyLock, Mutex},
    thread,
    time::Duration,
};

use crate::{SHADOW_VARIABLE, SKIP_SYNCS_VARIABLE, SYNC_DELAY_VARIABLE, Shadow};

struct Disk {
    delay: Duration,
    /// Locked, so that an older picture of a folder cannot replace a newer one.
    shadow: Option<Mutex<Shadow>>,
    skips_syncs: bool,
}

static DISK: LazyLock<Disk> = LazyLock::new(|| Disk {
    delay: env::var(SYNC_DELAY_VARIABLE).map_or(Duration::ZERO, |text| {
        Duration::from_millis(text.parse().expect("the sync delay is a whole number of milliseconds"))
    }),
    shadow: env::var_os(SHADOW_VARIABLE).map(|folder| Shadow::at(folder).into()),
    skips_syncs: env::var_os(SKIP_SYNCS_VARIABLE).is_some(),
});

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    sync(libc::SYS_fsync, descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    sync(libc::SYS_fdatasync, descriptor)
}

fn sync(call: c_long, descriptor: c_int) -> c_int {
    if DISK.skips_syncs {
        return 0;
    }
    // First, so that a cut during the delay loses the write.
    thread::sleep(DISK.delay);
    if let Some(shadow) = &DISK.shadow {
        let path = format!("/proc/self/fd/{descriptor}");
        if let Err(error) = shadow.lock().expect("no panic").note(Path::new(&path)) {
            eprintln!("the shim cannot note a sync of {path}: {error}");
            process::abort();
        }
    }
    // SAFETY: both calls take one integer and touch no memory.
    unsafe { libc::syscall(call, descriptor) as c_int }
}
