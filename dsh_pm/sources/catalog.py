"""The plugin index: fetched from its site or as an npm package, read in either format, and cached."""

from __future__ import annotations

import io
import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Refusal
from dsh_pm.formats import json_edit, ranges
from dsh_pm.formats.values import Fields, Value, lookup, mapping, mappings, sequence
from dsh_pm.language import _
from dsh_pm.pnpm import run
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile import files
from dsh_pm.profile.package import is_package_name
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Git
from dsh_pm.system import cache, context, filesystem

URL = "https://awesome-dsh-plugin.com/plugins.json"
PACKAGE = "dsh-plugin-catalog"
"""The same index on npm, which a registry mirror serves where the site cannot be reached."""
_FILES = ("plugins.json", "index.json")
"""In a package. The first has more fields."""
_FRESH_S = 24 * 3600
_MAX_BYTES = 256 << 20

Project = Callable[[], Path]
"""Makes a scratch folder in which pnpm has the user's registry and login."""

CATALOG_OFFLINE = general.NETWORK.variant("{message}", "{advice} To use another index, set DSHPM_CATALOG.")
BAD_CATALOG = Diagnostic(
    "bad-catalog",
    ERROR,
    message="{location} is not JSON: {cause}",
    hint="Check DSHPM_CATALOG.",
    explanation="The plugin index is missing or has the wrong format. Check `DSHPM_CATALOG`.",
)
NO_CATALOG = BAD_CATALOG.variant("there is no index at {location}", "Check DSHPM_CATALOG.")
NO_PLUGIN_LIST = BAD_CATALOG.variant("{location} has no list of plugins", "Check DSHPM_CATALOG.")
NEWER_CATALOG = BAD_CATALOG.variant(
    "{location} has format {format}, and this dshpm reads only format 1", "Update dshpm, or check DSHPM_CATALOG."
)
CATALOG_NOT_FETCHED = BAD_CATALOG.variant("only 'dshpm search' fetches {location}", "Run 'dshpm search WORDS' first.")
CATALOG_FROM_NPM = general.NETWORK.variant(
    "the index could not be read at {address}, so it comes from the npm package {package}",
    "To go straight there, set DSHPM_CATALOG=npm:{package}",
    INFO,
)
NO_CATALOG_ON_NPM = general.NETWORK.variant(
    "the npm package {package}, which holds the same index, could not be used either: {cause}",
    "Check the registry in your .npmrc, or name another index in DSHPM_CATALOG.",
)
STALE_CATALOG = Diagnostic(
    "stale-catalog",
    WARNING,
    message="the index could not be fetched, so a copy that is {days:.0f} days old is used",
    hint="{cause}. {advice}",
    explanation="The plugin index could not be fetched, so an older copy is used. Check the network, or name a "
    "mirror in `DSHPM_CATALOG`.",
)


@dataclass(frozen=True)
class Catalog:
    entries: list[Entry]
    notes: tuple[Finding, ...] = ()

    def named(self, name: str) -> list[Entry]:
        wanted = {name.casefold(), name.casefold().rpartition("/")[2], f"dsh-{name.casefold()}"}
        found = [entry for entry in self.entries if wanted & {entry.name.casefold(), entry.npm.casefold()}]
        return sorted(found, key=lambda entry: -entry.stars)


def load(timeout: float = 15, project: Project | None = None) -> Catalog:
    """A copy that is a day old is fetched again; if that fails, it serves with a note of its age.

    Without `project` no npm package is fetched, but the copy of one serves.
    """
    location = context.env().get("DSHPM_CATALOG") or URL
    if not re.match("https?://|npm:", location):
        return _from_file(location)
    copy, known, age = cache.entry("catalog", location), None, 0.0
    with suppress(OSError, ValueError, KeyError):
        known, age = [Entry(*row) for row in cache.load("catalog", location)], time.time() - copy.stat().st_mtime
    if known is not None and age < _FRESH_S:
        return Catalog(known)
    try:
        fresh = _fetch(location, timeout, project)
    except Refusal as refusal:
        if known is None:
            raise
        failure = refusal.findings[0]
        return Catalog(known, (STALE_CATALOG(days=age / 86400, cause=failure.message, advice=failure.hint),))
    cache.save("catalog", location, fresh.entries)
    return fresh


