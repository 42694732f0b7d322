"""Replacing a file that DSH cannot read, with the original kept beside it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from dsh_pm.checks import rules
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Place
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
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import history, patch
from dsh_pm.profile.compose import inserted_in
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.layout import CREDENTIALS, EMPTY_PATCH, ENV, ORIGINAL, SETTINGS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import BUNDLES, OFF, ON, Manifest
from dsh_pm.trial import overlay
from dsh_pm.trial.boot_log import Fault
from dsh_pm.trial.start import DATA_FOLDERS

_NOW_PRIVATE = b"# dshpm made this file private (mode 600), as DSH requires.\n"

_CREDENTIAL = rb"(?m)^ {0,2}([A-Z_][A-Z0-9_]*:[ \t].*)$"

FILE_REPLACED = Diagnostic(
    "file-replaced",
    WARNING,
    message="{name} is replaced by what could be saved of it: {cause}",
    hint="Copy back what you miss from the original, which is kept as {kept}",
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


def is_replaceable(profile: Profile, path: Path) -> bool:
    layout = profile.layout
    is_known = (
        path in (*layout.private_files, layout.manifest, layout.patch, layout.home_patch)
        or layout.presets in path.parents
    )
    # What dshpm cannot open, it cannot keep.
    return is_known and profile.yaml(path).data is not None


def replacements(profile: Profile, at: Place, cause: str) -> list[Profile]:
    """Return ways to make the file readable, with the least loss first."""
    path = Path(at.file)
    if not is_replaceable(profile, path):
        return []
    choices = []
    if path.name == CREDENTIALS and path not in profile.edits and os.name != "nt" and path.stat().st_mode & 0o077:
        # A change is made of contents, and dshpm always writes this file with mode 600.
        data = profile.read(path) or b""
        private = profile.write(path, data.removesuffix(b"\n") + b"\n" + _NOW_PRIVATE)
        choices.append(private.noting(MADE_PRIVATE(name=path.name, at=Place(path))))
    saved = _saved(profile, path, at.line, cause)
    if saved is not None and saved != profile.read(path):
        choices.append(_replaced(profile, path, saved, cause))
    return choices


def without_fault(profile: Profile, path: Path, cause: str) -> Iterator[Profile]:
    """Yield ways to make DSH accept a private file that it has rejected, with the least loss first."""
    if not is_replaceable(profile, path):
        return
    if path.name == ENV:
        yield from replacements(profile, Place(path), cause)
        return
    if path.name == CREDENTIALS:
        file = profile.yaml(path)
        for name in mapping(mapping(file.value).get("records")):
            if name.rpartition("/")[2] in cause and file.document:
                data = yaml_edit.delete(file.document, ("records", name)).to_bytes()
                yield _replaced(profile, path, data, cause)

    # DSH has named the file. A reading may know the line better than its message does.
    places = [finding.at for finding in rules.check(profile) if finding.at and finding.at.file == path]
    line = re.search(r"at line (\d+)", cause)
    if line:
        places.append(Place(path, int(line[1])))
    for place in dict.fromkeys(places):
        yield from replacements(profile, place, cause)
    if path.name == SETTINGS:
        yield from without_section(profile, path, cause)
        yield _replaced(profile, path, b"{}\n", cause)


def without_section(profile: Profile, path: Path, cause: str) -> Iterator[Profile]:
    """Yield the settings without a section that DSH's message names."""
    file = profile.yaml(path)
    for key in mapping(file.value):
        if re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", cause):
            yield _replaced(profile, path, mapping_file(profile, path, file.place((key,)).line), cause)


def rejected_record(profile: Profile, fault: Fault) -> Path | None:
    """Return the conversation or record that a real start failed on. DSH's error seldom names it."""
    opened = [path for path in fault.opened if path not in profile.edits and path.is_file()]
    for path in opened:
        if str(path) in fault.cause or f"unit '{path.stem}'" in fault.cause:
            return path
    # DSH reads the conversations one after the other, and stops at the first that is damaged.
    conversations = [path for path in opened if profile.layout.home / overlay.SESSIONS in path.parents]
    return conversations[-1] if conversations and "session" in fault.cause.lower() else None


