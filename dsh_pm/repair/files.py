"""Replacing a file that DSH cannot read, with the original kept beside it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from dsh_pm.checks import rules
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Place, first_few
from dsh_pm.formats import json_edit, yaml_edit
from dsh_pm.formats.values import (
    MISSING,
    KeyPath,
    TextError,
    Value,
    assigned,
    js_string,
    lookup,
    mapping,
    same,
    to_text,
    to_utf8,
)
from dsh_pm.language import _, sentences
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import history, patch
from dsh_pm.profile.compose import inserted_in
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.layout import CREDENTIALS, EMPTY_PATCH, ENV, ORIGINAL, SETTINGS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import BUNDLES, OFF, ON, Manifest
from dsh_pm.trial import blame
from dsh_pm.trial.boot_log import Fault
from dsh_pm.trial.start import DATA_FOLDERS, SESSIONS

_NOW_PRIVATE = b"# dshpm made this file private (mode 600), as DSH requires.\n"

_MOST_LINES = 20
_CREDENTIAL = rb"(?m)^ {0,2}([A-Z_][A-Z0-9_]*:[ \t].*)$"

FILE_REPLACED = Diagnostic(
    "file-replaced",
    WARNING,
    message="{name} is rewritten, because of this fault: {cause}",
    hint="{changes} The original is kept as {kept}",
    explanation="`rescue` could not repair a file. The new one holds the parts that DSH can read, or the last good "
    "copy from the history, or nothing. The original is kept beside it, with a name that ends in `.before-rescue`.",
)
MADE_PRIVATE = FILE_REPLACED.variant("{name} is now readable only by you, as DSH requires", "", INFO)
SET_ASIDE = FILE_REPLACED.variant(
    "{name} is moved into dshpm's history, because DSH cannot read it: {cause}", "'dshpm undo' brings it back."
)


def keep_original(profile: Profile, path: Path) -> tuple[Profile, Path]:
    """The file as it is on disk is kept once, however often the rescue edits it."""
    original = profile.disk.read(path)
    kept = path.with_name(f"{path.name}{ORIGINAL}")
    number = 1
    while profile.read(kept) not in (None, original):
        number += 1
        kept = path.with_name(f"{path.name}{ORIGINAL}-{number}")
    return profile.write(kept, original), kept


def replacements(profile: Profile, at: Place, cause: str) -> Iterator[Profile]:
    """Yield ways to make the file readable, with the least loss first."""
    path = Path(at.file)
    file = profile.yaml(path)
    # What dshpm cannot open, it cannot keep.
    if file.data is None:
        return
    if path.name == CREDENTIALS and path not in profile.edits and os.name != "nt" and path.stat().st_mode & 0o077:
        # A change is made of contents, and dshpm always writes this file with mode 600.
        private = profile.write(path, file.data.removesuffix(b"\n") + b"\n" + _NOW_PRIVATE)
        yield private.noting(MADE_PRIVATE(name=path.name, at=Place(path)))
    saved = _saved(profile, path, at.line)
    if saved is not None and saved != file.data:
        yield _replaced(profile, path, saved, cause)


def without_fault(profile: Profile, fault: Fault) -> Iterator[Profile]:
    """Yield ways to make DSH accept a private file or a record that it has rejected, with the least loss first."""
    path = blame.file_of(profile, fault)
    record = _rejected_record(profile, fault)
    if path:
        if path in profile.layout.private_files:
            yield from _for_private_file(profile, path, fault)
    elif record:
        # The file is not read, since it may be large. The plan moves it into the history.
        name = profile.layout.relative(record)
        note = SET_ASIDE(name=name, cause=blame.testimony(fault), at=Place(record), subject=record.name)
        yield replace(profile, edits={**profile.edits, record: None}).noting(note)
    elif "setting" in fault.cause.lower():
        yield from _without_section(profile, fault)


def _for_private_file(profile: Profile, path: Path, fault: Fault) -> Iterator[Profile]:
    file = profile.yaml(path)
    cause = blame.testimony(fault)
    if file.data is None:
        return
    if path.name == ENV:
        names = "|".join(re.findall(r'"(\w+)"', fault.cause)).encode()
        data = re.sub(rb"(?m)^[ \t]*(?:export[ \t]+)?(?:%b)[ \t]*=.*\n?" % names, b"", file.data)
        if data != file.data:
            yield _replaced(profile, path, data, cause)
        return
    if path.name == CREDENTIALS and file.document:
        for name in mapping(lookup(file.value, ("records",))):
            if name.rpartition("/")[2] in fault.cause:
                yield _replaced(profile, path, yaml_edit.delete(file.document, ("records", name)).to_bytes(), cause)

    # A reading may know the line better than DSH's message does.
    places = [finding.at for finding in rules.check(profile) if finding.at and finding.at.file == path]
    line = re.search(r"at line (\d+)", fault.cause)
    if line:
        places.append(Place(path, int(line[1])))
    for place in dict.fromkeys(places):
        yield from replacements(profile, place, cause)
    if path.name == SETTINGS:
        yield from _without_section(profile, fault)
        yield _replaced(profile, path, b"{}\n", cause)


def _without_section(profile: Profile, fault: Fault) -> Iterator[Profile]:
    """Yield the settings without a section that DSH's message names."""
    path = profile.layout.home / SETTINGS
    file = profile.yaml(path)
    for key in mapping(file.value):
        if key == fault.row or re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", fault.cause):
            yield _replaced(profile, path, _settings(file, file.place((key,)).line), blame.testimony(fault))


