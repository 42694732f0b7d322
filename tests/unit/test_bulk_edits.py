"""The number of parses does not grow with the number of items that an edit touches."""

import json
import sys

import pytest

from dsh_pm.formats import json_edit, yaml_document, yaml_edit, yaml_render
from dsh_pm.formats.matching import Matcher
from dsh_pm.formats.values import same
from dsh_pm.formats.yaml_document import Document
from dsh_pm.profile import patch

ROWS = [{"id": f"r{number}", "config": {"n": 1}} for number in range(200)]
STYLES = {
    "block": lambda items: "# top\n" + yaml_render.dump(items).replace("\n- ", "\n# note\n- "),
    "crlf": lambda items: yaml_render.dump(items).replace("\n", "\r\n"),
    "json": lambda items: json.dumps(items, indent=2),
}


@pytest.fixture
def parsed(monkeypatch):
    sizes, parse = [], yaml_document.parse
    monkeypatch.setattr(yaml_document, "parse", lambda text: sizes.append(len(text)) or parse(text))
    return sizes


@pytest.mark.parametrize("style", STYLES)
def test_changing_adding_and_deleting_many_items(parsed, style):
    document = Document(STYLES[style](ROWS))
    wanted = []
    for index, row in enumerate(ROWS):
        wanted += [[row], [{**row, "config": {"n": 2}}], [row], [], [row, {"id": f"new{index}"}]][index % 5]
    edited = yaml_edit.put(document, (), wanted)
    assert edited.value == wanted and edited.text.count("#") == document.text.count("#")
    assert sum(parsed) < 10 * len(document.text)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("items", [[{"insert": ROWS}], [{"insert": [row]} for row in ROWS]], ids=["one", "many"])
def test_taking_out_all_rows(parsed, style, items):
    document = Document(STYLES[style](items))
    paths = [(index, "insert", row) for index, item in enumerate(items) for row in range(len(item["insert"]))]
    edited = patch.take_out_all(document, paths)
    assert edited.value == [] and edited.text.count("#") == document.text.count("#")
    assert sum(parsed) < 4 * len(document.text)


def test_the_matcher_finds_each_changed_line():
    old = [line for row in ROWS for line in (row["id"], "config", "n: 1")]
    new = [line.replace("n: 1", "n: 2") for line in old]
    changes = [(verb, end - start) for verb, start, end, *_ in Matcher(old, new).get_opcodes() if verb != "equal"]
    assert changes == [("replace", 1)] * len(ROWS)


def test_yaml_is_read_and_edited_without_the_c_parser(monkeypatch):
    text = "# 插件\n- id: a  # note\n  config: {n: 017, s: !!js x}\n  text: >\n    a\n    b\n- 😀\n"
    fast = yaml_edit.put(Document(text), (0, "config", "m"), 2)
    monkeypatch.setitem(sys.modules, "_ruamel_yaml", None)
    slow = yaml_edit.put(Document(text), (0, "config", "m"), 2)
    assert slow.text == fast.text and same(slow.value, fast.value)


@pytest.mark.parametrize(
    ("broken", "fixed"),
    [
        (b'{\r\n  // note\r\n  "a": [1,], /* b */\r\n}\r\n', b'{\r\n  "a": [1]\r\n}\r\n'),
        (b'// top\n{"a": "http://x/*,]\\"", // why\n}', b'{"a": "http://x/*,]\\""\n}'),
        (b'{"a": 1 "b": 2,}', None),
    ],
)
def test_comments_and_trailing_commas_are_taken_out_of_json(broken, fixed):
    assert json_edit.repaired(broken) == fixed
