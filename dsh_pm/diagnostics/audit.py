"""What stops an audit, and what an update lets a plugin do."""

from dsh_pm.diagnostics.declaration import ERROR, WARNING, Diagnostic


def _stopper(check: str, explanation: str) -> Diagnostic:
    """The check's evidence gives the words."""
    return Diagnostic(f"audit-{check}", ERROR, message="{text}", hint="{advice}", explanation=explanation)


REQUIREMENTS = _stopper(
    "requirements", "The plugin needs another DSH, Node, system or profile, or its rows would not load."
)
RUNTIMES = _stopper("runtimes", "The plugin starts a program that is not on PATH, such as Python. Install it.")
CONFLICTS = _stopper("conflicts", "The plugin uses a row id, a port or a name that another plugin uses. Keep one.")
PROVENANCE = _stopper(
    "provenance", "A file of the plugin has changed since it was installed. `dshpm add NAME --force` restores it."
)
CODE = _stopper("code", "The plugin downloads code and runs it, or hides its code. Read that line before you go on.")
DEPENDENCIES = _stopper(
    "dependencies", "The name of a dependency differs by one letter from a well-known one. Check that it is real."
)
RIGHTS = _stopper(
    "rights",
    "The plugin changes a row that controls DSH's sandbox or approvals. Read that line before you go on.",
)
BLOCKERS = {
    each.code.removeprefix("audit-"): each
    for each in (REQUIREMENTS, RUNTIMES, CONFLICTS, PROVENANCE, CODE, DEPENDENCIES, RIGHTS)
}
"""By the name of the check."""
CAPABILITY_GAINED = Diagnostic(
    "capability-gained",
    WARNING,
    message="{new} gains what {old} did not have: {gained}",
    hint="'dshpm audit {plugin}' shows more.",
    explanation="The new version can do something that the old one could not. Run `dshpm audit` on it.",
)
