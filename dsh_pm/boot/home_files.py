"""The files of DSH's home that decide a start and can hold secrets: settings, credentials and `.env`.

A trial gets the shape of the credentials and none of their values. With the real ones a plugin could call the model,
or renew a login in the copy and so void the user's own.
"""

from __future__ import annotations

import json
import re
from pathlib import Path

from dsh_pm.config import known_secrets
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, TextError, Value, assigned, leaves, lookup
from dsh_pm.formats.yaml_document import Document
from dsh_pm.profile.layout import CREDENTIALS, ENV, SETTINGS, Layout
from dsh_pm.profile.model import Profile

STAND_IN = "dshpm-stand-in"
_SHAPE_KEYS = ("version", "kind")
_LOGIN_RECORD = ("records", "client-connection/browser-session")
"""DSH makes this record for itself, and dies on a stand-in for it."""
_ASSIGNMENT = rb"""(?m)^([ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*)("[^"]+"|'[^']+'|[^\s#"'][^\r\n]*)"""


def for_trial(path: Path, data: bytes, copy: Layout) -> bytes:
    if path.name == CREDENTIALS:
        return _credentials(data)
    if path.name == ENV:
        data = re.sub(_ASSIGNMENT, _variable, data)
    return with_paths_moved(data, path.parent, copy)


def with_paths_moved(data: bytes, home: Path, copy: Layout) -> bytes:
    """A path into the real home leads into the copy."""
    return re.sub(re.escape(bytes(home)) + rb"(?![\w.-])", lambda _: copy.home.as_posix().encode(), data)


def stand_in_names(profile: Profile) -> list[str]:
    """The credentials and variables whose values a trial does not get."""
    home = profile.layout.home
    names = [name for name, _value in known_secrets.env_file(home) if secrets.is_secret_key(name)]
    for path, value in leaves(profile.yaml(home / CREDENTIALS).value):
        if isinstance(value, str) and path and path[:2] != _LOGIN_RECORD:
            names.append(str(path[1] if path[0] == "records" and path[1:] else path[-1]))
    return names


def masked(text: str, profile: Profile) -> str:
    """Without the secrets of any config, or any value of the home's private files, which an error may quote."""
    home = profile.layout.home
    known_secrets.learn_config(profile)
    text = secrets.hide(text, [layer.items for layer in profile.user_layers])
    credentials = profile.yaml(home / CREDENTIALS)
    if credentials.error:
        # The values of a file that does not parse are not among the known secrets.
        content = (credentials.data or b"").decode(errors="replace")
        text = secrets.hide_all(text, re.findall(r""": +['"]?([^\s'"]+)""", content))

    values = {value for _, value in leaves(profile.yaml(home / SETTINGS).value) if type(value) is str}
    for value in sorted(values, key=len, reverse=True):
        if len(value) > 3:
            text = re.sub(rf"(?<![\w@/.-]){re.escape(value)}(?![\w/\\-])", secrets.MASK, text)
    return text


def _variable(found: re.Match[bytes]) -> bytes:
    is_secret = secrets.is_secret_key(found[2].decode())
    return found[1] + STAND_IN.encode() if is_secret else found[0]


def _credentials(data: bytes) -> bytes:
    try:
        value = Document.from_bytes(data).value
    except TextError:
        # The punctuation stays, so that DSH finds the same fault on the same line.
        parts = rb"(?m)^(version: *\d+\s*$| *kind: *[a-z-]{1,9}\s*$| *[\w./-]+:(?=\s))|[A-Za-z0-9\x80-\xff]"
        return re.sub(parts, lambda found: found[1] or b"x", data)
    if value is MISSING:
        return b""
    if lookup(value, _LOGIN_RECORD) is not MISSING:
        value = assigned(value, _LOGIN_RECORD, MISSING)
    return json.dumps(_shape(value), indent=2).encode()


def _shape(value: Value, key: str = "") -> Value:
    if isinstance(value, dict):
        return {name: _shape(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_shape(item) for item in value]
    if value is None or isinstance(value, bool) or value == "":
        return value
    if isinstance(value, (int, float)):
        return value if key in _SHAPE_KEYS else 0
    return value if key in _SHAPE_KEYS and isinstance(value, str) else STAND_IN
