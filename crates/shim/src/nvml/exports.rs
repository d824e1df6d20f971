//! The functions of `nvml.h` that the agent calls. A reference stands for a pointer that must be valid.

#![expect(unsafe_code, reason = "standing in for a C library takes its names and its pointers")]

use std::{
    ffi::{c_char, c_uint},
    mem::MaybeUninit,
    slice,
};

use super::{Device, Handle, MockDriver, lines};

const SUCCESS: c_uint = 0;
const NOT_FOUND: c_uint = 6;
const INSUFFICIENT_SIZE: c_uint = 7;
const GPU_IS_LOST: c_uint = 15;

type Out<'a, T> = &'a mut MaybeUninit<T>;

#[repr(C)]
struct ProcessInfo {
    pid: c_uint,
    memory: u64,
    instances: [c_uint; 2],
}

fn answer<T>(out: Out<T>, value: T) -> c_uint {
    out.write(value);
    SUCCESS
}

fn with(handle: Handle, work: impl FnOnce(Device) -> c_uint) -> c_uint {
    handle.device().map_or(GPU_IS_LOST, work)
}

/// # Safety
///
/// `buffer` must have room for `room` values.
unsafe fn fill<T>(buffer: *mut T, room: c_uint, values: Vec<T>) -> c_uint {
    if values.len() > room as usize {
        return INSUFFICIENT_SIZE;
    }
    if !values.is_empty() {
        // SAFETY: there is room for that many, and they are only written.
        let places = unsafe { slice::from_raw_parts_mut(buffer.cast::<MaybeUninit<T>>(), values.len()) };
        places.iter_mut().zip(values).for_each(|(place, value)| *place = MaybeUninit::new(value));
    }
    SUCCESS
}

fn c_text(text: &str) -> Vec<c_char> {
    text.bytes().chain([0]).map(|byte| byte as c_char).collect()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> c_uint {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> c_uint {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(count: Out<c_uint>) -> c_uint {
    answer(count, lines().len() as c_uint)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: c_uint, handle: Out<Handle>) -> c_uint {
    let card = Handle::of_card(index as usize);
    with(card, |_| answer(handle, card))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigMode(card: Handle, current: Out<c_uint>, pending: Out<c_uint>) -> c_uint {
    with(card, |device| answer(current, *pending.write((device.instances > 0).into())))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMaxMigDeviceCount(_: Handle, count: Out<c_uint>) -> c_uint {
    answer(count, Handle::PARTS as c_uint - 1)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigDeviceHandleByIndex(
    card: Handle,
    index: c_uint,
    handle: Out<Handle>,
) -> c_uint {
    let instance = card.of_instance(index as usize);
    instance.device().map_or(NOT_FOUND, |_| answer(handle, instance))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetUUID(handle: Handle, buffer: *mut c_char, room: c_uint) -> c_uint {
    // SAFETY: the caller says how much room its buffer has.
    with(handle, |device| unsafe { fill(buffer, room, c_text(&device.uuid)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetName(handle: Handle, buffer: *mut c_char, room: c_uint) -> c_uint {
    // SAFETY: the caller says how much room its buffer has.
    with(handle, |_| unsafe { fill(buffer, room, c_text(MockDriver::MODEL)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    handle: Handle,
    count: &mut c_uint,
    buffer: *mut ProcessInfo,
) -> c_uint {
    with(handle, |device| {
        let room = std::mem::replace(count, device.pids.len() as c_uint);
        let processes =
            device.pids.iter().map(|&pid| ProcessInfo { pid, memory: 0, instances: [c_uint::MAX; 2] });
        // SAFETY: the caller says how much room its buffer has.
        unsafe { fill(buffer, room, processes.collect()) }
    })
}
