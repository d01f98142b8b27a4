"""Our own Q8_0 matrix product and attention, and the decision whether to use them."""

import time
from collections.abc import Callable
from contextlib import closing
from ctypes import c_char_p, c_int, c_size_t
from dataclasses import dataclass
from functools import cache

import numpy as np

from localjudge.engine import llama
from localjudge.engine.kernel import build
from localjudge.engine.kernel.graph import Q8_BLOCK, Graph, call
from localjudge.engine.kernel.session import Library, Session
from localjudge.errors import LocalJudgeError

# ggml_abi.h describes these versions of llama-cpp-python and of its ggml.
_VERSIONS = ("0.3.38", "1.0.0")
_OBJECT_HEADER_BYTES = 32

SLOWER = "llama.cpp's own matrix product is faster on this machine"


@dataclass(frozen=True)
class Selection:
    library: Library | None
    """None means stock llama.cpp."""
    reason: str


def select(*, wanted: bool = True, on_gpu: bool = False, stateful: bool = False) -> Selection:
    """Return the kernel to use on this machine, if any, and the reason."""
    if not wanted:
        return Selection(None, "the kernel was turned off")
    if on_gpu:
        return Selection(None, "layers are offloaded to a GPU")
    if stateful:
        # llama.cpp splits such a model's step into passes, and the kernel keeps a step's mask.
        return Selection(None, "the kernel is not used with a recurrent or hybrid model")
    return _best_here()


@cache
def _best_here() -> Selection:
    if not build.is_x86():
        return Selection(None, "the kernel is for x86-64; llama.cpp has fast paths for Arm")
    versions = (llama.VERSION, call("version", result=c_char_p).decode())
    if versions != _VERSIONS:
        return Selection(
            None, "the kernel is not for llama-cpp-python {}, ggml {}".format(*versions)
        )
    libraries = built_libraries()
    if not libraries:
        return Selection(None, "the kernel was not built; install again with GCC or Clang present")
    library = next((library for library in libraries if library.c.kernel_runs_here()), None)
    if library is None:
        return Selection(None, "this processor lacks AVX2")
    tensor_size = call("tensor_overhead", result=c_size_t) - _OBJECT_HEADER_BYTES
    if library.c.kernel_tensor_size() != tensor_size:
        return Selection(None, "this ggml's tensors are not laid out as the kernel expects")
    if call("cpu_has_amx_int8", result=c_int):
        return Selection(None, "llama.cpp uses this processor's AMX, which is faster")
    try:
        fault = _self_check(library)
    except LocalJudgeError:
        fault = "the kernel's self-check could not run"
    return Selection(None, fault) if fault else Selection(library, "it passed its self-check")


@cache
def built_libraries() -> list[Library]:
    libraries = []
    for variant in build.VARIANTS:
        try:
            libraries.append(Library(variant, build.SOURCES / build.library_name(variant)))
        except (OSError, AttributeError):
            continue
    return libraries


def _self_check(library: Library) -> str | None:
    """Return why not to use the kernel, or None if it agrees with llama.cpp and is faster."""
    random = np.random.default_rng(0)
    weights = np.empty((515, 33), Q8_BLOCK)
    weights["scale"] = random.uniform(0.001, 0.01, weights.shape)
    weights["values"] = random.integers(-127, 128, weights["values"].shape, np.int8)
    queries = random.standard_normal((8, 5, 64), np.float32)
    keys, values = random.standard_normal((2, 2, 70, 64)).astype(np.float16)
    mask = np.where(random.random((5, 70)) < 0.5, 0, -np.inf).astype(np.float16)

    with closing(Session(library, threads=1)) as session, Graph() as product, Graph() as attention:
        product.product(weights, random.standard_normal((61, 33 * 32), np.float32))
        attention.attention(queries, keys, values, mask, scale=0.125)
        with session.active():
            for graph in (product, attention):
                ours, stock = graph.compute(session.backend), graph.compute(session.stock_backend)
                if not np.abs(ours - stock).max() < 0.01 * np.abs(stock).max():
                    return "the kernel failed its numerical self-check"
            our_time = _best_time(lambda: product.compute(session.backend))
        if our_time > _best_time(lambda: product.compute(session.stock_backend)):
            return SLOWER
    return None


def _best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)
