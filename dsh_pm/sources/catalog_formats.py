"""The two formats of a plugin index: the community's plugins.json, and format 1 of DSH's own plugin market.

An index is other people's data. Its install lines are read, and never run.
"""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from dsh_pm.diagnostics import sources as codes
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Fields, Value, lookup, mapping, mappings, sequence
from dsh_pm.profile.manifest import is_package_name
from dsh_pm.sources.spec import Git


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
        raise codes.BAD_CATALOG.refusal(location=location, cause=error) from None
    if index.get("format", 1) != 1:
        raise codes.NEWER_CATALOG.refusal(location=location, format=json.dumps(index["format"])[:20])
    if not isinstance(plugins := index.get("plugins"), list):
        raise codes.NO_PLUGIN_LIST.refusal(location=location)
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
