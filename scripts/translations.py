"""Bring the Chinese translation into line with the source, and compile it. It needs the checkout's .venv.

A new text gets an empty entry in the .po file. Translate it there, and run this again.
"""

import ast
import io
from datetime import UTC, datetime

from babel.messages import Catalog, mofile, pofile
from environment import ROOT

from dsh_pm import language
from dsh_pm.cli import app
from dsh_pm.cli.command import Group, paragraphs
from dsh_pm.operations import tool

PO = app.LOCALE_FOLDER / "zh/LC_MESSAGES" / f"{app.DOMAIN}.po"
MO = PO.with_suffix(".mo")
HEADER = """\
# Simplified Chinese for dshpm. It is model-written; corrections are welcome.
# After an edit, run scripts/translations.py.
msgid ""
msgstr "Content-Type: text/plain; charset=utf-8\\n"

"""


def _in_code():
    for path in sorted((ROOT / "dsh_pm").rglob("*.py")):
        calls = (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call))
        for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
            count = {"_": 1, "plural": 2}.get(getattr(call.func, "id", None), 0)
            yield from (each.value for each in call.args[:count] if isinstance(each, ast.Constant))


def _in_help(command):
    yield from paragraphs(command)
    yield from (parameter.help for parameter in command.params)
    if isinstance(command, Group):
        for name in command.list_commands(None):
            yield from _in_help(command.load(name))


def source_texts():
    """In the order of the source, so that a translator sees related texts together."""
    declared = (text for each in tool.declarations() for text in (each.message, each.hint, each.explanation))
    texts = [*_in_help(app.root), *declared, *_in_code(), *language.TERMS]
    return [text for text in dict.fromkeys(texts) if text]


def translated():
    with PO.open("rb") as file:
        return {message.id: message.string for message in pofile.read_po(file) if message.id}


def write(known):
    catalog = Catalog("zh", creation_date=datetime.fromtimestamp(0, UTC), fuzzy=False)  # A date would change the bytes.
    for text in source_texts():
        catalog.add(text, known.get(text, "")).flags.clear()
    entries = io.BytesIO()
    pofile.write_po(entries, catalog, width=0, no_location=True, omit_header=True)
    PO.write_bytes(HEADER.encode() + entries.getvalue().rstrip() + b"\n")
    with MO.open("wb") as file:
        mofile.write_mo(file, catalog)
    return sum(not message.string for message in catalog if message.id)


if __name__ == "__main__":
    if missing := write(translated()):
        print(f"{missing} texts in {PO} have no translation.")
