"""When a file last changed in any way, which a copy that keeps its times cannot hide."""

import ctypes
import sys
from pathlib import Path

_TICKS_TO_1970 = 116_444_736 * 10**9  # Windows counts in 100 ns, from 1601


def change_time_ns(path: Path) -> int:
    """Return POSIX's ctime. On Windows, `stat` gives the time of creation under that name."""
    if sys.platform == "win32":
        import msvcrt

        basic_info = (ctypes.c_int64 * 5)()  # created, read, written, changed, attributes
        with path.open("rb") as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            ask = ctypes.windll.kernel32.GetFileInformationByHandleEx
            # FAT keeps no such time, and gives 0.
            if ask(handle, 0, basic_info, ctypes.sizeof(basic_info)) and basic_info[3]:
                return (basic_info[3] - _TICKS_TO_1970) * 100
    return path.stat().st_ctime_ns
