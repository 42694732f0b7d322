"""What a wrapper script depends on, as far as its text shows: `dsh` is often a few lines that start the real one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from dsh_pm.system import context

_MAX_BYTES = 16 * 1024
_MAX_FILES = 64
_VARIABLE = re.compile(r"\$\{?(\w+)\}?|%(\w+)%")
_CHANGING = frozenset({"DSH_HOME", "PWD", "OLDPWD", "PATH", "SHLVL", "_"})
_WORD = re.compile(r"""[^\s"'`=;()<>|&]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")


def mentioned_by(program: str) -> tuple[list[str], list[str]]:
    """The files and the environment variables that a script names, and that the scripts among those files name."""
    files, variables = [program], set[str]()
    for file in files:
        text = _script(file)
        variables.update(posix or windows for posix, windows in _VARIABLE.findall(text))
        found = dict.fromkeys(path for path in _paths(text, file) if path not in files and os.path.isfile(path))
        files += list(found)[: _MAX_FILES - len(files)]
    return files[1:], sorted(variables - _CHANGING)


def _script(file: str) -> str:
    try:
        with open(file, "rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
    except OSError:
        return ""
    is_shell = re.match(rb"#![^\n]*sh\b", data) or file.lower().endswith((".cmd", ".bat", ".ps1"))
    return data.decode(errors="replace") if is_shell and len(data) <= _MAX_BYTES else ""


def _paths(text: str, script: str) -> Iterator[str]:
    env = context.env()
    text = _VARIABLE.sub(
        lambda match: env.get(match[1] or match[2], "") if (match[1] or match[2]) not in _CHANGING else "", text
    )
    for word in [*(double or single for double, single in _QUOTED.findall(text)), *_WORD.findall(text)]:
        word = context.expand_user(word.replace("%~dp0", ""))
        if os.path.isabs(word):
            yield word
        # What stood before it may have been the script's own folder.
        for folder in {os.path.dirname(script), os.path.dirname(os.path.realpath(script))}:
            yield os.path.join(folder, word.lstrip("/\\"))
        if re.fullmatch(r"[\w.-]*dsh[\w.-]*", word) and (found := context.which(word)):
            yield found