def _rejected_record(profile: Profile, fault: Fault) -> Path | None:
    """Return the conversation or record that a real start failed on. DSH's error seldom names it."""
    last_conversation = None
    for path in fault.opened:
        if path in profile.edits or not path.is_file():
            continue
        if str(path) in fault.cause or f"unit '{path.stem}'" in fault.cause:
            return path
        # DSH reads the conversations one after the other, and stops at the first that is damaged.
        if "session" in fault.cause.lower() and profile.layout.home / SESSIONS in path.parents:
            last_conversation = path
    return last_conversation


def records_set_aside(profile: Profile) -> tuple[Path, ...]:
    folders = set(map(profile.layout.home.joinpath, DATA_FOLDERS))
    return tuple(path for path in profile.edits if not folders.isdisjoint(path.parents))


def _replaced(profile: Profile, path: Path, data: bytes, cause: str) -> Profile:
    after, kept = keep_original(profile, path)
    changes = _describe_changes(profile.disk.read(path) or b"", data)
    note = FILE_REPLACED(name=path.name, cause=cause, changes=changes, kept=kept, at=Place(path), subject=path.name)
    return after.write(path, data).noting(note)


def _describe_changes(original: bytes, data: bytes) -> str:
    """Say which lines of the original are gone or have moved. Any text from such a line could be a secret."""
    old_lines = to_text(original).split("\n")
    new_lines = to_text(data).split("\n")
    matcher = SequenceMatcher(None, list(map(_bare, old_lines)), list(map(_bare, new_lines)))
    kept_as: dict[int, str] = {}
    for old_start, new_start, size in matcher.get_matching_blocks():
        kept_as.update(enumerate(new_lines[new_start : new_start + size], old_start + 1))
    removed = []
    indented = []
    for number, line in enumerate(old_lines, 1):
        if number not in kept_as and line.strip():
            removed.append(str(number))
        elif line.strip() and re.match(r" *\t", line) and kept_as[number] != line:
            indented.append(str(number))

    text = _("No line is removed.")
    if removed:
        text = _("Lines that are removed or replaced: {lines}.").format(lines=first_few(removed, _MOST_LINES))
    if indented:
        more = _("Check the indent of the lines that had tabs: {lines}.").format(lines=first_few(indented, _MOST_LINES))
        text = sentences(text, more)
    return text


def _bare(line: str) -> str:
    return re.sub(r"""[\s"']""", "", line)


def _saved(profile: Profile, path: Path, line: int | None) -> bytes | None:
    """Return what can be saved of a file. None leaves the file as it is."""
    layout = profile.layout
    file = profile.yaml(path)
    if path == layout.manifest:
        return _manifest(profile)
    if path in (layout.patch, layout.home_patch) and not patch.loads(file):
        return _patch_file(profile, path)
    if layout.presets in path.parents and not isinstance(file.value, list):
        return _last_good(profile, path, lambda data: bool(YamlFile.of(data).items))
    if path == layout.home / CREDENTIALS:
        return _credentials(file, line)
    if path == layout.home / SETTINGS:
        return _settings(file, line)
    return None


def _last_good(profile: Profile, path: Path, is_good: Callable[[bytes], bool]) -> bytes | None:
    """Return the newest good copy in the history."""
    layout = profile.layout
    for snapshot in reversed(history.entries(layout)):
        if not isinstance(snapshot, history.Snapshot):
            continue
        for side in ("after", "before"):
            if history.damage(snapshot, [side]):
                continue
            data = snapshot.read(side, path)
            if data is not None and is_good(data):
                return data
    return None


