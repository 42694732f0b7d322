"""Browser parts that stop DSH, or its page, from starting."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.analysis import browser, row_code
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.rules import imports

_PAGE_LOADER = "@deepseek-ai/dsh-client-modules"


def of_rows(profile: Profile, rows: list[Row], is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
    """Only a row that names a package as a whole brings its browser part, and only in a profile with a page."""
    loaded: dict[str, Package | None] = {str(row.module): None for row in rows if row.is_on is not False}
    if _PAGE_LOADER not in loaded or not (added := imports.plugin_rows(rows)):
        return
    code = row_code.of_profile(profile)
    declaring: dict[Package, Row] = {}
    for row in added:
        package = code.of(row).package
        if package and row.module == package.name and browser.is_declared(package):
            loaded[package.name] = package
            declaring.setdefault(package, row)
    for package, row in declaring.items():
        for finding in browser.Page(profile, code.linker, loaded, is_alone).findings(package):
            yield row, imports.about(profile, row, finding)


def browser_parts(profile: Profile) -> Iterator[Finding]:
    return (finding for _, finding in of_rows(profile, profile.tree.rows))


RULES = (browser_parts,)
