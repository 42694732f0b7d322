"""dshpm in Chinese: what people read changes, and what programs read does not."""

import re
import subprocess

import pytest
from support.plugins import bundle, preset, under
from support.world import DSHPM, NEW

from dsh_pm.cli.terminal import width_of

ZH, KNOWN = {"DSHPM_LANG": "zh"}, ("--dsh-version", NEW)


@pytest.mark.usefixtures("utf8_console")
def test_an_error_and_its_explanation_follow_the_system_and_json_does_not(world):
    world.create()
    system, command = {"LANG": "zh_CN.UTF-8"}, ("show", "heron", *KNOWN)
    chinese = "error[unknown-name]: profile web 中没有名为 'heron' 的插件或配置行\n  可用 'dshpm list' 查看"
    assert chinese in world.run(*command, env=system, status=1).err
    assert "has no plugin or row 'heron'" in world.run(*command, env={**system, "DSHPM_LANG": "en"}, status=1).err
    assert world.json(*command, env=ZH, status=1).out == world.json(*command, status=1).out
    assert "名称区分大小写" in world.run("explain", "unknown-name", env=ZH).out


def test_a_table_lines_up_on_a_gbk_console(world):
    world.create()
    command, env = [*DSHPM, "config", "keys", "webserver", *KNOWN], {**world.env, **ZH, "PYTHONIOENCODING": "gbk"}
    titles, first = subprocess.check_output(command, env=env, encoding="gbk").splitlines()[1:3]
    assert width_of(titles.partition("当前值")[0]) == width_of(first.rpartition("-")[0]) and "必填" in first


@pytest.mark.usefixtures("utf8_console")
def test_nothing_that_is_stored_is_translated(world):
    world.env.update(ZH, DSHPM_CACHE_DIR=str(world.folder / "cache"))
    plugin = world.local("heron", bundle("dsh-heron", files=under("presets/brief", preset())))
    assert "重启 DSH 后生效。要撤销：dshpm undo" in world.run("add", plugin, *KNOWN).out
    world.patch.write_text(world.patch.read_text(encoding="utf-8") + "- id: gone\n  disabled: true\n", encoding="utf-8")
    world.run("disable", "dsh-heron", *KNOWN)
    assert re.search("dsh-heron +1.0.0 +已禁用", world.run("list", *KNOWN).out)
    world.run("export", "-o", "dshpm.yml", *KNOWN)
    assert "在 dshpm 之外做的改动" in world.run("history", *KNOWN).out
    stored = [path for top in (world.home, world.folder / "cache", world.work) for path in top.rglob("*")]
    assert {"change.json", "dshpm.yml", "code"} <= {path.name for path in stored}
    chinese = re.compile(r"[\u4e00-\u9fff]|\\u(?:4[ef]|[5-9][0-9a-f])[0-9a-f]{2}")
    assert [path for path in stored if path.is_file() and chinese.search(path.read_text("utf-8", "ignore"))] == []
