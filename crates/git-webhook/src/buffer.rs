//! Memory for large bodies.

const LARGE_BYTES: usize = 1 << 20;

/// glibc returns a freed block of this size straight to the system. It may keep smaller ones for
/// reuse, separately for each thread, so a few large bodies would raise the process's size for
/// good.
const ALWAYS_UNMAPPED_BYTES: usize = 32 << 20;

/// An empty buffer with room for `size` bytes, whose memory goes back to the system when it is
/// dropped. It may have more room, which costs nothing while it is not written to.
pub(crate) fn body_buffer(size: usize) -> Vec<u8> {
    if size < LARGE_BYTES {
        Vec::with_capacity(size)
    } else {
        Vec::with_capacity(size.max(ALWAYS_UNMAPPED_BYTES))
    }
}