def _from_file(location: str) -> Catalog:
    path = filesystem.to_path(location) if location.startswith("file:///") else location.removeprefix("file://")
    file = Path(context.expand_user(path))
    if not file.is_file():
        raise NO_CATALOG.refusal(location=file)
    key = cache.identity([str(file)])
    rows = cache.remembered("catalog", key, lambda: read(files.read(file, _MAX_BYTES) or b"", location))
    return Catalog([Entry(*row) for row in rows])


def _fetch(location: str, timeout: float, project: Project | None) -> Catalog:
    if location.startswith("npm:"):
        if not (project and is_package_name(name := location.removeprefix("npm:"))):
            raise (NO_CATALOG if project else CATALOG_NOT_FETCHED).refusal(location=location)
        return Catalog(_from_package(name, project()))
    try:
        return Catalog(read(_download(location, timeout), spec.masked(location)))
    except Refusal as first:
        # An index that the user chose has no other in its place.
        if location != URL or not project:
            raise
        try:
            return Catalog(_from_package(PACKAGE, project()), (CATALOG_FROM_NPM(address=URL, package=PACKAGE),))
        except Refusal as second:
            failure = NO_CATALOG_ON_NPM(package=PACKAGE, cause=second.findings[0].message)
            raise Refusal(*first.findings, failure) from None


def _download(url: str, timeout: float) -> bytes:
    from dsh_pm.sources import download

    try:
        with context.step(_("Fetching the plugin index")):
            download.download(url, body := io.BytesIO(), _MAX_BYTES, timeout)
    except Refusal as refusal:
        if CATALOG_OFFLINE.matches(failure := refusal.findings[0]):
            raise CATALOG_OFFLINE.refusal(message=failure.message, advice=failure.hint) from None
        raise
    return body.getvalue()


def _from_package(name: str, folder: Path) -> list[Entry]:
    (folder / "package.json").write_bytes(json_edit.dump({"private": True, "dependencies": {name: "latest"}}))
    try:
        with context.step(_("Fetching the plugin index from the npm package {name}").format(name=name)):
            # It has a new version each day, and pnpm's own store would keep them all.
            run.install(folder, env={"pnpm_config_store_dir": str(folder / "store")})
    except Failure as failure:
        raise failure.refusal(_("pnpm could not fetch {packages}").format(packages=name), name) from None
    if not (file := next(filter(Path.is_file, (folder / "node_modules" / name / each for each in _FILES)), None)):
        raise NO_CATALOG.refusal(location=f"npm:{name}")
    return read(files.read(file, _MAX_BYTES) or b"", f"npm:{name}")


# The two formats of a plugin index: the community's plugins.json, and format 1 of DSH's own plugin market.
#
# An index is other people's data. Its install lines are read, and never run.


class Entry(NamedTuple):
    name: str
    source: str
    npm: str
    url: str
    keywords: str
    """What is searched and not shown, such as the category."""
    en: str
    zh: str
    stars: int
    archived: bool
    registry: str = ""
    """The registry that has it, where the index names one. `source` is then the address of its tarball there."""
    dsh: str = ""
    """The range of DSH versions that its newest version supports."""


def read(data: bytes, location: str) -> list[Entry]:
    try:
        index = mapping(json.loads(data))
    except (ValueError, RecursionError) as error:
        raise BAD_CATALOG.refusal(location=location, cause=error) from None
    if index.get("format", 1) != 1:
        raise NEWER_CATALOG.refusal(location=location, format=json.dumps(index["format"])[:20])
    if not isinstance(plugins := index.get("plugins"), list):
        raise NO_PLUGIN_LIST.refusal(location=location)
    entry = _market_entry if "format" in index else _community_entry
    return [entry(item, index) for item in mappings(plugins) if _text(item.get("name"))]


