"""Makes test/fixtures/logs/ by running the real libraries against a server on 127.0.0.1.

    pip install -r test/real/logs/requirements.txt
    python test/real/logs/make.py test/fixtures/logs

Each library logs the same four calls: a text, a tool call, a text after that tool's result, and a response format.
Langfuse and LangSmith export from their servers, so their lines are what the clients sent, under the exports' names.
"""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from datetime import datetime, timezone
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODEL = "gpt-4o-mini"
SYSTEM = "You work for a shop."
TEXT, CALL, FORMAT = "Do you ship to Norway?", "Where is order A-17?", "Rate this: great!"
RESULT, ARGUMENTS = '{"state": "sent"}', '{"id": "A-17"}'


def schema(key, kind):
    return {"type": "object", "properties": {key: {"type": kind}}, "required": [key], "additionalProperties": False}


TOOL = {"name": "find_order", "description": "Finds an order.", "parameters": schema("id", "string")}
RATING = {"name": "rating", "schema": schema("stars", "integer"), "strict": True}
received = []


def reply_to(path, body):
    """The same answer in each of the three APIs. No text means a call to the tool."""
    answers = [("sent", "It is on its way."), (CALL, None), (FORMAT, '{"stars": 5}'), (TEXT, "We do, for $9.")]
    text = next(answer for asked, answer in answers if asked in json.dumps(body))
    about = {"id": "reply-1", "model": body["model"], "usage": {"input_tokens": 40, "output_tokens": 10}}
    if path.endswith("/messages"):
        use = {"type": "tool_use", "id": "call_1", "name": TOOL["name"], "input": json.loads(ARGUMENTS)}
        content, ending = ([{"type": "text", "text": text}], "end_turn") if text else ([use], "tool_use")
        return {**about, "type": "message", "role": "assistant", "content": content, "stop_reason": ending}
    if path.endswith("/responses"):
        parts = [{"type": "output_text", "text": text, "annotations": []}]
        said = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": parts}
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": TOOL["name"], "arguments": ARGUMENTS}
        output = [{"type": "reasoning", "id": "rs_1", "summary": []}, said if text else call]
        echoed = {key: body.get(key) for key in ["instructions", "tools", "text"]}
        return {**about, **echoed, "object": "response", "created_at": 1, "status": "completed", "output": output}
    calls = [{"id": "call_1", "type": "function", "function": {"name": TOOL["name"], "arguments": ARGUMENTS}}]
    message = {"role": "assistant", "content": text, **({} if text else {"tool_calls": calls})}
    choices = [{"index": 0, "message": message, "finish_reason": "stop" if text else "tool_calls"}]
    usage = {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 50}
    return {**about, "object": "chat.completion", "created": 1, "choices": choices, "usage": usage}


class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        is_model = self.path.startswith("/v1/")
        if is_model:
            time.sleep(0.05)
        elif body:
            received.append((self.headers, body))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply_to(self.path, json.loads(body)) if is_model else {}).encode())

    do_GET = do_PATCH = do_POST

    def log_message(self, *_):
        pass


def user(text):
    return {"role": "user", "content": text}


def chat_calls(create):
    """Yields each request and its response. The third hands back what the second returned, as programs do."""

    def ask(*messages, **more):
        request = {"model": MODEL, "messages": [{"role": "system", "content": SYSTEM}, *messages], **more}
        return request, create(**request)

    tools = [{"type": "function", "function": TOOL}]
    yield ask(user(TEXT), temperature=0.2)
    yield (called := ask(user(CALL), tools=tools))
    result = {"role": "tool", "tool_call_id": "call_1", "content": RESULT}
    yield ask(user(CALL), called[1].choices[0].message.model_dump(), result, tools=tools)
    yield ask(user(FORMAT), response_format={"type": "json_schema", "json_schema": RATING})


def responses_calls(create):
    def ask(given, **more):
        request = {"model": MODEL, "instructions": SYSTEM, "input": given, **more}
        return request, create(**request)

    tools = [{"type": "function", **TOOL}]
    yield ask(TEXT, temperature=0.2)
    yield (called := ask([user([{"type": "input_text", "text": CALL}])], tools=tools))
    result = {"type": "function_call_output", "call_id": "call_1", "output": RESULT}
    yield ask([user(CALL), *(item.model_dump() for item in called[1].output), result], tools=tools)
    yield ask(FORMAT, text={"format": {"type": "json_schema", **RATING}})


def anthropic_calls(create):
    def ask(*messages, **more):
        request = {"model": "claude-haiku-4-5", "max_tokens": 99, "system": SYSTEM, "messages": list(messages), **more}
        return request, create(**request)

    tools = [{"name": TOOL["name"], "description": TOOL["description"], "input_schema": TOOL["parameters"]}]
    yield ask(user([{"type": "text", "text": TEXT, "cache_control": {"type": "ephemeral"}}]))
    yield (called := ask(user(CALL), tools=tools, tool_choice={"type": "auto"}))
    said = {"role": "assistant", "content": [block.model_dump() for block in called[1].content]}
    yield ask(user(CALL), said, user([{"type": "tool_result", "tool_use_id": "call_1", "content": RESULT}]), tools=tools)
    yield ask(user(FORMAT), output_config={"format": {"type": "json_schema", "schema": RATING["schema"]}})


def openai_client():
    import openai

    return openai.OpenAI()


def anthropic_client():
    import anthropic

    return anthropic.Anthropic()


def pairs(calls):
    return [{"request": request, "response": response.model_dump()} for request, response in calls]