def _patch_file(profile: Profile, path: Path) -> bytes:
    """Each item that loads stays. Where the others had an earlier form in the history, that comes back."""
    file = profile.yaml(path)
    if file.document and isinstance(file.value, list):
        with suppress(TextError):
            document = file.document
            for part, *_details in reversed(list(patch.malformed(file.value))):
                if part[-1] == "insert":
                    part = part[:-1]
                document = patch.take_out(document, part)
            return document.to_bytes()
    kept, lost = _parts(file.data or b"", patch.loads)
    earlier = YamlFile.of(_last_good(profile, path, lambda data: patch.loads(YamlFile.of(data))) or EMPTY_PATCH)
    saved = YamlFile.of(kept)
    has_new_items = False
    present: set[str] = set()
    for item in saved.items:
        has_new_items = has_new_items or not any(same(item, old) for old in earlier.items)
        present.update(_ids(item))
    if not (saved.document and has_new_items):
        return earlier.data or EMPTY_PATCH
    document = saved.document
    for index, item in enumerate(earlier.items):
        names = _ids(item)
        if earlier.document and present.isdisjoint(names) and any(name.encode() in lost for name in names):
            document = patch.append(document, earlier.document.written((index,), item))
    return document.to_bytes()


def _ids(item: Value) -> list[str]:
    inserted = [row.id for row in inserted_in([item]) if row.id]
    return inserted or [js_string(mapping(item).get("id"))]


def _parts(data: bytes, is_good: Callable[[YamlFile], bool]) -> tuple[bytes, bytes]:
    """Return the top-level parts that load after those before them, with the file's heading; and the broken ones."""
    heading, *parts = re.split(rb"(?m)^(?=[^\s#])", to_utf8(data))
    kept = heading if YamlFile.of(heading).value is MISSING else b""
    lost = b""
    for part in parts:
        if part.startswith((b"---", b"...", b"[")):
            continue
        # Only a part that uses an anchor, or that may repeat a key, needs the others.
        stands_alone = part.startswith(b"- ") and b"*" not in part
        context = b"" if stands_alone else kept
        for saved in _forms(part):
            if is_good(YamlFile.of(context + saved)):
                break
        else:
            # A comment at the margin belongs to the next part, and outlives a broken one.
            saved = b"".join(re.findall(rb"(?m)^#.*\n", part))
        kept += saved
        if saved != part:
            lost += part
    return kept, lost


def _forms(part: bytes) -> Iterator[bytes]:
    """Yield it as it is; with spaces for tabs; without the key at fault; and with only the rows that parse."""
    yield part
    yield from _with_spaces(part)
    yield _without_bad_key(part)
    first_row = re.match(rb"- insert:[^\n]*\n(?:\s*#[^\n]*\n)*( +)- ", part)
    if first_row:
        head, *rows = re.split(rb"(?m)^(?=%b- )" % first_row[1], part)
        good = b""
        for row in rows:
            if patch.loads(YamlFile.of(head + row)):
                good += row
        if good:
            yield head + good


def _without_bad_key(part: bytes) -> bytes:
    """Remove the key on the line that the parser names, and its value. The keys that make a row stay."""
    error = YamlFile.of(part).error
    lines = part.splitlines(keepends=True)
    if not (error and error.line) or error.line > len(lines):
        return part
    start = error.line - 1
    key = re.match(rb"( +)(?!(?:id|name|disabled):)[^\s#:-][^\s:]*:\s", lines[start])
    if not key:
        return part
    indent = key[1]
    end = start + 1
    while end < len(lines) and re.match(rb"%b[ -]|\s*$" % indent, lines[end]):
        end += 1
    rest = b"".join(lines[end:])
    # An empty `config:` would replace the row's own config with nothing.
    is_first_key = re.fullmatch(rb" {0,%d}config:\s*" % (len(indent) - 1), lines[start - 1])
    if is_first_key and not rest.startswith(indent):
        start -= 1
    return b"".join(lines[:start]) + rest


def _with_spaces(data: bytes) -> list[bytes]:
    """Return the ways to indent with spaces in place of tabs, with the likeliest first."""
    if b"\t" not in data:
        return []
    forms = []
    # A tab that follows spaces may be a part of a text, so the first forms leave it.
    for indent in (rb"(?m)^\t[ \t]*", rb"(?m)^[ \t]+"):
        for width in (2, 4):
            forms.append(re.sub(indent, partial(_expanded, width), data))
    # Too little indent would take a key out of its config.
    return sorted(forms, key=lambda form: len(patch.stray_fields(YamlFile.of(form).value)))


def _expanded(width: int, indent: re.Match[bytes]) -> bytes:
    return indent[0].expandtabs(width)


def _settings(file: YamlFile, line: int | None) -> bytes:
    """Remove the section at the line or, if the settings do not parse, every section that does not."""
    without = _without_entry(file, line, is_nested=False)
    if without:
        return without
    kept, _lost = _parts(file.data or b"", lambda part: isinstance(part.value, dict))
    return kept if isinstance(YamlFile.of(kept).value, dict) else b"{}\n"


