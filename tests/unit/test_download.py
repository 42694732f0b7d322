import io
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.sources import archive, catalog
from dsh_pm.sources.download import download
from dsh_pm.system import context


@pytest.fixture
def site():
    """Gives the answers in its list, in order."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.logins.append(self.headers["Authorization"])
            status, headers, body = server.answers.pop(0)
            self.send_response(status)
            for header in {"Content-Length": len(body), **headers}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.logins, server.host = [], [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def get(url, limit=100, **env):
    with context.use(context.Context(env)):
        download(url, body := io.BytesIO(), limit)
    return body.getvalue()


def failure(action, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        action(*arguments, **options)
    return caught.value.findings[0]


def test_a_busy_server_is_asked_again_with_the_login(site):
    site.answers = [(503, {}, b""), (200, {}, b"ok")]
    assert get(f"http://me:pw@{site.host}/x") == b"ok"
    assert site.logins == ["Basic bWU6cHc="] * 2


def test_a_busy_server_gets_the_time_that_it_asks_for_up_to_the_time_limit(site, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    site.answers = [(429, {"Retry-After": 20}, b""), (429, {"Retry-After": 3600}, b""), (200, {}, b"ok")]
    assert get(f"http://{site.host}/x") == b"ok"
    assert waits == [20, 60]


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ((200, {"Content-Length": 50}, b"cut"), "network"),
        ((404, {}, b""), "network"),
        ((200, {}, b"x" * 101), "too-large"),
    ],
)
def test_a_failure_names_the_address_and_no_secret(site, answer, code):
    site.answers = [answer]
    found = failure(get, f"http://me:hunter2@{site.host}/x?sig=hunter2")
    assert found.code == code and f"{site.host}/x" in found.message and "hunter2" not in found.message


def test_proxy_and_certificates_come_from_the_callers_environment_at_each_redirect(site, github, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "")
    monkeypatch.setenv("http_proxy", github.url)
    github.files["/pond/moved.tgz"] = b"there"
    env = {"HTTPS_PROXY": github.url, "NO_PROXY": "127.0.0.1"}
    site.answers = [(302, {"Location": "https://github.com/pond/moved.tgz"}, b"")] * 2
    assert get(f"http://{site.host}/x", **env, SSL_CERT_FILE=str(github.certificate)) == b"there"
    found = failure(get, f"http://{site.host}/x", **env)
    assert "https://github.com/pond/moved.tgz" in found.message and "SSL_CERT_FILE" in found.hint


def test_a_proxy_that_fails_is_named_with_its_setting(site):
    site.answers = [(407, {}, b"")]
    found = failure(get, f"http://{site.host}/x", http_proxy=f"http://me:hunter2@{site.host}")
    assert f"proxy http://***@{site.host}: 407" in found.message and "HTTP_PROXY" in found.hint


def test_an_index_that_cannot_be_fetched_names_its_setting(site, tmp_path):
    site.answers = [(404, {}, b"")]
    with context.use(context.Context({"DSHPM_CATALOG": f"http://{site.host}/i", "DSHPM_CACHE_DIR": str(tmp_path)})):
        found = failure(catalog.load)
    assert found.code == "network" and site.host in found.message and "DSHPM_CATALOG" in found.hint


@pytest.mark.parametrize("head", [b"", b"PK\3\4", b"\x1f\x8b", b"\x5d\0\0\x80"])
def test_an_unfinished_download_is_refused(tmp_path, head):
    with open(tmp_path / "kit.zip", "wb") as file:
        file.write(head)
        file.truncate(200 << 20)
    found = failure(archive.unpack, tmp_path / "kit.zip", "kit.zip", tmp_path / "out")
    assert found.code == "bad-archive" and ("zeros" in found.message) == (not head)


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_an_archive_with_damaged_bytes_is_refused(tmp_path, compression):
    content = random.Random(1).randbytes(50_000)  # It cannot be compressed, so only a checksum shows the damage.
    with tarfile.open(tmp_path / "kit.tar", f"w:{compression}") as tar:
        info = tarfile.TarInfo("kit/data")
        info.size = len(content)
        tar.addfile(info, io.BytesIO(content))
    with open(tmp_path / "kit.tar", "r+b") as file:
        file.seek(30_000)
        file.write(b"damage")
    assert failure(archive.unpack, tmp_path / "kit.tar", "kit.tar", tmp_path / "out").code == "bad-archive"
