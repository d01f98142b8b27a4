"""Run as a program: make llama.cpp compute something, and print what it was built for."""

import json
from ctypes import c_int

import numpy as np

from localjudge.engine import kernel, llama
from localjudge.engine.kernel.graph import BLOCKS, Graph, call

_INSTRUCTIONS = (
    "avx",
    "avx2",
    "avx_vnni",
    "avx512",
    "avx512_vnni",
    "amx_int8",
    "neon",
    "dotprod",
    "sve",
)

if __name__ == "__main__":
    with Graph() as graph:
        graph.product(np.zeros((64, 8), BLOCKS["Q8_0"]), np.ones((16, 256), np.float32))
        graph.compute(call("backend_cpu_init"))
    selection = kernel.select()
    found = {
        "instructions": [name for name in _INSTRUCTIONS if call(f"cpu_has_{name}", result=c_int)],
        "cpu_has_avx2": any(library.c.kernel_runs_here() for library in kernel.built_libraries()),
        "kernel": selection.library and selection.library.variant,
        "reason": selection.reason,
        "gpus": [gpu.name for gpu in llama.gpus()],
    }
    print(json.dumps(found))
