"""migrate, up and down between the real hosts."""

import json
import re
from pathlib import Path

import pytest
from support import used_home
from support.plugins import bundle, plain, preset, under, write
from support.registry import free_port
from support.world import HOSTS, NEW, OLD, host_command

pytestmark = pytest.mark.used_home

SAYS = "export function apply() {{ console.log('MARK {}') }}\n"
OLD_ONLY = "import { installSettingsSection } from '@deepseek-ai/dsh-settings'\n"
NEW_ONLY = "import '@deepseek-ai/dsh-config-editor'\n"
PATCH = """\
# Mine.
- id: tool-ralph
  disabled: true
- id: agent-presets
  config:
    default: brief
- id: llm-deepseek
  name: '@deepseek-ai/dsh-llm-deepseek'
  disabled: true
- insert:
    - id: schedule
      name: ./mine.mjs
"""


def outcomes(run):
    """Of the test's own plugins. Those that the home had before load on every host."""
    plugins = {plugin["name"]: (plugin["outcome"], plugin["version"]) for plugin in run.result["plugins"]}
    for name in used_home.PLUGINS:
        assert plugins.pop(name) == ("kept", "1.0.0")
    return plugins


def test_up_and_down_dsh_starts_with_all_that_can_load(world, registry):
    registry.publish(
        bundle("m-steady"),
        bundle("m-steady", "1.1.0"),
        bundle("m-moving", code=OLD_ONLY + SAYS.format("moving 1")),
        bundle("m-moving", "2.0.0", code=NEW_ONLY + SAYS.format("moving 2")),
        bundle("m-moving", "3.0.0", row="otel"),  # The newer DSH has a row of that id.
        bundle("m-moving", "4.0.0", code="import './gone.js'\n"),
        plain("m-left", code=OLD_ONLY + SAYS.format("left")),
        bundle("m-cautious", engines={"dsh": "<0.2.0-0"}),
    )
    world.use(host=OLD).create(PATCH)
    write(world.profile, {"mine.mjs": SAYS.format("mine")})
    write(world.home, under(".agent-presets/brief", preset()))
    world.run("add", "m-steady@1.0.0", "m-moving@~1.0.0", "m-left", "m-cautious")
    before = world.files()

    preview = world.json("migrate", "--dsh-version", NEW, "--dry-run")
    assert outcomes(preview) == {
        "m-steady": ("kept", "1.0.0"),
        "m-moving": ("updated", "2.0.0"),
        "m-left": ("disabled", "1.0.0"),
        "m-cautious": ("disabled", "1.0.0"),
    }
    assert [each["name"] for each in preview.result["plugins"] if each["range_only"]] == ["m-cautious"]
    assert world.files() == before

    world.use(host=NEW)
    (line,) = [line for line in world.run("list").err.splitlines() if "dshpm migrate" in line]
    assert OLD in line and "no longer loads" in line

    up = world.json("migrate", "--accept-risk")
    assert outcomes(up) == {**outcomes(preview), "m-cautious": ("kept", "1.0.0")}
    assert "dsh-changed" not in up.text and world.manifest["dependencies"]["m-moving"] == "~2.0.0"
    assert json.loads((world.profile / "compatibility.json").read_text(encoding="utf-8")) == {"m-cautious@1.0.0": [NEW]}
    assert world.json("doctor").codes == ["risk-accepted"] and not world.json("migrate").json["changed"]
    world.run("undo")
    assert world.files() == before
    world.run("undo", up.result["change"] + 1)

    assert world.marks() == ["m-cautious@1.0.0 null", "m-steady@1.0.0 null", "mine", "moving 2"]
    dump = world.dump()
    assert "id: preset-brief" in dump and "default: brief" in dump and "dsh-schedule" in dump
    assert "# - id: tool-ralph\n#   disabled: true\n" in world.patch.read_text(encoding="utf-8")

    down = world.use(host=OLD).json("migrate")
    assert outcomes(down)["m-moving"] == ("updated", "3.0.0") and outcomes(down)["m-left"] == ("kept", "1.0.0")
    assert world.marks() == ["m-cautious@1.0.0 null", "m-moving@3.0.0 null", "m-steady@1.0.0 null", "mine"]
    assert "default: brief" in world.dump() and set(world.json("doctor").codes) == set()
    assert used_home.SECRETS["api key"] in (world.home / ".credentials.yaml").read_text(encoding="utf-8")


