"""Taking a row's config from a block of YAML, as a plugin's README shows it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from dsh_pm.changes import config
from dsh_pm.checks.config import schema
from dsh_pm.diagnostics.config_codes import PLACEHOLDER
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Place, Refusal, first_few
from dsh_pm.formats import yaml_repair
from dsh_pm.formats.values import MISSING, Fields, KeyPath, TextError, Value, leaves, lookup, mapping, mappings, same
from dsh_pm.formats.yaml_document import Document
from dsh_pm.language import _
from dsh_pm.profile.model import Profile
from dsh_pm.profile.patch import ROW_FIELDS

_YAML_LANGUAGES = ("", "yaml", "yml", "json", "jsonc", "text")
_MOST_NAMED = 5
_IN_PLACE_OF_A_SECRET = r"(?i)\A\Z|xxx|\.\.\.|\*\*\*|\$\{|\A\$[A-Z_]+\Z|[^ -~]|change.?me|replace|example|placeholder"
"""What a README writes where your key belongs. A real key has only ASCII characters."""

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
LEFT_OUT = BAD_BLOCK.variant("only the config of row '{row}' is used, and this is left out: {parts}", "", WARNING)
OWN_VALUE_STAYS = PLACEHOLDER.variant(
    "the text has only a placeholder for {key}, so its present value stays",
    "To set that text anyway, give it as KEY=VALUE.",
)
ODD_SPACE = BAD_BLOCK.variant(
    "the space before this key is not ASCII, so YAML reads it as a part of the key", "Type that space again."
)
BRACES = BAD_BLOCK.variant(
    "YAML reads the braces on this line as a mapping inside a key", "If they are a part of a text, put it in quotes."
)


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


def set_from(profile: Profile, name: str, text: str, file: str) -> Profile:
    """Set the keys that the text names for this row."""
    target = config.find_editable(profile, name)
    chosen = _Reader(target).choose(_blocks(text), file)
    at = Place(file, chosen.line)
    if "\ufffd" in str(chosen.config):
        raise BAD_ENCODING.refusal(at=at)
    masked = config.masked(target)
    settings = []
    for key, value in _settings(chosen.config, target.row.config, ()):
        placeholders = []
        for path, leaf in leaves(value, key):
            holds_secret = lookup(masked, path) != lookup(target.row.config, path)
            if config.is_placeholder(leaf) or (holds_secret and _is_no_real_secret(leaf)):
                placeholders.append(path)
        if placeholders and lookup(target.row.config, key) not in (MISSING, None, "", [], {}):
            profile = profile.noting(OWN_VALUE_STAYS(key=yaml_repair.format_key(key), at=at))
            continue
        profile = profile.noting(*(PLACEHOLDER(key=yaml_repair.format_key(path), at=at) for path in placeholders))
        settings.append((key, value))
    if settings:
        profile = config.set_keys(profile, name, settings)
    if chosen.left_out:
        return profile.noting(LEFT_OUT(row=target.row.label, parts=first_few(chosen.left_out, _MOST_NAMED), at=at))
    return profile


def _is_no_real_secret(value: Value) -> bool:
    return value is None or (isinstance(value, str) and re.search(_IN_PLACE_OF_A_SECRET, value) is not None)


def _settings(new: Fields, old: Fields, path: KeyPath) -> Iterator[config.Setting]:
    """Go into the mappings that both have, so that their other keys stay too. A list is one value."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _settings(value, mapping(old[key]), (*path, key))
        else:
            yield (*path, key), value


def parse(text: str, file: str, lines_above: int = 0) -> Document:
    """Parse a config that a person wrote or copied. Refuse the slips that are valid YAML, and make a key by accident."""
    try:
        document = yaml_repair.parse_with_windows_paths(text)
    except TextError as error:
        at = Place(file, lines_above + (error.line or 1))
        raise BAD_BLOCK.refusal(cause=error, advice=error.hint or _("Fix that line."), at=at) from None
    for node in document.walk():
        for key in node.keys:
            # A web page indents with no-break spaces, and a Chinese keyboard types wide ones.
            has_odd_space = key.style == "" and not str(key.value)[:1].isprintable()
            if has_odd_space or key.children:
                diagnostic = ODD_SPACE if has_odd_space else BRACES
                raise diagnostic.refusal(at=Place(file, lines_above + document.line_at(key.start)))
    return document


def _blocks(text: str) -> list[_Block]:
    """Return the whole text if it is YAML, and else its code blocks. A YAML text may well have a fence in a value."""
    from markdown_it import MarkdownIt

    with suppress(Refusal):
        if isinstance(parse(text, "").value, (dict, list)):
            return [_Block(text)]
    tokens = MarkdownIt("commonmark", {"html": False}).parse(textwrap.dedent(text))
    fences = [token for token in tokens if token.type == "fence" and token.content.strip()]
    if not fences:
        # A selection may have taken only the closing fence along.
        return [_Block(re.sub(r"(?m)^ *```\s*\Z", "", text))]
    blocks = []
    for fence in fences:
        language = re.split(r"\W", fence.info.strip().lower())[0]
        if fence.map and language in _YAML_LANGUAGES:
            blocks.append(_Block(fence.content, fence.map[0] + 1, is_in_prose=len(tokens) > 1))
    return blocks


