"""settings.yaml, .credentials.yaml and .env, read as DSH reads them. No finding quotes a value or a parser."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dsh_pm.checks.host import failure_severity
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.config_codes import BAD_SETTINGS, ENV_REFUSED
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, Place, error_if, quoted
from dsh_pm.formats.values import (
    MISSING,
    Fields,
    Js,
    KeyPath,
    LimitError,
    Value,
    is_utf16,
    lookup,
    mapping,
    same,
    to_text,
)
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.host.model import Host
from dsh_pm.host.table import Description
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.files import JsonFile, YamlFile, read_or_empty
from dsh_pm.profile.layout import CREDENTIALS, ENV, SETTINGS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.system import context

SETTINGS_MODULE = "@deepseek-ai/dsh-settings-file"
CREDENTIALS_MODULE = "@deepseek-ai/dsh-credentials-local"
FILE_NAMES = {SETTINGS_MODULE: SETTINGS, CREDENTIALS_MODULE: CREDENTIALS}
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_RECORD_NAME = r"[a-z][a-z0-9-]*/[a-z][a-z0-9-]*"
_DOCUMENT_MARKER = rb"(?m)^(?:%|---|\.\.\.)"
_SECTIONS = ("version", "refs", "records")
# One entry of a .env file, as Node's parseEnv reads it: a value in quotes may go on for several lines.
ENV_ENTRY = r"""(?m)^[ \t]*(?:export +)?([^#=\s]+)[ \t]*=[ \t]*("[^"]*"|'[^']*'|`[^`]*`)?(.*)"""

Flaw = tuple[Diagnostic, KeyPath]

SETTINGS_NOT_A_MAPPING = BAD_SETTINGS.variant(
    "DSH cannot read {file}: it must be a mapping of sections", "Write each section as 'NAME:' with its keys below."
)
UNOPENED = BAD_SETTINGS.variant("DSH cannot read {file}: {cause}", "Check the file and its permissions.")
SETTING_MASKS = general.MASKED.variant(
    "{file} sets {section}.{key}, which wins over {key} in the config of row '{row}'",
    "Change it in DSH's settings, or delete it from {file}.",
)
BAD_SETTING = BAD_SETTINGS.variant(
    "DSH ignores the section {section} of {file}: {key} must be {expected}", "Fix that line by hand.", WARNING
)
BAD_CREDENTIALS = Diagnostic(
    "credentials-invalid",
    ERROR,
    message="DSH cannot read {file}: it is not valid YAML",
    hint="Fix that line by hand. Put a value that has special characters in single quotes.",
    explanation="DSH reads `.credentials.yaml` in its home at each start, and fails if the file does not parse, has "
    "the layout of another DSH version, or can be read by other users. dshpm never prints its values.",
)
CREDENTIALS_EXPOSED = BAD_CREDENTIALS.variant(
    "DSH refuses {file}, because other users have access to it (mode {mode})", "Run: chmod 600 {path}"
)
CREDENTIALS_NOT_A_MAPPING = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a mapping is expected here",
    "Write each entry as 'NAME: VALUE', with a space after the colon.",
)
CREDENTIALS_TOO_NEW = BAD_CREDENTIALS.variant(
    "{host} cannot read {file}, which a newer DSH wrote",
    "Use the newer DSH, or give each DSH its own DSH_HOME. This one reads only lines of 'NAME: VALUE'.",
)
CREDENTIALS_VERSION = BAD_CREDENTIALS.variant(
    "{host} cannot read {file}: it reads only 'version: 1'", "Use the DSH that wrote the file, or fix that line."
)
CREDENTIALS_NOT_UPGRADED = BAD_CREDENTIALS.variant(
    "{host} cannot upgrade {file} from the older layout, because it has a byte order mark or a document marker",
    "Save it as UTF-8 without a BOM, and delete any line that starts with ---, ... or %.",
)
STRAY_CREDENTIAL = BAD_CREDENTIALS.variant(
    "{host} cannot read {file}: an entry is outside refs:", "Move that line under 'refs:', and indent it."
)
CREDENTIAL_NAME = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a name in it is not valid",
    "A name has only letters, digits and _, as in DEEPSEEK_API_KEY.",
)
CREDENTIAL_VALUE = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a value in it is empty or is not a string", "Put the value in quotes, or delete the line."
)
CREDENTIAL_RECORD = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a record in it is not valid", "Delete that record, and sign in again in DSH."
)
ENV_REFUSED_HERE = ENV_REFUSED.variant(
    "{host} does not start in the current folder, because the .env file here sets {subject}",
    "Start DSH in another folder, or delete that line and set the variable in the shell.",
)
ENV_ONLY_IN_HOME = ENV_REFUSED.variant(
    ENV_REFUSED_HERE.message, "Start DSH in another folder, or move that line to {home_file}"
)
ENV_IS_UTF16 = Diagnostic(
    "env-ignored",
    WARNING,
    message="DSH ignores every variable in this .env file, because it is saved as UTF-16",
    hint="Save it as UTF-8 without a BOM.",
    explanation="DSH reads a `.env` file as UTF-8, and takes a byte order mark (BOM) for a part of the first name. "
    "Windows PowerShell 5.1 writes UTF-16 with `>`, and a BOM with `-Encoding utf8`. Save the file as UTF-8 "
    "without a BOM.",
)
ENV_HAS_BOM = ENV_IS_UTF16.variant(
    "DSH ignores the first variable in this .env file, because a byte order mark (BOM) stands before its name",
    "Save it as UTF-8 without a BOM.",
)
FILE_UNLOCATED = general.UNKNOWN.variant(
    "the file of row '{row}' was not checked, because a !!js expression gives its path"
)
FILE_UNCHECKED = general.UNKNOWN.variant(
    "{file} was not checked, because it uses a YAML tag or is over one of dshpm's limits",
    "A value that starts with ! needs quotes.",
)


