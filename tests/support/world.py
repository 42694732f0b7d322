"""One user's machine: a scratch home, the real dshpm command, real pnpm and a real host."""

import hashlib
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import environment
import psutil
import pytest

from dsh_pm.system import filesystem, process
from support import plugins, raised_codes, used_home
from support.systems import IS_WINDOWS, copy_with_links

OLD, MID, NEW = "0.1.0-rc.8", "0.1.5-rc.1", "0.2.1-rc.2"
HOSTS = {
    OLD: [environment.node(), environment.older_host()],
    MID: [environment.middle_host()],
    NEW: [environment.newer_host()],
}
MID_PATCH = "# This build lacks a package that the row imports.\n- id: session-title-llm\n  disabled: true\n"
SHARED = environment.ROOT.parent / "shared"
DSHPM = [sys.executable, "-m", "dsh_pm"]
FAULTY = [sys.executable, Path(__file__).with_name("faulty.py")]
INHERITED = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "TMPDIR", "WINEPREFIX")


def host_command(version):
    if version == OLD and environment.IS_WINE:
        pytest.skip(f"DSH {OLD} makes junctions when it starts, and Wine has none")
    return tuple(map(str, HOSTS[version]))


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def result(self):
        return self.json["result"]

    @property
    def codes(self):
        return [finding["code"] for finding in self.json["findings"] if finding["severity"] != "info"]


