"""Models made on the spot, so that tests and benchmarks run real llama.cpp without the weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import TokenType
from numpy.typing import NDArray

from localjudge.engine.kernel.graph import BLOCKS

END = "</s>"
START = "start"
"""In a script: after any token that has no row of its own, such as a prompt's last."""
FORCED = " "
"""In a script: after the marker that is appended to force a score."""

_TINY_VOCABULARY = 260  # three control tokens, the bytes and a space

Token = tuple[str, float, TokenType]
Header = Mapping[str, str | int | bool | list[int]]
"""Keys to add to a GGUF's header, or to replace there."""


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_width: int

    def matrices(self, vocabulary: int) -> dict[str, tuple[int, int]]:
        queries, keys = self.heads * self.head_width, self.kv_heads * self.head_width
        layer = {
            "attn_q": (queries, self.width),
            "attn_k": (keys, self.width),
            "attn_v": (keys, self.width),
            "attn_output": (self.width, queries),
            "ffn_gate": (self.feed_forward, self.width),
            "ffn_up": (self.feed_forward, self.width),
            "ffn_down": (self.width, self.feed_forward),
        }
        return {
            "token_embd": (vocabulary, self.width),
            **{f"blk.{n}.{name}": size for n in range(self.layers) for name, size in layer.items()},
            "output": (vocabulary, self.width),
        }


def scripted(
    path: Path,
    script: Mapping[str, Mapping[str, float]],
    *,
    chat_template: str | None = None,
    markers: Sequence[str] = (),
    logit_offset: float = 0.0,
    header: Header | None = None,
) -> Path:
    """Write a model that is a table: after each piece of text, each next piece's probability.

    Its one layer adds nothing, so one-hot embeddings make the output matrix that table.
    """
    pieces = [piece for after, row in script.items() for piece in (after, *row) if piece != START]
    tokens = _byte_vocabulary(pieces, markers)
    index = {text.replace("▁", " "): number for number, (text, _, _) in enumerate(tokens)}
    shape = Shape(1, math.ceil(len(tokens) / 32) * 32, 32, heads=1, kv_heads=1, head_width=32)
    weights = {name: np.zeros(size) for name, size in shape.matrices(len(tokens)).items()}
    weights["token_embd"] = np.eye(len(tokens), shape.width)
    table = weights["output"]
    for after in sorted(script, key=lambda after: after != START):
        column = slice(None) if after == START else index[after]
        table[:, column] = -60
        for piece, probability in script[after].items():
            table[index[piece], column] = math.log(probability) + logit_offset
    table /= math.sqrt(shape.width)  # which is what the last norm multiplies a one-hot vector by
    return _write(path, shape, tokens, _as_floats(weights), chat_template, header)


def tiny(path: Path, *, quantised: bool = False) -> Path:
    """Write two layers of random weights, large enough that every token moves the logits."""
    tokens = _byte_vocabulary("12345AB", ())
    shape = Shape(2, 128, 256, heads=4, kv_heads=2, head_width=64)
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(0, 1.5 / math.sqrt(size[1]), size)
        for name, size in shape.matrices(len(tokens)).items()
    }
    return _write(path, shape, tokens, _as_q8_0(weights) if quantised else _as_floats(weights))


def sliding_window(path: Path, *, quantised: bool = False) -> Path:
    """Write a tiny Gemma 3, whose first layer sees only the last 32 tokens."""
    shape = Shape(2, 128, 256, heads=4, kv_heads=2, head_width=64)
    norms = ("attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm")
    layer = dict.fromkeys(norms, (128,)) | dict.fromkeys(("attn_q_norm", "attn_k_norm"), (64,))
    sizes: dict[str, Sequence[int]] = {"output_norm": (128,), **shape.matrices(_TINY_VOCABULARY)}
    sizes |= {f"blk.{n}.{name}": size for n in range(2) for name, size in layer.items()}
    header = {"attention.sliding_window": 32, "attention.sliding_window_pattern": 2}
    return _random(path, "gemma3", shape, sizes, header, quantised=quantised)


