import json
import os

import pytest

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
