"""Files that the host cannot load."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.findings import Caution, Finding, Place
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.text import ranges
from dsh_pm.text.yaml_mend import is_utf16, mend_list

FIX = "Run 'dshpm doctor --fix'."


def manifest(profile: Profile) -> Iterator[Finding]:
    file = profile.manifest_file
    if file.error:
        hint = FIX if is_utf16(file.data or b"") else "Correct it by hand. 'dshpm history' may hold an earlier copy."
        yield Finding("manifest-invalid", f"package.json cannot be read: {file.error}", hint, file.place())
    elif problem := profile.manifest.misshapen:
        message = f"{'.'.join(map(str, problem[0]))} in package.json must be {problem[1]}"
        yield Finding("manifest-invalid", message, "Correct it by hand.", file.place(problem[0]))
    if file.has_bom:
        message = "package.json starts with a byte order mark, so DSH will not start"
        yield Finding("manifest-bom", message, FIX, Place(file.path, 1))


def patch_files(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        if not (file := layer.file):
            continue
        at, fatal = Place(file.path, 1), "so DSH will not start"
        if is_utf16(file.data or b""):
            message = f"{layer} is saved as UTF-16, as Windows PowerShell's > does, {fatal}"
            yield Finding("patch-utf16", message, _hint(file, "Save it as UTF-8."), at, subject=layer.name)
        elif file.error:
            message = f"{layer} cannot be read, {fatal}: {file.error}"
            yield Finding("patch-syntax", message, _hint(file, _by_hand(file)), file.place(), subject=layer.name)
        elif patch.is_blank(file):
            yield Finding("patch-empty", f"{layer} holds no list, not even [], {fatal}", FIX, at, subject=layer.name)
        elif file.document:
            for path, cause, hint in patch.misshapen(file.value):
                yield Finding(
                    "patch-shape", f"in {layer}, {cause}, {fatal}", hint, file.place(path), subject=layer.name
                )


def _hint(file: YamlFile, otherwise: str) -> str:
    return FIX if file.data and mend_list(file.data) else otherwise


def _by_hand(file: YamlFile) -> str:
    advice = {
        "\\t": "Indent with spaces, not tabs.",
        "second YAML document": "Delete the --- line, so that all items form one list.",
        "given twice": "Keep one of the two.",
        "the tag": "An expression is written !!js, with two marks.",
        "escape": "Put a Windows path in single quotes.",
        "limit": "Make the file smaller or simpler.",
    }
    return next((text for cause, text in advice.items() if cause in str(file.error)), "Correct that line by hand.")


def encodings(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        if layer.file and layer.file.document and (data := layer.file.data):
            try:
                data.decode()
            except UnicodeDecodeError as error:
                at = Place(layer.file.path, data.count(b"\n", 0, error.start) + 1)
                message = f"{layer} is not UTF-8 (GBK, perhaps), so DSH garbles its text"
                yield Caution("patch-encoding", message, "Save it as UTF-8.", at, subject=layer.name)


def exemptions(profile: Profile) -> Iterator[Finding]:
    file, hint = profile.exemptions, 'Each entry must read "name@1.2.3": ["0.2.1-rc.2"], with exact versions.'
    if profile.host.is_strict:
        return
    if file.error or file.has_bom:
        message = f"DSH ignores compatibility.json: {file.error or 'it starts with a byte order mark'}"
        yield Caution("exemption-invalid", message, hint, file.place())
    for key, versions in file.fields.items():
        exact = [key.rpartition("@")[2], *versions] if isinstance(versions, list) else [""]
        if not all(ranges.parse_version(str(version)) for version in exact):
            message = f"DSH ignores the exemption for {key}"
            yield Caution("exemption-invalid", message, hint, file.place((key,)), subject=key)


def side_files(profile: Profile) -> Iterator[Finding]:
    if (workspace := profile.yaml(profile.layout.workspace)).error:
        message = f"pnpm cannot read pnpm-workspace.yaml, so no package can be changed: {workspace.error}"
        yield Caution("workspace-invalid", message, "Correct that line by hand.", workspace.place())


RULES = (manifest, patch_files, encodings, exemptions, side_files)
