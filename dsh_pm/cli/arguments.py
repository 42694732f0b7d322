"""Arguments that several commands take, and config values as they are typed."""

import re
from pathlib import Path

import click

from dsh_pm.cli import complete
from dsh_pm.diagnostics import files as codes
from dsh_pm.formats import arguments
from dsh_pm.formats.values import TextError, Value

NAMES = click.argument(
    "names",
    nargs=-1,
    required=True,
    metavar="NAME...",
    help="Package names or row ids.",
    shell_complete=complete.plugins,
)
SOURCES = click.argument(
    "sources", nargs=-1, required=True, metavar="SOURCE...", help="npm names, git sources, folders or archives."
)
SETTINGS = click.option("--config", multiple=True, metavar="KEY=VALUE", help="Set a config key.")
ACCEPT_RISK = click.option("--accept-risk", is_flag=True, help="Install a plugin that may not work on this DSH.")
AUDIT = click.option("--audit", is_flag=True, help="Audit first; stop on an unmet requirement or a high risk.")
PATH = click.Path(path_type=Path)
REVEAL = click.option("--reveal", is_flag=True, help="Do not mask secrets.")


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
