import json
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_pm.formats import json_edit, secrets, yaml_document, yaml_edit, yaml_render, yaml_repair
from dsh_pm.formats.merge import Conflict, merge
from dsh_pm.formats.values import MISSING, Js, LimitError, TextError, assigned, lookup, same
from dsh_pm.formats.yaml_document import Document
from dsh_pm.profile import patch

AWKWARD = [
    "",
    " ",
    "no",
    "1e3",
    "017",
    "@a/b",
    "a: b",
    "a #b",
    "D:\\x\\*.md",
    "it's",
    "插件",
    "😀",
    "a\nb\n",
    "a\n\n b",
    "- x",
    "[",
    "~",
    "http://x",
    "<<",
]
KEYS = st.sampled_from(["id", "name", "config", "a b", "键", "1", "x.y", "@k", ""])
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-9, 9),
    st.floats(),
    st.sampled_from(AWKWARD),
    st.text(max_size=4),
    st.sampled_from(AWKWARD[2:]).map(Js),
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=8
)


@st.composite
def files(draw):
    """A list in one of the styles that people write, with a comment above each item."""
    items, margin = draw(st.lists(VALUES, max_size=4)), " " * draw(st.sampled_from([0, 0, 2]))
    wide = draw(st.booleans())
    lines = ["# head", *(["---"] * draw(st.booleans()))]
    for index, item in enumerate(items):
        text = draw(st.sampled_from([yaml_render.list_item(item), [f"- {yaml_render.inline(item)}  # tail"]]))
        if wide and len(text) > 1:
            text = ["-   " + text[0][2:], *yaml_render.indent(text[1:], 2)]
        lines += [f"# above {index}", *(margin + line if line else "" for line in text), *[""] * draw(st.booleans())]
    lines += ["[]"] * (not items) + draw(st.sampled_from([[], [""], ["# foot", ""]]))
    if lines[-1] and "|" in "".join(lines):
        lines.append("")
    return Document(draw(st.sampled_from(["", "\ufeff"])) + draw(st.sampled_from(["\n", "\r\n"])).join(lines))


def paths(value, path=()):
    yield path
    for step, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from paths(item, (*path, step))


def assert_rest_is_untouched(before, after, index):
    start = before.line_start(before.opening(before.root, index))
    end = before.line_end(before.root.children[index].end)
    assert after.bom == before.bom
    assert after.text.startswith(before.text[:start].rstrip()) and after.text.endswith(before.text[end:].lstrip())
    assert ("\n" not in after.text.replace("\r\n", "")) == (before.eol == "\r\n") or "\n" not in after.text


@given(VALUES)
def test_any_value_reads_back_in_block_and_in_flow_style(value):
    assert same(Document(yaml_render.dump([value])).value, [value])
    assert same(Document(yaml_render.inline([value])).value, [value])


@given(files(), VALUES, st.data())
def test_any_put_gives_the_value_and_leaves_other_items_alone(document, value, data):
    if not document.value:
        return
    path = data.draw(st.sampled_from(list(paths(document.value))[1:]))
    if isinstance(inner := lookup(document.value, path), (dict, list)) and data.draw(st.booleans()):
        path = (*path, len(inner) if isinstance(inner, list) else data.draw(KEYS))
    edited = yaml_edit.put(document, path, value)
    assert same(Document.from_bytes(edited.to_bytes()).value, assigned(document.value, path, value))
    assert_rest_is_untouched(document, edited, path[0])
    assert yaml_edit.put(edited, path, value) is edited


@given(files(), st.booleans(), st.data())
def test_any_delete_gives_the_value_and_leaves_other_items_alone(document, keep_comments, data):
    if not document.value:
        return
    path = data.draw(st.sampled_from(list(paths(document.value))[1:]))
    edited = yaml_edit.delete(document, path, keep_comments)
    assert same(edited.value, assigned(document.value, path, MISSING))
    assert_rest_is_untouched(document, edited, path[0])
    assert not keep_comments or edited.text.count("# tail") == document.text.count("# tail")


@given(files(), st.data())
def test_many_edits_at_once_give_the_value_and_keep_the_comments_between_items(document, data):
    wanted = document.value
    for _edit in range(4):
        inner = list(paths(wanted))[1:]
        if inner:
            wanted = assigned(wanted, data.draw(st.sampled_from(inner)), data.draw(st.just(MISSING) | VALUES))
    edited = yaml_edit.put(document, (), wanted)
    assert same(edited.value, wanted)
    assert not wanted or edited.text.count("# above") == document.text.count("# above")


