"""Write docs/findings.md from the declarations in dsh_pm. It needs the checkout's .venv."""

from environment import ROOT

from dsh_pm.operations import tool

FILE = ROOT / "docs/findings.md"
HEAD = """\
<!-- Made by scripts/findings.py from the declarations in dsh_pm. Edit those. -->
# Findings

Every error, warning and note has a stable code. It appears as `error[code]` in text and as `code` in JSON.
`dshpm explain CODE` prints its line of this page.

An **error** stops the command, stops DSH, or keeps a plugin from loading. A **warning** is something that DSH skips or
misreads silently. An **info** needs no action. The table gives the usual severity: a fault can be an error on one
DSH and a warning on another. A change is refused only for the errors that it would add.

| Code | Severity | Meaning and fix |
|---|---|---|
"""


def page():
    cells = ((code, each.severity, each.explanation.replace("|", "\\|")) for code, each in tool.codes().items())
    return HEAD + "".join(f"| `{code}` | {severity} | {text} |\n" for code, severity, text in cells)


if __name__ == "__main__":
    FILE.write_text(page(), encoding="utf-8", newline="\n")
