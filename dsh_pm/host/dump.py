"""Asking an installed host for its version and its in-box rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache as memoised

from dsh_pm import cache, progress
from dsh_pm.findings import Refusal, refuse
from dsh_pm.text import json_edit, ranges
from dsh_pm.text.values import Value, from_json, mapping, same, to_json
from dsh_pm.text.yaml_document import Document

Command = tuple[str, ...]

_NOT_IN_BOX = re.compile("cannot resolve profile bundle|declares no dsh.bundle")


def version(command: Command) -> str:
    def ask() -> str:
        status, output, errors = _run(command, ["--version"], ())
        if status or not ranges.parse_version(output):
            raise _failure(command, errors or output)
        return output.strip()

    return cache.remembered("host", f"version {cache.identity(command)}", ask)


def layer(command: Command, beneath: tuple[str, ...], bundle: str) -> list[Value] | None:
    """The patch items that an in-box bundle adds to those beneath it; None if the host does not ship it."""

    def ask() -> Value:
        rows = _rows(command, (*beneath, bundle))
        return None if rows is None else to_json(_difference(_rows(command, beneath) or [], rows))

    key = f"layer {cache.identity(command)} {beneath} {bundle}"
    items: list[Value] | None = from_json(cache.remembered("host", key, ask))
    return items


@memoised
def _rows(command: Command, bundles: tuple[str, ...]) -> list[Value] | None:
    if not bundles:
        return []
    with progress.step(f"Reading DSH's own rows of {bundles[-1]} (once)"):
        status, output, errors = _run(command, ["--profile", "probe", "--dump-default-config"], bundles)
    if _NOT_IN_BOX.search(errors):
        return None
    if status:
        raise _failure(command, errors)
    rows = Document(output).value
    return rows if isinstance(rows, list) else []


def _difference(before: list[Value], after: list[Value]) -> list[Value]:
    overrides = []
    for old, new in zip(before, after, strict=False):
        if changed := {key: value for key, value in new.items() if not same(mapping(old).get(key), value)}:
            overrides.append({"id": new.get("id"), **changed})
    return [*overrides, {"insert": after[len(before) :]}]


def _run(command: Command, arguments: list[str], bundles: Sequence[str]) -> tuple[int, str, str]:
    from dsh_pm import process

    # Even a dump writes to its home, so it never gets the user's.
    home = cache.scratch("dump")
    try:
        folder = home / "profiles" / "probe"
        folder.mkdir(parents=True)
        (folder / "package.json").write_bytes(json_edit.dump({"dsh": {"profile": {"bundles": bundles}}}))
        env = {"DSH_HOME": str(home), "DSH_TELEMETRY_DISABLED": "1"}
        return process.run([*command, *arguments], home, env, timeout=120)
    except OSError as error:
        raise _failure(command, str(error)) from None
    finally:
        cache.discard(home)


def _failure(command: Command, output: str) -> Refusal:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    cause = next((line for line in lines if re.match(r"\w*Error\b", line)), lines[0] if lines else "no output")
    return refuse(
        "host-failed",
        f"{command[-1]} does not run as DSH: {cause[:300]}",
        "Name a working DSH with --dsh PATH, or judge against a version with --dsh-version V.",
    )
