"""Where a plugin and its dependencies come from, and whether anyone looks after them."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from dsh_pm.audit import reading
from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Value, mapping
from dsh_pm.language import _, term
from dsh_pm.sources import catalog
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
    match = re.search(r"(?:github\.com[/:]|^github:|^)([\w.-]+/[\w.-]+?)(?:\.git)?(?:[/#].*)?$", text)
    if match and ("github" in text or ":" not in text):
        return match[1].lower()
    return None


def provenance(subject: Subject) -> Iterator[Evidence]:
    at = subject.field("repository")
    declared = _repository(subject.package.fields.get("repository"))
    fetched = None
    if isinstance(subject.source, Git):
        fetched = _repository(subject.source.url)
    if fetched and declared and fetched != declared:
        text = _("it comes from {fetched}, but names {declared}").format(fetched=fetched, declared=declared)
        yield Evidence(Verdict.NOT_MET, text, at, _("It may be a fork."))
    repository = fetched or declared
    if repository:
        yield _index_entry(subject, repository, at)
        yield _activity(repository)
    else:
        hint = _("Ask its author where the source is.")
        yield Evidence(Verdict.UNKNOWN, _("it names no GitHub repository"), at, hint)
    if subject.is_installed:
        yield from _changes(subject)


def _index_entry(subject: Subject, repository: str, at: Place) -> Evidence:
    try:
        entries = catalog.load(timeout=10).entries
    except Refusal as refusal:
        text = _("the index could not be read: {cause}").format(cause=refusal)
        return Evidence(Verdict.UNKNOWN, text, None, refusal.findings[0].hint)
    by_name = [entry for entry in entries if entry.npm == subject.package.name]
    by_repository = [entry for entry in entries if _repository(entry.url) == repository]
    if by_name and set(by_name).isdisjoint(by_repository):
        text = _("the index has it at {url}, but it names {repository}")
        return Evidence(Verdict.NOT_MET, text.format(url=by_name[0].url, repository=repository), at)
    if not by_repository:
        text = _("{repository} is not in the index").format(repository=repository)
        return Evidence(Verdict.UNKNOWN, text, at, _("Look at the repository yourself."))
    if isinstance(subject.source, Npm) and not by_name:
        for entry in by_repository:
            if entry.npm:
                text = _("the index gives {name} as the npm package of {repository}")
                return Evidence(Verdict.NOT_MET, text.format(name=entry.npm, repository=repository), at)
        text = _("the index lists {repository} without an npm package").format(repository=repository)
        return Evidence(Verdict.UNKNOWN, text, at, _("See whether the repository's README names this package."))
    if any(entry.archived for entry in by_repository):
        text = _("the index marks {repository} as archived").format(repository=repository)
        return Evidence(Verdict.NOT_MET, text, at)
    text = _("the package and the index agree on {repository}").format(repository=repository)
    return Evidence(Verdict.MET, text, at)


def _activity(repository: str) -> Evidence:
    from dsh_pm.sources import download

    body = io.BytesIO()
    try:
        download.download(f"https://api.github.com/repos/{repository}", body, 1 << 20, timeout=10)
        fields = mapping(json.loads(body.getvalue()))
    except (Refusal, ValueError):
        fields = {}
    days = days_since(fields.get("pushed_at"))
    if days is None:
        hint = _("Open github.com/{repository}.").format(repository=repository)
        return Evidence(Verdict.UNKNOWN, _("GitHub did not say if it is archived or idle"), None, hint)
    if fields.get("archived"):
        return Evidence(Verdict.NOT_MET, _("{repository} is archived").format(repository=repository))
    verdict = Verdict.NOT_MET if days > _IDLE_DAYS else Verdict.MET
    return Evidence(verdict, _("its last push was {days} days ago").format(days=days))


def _changes(subject: Subject) -> Iterator[Evidence]:
    changed = reading.changed_files(subject.profile.layout, subject.package)
    command = subject.profile.layout.command("add", subject.package.name, "--force")
    if changed is None:
        text = _(
            "dshpm has no hashes of this version: it is linked, another tool installed it, or its version was edited"
        )
        yield Evidence(Verdict.UNKNOWN, text, None, _("'{command}' records them.").format(command=command))
        return
    if not changed:
        yield Evidence(Verdict.MET, _("no file has changed since it was installed"))
    for name, how in changed.items():
        text = _("{how} since it was installed").format(how=term(how))
        hint = _("'{command}' restores it.").format(command=command)
        yield Evidence(Verdict.NOT_MET, text, Place(name), hint, stops=how == "changed")


def dependencies(subject: Subject) -> Iterator[Evidence]:
    names = list(subject.package.dependencies)
    if not subject.is_installed:
        names = [name for name in names if not subject.profile.packages.installed(name)]
    folder = subject.resolver.project(subject.profile)
    evidence = []
    for of_dependency in process.side_by_side(lambda name: list(_dependency(subject, folder, name)), names):
        evidence += of_dependency
    if evidence:
        yield from evidence
    elif names:
        yield Evidence(Verdict.MET, _("{count} new, none deprecated, idle or misspelled").format(count=len(names)))
    else:
        yield Evidence(Verdict.MET, _("it adds none"))


def _dependency(subject: Subject, folder: Path, name: str) -> Iterator[Evidence]:
    section = "dependencies" if name in subject.package.names("dependencies") else "optionalDependencies"
    at = subject.field(section, name)
    wanted = str(mapping(subject.package.fields[section])[name])
    famous = near_miss(name)
    if famous:
        text = _("high risk: {name} looks like a typo of {famous}").format(name=name, famous=famous)
        yield Evidence(Verdict.NOT_MET, text, at, stops=True)
    if not ranges.is_range(wanted) and ":" in wanted:
        text = _("{name} comes from {source}, not from the registry").format(name=name, source=wanted)
        yield Evidence(Verdict.UNKNOWN, text, at, _("Audit that source too."))
        return
    try:
        releases = Releases.of(name, folder)
        latest = str(releases.latest.get("version", ""))
        fields = releases.manifest(next(iter(releases.up_to("", wanted)), latest))
    except Refusal:
        text = _("the registry did not answer for {name}").format(name=name)
        yield Evidence(Verdict.UNKNOWN, text, at, _("Run 'npm view {name}'.").format(name=name))
        return
    if fields.get("deprecated"):
        text = _("{name} is deprecated: {reason}").format(name=name, reason=fields["deprecated"])
        yield Evidence(Verdict.NOT_MET, text, at)
    days = releases.age_in_days(latest)
    if days and days > _UNMAINTAINED_DAYS:
        text = _("{name} has had no release for {years} years").format(name=name, years=days // 365)
        yield Evidence(Verdict.NOT_MET, text, at)


def near_miss(name: str) -> str | None:
    """Return the well-known name that is one added, dropped, changed or swapped letter away."""
    if name in _WELL_KNOWN or name in _LOOKALIKES:
        return None
    for famous in _WELL_KNOWN:
        cost = 0
        for edit, start, end, famous_start, famous_end in SequenceMatcher(None, name, famous).get_opcodes():
            if edit != "equal":
                cost += max(end - start, famous_end - famous_start)
        if cost == 1 or (cost == 2 and sorted(name) == sorted(famous)):
            return famous
    return None
