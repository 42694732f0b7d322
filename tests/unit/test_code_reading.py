"""Large files, odd files and the cache."""

import os

import pytest
from support.code_samples import importing
from support.profiles import check, write_profile

from dsh_pm.audit import facts
from dsh_pm.checks.code import reader, store, syntax

TRICKY = """
var a{n} = /[}}{{"'`]/.test("}};var x") ? `${{ {{a: `}}`}}.a }};var y` : 4 / 2 / 1; /* }};var z */
function f{n}(x) {{ switch (x) {{ case 1: x++; var y = x; default: return /\\/}}/ }} }}
export const e{n} = class {{ p = 1; m() {{ for (let i = 0; i < 1; i++) {{}} }} }};
"""
BODY = "".join(TRICKY.format(n=n) for n in range(40))
MODULE = f"import a from 'first'\n{BODY}\nimport {{ b }} from 'last'\nexport function apply(c) {{ c.provide('pond') }}"
PAGE = f"__ModuleLoader__.load({{ id: 'x', factory(r) {{ {BODY.replace('export ', '')}\nvar q = r('react');\n{'var z = 1;' * 200} }} }})"


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink():
        monkeypatch.setattr(syntax, "_PIECE_BYTES", 300)
        monkeypatch.setattr(syntax, "_MAX_PUNCTUATION", 600)

    return shrink


@pytest.mark.parametrize("source", [MODULE, MODULE.replace("\n", "\r\n"), PAGE], ids=["module", "crlf", "page"])
def test_a_file_that_is_read_in_pieces_gives_the_same_surface(source, small_pieces):
    whole = reader.read_surface("javascript", source.encode())
    small_pieces()
    assert len(list(syntax.split(source.encode()))) > 10
    assert reader.read_surface("javascript", source.encode()) == whole
    assert whole.unread is None and (whole.page_requires or len(whole.exports) == 41)
    assert not syntax.has_unmatched_bracket(source.encode())


def test_lists_that_name_each_other_are_read_in_bounded_time():
    source = "const v0 = ['pond'];"
    for depth in range(8):
        source += f"const v{depth + 1} = [{f'...v{depth},' * 50}];"
    surface = reader.read_surface("javascript", f"{source} export {{ v1, v8 }}".encode())
    assert set(surface.exports["v1"].names) == {"pond"} and surface.exports["v8"].names == ()
    assert facts.read_javascript("javascript", f"{source} spawn(v8)".replace("...", "").encode()) == ([], None)


def test_a_statement_too_large_to_parse_is_reported_and_its_neighbours_are_read(small_pieces):
    small_pieces()
    surface = reader.read_surface("javascript", f"import 'a';\nvar data = [{'1,' * 999}];\nimport 'b';".encode())
    assert (surface.unread, [each.specifier for each in surface.imports]) == (2, ["a", "b"])


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe" + "export {}".encode("utf-16-le"),
        bytes(range(256)),
        b"(" * 5000,
        b"a = " + b"b + " * 5000 + b"1",
    ],
    ids=["empty", "utf-16", "binary", "nested", "long"],
)
def test_no_content_ends_in_an_exception(tmp_path, monkeypatch, content):
    monkeypatch.setenv("PATH", "")
    found = check(write_profile(tmp_path, {"otter": importing("import './b.js'", {"b.js": content})}))
    assert [each.code for each in found] == ([] if content[:1] in b"a" else ["syntax-error"])


def test_profiles_that_are_only_imagined_share_one_index(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_SETTLED_AFTER_NS", -1)
    monkeypatch.setenv("DSHPM_CACHE_DIR", str(tmp_path / "cache"))
    file = tmp_path / "a.js"
    file.write_bytes(b"export let a")
    for name in ("first", "second"):
        files = store.Store(tmp_path / name, {})
        files.read(str(file), "javascript")
        files.save()
    assert len(list((tmp_path / "cache/code-index").iterdir())) == 1


def test_a_file_is_parsed_once_and_an_edit_is_seen_even_with_its_old_size_and_date(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_SETTLED_AFTER_NS", -1)
    otter = importing("import { b } from './b.js'", {"b.js": "export let b"})
    assert check(write_profile(tmp_path / "first", {"otter": otter})) == []
    with monkeypatch.context() as without_parser:
        without_parser.setattr(reader, "read_surface", None)
        assert check(write_profile(tmp_path / "same-content", {"otter": otter})) == []
        without_parser.setattr(store, "digest", None)
        assert check(tmp_path / "first") == []
    file = tmp_path / "first/profiles/web/node_modules/otter/b.js"
    status = file.stat()
    file.with_name("new").write_text("export let c", encoding="utf-8")
    os.utime(file.with_name("new"), ns=(status.st_atime_ns, status.st_mtime_ns))
    file.with_name("new").replace(file)
    assert [each.code for each in check(tmp_path / "first")] == ["export-missing"]
