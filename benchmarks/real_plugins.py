"""dshpm's verdict on real plugins, against a real start of DSH in a used home.

    .venv/bin/python benchmarks/real_plugins.py FOLDER INDEX

This runs other people's code, so run it where only loopback can be reached. No install script is allowed to run.

FOLDER/sources/OWNER/REPOSITORY holds the files of each repository, and FOLDER/dependencies a tarball of each package
that they depend on. Both are served on loopback. The sample is the first 40 entries of the shuffled INDEX that FOLDER
has. Each result is kept in FOLDER/results, and a later run makes only those that are missing.
"""

import json
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parent.parent / folder) for folder in ("scripts", "tests")]

from support.github import GitHub
from support.registry import Registry
from support.world import NEW, OLD, UsedWorld

SEED = 21
SIZE = 40
ADDRESS = r"https://github\.com/(?P<repository>[^/]+/[^/]+)(?:/tree/[^/]+/(?P<folder>.+))?"
# DSH's own words for a row or a bundle that does not run. The oracle uses none of dshpm's code.
TROUBLE = r"(?m)^(?:dsh: (?:skipping|disabling) .*|\S+ \(\S+\): .*)$"


def sample(folder, index):
    """Return the repository and the source of each sampled plugin, and the number of entries that were passed over."""
    addresses = sorted(entry["url"] for entry in json.loads(index.read_bytes())["plugins"])
    random.Random(SEED).shuffle(addresses)
    plugins = []
    passed_over = 0
    for address in addresses:
        if len(plugins) == SIZE:
            break
        parts = re.fullmatch(ADDRESS, address)
        if not parts or not (folder / "sources" / parts["repository"] / (parts["folder"] or "")).is_dir():
            passed_over += 1
            continue
        source = f"github:{parts['repository']}"
        if parts["folder"]:
            source += f"#path:/{parts['folder']}"
        plugins.append((parts["repository"], source))
    return plugins, passed_over


class Lab:
    """The servers on loopback, and a new copy of the used home for each install."""

    def __init__(self, folder, index, scratch):
        self.folder = folder
        self.index = index
        self.scratch = scratch
        self.usual_trouble = {}
        for name in ("registry", "github"):
            (scratch / name).mkdir()
        self.github = GitHub(scratch / "github")
        self.registry = Registry(scratch / "registry")
        for tarball in sorted(folder.glob("dependencies/*.tgz")):
            self.registry.publish(tarball.read_bytes())

    def close(self):
        self.registry.close()
        self.github.close()

    def serve(self, repository):
        served = self.github.folder / repository
        if served.exists():
            return
        shutil.copytree(self.folder / "sources" / repository, served, symlinks=True)
        self.github.git(repository, "init", "-q", "-b", "main")
        # Many authors commit built files that their .gitignore names.
        self.github.git(repository, "add", "--all", "--force")
        self.github.push(repository, {})

    def new_world(self, host):
        shutil.rmtree(self.scratch / "world", ignore_errors=True)
        world = UsedWorld(self.scratch / "world", self.scratch / "machine", self.registry, self.github).use(host=host)
        del world.env["DSHPM_NO_BOOT"]
        world.env["DSHPM_CATALOG"] = str(self.index.resolve())
        return world

    def measure(self, host, source, flags):
        """Add the plugin, and start DSH. After a refusal of the plain command, `dsh plugin` adds it."""
        if host not in self.usual_trouble:
            self.usual_trouble[host] = trouble_in(self.new_world(host).boot())
        world = self.new_world(host)
        added = world.json("add", source, *flags, status=None)
        result = {"accepted": added.status == 0, "findings": added.json["findings"], "trial": None}
        if result["accepted"]:
            result["trial"] = added.result["trial"]
            result["lost"] = world.lost()
            return result | self.start(world)
        if flags:
            return result | {"starts": False, "output": ""}

        # `dsh plugin` moves hand-copied plugins away, and the start would then fail for their sake.
        modules = world.profile / "node_modules"
        installed = world.dsh("plugin", "--profile", "web", "add", source)
        for moved in modules.glob(".ignored/used-*"):
            moved.rename(modules / moved.name)
        if installed.status != 0 or not world.bundles:
            return result | {"starts": False, "output": f"dsh plugin switched nothing on:\n{installed.text}"}
        return result | self.start(world)

    def result(self, host, repository, source, *flags):
        name = "+".join([*repository.split("/"), host, *flags])
        file = self.folder / "results" / f"{name}.json"
        if not file.exists():
            self.serve(repository)
            file.write_text(json.dumps(self.measure(host, source, flags), indent=1), encoding="utf-8")
        return json.loads(file.read_bytes())

    def start(self, world):
        is_up, output = world.try_to_boot()
        trouble = trouble_in(output) - self.usual_trouble[world.host]
        return {"starts": is_up and not trouble, "output": output}


def trouble_in(output):
    return set(re.findall(TROUBLE, output))


def outcome(lab, host, repository, source):
    result = lab.result(host, repository, source)
    if result["accepted"]:
        verdict = "Accepted after a trial that could not tell" if result["trial"] == "unknown" else "Accepted"
        return f"{verdict}, and starts" if result["starts"] else f"{verdict}, but FAILS"
    errors = [finding for finding in result["findings"] if finding["severity"] == "error"]
    verdict = f"Refused ({errors[0]['code']})"
    if result["starts"]:
        return f"{verdict}, but STARTS"
    # The newer `dsh plugin` rejects every stale range, so it cannot show what a yes in a terminal would bring.
    if all("To try it" in error["hint"] for error in errors):
        tried = lab.result(host, repository, source, "--accept-risk")
        if not tried["accepted"]:
            return "Refused for its range, and again with --accept-risk"
        return f"Refused for its range; with --accept-risk it {'starts' if tried['starts'] else 'FAILS'}"
    # After `dsh plugin`, a plugin may fail for its copies of DSH's packages alone, which dshpm leaves out.
    if errors[0]["code"] == "boot-failed" and lab.result(host, repository, source, "--no-boot")["starts"]:
        return f"{verdict}, but STARTS"
    return f"{verdict}, and does not start"


def main(folder, index):
    plugins, passed_over = sample(folder, index)
    (folder / "results").mkdir(exist_ok=True)
    counts = {OLD: Counter(), NEW: Counter()}
    with tempfile.TemporaryDirectory() as scratch, closing(Lab(folder, index, Path(scratch).resolve())) as lab:
        for repository, source in plugins:
            for host in counts:
                label = outcome(lab, host, repository, source)
                counts[host][label] += 1
                print(f"{source} on {host}: {label}", file=sys.stderr, flush=True)

    print(f"{len(plugins)} plugins; {passed_over} entries of the index were passed over.\n")
    print(f"| Result | {OLD} | {NEW} |\n|---|---|---|")
    for label in sorted(counts[OLD] + counts[NEW]):
        print(f"| {label} | {counts[OLD][label]} | {counts[NEW][label]} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