def set_aside(profile: Profile, path: Path, cause: str) -> Profile:
    """The file is not read, since it may be large. The plan moves it into the history."""
    note = SET_ASIDE(name=profile.layout.relative(path), cause=cause, at=Place(path), subject=path.name)
    return replace(profile, edits={**profile.edits, path: None}).noting(note)


def records_set_aside(profile: Profile) -> tuple[Path, ...]:
    folders = {profile.layout.home / name for name in DATA_FOLDERS}
    return tuple(path for path in profile.edits if not folders.isdisjoint(path.parents))


def _replaced(profile: Profile, path: Path, data: bytes, cause: str) -> Profile:
    after, kept = keep_original(profile, path)
    note = FILE_REPLACED(name=path.name, cause=cause, kept=kept, at=Place(path), subject=path.name)
    return after.write(path, data).noting(note)


def _saved(profile: Profile, path: Path, line: int | None, cause: str) -> bytes | None:
    layout = profile.layout
    if path == layout.manifest:
        return manifest(profile)
    if path in (layout.patch, layout.home_patch):
        return None if patch.loads(profile.yaml(path)) else patch_file(profile, path)
    if layout.presets in path.parents:
        if isinstance(profile.yaml(path).value, list):
            return None
        return last_good(profile, path, lambda data: bool(YamlFile.of(data).items))
    if path.name == ENV:
        return env_file(profile, path, cause)
    if path.name == CREDENTIALS:
        return credentials(profile, path, line)
    return mapping_file(profile, path, line)


def last_good(profile: Profile, path: Path, is_good: Callable[[bytes], bool]) -> bytes | None:
    """Return the newest good copy in the history."""
    layout = profile.layout
    if layout.home not in path.parents:
        return None
    for snapshot in reversed(history.entries(layout)):
        if not isinstance(snapshot, history.Snapshot):
            continue
        for side in ("after", "before"):
            if history.damage(snapshot, [side]):
                continue
            data = snapshot.copy(side, layout.relative(path))
            if data is not None and is_good(data):
                return data
    return None


def patch_file(profile: Profile, path: Path) -> bytes:
    """Each item that loads stays. Where the others had an earlier form in the history, that comes back."""
    file = profile.yaml(path)
    if file.document and isinstance(file.value, list):
        with suppress(TextError):
            document = file.document
            for part in reversed(_malformed_parts(file.value)):
                document = patch.take_out(document, part)
            return document.to_bytes()
    kept, lost = _parts(file.data or b"", patch.loads)
    earlier = YamlFile.of(last_good(profile, path, lambda data: patch.loads(YamlFile.of(data))) or EMPTY_PATCH)
    saved = YamlFile.of(kept)

    def is_in_earlier(item: Value) -> bool:
        return any(same(item, old) for old in earlier.items)

    if not saved.document or all(is_in_earlier(item) for item in saved.items):
        return earlier.data or EMPTY_PATCH
    document = saved.document
    present: set[str] = set()
    for item in saved.items:
        present.update(_ids(item))
    for index, item in enumerate(earlier.items):
        names = _ids(item)
        if earlier.document and present.isdisjoint(names) and any(name.encode() in lost for name in names):
            document = patch.append(document, earlier.document.written((index,), item))
    return document.to_bytes()


def module_names(data: bytes) -> list[str]:
    """Return what the rows of a patch file load, as far as its text shows."""
    return re.findall(r"""(?m)^[^#\n]*\bname:[ \t]*['"]?([@\w./-]+)""", to_text(data))


def _malformed_parts(items: list[Value]) -> list[KeyPath]:
    parts = []
    for path, *_details in patch.malformed(items):
        if path[-1] == "insert":
            path = path[:-1]
        parts.append(path)
    return parts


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
        saved = b""
        for form in _forms(part):
            if is_good(YamlFile.of(context + form)):
                saved = form
                break
        if saved != part:
            lost += part
        # A comment at the margin belongs to the next part, and outlives a broken one.
        kept += saved or b"".join(re.findall(rb"(?m)^#.*\n", part))
    return kept, lost


def _forms(part: bytes) -> Iterator[bytes]:
    """Yield it as it is; with spaces for tabs; without the key at fault; and with only the rows that parse."""
    yield part
    if b"\t" in part:
        for width in (2, 4):
            yield re.sub(rb"(?m)^[ \t]+", partial(_expanded, width), part)
    yield _without_bad_key(part)
    first_row = re.match(rb"- insert:[^\n]*\n(?:\s*#[^\n]*\n)*( +)- ", part)
    if first_row:
        head, *rows = re.split(rb"(?m)^(?=%b- )" % first_row[1], part)
        good = [row for row in rows if patch.loads(YamlFile.of(head + row))]
        if good:
            yield head + b"".join(good)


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


