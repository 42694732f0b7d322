"""Choosing the language of the command line."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from dsh_pm.lazy import gettext, locale

DOMAIN = "dshpm"
FOLDER = Path(__file__).parent.parent / "locale"
_VARIABLES = ("DSHPM_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")


def translator(env: Mapping[str, str], encoding: str) -> Callable[[str], str]:
    """Windows has none of the variables, and calls the language `Chinese (Simplified)_China`.

    Output in an encoding without Chinese characters stays English, which is easier to read than escapes.
    """
    chosen = next(filter(None, map(env.get, _VARIABLES)), None)
    name = chosen or (locale.setlocale(locale.LC_CTYPE) if os.name == "nt" else "")
    if not (name.lower().startswith(("zh", "chinese")) and "中".encode(encoding, "ignore")):
        return str
    translation = gettext.translation(DOMAIN, FOLDER, ["zh"])
    return lambda text: text and translation.gettext(text)
