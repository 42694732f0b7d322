"""A real verdaccio on loopback, with no uplink."""

import base64
import contextlib
import functools
import hashlib
import io
import json
import os
import socket
import subprocess
import tarfile
import time
import urllib.error
import urllib.request

import environment

from support import plugins

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Registry:
    def __init__(self, folder):
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}/"
        everyone = dict.fromkeys(["access", "publish", "unpublish"], "$all")
        settings = {
            "storage": str(folder / "storage"),
            "auth": {"htpasswd": {"file": str(folder / "htpasswd")}},
            "packages": {"@private/*": {**everyone, "access": "$authenticated"}, "**": everyone},
            "max_body_size": "200mb",
            "web": {"enable": False},
            "log": {"type": "stdout", "level": "fatal"},
        }
        (folder / "config.yaml").write_text(json.dumps(settings), encoding="utf-8")
        program = environment.TOOLS / "node_modules/verdaccio/bin/verdaccio"
        command = [environment.node(), program, "-c", folder / "config.yaml", "-l", self.url]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, "NODE_NO_WARNINGS": "1"})
        for _ in range(600):
            with contextlib.suppress(OSError):
                DIRECT.open(self.url + "-/ping").close()
                return
            time.sleep(0.1)
        self.close()
        raise TimeoutError("verdaccio did not start")

    def close(self):
        self.process.kill()
        self.process.wait()

    def put(self, path, body):
        headers = {"content-type": "application/json"}
        with DIRECT.open(
            urllib.request.Request(self.url + path, json.dumps(body).encode(), headers, method="PUT")
        ) as answer:
            return json.load(answer)

    def publish(self, *packages, tag="latest", days_old=30):
        """Each is a mapping of files, or a tarball. Publishing a version again does nothing."""
        for package in packages:
            data = package if isinstance(package, bytes) else plugins.tgz(package)
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                manifest = json.load(tar.extractfile("package/package.json"))
            name, version = manifest["name"], manifest["version"]
            file = f"{name.rpartition('/')[2]}-{version}.tgz"
            manifest["dist"] = {
                "tarball": f"{self.url}{name}/-/{file}",
                "shasum": hashlib.sha1(data).hexdigest(),
                "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode(),
            }
            attachments = {file: {"data": base64.b64encode(data).decode(), "length": len(data)}}
            body = {
                "name": name,
                "versions": {version: manifest},
                "dist-tags": {tag: version},
                "_attachments": attachments,
            }
            try:
                self.put(name.replace("/", "%2f"), body)
            except urllib.error.HTTPError as error:
                if error.code != 409:
                    raise
                continue
            self._backdate(name, version, days_old)

    def _backdate(self, name, version, days):
        """pnpm holds back what is under a day old."""
        file = self.folder / "storage" / name / "package.json"
        record = json.loads(file.read_bytes())
        record["time"][version] = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(time.time() - days * 86400))
        file.write_text(json.dumps(record), encoding="utf-8")

    @functools.cached_property
    def token(self):
        return self.put("-/user/org.couchdb.user:tester", {"name": "tester", "password": "a-long-password"})["token"]