def test_plugins_move_together_and_a_failed_look_up_costs_none(world, registry, github):
    old, new = {"code": OLD_ONLY + SAYS.format("old")}, {"code": NEW_ONLY + SAYS.format("new")}
    registry.publish(bundle("m-pair", **old), plain("m-pair", "2.0.0", **new))
    github.push("owner/m-git", bundle("m-git", **old), tag="v1.0.0")
    world.use(host=OLD).run("add", "m-pair@1.0.0", "github:owner/m-git#v1.0.0")
    github.push("owner/m-git", bundle("m-git", "2.0.0", **new), tag="v2.0.0")

    world.set_registry(f"http://127.0.0.1:{free_port()}/", "fetch-retries=0\n")
    offline = {"XDG_CACHE_HOME": str(world.folder / "empty-cache"), "pnpm_config_fetch_retries": "0"}
    assert (
        "dshpm disable m-pair" in world.refuses("cannot-migrate", "migrate", "--dsh-version", NEW, env=offline)["hint"]
    )
    world.set_registry(registry.url)

    text = world.run("migrate", "--dsh", HOSTS[NEW][-1]).out
    assert re.search(r"m-pair +1.0.0 -> 2.0.0 +updated", text) and re.search(r"m-git +1.0.0 -> 2.0.0 +updated", text)
    assert world.use(host=NEW).states() == {"m-pair": "enabled", "m-git": "enabled"}
    assert world.version("m-pair") == world.version("m-git") == "2.0.0" and world.bundles == ["m-git"]


def test_a_dsh_with_no_table_is_fetched_only_with_consent_and_then_known(world, registry):
    """The package stands in for a release that dshpm has never seen: it is the older host under another number."""
    version, mark = "0.1.0-rc.99", world.folder / "script-ran"
    real = host_command(OLD)[-1]
    start = f"""
        process.argv[1] = {json.dumps(real)}
        if (process.argv.includes('--version')) console.log('{version}')
        else await import({json.dumps(Path(real).as_uri())})
    """
    script = {"postinstall": f"touch {mark}"}
    registry.publish(plain("@deepseek-ai/dsh", version, code=start, bin={"dsh": "index.js"}, scripts=script))
    registry.publish(plain("@deepseek-ai/dsh", "0.1.0-rc.98", dependencies={"m-unpublished": "1"}), tag="old")
    world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
    world.create(newer=bundle("newer", code=NEW_ONLY + SAYS.format("newer")))
    migrate = ["migrate", "--dsh-version", version]

    assert "--fetch" in world.refuses("dsh-not-measured", *migrate)["hint"]
    guess = world.json(*migrate, "--dry-run")
    assert guess.codes == ["dsh-not-measured"] and {plugin["verdict"] for plugin in guess.result["plugins"]} == {
        "unknown"
    }
    for other, cause in [("0.9.0", version), ("0.1.0-rc.98", "m-unpublished")]:
        assert cause in world.refuses("dsh-not-measured", "migrate", "--dsh-version", other, "--fetch")["message"]

    assert outcomes(world.json(*migrate, "--dry-run", "--fetch")) == {"newer": ("disabled", "1.0.0")}
    assert not mark.exists() and not list((world.folder / "cache/scratch").iterdir())
    world.set_registry(f"http://127.0.0.1:{free_port()}/")
    assert outcomes(world.json(*migrate)) == {"newer": ("disabled", "1.0.0")} and world.bundles == []
