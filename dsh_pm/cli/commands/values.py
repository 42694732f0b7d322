"""Keys and values from the command line, with their errors."""

from dsh_pm.findings import refuse
from dsh_pm.text import arguments
from dsh_pm.text.values import KeyPath, TextError, Value


def key(text: str) -> KeyPath:
    try:
        return arguments.parse_key(text)
    except TextError as error:
        raise refuse("bad-key", str(error), "Write it as in presets.0.files.0.path.") from None


def value(text: str) -> Value:
    try:
        return arguments.parse_value(text)
    except TextError as error:
        hint = """For plain text, give YAML's quotes inside the shell's: "'*.md'"."""
        raise refuse("bad-value", f"the value is not valid YAML: {error}", hint) from None


def setting(text: str) -> tuple[KeyPath, Value]:
    name, equals, rest = text.partition("=")
    if not equals:
        raise refuse("bad-key", f"--config {name} has no value", "Write --config KEY=VALUE.")
    return key(name), value(rest)
