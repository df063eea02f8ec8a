"""examples/language/stream_text.py, on a generated model whose tokens are bytes."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from small_decoder import CONTEXT, HEAD_SIZE, KEY_HEADS, PAST, decoder
from test_docs import ROOT
from tokenizers import Tokenizer, decoders, models

USER, ASSISTANT, END, OTHER_END = range(256, 260)
TEMPLATE = "{% for m in messages %}<user>{{ m.content }}{% endfor %}{% if add_generation_prompt %}<bot>{% endif %}"
CONFIG = {
    "context_length": CONTEXT,
    "eos_token_id": [OTHER_END, END],
    "decoder": {
        "filename": "model.onnx",
        "head_size": HEAD_SIZE,
        "num_key_value_heads": KEY_HEADS,
        "inputs": {"input_ids": "input_ids", "attention_mask": "attention_mask"},
        "outputs": {"logits": "logits"},
    },
}


@pytest.fixture
def folder(tmp_path):
    tokenizer = Tokenizer(models.BPE({f"<0x{byte:02X}>": byte for byte in range(256)}, [], byte_fallback=True))
    tokenizer.decoder = decoders.ByteFallback()
    tokenizer.add_special_tokens(["<user>", "<bot>", "<end>", "<other end>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": CONFIG}))
    answer = [ASSISTANT, *"Oké, 鷹!".encode(), END, ord("?")]
    (tmp_path / "model.onnx").write_bytes(decoder(dict(itertools.pairwise(answer))))
    return tmp_path


def stream(*arguments):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONUTF8": "1"}
    command = [sys.executable, ROOT / "examples/language/stream_text.py", *map(str, arguments)]
    return subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", timeout=120)


def test_it_answers_in_whole_characters_until_an_end_token(folder):
    result = stream(folder, "Hello")
    assert (result.returncode, result.stdout, result.stderr) == (0, "Oké, 鷹!\n", "")


def test_a_raw_prompt_is_continued_for_as_many_tokens_as_are_asked(folder):
    assert stream(folder, "O", "--raw", "--max-tokens", 4).stdout == "ké,\n"


def test_a_long_prompt_gives_the_tokens_of_onnx_runtime_with_no_cache_until_the_context_is_full(folder):
    letters = list(b"abcdefghijklmnopqrstuvwxyz")
    # Attention chooses among the next nine letters.
    model = decoder({letter: np.roll(letters, -1 - index)[:9] for index, letter in enumerate(letters)})
    (folder / "model.onnx").write_bytes(model)
    tokens = np.random.default_rng(0).choice(letters, CONTEXT - 12).tolist()
    prompt = bytes(tokens).decode()

    session = onnxruntime.InferenceSession(model)
    empty = dict.fromkeys(PAST.values(), np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), np.float32))
    while len(tokens) < CONTEXT:
        feeds = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        tokens.append(int(session.run(["logits"], feeds | empty)[0][0, -1].argmax()))
    assert len(set(tokens[-12:])) > 2
    assert stream(folder, prompt, "--raw").stdout == bytes(tokens[-12:]).decode() + "\n"


@pytest.mark.parametrize(
    ("file", "contents", "saying"),
    [
        ("genai_config.json", None, "no genai_config.json"),
        ("genai_config.json", '{"model": {}}', "no 'context_length'"),
        ("tokenizer.json", "{", "tokenizer.json"),
        ("model.onnx", None, "model.onnx"),
        ("chat_template.jinja", "x" * CONTEXT, f"has {CONTEXT} tokens"),
    ],
    ids=["no config", "empty config", "damaged tokenizer", "no model", "long prompt"],
)
def test_a_fault_is_one_line_that_names_it(folder, file, contents, saying):
    (folder / file).unlink()
    if contents:
        (folder / file).write_text(contents)
    result = stream(folder, "Hello")
    [message] = result.stderr.splitlines()
    assert result.returncode == 1
    assert saying in message
