"""All declarations together, for `explain`, the manual and the translations."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from dsh_pm import diagnostics
from dsh_pm.diagnostics.declaration import Diagnostic


@cache
def declarations() -> tuple[Diagnostic, ...]:
    """Every wording of every code."""
    names = (f"{diagnostics.__name__}.{module.name}" for module in pkgutil.iter_modules(diagnostics.__path__))
    values = (value for name in names for value in vars(importlib.import_module(name)).values())
    return tuple(dict.fromkeys(value for value in values if isinstance(value, Diagnostic)))


def codes() -> dict[str, Diagnostic]:
    """Each code in its main wording, in alphabetical order."""
    return {each.code: each for each in sorted(declarations(), key=lambda each: each.code) if not each.is_variant}
