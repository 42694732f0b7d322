"""The number of parses does not grow with the number of items that an edit touches."""

import json
import sys

import pytest

from dsh_pm.formats import json_edit, yaml_document, yaml_edit, yaml_render
from dsh_pm.formats.merge import Matcher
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


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "items",
    [[{"insert": ROWS}], [{"insert": [row]} for row in ROWS], [{"insert": [row, {"id": "stays"}]} for row in ROWS]],
    ids=["one", "many", "shared"],
)
def test_turning_many_rows_into_overrides(parsed, style, items):
    document = Document(STYLES[style](items))
    paths = []
    for index, item in enumerate(items):
        paths += [(index, "insert", position) for position, row in enumerate(item["insert"]) if "config" in row]
    edited = patch.inserts_to_overrides(document, paths)
    assert [item for item in edited.value if item != {"insert": [{"id": "stays"}]}] == ROWS
    assert edited.text.count("#") == document.text.count("#")
    assert sum(parsed) < 8 * len(document.text)


def test_rows_that_become_overrides_keep_their_comments_and_anchors():
    rows = "- insert:  # all\n    # first\n    - id: a\n      config: &c {n: 1}  # own\n    # second\n    - {id: b, config: *c}\n"
    edited = patch.inserts_to_overrides(Document(rows), [(0, "insert", 0), (0, "insert", 1)])
    assert edited.text == "# all\n# first\n- id: a\n  config: &c {n: 1}  # own\n# second\n- {id: b, config: *c}\n"


@pytest.mark.parametrize("style", STYLES)
def test_changing_adding_and_deleting_many_keys(parsed, style):
    document = Document(STYLES[style]([{"config": {f"key{number}": number for number in range(300)}}]))
    wanted = {f"key{number}": -number for number in range(100, 400)}
    edited = yaml_edit.put(document, (0, "config"), wanted)
    assert list(edited.value[0]["config"].items()) == list(wanted.items())
    assert sum(parsed) < 15 * len(document.text)


def test_changing_many_items_that_use_an_alias(parsed):
    items = "".join(f"- id: r{number}\n  config: {{n: 1, shared: *base}}\n" for number in range(200))
    document = Document("- id: base\n  config: &base {a: [1, 2]}\n" + items)
    wanted = [document.value[0], *({**item, "config": {**item["config"], "n": 2}} for item in document.value[1:])]
    assert yaml_edit.put(document, (), wanted).text == document.text.replace("n: 1", "n: 2")
    assert sum(parsed) < 15 * len(document.text)


def test_the_matcher_finds_each_changed_line():
    old = [line for row in ROWS for line in (row["id"], "config", "n: 1")]
    new = [line.replace("n: 1", "n: 2") for line in old]
    changes = [(verb, end - start) for verb, start, end, *_ in Matcher(old, new).get_opcodes() if verb != "equal"]
    assert changes == [("replace", 1)] * len(ROWS)


def test_yaml_is_read_and_edited_without_the_c_parser(monkeypatch):
    text = "# 插件\n- id: a  # note\n  config: {n: 017, s: !!js x}\n  text: >\n    a\n    b\n- 😀\n"
    fast = yaml_edit.put(Document(text), (0, "config", "m"), 2)
    monkeypatch.setitem(sys.modules, "ruamel.yaml.cyaml", None)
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


def test_a_key_and_a_key_inside_its_neighbour_are_deleted_together():
    document = Document("a: 1\nb:\n  c: 2\n  d: 3  # stays\ne: 4\n")
    assert yaml_edit.delete_all(document, [("e",), ("b", "c")]).text == "a: 1\nb:\n  d: 3  # stays\n"


@pytest.mark.parametrize("style", STYLES)
def test_replacing_every_key_of_many_items(parsed, style):
    document = Document(STYLES[style](ROWS))
    wanted = [{"insert": [row]} for row in ROWS]
    edited = yaml_edit.put(document, (), wanted)
    assert edited.value == wanted and edited.text.count("#") == document.text.count("#")
    assert sum(parsed) < 6 * len(document.text)


def test_an_anchor_goes_together_with_its_alias():
    document = Document("- a: 1\n- b: &shared 2\n- c: *shared\n  d: 3\n")
    assert yaml_edit.delete_all(document, [(1,), (2, "c")]).text == "- a: 1\n- d: 3\n"
