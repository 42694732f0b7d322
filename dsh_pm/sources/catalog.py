"""The community plugin index, fetched from its site or as an npm package, and cached."""

from __future__ import annotations

import io
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import sources as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.formats import file_urls, json_edit
from dsh_pm.language import _
from dsh_pm.pnpm import failure as failures
from dsh_pm.pnpm import run
from dsh_pm.profile import files
from dsh_pm.profile.manifest import is_package_name
from dsh_pm.sources import address, catalog_formats, download
from dsh_pm.sources.catalog_formats import Entry
from dsh_pm.system import cache, context, progress

URL = "https://awesome-dsh-plugin.com/plugins.json"
PACKAGE = "dsh-plugin-catalog"
"""The same index on npm, which a registry mirror serves where the site cannot be reached."""
_FILES = ("plugins.json", "index.json")
"""In a package. The first has more fields."""
_FRESH_S = 24 * 3600
_MAX_BYTES = 256 << 20

Project = Callable[[], Path]
"""Makes a scratch folder in which pnpm has the user's registry and login."""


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
        return Catalog(known, (codes.STALE_CATALOG(days=age / 86400, cause=failure.message, advice=failure.hint),))
    cache.save("catalog", location, fresh.entries)
    return fresh


def _from_file(location: str) -> Catalog:
    path = file_urls.to_path(location) if location.startswith("file:///") else location.removeprefix("file://")
    file = Path(context.expand_user(path))
    if not file.is_file():
        raise codes.NO_CATALOG.refusal(location=file)
    key = cache.identity([str(file)])
    rows = cache.remembered("catalog", key, lambda: catalog_formats.read(files.read(file, _MAX_BYTES) or b"", location))
    return Catalog([Entry(*row) for row in rows])


def _fetch(location: str, timeout: float, project: Project | None) -> Catalog:
    if location.startswith("npm:"):
        if not (project and is_package_name(name := location.removeprefix("npm:"))):
            raise (codes.NO_CATALOG if project else codes.CATALOG_NOT_FETCHED).refusal(location=location)
        return Catalog(_from_package(name, project()))
    try:
        return Catalog(catalog_formats.read(_download(location, timeout), address.masked(location)))
    except Refusal as first:
        # An index that the user chose has no other in its place.
        if location != URL or not project:
            raise
        try:
            return Catalog(_from_package(PACKAGE, project()), (codes.CATALOG_FROM_NPM(address=URL, package=PACKAGE),))
        except Refusal as second:
            failure = codes.NO_CATALOG_ON_NPM(package=PACKAGE, cause=second.findings[0].message)
            raise Refusal(*first.findings, failure) from None


def _download(url: str, timeout: float) -> bytes:
    try:
        with progress.step(_("Fetching the plugin index")):
            download.download(url, body := io.BytesIO(), _MAX_BYTES, timeout)
    except Refusal as refusal:
        if codes.CATALOG_OFFLINE.matches(failure := refusal.findings[0]):
            raise codes.CATALOG_OFFLINE.refusal(message=failure.message, advice=failure.hint) from None
        raise
    return body.getvalue()


def _from_package(name: str, folder: Path) -> list[Entry]:
    (folder / "package.json").write_bytes(json_edit.dump({"private": True, "dependencies": {name: "latest"}}))
    try:
        with progress.step(_("Fetching the plugin index from the npm package {name}").format(name=name)):
            # It has a new version each day, and pnpm's own store would keep them all.
            run.install(folder, env={"pnpm_config_store_dir": str(folder / "store")})
    except failures.Failure as failure:
        raise failure.refusal(_("pnpm could not fetch {packages}").format(packages=name), name) from None
    if not (file := next(filter(Path.is_file, (folder / "node_modules" / name / each for each in _FILES)), None)):
        raise codes.NO_CATALOG.refusal(location=f"npm:{name}")
    return catalog_formats.read(files.read(file, _MAX_BYTES) or b"", f"npm:{name}")
