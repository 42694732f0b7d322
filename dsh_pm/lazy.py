"""The one place where loading is put off. Start-up is most of a quick command, so code loads when it is first used.

`from dsh_pm.package import module` is lazy, and `from dsh_pm.package.module import Name` is not.
A slow outside module is lazy through `from dsh_pm.lazy import psutil`.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

__all__ = [
    "datetime",
    "difflib",
    "futures",
    "gettext",
    "hashlib",
    "locale",
    "opencc",
    "psutil",
    "shutil",
    "subprocess",
    "traceback",
]


_load = cache(importlib.import_module)


class _Module:
    """Unlike importlib's LazyLoader before Python 3.12.3, it is safe to use from several threads."""

    def __init__(self, name: str) -> None:
        object.__setattr__(self, "name", name)

    def __getattribute__(self, attribute: str) -> object:
        return getattr(_load(object.__getattribute__(self, "name")), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        setattr(_load(object.__getattribute__(self, "name")), attribute, value)


def submodules(package: str) -> Callable[[str], object]:
    """A package's `__getattr__`, which Python asks for a submodule that is not loaded yet."""
    folder = sys.modules[package].__path__[0]
    entries = os.listdir(folder)

    @cache
    def get(name: str) -> object:
        if not (f"{name}.py" in entries or os.path.isfile(os.path.join(folder, name, "__init__.py"))):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return _Module(f"{package}.{name}")

    return get


def load(*modules: object) -> None:
    """Load them now, while there is time to spare."""
    for module in modules:
        vars(module)


def package(name: str) -> None:
    """Call it in `__init__.py`. A `__getattr__` written there would hide mistyped imports from mypy."""
    vars(sys.modules[name])["__getattr__"] = submodules(name)


if TYPE_CHECKING:
    import datetime
    import difflib
    import gettext
    import hashlib
    import locale
    import shutil
    import subprocess
    import traceback
    from concurrent import futures

    import opencc
    import psutil
else:
    globals().update({name: _Module(name) for name in __all__}, futures=_Module("concurrent.futures"))
