"""Writes SmolLM2-135M-Instruct in each form that language_model.py times, and the models of decoder_steps.py.

    export_language_model.py FOLDER [STEP...]     of: download gguf genai optimum decoders; by default all

The two exporters pin other versions of their dependencies, so each is installed into a folder of its own in FOLDER.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import huggingface_hub
import no_telemetry  # noqa: F401
import numpy as np
import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from safetensors.torch import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLOAT_DECODERS = {
    "openai/whisper-tiny": "automatic-speech-recognition-with-past",
    "distilbert/distilgpt2": "text-generation-with-past",
}
OPTIMUM = (
    "optimum==2.1.0 optimum-onnx==0.1.0 transformers==4.57.6 huggingface_hub==0.36.0 tokenizers==0.22.1 "
    "requests urllib3 charset_normalizer certifi idna"
)


def install(folder: Path, packages: str) -> Path:
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", str(folder)]
        subprocess.run([*pip, *packages.split()], check=True)
    return folder


def download(out: Path) -> None:
    for name in (
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "model.safetensors",
    ):
        huggingface_hub.hf_hub_download(REPOSITORY, name, local_dir=out / "hf")


def describe(writer: gguf.GGUFWriter, config: dict[str, int], source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([3 if i in special else 1 for i in range(len(vocabulary))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def write_gguf(out: Path) -> None:
    """Every matrix has the one type, the tied one too, as in the ONNX files."""
    config = json.loads((out / "hf/config.json").read_text())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for kind in ("F32", "Q8_0", "Q4_0"):
        writer = gguf.GGUFWriter(out / f"{kind.lower()}.gguf", "llama")
        describe(writer, config, out / "hf")
        for name, tensor in load_file(out / "hf/model.safetensors").items():
            w = tensor.float().numpy()
            if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
                w = np.swapaxes(w.reshape(-1, 2, head_size // 2, w.shape[1]), 1, 2).reshape(w.shape)
            stored = gguf.GGMLQuantizationType[kind if w.ndim == 2 else "F32"]
            writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(w, stored), raw_dtype=stored)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def write_genai(out: Path) -> None:
    builder = install(out / "genai", "onnxruntime-genai==0.18.0") / "onnxruntime_genai/models/builder.py"
    for name, precision in (("q4", "int4"), ("q8", "int8"), ("f32", "fp32")):
        blocks = [] if precision == "fp32" else ["block_size=32", "accuracy_level=4"]
        paths = [f"-i={out / 'hf'}", f"-o={out / f'genai_{name}'}", f"-c={out / 'cache'}"]
        options = ["-p", precision, "-e", "cpu", "--extra_options", "prune_lm_head=true", "hf_token=false", *blocks]
        subprocess.run([sys.executable, str(builder), *paths, *options], check=True)


def export_with_optimum(out: Path, source: Path, name: str, task: str) -> None:
    program = (
        "import sys; from optimum.exporters.onnx import main_export;"
        "main_export(*sys.argv[1:], do_validation=False, no_post_process=True, library_name='transformers')"
    )
    environment = os.environ | {"PYTHONPATH": str(install(out / "optimum", OPTIMUM))}
    subprocess.run([sys.executable, "-c", program, source, out / name, task], check=True, env=environment)


def write_optimum(out: Path) -> None:
    export_with_optimum(out, out / "hf", "optimum_f32", "text-generation-with-past")
    model = onnx.load(out / "optimum_f32/model.onnx")
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    (out / "optimum_q4").mkdir(exist_ok=True)
    onnx.save(quantizer.model.model, out / "optimum_q4/model.onnx")


def write_float_decoders(out: Path) -> None:
    for repository, task in FLOAT_DECODERS.items():
        name = repository.split("/")[1]
        for file in ("config.json", "generation_config.json", "model.safetensors"):
            huggingface_hub.hf_hub_download(repository, file, local_dir=out / f"hf_{name}")
        export_with_optimum(out, out / f"hf_{name}", name, task)


STEPS = {
    "download": download,
    "gguf": write_gguf,
    "genai": write_genai,
    "optimum": write_optimum,
    "decoders": write_float_decoders,
}

if __name__ == "__main__":
    for step in sys.argv[2:] or STEPS:
        STEPS[step](Path(sys.argv[1]).resolve())
