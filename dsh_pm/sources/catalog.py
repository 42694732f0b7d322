"""The plugin index: fetched from its site or as an npm package, read in either format, and cached.

The formats are the community's plugins.json, and format 1 of DSH's own plugin market.
An index is other people's data. Its install lines are read, and never run.
"""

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
        matches = [entry for entry in self.entries if wanted & {entry.name.casefold(), entry.npm.casefold()}]
        return sorted(matches, key=lambda entry: -entry.stars)


def load(timeout: float = 15, project: Project | None = None) -> Catalog:
    """Return the index. A copy that is a day old is fetched again; if that fails, it serves with a note of its age.

    Without `project` no npm package is fetched, but the copy of one serves.
    """
    location = context.env().get("DSHPM_CATALOG") or URL
    if not re.match("https?://|npm:", location):
        return _from_file(location)
    known = None
    age = 0.0
    with suppress(OSError, ValueError, KeyError):
        age = time.time() - cache.entry("catalog", location).stat().st_mtime
        known = [Entry(*row) for row in cache.load("catalog", location)]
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
        name = location.removeprefix("npm:")
        if not project:
            raise CATALOG_NOT_FETCHED.refusal(location=location)
        if not is_package_name(name):
            raise NO_CATALOG.refusal(location=location)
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

    body = io.BytesIO()
    try:
        with context.step(_("Fetching the plugin index")):
            download.download(url, body, _MAX_BYTES, timeout)
    except Refusal as refusal:
        failure = refusal.findings[0]
        if CATALOG_OFFLINE.matches(failure):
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
    for file_name in _FILES:
        file = folder / "node_modules" / name / file_name
        if file.is_file():
            return read(files.read(file, _MAX_BYTES) or b"", f"npm:{name}")
    raise NO_CATALOG.refusal(location=f"npm:{name}")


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
    page: str = ""
    """Its page on the index's site, if it has one."""
    category: str = ""
    category_en: str = ""
    category_zh: str = ""


def read(data: bytes, location: str) -> list[Entry]:
    try:
        index = mapping(json.loads(data))
    except (ValueError, RecursionError) as error:
        raise BAD_CATALOG.refusal(location=location, cause=error) from None
    if index.get("format", 1) != 1:
        raise NEWER_CATALOG.refusal(location=location, format=json.dumps(index["format"])[:20])
    plugins = index.get("plugins")
    if not isinstance(plugins, list):
        raise NO_PLUGIN_LIST.refusal(location=location)
    entry = _market_entry if "format" in index else _community_entry
    return [entry(item, index) for item in mappings(plugins) if _text(item.get("name"))]


def _community_entry(item: Fields, index: Fields) -> Entry:
    npm = _text(item.get("npm"))
    url = _text(item.get("url"))
    category = _text(item.get("category"))
    category_en, category_zh = _languages(mapping(index.get("categories")).get(category))
    en, zh = _languages(item.get("description"))
    return Entry(
        name=_text(item["name"]),
        source=_safe(_source_in(_text(item.get("install"))), npm, url),
        npm=npm,
        url=url,
        keywords=f"{category} {category_zh}",
        en=en,
        zh=zh,
        stars=_count(item.get("stars")),
        archived=item.get("archived") is True,
        page=_text(item.get("page")),
        category=category,
        category_en=category_en,
        category_zh=category_zh,
    )


def _source_in(install_line: str) -> str:
    arguments = install_line.partition(" add ")[2]
    for word in re.sub(r"(?<!\S)(?:--profile|--registry|-p)\s+\S+", "", arguments).split():
        if not word.startswith("-"):
            return word.strip("'\"")
    return ""


def _market_entry(item: Fields, index: Fields) -> Entry:
    name = _text(item["name"])
    about = mapping(item.get("metadata"))
    newest = _newest(item)
    origin = mapping(newest.get("source"))
    repository = _text(origin.get("url"))
    npm = registry = source = ""
    if origin.get("type") == "npm" and is_package_name(name):
        npm = name
        registry = _text(origin.get("registry"))

    if npm and not registry:
        source = npm
    elif registry.startswith(("https://", "http://")):
        # The bare name could be a stranger's package in the user's own registry.
        file = f"{npm.rpartition('/')[2]}-{_text(newest.get('version'))}.tgz"
        source = f"{registry.rstrip('/')}/{npm}/-/{file}"
    elif not npm and repository.startswith("https:"):
        # As DSH does, it installs the commit that the index names.
        address = f"{repository.removesuffix('.git')}.git"
        source = str(Git(address, _text(origin.get("commit")), _text(origin.get("path"))))

    url = _text(lookup(item, ("repository", "url"))).removesuffix(".git")
    directory = _text(lookup(item, ("repository", "directory"))).strip("/")
    if directory and url.startswith("https://github.com/"):
        url = f"{url}/tree/HEAD/{directory}"

    category = _text(about.get("category"))
    category_en, category_zh = _languages(lookup(index, ("metadata", "categories", category, "title")))
    keywords = [category, *_languages(item.get("title")), category_en, category_zh]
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
        category=category,
        category_en=category_en,
        category_zh=category_zh,
    )


def _newest(item: Fields) -> Fields:
    releases = {}
    for release in mappings(item.get("versions")):
        version = ranges.parse_version(_text(release.get("version")))
        if version:
            releases[version] = release
    if not releases:
        return {}
    return releases[max(releases, key=lambda version: (version.is_release, version))]


def _safe(*sources: str) -> str:
    """Return the first source that people can safely paste into a shell, and that is no path on their machine."""
    for source in sources:
        if re.fullmatch(r"(?!link:|file:)[\w@][\w@./:#&+%^~=-]*", source):
            return source
    return ""


def _languages(value: Value) -> tuple[str, str]:
    """Return the English and the Chinese of a text that may be given by language."""
    texts = mapping(value)
    english = _text(texts.get("en") or value)
    for language in sorted(texts):
        if language.partition("-")[0] == "zh":
            return english, _text(texts[language])
    return english, ""


def _text(value: Value) -> str:
    return value if isinstance(value, str) else ""


def _count(value: Value) -> int:
    return value if type(value) is int else 0
