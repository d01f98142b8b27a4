"""Small ggml graphs on numpy arrays: for the kernel's task, its self-check and its tests."""

import ctypes
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from localjudge.engine.llama import ggml_function
from localjudge.errors import LocalJudgeError

Q8_BLOCK = np.dtype([("scale", "<f2"), ("values", "i1", 32)])
_TYPES: dict[np.dtype[Any], int] = {np.dtype("f4"): 0, np.dtype("f2"): 1, Q8_BLOCK: 8}


def call(name: str, *arguments: Any, result: Any = c_void_p) -> Any:
    """Call ggml. Every argument is a ctypes value, and so is a pointer that comes back."""
    value = ggml_function(f"ggml_{name}", result, *map(type, arguments))(*arguments)
    return c_void_p(value) if result is c_void_p else value


class _Arena(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class Graph:
    """One operation, with its inputs."""

    def __init__(self) -> None:
        self._arenas: list[c_void_p] = []
        self.handle = call("new_graph_custom", self._arena(4096), c_size_t(16), c_bool(False))
        self._output, self._shape = c_void_p(), (1,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for arena in self._arenas:
            call("free", arena, result=None)

    def product(self, weights: NDArray[Any], tokens: NDArray[np.float32]) -> None:
        """Add a matrix product. `weights` are rows of Q8_BLOCK."""
        self._add((len(tokens), len(weights)), "mul_mat", *map(self._tensor, (weights, tokens)))

    def attention(self, *queries_keys_values_mask: NDArray[Any], scale: float) -> None:
        """Add attention. Q, K and V are by head, then token; the result by token, then head."""
        heads, tokens, width = queries_keys_values_mask[0].shape
        inputs = map(self._tensor, queries_keys_values_mask)
        numbers = map(c_float, (scale, 0, 0))
        self._add((tokens, heads, width), "flash_attn_ext", *inputs, *numbers)

    def task(self, function: c_void_p, data: c_void_p) -> None:
        """Add a node that calls a C function on every thread."""
        every_thread = c_int(-1)
        no_inputs = (c_void_p(), c_int(0))
        size = [c_int64(1)] * 4
        self._add((1,), "custom_4d", c_int(0), *size, *no_inputs, function, every_thread, data)

    def compute(self, backend: c_void_p) -> NDArray[np.float32]:
        result = np.full(self._shape, np.nan, np.float32)
        data = call("get_data", self._output)
        ctypes.memmove(data, result.ctypes.data, result.nbytes)
        if call("backend_graph_compute", backend, self.handle, result=c_int):
            raise LocalJudgeError("ggml could not compute a graph.")
        ctypes.memmove(result.ctypes.data, data, result.nbytes)
        return result

    def _add(self, shape: Any, operation: str, *arguments: Any) -> None:
        self._shape = shape
        self._output = call(operation, self._arena(4 * int(np.prod(shape))), *arguments)
        call("build_forward_expand", self.handle, self._output, result=None)

    def _tensor(self, array: NDArray[Any]) -> c_void_p:
        array = np.ascontiguousarray(array)
        size = [*reversed(array.shape), 1, 1, 1][:4]
        size[0] *= 32 if array.dtype == Q8_BLOCK else 1
        kind = c_int(_TYPES[array.dtype])
        tensor: c_void_p = call(
            "new_tensor_4d", self._arena(array.nbytes), kind, *map(c_int64, size)
        )
        ctypes.memmove(call("get_data", tensor), array.ctypes.data, array.nbytes)
        return tensor

    def _arena(self, size: int) -> c_void_p:
        """Allocate memory for one tensor alone, so that a sanitizer sees a read past its end."""
        overhead = call("tensor_overhead", result=c_size_t)
        self._arenas.append(call("init", _Arena(overhead + -(-size // 16) * 16, None, False)))
        return self._arenas[-1]
