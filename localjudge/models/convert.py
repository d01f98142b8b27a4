"""Make a Q8_0 GGUF of a SmolLM2 checkpoint in bfloat16, without torch."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray


def convert(files: Mapping[str, Path], target: Path, title: str) -> None:
    config, tokenizer, tokenizer_config = (
        json.loads(files[name].read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(title)
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(tokenizer_config["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_width = config["hidden_size"] // config["num_attention_heads"]
    for source_name, values in _read_safetensors(files["model.safetensors"]):
        name = str(names.get_name(source_name, try_suffixes=[".weight"]))
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            # The checkpoint rotates a head's two halves together; llama.cpp, neighbouring rows.
            halves = values.reshape(-1, 2, head_width // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            q8_0 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(values, q8_0), raw_dtype=q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    control = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [
            gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL
            for token in range(len(vocabulary))
        ]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _read_safetensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield each tensor as float32. The safetensors package cannot give bfloat16 to numpy."""
    with path.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(header_size))
        header.pop("__metadata__", None)
        for name, tensor in header.items():
            start, end = tensor["data_offsets"]
            stream.seek(8 + header_size + start)
            upper_halves = np.frombuffer(stream.read(end - start), "<u2").astype(np.uint32)
            yield name, (upper_halves << 16).view(np.float32).reshape(tensor["shape"])
