"""Keys and values from the command line, with their errors."""

import re

from dsh_pm.diagnostics import files as codes
from dsh_pm.diagnostics import general
from dsh_pm.formats import arguments
from dsh_pm.formats.values import KeyPath, TextError, Value


def key(text: str) -> KeyPath:
    try:
        return arguments.parse_key(text)
    except TextError as error:
        raise general.BAD_KEY.refusal(cause=error) from None


def value(text: str) -> Value:
    try:
        return arguments.parse_value(text)
    except TextError as error:
        raise codes.BAD_VALUE.refusal(cause=error) from None


def setting(text: str) -> tuple[KeyPath, Value]:
    name, equals, rest = text.partition("=")
    # What follows a mistyped sign is the value, which may be a secret.
    shown = re.split(r"[＝:：\s]", name)[0]
    if "＝" in name:
        raise codes.SETTING_WITH_WIDE_SIGN.refusal(key=shown)
    if not equals:
        raise codes.SETTING_WITHOUT_VALUE.refusal(key=shown)
    return key(name), value(rest)