class World:
    def __init__(self, folder, shared, registry, github):
        self.folder, self.registry, self.github = folder, registry, github
        self.shared = shared
        self.user, self.work, self.bin = (folder / name for name in ("user", "work", "bin"))
        for made in (self.user, self.work, self.bin):
            made.mkdir(parents=True)
        self.env = {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            "PATH": os.pathsep.join(map(str, [self.bin, environment.node().parent, *_system_folders()])),
            "HOME": str(self.user),
            "USERPROFILE": str(self.user),
            "LANG": "C.UTF-8",
            "XDG_DATA_HOME": str(shared / "data"),
            "XDG_CACHE_HOME": str(folder / "pnpm-cache"),
            "DSHPM_CACHE_DIR": str(shared / "cache"),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSHPM_NO_BOOT": "1",  # A trial takes seconds. A test of it takes this away.
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_SSH_COMMAND": "false",  # git and pnpm try SSH where HTTPS fails, and the proxy would not stop it.
            **dict.fromkeys(["HTTPS_PROXY", "https_proxy"], github.url),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
            **dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"], str(github.certificate)),
        }
        if IS_WINDOWS:
            self.env["APPDATA"] = str(self.user / "AppData/Roaming")
            self.env["LOCALAPPDATA"] = str(self.user / "AppData/Local")
            # Git for Windows would use Schannel, which refuses a certificate that has no revocation list.
            self.env.update(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0="http.sslBackend", GIT_CONFIG_VALUE_0="openssl")
        self.set_registry(registry.url)
        self.use(host=NEW, pnpm=12)
        self.move_home(folder / "home")

    def set_registry(self, url, more=""):
        (self.user / ".npmrc").write_text(f"registry={url}\ncafile={self.github.certificate}\n{more}", encoding="utf-8")

    def move_home(self, home):
        self.home, self.profile = home, home / "profiles" / "web"
        self.patch = self.profile / "cordis.patch.yml"
        self.env["DSH_HOME"] = str(home)
        self._let_host_boot()

    def _let_host_boot(self):
        if self.host == MID and not (self.home / "cordis.patch.yml").exists():
            plugins.write(self.home, {"cordis.patch.yml": MID_PATCH})

    def use(self, host=None, pnpm=None):
        if host:
            self.env["DSHPM_DSH"] = host_command(host)[-1]
            self.host = host
            self._let_host_boot()
        if pnpm:
            self.pnpm = environment.pnpm(pnpm)
            self.env["DSHPM_PNPM"] = str(self.pnpm)
        return self

    def script(self, name, body):
        if IS_WINDOWS:
            pytest.skip("it wraps a program in a POSIX shell script")
        (self.bin / name).write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
        (self.bin / name).chmod(0o755)
        return str(self.bin / name)

    def wrap_pnpm(self, before="", after=""):
        """Log each pnpm run, and run shell code around those in a profile.

        With such code, the inspection leaves no lock file to take over, so that pnpm does run in the profile.
        """
        log, is_profile = self.folder / "pnpm.log", 'case "$PWD" in */profiles/*) {};; esac'
        log.write_text("", encoding="utf-8")
        lines = [f'echo "$PWD $1" >> "{log}"', is_profile.format(before or ":"), f'"{self.pnpm}" "$@" || exit']
        if before or after:
            lines.append('case "$PWD" in */scratch/*) rm -f pnpm-lock.yaml;; esac')
        self.env["DSHPM_PNPM"] = self.script("wrapped-pnpm", "\n".join([*lines, is_profile.format(after or ":")]))
        return log

    def execute(self, command, env=None, **options):
        done = subprocess.run(
            [str(word) for word in command],
            env={**self.env, **(env or {})},
            **{"cwd": self.work, "stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 180, **options},
        )
        run = Run(
            done.returncode,
            *(data.decode(errors="replace").replace("\r\n", "\n") for data in (done.stdout, done.stderr)),
        )
        raised_codes.note_output(run.text)
        return run

    def run(self, *arguments, status=0, **options):
        if environment.IS_WINE and self._links_a_folder(arguments):
            pytest.skip("pnpm links a folder with a junction, and Wine has none")
        run = self.execute([*DSHPM, *arguments], **options)
        assert "Traceback" not in run.err, run.err
        assert status is None or run.status == status, run.text
        return run

    def _links_a_folder(self, arguments):
        if arguments[:1] not in [("add",), ("try",)] or "--dry-run" in arguments:
            return False
        folders = [self.work / str(word).removeprefix("link:") for word in arguments]
        return any(os.path.isfile(folder / "package.json") for folder in folders)

    def json(self, *arguments, **options):
        return self.run(*arguments, "--json", **options)

    def refuses(self, code, *arguments, **options):
        """The command fails with this code and a next step, and leaves every byte alone."""
        before = self.files()
        run = self.json(*arguments, status=1, **options)
        found = [
            finding for finding in run.json["findings"] if finding["code"] == code and finding["severity"] == "error"
        ]
        assert found and found[0]["hint"], run.text
        assert self.files() == before
        return found[0]

    def dsh(self, *arguments, env=None):
        if IS_WINDOWS:
            (self.bin / "pnpm.cmd").write_text(f'@"{self.pnpm}" %*\n', encoding="oem")
        elif not (self.bin / "pnpm").exists():
            self.script("pnpm", f'exec "{self.pnpm}" "$@"')
        return self.execute([*HOSTS[self.host], *arguments], env)

    def dump(self):
        run = self.dsh("--profile", "web", "--dump-config")
        assert run.status == 0, run.err
        return run.out.replace(str(self.home), "$DSH_HOME")

    def boot(self, env=None, until="dsh web: http", profile="web"):
        """Start the real host, assert that it stays up, and return all that it printed."""
        is_up, output = self.try_to_boot(env, until, profile)
        assert is_up, output
        return output

    def try_to_boot(self, env=None, until="dsh web: http", profile="web"):
        """Whether the real host stays up, and all that it printed."""
        log, command = self.folder / "boot.log", [*HOSTS[self.host], "--profile", profile, "--no-open", "--port", "0"]
        with open(log, "wb") as sink:
            host = psutil.Popen(
                list(map(str, command)),
                env={**self.env, "NODE_COMPILE_CACHE": str(self.shared / "compiled"), **(env or {})},
                cwd=self.work,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
            )
        try:
            deadline = time.monotonic() + 120
            while (
                host.poll() is None
                and until not in log.read_text(errors="replace", encoding="utf-8")
                and time.monotonic() < deadline
            ):
                time.sleep(0.05)
            time.sleep(1)
            output = log.read_text(errors="replace", encoding="utf-8")
            return host.poll() is None and until in output, output
        finally:
            started = [*process.descendants(host.pid), host]
            process.kill(started)
            process.wait(started, 30)  # Windows keeps their files open until they have ended.
            host.wait()

    def marks(self):
        return sorted(line[5:] for line in self.boot().splitlines() if line.startswith("MARK "))

    def local(self, name, files):
        return plugins.write(self.work / name, files)

    def create(self, patch=None, **installed):
        """A profile as DSH makes it, with packages copied in by hand."""
        bundles = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-web-app"]
        bundles += [name for name, files in installed.items() if "cordis.patch.yml" in files]
        fields = {
            "name": "dsh-profile-web",
            "private": True,
            "dependencies": {},
            "dsh": {"profile": {"bundles": bundles}},
        }
        files = {
            "package.json": json.dumps(fields, indent=2) + "\n",
            "cordis.patch.yml": "# Mine.\n[]\n" if patch is None else patch,
            "pnpm-workspace.yaml": "packages:\n  - .\n\nnodeLinker: hoisted\nautoInstallPeers: false\n",
        }
        for name, package in installed.items():
            files.update(plugins.under(f"node_modules/{name}", package))
        plugins.write(self.profile, files)

    @property
    def manifest(self):
        return json.loads((self.profile / "package.json").read_bytes())

    def edit_manifest(self, edit):
        edit(manifest := self.manifest)
        (self.profile / "package.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")

    @property
    def dependencies(self):
        """Without what a used home had from the start."""
        return {name: spec for name, spec in self.manifest["dependencies"].items() if name not in used_home.PLUGINS}

    @property
    def bundles(self):
        return self.manifest["dsh"]["profile"]["bundles"][2:]

    def version(self, name):
        return json.loads((self.profile / "node_modules" / name / "package.json").read_bytes())["version"]

    def states(self):
        return {plugin["name"]: plugin["state"] for plugin in self.json("list").result["plugins"]}

    def files(self):
        """Everything under the home but dshpm's records and pnpm's bookkeeping."""
        found = {}
        for parent, folders, names in os.walk(self.home):
            folders[:] = [name for name in folders if name not in (".dshpm", ".pnpm")]
            links = [name for name in folders if filesystem.is_link(Path(parent, name))]
            folders[:] = [name for name in folders if name not in links]  # os.walk would enter a junction.
            for name in set(names + links) - {".modules.yaml", ".pnpm-workspace-state-v1.json"}:
                path = Path(parent, name)
                # pnpm ends the target of a junction with a backslash, and dshpm does not.
                found[path.relative_to(self.home).as_posix()] = (
                    os.readlink(path).removesuffix("\\") if filesystem.is_link(path) else path.read_bytes()
                )
        return found


class UsedWorld(World):
    """A world whose home is a copy of the one that `used_home` describes. No command may print one of its secrets."""

    secrets = tuple(used_home.SECRETS.values())

    def __init__(self, *arguments):
        self.planted = {}
        """The content and mode of each file that the user would miss, by its path."""
        super().__init__(*arguments)
        self.registry.publish(used_home.CLOCK_TARBALL)
        self._copy_home()

    def use(self, host=None, pnpm=None):
        """An untouched home is swapped for the one that this host has used. Any other stays, as in an upgrade."""
        is_swapped = self.planted and host not in (None, self.host) and self.files() == self._copied_files
        super().use(host, pnpm)
        if is_swapped:
            self._copy_home()
        return self

    def _copy_home(self):
        kept = _kept_home(self)
        shutil.rmtree(self.home, ignore_errors=True)
        copy_with_links(kept / "home", self.home)
        shutil.copytree(kept / "user", self.user, dirs_exist_ok=True)
        old_places = json.loads((kept / "places.json").read_bytes())
        bookkeeping = ["node_modules/.modules.yaml", "node_modules/.pnpm-workspace-state-v1.json"]
        for name in ["cordis.patch.yml", "pnpm-lock.yaml", *bookkeeping]:
            path = self.profile / name
            if not path.exists():
                continue
            text = path.read_text(encoding="utf-8")
            for old, new in zip(old_places, _places(self), strict=True):
                text = text.replace(old, new).replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1])
            path.write_bytes(text.encode())

        patterns = [".credentials.yaml", ".env", "settings.yaml*", "used-*", "sessions/**/*", ".agent-presets/*/*"]
        patterns += ["profiles/web/.npmrc", "profiles/web/node_modules/used-*/*", "profiles/headless/package.json"]
        paths = [self.user / ".config/used-reader.json", self.user / "used-notes.mjs"]
        for pattern in patterns:
            paths += [path for path in self.home.glob(pattern) if path.is_file()]
        self.planted = {path: (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) for path in paths}
        self.planted_patch = self.patch.read_text(encoding="utf-8")
        self._planted_manifest = self.manifest
        self._copied_files = self.files()

    def lost(self):
        """What was planted and is now gone or changed: files, their modes, lines of the patch file, and bundles."""
        losses = []
        for path, (content, mode) in self.planted.items():
            if not path.is_file():
                losses.append(f"{path} is gone")
                continue
            has_grown = path == self.home / used_home.DIARY and path.read_bytes().startswith(content)
            if path.read_bytes() != content and not has_grown:
                losses.append(f"{path} has changed")
            if stat.S_IMODE(path.stat().st_mode) & ~mode:
                losses.append(f"{path} is open to more users")
        lines = self.patch.read_text(encoding="utf-8").splitlines()
        losses += [f"the patch file lacks {line!r}" for line in self.planted_patch.splitlines() if line not in lines]
        for name in self._planted_manifest["dsh"]["profile"]["bundles"]:
            if name.startswith("used-") and name not in self.manifest["dsh"]["profile"]["bundles"]:
                losses.append(f"{name} is no longer listed")
        return losses

    def starts(self):
        """How often DSH has started in this home itself, and not in a copy. It begins at 2."""
        diary = self.home / used_home.DIARY
        if not diary.exists():  # `dsh plugin` has moved the plugin away.
            return 0
        return len(diary.read_text(encoding="utf-8").splitlines())

    def run(self, *arguments, **options):
        run = super().run(*arguments, **options)
        if "--reveal" not in arguments:
            assert not [secret for secret in self.secrets if secret in run.text], run.text
        return run

    def create(self, patch=None, **installed):
        """Add hand-copied packages, and put rows above the planted ones, so that their line numbers hold."""
        manifest = json.loads(json.dumps(self._planted_manifest))
        rows = [line for line in (patch or "").splitlines(keepends=True) if line.rstrip() != "[]"]
        files = {"cordis.patch.yml": "".join(rows) + self.planted_patch}
        for name, package in installed.items():
            files.update(plugins.under(f"node_modules/{name}", package))
            if "cordis.patch.yml" in package:
                manifest["dsh"]["profile"]["bundles"].append(name)
        plugins.write(self.profile, {**files, "package.json": json.dumps(manifest, indent=2) + "\n"})

    @property
    def bundles(self):
        return [name for name in super().bundles if name not in used_home.PLUGINS]

    def states(self):
        return {name: state for name, state in super().states().items() if name not in used_home.PLUGINS}

    def files(self):
        """The log that every real start adds to is left out. `lost` and `starts` read it."""
        # A copy that pnpm has moved to .ignored may share that file through a hard link.
        return {name: content for name, content in super().files().items() if not re.search(used_home.ANY_DIARY, name)}


