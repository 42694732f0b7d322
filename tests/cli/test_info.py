"""info, for each kind of source."""

import pytest
from support.plugins import bundle, plain, tgz
from support.world import MID, NEW, OLD

OLD_ONLY = "import { installSettingsSection } from '@deepseek-ai/dsh-settings'\nexport function apply() {}\n"


def verdicts(result):
    return [fit["verdict"] for fit in result["fits"] if fit["dsh"] in (OLD, MID, NEW)]


@pytest.mark.usefixtures("utf8_console")
def test_it_describes_the_version_that_was_asked_for_and_runs_nothing(world, registry):
    mark = world.folder / "ran"
    code = f"import fs from 'node:fs'\nfs.writeFileSync({str(mark)!r}, '')\nexport function apply() {{}}\n"
    script = "node -e \"require('fs').writeFileSync(process.env.MARK, '')\""
    latest = bundle("informed", "2.0.0", code=OLD_ONLY, description="水獭 \x1b[2J[bold]", license="MIT")
    registry.publish(bundle("informed", row="first", code=code, scripts={"postinstall": script}), latest)
    registry.publish(bundle("informed", "3.0.0-rc.1"), tag="next")

    text = world.run("info", "informed").out
    assert "水獭 \\x1b[2J[bold]" in text and "3.0.0-rc.1, 2.0.0, 1.0.0" in text
    assert f"DSH {NEW} (yours)  fails" in text and "installSettingsSection" in text

    result = world.json("info", "informed@1", env={"MARK": str(mark)}).result
    assert (result["version"], result["rows"]) == ("1.0.0", [{"id": "first", "module": "informed"}])
    assert result["scripts"] == [{"package": "informed", "name": "postinstall", "command": script}]
    assert result["tags"] == {"latest": "2.0.0", "next": "3.0.0-rc.1"} and verdicts(result) == ["loads"] * 3
    assert not mark.exists() and not world.home.exists()


def test_it_takes_every_kind_of_source_with_no_dsh(world, github):
    del world.env["DSHPM_DSH"]
    files = plain("anywhere", code=OLD_ONLY)
    world.local("folder", files)
    world.local(".", {"packed.tgz": tgz(files)})
    github.push("owner/informed", files)
    for source in ("file:folder", "packed.tgz", "github:owner/informed"):
        result = world.json("info", source).result
        assert (result["name"], verdicts(result)) == ("anywhere", ["loads", "fails", "fails"]), source
    world.local("linked", bundle("linked", engines={"dsh": "<0.2.0-0"}))
    assert verdicts(world.json("info", "./linked").result) == ["loads", "loads", "fails"]
    result = world.json("info", "@deepseek-ai/dsh-acp-app").result
    assert result["rows"] and verdicts(result) == ["fails", "loads", "loads"]


def test_a_file_that_an_install_script_may_make_is_unknown(world):
    world.local("p", plain("native", exports="./built.js", scripts={"install": "make"}))
    assert verdicts(world.json("info", "file:p").result) == ["unknown"] * 3
    assert world.json("info", "./p").result["scripts"] == [{"package": "native", "name": "install", "command": "make"}]


def test_a_manifest_without_a_name_is_refused_in_plain_words(world):
    world.local("p", {"package.json": "{}"})
    assert world.refuses("not-a-plugin", "info", "./p")["message"].endswith("has no name")
