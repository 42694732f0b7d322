"""Where a plugin and its dependencies come from, and whether anyone looks after them."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from dsh_pm import process
from dsh_pm.audit import reading
from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.findings import Place, Refusal
from dsh_pm.sources import catalog, download
from dsh_pm.sources.registry import Releases, days_since
from dsh_pm.sources.spec import Git, Npm
from dsh_pm.text import ranges
from dsh_pm.text.values import Value, mapping

_IDLE_DAYS = 365
_UNMAINTAINED_DAYS = 3 * 365
_WELL_KNOWN = re.split(
    r"\s+",
    """axios chalk cheerio chokidar commander cordis cross-env cross-spawn dayjs debug dotenv electron esbuild eslint
    execa express fs-extra inquirer jquery js-yaml jsonwebtoken lodash markdown-it minimatch minimist moment mongoose
    node-fetch nodemailer openai playwright prettier puppeteer react react-dom request rimraf schemastery semver sharp
    socket.io sqlite3 typescript underscore undici webpack yargs""",
)
_LOOKALIKES = {"args", "bargs", "dotenvx", "enquirer", "openapi", "preact", "reqwest", "server", "sqlite", "tslint"}
"""Established packages that happen to lie that close to another."""


def _repository(address: Value) -> str | None:
    text = address if isinstance(address, str) else str(mapping(address).get("url", ""))
    found = re.search(r"(?:github\.com[/:]|^github:|^)([\w.-]+/[\w.-]+?)(?:\.git)?(?:[/#].*)?$", text)
    return found[1].lower() if found and ("github" in text or ":" not in text) else None


def provenance(subject: Subject) -> Iterator[Evidence]:
    package, source, at = subject.package, subject.source, subject.field("repository")
    declared = _repository(package.fields.get("repository"))
    fetched = _repository(source.url) if isinstance(source, Git) else None
    if fetched and declared and fetched != declared:
        yield Evidence(Verdict.NOT_MET, f"it comes from {fetched}, but names {declared}", at, "It may be a fork.")
    if repository := fetched or declared:
        yield _index_entry(subject, repository, at)
        yield _activity(repository)
    else:
        yield Evidence(Verdict.UNKNOWN, "it names no GitHub repository", at, "Ask its author where the source is.")
    if subject.is_installed:
        yield from _changes(subject)


def _index_entry(subject: Subject, repository: str, at: Place) -> Evidence:
    try:
        entries = catalog.load(timeout=10).entries
    except Refusal as refusal:
        return Evidence(Verdict.UNKNOWN, f"the index is out of reach: {refusal}", None, "Try again online.")
    by_name = [entry for entry in entries if entry.npm == subject.package.name]
    by_repository = [entry for entry in entries if _repository(entry.url) == repository]
    if by_name and not set(by_name) & set(by_repository):
        return Evidence(Verdict.NOT_MET, f"the index has it at {by_name[0].url}, but it names {repository}", at)
    if not by_repository:
        return Evidence(Verdict.UNKNOWN, f"{repository} is not in the index", at, "Look at the repository yourself.")
    if isinstance(subject.source, Npm) and not by_name:
        if named := next((entry.npm for entry in by_repository if entry.npm), None):
            return Evidence(Verdict.NOT_MET, f"the index gives {named} as the npm package of {repository}", at)
        hint = "See whether the repository's README names this package."
        return Evidence(Verdict.UNKNOWN, f"the index knows {repository}, but no npm package of it", at, hint)
    if any(entry.archived for entry in by_repository):
        return Evidence(Verdict.NOT_MET, f"the index marks {repository} as archived", at)
    return Evidence(Verdict.MET, f"the package and the index agree on {repository}", at)


def _activity(repository: str) -> Evidence:
    try:
        download.download(f"https://api.github.com/repos/{repository}", body := io.BytesIO(), 1 << 20, timeout=10)
        fields = mapping(json.loads(body.getvalue()))
    except (Refusal, ValueError):
        fields = {}
    if (days := days_since(fields.get("pushed_at"))) is None:
        return Evidence(
            Verdict.UNKNOWN, "GitHub did not say if it is archived or idle", None, f"Open github.com/{repository}."
        )
    if fields.get("archived"):
        return Evidence(Verdict.NOT_MET, f"{repository} is archived")
    return Evidence(Verdict.NOT_MET if days > _IDLE_DAYS else Verdict.MET, f"its last push was {days} days ago")


def _changes(subject: Subject) -> Iterator[Evidence]:
    changed, again = (
        reading.changed_files(subject.profile.layout, subject.package),
        f"dshpm add {subject.package.name} --force",
    )
    if changed is None:
        yield Evidence(
            Verdict.UNKNOWN,
            "dshpm has no hashes of this version: it is linked, another tool installed it, or its version was edited",
            None,
            f"'{again}' records them.",
        )
    elif not changed:
        yield Evidence(Verdict.MET, "no file has changed since it was installed")
    for name, how in (changed or {}).items():
        yield Evidence(
            Verdict.NOT_MET,
            f"{how} since it was installed",
            Place(name),
            f"'{again}' restores it.",
            stops=how == "changed",
        )


def dependencies(subject: Subject) -> Iterator[Evidence]:
    names = [
        name
        for name in subject.package.dependencies
        if subject.is_installed or not subject.profile.packages.installed(name)
    ]
    folder = subject.resolver.project(subject.profile)
    found = [item for items in process.side_by_side(partial(_dependency, subject, folder), names) for item in items]
    yield from found or [
        Evidence(Verdict.MET, f"{len(names)} new, none deprecated, idle or misspelt" if names else "it brings none")
    ]


def _dependency(subject: Subject, folder: Path, name: str) -> list[Evidence]:
    section = "dependencies" if name in subject.package.names("dependencies") else "optionalDependencies"
    at, wanted, found = subject.field(section, name), str(subject.package.fields[section][name]), []
    if famous := near_miss(name):
        found.append(Evidence(Verdict.NOT_MET, f"high risk: {name} is one slip away from {famous}", at, stops=True))
    if not ranges.is_range(wanted) and ":" in wanted:
        return [
            *found,
            Evidence(
                Verdict.UNKNOWN, f"{name} comes from {wanted}, not from the registry", at, "Audit that source too."
            ),
        ]
    try:
        releases = Releases.of(name, folder)
        fields = releases.manifest(next(iter(releases.up_to("", wanted)), releases.latest.get("version", "")))
    except Refusal:
        return [
            *found,
            Evidence(Verdict.UNKNOWN, f"the registry did not answer for {name}", at, f"Run 'npm view {name}'."),
        ]
    if fields.get("deprecated"):
        found.append(Evidence(Verdict.NOT_MET, f"{name} is deprecated: {fields['deprecated']}", at))
    days = releases.age_in_days(str(releases.latest.get("version")))
    if days and days > _UNMAINTAINED_DAYS:
        found.append(Evidence(Verdict.NOT_MET, f"{name} has had no release for {days // 365} years", at))
    return found


def near_miss(name: str) -> str | None:
    """The well-known name that is one added, dropped, changed or swapped letter away."""
    if name in _WELL_KNOWN or name in _LOOKALIKES:
        return None
    for famous in _WELL_KNOWN:
        edits = [op for op in SequenceMatcher(None, name, famous).get_opcodes() if op[0] != "equal"]
        cost = sum(max(op[2] - op[1], op[4] - op[3]) for op in edits)
        if cost == 1 or (cost == 2 and sorted(name) == sorted(famous)):
            return famous
    return None
