"""Downloads a SmolLM2 model and converts it to an 8-bit GGUF file without PyTorch: to_gguf.py NAME FOLDER OUT"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

model, folder, out = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
for file in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
    hf_hub_download(f"HuggingFaceTB/{model}", file, local_dir=folder)
config, tokenizer, template = (
    json.loads((folder / f"{n}.json").read_text()) for n in ("config", "tokenizer", "tokenizer_config")
)
heads, kv_heads, layers = config["num_attention_heads"], config["num_key_value_heads"], config["num_hidden_layers"]

writer = gguf.GGUFWriter(out, "llama")
writer.add_name(model)
writer.add_block_count(layers)
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_vocab_size(config["vocab_size"])
writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
writer.add_quantization_version(gguf.GGML_QUANT_VERSION)

vocabulary = tokenizer["model"]["vocab"]
special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
writer.add_token_types(
    [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(vocabulary))]
)
writer.add_token_merges(
    [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
)
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_pad_token_id(config["pad_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(template["chat_template"])

raw = (folder / "model.safetensors").read_bytes()
start = 8 + struct.unpack("<Q", raw[:8])[0]
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
for key, entry in json.loads(raw[8:start]).items():
    if key == "__metadata__":
        continue
    assert entry["dtype"] == "BF16"
    first, last = entry["data_offsets"]
    tensor = (
        (np.frombuffer(raw[start + first : start + last], "<u2").astype("<u4") << 16)
        .view("<f4")
        .reshape(entry["shape"])
    )
    if (
        rotary := heads if "q_proj" in key else kv_heads if "k_proj" in key else 0
    ):  # llama.cpp interleaves the two halves
        tensor = tensor.reshape(rotary, 2, tensor.shape[0] // rotary // 2, -1).swapaxes(1, 2).reshape(tensor.shape)
    name = names.get_name(key, try_suffixes=(".weight",))
    assert name is not None, key
    if tensor.ndim == 2:
        writer.add_tensor(
            name, gguf.quants.quantize(tensor, gguf.GGMLQuantizationType.Q8_0), raw_dtype=gguf.GGMLQuantizationType.Q8_0
        )
    else:
        writer.add_tensor(name, tensor)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
