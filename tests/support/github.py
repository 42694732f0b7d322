"""A stand-in for GitHub on loopback: an HTTPS proxy with real git behind it, which refuses every other host."""

import contextlib
import json
import os
import re
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import environment
import pytest
import trustme

from support import plugins

HOSTS = ("github.com", "codeload.github.com", "api.github.com")
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class GitHub:
    def __init__(self, folder):
        self.folder, self.files, self.about, self.requests = folder, {}, {}, []
        self.private = set()
        authority = trustme.CA()
        self.certificate = folder / "ca.pem"
        authority.cert_pem.write_to_path(self.certificate)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*HOSTS).configure_cert(self.tls)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.github = self
        self.server.handle_error = lambda *_: None  # Clients hang up as they please.
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def git(self, repository, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = ["git", *identity, "-C", self.folder / repository, *arguments]
        return subprocess.run(command, env={**os.environ, **GIT_ENV}, check=True, capture_output=True).stdout

    def push(self, repository, files, branch="main", tag=None):
        """Commit the files, and return the commit."""
        if environment.IS_WINE:
            pytest.skip("the Wine lab has no git")
        plugins.write(self.folder / repository, files)
        self.git(repository, "init", "-q", "-b", "main")
        self.git(repository, "config", "uploadpack.allowAnySHA1InWant", "true")
        self.git(repository, "checkout", "-q", "-B", branch)
        self.git(repository, "add", "-A")
        self.git(repository, "commit", "-q", "--allow-empty", "-m", "change")
        if tag:
            self.git(repository, "tag", "-f", "-a", tag, "-m", tag)
        commit = self.git(repository, "rev-parse", "HEAD").decode().strip()
        self.git(repository, "checkout", "-q", "main")
        return commit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_CONNECT(self):
        if self.path.partition(":")[0] not in HOSTS:
            return self.answer(403)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with (
            contextlib.suppress(OSError),
            self.server.github.tls.wrap_socket(self.connection, server_side=True) as inner,
        ):
            Handler(inner, self.client_address, self.server)
        self.close_connection = True
        return None

    def do_GET(self):
        github, host = self.server.github, self.headers["Host"]
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        github.requests.append(host + path)
        if path in github.files:
            return self.answer(200, github.files[path])
        found = re.fullmatch(r"(?:/repos)?/([^/]+/[^/]+?)(?:\.git)?(/.*)?", path)
        if found and found[1] in github.private and "/info/refs" in path:
            return self.answer(401, headers=[("WWW-Authenticate", 'Basic realm="GitHub"')])
        if not (found and (github.folder / found[1]).is_dir()):
            return self.answer(404)
        repository, rest = found[1], found[2] or ""
        if host == "api.github.com":
            return self.answer(200, json.dumps(github.about.get(repository, {})).encode())
        if host == "codeload.github.com":
            return self.answer(
                200, github.git(repository, "archive", "--format=tar.gz", "--prefix=top/", rest.split("/")[-1])
            )
        if not rest:
            return self.answer(200)
        env = {
            **GIT_ENV,
            "PATH": os.environ["PATH"],
            "SYSTEMROOT": os.environ.get("SYSTEMROOT", ""),
            "GIT_PROJECT_ROOT": str(github.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/{repository}/.git{rest}",
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        return self.answer(200, content, [line.split(": ", 1) for line in head.decode().split("\r\n")])

    do_POST = do_HEAD = do_GET
