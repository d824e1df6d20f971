//! Noting whom a process dials.

use std::{
    env,
    ffi::c_int,
    fs::File,
    io::Write,
    net::{Ipv4Addr, SocketAddrV4},
    sync::LazyLock,
};

use libc::{sockaddr, sockaddr_in, socklen_t};

use crate::DIALS_VARIABLE;

static DIALS: LazyLock<Option<File>> = LazyLock::new(|| {
    let file = File::options().create(true).append(true).open(env::var_os(DIALS_VARIABLE)?);
    Some(file.expect("the file of dials can be opened"))
});

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(socket: c_int, address: *const sockaddr, length: socklen_t) -> c_int {
    if let Some(mut dials) = DIALS.as_ref().filter(|_| length as usize >= size_of::<sockaddr_in>()) {
        // SAFETY: the caller passes `length` bytes, and any bytes make a `sockaddr_in`.
        let peer = unsafe { address.cast::<sockaddr_in>().read_unaligned() };
        if c_int::from(peer.sin_family) == libc::AF_INET {
            let ip = Ipv4Addr::from(u32::from_be(peer.sin_addr.s_addr));
            let line = format!("{}\n", SocketAddrV4::new(ip, u16::from_be(peer.sin_port)));
            dials.write_all(line.as_bytes()).expect("the file of dials can be written");
        }
    }
    // SAFETY: these are the caller's own arguments, which the kernel checks.
    unsafe { libc::syscall(libc::SYS_connect, socket, address, length) as c_int }
}
