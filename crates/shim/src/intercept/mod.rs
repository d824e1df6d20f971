//! The functions that take the place of the C library's.

#![expect(unsafe_code, reason = "replacing a C function takes its name, its pointers and a raw system call")]

mod disk;
mod sockets;
mod time;
