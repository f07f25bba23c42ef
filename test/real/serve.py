"""Serves the named Hugging Face models as chat completions on 127.0.0.1, and prints the port."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer


def load(name: str) -> tuple:
    kind = AutoModelForSeq2SeqLM if AutoConfig.from_pretrained(name).is_encoder_decoder else AutoModelForCausalLM
    return AutoTokenizer.from_pretrained(name), kind.from_pretrained(name, dtype=torch.float32)


def complete(request: dict) -> dict:
    tokenizer, model = MODELS[request["model"]]
    messages, is_chat = request["messages"], not model.config.is_encoder_decoder
    if is_chat:
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    else:
        prompt = "\n\n".join(message["content"] for message in messages)
    given = tokenizer(prompt, return_tensors="pt")
    asked = given.input_ids.shape[1]
    tokens = model.generate(**given, max_new_tokens=request["max_tokens"], do_sample=False)[0]
    said = tokens[asked:] if is_chat else tokens[1:]
    delta = {"role": "assistant", "content": tokenizer.decode(said, skip_special_tokens=True)}
    ending = "stop" if said[-1] == tokenizer.eos_token_id else "length"
    return {
        "object": "chat.completion.chunk",
        "model": request["model"],
        "choices": [{"index": 0, "delta": delta, "finish_reason": ending}],
        "usage": {"prompt_tokens": asked, "completion_tokens": len(said)},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        chunk = complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_request(self, *_: object) -> None:
        pass


torch.set_num_threads(1)
MODELS = {name: load(name) for name in sys.argv[1:]}
server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
