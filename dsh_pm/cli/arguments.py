"""Parameters that several commands take, and config values as they are typed."""

import re

from dsh_pm.cli import complete
from dsh_pm.cli.command import argument, option
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import files as codes
from dsh_pm.formats import arguments
from dsh_pm.formats.values import TextError, Value

NAMES = argument("names", many=True, metavar="NAME...", help="Package names or row ids.", complete=complete.plugins)
OPTIONAL_NAMES = replace(NAMES, required=False, metavar="[NAME...]")
SOURCES = argument("sources", many=True, metavar="SOURCE...", help="npm names, git sources, folders or archives.")
SETTINGS = option("--config", many=True, metavar="KEY=VALUE", help="Set a config key.")
ACCEPT_RISK = option("--accept-risk", help="Install a plugin that may not work on this DSH.")
AUDIT = option("--audit", help="Audit first; stop on an unmet requirement or a high risk.")
ALL = option("--all", name="for_all", help="Do this for every profile.")
REVEAL = option("--reveal", help="Do not mask secrets.")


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
