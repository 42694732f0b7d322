"""A schema in words: briefly for a table, and in full for an error."""

from __future__ import annotations

import json
from collections.abc import Iterable

from dsh_pm.config.schema import Schema, forms
from dsh_pm.formats.values import js_string
from dsh_pm.language import _

_NO_LIMIT = 2**53 - 1


def type_name(schemas: Iterable[Schema], depth: int = 0) -> str:
    """The type as TypeScript writes it, with no limits: `number`, `"a" | "b"`, `string[]`, `object`."""
    return " | ".join(dict.fromkeys(_type_name(form, depth) for form in forms(schemas))) or "any"


def _type_name(form: Schema, depth: int) -> str:
    if form.type == "const":
        return json.dumps(form.fields.get("value"), ensure_ascii=False)
    if form.type not in ("array", "dict", "tuple") or depth > 2:
        return form.fields.get("name") or {"never": "null"}.get(form.type, form.type)
    if form.type == "tuple":
        return f"[{', '.join(type_name([member], depth + 1) for member in form.members)}]"
    inner = type_name([form.inner], depth + 1)
    if form.type == "dict":
        return f"Record<string, {inner}>"
    return f"({inner})[]" if " | " in inner else f"{inner}[]"


def expectation(schemas: Iterable[Schema]) -> str:
    """What a value must be, as in "a whole number (from 0 to 65535)"."""
    *others, last = list(dict.fromkeys(map(_expectation, forms(schemas)))) or [_("no value")]
    return _("{others} or {last}").format(others=", ".join(others), last=last) if others else last


def _is_whole(form: Schema) -> bool:
    return form.fields.get("step") == 1 and form.fields.get("min", 0) % 1 == 0


def _expectation(form: Schema) -> str:
    is_whole = _is_whole(form)
    kinds = {
        "string": _("a string"),
        "number": _("a whole number") if is_whole else _("a number"),
        "boolean": _("true or false"),
        "array": _("a list"),
        "tuple": _("a list"),
        "object": _("a mapping"),
        "dict": _("a mapping"),
        "never": _("no value"),
        "function": _("a !!js function"),
        "bitset": _("a number or a list of names"),
    }
    kind, said = kinds.get(form.type) or _type_name(form, 0), limits(form, with_step=not is_whole)
    return f"{kind} ({said})" if said else kind


def limits(form: Schema, with_step: bool = True) -> str:
    """The range, the step and the pattern. Empty if it has none."""
    fields, said = form.fields, []
    if form.type in ("number", "string", "array") and (span := _span(form)):
        said.append(span if form.type == "number" else _("length {range}").format(range=span))
    if form.type == "number" and with_step and fields.get("step"):
        steps = _("in steps of {step}").format(step=js_string(fields["step"]))
        said.append(_("whole numbers") if _is_whole(form) else steps)
    if form.type == "string" and "pattern" in fields:
        said.append(_("matching {pattern}").format(pattern="/{}/{}".format(*fields["pattern"])))
    return ", ".join(said)


def _span(form: Schema) -> str:
    low, high = (
        js_string(bound) if bound is not None and abs(bound) < _NO_LIMIT else ""
        for bound in (form.fields.get("min"), form.fields.get("max"))
    )
    if low and high:
        return _("from {low} to {high}").format(low=low, high=high)
    if low:
        return _("at least {low}").format(low=low)
    return _("at most {high}").format(high=high) if high else ""