def litellm_log(is_redacted=False):
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    lines = []

    class Logger(CustomLogger):
        def log_success_event(self, kwargs, response_obj, start_time, end_time):
            # The price list and the proxy's empty fields would make up most of the fixture.
            lines.append({**kwargs["standard_logging_object"], "model_map_information": None, "metadata": {}})

    litellm.callbacks, litellm.turn_off_message_logging = [Logger()], is_redacted
    for _ in chat_calls(litellm.completion):
        time.sleep(0.5)
    return lines


def traced(instrumentor):
    """Spans as the console exporter prints them, and as OTLP, which the collector's file exporter writes."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor.instrument(tracer_provider=provider)
    list(chat_calls(openai_client().chat.completions.create))
    spans = exporter.get_finished_spans()
    batches = [MessageToDict(encode_spans(batch)) for batch in [spans[:3], spans[3:]]]
    return {"console": [json.loads(span.to_json()) for span in spans], "otlp": batches}


def opentelemetry_log():
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    return traced(OpenAIInstrumentor())["console"]


def openllmetry_log():
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    return traced(OpenAIInstrumentor())["otlp"]


def openinference_log():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return traced(OpenAIInstrumentor())["console"]


def langfuse_log(calls):
    from langfuse import get_client
    from langfuse.openai import OpenAI
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    list(calls(OpenAI()))
    get_client().flush()
    batches = [ExportTraceServiceRequest.FromString(gzip.decompress(body)) for _, body in received]
    spans = [span for each in batches for one in each.resource_spans for scope in one.scope_spans for span in scope.spans]

    def observation(span):
        sent = {each.key.removeprefix("langfuse.observation."): each.value.string_value for each in span.attributes}
        start, end = span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9
        return {
            "type": sent["type"].upper(),
            "name": span.name,
            "start_time": datetime.fromtimestamp(start, timezone.utc).strftime("%Y-%m-%d %H:%M:%S.%f"),
            "end_time": datetime.fromtimestamp(end, timezone.utc).strftime("%Y-%m-%d %H:%M:%S.%f"),
            "level": sent.get("level", "DEFAULT"),
            "input": sent["input"],
            "output": sent["output"],
            "metadata": {key[9:]: value for key, value in sent.items() if key.startswith("metadata.")},
            "provided_model_name": sent["model.name"],
            "model_parameters": sent["model.parameters"],
            "usage_details": json.loads(sent["usage_details"]),
            "total_cost": 0.000012,  # The server works this out.
        }

    return [observation(span) for span in spans]


def langsmith_log(calls):
    from langsmith import Client, tracing_context

    client = Client()
    with tracing_context(enabled=True, client=client):
        list(calls())
    client.flush()
    runs = {}
    for headers, body in received:
        form = message_from_bytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + body)
        for part in form.get_payload():
            _, run, *field = part.get_param("name", header="content-disposition").split(".")
            value = json.loads(part.get_payload(decode=True))
            runs.setdefault(run, {}).update({field[0]: value} if field else value)
    for run in runs.values():
        run["extra"].pop("runtime", None)  # It describes this machine.
        run["extra"]["metadata"].pop("revision_id", None)
        run["total_cost"] = "0.000012"  # The server works this out.
    return list(runs.values())


def wrapped_openai():
    from langsmith.wrappers import wrap_openai

    return chat_calls(wrap_openai(openai_client()).chat.completions.create)


def langchain_calls():
    from langchain_openai import ChatOpenAI

    model, system = ChatOpenAI(model=MODEL), ("system", SYSTEM)
    yield model.invoke([system, user(TEXT)], temperature=0.2)
    yield (called := model.bind_tools([TOOL]).invoke([system, user(CALL)]))
    result = {"role": "tool", "tool_call_id": "call_1", "content": RESULT}
    yield model.bind_tools([TOOL]).invoke([system, user(CALL), called, result])
    yield model.invoke([system, user(FORMAT)], response_format={"type": "json_schema", "json_schema": RATING})


LOGS = {
    "openai-chat": lambda: pairs(chat_calls(openai_client().chat.completions.create)),
    "openai-responses": lambda: pairs(responses_calls(openai_client().responses.create)),
    "anthropic": lambda: pairs(anthropic_calls(anthropic_client().messages.create)),
    "litellm": litellm_log,
    "litellm-redacted": lambda: litellm_log(is_redacted=True)[:1],
    "opentelemetry": opentelemetry_log,
    "openllmetry": openllmetry_log,
    "openinference": openinference_log,
    "langfuse": lambda: langfuse_log(lambda client: chat_calls(client.chat.completions.create)),
    "langfuse-responses": lambda: langfuse_log(lambda client: responses_calls(client.responses.create)),
    "langsmith": lambda: langsmith_log(wrapped_openai),
    "langsmith-langchain": lambda: langsmith_log(langchain_calls),
}


def make(folder, name):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    os.environ.clear()  # No key and no proxy of this machine.
    os.environ.update(
        OPENAI_BASE_URL=f"{address}/v1",
        OPENAI_API_KEY="none",
        ANTHROPIC_BASE_URL=address,
        ANTHROPIC_API_KEY="none",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_MODE="PRODUCTION",
        LANGFUSE_BASE_URL=address,
        LANGFUSE_PUBLIC_KEY="none",
        LANGFUSE_SECRET_KEY="none",
        LANGSMITH_ENDPOINT=address,
        LANGSMITH_API_KEY="none",
        OTEL_SEMCONV_STABILITY_OPT_IN="gen_ai_latest_experimental",
        OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="span_only",
        TRACELOOP_TELEMETRY="false",
    )
    Path(folder, f"{name}.jsonl").write_text("".join(json.dumps(line, default=str) + "\n" for line in LOGS[name]()))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        make(*sys.argv[1:])
    else:
        for name in LOGS:  # Each in a process of its own, since they all patch the same client.
            subprocess.run([sys.executable, __file__, sys.argv[1], name], check=True)
