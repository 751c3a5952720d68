"""Settings of glibc's allocator that suit a server which handles large batches."""

import ctypes
import platform

# The numbers of mallopt's parameters, from <malloc.h>.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune_allocator() -> None:
    """Left alone, it gives each thread a heap of its own, and faults in every batch's buffers anew."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in (_ARENA_MAX, 1), (_MMAP_THRESHOLD, 16 * 2**20), (_TRIM_THRESHOLD, 32 * 2**20):
            ctypes.CDLL(None).mallopt(parameter, value)
