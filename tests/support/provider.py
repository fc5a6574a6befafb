"""A local server that speaks the model APIs of OpenAI, Anthropic and Ollama."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


def chat(body, cut):
    head = {"id": "c", "created": 1, "model": f"{body['model']}-1"}
    usage = {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}
    last = {"index": 0, "finish_reason": "length" if cut else "stop"}
    message = {"role": "assistant", "content": "hi"}
    whole = head | {"object": "chat.completion", "choices": [last | {"message": message}]}
    head["object"] = "chat.completion.chunk"
    chunks = [
        head | {"choices": [c]} for c in ({"index": 0, "delta": message}, last | {"delta": {}})
    ]
    if body.get("stream_options", {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": usage})
    return whole | {"usage": usage}, chunks, {"error": {"type": "server_error", "message": "no"}}


def responses(body, cut):
    begun = {"id": "r", "object": "response", "model": f"{body['model']}-1", "output": []}
    whole = begun | {"status": "completed", "usage": {"input_tokens": 7, "output_tokens": 2}}
    if cut:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    failed = begun | {"status": "failed", "error": {"code": "server_error", "message": "no"}}
    events = [
        {"type": "response.created", "response": begun | {"status": "in_progress"}},
        {"type": f"response.{whole['status']}", "response": whole},
    ]
    return whole, events, {"type": "response.failed", "response": failed}


def messages(body, cut):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1}
    begun = {"id": "m", "type": "message", "role": "assistant", "model": f"{body['model']}-1"}
    begun |= {"content": [], "usage": usage}
    text = {"type": "text", "text": "hi"}
    stop = {"stop_reason": "max_tokens" if cut else "end_turn"}
    events = [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": text},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]
    whole = begun | stop | {"content": [text], "usage": usage | {"output_tokens": 2}}
    return whole, events, {"type": "error", "error": {"type": "overloaded_error", "message": "no"}}


def ollama(body, cut):
    whole = {"model": body["model"], "message": {"role": "assistant", "content": "hi"}}
    whole |= {"done": True, "done_reason": "length" if cut else "stop"}
    return whole | {"prompt_eval_count": 7, "eval_count": 2}, None, None


APIS = {
    "/chat/completions": chat,
    "/responses": responses,
    "/v1/messages": messages,
    "/api/chat": ollama,
}


class Provider(BaseHTTPRequestHandler):
    """The model's name chooses what happens: `cut`, `breaks`, `drops`, `hangs` or a status."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        model, self.close_connection = body["model"], True
        api = APIS.get(self.path.partition("?")[0])
        if model == "hangs":
            self.rfile.read()  # until the caller gives up
        elif model.isdigit():
            self.reply(int(model), "application/json", '{"error": {"message": "no"}}')
        else:
            whole, events, failure = api(body, model == "cut")
            if not (body.get("stream") and events):
                self.reply(200, "application/json", json.dumps(whole), model == "drops")
                return
            events = {"breaks": [events[0], failure], "drops": events[:1]}.get(model, events)
            text = "".join(f"event: {e.get('type', '')}\ndata: {json.dumps(e)}\n\n" for e in events)
            self.reply(200, "text/event-stream", text, model == "drops")

    def reply(self, status, kind, text, cut_off=False):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text) + cut_off))
        self.send_header("Connection", "close")
        self.send_header("Retry-After", "8")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    """Has `url`, and the `bodies` of the requests so far."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.002], daemon=True).start()
        yield server
        server.shutdown()
