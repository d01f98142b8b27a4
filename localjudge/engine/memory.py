"""How large a cache this machine can afford beside the weights. Pure."""

from dataclasses import dataclass

from localjudge.engine import CONTEXT_TOKENS
from localjudge.errors import LocalJudgeError
from localjudge.system.files import format_size

STATEFUL_SLOTS = 8
"""Sequences at once for a recurrent or hybrid model: each keeps a large state of its own."""

# More than this no longer makes batches fuller, and Prometheus 7B stays under 11 GB.
_MAX_CACHE_TOKENS = 18432
# llama.cpp's working buffers and the Python process.
_OVERHEAD = 400_000_000


@dataclass(frozen=True)
class MemoryPlan:
    cache_tokens: int
    total_bytes: int


def plan_memory(
    weight_bytes: int,
    bytes_per_token: int,
    available: int,
    context_size: int = CONTEXT_TOKENS,
    state_bytes: int = 0,
) -> MemoryPlan:
    """Size the cache: one full context, and then up to half of the memory that is left."""
    least = weight_bytes + _OVERHEAD + context_size * bytes_per_token
    least += STATEFUL_SLOTS * state_bytes
    if least > available:
        advice = ", or lower --context-size" if context_size > CONTEXT_TOKENS else ""
        raise LocalJudgeError(
            f"This model needs {format_size(least)} of memory, and {format_size(available)} is "
            f"free. Close other programs{advice}. "
            "The 4-bit judge, --model prometheus-7b-q4, needs 6 GB."
        )
    affordable = (available - least) // 2 // max(bytes_per_token, 1)
    extra = min(max(_MAX_CACHE_TOKENS - context_size, 0), affordable) // 1024 * 1024
    return MemoryPlan(context_size + extra, least + extra * bytes_per_token)
