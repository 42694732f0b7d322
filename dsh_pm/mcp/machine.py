"""What a server needs from this machine. DSH may start with another PATH and environment, so these only warn."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dsh_pm.config import known_secrets
from dsh_pm.diagnostics import mcp as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats.values import Value, leaves, lookup, sequence
from dsh_pm.mcp import variables
from dsh_pm.mcp.server import Server
from dsh_pm.profile.model import Profile
from dsh_pm.system import context

_PLACEHOLDER = re.compile(r"(?i)(?:^|[= ])<\w[\w -]*>$|(?<![a-z])your[-_ ][\w -]*(?:key|token|secret|here)|^/path/to/")


def check(server: Server, profile: Profile, cwd: Path) -> Iterator[Finding]:
    name, fields = server.name, dict(server.fields)
    command, folder = fields.get("command"), fields.get("cwd", "")
    if isinstance(command, str) and isinstance(folder, str):
        path = lookup(fields, ("env", "PATH"))
        with context.use(context.Context({**context.env(), **({"PATH": path} if isinstance(path, str) else {})})):
            is_found = context.which(str(cwd / folder / command) if os.path.dirname(command) else command)
        if not is_found:
            code = codes.ONE_WORD if " " in command and not os.path.isabs(command) else codes.COMMAND_MISSING
            yield code(name=name, command=command.split(" ")[0] if code is codes.ONE_WORD else command, at=server.at)
        if not os.path.isdir(cwd / folder):
            yield codes.FOLDER_MISSING(name=name, folder=folder, at=server.at)
    words = (word for word in sequence(fields.get("args")) if isinstance(word, str) and not os.path.isabs(word))
    if not folder and (file := next((word for word in words if os.path.isfile(cwd / word)), None)):
        yield codes.RELATIVE_PATH(name=name, path=file, at=server.at)
    yield from unset_variables(name, fields, profile, cwd)
    for keys, value in leaves(fields):
        if isinstance(value, str) and _PLACEHOLDER.search(value):
            yield codes.PLACEHOLDER(name=name, key=".".join(map(str, keys)), at=server.at)


def unset_variables(name: str, config: Value, profile: Profile, cwd: Path) -> Iterator[Finding]:
    """DSH also reads the file .env in the folder where it starts, and the one in its home."""
    home = profile.layout.home
    in_files = dict([*known_secrets.env_file(cwd), *known_secrets.env_file(home)])
    for variable in variables.names(config, with_default=False):
        if variable not in context.env() and variable not in in_files:
            if profile.host.refuses_in_env_file(variable, in_home=True):
                yield codes.VARIABLE_NOT_FOR_FILE(name=name, variable=variable)
            else:
                yield codes.VARIABLE_UNSET(name=name, variable=variable, file=home / ".env")
