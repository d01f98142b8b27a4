"""The kinds of processor that a bundle can be built for."""

from dataclasses import dataclass

# A machine with no compiler may well have no OpenMP library.
_PORTABLE = ["-DGGML_NATIVE=OFF", "-DGGML_OPENMP=OFF"]
# ggml's switches, and Linux's names for what they need.
_V2 = {"SSE42": "sse4_2"}
_V3 = _V2 | {"AVX": "avx", "AVX2": "avx2", "FMA": "fma", "F16C": "f16c", "BMI2": "bmi2"}


@dataclass(frozen=True)
class Level:
    cmake_flags: list[str]
    needs: list[str]
    """The flags that /proc/cpuinfo must show."""


def levels(system: str, machine: str) -> dict[str, Level]:
    """Return the levels for a system and its processor. The last is the default."""
    if machine.lower() in ("x86_64", "amd64"):
        return {"x86-64-v2": _x86(_V2), "x86-64-v3": _x86(_V3)}
    baseline = {"baseline": Level(_PORTABLE, [])}
    if (system, machine) != (
        "linux",
        "aarch64",
    ):  # Apple's compiler assumes the dot product
        return baseline
    flags = [*_PORTABLE, "-DGGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16"]
    return baseline | {"armv8.2-dotprod": Level(flags, ["asimddp", "asimdhp"])}


def _x86(wanted: dict[str, str]) -> Level:
    switches = [f"-DGGML_{name}={'ON' if name in wanted else 'OFF'}" for name in _V3]
    return Level([*_PORTABLE, *switches], list(wanted.values()))
