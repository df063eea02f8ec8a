"""Makes the language suite's model in the given folder: int4 by GenAI's model builder, and Q4_0 for llama.cpp."""

import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
from decoders import GGUF
from transformers import AutoModelForCausalLM

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def build(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The folder's name appears last, so an interrupted export is made again.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        made, cache = Path(scratch, "model"), Path(scratch, "cache")
        options = ["-m", REPOSITORY, "-p", "int4", "-e", "cpu", "-o", str(made), "-c", str(cache)]
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", *options]
        subprocess.run([*command, "--extra_options", "hf_token=false"], check=True)
        made.rename(folder)


def write_gguf(path: Path) -> None:
    """Every matrix is Q4_0, the embedding too, so that a step reads no more than in the ONNX file. No tokenizer."""
    network = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype="float32")
    config = network.config
    writer = gguf.GGUFWriter(unfinished := path.with_suffix(".unfinished"), "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    q4_0 = gguf.GGMLQuantizationType.Q4_0
    for name, parameter in network.named_parameters():
        weights = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Its rotary embedding pairs neighbouring channels, where the checkpoint pairs the two halves of a head.
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
        known_as = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 2:
            writer.add_tensor(known_as, gguf.quantize(weights, q4_0), raw_dtype=q4_0)
        else:
            writer.add_tensor(known_as, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        build(folder)
    write_gguf(folder / GGUF)
