"""What dshpm says of itself: the meaning of its codes, and its cache."""

from __future__ import annotations

import importlib
import pkgutil
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from dsh_pm.diagnostics import finding, general
from dsh_pm.diagnostics.finding import Diagnostic
from dsh_pm.operations.session import Session
from dsh_pm.system import cache as system_cache
from dsh_pm.system import filesystem

UNKNOWN_CODE = general.NOT_FOUND.variant(
    "there is no code '{code}'", "{suggestion}A code is the word in brackets, as in error[duplicate-id]."
)


def find_code(text: str) -> Diagnostic:
    """Find the declaration of a code. It may be given as it is printed, such as error[duplicate-id]."""
    code = re.sub(r"^\w*\[|\]:?$", "", text.strip().lower())
    known = codes()
    if code not in known:
        raise UNKNOWN_CODE.refusal(code=text, suggestion=finding.suggest(code, known))
    return known[code]


def clean(session: Session) -> list[Path]:
    """Return what was removed, or in a dry run would be."""
    folder = system_cache.folder()
    paths = system_cache.removable()
    if session.options.dry_run:
        return paths
    session.clear_up_tries()
    for path in paths:
        filesystem.delete(path)
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()
    return paths


@cache
def declarations() -> tuple[Diagnostic, ...]:
    """Return every wording of every code. Most are declared in the module that uses them."""
    declared: dict[Diagnostic, None] = {}
    for module in pkgutil.walk_packages([str(Path(__file__).parent.parent)], "dsh_pm."):
        if module.name.startswith(("dsh_pm.cli", "dsh_pm.__main__")):
            continue
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, Diagnostic):
                declared[value] = None
    return tuple(declared)


def codes() -> dict[str, Diagnostic]:
    """Return each code in its main wording, in alphabetical order."""
    main = {diagnostic.code: diagnostic for diagnostic in declarations() if not diagnostic.is_variant}
    return dict(sorted(main.items()))