@given(files(), st.dictionaries(KEYS, VALUES, min_size=1, max_size=3))
def test_append_then_delete_gives_the_file_back(document, item):
    added = patch.append(document, item)
    assert yaml_edit.delete(added, (len(document.value),)).to_bytes() == document.to_bytes()


@pytest.mark.parametrize("empty", ["[]", "[ ]", "[] # note", "[\n]", "[ # inside\n]"])
def test_the_first_item_replaces_the_empty_list_and_comments_stay(empty):
    text = f"# head\n{empty}\n"
    added = patch.append(Document(text), {"insert": [{"id": "a"}]})
    assert added.value == [{"insert": [{"id": "a"}]}] and re.findall("#.*", added.text) == re.findall("#.*", text)


def test_anchors_stay_and_an_edit_that_would_reach_an_alias_is_refused():
    document = Document("- id: a\n  config: &shared {n: 1}\n- id: b\n  config: *shared\n")
    assert yaml_edit.put(document, (1, "config", "m"), 2).text == document.text.replace(
        " *shared", "\n    n: 1\n    m: 2"
    )
    with pytest.raises(TextError, match="alias"):
        yaml_edit.put(document, (0, "config", "n"), 2)


def test_bare_cr_line_ends_are_named():
    with pytest.raises(TextError, match="bare CR", check=lambda error: "CRLF" in error.hint):
        yaml_edit.put(Document("- id: a\r  config:\r    n: 1\r- id: b\r"), (0, "config", "m"), 2)


def test_bytes_that_are_not_utf8_pass_through_an_edit():
    data = "# 插件\n[]\n".encode("gbk")
    assert patch.append(Document.from_bytes(data), {"id": "a"}).to_bytes() == data.replace(b"[]", b"- id: a")


@pytest.mark.parametrize(
    ("broken", "repaired"),
    [
        ("", "[]\n"),
        ("# only", "# only\n[]\n"),
        ("# a\r\n[] # b\r\n- id: x\r\n", "# a\r\n# b\r\n- id: x\r\n"),
        ("- id: x\n[]\n", "- id: x\n"),
        ("[]\n- name: @a/b # c\n  t: |\n    name: @keep/me\n", "- name: '@a/b' # c\n  t: |\n    name: @keep/me\n"),
        ('- p: "C:\\Users\\me"\n', "- p: 'C:\\Users\\me'\n"),
        ("- a:\n\tb: 1\n", None),
        ("id: x\n", None),
    ],
)
def test_what_can_be_repaired(broken, repaired):
    document = patch.repaired(broken.encode())
    assert (document and document.text) == repaired


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, JSON, min_size=1), KEYS, JSON, st.sampled_from([None, 2, 4, "\t"]))
def test_a_json_edit_gives_the_value_and_can_be_taken_back(fields, key, value, indent):
    text = json.dumps(fields, indent=indent, ensure_ascii=False).encode()
    edited = json_edit.rewrite(text, {**fields, key: value})
    assert json.loads(edited) == {**fields, key: value}
    assert key in fields or json_edit.rewrite(edited, fields) == text


def test_a_merge_keeps_both_sides_and_names_a_conflict():
    a, b, c = ({"id": name} for name in "abc")
    assert merge([a, b], [a, b, c], [b]) == [b, c]
    assert merge([b], [b, c], [a, b]) == [a, b, c]
    with pytest.raises(Conflict):
        merge([a], [{**a, "config": 1}], [])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5", 5),
        ("'5'", "5"),
        ("0", 0),
        ("-5", -5),
        ("012345", "012345"),
        ("089", "089"),
        ("+8613800138000", "+8613800138000"),
        ("1234567890123456789", "1234567890123456789"),
        ("0x" + "ab" * 20, "0x" + "ab" * 20),
        ("{pins: [007, 7], port: 80}", {"pins": ["007", 7], "port": 80}),
        ("no", "no"),
        ("", ""),
        ("#fff", "#fff"),
        ("-", "-"),
        ("|", "|"),
        (">", ">"),
        ("""say "D:\\notes" twice""", """say "D:\\notes" twice"""),
        ("&x7Kq", "&x7Kq"),
        ("&open sesame", "&open sesame"),
        ("two\nlines", "two\nlines"),
        ("D:\\my #1\\*.md", "D:\\my #1\\*.md"),
        ('"D:\\notes\\*.md"', "D:\\notes\\*.md"),
        ("{path: D:\\notes\\*.md, url: http://x/y}", {"path": "D:\\notes\\*.md", "url": "http://x/y"}),
        ("!!js process.env.KEY", Js("process.env.KEY")),
    ],
)
def test_values_on_the_command_line(text, value):
    assert same(yaml_repair.parse_value(text), value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: |\n  last", {"a": "last\n"}),
        ('a: "\\ud83e\\udda6"', {"a": "🦦"}),
    ],
)
def test_text_is_read_as_dsh_reads_it(text, value):
    assert Document(text).value == value