class _Reader:
    """Finds the config of one row in blocks of YAML."""

    def __init__(self, target: config.Target) -> None:
        self.row = target.row
        self.tree = target.view.tree
        config.import_schemas([target])
        listed = schema.keys(config.known_schema(target.view, target.configured), self.row.config)
        self.known_keys = {key.path[0] for key in listed if key.path}
        self.names = {self.row.label, str(self.row.module), self.row.package_name} - self.known_keys

    def choose(self, blocks: Sequence[_Block], file: str) -> _Candidate:
        """Return the one config that the blocks hold for the row."""
        label = self.row.label
        candidates: list[_Candidate] = []
        shown_labels: list[str] = []
        for block in blocks:
            try:
                document = parse(block.text, file, block.lines_above)
            except Refusal:
                # A page may have blocks that are no YAML. One that names the row may be the one that is meant.
                if not block.is_in_prose or re.search(rf"id: *['\"]?{re.escape(label)}(?![\w-])", block.text):
                    raise
                continue
            shown_rows = dict(self.shown_rows(document.value, ()))
            shown_labels += map(_label, shown_rows.values())
            if shown_rows:
                in_block = self.row_candidates(document, shown_rows)
            else:
                in_block = self.bare_candidates(document, block.is_in_prose)
            for candidate in in_block:
                # A page in two languages shows the same config twice.
                if not any(same(candidate.config, earlier.config) for earlier in candidates):
                    candidates.append(candidate._replace(line=block.lines_above + candidate.line))

        if len(candidates) > 1:
            lines = first_few([str(candidate.line) for candidate in candidates], _MOST_NAMED)
            raise SEVERAL_CONFIGS.refusal(row=label, lines=lines, at=Place(file))
        if candidates:
            return candidates[0]
        if shown_labels and label not in shown_labels and self.row.module not in shown_labels:
            others = [f"'{other}'" for other in dict.fromkeys(shown_labels)]
            raise FOR_OTHER_ROWS.refusal(row=label, others=first_few(others, _MOST_NAMED), at=Place(file))
        raise NO_CONFIG.refusal(row=label, at=Place(file))

    def shown_rows(self, value: Value, path: KeyPath) -> Iterator[tuple[KeyPath, Fields]]:
        """Yield what a block says of each row, in the form of a patch file's row. Bare keys are no row."""
        fields = mapping(value)
        holder = self.key_of_inner_rows(fields)
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self.shown_rows(item, (*path, index))
        elif holder:
            yield from self.shown_rows(fields[holder], (*path, holder))
        elif self.is_row(fields, is_nested=bool(path)):
            yield path, fields
        elif self.has_sections(fields):
            for name, section in fields.items():
                row_id = self.row.label if name in self.names else name
                yield (*path, name), {**self.as_row(mapping(section)), "id": row_id}

    def key_of_inner_rows(self, fields: Fields) -> str | None:
        """DSH knows only `insert` and groups, but READMEs also put the row under `update` or `plugins`."""
        if mappings(fields.get("insert")):
            return "insert"
        if fields.get("group") and isinstance(fields.get("config"), list):
            return "config"
        for key in ("update", "plugins"):
            inner_names = {*mapping(fields.get(key)), *map(_label, mappings(fields.get(key)))}
            if key not in self.known_keys and inner_names & self.names:
                return key
        return None

    def is_row(self, fields: Fields, is_nested: bool) -> bool:
        if "id" not in fields and "name" not in fields:
            return False
        if is_nested:
            return True
        # A config may have a key `name` or `id` of its own.
        if not fields.keys() <= ROW_FIELDS or fields.keys() <= self.known_keys:
            return False
        return "config" in fields or fields.get("id") == self.row.label or {"id", "name"} <= fields.keys()

    def has_sections(self, fields: Fields) -> bool:
        """Say whether each key is the name of a row, as in DSH's settings.yaml, and one of them names this row."""
        if fields.keys() & self.known_keys or not fields.keys() & self.names:
            return False
        return all(isinstance(section, dict) for section in fields.values())

    def as_row(self, fields: Fields) -> Fields:
        """The keys may stand alone, or under `config`."""
        if "config" in fields and "config" not in self.known_keys and fields.keys() <= ROW_FIELDS:
            return fields
        return {"config": fields}

    def row_candidates(self, document: Document, shown_rows: dict[KeyPath, Fields]) -> Iterator[_Candidate]:
        """The id decides. A page may give the row another id than it has here, and then the module does."""
        paths = [path for path, fields in shown_rows.items() if _label(fields) == self.row.label]
        if not paths:
            for path, fields in shown_rows.items():
                if fields.get("name") == self.row.module and not self.tree.row(_label(fields)):
                    paths.append(path)
        for path in paths:
            fields = shown_rows[path]
            other_rows = [_label(other) for other in shown_rows.values() if other is not fields]
            if mapping(fields.get("config")):
                yield _Candidate(mapping(fields["config"]), document.line(path), self.left_out(fields) + other_rows)

    def bare_candidates(self, document: Document, is_in_prose: bool) -> Iterator[_Candidate]:
        fields = self.as_row(mapping(document.value))
        keys = mapping(fields["config"])
        is_mostly_known = len(keys.keys() & self.known_keys) * 2 > len(keys)
        if keys and (is_mostly_known or not is_in_prose):
            yield _Candidate(keys, document.line(()), self.left_out(fields))

    def left_out(self, shown_row: Fields) -> list[str]:
        """Return the fields, besides the config, in which the shown row differs from the real one."""
        keys = []
        for key, value in shown_row.items():
            if key not in ("id", "name", "config") and not same(value or None, self.row.fields.get(key) or None):
                keys.append(key)
        return keys


def _label(fields: Fields) -> str:
    return str(fields.get("id") or fields.get("name"))
