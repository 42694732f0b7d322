"""Say what a finding's code means."""

from __future__ import annotations

import re
from typing import TypedDict

from dsh_pm.diagnostics import finding, registry
from dsh_pm.diagnostics import operations as codes
from dsh_pm.language import _


class CodeFields(TypedDict):
    code: str
    severity: str
    explanation: str


def explain(text: str) -> CodeFields:
    """It also takes the code as it is printed, such as error[duplicate-id]."""
    code, known = re.sub(r"^\w*\[|\]:?$", "", text.strip().lower()), registry.codes()
    if code not in known:
        raise codes.UNKNOWN_CODE.refusal(code=text, suggestion=finding.suggest(code, known))
    return {"code": code, "severity": known[code].severity.value, "explanation": _(known[code].explanation)}
