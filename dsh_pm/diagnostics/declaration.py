"""How a diagnostic is declared, and how it becomes a finding."""

from __future__ import annotations

from dsh_pm.dataclasses import dataclass, replace
from dsh_pm.diagnostics.finding import Finding, Place, Refusal, Severity, format_hint
from dsh_pm.language import _

ERROR, WARNING, INFO = Severity.ERROR, Severity.WARNING, Severity.INFO


@dataclass(frozen=True)
class Diagnostic:
    """A code, and one way to word it. The message and the hint are templates for `str.format`.

    A hint spells a command out, as in "Run 'dshpm enable {row}'." Quotes and -p are added when it is printed.
    """

    code: str
    severity: Severity
    message: str
    hint: str
    explanation: str
    """What the code means and how to fix it, for `dshpm explain` and the manual."""
    is_variant: bool = False

    def variant(self, message: str, hint: str = "", severity: Severity | None = None) -> Diagnostic:
        """Another message for the same code."""
        return replace(self, message=message, hint=hint, severity=severity or self.severity, is_variant=True)

    def __call__(
        self,
        *,
        at: Place | None = None,
        see: Place | None = None,
        plugin: str | None = None,
        subject: str | None = None,
        severity: Severity | None = None,
        **values: object,
    ) -> Finding:
        """The templates can also use `{plugin}` and `{subject}`."""
        values.update(plugin=plugin, subject=subject)
        message = _(self.message).format_map(values)
        hint = format_hint(_(self.hint), **values) if self.hint else ""
        return Finding(self.code, message, hint, at, see, plugin, subject, severity or self.severity)

    def refusal(
        self,
        *,
        at: Place | None = None,
        see: Place | None = None,
        plugin: str | None = None,
        subject: str | None = None,
        **values: object,
    ) -> Refusal:
        return Refusal(self(at=at, see=see, plugin=plugin, subject=subject, severity=ERROR, **values))

    def matches(self, finding: Finding) -> bool:
        return finding.code == self.code
