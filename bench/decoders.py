"""Tercel and its peers as language models, from a folder made by ONNX Runtime GenAI's model builder.

Run as a script, it measures one engine's first token and memory for startup.py.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from engines import Arrays, Runner, import_onnxruntime
from numpy.typing import NDArray
from startup import print_startup

Feed = Callable[[list[int]], NDArray[Any]]
"""Appends tokens to a sequence. Returns a row of logits for each, or for the last alone."""
Decoder = Callable[[], Feed]
"""Starts a sequence, and ends the one before."""

GGUF = "model.q4_0.gguf"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        config = json.loads((path / "genai_config.json").read_text())["model"]
        decoder = config["decoder"]
        self.context_length: int = config["context_length"]
        self.model: Path = path / decoder["filename"]
        self.inputs: dict[str, str] = decoder["inputs"]
        self.logits: str = decoder["outputs"]["logits"]
        self.empty_cache = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
        self.present_of_past: dict[str, str] = {
            self.inputs[f"past_{part}_names"] % layer: decoder["outputs"][f"present_{part}_names"] % layer
            for layer in range(decoder["num_hidden_layers"])
            for part in ("key", "value")
        }

    def weight_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.path.glob(f"{self.model.name}*"))

    def cache_bytes(self, tokens: int) -> int:
        _, heads, _, head_size = self.empty_cache.shape
        return int(len(self.present_of_past) * heads * tokens * head_size * self.empty_cache.itemsize)


@dataclass(frozen=True)
class LanguageEngine:
    version: str
    load: Callable[[Folder, int, int], Decoder]
    """From a folder, a thread count, and the most tokens that a sequence will have."""


def start_sequence(folder: Folder, run: Runner, carried: bool = False) -> Feed:
    """Feeds `present` back as `past`, unless the session carries it."""
    caches: Arrays = dict.fromkeys(folder.present_of_past, folder.empty_cache)
    length = 0

    def feed(tokens: list[int]) -> NDArray[Any]:
        nonlocal caches, length
        length += len(tokens)
        inputs = {
            folder.inputs["input_ids"]: np.array([tokens], np.int64),
            folder.inputs["attention_mask"]: np.ones((1, length), np.int64),
        }
        if "position_ids" in folder.inputs:
            inputs[folder.inputs["position_ids"]] = np.arange(length - len(tokens), length)[None]
        outputs = run(inputs | caches)
        caches = {} if carried else {past: outputs[present] for past, present in folder.present_of_past.items()}
        return np.asarray(outputs[folder.logits][0])

    return feed


def import_tercel(carried: bool = False) -> LanguageEngine:
    import tercel

    def load(folder: Folder, threads: int, _: int) -> Decoder:
        if not carried:
            return partial(start_sequence, folder, tercel.Session(folder.model, threads=threads).run)
        model = tercel.Model(folder.model)
        session = tercel.Session(model, threads=threads, carry=model.caches)

        def start() -> Feed:
            session.reset_state()
            return start_sequence(folder, session.run, carried=True)

        return start

    return LanguageEngine(tercel.__version__, load)


def import_onnxruntime_alone() -> LanguageEngine:
    engine = import_onnxruntime()
    return LanguageEngine(
        engine.version, lambda folder, threads, _: partial(start_sequence, folder, engine.load(folder.model, threads))
    )


def import_genai() -> LanguageEngine:
    import onnxruntime_genai as genai

    genai.disable_telemetry_events()

    def load(folder: Folder, threads: int, capacity: int) -> Decoder:
        config = genai.Config(str(folder.path))
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
        model = genai.Model(config)

        def start() -> Feed:
            parameters = genai.GeneratorParams(model)
            parameters.set_search_options(max_length=capacity)  # Or it allocates the cache of the whole context.
            generator = genai.Generator(model, parameters)

            def feed(tokens: list[int]) -> NDArray[Any]:
                generator.append_tokens(np.array(tokens, np.int32))
                return np.asarray(generator.get_logits()[0])

            return feed

        return start

    return LanguageEngine(genai.__version__, load)


def import_llama_cpp() -> LanguageEngine:
    import llama_cpp

    def load(folder: Folder, threads: int, capacity: int) -> Decoder:
        # Flash attention is llama.cpp's own default, though not that of this binding.
        options = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": True, "verbose": False}
        model = llama_cpp.Llama(str(folder.path / GGUF), n_ctx=capacity, **options)
        shape = (1, model.n_vocab())

        def feed(tokens: list[int]) -> NDArray[Any]:
            model.eval(tokens)
            return np.array(np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), shape))

        def start() -> Feed:
            model.reset()
            return feed

        return start

    return LanguageEngine(llama_cpp.__version__, load)


IMPORTERS: dict[str, Callable[[], LanguageEngine]] = {
    "tercel": import_tercel,
    "genai": import_genai,
    "llama.cpp": import_llama_cpp,
    "onnxruntime": import_onnxruntime_alone,
}


def main(engine_name: str, path: str, threads: str, prompt: str, more: str) -> None:
    engine, folder = IMPORTERS[engine_name](), Folder(Path(path))
    first, rest = json.loads(prompt), json.loads(more)

    def answers() -> Iterator[object]:
        feed = engine.load(folder, int(threads), len(first) + len(rest))()
        for tokens in [first, *([token] for token in rest)]:
            yield feed(tokens)[-1].argmax()

    print_startup(answers())


if __name__ == "__main__":
    main(*sys.argv[1:])
