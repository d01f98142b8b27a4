"""Ask Linux to put the weights on huge pages, which are quicker to fill and to read."""

import ctypes
import mmap
from pathlib import Path

_SMALLEST_REGION = 1 << 25


def large_regions() -> set[tuple[int, int]]:
    """Return the start and size of each large allocation of this process. Empty off Linux."""
    try:
        lines = Path("/proc/self/maps").read_bytes().splitlines()
    except OSError:
        return set()
    regions = set()
    for addresses, permissions, _offset, _device, _inode, *file in map(bytes.split, lines):
        start, end = (int(address, 16) for address in addresses.split(b"-"))
        if permissions == b"rw-p" and not file and end - start >= _SMALLEST_REGION:
            regions.add((start, end - start))
    return regions


def advise(regions: set[tuple[int, int]]) -> None:
    """Ask for huge pages wherever these regions are not yet filled. It is only a hint."""
    if advice := getattr(mmap, "MADV_HUGEPAGE", None):
        for start, size in regions:
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), advice)
