"""ruamel.yaml's two parsers. They load slowly, so this module is imported lazily."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import Event

__all__ = ["YAMLError", "from_c", "from_python"]


def from_c(text: str) -> Iterator[Event]:
    """Much faster, but it raises ImportError on Windows ARM64, which has no build of it."""
    return iter(importlib.import_module("_ruamel_yaml").CParser(text).get_event, None)


def from_python(text: str) -> Iterator[Event]:
    events: Iterator[Event] = YAML(typ="safe", pure=True).parse(text)
    return events
