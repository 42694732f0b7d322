"""Read and change a row's config: by its keys, from a block of YAML, or in an editor."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import config
from dsh_pm.checks import rows
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Place, Refusal, first_few
from dsh_pm.formats import secret_memory, secrets, values, yaml_repair
from dsh_pm.formats.values import MISSING, Fields, Js, KeyPath, TextError, Value, leaves, mapping, mappings, same
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_render import Written
from dsh_pm.language import _
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile import files
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, filesystem

_ROW_FIELDS = {"id", "name", "config", "disabled", "group", "inject", "isolate", "intercept"}
_YAML_LANGUAGES = ("", "yaml", "yml", "json", "jsonc", "text")
_DRAFT_FOLDER = "dshpm-edit-"
_DRAFT_HEADER = "# dshpm:"
_MOST_NAMED = 5

BAD_BLOCK = Diagnostic(
    "bad-config-text",
    ERROR,
    message="the text is not valid YAML: {cause}",
    hint="{advice}",
    explanation="The text for `config set --from` or `config edit` is not valid YAML, or does not hold exactly one "
    "config for the row. Fix the line that is shown, or give only the block that you want.",
)
BAD_ENCODING = BAD_BLOCK.variant("the text is not UTF-8 or UTF-16; it may be GBK", "Save it in a file as UTF-8.")
NO_CONFIG = BAD_BLOCK.variant(
    "the text holds no config for row '{row}'",
    "Give only the block with its keys. 'dshpm config keys {row}' lists them.",
)
FOR_OTHER_ROWS = BAD_BLOCK.variant(
    "the text is about {others}, but the command names '{row}'",
    "Give the name of the plugin that the text is about, or a text that is about '{row}'.",
)
SEVERAL_CONFIGS = BAD_BLOCK.variant(
    "the text holds different configs for row '{row}', at the lines {lines}", "Give only the one that you want."
)
NOT_A_MAPPING = BAD_BLOCK.variant("the config is not a mapping", "Write each key as 'KEY: VALUE'.")
LEFT_OUT = BAD_BLOCK.variant("only the config of row '{row}' is used, and this is left out: {parts}", "", WARNING)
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
    return _listing(config.find_editable(session.open().require_existing(), name), reveal)


def _listing(target: config.Target, reveal: bool = False) -> config.Listing:
    return config.listings([target], reveal, retry=True)[0]


def get_value(session: Session, name: str, key: str | None = None) -> ConfigValue:
    path = parse_key(key) if key else ()
    profile = session.open().require_existing().require_rows()
    target = config.find(profile, name)
    value, masked = config.get(target, path)
    findings = list(rows.ignored_for_case(profile, target.row.label))
    known = secret_memory.current().find(str(value), secrets.last_key(path))
    return ConfigValue(value, masked, findings, any(occurrence.variable for occurrence in known))


def set_keys(session: Session, name: str, settings: Sequence[tuple[str, object]]) -> change.Outcome:
    """Set all the keys as one change."""
    parsed = [(parse_key(key), checked_value(value)) for key, value in settings]

    def edit(profile: Profile) -> Profile:
        for path, value in parsed:
            profile = config.set_key(profile, name, path, value)
        return profile

    # The summary is kept in the history, so it leaves the values out.
    keys = " ".join(key for key, _value in settings)
    return change.edit(session, f"config set {name} {keys}", edit)


def unset_key(session: Session, name: str, key: str) -> change.Outcome:
    edit = partial(config.set_key, name=name, key=parse_key(key), value=MISSING)
    return change.edit(session, f"config unset {name} {key}", edit)


# A block of YAML, as a plugin's README shows it.


class _Block(NamedTuple):
    text: str
    lines_above: int = 0
    is_in_prose: bool = False
    """It is one part of a longer page, and so may be about something else."""


class _Candidate(NamedTuple):
    config: Fields
    line: int
    left_out: Sequence[str] = ()
    """The other rows of its block, and the other fields of its row."""


def set_from(session: Session, name: str, source: Path | bytes) -> change.Outcome:
    """Set the keys that a block of YAML names. The source is a file, or what standard input gave."""
    file = str(source) if isinstance(source, Path) else "<stdin>"
    blocks = _blocks(_read_text(source))

    def edit(profile: Profile) -> Profile:
        target = config.find_editable(profile, name)
        row = target.row
        chosen = _choose(profile, target, blocks, file)
        if "\ufffd" in str(chosen.config):
            raise BAD_ENCODING.refusal(at=Place(file, chosen.line))
        for path, value in _settings(chosen.config, row.config, ()):
            profile = config.set_key(profile, name, path, value)
        if chosen.left_out:
            parts = first_few(chosen.left_out, _MOST_NAMED)
            profile = profile.noting(LEFT_OUT(row=row.label, parts=parts, at=Place(file, chosen.line)))
        return profile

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


def _blocks(text: str) -> list[_Block]:
    """Return the whole text if it is YAML, and else its code blocks. A YAML text may well have a fence in a value."""
    from markdown_it import MarkdownIt

    whole = _Block(text)
    try:
        if isinstance(_parse(whole, "").value, (dict, list)):
            return [whole]
    except Refusal:
        pass
    tokens = MarkdownIt("commonmark", {"html": False}).parse(textwrap.dedent(text))
    blocks = []
    for token in tokens:
        language = re.split(r"\W", token.info.strip().lower())[0]
        if token.type == "fence" and token.map and language in _YAML_LANGUAGES:
            blocks.append(_Block(token.content, token.map[0] + 1, is_in_prose=len(tokens) > 1))
    if any(token.type == "fence" and token.content.strip() for token in tokens):
        return blocks
    # A selection may have taken only the closing fence along.
    return [_Block(re.sub(r"(?m)^ *```\s*\Z", "", text))]


def _parse(block: _Block, file: str) -> Document:
    try:
        return yaml_repair.parse_with_windows_paths(block.text)
    except TextError as error:
        at = Place(file, block.lines_above + (error.line or 1))
        raise BAD_BLOCK.refusal(cause=error, advice=error.hint or _("Fix that line."), at=at) from None


def _choose(profile: Profile, target: config.Target, blocks: Sequence[_Block], file: str) -> _Candidate:
    """Return the one config that the blocks hold for the row."""
    row = target.row
    candidates: list[_Candidate] = []
    other_rows: list[str] = []
    for block in blocks:
        try:
            document = _parse(block, file)
        except Refusal:
            # A page may have blocks that are no YAML. One that names the row may be the one that is meant.
            if not block.is_in_prose or re.search(rf"id: *['\"]?{re.escape(row.label)}(?![\w-])", block.text):
                raise
            continue
        shown_rows = dict(_rows_in(document.value, ()))
        other_rows += map(_label, shown_rows.values())
        if shown_rows:
            in_block = _row_candidates(profile, row, document, shown_rows)
        else:
            in_block = _bare_candidates(target, document, block.is_in_prose)
        for candidate in in_block:
            # A page in two languages shows the same config twice.
            if not any(same(candidate.config, earlier.config) for earlier in candidates):
                candidates.append(candidate._replace(line=block.lines_above + candidate.line))

    if len(candidates) > 1:
        lines = first_few([str(candidate.line) for candidate in candidates], _MOST_NAMED)
        raise SEVERAL_CONFIGS.refusal(row=row.label, lines=lines, at=Place(file))
    if candidates:
        return candidates[0]
    if other_rows and row.id not in other_rows and row.module not in other_rows:
        others = [f"'{label}'" for label in dict.fromkeys(other_rows)]
        raise FOR_OTHER_ROWS.refusal(row=row.label, others=first_few(others, _MOST_NAMED), at=Place(file))
    raise NO_CONFIG.refusal(row=row.label, at=Place(file))


def _rows_in(value: Value, path: KeyPath) -> Iterator[tuple[KeyPath, Fields]]:
    """Yield the rows and overrides of a patch file, or of any part of one."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _rows_in(item, (*path, index))
        return
    fields = mapping(value)
    if mappings(fields.get("insert")):
        yield from _rows_in(fields["insert"], (*path, "insert"))
    elif fields.get("group") and isinstance(fields.get("config"), list):
        yield from _rows_in(fields["config"], (*path, "config"))
    elif "id" in fields or "name" in fields:
        # A config may have a key `name` or `id` of its own.
        is_whole_row = fields.keys() <= _ROW_FIELDS and ("config" in fields or {"id", "name"} <= fields.keys())
        if path or is_whole_row:
            yield path, fields


