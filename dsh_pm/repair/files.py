"""Replacing a file that DSH cannot read, with the original kept beside it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import count, takewhile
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
    names = (path.with_name(f"{path.name}{ORIGINAL}{f'-{n}' if n > 1 else ''}") for n in count(1))
    kept = next(name for name in names if profile.read(name) in (None, original))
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
    """Ways to make the file readable, with the least loss first."""
    path = Path(at.file)
    if not is_replaceable(profile, path):
        return []
    found = []
    if path.name == CREDENTIALS and path not in profile.edits and os.name != "nt" and path.stat().st_mode & 0o077:
        # A change is made of contents, and dshpm always writes this file with mode 600.
        data = profile.read(path) or b""
        private = profile.write(path, data + (b"" if data.endswith(b"\n") else b"\n") + _NOW_PRIVATE)
        found.append(private.noting(MADE_PRIVATE(name=path.name, at=Place(path))))
    if (saved := _saved(profile, path, at.line, cause)) is not None and saved != profile.read(path):
        found.append(_replaced(profile, path, saved, cause))
    return found


def without_fault(profile: Profile, path: Path, cause: str) -> Iterator[Profile]:
    """Ways to make DSH accept a private file that it has rejected, with the least loss first."""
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
    if line := re.search(r"at line (\d+)", cause):
        places.append(Place(path, int(line[1])))
    for place in dict.fromkeys(places):
        yield from replacements(profile, place, cause)
    if path.name == SETTINGS:
        yield from without_section(profile, path, cause)
        yield _replaced(profile, path, b"{}\n", cause)


def without_section(profile: Profile, path: Path, cause: str) -> Iterator[Profile]:
    """The settings, without a section that DSH's message names."""
    file = profile.yaml(path)
    for key in mapping(file.value):
        if re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", cause):
            yield _replaced(profile, path, mapping_file(profile, path, file.place((key,)).line), cause)


def rejected_record(profile: Profile, fault: Fault) -> Path | None:
    """The conversation or record that a real start failed on. DSH's error seldom names it."""
    opened = [path for path in fault.opened if path not in profile.edits and path.is_file()]
    named = [path for path in opened if str(path) in fault.cause or f"unit '{path.stem}'" in fault.cause]
    if named:
        return named[0]
    # DSH reads the conversations one after the other, and stops at the first that is damaged.
    conversations = [path for path in opened if profile.layout.home / overlay.SESSIONS in path.parents]
    return conversations[-1] if conversations and "session" in fault.cause.lower() else None


def set_aside(profile: Profile, path: Path, cause: str) -> Profile:
    """The file is not read, since it may be large. The plan moves it into the history."""
    note = SET_ASIDE(name=profile.layout.relative(path), cause=cause, at=Place(path), subject=path.name)
    return replace(profile, edits={**profile.edits, path: None}).noting(note)


def records_set_aside(profile: Profile) -> tuple[Path, ...]:
    folders = [profile.layout.home / name for name in DATA_FOLDERS]
    return tuple(path for path in profile.edits if any(folder in path.parents for folder in folders))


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
        is_broken = not isinstance(profile.yaml(path).value, list)
        return last_good(profile, path, lambda data: bool(YamlFile.of(data).items)) if is_broken else None
    if path.name == ENV:
        return env_file(profile, path, cause)
    return (credentials if path.name == CREDENTIALS else mapping_file)(profile, path, line)


def last_good(profile: Profile, path: Path, is_good: Callable[[bytes], bool]) -> bytes | None:
    """The newest good copy in the history."""
    layout = profile.layout
    snapshots = [entry for entry in history.entries(layout) if isinstance(entry, history.Snapshot)]
    for snapshot in reversed(snapshots if layout.home in path.parents else []):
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
            return reduce(patch.take_out, reversed(_malformed_parts(file.value)), file.document).to_bytes()
    kept, lost = _parts(file.data or b"", patch.loads)
    earlier = YamlFile.of(last_good(profile, path, lambda data: patch.loads(YamlFile.of(data))) or EMPTY_PATCH)
    saved = YamlFile.of(kept)
    if not saved.document or all(any(same(item, old) for old in earlier.items) for item in saved.items):
        return earlier.data or EMPTY_PATCH
    document, present = saved.document, {name for item in saved.items for name in _ids(item)}
    for index, item in enumerate(earlier.items):
        names = _ids(item)
        if earlier.document and present.isdisjoint(names) and any(name.encode() in lost for name in names):
            document = patch.append(document, earlier.document.written((index,), item))
    return document.to_bytes()


