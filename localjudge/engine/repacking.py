"""Which weights llama.cpp copies into another layout as it loads them. Pure.

Mapped, those would be held twice. This follows `repack.cpp` and `amx/common.h` in its ggml.
"""

from collections.abc import Iterable

_ON_ARM = {"Q1_0", "Q4_0", "Q4_K", "Q5_K", "Q6_K", "Q8_0"}
REPACKED_TYPES = {
    "avx2": {"Q4_0", "Q4_K", "IQ4_NL", "MXFP4"},
    "avx512": {"Q2_K"},
    "amx_int8": {"Q4_0", "Q4_1", "Q4_K", "Q5_K", "Q6_K", "Q8_0", "IQ4_XS"},
    "dotprod": _ON_ARM | {"IQ4_NL", "MXFP4"},
    "matmul_int8": _ON_ARM,
}
"""For each set of instructions, by ggml's name for it."""


def is_repacked(weight_types: Iterable[str], instructions: Iterable[str]) -> bool:
    """Return whether a build with these instructions repacks any of these types."""
    repacked = {kind for name in instructions for kind in REPACKED_TYPES[name]}
    return not repacked.isdisjoint(weight_types)
