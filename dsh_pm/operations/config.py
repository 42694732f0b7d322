"""Read and change a row's config: by its keys, from a block of YAML, or in an editor."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import config, config_import
from dsh_pm.changes.config_import import BAD_BLOCK, BAD_ENCODING
from dsh_pm.checks import rows
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.formats import secret_memory, secrets, values, yaml_repair
from dsh_pm.formats.values import MISSING, Js, KeyPath, TextError, Value, leaves, lookup
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_render import Written
from dsh_pm.language import _
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile import files
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, filesystem

_DRAFT_FOLDER = "dshpm-edit-"
_DRAFT_HEADER = "# dshpm:"

NO_SUCH_KEY = Diagnostic(
    "no-such-key",
    ERROR,
    message="row '{row}' does not set {key}",
    hint="It sets: {keys}. 'dshpm config keys {row}' shows the defaults.",
    explanation="The row's config does not hold that key. `dshpm config keys ROW` lists every key with its default.",
)
NO_KEYS = NO_SUCH_KEY.variant(
    "row '{row}' does not set {key}", "It has no config. 'dshpm config keys {row}' shows the defaults."
)
NOT_A_MAPPING = BAD_BLOCK.variant("the config is not a mapping", "Write each key as 'KEY: VALUE'.")
NO_FILE = general.NOT_FOUND.variant("there is no file {path}", "Check the path.")
EDIT_KEPT = Diagnostic(
    "edit-kept",
    WARNING,
    message="your edit was not applied, and is kept in a file",
    hint="To go on with it: dshpm config edit {name} --resume {path}",
    explanation="`config edit` did not apply what you wrote, and kept it in a private file in the folder for "
    "temporary files. `--resume` opens it again. The file may hold secrets, so delete it if you do not need it.",
)
CHANGED_MEANWHILE = Diagnostic(
    "edit-conflict",
    ERROR,
    message="the config of '{name}' has changed since you began this edit, which is kept in a file",
    hint="Run 'dshpm config edit {name}' again, and copy your changes from that file.",
    explanation="Another program changed the row's config while you were editing it. dshpm does not overwrite that "
    "change. Edit the config again, and copy your changes from the file that is named.",
)
NO_EDITOR = Diagnostic(
    "editor-failed",
    ERROR,
    message="there is no editor to open",
    hint="Name one in the variable EDITOR, or use 'dshpm config set'.",
    explanation="`config edit` starts the program that `VISUAL` or `EDITOR` names, or else the system's own editor. "
    "That program was not found, or it ended with an error.",
)
EDITOR_NOT_FOUND = NO_EDITOR.variant("the editor {editor} was not found", "Check the variables VISUAL and EDITOR.")
EDITOR_FAILED = NO_EDITOR.variant("the editor ended with the exit status {status}")
NOT_A_DRAFT = general.NOT_FOUND.variant("{path} is not an edit that dshpm has kept", "Leave --resume out.")
NOT_EDITED = general.UNCHANGED.variant(
    "the file is empty or was not edited",
    "If your editor is still open, make it wait, as in EDITOR='code --wait'.",
)


class ConfigValue(NamedTuple):
    value: Value
    masked: Value
    findings: list[Finding]
    is_from_variable: bool
    """Whether a set-up file's variable gave the value, or a part of it."""

    def shown(self, reveal: bool) -> Value:
        """Asking for one value by its key is asking to see it."""
        is_asked = not isinstance(self.value, (dict, list)) and not self.is_from_variable
        return self.value if reveal or is_asked else self.masked


def parse_key(text: str) -> KeyPath:
    try:
        return yaml_repair.parse_key(text)
    except TextError as error:
        raise general.BAD_KEY.refusal(cause=error) from None