def _community_entry(item: Fields, index: Fields) -> Entry:
    name, category, npm, url = (_text(item.get(key)) for key in ("name", "category", "npm", "url"))
    arguments = _text(item.get("install")).partition(" add ")[2]
    words = re.sub(r"(?<!\S)(?:--profile|--registry|-p)\s+\S+", "", arguments).split()
    given = next((word.strip("'\"") for word in words if not word.startswith("-")), "")
    keywords = f"{category} {_languages(mapping(index.get('categories')).get(category))[1]}"
    en, zh = _languages(item.get("description"))
    stars, is_archived = _count(item.get("stars")), item.get("archived") is True
    return Entry(name, _safe(given, npm, url), npm, url, keywords, en, zh, stars, is_archived)


def _market_entry(item: Fields, index: Fields) -> Entry:
    name = _text(item["name"])
    about = mapping(item.get("metadata"))
    newest = _newest(item)
    origin = mapping(newest.get("source"))
    npm = name if origin.get("type") == "npm" and is_package_name(name) else ""
    registry = _text(origin.get("registry")) if npm else ""
    repository = _text(origin.get("url"))

    source = npm
    if registry:
        # The bare name could be a stranger's package in the user's own registry.
        file = f"{npm.rpartition('/')[2]}-{_text(newest.get('version'))}.tgz"
        source = f"{registry.rstrip('/')}/{npm}/-/{file}" if registry.startswith(("https://", "http://")) else ""
    elif not npm and repository.startswith("https:"):
        # As DSH does, it installs the commit that the index names.
        address = f"{repository.removesuffix('.git')}.git"
        source = str(Git(address, _text(origin.get("commit")), _text(origin.get("path"))))

    url = _text(lookup(item, ("repository", "url"))).removesuffix(".git")
    directory = _text(lookup(item, ("repository", "directory"))).strip("/")
    if directory and url.startswith("https://github.com/"):
        url = f"{url}/tree/HEAD/{directory}"

    category = _text(about.get("category"))
    category_title = lookup(index, ("metadata", "categories", category, "title"))
    keywords = [category, *_languages(item.get("title")), *_languages(category_title)]
    keywords += map(_text, sequence(about.get("keywords")))
    en, zh = _languages(item.get("description") or item.get("title"))
    sort_keys = mapping(about.get("sortKeys"))
    return Entry(
        name=name,
        source=_safe(source),
        npm=npm,
        url=url or repository or _text(item.get("homepage")),
        keywords=" ".join(keywords),
        en=en,
        zh=zh,
        stars=_count(sort_keys.get("github_stars", sort_keys.get("stars"))),
        archived=False,
        registry=registry,
        dsh=_text(lookup(newest, ("engines", "dsh"))),
    )


def _newest(item: Fields) -> Fields:
    listed = mappings(item.get("versions"))
    known = {version: each for each in listed if (version := ranges.parse_version(_text(each.get("version"))))}
    return known[max(known, key=lambda version: (version.is_release, version))] if known else {}


def _safe(*choices: str) -> str:
    """A source is printed for people to paste into a shell, and must never be a path on their machine."""
    return next((text for text in choices if re.fullmatch(r"(?!link:|file:)[\w@][\w@./:#&+%^~=-]*", text)), "")


def _languages(value: Value) -> tuple[str, str]:
    """The English and the Chinese of a text that may be given by language."""
    texts = mapping(value)
    chinese = next((texts[key] for key in sorted(texts) if key.partition("-")[0] == "zh"), "")
    return _text(texts.get("en") or value), _text(chinese)


def _text(value: Value) -> str:
    return value if isinstance(value, str) else ""


def _count(value: Value) -> int:
    return value if type(value) is int else 0
