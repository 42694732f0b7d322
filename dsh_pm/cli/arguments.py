"""Arguments that several commands take, and config values as they are typed."""

import re
from typing import Annotated

import typer

from dsh_pm.cli import complete
from dsh_pm.diagnostics import files as codes
from dsh_pm.formats import arguments
from dsh_pm.formats.values import TextError, Value

Names = Annotated[
    list[str], typer.Argument(metavar="NAME...", help="Package names or row ids.", autocompletion=complete.plugins)
]
Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="npm names, git sources, folders or archives.")]
Settings = Annotated[list[str] | None, typer.Option("--config", metavar="KEY=VALUE", help="Set a config key.")]
AcceptRisk = Annotated[bool, typer.Option("--accept-risk", help="Install a plugin that may not work on this DSH.")]
Audit = Annotated[bool, typer.Option("--audit", help="Audit first; stop on an unmet requirement or a high risk.")]
Reveal = Annotated[bool, typer.Option("--reveal", help="Do not mask secrets.")]


def parse_value(text: str) -> Value:
    try:
        return arguments.parse_value(text)
    except TextError as error:
        raise codes.BAD_VALUE.refusal(cause=error) from None


def parse_setting(text: str) -> tuple[str, Value]:
    key, equals, rest = text.partition("=")
    # What follows a mistyped sign is the value, which may be a secret.
    shown = re.split(r"[＝:：\s]", key)[0]
    if "＝" in key:
        raise codes.SETTING_WITH_WIDE_SIGN.refusal(key=shown)
    if not equals:
        raise codes.SETTING_WITHOUT_VALUE.refusal(key=shown)
    return key, parse_value(rest)