def _label(fields: Fields) -> str:
    return str(fields.get("id") or fields.get("name"))


def _row_candidates(
    profile: Profile, row: Row, document: Document, shown_rows: Mapping[KeyPath, Fields]
) -> Iterator[_Candidate]:
    """The id decides. A page may give the row another id than it has here, and then the module does."""
    paths = [path for path, fields in shown_rows.items() if _label(fields) == row.id]
    if not paths:
        for path, fields in shown_rows.items():
            if fields.get("name") == row.module and not profile.tree.row(_label(fields)):
                paths.append(path)
    for path in paths:
        fields = shown_rows[path]
        left_out = []
        for key, value in fields.items():
            is_as_here = same(value or None, row.fields.get(key) or None)
            if key not in ("id", "name", "config") and not is_as_here:
                left_out.append(key)
        left_out += [_label(other) for other in shown_rows.values() if other is not fields]
        if mapping(fields.get("config")):
            yield _Candidate(mapping(fields["config"]), document.line(path), left_out)


def _bare_candidates(target: config.Target, document: Document, is_in_prose: bool) -> Iterator[_Candidate]:
    """A block without a row holds the keys themselves, or has them under `config` or under the row's name."""
    row = target.row
    known = {key.path[0] for key in _listing(target).keys if key.path} | row.config.keys()
    fields = mapping(document.value)
    own_names = {row.id, row.module} - known
    is_named = len(fields) == 1 and fields.keys() <= own_names
    if is_named or (fields.keys() == {"config"} and "config" not in known):
        (inner,) = fields.values()
        fields = mapping(inner)
    is_mostly_known = len(fields.keys() & known) * 2 > len(fields)
    if fields and (is_named or is_mostly_known or not is_in_prose):
        yield _Candidate(fields, document.line(()))