def _credentials(file: YamlFile, line: int | None) -> bytes:
    """Remove the entry at the line; or else keep the keys alone, in the first layout, which every DSH reads."""
    fields = mapping(file.value)
    without = None
    if file.error:
        for spaced in _with_spaces(to_utf8(file.data or b"")):
            if isinstance(YamlFile.of(spaced).value, dict):
                return spaced
        without = _without_unparsed_entry(to_utf8(file.data or b""), file.error.line)
        for entry in re.findall(_CREDENTIAL, to_utf8(file.data or b"")):
            fields |= mapping(YamlFile.of(entry).value)
    elif file.document and line != file.document.line(("version",)):
        without = _without_entry(file, line, is_nested="version" in fields)
    if without:
        return without
    text = ""
    for name, value in {**fields, **mapping(fields.get("refs"))}.items():
        is_key = name != "version" and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        if is_key and isinstance(value, str) and value:
            text += f"{name}: {json.dumps(value)}\n"
    return text.encode() or b"{}\n"


def _without_unparsed_entry(data: bytes, error_line: int | None) -> bytes | None:
    """Remove the one entry that keeps the file from parsing. A parser often notices that only further down."""
    lines = data.splitlines(keepends=True)
    for start in reversed(range(len(lines[:error_line]))):
        line = lines[start].expandtabs(2)
        indent = len(line) - len(line.lstrip())
        end = start + 1
        while end < len(lines) and lines[end].startswith(b" " * (indent + 1)):
            end += 1
        rest = b"".join(lines[:start] + lines[end:])
        if not re.match(rb"(version|refs|records):", lines[start]) and isinstance(YamlFile.of(rest).value, dict):
            return rest
    return None


def _without_entry(file: YamlFile, line: int | None, is_nested: bool) -> bytes | None:
    """Remove the entry that holds the line, which is the last one that starts at or above it."""
    if not (file.document and line):
        return None
    entries: dict[int, KeyPath] = {}
    for key, value in mapping(file.value).items():
        paths: list[KeyPath] = [(key,)]
        if is_nested and mapping(value):
            paths = [(key, inner) for inner in mapping(value)]
        for path in paths:
            start = file.document.line(path) or 0
            if start <= line:
                entries.setdefault(start, path)
    if entries:
        with suppress(TextError):
            return yaml_edit.delete(file.document, entries[max(entries)]).to_bytes()
    return None


def _manifest(profile: Profile) -> bytes:
    file = profile.manifest_file
    layout = profile.layout
    if not file.error:
        return json_edit.rewrite(file.data or b"{}", _reshaped(profile.manifest).fields)
    earlier = _last_good(profile, layout.manifest, _is_good_manifest)
    earlier = earlier or layout.template(profile.host.template(layout.name))[layout.manifest]
    rebuilt = Manifest.of(earlier)
    text = to_text(file.data or b"")
    # What was installed since that copy is in the lock file. The broken text may still show what was listed.
    lock = profile.yaml(layout.lock).value
    _before, has_list, listed = text.partition('"bundles"')
    for name, (spec, _version) in lock_file.direct(lock).items():
        package = profile.packages.installed(name)
        if package and name not in rebuilt.specs:
            is_off = lookup(lock, ("importers", ".", OFF, name)) is not MISSING
            rebuilt = rebuilt.depend(name, spec, OFF if is_off else ON)
            if package.is_bundle and not is_off and not (has_list and "]" in listed):
                rebuilt = rebuilt.with_bundles([*rebuilt.bundles, name])
    names = re.findall(r'"([^"\s]+)"', listed.partition("]")[0])
    known = [name for name in names if profile.packages.installed(name) or profile.host.in_box([name])]
    is_whole = "]" in listed and known
    if not is_whole:
        known = list(dict.fromkeys([*rebuilt.bundles, *known]))
    rebuilt = rebuilt.with_bundles(known)
    return json_edit.rewrite(earlier, rebuilt.fields)


def _is_good_manifest(data: bytes) -> bool:
    file = JsonFile.of(data)
    return not (file.error or file.has_bom or Manifest(file.fields).malformed)


def _reshaped(manifest: Manifest) -> Manifest:
    """Remove each field of the wrong type. Of the list of bundles, the names stay."""
    while manifest.malformed:
        path = manifest.malformed[0]
        listed = lookup(manifest.fields, BUNDLES)
        if path != BUNDLES:
            fields = assigned(manifest.fields, path, MISSING)
        elif isinstance(listed, str):
            fields = assigned(manifest.fields, path, [listed])
        elif isinstance(listed, dict):
            fields = assigned(manifest.fields, path, list(listed))
        else:
            fields = assigned(manifest.fields, path, manifest.bundles)
        manifest = Manifest(fields)
    return manifest
