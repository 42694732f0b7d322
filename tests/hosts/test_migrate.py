"""migrate, up and down between the real hosts."""

import json

from support.plugins import bundle, plain, preset, under, write
from support.world import NEW, OLD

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
    return {each["name"]: (each["outcome"], each["version"]) for each in run.result["plugins"]}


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
    assert json.loads((world.profile / "compatibility.json").read_text()) == {"m-cautious@1.0.0": [NEW]}
    assert world.json("doctor").codes == [] and not world.json("migrate").json["changed"]
    world.run("undo")
    assert world.files() == before
    world.run("undo", up.result["change"] + 1)

    assert world.marks() == ["m-cautious@1.0.0 null", "m-steady@1.0.0 null", "mine", "moving 2"]
    dump = world.dump()
    assert "id: preset-brief" in dump and "default: brief" in dump and "dsh-schedule" in dump
    assert "# - id: tool-ralph\n#   disabled: true\n" in world.patch.read_text()

    down = world.use(host=OLD).json("migrate")
    assert outcomes(down)["m-moving"] == ("updated", "3.0.0") and outcomes(down)["m-left"] == ("kept", "1.0.0")
    assert world.marks() == ["m-cautious@1.0.0 null", "m-moving@3.0.0 null", "m-steady@1.0.0 null", "mine"]
    assert "default: brief" in world.dump() and set(world.json("doctor").codes) == set()