def _settings(new: Fields, old: Fields, path: KeyPath) -> Iterator[tuple[KeyPath, Value]]:
    """Go into the mappings that both have, so that their other keys stay too. A list is one value."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _settings(value, mapping(old[key]), (*path, key))
        else:
            yield (*path, key), value


# The whole config, in the user's editor.


def edit_in_file(
    session: Session, name: str, open_editor: Callable[[Path], None], draft: Path | None = None
) -> change.Outcome:
    """Let the user edit a draft of the config, and apply it. A draft that holds work is deleted only once applied."""
    original = config.get_lines(session.open().require_existing(), name)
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
    digest = hashlib.sha256("\n".join(original).encode(errors="replace")).hexdigest()
    return f"config-{digest[:8]}.yml"


def _write_draft(name: str, original: Sequence[str]) -> Path:
    """The draft has a private folder, since editors put their backup copies beside it."""
    draft = Path(tempfile.mkdtemp(prefix=_DRAFT_FOLDER), _draft_name(original))
    advice = _("this is the config of {name}. Save and close the file to apply it.").format(name=repr(name))
    draft.touch(filesystem.PRIVATE)
    draft.write_text("\n".join([f"{_DRAFT_HEADER} {advice}", *original, ""]), encoding="utf-8", errors="replace")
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
    document = _parse(_Block(text), str(draft))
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
