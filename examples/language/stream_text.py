"""Streams a language model's answer, from a folder made by ONNX Runtime GenAI's model builder.

Needs `pip install tokenizers jinja2`.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import tercel

CHUNK = 256  # The model gives a row of logits for every token that it is fed, so a long prompt goes in pieces.


def as_chat(folder: Path, prompt: str) -> str | None:
    """The prompt as a user's turn, in the model's own template. None if it has none."""
    settings_file, template_file = folder / "tokenizer_config.json", folder / "chat_template.jinja"
    settings = json.loads(settings_file.read_bytes()) if settings_file.exists() else {}
    template = template_file.read_text("utf-8") if template_file.exists() else settings.get("chat_template")
    if not template:
        return None
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    special_tokens = {name: settings.get(name) or "" for name in ("bos_token", "eos_token")}
    return str(
        environment.from_string(template).render(
            messages=[{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            strftime_now=datetime.now().strftime,
            **special_tokens,
        )
    )


def generate(folder: Path, config: dict[str, Any], prompt: list[int], most: int, threads: int) -> Iterator[int]:
    """The likeliest next token each time, until an end token."""
    decoder = config["decoder"]
    names = decoder["inputs"]
    model = tercel.Model(folder / decoder["filename"])
    # The session keeps the key-value cache and grows it in place, so only the first run is given one: an empty one.
    session = tercel.Session(model, threads=threads, carry=model.caches)
    empty = (1, decoder["num_key_value_heads"], 0, decoder["head_size"])
    inputs = {spec.name: np.zeros(empty, spec.dtype) for spec in model.inputs if spec.name not in names.values()}

    tokens, fed = list(prompt), 0
    while len(tokens) < min(len(prompt) + most, config["context_length"]):
        new = tokens[fed : fed + CHUNK]
        inputs[names["input_ids"]] = np.array([new])
        inputs[names["attention_mask"]] = np.ones((1, fed + len(new)), np.int64)
        if "position_ids" in names:
            inputs[names["position_ids"]] = np.arange(fed, fed + len(new))[None]
        logits = session.run(inputs)[decoder["outputs"]["logits"]]
        inputs, fed = {}, fed + len(new)
        if fed == len(tokens):
            tokens.append(int(logits[0, -1].argmax()))
            if tokens[-1] in np.atleast_1d(config["eos_token_id"]):
                return
            yield tokens[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--max-tokens", type=int, default=256, metavar="N", help="default: 256")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="default: all")
    parser.add_argument("--raw", action="store_true", help="continue the prompt, with no chat template")
    arguments = parser.parse_args()
    folder = arguments.folder
    for name in ("genai_config.json", "tokenizer.json"):
        if not (folder / name).is_file():
            raise ValueError(f"{folder} has no {name}; make it with python -m onnxruntime_genai.models.builder")
    config = json.loads((folder / "genai_config.json").read_bytes())["model"]
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # The package raises nothing narrower.
        raise ValueError(f"{folder / 'tokenizer.json'}: {error}") from None

    chat = None if arguments.raw else as_chat(folder, arguments.prompt)
    prompt = tokenizer.encode(chat or arguments.prompt, add_special_tokens=not chat).ids  # A template has its own.
    if not 0 < len(prompt) < config["context_length"]:
        raise ValueError(f"the prompt has {len(prompt)} tokens; the model takes 1 to {config['context_length'] - 1}")

    stream = DecodeStream(skip_special_tokens=True)  # It holds back a character until its last byte has come.
    for token in generate(folder, config, prompt, arguments.max_tokens, arguments.threads):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    try:
        main()
    except (tercel.Error, TemplateError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyError as error:
        sys.exit(f"error: genai_config.json has no {error}; it must describe a decoder-only model")
    except KeyboardInterrupt:
        sys.exit(130)
