"""Reading a set-up file. Every fault is reported with its line, before anything is planned."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.findings import Finding, Place, Refusal, refuse, suggest
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Source
from dsh_pm.text import scalars
from dsh_pm.text.arguments import parse_key
from dsh_pm.text.values import Js, KeyPath, TextError, Value, mapping
from dsh_pm.text.yaml_mend import has_escaped_path, is_utf16

VERSION = 1
FILE_KEYS: dict[str, type] = {
    "version": int,
    "profile": str,
    "plugins": list,
    "presets": list,
    "patch": list,
    "builds": dict,
    "release-age-exclude": list,
}
PLUGIN_KEYS: dict[str, type] = {"source": str, "ref": str, "enabled": bool, "config": dict, "accept-risk": bool}
PRESET_KEYS: dict[str, type] = {"id": str, "source": str, "rows": list, "files": dict}

_KINDS = {int: "a whole number", str: "text", list: "a list", dict: "a mapping", bool: "true or false"}
_REFERENCE = re.compile(r"(\$?)\$\{env:(\w+)(\|number)?\}", re.ASCII)


@dataclass(frozen=True, eq=False)
class Entry:
    """One item of `plugins` or `presets`."""

    source: Source | None
    fields: dict[str, Value]
    at: Place


@dataclass(frozen=True, eq=False)
class Setup:
    file: YamlFile
    profile: str | None
    plugins: list[Entry]
    presets: list[Entry]
    patch: list[Value]
    builds: dict[str, bool]
    young: list[str]


def lock_beside(file: Path) -> Path:
    return file.with_name(f"{file.stem}.lock.yaml")


def reference(variable: str, is_number: bool = False) -> str:
    return f"${{env:{variable}{'|number' * is_number}}}"


def escape(text: str) -> str:
    """Keep text that only looks like a reference from being taken for one."""
    return _REFERENCE.sub(r"$\g<0>", text)


def read(path: Path, env: Mapping[str, str] = os.environ) -> Setup:
    file = YamlFile.read(path)
    if file.data is None and not file.error:
        raise refuse("not-found", f"there is no file {path}", "'dshpm export -o dshpm.yml' writes one.")
    try:
        (file.data or b"").decode()
    except UnicodeDecodeError as error:
        cause = (
            "UTF-16, as Windows PowerShell's > writes it" if is_utf16(file.data or b"") else "a code page such as GBK"
        )
        at = Place(path, (file.data or b"").count(b"\n", 0, error.start) + 1)
        hint = "Save it as UTF-8. 'dshpm export -o FILE' needs no redirection."
        raise refuse("bad-setup", f"{path.name} is not UTF-8 but {cause}", hint, at) from None
    if file.error or not isinstance(file.value, (dict, list)):
        cause = str(file.error or "it holds neither a list of sources nor a mapping with 'plugins'")
        hint = "Put a name that starts with @ in quotes." if "'@'" in cause else "Correct that line."
        raise refuse("bad-setup", f"{path.name} cannot be read: {cause}", hint, file.place())
    return _Reader(file, path.absolute().parent, env).setup()


class _Reader:
    def __init__(self, file: YamlFile, base: Path, env: Mapping[str, str]) -> None:
        self.file, self.base, self.env = file, base, env
        self.faults: list[Finding] = []
        self.unset: dict[str, Place] = {}

    def fault(self, path: KeyPath, message: str, hint: str) -> None:
        self.faults.append(Finding("bad-setup", message, hint, self.file.place(path)))

    def setup(self) -> Setup:
        is_list, version = isinstance(self.file.value, list), mapping(self.file.value).get("version")
        if type(version) is int and version != VERSION:
            hint = "Upgrade dshpm." if version > VERSION else f"Write 'version: {VERSION}'."
            message = f"the file has format version {version}, and this dshpm reads version {VERSION}"
            raise refuse("newer-format", message, hint, self.file.place(("version",)))
        value = self.expanded(self.file.value, ())
        fields = {"plugins": value} if is_list else self.checked(value, (), FILE_KEYS)
        plugins = self.entries(fields.get("plugins", []), () if is_list else ("plugins",), PLUGIN_KEYS)
        presets = self.entries(fields.get("presets", []), ("presets",), PRESET_KEYS)
        self.check_patch(fields.get("patch", []))
        builds = fields.get("builds", {})
        self.checked(builds, ("builds",), dict.fromkeys(builds, bool))
        self.check_paths()
        for name, at in self.unset.items():
            self.faults.append(Finding("env-missing", f"the environment variable {name} is not set", "Set it.", at))
        if self.faults:
            raise Refusal(*self.faults)
        young = [str(item) for item in fields.get("release-age-exclude", [])]
        return Setup(self.file, fields.get("profile"), plugins, presets, fields.get("patch", []), builds, young)

    def expanded(self, value: Value, path: KeyPath) -> Value:
        def substitute(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            # CI systems hand over a secret that does not exist as empty text.
            if not self.env.get(found[2]):
                self.unset.setdefault(found[2], self.file.place(path))
            return self.env.get(found[2]) or "unset"

        if isinstance(value, dict):
            return {key: self.expanded(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expanded(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, Js):
            return Js(self.expanded(value.source, path))
        if not isinstance(value, str):
            return value
        text, whole = _REFERENCE.sub(substitute, value), _REFERENCE.fullmatch(value)
        return self.number(text, whole[2], path) if whole and whole[3] and not whole[1] else text

    def number(self, text: str, variable: str, path: KeyPath) -> Value:
        if type(value := scalars.resolve(text.strip())) not in (int, float) and variable not in self.unset:
            self.fault(path, f"the environment variable {variable} is no number", "Correct it, or drop '|number'.")
        return value

    def checked(self, value: dict[str, Value], path: KeyPath, keys: dict[str, type]) -> dict[str, Value]:
        """The keys that are known and well typed. A list or mapping with nothing under it counts as absent."""
        for key, item in value.items():
            if key not in keys:
                self.fault(
                    (*path, key), f"'{key}' is no key here", f"{suggest(key, keys)}The keys are: {', '.join(keys)}."
                )
            elif type(item) is not keys[key] and not (item is None and keys[key] in (list, dict)):
                hint = "Put it in quotes." if keys[key] is str else f"Write {_KINDS[keys[key]]}."
                self.fault((*path, key), f"'{key}' must be {_KINDS[keys[key]]}", hint)
        return {key: item for key, item in value.items() if type(item) is keys.get(key)}

    def entries(self, items: list[Value], path: KeyPath, keys: dict[str, type]) -> list[Entry]:
        found = []
        for index, item in enumerate(items):
            here, known = (*path, index), len(self.faults)
            fields = {"source": item} if isinstance(item, str) else self.checked(mapping(item), here, keys)
            if not {"source", "id"} & fields.keys() and len(self.faults) == known:
                self.fault(here, "this item names no source", "Write '- SOURCE' or '- source: SOURCE'.")
            for name, text in mapping(fields.get("files")).items():
                if not isinstance(text, str) or re.search(r"^/|[\\:\0]|(^|/)\.{0,2}(/|$)", name):
                    self.fault(
                        (*here, "files", name), f"'{name}' must be a path inside the preset, with text", "Correct it."
                    )
            for key in mapping(fields.get("config")):
                try:
                    parse_key(key)
                except TextError as error:
                    self.fault((*here, "config", key), str(error), "Write it as in presets.0.files.0.path.")
            try:
                source = spec.parse(fields["source"], self.base, bare_folders=False) if "source" in fields else None
                if "ref" in fields:
                    spec.parse(f"github:owner/repo#{fields['ref']}", self.base)
                found.append(Entry(source, fields, self.file.place(here)))
            except Refusal as refusal:
                self.fault(here, refusal.findings[0].message, refusal.findings[0].hint)
        return found

    def check_patch(self, items: list[Value]) -> None:
        for path, cause, hint in patch.misshapen(items):
            self.fault(("patch", *path), cause, hint)
        for index, item in enumerate(items):
            if isinstance(item, dict) and not {"id", "insert", "preset"} & item.keys():
                near = "".join(suggest(key, ["id", "insert", "preset"]) for key in item)
                self.fault(("patch", index), "this item has neither id nor insert", near + "Give it one of the two.")

    def check_paths(self) -> None:
        document = self.file.document
        for node in document.root.walk() if document and document.root else ():
            if document and has_escaped_path(document, node):
                at = Place(self.file.path, document.line_at(node.start))
                message = "in double quotes, the backslashes of this path would turn into other characters"
                self.faults.append(Finding("bad-setup", message, "Use single quotes.", at))