def path_of(row: Row, home: Path) -> Path | None:
    """Return the file that the row reads, or None if that depends on an expression or on the current folder."""
    config = row.fields.get("config")
    given_path = mapping(config).get("path")
    given_home = mapping(config).get("dshHome")
    if isinstance(config, Js) or not isinstance(given_path or given_home or "", str):
        return None
    name = FILE_NAMES[str(row.module)]
    if given_path:
        path = Path(str(given_path))
    elif given_home:
        path = Path(context.expand_user(str(given_home)), name)
    else:
        path = home / name
    return path if path.is_absolute() else None


def settings_files(profile: Profile) -> Iterator[Path]:
    """Yield the file of each row that reads settings, where its place is known."""
    for row in profile.tree.rows:
        if row.module == SETTINGS_MODULE and row.is_on is not False:
            path = path_of(row, profile.layout.home)
            if path:
                yield path


def home_file_faults(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        if str(row.module) not in FILE_NAMES or row.is_on is False:
            continue
        path = path_of(row, profile.layout.home)
        if path is None:
            yield FILE_UNLOCATED(row=row.label, at=row.setters("config")[-1].place("config"), subject=row.label)
            continue
        check = _settings_faults if row.module == SETTINGS_MODULE else _credential_faults
        for finding in check(profile, path):
            if finding.is_error:
                finding = replace(finding, severity=failure_severity(profile, row))
            yield finding


def _describe_parse_error(file: YamlFile | JsonFile, invalid: Diagnostic) -> Finding:
    assert file.error is not None
    name = Path(file.path).name
    if file.data is None:
        return replace(UNOPENED(file=name, cause=file.error, at=file.place(), subject=name), code=invalid.code)
    # DSH's parser for these files lets an unknown tag pass, and dshpm's does not.
    if _has_tag(file.data, file.error.line) or isinstance(file.error, LimitError):
        return FILE_UNCHECKED(file=name, at=file.place(), subject=name)
    return invalid(file=name, format="JSON" if isinstance(file, JsonFile) else "YAML", at=file.place(), subject=name)


def _has_tag(data: bytes, line: int | None) -> bool:
    lines = data.split(b"\n")
    if not line or line > len(lines):
        return False
    return re.search(rb"[:-]\s+![!\w]", lines[line - 1]) is not None


def _settings_faults(profile: Profile, path: Path) -> Iterator[Finding]:
    file: YamlFile | JsonFile
    if path.suffix == ".json":
        file = profile.json(path)
        sections: Value = file.fields
    else:
        file = profile.yaml(path)
        sections = file.value
    if file.error and (file.data is None or file.data.strip()):
        yield _describe_parse_error(file, BAD_SETTINGS)
        return
    if not _is_mapping(sections):
        yield SETTINGS_NOT_A_MAPPING(file=path.name, at=file.place(), subject=path.name)
    for name, section in mapping(sections).items():
        known = profile.host.surface.settings.get(name, {"row": None, "schema": None})
        # A plugin's section is, by custom, named after its row.
        row = profile.tree.row(known["row"] or name)
        if row and row.is_on is not False:
            wrong = known["schema"] and list(_find_wrong_settings(file, name, section, known["schema"]))
            yield from wrong or _find_masked_keys(profile, file, name, section, row)


def _find_wrong_settings(
    file: YamlFile | JsonFile, name: str, section: Value, schema: Description
) -> Iterator[Finding]:
    from dsh_pm.checks.config import values
    from dsh_pm.checks.config.schema import Schema, expectation

    for fault in values.faults(Schema(schema), section):
        # What a section leaves out comes from the row's config.
        if lookup(section, fault.path) is MISSING or fault.problem is not values.Problem.WRONG_VALUE:
            continue
        path = (name, *fault.path)
        key = format_key(path)
        expected = expectation(fault.expected)
        at = file.place(path)
        yield BAD_SETTING(section=name, file=Path(file.path).name, key=key, expected=expected, at=at, subject=key)


def _find_masked_keys(
    profile: Profile, file: YamlFile | JsonFile, name: str, section: Value, row: Row
) -> Iterator[Finding]:
    """Only the values that someone chose count: a setting is meant to win over the row's own."""
    setters = row.setters("config")
    if not setters:
        return
    setter = setters[-1]
    if setter.layer.tier is Tier.IN_BOX or (setter is row.origin and not setter.layer.is_users):
        return
    config = row.fields["config"]
    beneath = setters[-2].fields["config"] if len(setters) > 1 else MISSING
    for path in _differences(config, section, ()):
        if path and not same(lookup(config, path), lookup(beneath, path)):
            yield SETTING_MASKS(
                file=Path(file.path).name,
                section=name,
                key=format_key(path),
                row=row.label,
                config_path=path,
                at=setter.place("config", *path),
                see=file.place((name, *path)),
                plugin=owner(profile, row),
                subject=f"{row.label} {format_key(path)}",
            )


def _differences(config: Value, settings: Value, path: KeyPath) -> Iterator[KeyPath]:
    """Settings are merged into the config, mapping by mapping."""
    if isinstance(config, dict) and isinstance(settings, dict):
        for key, setting in settings.items():
            if key in config:
                yield from _differences(config[key], setting, (*path, key))
    elif not same(config, settings):
        yield path


def _credential_faults(profile: Profile, path: Path) -> Iterator[Finding]:
    file = profile.yaml(path)
    # A file that dshpm is about to write gets the right mode.
    if file.data is not None and path not in profile.edits and os.name != "nt":
        mode = path.stat().st_mode & 0o777
        if mode & 0o077:
            argument = quoted(str(path))
            yield CREDENTIALS_EXPOSED(file=path.name, mode=f"{mode:o}", path=argument, at=Place(path), subject="mode")
    if file.error:
        yield _describe_parse_error(file, BAD_CREDENTIALS)
    elif file.data is not None:
        first_flaw = next(_check_credentials(file, profile.host), None)
        if first_flaw:
            diagnostic, key = first_flaw
            yield diagnostic(file=path.name, host=profile.host, at=file.place(key), subject=path.name)


def _read_env(profile: Profile, path: Path) -> bytes:
    # A virtual environment is often called .env too, and some password managers put a pipe there.
    if path not in profile.edits and not os.path.isfile(path):
        return b""
    return read_or_empty(path, profile.read)  # DSH warns of a file that it cannot read, and starts.


def ignored_variables(profile: Profile, folder: Path) -> Iterator[Finding]:
    """Yield a finding if the encoding of the folder's .env hides variables from DSH."""
    path = folder / ENV
    data = _read_env(profile, path)
    text = to_text(data)
    if is_utf16(data) and re.search(ENV_ENTRY, text):
        yield ENV_IS_UTF16(at=Place(path), subject=str(path))
    elif data.startswith(codecs.BOM_UTF8) and re.match(ENV_ENTRY, text):
        yield ENV_HAS_BOM(at=Place(path, 1), subject=str(path))


def env_faults(profile: Profile, folder: Path) -> Iterator[Finding]:
    """Yield a finding for each line of the folder's .env that stops DSH. Its subject is the variable's name."""
    path = folder / ENV
    text = _read_env(profile, path).decode("utf-8", "replace").replace("\r", "")
    host = profile.host
    in_home = folder == profile.layout.home
    line = 1
    counted_to = 0
    for entry in re.finditer(ENV_ENTRY, text):
        line += text.count("\n", counted_to, entry.start())
        counted_to = entry.start()
        name = entry[1]
        if not host.refuses_in_env_file(name, in_home):
            continue
        if in_home:
            diagnostic = ENV_REFUSED
        elif host.refuses_in_env_file(name, in_home=True):
            diagnostic = ENV_REFUSED_HERE
        else:
            diagnostic = ENV_ONLY_IN_HOME
        # Where the list of another version stands in, the fault is only likely.
        severity = error_if(host.is_recorded and host.known.env)
        yield diagnostic(
            host=host, home_file=profile.layout.home / ENV, at=Place(path, line), subject=name, severity=severity
        )


def env_file(profile: Profile) -> Iterator[Finding]:
    return env_faults(profile, profile.layout.home)


def current_folder(profile: Profile) -> Iterator[Finding]:
    """Check the .env of the current folder. It is no part of the profile, so this is not one of the rules."""
    if profile.layout.name == "desktop":
        return  # The app is not started from a shell.
    try:
        folder = Path.cwd()
    except FileNotFoundError:
        return
    if folder != profile.layout.home.resolve():
        yield from env_faults(profile, folder)
        yield from ignored_variables(profile, folder)


def _is_mapping(value: Value) -> bool:
    return value is None or value is MISSING or isinstance(value, dict)


def _check_credentials(file: YamlFile, host: Host) -> Iterator[Flaw]:
    fields = mapping(file.value)
    exports = host.surface.export_names(CREDENTIALS_MODULE)
    is_versioned = "DOCUMENT_VERSION" in (exports or ())
    is_unversioned = exports is not None and not is_versioned
    if not _is_mapping(file.value):
        yield CREDENTIALS_NOT_A_MAPPING, ()
    elif is_unversioned and type(fields.get("version")) is int:
        yield CREDENTIALS_TOO_NEW, ("version",)
    elif is_unversioned or "version" not in fields:
        yield from _check_entries(fields, ())
        # A host with the newer layout upgrades the file by indenting its lines.
        data = file.data or b""
        if is_versioned and fields and (data.startswith(codecs.BOM_UTF8) or re.search(_DOCUMENT_MARKER, data)):
            yield CREDENTIALS_NOT_UPGRADED, ()
    elif fields["version"] == 1 and fields["version"] is not True:
        yield from _check_versioned(fields, host)
    elif is_versioned:
        yield CREDENTIALS_VERSION, ("version",)


def _check_versioned(fields: Fields, host: Host) -> Iterator[Flaw]:
    stray = {key: value for key, value in fields.items() if key not in _SECTIONS}
    if stray and not host.abilities.moves_stray_credentials:
        yield STRAY_CREDENTIAL, (next(iter(stray)),)
    yield from _check_entries(stray, ())
    yield from _check_entries(fields.get("refs"), ("refs",))
    if not _is_mapping(fields.get("records")):
        yield CREDENTIALS_NOT_A_MAPPING, ("records",)
    for name, record in mapping(fields.get("records")).items():
        if not re.fullmatch(_RECORD_NAME, name) or not _is_record(record):
            yield CREDENTIAL_RECORD, ("records", name)


def _check_entries(section: Value, path: KeyPath) -> Iterator[Flaw]:
    if not _is_mapping(section):
        yield CREDENTIALS_NOT_A_MAPPING, path
    for name, value in mapping(section).items():
        if not re.fullmatch(_NAME, name):
            yield CREDENTIAL_NAME, (*path, name)
        elif not _is_text(value):
            yield CREDENTIAL_VALUE, (*path, name)


def _is_text(value: Value) -> bool:
    return isinstance(value, (str, Js)) and value != ""


def _is_record(value: Value) -> bool:
    record = mapping(value)
    if record.get("kind") == "grant":
        return record.keys() == {"kind", "payload"}
    if record.get("kind") != "api-key" or not record.keys() <= {"kind", "key", "env"}:
        return False
    if "key" in record and not _is_text(record["key"]):
        return False
    return not any(_check_entries(record.get("env"), ()))


RULES = (home_file_faults, env_file)