def module_names(data: bytes) -> list[str]:
    """What the rows of a patch file load, as far as its text shows."""
    return re.findall(r"""(?m)^[^#\n]*\bname:[ \t]*['"]?([@\w./-]+)""", to_utf8(data).decode(errors="replace"))


def _malformed_parts(items: list[Value]) -> list[KeyPath]:
    return [path[:-1] if path[-1] == "insert" else path for path, *_ in patch.malformed(items)]


def _ids(item: Value) -> list[str]:
    inserted = [row.id for row in inserted_in([item]) if row.id]
    return inserted or [js_string(mapping(item).get("id"))]


def _parts(data: bytes, is_good: Callable[[YamlFile], bool]) -> tuple[bytes, bytes]:
    """The top-level parts that load after those before them, with the file's heading; and the broken ones."""
    kept, *parts = re.split(rb"(?m)^(?=[^\s#])", to_utf8(data))
    kept, lost = kept if YamlFile.of(kept).value is MISSING else b"", b""
    for part in (part for part in parts if not part.startswith((b"---", b"...", b"["))):
        # Only a part that uses an anchor, or that may repeat a key, needs the others.
        context = b"" if part.startswith(b"- ") and b"*" not in part else kept
        saved = next((form for form in _forms(part) if is_good(YamlFile.of(context + form))), b"")
        if saved != part:
            lost += part
        # A comment at the margin belongs to the next part, and outlives a broken one.
        kept += saved or b"".join(re.findall(rb"(?m)^#.*\n", part))
    return kept, lost


def _forms(part: bytes) -> Iterator[bytes]:
    """As it is; with spaces for tabs; without the key at fault; and for an insert, with only the rows that parse."""
    yield part
    for width in (2, 4) if b"\t" in part else ():
        yield re.sub(rb"(?m)^[ \t]+", partial(_expanded, width), part)
    yield _without_bad_key(part)
    if first_row := re.match(rb"- insert:[^\n]*\n(?:\s*#[^\n]*\n)*( +)- ", part):
        head, *rows = re.split(rb"(?m)^(?=%b- )" % first_row[1], part)
        if good := [row for row in rows if patch.loads(YamlFile.of(head + row))]:
            yield head + b"".join(good)


def _without_bad_key(part: bytes) -> bytes:
    """Without the key on the line that the parser names, and its value. The keys that make a row stay."""
    error, lines = YamlFile.of(part).error, part.splitlines(keepends=True)
    index = error.line - 1 if error and error.line else len(lines)
    if key := re.match(rb"( +)(?!(?:id|name|disabled):)[^\s#:-][^\s:]*:\s", b"".join(lines[index : index + 1])):
        value = takewhile(re.compile(rb"%b[ -]|\s*$" % key[1]).match, lines[index + 1 :])
        del lines[index : index + 1 + len(list(value))]
        # An empty `config:` would replace the row's own config with nothing.
        if re.fullmatch(rb" {0,%d}config:\s*" % (len(key[1]) - 1), lines[index - 1]) and not b"".join(
            lines[index:]
        ).startswith(key[1]):
            del lines[index - 1]
    return b"".join(lines)


def _expanded(width: int, indent: re.Match[bytes]) -> bytes:
    return indent[0].expandtabs(width)


def mapping_file(profile: Profile, path: Path, line: int | None) -> bytes:
    """Settings: without the section at the line or, if the file does not parse, without each that does not."""
    file = profile.yaml(path)
    if without := _without_entry(file, line, depth=1):
        return without
    if path.suffix == ".json":
        return b"{}\n"
    kept, _ = _parts(file.data or b"", lambda part: isinstance(part.value, dict))
    return kept if isinstance(YamlFile.of(kept).value, dict) else b"{}\n"