def _system_folders():
    """Return the folders of the system's own programs, and of git."""
    folders = os.defpath.split(os.pathsep)
    if IS_WINDOWS:
        folders = [Path(os.environ["SYSTEMROOT"], "System32")]
    git = shutil.which("git")
    if git:
        folders.insert(0, Path(git).parent)
    return folders


def _places(world):
    """What differs from one world to the next, and is written into files."""
    return [str(world.shared), str(world.folder), world.registry.url]


def _kept_home(world):
    """The used home of this world's host. It takes real starts to make, so it is kept between runs."""
    tools = environment.TOOLS.resolve()
    recipe = Path(used_home.__file__).read_bytes() + used_home.CLOCK_TARBALL + (tools / "installed").read_bytes()
    # The older host's home has links into the tools.
    key = hashlib.sha256(recipe + os.fsencode(tools)).hexdigest()[:12]
    kept = tools / "used-homes" / f"{world.host}-{key}"
    if kept.exists():
        return kept

    kept.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory(dir=kept.parent) as staging:
        maker = World(
            Path(scratch, "first").resolve(), Path(scratch, "machine").resolve(), world.registry, world.github
        )
        maker.use(host=world.host)
        used_home.live_in(maker, has_preset_rows=world.host == NEW, is_oldest_host=world.host == OLD)
        # DSH may be stopped while it holds one of its locks. A test would take the clean-up for a change.
        for lock in [*maker.home.glob("*.lock"), *maker.home.glob("profiles/*/*.lock")]:
            filesystem.delete(lock)
        made = Path(staging, "made")
        copy_with_links(maker.home, made / "home")
        shutil.copytree(maker.user, made / "user", ignore=shutil.ignore_patterns(".npmrc", ".cache", ".local"))
        (made / "places.json").write_text(json.dumps(_places(maker)), encoding="utf-8")
        try:
            made.rename(kept)
        except OSError:
            if not kept.exists():  # Otherwise another run was faster, and its home is as good.
                raise
    return kept
