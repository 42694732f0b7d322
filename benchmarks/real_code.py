"""The reading of plugin code, on code that is known to load: each package of the three hosts, taken as a plugin.

    .venv/bin/python benchmarks/real_code.py [VERSION...]

Each of DSH's packages is read alone, against the host's table. Then every package, other people's libraries too, is read
through the files of all the others. Each finding is printed to stderr.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parent.parent / folder) for folder in ("scripts", "tests")]

from support.profiles import open_profile, write_profile
from support.world import HOSTS

import dsh_pm
from dsh_pm.checks import loading
from dsh_pm.checks.code import browser
from dsh_pm.checks.code.resolve import File
from dsh_pm.checks.code.row_code import Code, Reader
from dsh_pm.diagnostics import general
from dsh_pm.host.scratch_home import scratch_home
from dsh_pm.profile.compose import Composition, Layer, Tier
from dsh_pm.profile.package import Package
from dsh_pm.system import context

# Two of the hosts are one executable each, so only a row inside them can reach their files.
COPY = """
import { mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { listPackages, realPackage } from "%s";
function copy(from, to) {
  if (!statSync(from).isDirectory()) return writeFileSync(to, /(js|json|ts)$/.test(from) ? readFileSync(from) : "");
  mkdirSync(to, { recursive: true });
  for (const name of readdirSync(from)) if (!/[.](map|d[.].?ts)$/.test(name)) copy(`${from}/${name}`, `${to}/${name}`);
}
export function apply(ctx, { to }) {
  for (const { name, folder } of listPackages(ctx).map(realPackage)) copy(folder, `${to}/${name}`);
  process.exit(0);
}
"""


def copy_packages(version, target):
    with scratch_home([str(word) for word in HOSTS[version]]) as home:
        lister = (Path(dsh_pm.__file__).parent / "host" / "probe_packages.mjs").read_text(encoding="utf-8")
        row = {"id": "copy", "name": "./copy.mjs", "config": {"to": str(target)}}
        files = {"list.mjs": lister, "copy.mjs": COPY % "./list.mjs", "cordis.patch.yml": [{"insert": [row]}]}
        home.profile("copy", files=files)
        outcome = home.run("--profile", "copy")
        assert outcome.status == 0, outcome.stderr


def judged(profile, reader, package, counts):
    """The findings for each module of the package that the host could import."""
    surface = profile.host.surface
    linker = reader.linker
    exports = package.fields.get("exports")
    subpaths = [key for key in exports if key[0] == "." and key[-1] != "/"] if isinstance(exports, dict) else []
    for subpath in subpaths or ["."]:
        specifier = package.name + subpath[1:]
        if surface.export_names(specifier) is None:
            continue
        counts["modules"] += 1
        if not isinstance(file := linker.resolver.in_package(package, subpath), File):
            yield file
            continue
        counts.update(module.file.path for module in linker.graph(file))
        linker.compile([linker.graph(file)])
        yield from linker.findings(file)
        if (awaited := surface.awaited_by(specifier)) is not None:
            read = reader.read_target(file)
            yield from filter(general.NOT_A_PLUGIN.matches, read.findings)
            assert set(dict(read.awaited)) <= awaited, (specifier, read.awaited)
            assert set(dict(read.provided)) <= surface.provided_by(specifier), (specifier, read.provided)
            counts.update(waits=len(awaited), waits_read=len(dict(read.awaited)))


def report(label, counts, findings):
    findings = set(findings)
    levels = Counter(finding.severity for finding in findings)
    files = sum(os.path.isabs(key) for key in counts)
    cells = [counts["modules"], files, counts["pages"], f"{counts['waits_read']} of {counts['waits']}"]
    print("|", " | ".join(map(str, [label, *cells, levels["error"], levels["warning"], levels["info"]])), "|")
    for finding in findings:
        print(f"{finding.severity}[{finding.code}] {finding.message} at {finding.at}", file=sys.stderr)


def check(version, folder):
    whole = write_profile(folder / "whole", {})
    copy_packages(version, copies := whole / "profiles" / "web" / "node_modules")
    names = [
        path.parent.relative_to(copies).as_posix() for at in ("*", "@*/*") for path in copies.glob(f"{at}/package.json")
    ]
    profile = open_profile(write_profile(folder / "alone", {}), version)
    reader, counts, found = Reader(profile), Counter(), []
    rows = Composition([Layer("all", Tier.IN_BOX, [{"insert": [{"name": name} for name in names]}])]).rows
    for number, name in enumerate(name for name in sorted(names) if name.startswith("@deepseek-ai/")):
        package = Package(name, shutil.copytree(copies / name, folder / str(number) / name), is_staged=True)
        found += judged(profile, reader, package, counts)
        if "client" in package.fields.get("dsh", {}):
            counts["pages"] += 1
            code = loading.with_scripts(profile, Code(rows, {}), [package])
            found += browser.Page(profile, code).findings(package)
    report(f"{version}, each alone", counts, found)
    profile = open_profile(whole, version)
    reader, counts = Reader(profile), Counter()
    found = [each for name in names for each in judged(profile, reader, Package(name, copies / name), counts)]
    report(f"{version}, with its libraries", counts, found)


def main():
    print("| DSH | Modules | Files | Browser parts | Awaited services read | Errors | Warnings | Unknown |")
    print("|---" * 8 + "|")
    for version in sys.argv[1:] or HOSTS:
        with (
            tempfile.TemporaryDirectory() as scratch,
            context.use(context.Context({"DSHPM_CACHE_DIR": scratch, **os.environ})),
        ):
            check(version, Path(scratch))


if __name__ == "__main__":
    main()
