import json
import os
import signal
from contextvars import copy_context

import pytest

from dsh_pm.cli import app
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations.search import matching_entries
from dsh_pm.sources import catalog
from dsh_pm.system import context

COMMIT = "c" * 40
MARKET = {
    "format": 1,
    "title": "Pond",
    "metadata": {"categories": {"memory": {"title": {"en": "Memory", "zh": "记忆"}}}},
    "plugins": [
        {
            "name": "otter",
            "description": {"en": "Remembers", "zh-cn": "跨会话"},
            "repository": {"url": "https://github.com/pond/otter"},
            "metadata": {"category": "memory", "keywords": ["recall"], "sortKeys": {"stars": 7}},
            "versions": [{"version": "1.0.0", "source": {"type": "npm"}}],
        },
        {
            "name": "heron",
            "title": "Fishes",
            "metadata": None,
            "versions": [
                {"version": "1.9.0", "source": {"type": "npm"}},
                {
                    "version": "1.10.0",
                    "source": {"type": "git", "url": "https://github.com/pond/all", "commit": COMMIT, "path": "heron"},
                },
            ],
        },
        {"name": "../sly", "versions": [{"version": "1.0.0", "source": {"type": "npm"}}, 7]},
    ],
}


def read(index, encoding="utf-8"):
    return catalog.read(json.dumps(index, ensure_ascii=False).encode(encoding), "index.json")


def names(entries, *words):
    return [each.name for each in matching_entries(entries, words)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_in_the_format_of_dsh_is_read(encoding):
    entries = read(MARKET, encoding)
    assert [(each.source, each.npm, each.url, each.en, each.zh, each.stars) for each in entries] == [
        ("otter", "otter", "https://github.com/pond/otter", "Remembers", "跨会话", 7),
        (f"github:pond/all#{COMMIT}&path:/heron", "", "https://github.com/pond/all", "Fishes", "", 0),
        ("", "", "", "", "", 0),
    ]
    assert names(entries, "记忆") == names(entries, "recall") == ["otter"]


def test_a_later_format_is_not_guessed_at():
    with pytest.raises(Refusal, match="has format 2"):
        read({**MARKET, "format": 2})


def test_the_match_decides_and_then_the_stars():
    texts = {"a": "会话记忆", "b": "记忆跨越会话", "c": "会话记忆插件", "d": "文件服务器", "e": "文档"}
    stars = {"a": 1, "b": 99, "c": 2}
    entries = read(
        {"plugins": [{"name": k, "description": {"zh": v}, "stars": stars.get(k)} for k, v in texts.items()]}
    )
    for words in ("会话记忆", "會話記憶", "会话记忆插件", "dsh 會話記憶的外掛"):
        assert names(entries, words) == ["c", "a", "b"]
    assert names(entries, "插件") == ["c"]
    assert names(entries, "伺服器") == names(entries, "文件") == names(entries, "好用的服务器") == ["d"]
    assert names(entries, " ") == names(entries, "天气") == []


def test_the_real_index_gives_the_same_for_each_way_to_ask(shared_data):
    entries = catalog.read((shared_data / "catalog.json").read_bytes(), "catalog.json")
    found = matching_entries(entries, ["记忆"])
    assert len(found) == 55 and matching_entries(entries, ["记忆插件"]) == matching_entries(entries, ["記憶"]) == found
    assert matching_entries(entries, ["memory", "plugin"]) == matching_entries(entries, ["\uff2demory"]) != []


def test_an_index_can_be_named_by_a_file_address(tmp_path):
    (file := tmp_path / "插件 index.json").write_text(json.dumps(MARKET), encoding="utf-8")
    with context.use(context.Context({**os.environ, "DSHPM_CATALOG": file.as_uri()})):
        assert catalog.load().entries == read(MARKET)


@pytest.fixture
def search(tmp_path, monkeypatch, capsys):
    def run(index, *words):
        (tmp_path / "index.json").write_text(json.dumps(index), encoding="utf-8")
        copy_context().run(app.run, ["search", *words])
        output = capsys.readouterr()
        return output.out + output.err

    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("DSHPM_CATALOG", str(tmp_path / "index.json"))
    monkeypatch.setenv("DSHPM_LANG", "en")
    return run


STARRED = {
    "categories": {"memory": {"en": "Long Memory", "zh": "记忆"}},
    "plugins": [
        {"name": "dsh-memory", "stars": 3, "category": "memory", "url": "https://example.com/code"},
        {"name": "viking", "stars": 20000, "category": "memory", "page": "https://example.com/page"},
        {"name": "shell", "stars": 90000, "category": "tools", "description": "Runs inmemory"},
    ],
}


def test_stars_count_among_good_matches_and_a_whole_name_wins():
    entries = read(STARRED)
    assert names(entries, "memory") == ["viking", "dsh-memory", "shell"]
    assert names(entries, "dsh-memory") == ["dsh-memory"]


def test_the_most_starred_memory_plugin_of_the_real_index_is_first(shared_data):
    entries = catalog.read((shared_data / "catalog.json").read_bytes(), "catalog.json")
    for word in ("memory", "记忆"):
        assert matching_entries(entries, [word])[0].stars == 20011


def test_without_words_the_most_starred_are_listed_and_a_category_narrows_them(search):
    def listed(*words):
        return [match["name"] for match in json.loads(search(STARRED, "--json", *words))["result"]["matches"]]

    assert listed() == ["shell", "viking", "dsh-memory"]
    for category in ("memory", "long memory", "记忆"):
        assert listed("--category", category) == ["viking", "dsh-memory"]
    assert listed("memory", "--category", "tools") == ["shell"]
    assert "Did you mean 'memory'? It has: memory, tools." in search(STARRED, "--category", "memroy")


def test_a_result_shows_its_page_and_a_miss_a_next_step(search):
    text = search(STARRED, "memory")
    assert "  https://example.com/page\n" in text and "  https://example.com/code\n" in text
    assert "--category takes: memory, tools" in search(STARRED, "zebra")
    assert "without --category" in search(STARRED, "zebra", "--category", "tools")


def test_a_source_from_the_index_is_one_word_of_the_command(search):
    assert f'dshpm add "github:pond/all#{COMMIT}&path:/heron"\n' in search(MARKET, "heron")


@pytest.mark.parametrize(("wanted", "excludes"), [("<0.2.0-0", True), (">=0.1.0", False), ("soon", None)])
def test_a_result_says_if_its_range_excludes_this_dsh(search, wanted, excludes):
    index = {
        "format": 1,
        "plugins": [{"name": "otter", "versions": [{"version": "1.0.0", "engines": {"dsh": wanted}}]}],
    }
    words = ("otter", "--dsh-version", "0.2.1-rc.2")
    assert json.loads(search(index, "--json", *words))["result"]["matches"][0]["excludes_dsh"] is excludes
    assert ("excludes this DSH (0.2.1-rc.2)" in search(index, *words)) is bool(excludes)