def _expanded(width: int, indent: re.Match[bytes]) -> bytes:
    return indent[0].expandtabs(width)


def mapping_file(profile: Profile, path: Path, line: int | None) -> bytes:
    """Remove the section at the line or, if the settings do not parse, every section that does not."""
    file = profile.yaml(path)
    without = _without_entry(file, line, depth=1)
    if without:
        return without
    if path.suffix == ".json":
        return b"{}\n"
    kept, _ = _parts(file.data or b"", lambda part: isinstance(part.value, dict))
    return kept if isinstance(YamlFile.of(kept).value, dict) else b"{}\n"


def credentials(profile: Profile, path: Path, line: int | None) -> bytes:
    """Remove the entry at the line; or else keep the keys alone, in the first layout, which every DSH reads."""
    file = profile.yaml(path)
    fields = mapping(file.value)
    if file.error:
        without = _without_unparsed_entry(file)
        if without:
            return without
    if file.document and line and line != file.document.line(("version",)):
        without = _without_entry(file, line, depth=2 if "version" in fields else 1)
        if without:
            return without
    if file.error:
        for entry in re.findall(_CREDENTIAL, to_utf8(file.data or b"")):
            fields |= mapping(YamlFile.of(entry).value)
    text = ""
    for name, value in {**fields, **mapping(fields.get("refs"))}.items():
        is_key = name != "version" and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        if is_key and isinstance(value, str) and value:
            text += f"{name}: {json.dumps(value)}\n"
    return text.encode() or b"{}\n"


def _without_unparsed_entry(file: YamlFile) -> bytes | None:
    """Remove the one entry that keeps the file from parsing. A parser often notices that only further down."""
    lines = to_utf8(file.data or b"").splitlines(keepends=True)
    noticed = min((file.error and file.error.line) or len(lines), len(lines))
    for start in reversed(range(noticed)):
        indent = len(lines[start]) - len(lines[start].lstrip())
        end = start + 1
        while end < len(lines) and lines[end].startswith(b" " * (indent + 1)):
            end += 1
        if re.match(rb"(version|refs|records):", lines[start]):
            continue
        rest = b"".join(lines[:start] + lines[end:])
        if isinstance(YamlFile.of(rest).value, dict):
            return rest
    return None


def _without_entry(file: YamlFile, line: int | None, depth: int) -> bytes | None:
    if not (file.document and line and isinstance(file.value, dict)):
        return None
    paths: list[KeyPath] = []
    inner_paths: list[KeyPath] = []
    for key, value in file.value.items():
        if depth > 1 and mapping(value):
            inner_paths += [(key, inner) for inner in mapping(value)]
        else:
            paths.append((key,))
    # The entry that holds the line is the last one that starts at or above it.
    path = None
    nearest = -1
    for candidate in paths + inner_paths:
        start = file.document.line(candidate) or 0
        if nearest < start <= line:
            path = candidate
            nearest = start
    if path:
        with suppress(TextError):
            return yaml_edit.delete(file.document, path).to_bytes()
    return None


def env_file(profile: Profile, path: Path, cause: str) -> bytes:
    """Remove the variables that DSH's message names."""
    names = "|".join(re.findall(r'"(\w+)"', cause)).encode()
    return re.sub(rb"(?m)^[ \t]*(?:export[ \t]+)?(?:%b)[ \t]*=.*\n?" % names, b"", profile.read(path) or b"")


def manifest(profile: Profile) -> bytes:
    file = profile.manifest_file
    layout = profile.layout
    if not file.error:
        return json_edit.rewrite(file.data or b"{}", _reshaped(profile.manifest).fields)
    earlier = last_good(profile, layout.manifest, _is_good_manifest)
    earlier = earlier or layout.template(profile.host.template(layout.name))[layout.manifest]
    rebuilt = Manifest.of(earlier)
    text = to_text(file.data or b"")
    # What was installed since that copy is in the lock file. The broken text may still show what was listed.
    lock = profile.yaml(layout.lock).value
    _, has_list, listed = text.partition('"bundles"')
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
