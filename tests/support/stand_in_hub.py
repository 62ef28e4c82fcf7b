"""Runs a hub on loopback that serves synthetic checkpoints under the official names."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40
BIGVGAN = "nvidia/bigvgan_v2_22khz_80band_256x"
BORROWED = {
    "w2v-bert-2.0/config.json": "facebook/w2v-bert-2.0/config.json",
    "w2v-bert-2.0/preprocessor_config.json": "facebook/w2v-bert-2.0/preprocessor_config.json",
    "w2v-bert-2.0/model.safetensors": "facebook/w2v-bert-2.0/model.safetensors",
    "semantic_codec_model.safetensors": "amphion/MaskGCT/semantic_codec/model.safetensors",
    "campplus_cn_common.bin": "funasr/campplus/campplus_cn_common.bin",
    "bigvgan/config.json": f"{BIGVGAN}/config.json",
    "bigvgan/bigvgan_generator.pt": f"{BIGVGAN}/bigvgan_generator.pt",
}


class StandInHub(ThreadingHTTPServer):
    """Serves the files, counts the bytes that it sends, and can be told to misbehave."""

    def __init__(self, checkpoints):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {}
        for repository, directory in checkpoints.items():
            self.files |= {
                f"{repository}/{p.name}": p.read_bytes() for p in directory.iterdir() if p.is_file()
            }
            borrowed = ((name, directory / "hf_cache" / path) for path, name in BORROWED.items())
            self.files |= {name: path.read_bytes() for name, path in borrowed if path.exists()}
        self.sent = {}  # Bytes of each file, over all requests.
        self.cut = None  # A file of which the second half never comes.
        self.garbled = None
        self.token = None  # With one, every repository is gated.
        self.honours_ranges = True
        self.main = COMMIT
        self.has_other_commits = True  # Each has the same files.
        self.asked = set()  # This has each repository and revision that a file was asked of.
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    """Answers one request as the real hub and its file store would."""

    def do_HEAD(self):
        """Like the real hub, it describes a file and sends the caller to a store on another host name."""
        name = re.sub("/resolve/[^/]+", "", self.path[1:])
        if self.server.token and self.headers.get("Authorization") != f"Bearer {self.server.token}":
            return self.answer(401, {"X-Error-Code": "GatedRepo", "Content-Length": 0})
        repository, revision = re.findall("^/(.*?)/resolve/([^/]+)", self.path)[0]
        self.server.asked.add((repository, revision))
        commit = revision if re.fullmatch("[0-9a-f]{40}", revision) else self.server.main
        if commit != self.server.main and not self.server.has_other_commits:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound", "Content-Length": 0})
        if name not in self.server.files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "Content-Length": 0})
        content = self.server.files[name]
        headers = {
            "X-Repo-Commit": commit,
            "X-Linked-Etag": f'"{hashlib.sha256(content).hexdigest()}"',
            "X-Linked-Size": len(content),
            "Location": f"http://localhost:{self.server.server_port}/store/{name}",
        }
        self.answer(302, headers | {"Content-Length": 0})

    def do_GET(self):
        if tree := re.match(r"/api/models/([^/]+/[^/]+)/tree/", self.path):
            return self.list_files(f"{tree[1]}/")
        if not self.path.startswith("/store/"):
            return self.do_HEAD()
        hub, name = self.server, self.path.removeprefix("/store/")
        content = hub.files[name][:: -1 if name == hub.garbled else 1]
        wanted = hub.honours_ranges and re.match(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(wanted[1]) if wanted else 0
        self.answer(206 if wanted else 200, {"Content-Length": len(content) - start})
        body = content[start : len(content) // 2 if name == hub.cut else None]
        hub.sent[name] = hub.sent.get(name, 0) + len(body)
        self.wfile.write(body)

    def list_files(self, prefix):
        names = [name.removeprefix(prefix) for name in self.server.files if name.startswith(prefix)]
        if not names:
            return self.answer(404, {"X-Error-Code": "RepoNotFound", "Content-Length": 0})
        body = json.dumps([{"type": "file", "path": name, "size": 1, "oid": COMMIT} for name in names])
        self.answer(200, {"Content-Length": len(body)})
        self.wfile.write(body.encode())

    def answer(self, status, headers):
        self.send_response(status)
        for header, value in headers.items():
            self.send_header(header, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass
