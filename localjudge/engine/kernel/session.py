"""A built kernel, loaded into ggml, and its state for one context."""

import ctypes
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import c_bool, c_int, c_int32, c_int64, c_size_t, c_void_p
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from localjudge.engine.kernel.graph import Graph, call
from localjudge.engine.llama import ggml_function

# In the order of struct ggml_functions.
_FUNCTIONS = (
    "graph_n_nodes",
    "graph_node",
    "op_name",
    "backend_cpu_buffer_type",
    "backend_buft_is_host",
    "backend_graph_compute",
)


class Library:
    def __init__(self, variant: str, path: Path) -> None:
        self.variant = variant
        self.c = ctypes.CDLL(str(path))
        self.digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self.c.kernel_runs_here.restype = self.c.kernel_varies.restype = c_bool
        self.c.kernel_tensor_size.restype = c_size_t
        self.c.kernel_open.restype = self.c.kernel_registration.restype = c_void_p
        self.c.kernel_products.restype = self.c.kernel_attentions.restype = c_int64

    @cached_property
    def backend(self) -> c_void_p:
        """Registers the kernel with ggml, for the life of the process."""
        addresses = (ctypes.cast(ggml_function(f"ggml_{name}"), c_void_p) for name in _FUNCTIONS)
        table = (c_void_p * len(_FUNCTIONS))(*addresses)
        registration = c_void_p(self.c.kernel_registration(table))
        call("backend_register", registration, result=None)
        device = call("backend_reg_dev_get", registration, c_size_t(0))
        backend: c_void_p = call("backend_dev_init", device, c_void_p())
        return backend


class Session:
    """Holds the one pool of threads that llama.cpp and the kernel both compute on."""

    def __init__(self, library: Library, threads: int) -> None:
        self.library = library
        self.backend = library.backend
        self._resources = stack = ExitStack()
        settings = ctypes.create_string_buffer(4096)  # ample for ggml_threadpool_params
        address = ctypes.cast(settings, c_void_p)
        call("threadpool_params_init", address, c_int(threads), result=None)
        self.thread_pool: c_void_p = call("threadpool_new", address)
        stack.callback(call, "threadpool_free", self.thread_pool, result=None)
        self.stock_backend = stock = call("backend_cpu_init")
        stack.callback(call, "backend_free", stock, result=None)
        call("backend_cpu_set_n_threads", stock, c_int(threads), result=None)
        call("backend_cpu_set_threadpool", stock, self.thread_pool, result=None)

        task_graph = stack.enter_context(Graph())
        self._handle = c_void_p(library.c.kernel_open(stock, task_graph.handle, threads))
        if not self._handle:
            raise MemoryError
        stack.callback(library.c.kernel_close, self._handle)
        task_graph.task(ctypes.cast(library.c.kernel_run_task, c_void_p), self._handle)

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def active(self, positions: Sequence[int] = ()) -> Iterator[None]:
        """Inside, this thread's llama.cpp hands operations to the kernel. Once for each step.

        `positions` are those of the step's tokens, in the order of the batch.
        """
        array = (c_int32 * len(positions))(*positions)
        self.library.c.kernel_activate(self._handle, array, len(array))
        try:
            yield
        finally:
            self.library.c.kernel_activate(None, None, 0)

    def compute(self, graph: Graph) -> NDArray[np.float32]:
        with self.active():
            return graph.compute(self.backend)

    @property
    def is_repeatable(self) -> bool:
        """Whether the kernel has done every sum so far whose order could depend on the batch."""
        return not self.library.c.kernel_varies(self._handle)

    @property
    def calls(self) -> dict[str, int]:
        return {
            "products": self.library.c.kernel_products(self._handle),
            "attentions": self.library.c.kernel_attentions(self._handle),
        }
