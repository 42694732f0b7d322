"""Asking an installed host for its in-box rows, with their config."""

from __future__ import annotations

import re
from collections.abc import Callable

from dsh_pm.diagnostics import host as codes
from dsh_pm.formats import yaml_document
from dsh_pm.formats.values import Fields, from_json, mappings, same, to_json
from dsh_pm.host import scratch_home
from dsh_pm.host.identity import Command
from dsh_pm.language import _
from dsh_pm.system import cache, progress

_NOT_IN_BOX = re.compile("cannot resolve profile bundle|declares no dsh.bundle")


def layer(command: Command, identity: str, beneath: tuple[str, ...], bundle: str) -> list[Fields] | None:
    """The patch items that an in-box bundle adds to those beneath it; None if the host does not ship it."""

    def remembered(key: str, compute: Callable[[], list[Fields] | None]) -> list[Fields] | None:
        found = cache.remembered("host", key, lambda: to_json(compute()))
        return None if found is None else mappings(from_json(found))

    def rows(bundles: tuple[str, ...]) -> list[Fields] | None:
        return remembered(f"rows {identity} {bundles}", lambda: _rows(command, bundles))

    def ask() -> list[Fields] | None:
        after = rows((*beneath, bundle))
        return None if after is None else _difference(rows(beneath) or [], after)

    return remembered(f"layer {identity} {beneath} {bundle}", ask)


def _rows(command: Command, bundles: tuple[str, ...]) -> list[Fields] | None:
    if not bundles:
        return []
    step = progress.step(_("Reading DSH's own rows of {bundle} (once)").format(bundle=bundles[-1]))
    with step, scratch_home.scratch_home(command) as home:
        home.profile("probe", bundles)
        status, output, errors = home.run("--profile", "probe", "--dump-default-config")
    if _NOT_IN_BOX.search(errors):
        return None
    if status:
        raise codes.HOST_FAILED.refusal(program=command[-1], cause=scratch_home.cause_in(errors))
    return mappings(yaml_document.Document(output).value)


def _difference(before: list[Fields], after: list[Fields]) -> list[Fields]:
    overrides = []
    for old, new in zip(before, after, strict=False):
        if changed := {key: value for key, value in new.items() if not same(old.get(key), value)}:
            overrides.append({"id": new.get("id"), **changed})
    return [*overrides, {"insert": after[len(before) :]}]