def checked_value(value: object) -> Value:
    """Return a caller's value as YAML can hold it. As in the JSON output, {"!!js": source} is an expression."""
    if isinstance(value, Mapping):
        if value.keys() == {"!!js"}:
            return Js(str(value["!!js"]))
        return {str(key): checked_value(item) for key, item in value.items()}
    if value is None or isinstance(value, (Js, Written, str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [checked_value(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a config cannot hold a {type(value).__name__}")


def list_keys(session: Session, name: str, *, reveal: bool = False) -> config.Listing:
    target = config.find_editable(session.open().require_existing(), name)
    return config.listings([target], reveal, retry=True)[0]


def get_value(session: Session, name: str, key: str | None = None) -> ConfigValue:
    path = parse_key(key) if key else ()
    profile = session.open().require_existing().require_rows()
    target = config.find(profile, name)
    row = target.row
    config.require_known(target.view, row)
    value = lookup(row.fields.get("config", {}), path)
    if value is MISSING:
        diagnostic = NO_SUCH_KEY if row.config else NO_KEYS
        raise diagnostic.refusal(row=row.label, key=yaml_repair.format_key(path), keys=", ".join(row.config))

    masked = config.masked(target)
    known = secret_memory.current().find(str(value), secrets.last_key(path))
    is_from_variable = any(occurrence.variable for occurrence in known)
    return ConfigValue(value, lookup(masked, path), list(rows.ignored_for_case(profile, row.label)), is_from_variable)


def set_keys(session: Session, name: str, settings: Sequence[tuple[str, object]]) -> change.Outcome:
    """Set all the keys as one change."""
    parsed = [(parse_key(key), checked_value(value)) for key, value in settings]
    # The summary is kept in the history, so it leaves the values out.
    keys = " ".join(key for key, _value in settings)
    return change.edit(session, f"config set {name} {keys}", partial(config.set_keys, name=name, settings=parsed))


def unset_key(session: Session, name: str, key: str) -> change.Outcome:
    edit = partial(config.set_key, name=name, key=parse_key(key), value=MISSING)
    return change.edit(session, f"config unset {name} {key}", edit)


def set_from(session: Session, name: str, source: Path | bytes) -> change.Outcome:
    """Set the keys that a block of YAML names. The source is a file, or what standard input gave."""
    file = str(source) if isinstance(source, Path) else "<stdin>"
    edit = partial(config_import.set_from, name=name, text=_read_text(source), file=file)
    return change.edit(session, f"config set {name} --from {Path(file).name}", edit)


def _read_text(source: Path | bytes) -> str:
    data = files.read(source) if isinstance(source, Path) else source
    if data is None:
        raise NO_FILE.refusal(path=source)
    if len(data) > values.MAX_BYTES:
        raise general.TOO_LARGE.refusal(cause=values.too_large())
    text = re.sub(r"\r\n?", "\n", values.to_text(data))
    # A last line break is a part of a | text, so the value must not depend on whether the file has one.
    return text.removesuffix("\n") + "\n"


# The whole config, in the user's editor.


def edit_in_file(
    session: Session, name: str, open_editor: Callable[[Path], None], draft: Path | None = None
) -> change.Outcome:
    """Let the user edit a draft of the config, and apply it. A draft that holds work is deleted only once applied."""
    profile = session.open().require_existing()
    original = config.get_lines(profile, name)
    # A draft could not hold these bytes, so the edit would replace them.
    if re.search("[\ufffd\udc80-\udcff]", "".join(original)):
        raise BAD_ENCODING.refusal(at=config.find(profile, name).configured.config_origin.place("config"))
    if draft is None:
        draft = _write_draft(name, original)
    elif not (draft.absolute().parent.name.startswith(_DRAFT_FOLDER) and draft.is_file()):
        raise NOT_A_DRAFT.refusal(path=draft)
    elif draft.name != _draft_name(original):
        raise CHANGED_MEANWHILE.refusal(name=name, at=Place(draft))
    kept = EDIT_KEPT(name=name, path=draft, at=Place(draft))

    try:
        open_editor(draft)
        outcome = _apply_draft(session, name, draft, original)
    except BaseException as error:
        if not _is_edited(draft, original):
            cache.discard(draft.absolute().parent)
        elif not isinstance(error, Refusal):
            session.notices.append(kept)
        elif not any(map(CHANGED_MEANWHILE.matches, error.findings)):
            raise Refusal(*error.findings, kept) from None
        raise
    if session.options.dry_run and outcome.plan.changed:
        return replace(outcome, plan=change.add_findings(outcome.plan, replace(kept, severity=INFO)))
    cache.discard(draft.absolute().parent)
    return outcome


def _draft_name(original: Sequence[str]) -> str:
    """The name records which config the edit began with, so that --resume overwrites no later change."""
    digest = hashlib.sha256("\n".join(original).encode()).hexdigest()
    return f"config-{digest[:8]}.yml"


def _write_draft(name: str, original: Sequence[str]) -> Path:
    """The draft has a private folder, since editors put their backup copies beside it."""
    draft = Path(tempfile.mkdtemp(prefix=_DRAFT_FOLDER), _draft_name(original))
    advice = _("this is the config of {name}. Save and close the file to apply it.").format(name=repr(name))
    draft.touch(filesystem.PRIVATE)
    draft.write_text("\n".join([f"{_DRAFT_HEADER} {advice}", *original, ""]), encoding="utf-8")
    return draft


def _own_lines(text: str) -> list[str]:
    """Return the lines of a draft without dshpm's header, and without YAML's marks around a document."""
    lines = []
    for line in text.split("\n"):
        if not line.startswith(_DRAFT_HEADER) and line.rstrip() not in ("---", "..."):
            lines.append(line)
    body = "\n".join(lines).strip("\n")
    return body.split("\n") if body.strip() else []


def _is_edited(draft: Path, original: Sequence[str]) -> bool:
    return draft.is_file() and _own_lines(_read_text(draft)) not in ([], _own_lines("\n".join(original)))


def _apply_draft(session: Session, name: str, draft: Path, original: list[str]) -> change.Outcome:
    summary = f"config edit {name}"
    if not _is_edited(draft, original):
        return change.edit(session, summary, lambda profile: profile.noting(NOT_EDITED()))
    text = _read_text(draft)
    if "\ufffd" in text:
        raise BAD_ENCODING.refusal(at=Place(draft))
    document = config_import.parse(text, str(draft))
    value = document.value
    lines = _own_lines(document.text)
    if value is MISSING:
        value = {}
        lines.append("{}")
    written = Written(value, tuple(lines), is_block=True)

    def edit(profile: Profile) -> Profile:
        if config.get_lines(profile, name) != original:
            raise CHANGED_MEANWHILE.refusal(name=name, at=Place(draft))
        old = config.find(profile, name).row.fields.get("config", {})
        if not isinstance(value, dict) and type(value) is not type(old):
            raise NOT_A_MAPPING.refusal(at=Place(draft))
        return config.set_key(profile, name, (), written)

    try:
        return change.edit(session, summary, edit)
    except Refusal as refusal:
        lines_by_place = _draft_lines(session, name, written, document)
        findings = []
        for finding in refusal.findings:
            if finding.at in lines_by_place:
                finding = replace(finding, at=Place(draft, lines_by_place[finding.at]))
            findings.append(finding)
        raise Refusal(*findings) from None


def _draft_lines(session: Session, name: str, written: Written, draft: Document) -> dict[Place, int]:
    """Return the draft's line for each place that its keys would have in the profile. The checks name those places."""
    try:
        edited = config.set_unchecked(Profile.open(session.layout, session.host), name, (), written)
        origin = config.find(edited, name).configured.config_origin
    except Refusal:
        return {}
    lines = {}
    for path, _leaf in leaves(written.value):
        for depth in range(len(path) + 1):
            lines[origin.place("config", *path[:depth])] = draft.line(path[:depth])
    return lines