def hybrid(path: Path) -> Path:
    """Write a tiny LFM2: a convolution, which keeps a state, and then attention."""
    shape = Shape(2, 128, 256, heads=2, kv_heads=1, head_width=64)
    matrices = shape.matrices(_TINY_VOCABULARY)
    sizes = {
        **{name: size for name, size in matrices.items() if not name.startswith("blk.0.attn")},
        **{f"blk.{n}.{part}_norm": (128,) for n in range(2) for part in ("attn", "ffn")},
        "token_embd_norm": (128,),
        "blk.0.shortconv.conv": (128, 3),
        "blk.0.shortconv.in_proj": (384, 128),
        "blk.0.shortconv.out_proj": (128, 128),
        "blk.1.attn_q_norm": (64,),
        "blk.1.attn_k_norm": (64,),
    }
    header: Header = {"attention.head_count_kv": [0, 1], "shortconv.l_cache": 3}
    return _random(path, "lfm2", shape, sizes, header)


def recurrent(path: Path) -> Path:
    """Write a tiny Mamba, which has a state and no attention."""
    sizes = {
        "token_embd": (_TINY_VOCABULARY, 64),
        "output": (_TINY_VOCABULARY, 64),
        "output_norm": (64,),
        "blk.0.attn_norm": (64,),
        "blk.0.ssm_in": (256, 64),
        "blk.0.ssm_conv1d": (128, 4),
        "blk.0.ssm_conv1d.bias": (128,),
        "blk.0.ssm_x": (4 + 2 * 16, 128),
        "blk.0.ssm_dt": (128, 4),
        "blk.0.ssm_dt.bias": (128,),
        "blk.0.ssm_a": (128, 16),
        "blk.0.ssm_d": (128,),
        "blk.0.ssm_out": (64, 128),
    }
    ssm = {"conv_kernel": 4, "inner_size": 128, "state_size": 16, "time_step_rank": 4}
    header = {f"ssm.{key}": value for key, value in ssm.items()}
    return _random(path, "mamba", Shape(1, 64, 0, 0, 0, 0), sizes, header)


def diffusion(path: Path) -> Path:
    """Write a tiny Dream, which llama.cpp loads but which cannot write a token at a time."""
    shape = Shape(1, 32, 32, heads=1, kv_heads=1, head_width=32)
    norms = dict.fromkeys(("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"), (32,))
    return _random(path, "dream", shape, {**shape.matrices(_TINY_VOCABULARY), **norms}, {})


def _random(
    path: Path,
    architecture: str,
    shape: Shape,
    sizes: Mapping[str, Sequence[int]],
    header: Header,
    *,
    quantised: bool = False,
) -> Path:
    """Write random matrices of these sizes, and vectors of ones."""
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(0, 1 / math.sqrt(size[1]), size) if size[1:] else np.ones(size)
        for name, size in sizes.items()
    }
    # A state must decay, or it overflows.
    weights |= {name: -abs(values) for name, values in weights.items() if name.endswith("ssm_a")}
    header = {f"{architecture}.{key}": value for key, value in header.items()}
    tokens = _byte_vocabulary("", ())
    stored = _as_q8_0(weights) if quantised else _as_floats(weights)
    return _write(path, shape, tokens, stored, None, header, architecture)


