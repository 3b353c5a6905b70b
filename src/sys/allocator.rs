//! Settings of the C library's allocator.

/// Has large blocks given back to the system as soon as they are freed. By default glibc keeps ever larger ones for
/// each thread, so that the buffers of one big diff stay resident several times over. Other allocators do not.
pub fn release_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: neither call takes a pointer, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}
