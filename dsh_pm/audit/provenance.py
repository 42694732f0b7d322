"""Where a plugin and its dependencies come from, and whether anyone looks after them."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from dsh_pm.audit import reading
from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Value, mapping
from dsh_pm.language import _, term
from dsh_pm.sources import catalog, download
from dsh_pm.sources.registry import Releases, days_since
from dsh_pm.sources.spec import Git, Npm
from dsh_pm.system import process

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
        yield Evidence(
            Verdict.NOT_MET,
            _("it comes from {fetched}, but names {declared}").format(fetched=fetched, declared=declared),
            at,
            _("It may be a fork."),
        )
    if repository := fetched or declared:
        yield _index_entry(subject, repository, at)
        yield _activity(repository)
    else:
        yield Evidence(
            Verdict.UNKNOWN, _("it names no GitHub repository"), at, _("Ask its author where the source is.")
        )
    if subject.is_installed:
        yield from _changes(subject)


def _index_entry(subject: Subject, repository: str, at: Place) -> Evidence:
    try:
        entries = catalog.load(timeout=10).entries
    except Refusal as refusal:
        return Evidence(
            Verdict.UNKNOWN,
            _("the index could not be read: {cause}").format(cause=refusal),
            None,
            refusal.findings[0].hint,
        )
    by_name = [entry for entry in entries if entry.npm == subject.package.name]
    by_repository = [entry for entry in entries if _repository(entry.url) == repository]
    if by_name and not set(by_name) & set(by_repository):
        return Evidence(
            Verdict.NOT_MET,
            _("the index has it at {url}, but it names {repository}").format(url=by_name[0].url, repository=repository),
            at,
        )
    if not by_repository:
        return Evidence(
            Verdict.UNKNOWN,
            _("{repository} is not in the index").format(repository=repository),
            at,
            _("Look at the repository yourself."),
        )
    if isinstance(subject.source, Npm) and not by_name:
        if named := next((entry.npm for entry in by_repository if entry.npm), None):
            return Evidence(
                Verdict.NOT_MET,
                _("the index gives {name} as the npm package of {repository}").format(
                    name=named, repository=repository
                ),
                at,
            )
        hint = _("See whether the repository's README names this package.")
        return Evidence(
            Verdict.UNKNOWN,
            _("the index lists {repository} without an npm package").format(repository=repository),
            at,
            hint,
        )
    if any(entry.archived for entry in by_repository):
        return Evidence(
            Verdict.NOT_MET, _("the index marks {repository} as archived").format(repository=repository), at
        )
    return Evidence(Verdict.MET, _("the package and the index agree on {repository}").format(repository=repository), at)


def _activity(repository: str) -> Evidence:
    try:
        download.download(f"https://api.github.com/repos/{repository}", body := io.BytesIO(), 1 << 20, timeout=10)
        fields = mapping(json.loads(body.getvalue()))
    except (Refusal, ValueError):
        fields = {}
    if (days := days_since(fields.get("pushed_at"))) is None:
        return Evidence(
            Verdict.UNKNOWN,
            _("GitHub did not say if it is archived or idle"),
            None,
            _("Open github.com/{repository}.").format(repository=repository),
        )
    if fields.get("archived"):
        return Evidence(Verdict.NOT_MET, _("{repository} is archived").format(repository=repository))
    return Evidence(
        Verdict.NOT_MET if days > _IDLE_DAYS else Verdict.MET, _("its last push was {days} days ago").format(days=days)
    )


def _changes(subject: Subject) -> Iterator[Evidence]:
    changed, again = (
        reading.changed_files(subject.profile.layout, subject.package),
        f"dshpm add {subject.package.name} --force",
    )
    if changed is None:
        yield Evidence(
            Verdict.UNKNOWN,
            _(
                "dshpm has no hashes of this version: it is linked, another tool installed it, or its version was edited"
            ),
            None,
            _("'{command}' records them.").format(command=again),
        )
    elif not changed:
        yield Evidence(Verdict.MET, _("no file has changed since it was installed"))
    for name, how in (changed or {}).items():
        yield Evidence(
            Verdict.NOT_MET,
            _("{how} since it was installed").format(how=term(how)),
            Place(name),
            _("'{command}' restores it.").format(command=again),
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
        Evidence(
            Verdict.MET,
            _("{count} new, none deprecated, idle or misspelled").format(count=len(names))
            if names
            else _("it adds none"),
        )
    ]


def _dependency(subject: Subject, folder: Path, name: str) -> list[Evidence]:
    section = "dependencies" if name in subject.package.names("dependencies") else "optionalDependencies"
    at, wanted, found = subject.field(section, name), str(mapping(subject.package.fields[section])[name]), []
    if famous := near_miss(name):
        found.append(
            Evidence(
                Verdict.NOT_MET,
                _("high risk: {name} looks like a typo of {famous}").format(name=name, famous=famous),
                at,
                stops=True,
            )
        )
    if not ranges.is_range(wanted) and ":" in wanted:
        return [
            *found,
            Evidence(
                Verdict.UNKNOWN,
                _("{name} comes from {source}, not from the registry").format(name=name, source=wanted),
                at,
                _("Audit that source too."),
            ),
        ]
    try:
        releases = Releases.of(name, folder)
        fields = releases.manifest(next(iter(releases.up_to("", wanted)), str(releases.latest.get("version", ""))))
    except Refusal:
        return [
            *found,
            Evidence(
                Verdict.UNKNOWN,
                _("the registry did not answer for {name}").format(name=name),
                at,
                _("Run 'npm view {name}'.").format(name=name),
            ),
        ]
    if fields.get("deprecated"):
        found.append(
            Evidence(
                Verdict.NOT_MET, _("{name} is deprecated: {reason}").format(name=name, reason=fields["deprecated"]), at
            )
        )
    days = releases.age_in_days(str(releases.latest.get("version")))
    if days and days > _UNMAINTAINED_DAYS:
        found.append(
            Evidence(
                Verdict.NOT_MET,
                _("{name} has had no release for {years} years").format(name=name, years=days // 365),
                at,
            )
        )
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
