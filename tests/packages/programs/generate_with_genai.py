import pickle
import sys
import time
from pathlib import Path

import onnxruntime_genai as genai

model = genai.Model(sys.argv[2])
tokenizer, parameters = genai.Tokenizer(model), genai.GeneratorParams(model)
parameters.set_search_options(do_sample=False, max_length=96)
generator = genai.Generator(model, parameters)
question = (
    "<|im_start|>user\nWhat is the capital of France, and what is it known for?<|im_end|>\n<|im_start|>assistant\n"
)
start = time.perf_counter()
generator.append_tokens(prompt := tokenizer.encode(question))
while not generator.is_done():
    generator.generate_next_token()
tokens = generator.get_sequence(0)[len(prompt) :]
seconds = (time.perf_counter() - start) / len(tokens)
Path(sys.argv[1]).write_bytes(pickle.dumps({"answer": tokenizer.decode(tokens), "seconds": seconds}))
