"""What one source file shows to the module loader. It follows from the file's content alone, so it can be cached."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

NAMESPACE = "*"
"""In place of an imported name: the whole module."""

REMOTES = "remote."
"""How a service's name starts if a browser part mounts it. In a list of services, it stands for any such name."""

Stored = Sequence[Any]
"""A named tuple as JSON gives it back."""


class Import(NamedTuple):
    """A static import, or a `require()` or an `await import()` that always runs at load."""

    specifier: str
    line: int
    is_require: bool = False
    names: tuple[tuple[str, int], ...] = ()
    """Each name that is imported or re-exported, with its line."""
    has_attributes: bool = False


class Kind(StrEnum):
    PLUGIN = "plugin"
    """A function, a class, or an object with `apply`."""
    DATA = "data"
    TEXT = "text"
    NULL = "null"
    IMPORTED = "imported"


class Shape(NamedTuple):
    """What is certain about an exported value."""

    kind: Kind
    line: int
    names: tuple[str, ...] = ()
    """Of a plugin, the services that it always provides; of data, its strings or keys; else a specifier and a name."""
    imported: tuple[tuple[str, str], ...] = ()
    """The plugins that a plugin always starts, or the items of a list, that are imported: a specifier and a name."""
    inject: Shape | None = None
    config: Shape | None = None


class Doubt(NamedTuple):
    """A place that seems to be a syntax error."""

    line: int
    is_certain: bool
    """No gap in the grammar can explain it."""


class Surface(NamedTuple):
    imports: tuple[Import, ...]
    lazy_imports: tuple[str, ...]
    """What it may load later, or only sometimes."""
    exports: dict[str, Shape | None]
    reexports: dict[str, tuple[str, str]]
    """The other exported names, each with its specifier and its name there."""
    stars: tuple[str, ...]
    commonjs_names: tuple[str, ...] | None
    """The names that Node would find in it as CommonJS. None if they depend on other files."""
    commonjs_value: Shape | None
    module_syntax: int | None
    """The first line that only an ES module can have."""
    commonjs_global: tuple[int, str] | None
    """The first line that uses `module`, `require` or their kind at load without declaring it, and that name."""
    sets_globals: bool
    """It may define those names for other files."""
    services: tuple[str | None, ...]
    """Each service that it may provide. None stands for a name that it computes."""
    page_ids: tuple[tuple[str | None, int], ...]
    """The ids that it registers with the page's module loader."""
    page_requires: tuple[tuple[str, int], ...]
    page_awaits: tuple[tuple[str | None, int], ...]
    """The services in the `inject` of its browser part. None stands for names that could not be read."""
    ctx_root: int | None
    """The line where it seems to read `ctx.root`."""
    doubt: Doubt | None
    unread: int | None
    """The first line of a part that could not be read. The lists above may then lack entries."""

    @classmethod
    def from_json(cls, fields: Stored) -> Surface:
        """Pairs stay lists, which serve as well and cost no time."""
        raw = cls(*fields)
        return raw._replace(
            imports=tuple(map(Import._make, raw.imports)),
            exports={name: shape and _shape(shape) for name, shape in raw.exports.items()},
            commonjs_value=_shape(raw.commonjs_value),
            doubt=raw.doubt and Doubt(*raw.doubt),
        )


def _shape(fields: Stored | None) -> Shape | None:
    if not fields:
        return None
    kind, line, names, imported, inject, config = fields
    return Shape(Kind(kind), line, tuple(names), imported, _shape(inject), _shape(config))


EMPTY = Surface((), (), {}, {}, (), (), None, None, None, False, (), (), (), (), None, None, None)
UNREAD = EMPTY._replace(commonjs_names=None, services=(None,), unread=1)
