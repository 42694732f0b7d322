import json
import os

import pytest
from support.plugins import bundle, plain

from dsh_pm.sources import catalog, spec
from dsh_pm.system import cache


def entry(name, en, zh="", install=None, **more):
    line = f"dsh plugin --profile web add {install or f'github:pond/{name}'}"
    return {
        "name": name,
        "description": {"en": en, "zh": zh},
        "install": line,
        "url": f"https://github.com/pond/{name}",
        "new-field": [],
        **more,
    }


INDEX = {
    "plugins": [
        entry("dsh-notes", "Keeps notes in memory", "笔记", stars=900),
        entry("dsh-memory", "Remembers across sessions", "跨会话长期记忆"),
        entry("otter", "An otter \x1b[2J[bold]", install="--registry https://npm.invalid otter", npm="otter"),
        entry("sly", "Sly", install="x;touch${IFS}owned"),
        None,
    ]
}


@pytest.fixture
def index(world):
    world.github.files[path := f"/{world.folder.name}.json"] = json.dumps(INDEX).encode()
    world.env["DSHPM_CATALOG"] = world.github.url + path
    return world


def names(world, *words):
    return [match["name"] for match in world.json("search", *words).result["matches"]]


def test_the_best_match_comes_first_in_english_and_chinese(index):
    assert names(index, "MEMORY") == ["dsh-memory", "dsh-notes"]
    assert names(index, "记忆") == names(index, "长期的记忆") == ["dsh-memory"]
    assert names(index, "zebra") == names(index, "github") == []
    assert names(index, "notes笔记") == names(index, "https://github.com/pond/dsh-notes") == ["dsh-notes"]


def test_what_is_installed_is_marked_and_an_entrys_text_stays_text(index):
    index.registry.publish(bundle("otter"))
    index.github.push("pond/dsh-memory", bundle("another-name"))
    index.run("add", "otter", "github:pond/dsh-memory")
    assert [match["installed"] for match in index.json("search", "memory").result["matches"]] == [True, False]
    assert "[installed]\n  An otter \\x1b[2J[bold]\n  dshpm add otter" in index.run("search", "otter").out
    assert index.json("search", "sly").result["matches"][0]["source"] == "https://github.com/pond/sly"


def test_a_copy_is_cached_and_serves_offline_with_its_age(index, monkeypatch):
    names(index, "otter")
    index.github.files.clear()
    assert index.json("search", "otter").codes == []
    monkeypatch.setenv("DSHPM_CACHE_DIR", index.env["DSHPM_CACHE_DIR"])
    copy = cache.entry("catalog", index.env["DSHPM_CATALOG"])
    os.utime(copy, (copy.stat().st_mtime - 3 * 86400,) * 2)
    run = index.run("search", "otter")
    assert "[stale-catalog]" in run.err and "3 days old" in run.err and "dshpm add otter" in run.out
    copy.unlink()
    index.refuses("network", "search", "otter")


def test_add_of_a_name_that_npm_lacks_suggests_the_index(index):
    assert index.refuses("not-found", "add", "dsh-memory")["hint"].endswith("dshpm add github:pond/dsh-memory")
    assert index.refuses("not-found", "audit", "dsh-memory")["hint"].endswith("dshpm audit github:pond/dsh-memory")


def test_every_source_in_the_real_index_is_one_that_add_takes(shared_data, monkeypatch, tmp_path):
    monkeypatch.setenv("DSHPM_CATALOG", str(shared_data / "catalog.json"))
    kinds = [type(spec.parse(each.source, tmp_path)) for each in catalog.load().entries]
    assert len(kinds) == 839 and set(kinds) == {spec.Git, spec.Npm}


def test_without_the_site_the_index_comes_through_the_users_registry(world):
    """The proxy of the tests leads to no site but GitHub's stand-in."""
    world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
    assert world.json("search", "otter", status=1).codes == ["network", "network"]
    world.registry.publish(plain(catalog.PACKAGE, files={"plugins.json": json.dumps(INDEX)}))
    run = world.json("search", "otter")
    assert run.result["total"] == 1 and catalog.PACKAGE in run.json["findings"][0]["message"]
    assert world.json("search", "otter", env={"DSHPM_PNPM": "/no/such/pnpm"}).result == run.result
    direct = world.use(pnpm=11).json("search", "otter", env={"DSHPM_CATALOG": f"npm:{catalog.PACKAGE}"})
    assert (direct.result, direct.json["findings"]) == (run.result, [])
    assert not world.home.exists()
