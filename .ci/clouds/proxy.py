"""A proxy on loopback that answers in the place of every host, so that real addresses are tested and none is reached."""

import json
import ssl
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import trustme

TOKEN = "ya29.dummy-access-token"
TEXT = "Hello from the cloud."
USAGE = {"input_tokens": 1, "output_tokens": 1}
MESSAGES = [
    {"type": "message_start", "message": {"usage": USAGE}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TEXT}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": USAGE},
    {"type": "message_stop"},
]
GEMINI = [{"candidates": [{"content": {"role": "model", "parts": [{"text": TEXT}]}, "finishReason": "STOP"}]}]


@dataclass
class Request:
    url: str
    headers: dict[str, str]
    body: bytes


class Proxy(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.authority = trustme.CA()
        self.posts: list[Request] = []
        self.files: dict[str, bytes] = {}


class Handler(BaseHTTPRequestHandler):
    server: Proxy

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.authority.issue_cert(self.path.split(":")[0]).configure_cert(context)
        with context.wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, self.server)

    def do_GET(self) -> None:
        found = self.server.files.get(self.url())
        self.answer(200 if found else 404, "application/json", found or b"{}")

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.posts.append(Request(self.url(), headers, self.rfile.read(int(headers["content-length"]))))
        if self.path == "/token":
            token = {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}
            return self.answer(200, "application/json", json.dumps(token).encode())
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in (GEMINI if "gemini" in self.path else MESSAGES))
        self.answer(200, "text/event-stream", events.encode())

    def url(self) -> str:
        return f"https://{self.headers['host']}{self.path}"

    def answer(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