def test_a_list_in_its_keys_column_can_be_emptied_below_a_comment():
    edited = yaml_edit.delete(Document("- args:\n  # why\n  - one\n  id: a\n"), (0, "args", 0))
    assert edited.value == [{"args": [], "id": "a"}] and "# why" in edited.text


def test_an_empty_value_is_filled_on_its_own_line_by_either_parser(monkeypatch):
    monkeypatch.setitem(sys.modules, "ruamel.yaml.cyaml", None)
    edited = yaml_edit.put(Document("a:\n\n# about b\nb: 1\n"), ("a",), 2)
    assert edited.text == "a: 2\n\n# about b\nb: 1\n"


@given(st.lists(st.sampled_from(["a", "x.y", "k=v", "it's", 'a "b"', "[0]", "", 3]), min_size=1, max_size=3))
def test_a_key_reads_back_as_it_is_shown(path):
    assert yaml_repair.parse_key(yaml_repair.format_key(tuple(path))) == tuple(path)


def test_a_template_is_not_taken_for_a_mapping():
    with pytest.raises(TextError):
        yaml_repair.parse_value("{{name}}")


def test_dotted_keys():
    assert yaml_repair.parse_key('a.0.b[1]."x.y"') == ("a", 0, "b", 1, "x.y")
    for text in ("", "a..b", "a.", "a[x]"):
        with pytest.raises(TextError):
            yaml_repair.parse_key(text)


@pytest.mark.parametrize(
    "line",
    [
        "apiKey: hunter2x",
        "env: {GITHUB_TOKEN: hunter2x, other: 1}",
        "privateKey: |\n    line\n    hunter2x",
        "url: https://me:hunter2x@host/x",
        "url: https://host/x?access_token=hunter2x&a=1",
        "args: [--api-key, hunter2x]",
        "headers:\n    Authorization: Bearer hunter2x",
        "# password: hunter2x",
        "shared: &s hunter2x\n  secret: *s",
        "token: hunter2x\n\tbroken: [",
        "token: >-\n    hunter2x\n  name: @broken/yaml",
        "args:\n    - --api-key\n    - hunter2x\n  name: @broken/yaml",
        "url: https://me:a@hunter2x@host/x",
    ],
)
def test_a_diff_masks_secrets_and_still_shows_that_they_changed(line):
    before = f"- id: a\n  {line}\n".encode()
    shown = secrets.unified("f.yml", before, before.replace(b"hunter2x", b"hunter3x"))
    assert "hunter" not in shown and re.search(r"\n\+ .*\*\*\*", shown)


def test_what_only_looks_like_a_secret_is_shown():
    config = {
        "maxTokens": 4096,
        "apiKeyEnv": "MY_KEY",
        "token": Js("process.env.TOKEN"),
        "keywords": ["a"],
        "auth": False,
        "monkey": "x",
    }
    assert secrets.mask(config) == config


def test_yaml_is_refused_exactly_past_its_limits(monkeypatch):
    monkeypatch.setattr(yaml_document, "MAX_VALUES", 1000)
    for at_limit, past_limit in [
        ("[" * 100 + "]" * 100, "[" * 101 + "]" * 101),
        ("[" + "1," * 999 + "]", "[" + "1," * 1000 + "]"),
        ("[&a [1]," + "*a," * 498 + "1]", "[&a [1]," + "*a," * 499 + "]"),
    ]:
        assert Document(at_limit).value
        with pytest.raises(LimitError):
            Document(past_limit)


@pytest.mark.parametrize("first_line", ["- id:\u00a0otter", "- id:\u3000otter", "- id\uff1a otter"])
def test_a_space_or_a_colon_that_only_looks_right_is_named(first_line):
    with pytest.raises(TextError, check=lambda error: "not ASCII" in error.hint):
        Document(f"{first_line}\n  disabled: true\n")