def twin(path: Path, layers: int, *, shape: Shape | None = None, four_bit: bool = False) -> Path:
    """Write random weights with Mistral-7B's shape and tokenizer, and so with its speed."""
    tokens = _mistral_vocabulary()
    shape = shape or mistral_shape(layers)
    sizes = shape.matrices(len(tokens))
    kinds = {name: q4_k_m_type(name, shape.layers) if four_bit else _Q8_0 for name in sizes}
    random = np.random.default_rng(0)
    matrices = {}
    for (rows, columns), kind in sorted({(sizes[name], kinds[name]) for name in sizes}):
        blocks = np.zeros((rows, columns // gguf.GGML_QUANT_SIZES[kind][0]), BLOCKS[kind.name])
        blocks["scale"] = 1e-4 if kind == _Q8_0 else 1e-5
        blocks["values"] = random.integers(-127, 128, blocks["values"].shape, dtype=np.int8)
        matrices[(rows, columns), kind] = blocks.view(np.uint8)
    weights = {name: matrices[sizes[name], kinds[name]] for name in sizes}
    return _write(path, shape, tokens, weights, kinds=kinds)


def mistral_shape(layers: int) -> Shape:
    return Shape(layers, 4096, 14336, heads=32, kv_heads=8, head_width=128)


def q4_k_m_type(name: str, layers: int) -> gguf.GGMLQuantizationType:
    """Return the type that `llama-quantize` gives a matrix of Mistral's in Q4_K_M."""
    more_bits = name == "output"
    if name.endswith(("attn_v", "ffn_down")):
        layer, eighth = int(name.split(".")[1]), layers // 8
        more_bits = layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2
    return gguf.GGMLQuantizationType["Q6_K" if more_bits else "Q4_K"]


_Q8_0 = gguf.GGMLQuantizationType.Q8_0
_UINT32 = gguf.GGUFValueType.UINT32


def _as_floats(weights: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name: values.astype(np.float32) for name, values in weights.items()}


def _as_q8_0(weights: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {
        name: gguf.quantize(values, _Q8_0) if values.ndim == 2 else values
        for name, values in _as_floats(weights).items()
    }


def _byte_vocabulary(pieces: Sequence[str], markers: Sequence[str]) -> list[Token]:
    words = dict.fromkeys(piece.replace(" ", "▁") for piece in (" ", *pieces) if piece != END)
    return [
        ("<unk>", 0, TokenType.UNKNOWN),
        ("<s>", 0, TokenType.CONTROL),
        (END, 0, TokenType.CONTROL),
        *((f"<0x{byte:02X}>", 0, TokenType.BYTE) for byte in range(256)),
        *((word, 0, TokenType.NORMAL) for word in words),
        *((marker, 0, TokenType.USER_DEFINED) for marker in markers),
    ]


def mistral_tokenizer() -> Any:
    from sentencepiece import SentencePieceProcessor

    file = distribution("mistral-common").locate_file("mistral_common/data/tokenizer.model.v1")
    return SentencePieceProcessor(model_file=str(file))


def _mistral_vocabulary() -> list[Token]:
    model = mistral_tokenizer()
    tests = {
        TokenType.UNKNOWN: model.is_unknown,
        TokenType.CONTROL: model.is_control,
        TokenType.BYTE: model.is_byte,
    }
    return [
        (
            model.id_to_piece(token),
            model.get_score(token),
            next((kind for kind, test in tests.items() if test(token)), TokenType.NORMAL),
        )
        for token in range(model.vocab_size())
    ]


def _write(
    path: Path,
    shape: Shape,
    tokens: Sequence[Token],
    weights: Mapping[str, NDArray[Any]],
    chat_template: str | None = None,
    header: Header | None = None,
    architecture: str = "llama",
    kinds: Mapping[str, gguf.GGMLQuantizationType] | None = None,
) -> Path:
    unfinished = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(unfinished, architecture)
    writer.add_block_count(shape.layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_width)
    writer.add_value_length(shape.head_width)
    writer.add_layer_norm_rms_eps(1e-12)
    writer.add_rope_freq_base(1e6)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _, _ in tokens])
    writer.add_token_scores([float(score) for _, score, _ in tokens])
    writer.add_token_types([kind for _, _, kind in tokens])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    if chat_template:
        writer.add_chat_template(chat_template)
    for key, value in (header or {}).items():
        writer.kv_data[0].pop(key, None)
        kind_of_value = _UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind_of_value)
    norms = [f"blk.{n}.{part}_norm" for n in range(shape.layers) for part in ("attn", "ffn")]
    for name in (*norms, "output_norm") if architecture == "llama" else ():
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))
    for name, values in weights.items():
        kind = (kinds or {}).get(name, _Q8_0) if values.dtype == np.uint8 else None
        suffix = "" if name.endswith((".bias", ".ssm_a", ".ssm_d")) else ".weight"
        writer.add_tensor(name + suffix, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return unfinished.replace(path)