def credentials(profile: Profile, path: Path, line: int | None) -> bytes:
    """Without the entry at the line; or else the keys alone, in the first layout, which every DSH reads."""
    file = profile.yaml(path)
    if file.error and (without := _without_unparsed_entry(file)):
        return without
    fields = mapping(file.value)
    is_entry = file.document and line and line != file.document.line(("version",))
    if is_entry and (without := _without_entry(file, line, depth=2 if "version" in fields else 1)):
        return without
    for entry in re.findall(_CREDENTIAL, to_utf8(file.data or b"")) if file.error else ():
        fields |= mapping(YamlFile.of(entry).value)
    named = {**fields, **mapping(fields.get("refs"))}
    keys = {name: value for name, value in named.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
    usable = {name: value for name, value in keys.items() if isinstance(value, str) and value and name != "version"}
    return "".join(f"{name}: {json.dumps(value)}\n" for name, value in usable.items()).encode() or b"{}\n"


def _without_unparsed_entry(file: YamlFile) -> bytes | None:
    """The file without the one entry that keeps it from parsing. A parser often notices that only further down."""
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
    paths: list[KeyPath] = [(key,) for key in file.value if depth == 1 or not mapping(file.value[key])]
    paths += [(key, inner) for key, value in file.value.items() for inner in mapping(value)] if depth > 1 else []
    lines = {path: file.document.line(path) or 0 for path in paths}
    if path := max((path for path in paths if lines[path] <= line), key=lines.__getitem__, default=None):
        with suppress(TextError):
            return yaml_edit.delete(file.document, path).to_bytes()
    return None


def env_file(profile: Profile, path: Path, cause: str) -> bytes:
    """Without the variables that DSH's message names."""
    names = "|".join(re.findall(r'"(\w+)"', cause)).encode()
    return re.sub(rb"(?m)^[ \t]*(?:export[ \t]+)?(?:%b)[ \t]*=.*\n?" % names, b"", profile.read(path) or b"")


def manifest(profile: Profile) -> bytes:
    file, layout = profile.manifest_file, profile.layout
    if not file.error:
        return json_edit.rewrite(file.data or b"{}", _reshaped(profile.manifest).fields)
    earlier = last_good(profile, layout.manifest, _is_good_manifest)
    earlier = earlier or layout.template(profile.host.template(layout.name))[layout.manifest]
    found, text = Manifest.of(earlier), (file.data or b"").decode(errors="replace")
    # What was installed since that copy is in the lock file. The broken text may still show what was listed.
    lock = profile.yaml(layout.lock).value
    _, has_list, listed = text.partition('"bundles"')
    for name, (spec, _version) in lock_file.direct(lock).items():
        if name not in found.specs and (package := profile.packages.installed(name)):
            is_off = lookup(lock, ("importers", ".", OFF, name)) is not MISSING
            found = found.depend(name, spec, OFF if is_off else ON)
            if package.is_bundle and not is_off and not (has_list and "]" in listed):
                found = found.with_bundles([*found.bundles, name])
    names = re.findall(r'"([^"\s]+)"', listed.partition("]")[0])
    known = [name for name in names if profile.packages.installed(name) or profile.host.in_box([name])]
    is_whole = "]" in listed and known
    found = found.with_bundles(known if is_whole else list(dict.fromkeys([*found.bundles, *known])))
    return json_edit.rewrite(earlier, found.fields)


def _is_good_manifest(data: bytes) -> bool:
    file = JsonFile.of(data)
    return not (file.error or file.has_bom or Manifest(file.fields).malformed)


def _reshaped(found: Manifest) -> Manifest:
    """Without each field of the wrong type. Of the list of bundles, the names stay."""
    while problem := found.malformed:
        path, listed = problem[0], lookup(found.fields, BUNDLES)
        names = [listed] if isinstance(listed, str) else list(listed) if isinstance(listed, dict) else found.bundles
        found = Manifest(assigned(found.fields, path, names if path == BUNDLES else MISSING))
    return found
