"""Asking an installed host for its in-box rows, with their config."""

from __future__ import annotations

import re

from dsh_pm.diagnostics import host as codes
from dsh_pm.formats import yaml_document
from dsh_pm.formats.values import Value, from_json, mapping, same, to_json
from dsh_pm.host import scratch_home
from dsh_pm.language import _
from dsh_pm.system import cache, context

Command = tuple[str, ...]

_NOT_IN_BOX = re.compile("cannot resolve profile bundle|declares no dsh.bundle")


def layer(command: Command, identity: str, beneath: tuple[str, ...], bundle: str) -> list[Value] | None:
    """The patch items that an in-box bundle adds to those beneath it; None if the host does not ship it."""

    def rows(bundles: tuple[str, ...]) -> list[Value] | None:
        found: list[Value] | None = from_json(
            cache.remembered("host", f"rows {identity} {bundles}", lambda: to_json(_rows(command, bundles)))
        )
        return found

    def ask() -> Value:
        after = rows((*beneath, bundle))
        return None if after is None else to_json(_difference(rows(beneath) or [], after))

    items: list[Value] | None = from_json(cache.remembered("host", f"layer {identity} {beneath} {bundle}", ask))
    return items


def _rows(command: Command, bundles: tuple[str, ...]) -> list[Value] | None:
    if not bundles:
        return []
    step = context.listener().step(_("Reading DSH's own rows of {bundle} (once)").format(bundle=bundles[-1]))
    with step, scratch_home.scratch_home(command) as home:
        home.profile("probe", bundles)
        status, output, errors = home.run("--profile", "probe", "--dump-default-config")
    if _NOT_IN_BOX.search(errors):
        return None
    if status:
        raise codes.HOST_FAILED.refusal(program=command[-1], cause=scratch_home.cause_in(errors))
    rows = yaml_document.Document(output).value
    return rows if isinstance(rows, list) else []


def _difference(before: list[Value], after: list[Value]) -> list[Value]:
    overrides = []
    for old, new in zip(before, after, strict=False):
        if changed := {key: value for key, value in new.items() if not same(mapping(old).get(key), value)}:
            overrides.append({"id": new.get("id"), **changed})
    return [*overrides, {"insert": after[len(before) :]}]
