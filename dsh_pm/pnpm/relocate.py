"""Making pnpm's files work in another folder. They name archives and linked folders by relative paths."""

from __future__ import annotations

import os
import re
from pathlib import Path


def relocate(data: bytes, old: Path, new: Path) -> bytes:
    """Paths that lead out of `old` lead to the same place from `new`."""

    def moved(found: re.Match[bytes]) -> bytes:
        target = Path(os.path.normpath(old.resolve() / os.fsdecode(found[2])))
        path = Path(os.path.relpath(target, new.resolve())) if target.drive == new.resolve().drive else target
        return found[1] + os.fsencode(path.as_posix())

    # A path with a space in it is moved by its first part.
    return re.sub(rb"""\b(file:|link:)(\.\./[^\s"',:(){}\\]*[^\s"',:(){}\\/])""", moved, data)
