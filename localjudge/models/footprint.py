"""The memory that a model takes beside its weights, from the sizes in its header. Pure."""

from collections.abc import Callable

Sizes = Callable[[str], list[int]]
"""Returns a key's values: none, one for the model, or one for each layer."""


def bytes_per_token(sizes: Sizes) -> int:
    """Return what one token takes in the KV cache, which holds 16-bit floats."""
    heads = _largest(sizes, "attention.head_count")
    if not heads:
        return 0
    head_width = _largest(sizes, "embedding_length") // heads
    key_width = _largest(sizes, "attention.key_length", head_width)
    value_width = _largest(sizes, "attention.value_length", head_width)
    kv_heads = sizes("attention.head_count_kv") or [heads]
    if len(kv_heads) == 1:
        interval = _largest(sizes, "full_attention_interval") or 1
        kv_heads = [kv_heads[0] * (_largest(sizes, "block_count") // interval)]
    return 2 * sum(kv_heads) * (key_width + value_width)


def state_bytes(sizes: Sizes) -> int:
    """Return the size of one sequence's state in 32-bit floats, as if every layer kept one."""

    def size(key: str) -> int:
        return _largest(sizes, key)

    inner, state = size("ssm.inner_size"), size("ssm.state_size")
    convolved = inner + 2 * size("ssm.group_count") * state
    floats_per_layer = (
        inner * state
        + size("ssm.conv_kernel") * convolved
        + size("embedding_length") * (size("wkv.head_size") + size("shortconv.l_cache"))
        + size("attention.head_count") * size("kda.head_dim") ** 2
    )
    return 4 * size("block_count") * floats_per_layer


def _largest(sizes: Sizes, key: str, default: int = 0) -> int:
    return max(sizes(key), default=default)
