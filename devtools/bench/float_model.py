"""A Llama model in plain numpy, with no rounding of activations or of the cache: a reference."""

from pathlib import Path

import gguf
import numpy as np

from localjudge.engine.sampling import Floats


class FloatModel:
    def __init__(self, path: Path) -> None:
        reader = gguf.GGUFReader(path)
        self._weights = {
            tensor.name.removesuffix(".weight"): gguf.dequantize(tensor.data, tensor.tensor_type)
            for tensor in reader.tensors
        }
        self._layers, self._heads, self._epsilon, self._rope_base = (
            reader.fields[f"llama.{key}"].contents()
            for key in (
                "block_count",
                "attention.head_count",
                "attention.layer_norm_rms_epsilon",
                "rope.freq_base",
            )
        )

    def last_logits(self, tokens: list[int]) -> Floats:
        weights = self._weights
        x = weights["token_embd"][tokens]
        for layer in (f"blk.{number}." for number in range(self._layers)):
            attended = self._attention(self._norm(x, layer + "attn_norm"), layer)
            x = x + attended @ weights[layer + "attn_output"].T
            normed = self._norm(x, layer + "ffn_norm")
            gate, up = (normed @ weights[layer + name].T for name in ("ffn_gate", "ffn_up"))
            x = x + (gate * (1 + np.tanh(gate / 2)) / 2 * up) @ weights[layer + "ffn_down"].T
        output = weights.get("output", weights["token_embd"])
        return np.asarray(output @ self._norm(x[-1], "output_norm"))

    def _norm(self, x: Floats, name: str) -> Floats:
        size = np.sqrt((x * x).mean(axis=-1, keepdims=True) + self._epsilon)
        return np.asarray(x / size * self._weights[name])

    def _attention(self, x: Floats, layer: str) -> Floats:
        count, width = len(x), x.shape[1] // self._heads
        queries, keys, values = (
            (x @ self._weights[f"{layer}attn_{name}"].T).reshape(count, -1, width) for name in "qkv"
        )
        # RoPE turns each pair of neighbours as one complex number.
        angles = np.outer(np.arange(count), self._rope_base ** -(np.arange(0, width, 2) / width))
        turns = np.exp(1j * angles).astype(np.complex64)[:, None]
        queries, keys = ((y.view(np.complex64) * turns).view(np.float32) for y in (queries, keys))
        future = np.triu(np.full((count, count), -np.inf, np.float32), 1)
        heads = []
        for head in range(self._heads):
            shared = head * keys.shape[1] // self._heads
            scores = queries[:, head] @ keys[:, shared].T / width**0.5 + future
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            heads.append(shares @ values[:, shared] / shares.sum(axis=1, keepdims=True))
        return np.concatenate(heads, axis=1)
