"""The user's links inside a DSH home, such as into a dotfiles folder. Nothing is ever deleted through one."""

from __future__ import annotations

import os
from pathlib import Path

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.profile.layout import Layout
from dsh_pm.system import filesystem


def protecting(layout: Layout, path: Path) -> Path | None:
    """The link that keeps a file from being deleted. The home, the profile and the records may themselves be links."""
    root = next(root for root in (layout.folder, layout.records, layout.home) if root in path.parents)
    return filesystem.first_link(path, root)


def kept(link: Path) -> Finding:
    if filesystem.is_broken_link(link):
        return codes.BROKEN_LINK(link=link, target=os.readlink(link), subject=link.name, at=Place(link))
    return codes.LINK_KEPT(link=link, subject=link.name, at=Place(link))


def broken(layout: Layout, path: Path) -> Finding | None:
    """Says so if the way to a file leads through a link to nothing."""
    steps = [path, *path.parents]
    return next(map(kept, filter(filesystem.is_broken_link, steps[: steps.index(layout.home)])), None)


def linked_scope(node_modules: Path, name: str) -> Path | None:
    """The `@scope` folder of a package, if it is a link."""
    return filesystem.first_link((node_modules / name).parent, node_modules)
