"""One package, `heron`, for each package manager, and git repositories over HTTP. It also plays GitHub's API.

The argument is an empty folder. The first line of output is the server's address.
"""

import base64
import hashlib
import io
import json
import os
import socketserver
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FOLDER = sys.argv[1]
TOKEN = "token dummy-gh-token"


def as_zip(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def as_tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def pages(url):
    wheel_name = "heron-1.0-py3-none-any.whl"
    wheel = as_zip({
        "heron.py": "WORD = 'heron'\n",
        "heron-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: heron\nVersion: 1.0\n",
        "heron-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "heron-1.0.dist-info/RECORD": "heron.py,,\n",
    })
    manifest = {"name": "heron", "version": "1.0.0"}
    package = as_tar({"package/package.json": json.dumps(manifest), "package/index.js": "module.exports = 'heron';\n"})
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
    release = {**manifest, "dist": {"tarball": f"{url}/npm/heron.tgz", "integrity": integrity}}
    crate = as_tar({
        "heron-1.0.0/Cargo.toml": '[package]\nname = "heron"\nversion = "1.0.0"\nedition = "2021"\n',
        "heron-1.0.0/src/lib.rs": 'pub const WORD: &str = "heron";\n',
    })
    crate_entry = {"name": "heron", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    go_mod = "module birds.test/heron\n"
    module = {"go.mod": go_mod, "heron.go": 'package heron\n\nconst Word = "heron"\n'}
    pom = """<project><modelVersion>4.0.0</modelVersion><groupId>birds</groupId><artifactId>heron</artifactId>
        <version>1</version><packaging>pom</packaging></project>"""
    return {
        "/word": "heron\n",
        "/pypi/heron/": f'<!DOCTYPE html><a href="/{wheel_name}#sha256={hashlib.sha256(wheel).hexdigest()}">{wheel_name}</a>',
        f"/{wheel_name}": wheel,
        "/npm/heron": json.dumps({"name": "heron", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}),
        "/npm/heron.tgz": package,
        "/cargo/config.json": json.dumps({"dl": f"{url}/cargo/crates"}),
        "/cargo/he/ro/heron": json.dumps(crate_entry),
        "/cargo/crates/heron/1.0.0/download": crate,
        "/go/birds.test/heron/@v/list": "v1.0.0\n",
        "/go/birds.test/heron/@v/v1.0.0.info": json.dumps({"Version": "v1.0.0"}),
        "/go/birds.test/heron/@v/v1.0.0.mod": go_mod,
        "/go/birds.test/heron/@v/v1.0.0.zip": as_zip({f"birds.test/heron@v1.0.0/{name}": text for name, text in module.items()}),
        "/maven/birds/heron/1/heron-1.pom": pom,
        "/maven/birds/heron/1/heron-1.pom.sha1": hashlib.sha1(pom.encode()).hexdigest(),
    }


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status, content, kind="text/html"):
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


class Registry(Handler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        if not path.startswith("/git/"):
            return self.reply(200 if path in PAGES else 404, PAGES.get(path, ""))
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": FOLDER,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        printed = subprocess.run(["git", "http-backend"], input=self.body(), env=variables, capture_output=True).stdout
        head, _, content = printed.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.get("Status", "200")[:3]), content, headers.get("Content-Type", "text/plain"))

    do_HEAD = do_POST = do_GET


class GitHub(Handler):
    def do_POST(self):
        self.body()
        if self.headers.get("Authorization") != TOKEN:
            return self.reply(401, "{}", "application/json")
        requests = {"totalCount": 1, "nodes": [{"number": 7, "title": "heron"}], "pageInfo": {"hasNextPage": False}}
        self.reply(200, json.dumps({"data": {"repository": {"pullRequests": requests}}}), "application/json")


# Loopback, but not an address for which programs bypass a proxy.
registry = ThreadingHTTPServer(("127.0.0.2", 0), Registry)
URL = f"http://127.0.0.2:{registry.server_port}"
PAGES = pages(URL)
github = socketserver.ThreadingUnixStreamServer(os.path.join(FOLDER, "github.sock"), GitHub)
for server in (registry, github):
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(URL, flush=True)
# It ends with the test, which holds the other end.
sys.stdin.read()
os._exit(0)
