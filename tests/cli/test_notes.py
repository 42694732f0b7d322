"""Notes and warnings that come with a command's result."""

import os

import pytest
from support.plugins import bundle, preset, under, write
from support.world import NEW, OLD

WINDOWS_ROW = """\
- id: shell
  name: '@deepseek-ai/dsh-tool-bash'
  disabled: !!js process.platform !== 'win32'
"""


@pytest.fixture
def codes(world):
    """Every code that a command gives, its notes too. DSH's table is enough for them."""

    def run(*words, status=0, dsh=NEW):
        return [each["code"] for each in world.json(*words, "--dsh-version", dsh, status=status).json["findings"]]

    return run


def test_of_plugins(world, codes):
    world.create(otter=bundle("otter"))
    world.run("add", world.local("heron", bundle("heron")))
    assert codes("add", "./heron") == ["unchanged"]
    assert codes("remove", "otter", "--dry-run") == ["hand-copied"]
    assert codes("list", "--nope", status=2) == ["usage"]
    world.patch.write_text("- insert: [{id: nameless}]\n", encoding="utf-8")
    assert codes("list") == ["has-errors"]


def test_of_a_patch_file_that_is_fixed_to_be_edited(world, codes):
    world.create()
    world.patch.write_text("- insert:\n    - id: otter\n      name: @zoo/otter\n", encoding="utf-8")
    assert codes("remove", "otter") == ["mended"]
    assert "otter" not in world.patch.read_text(encoding="utf-8")


def test_of_a_repair_that_cannot_be_made(world, codes):
    world.create()
    world.edit_manifest(lambda manifest: manifest["dependencies"].update({"never-published": "1.0.0"}))
    assert "not-mended" in codes("doctor", "--fix")


@pytest.mark.skipif(os.name == "nt", reason="the preset's row is on there")
def test_of_presets(world, codes):
    files = preset(**{"notes.md": "It starts bash.exe."})
    world.local("brief", {**files, "agent.cordis.yml": files["agent.cordis.yml"] + WINDOWS_ROW})
    assert {"adapted", "windows-only", "git-bash"} <= set(codes("preset", "add", "./brief"))


def test_of_a_preset_that_the_user_made(world, codes):
    world.create()
    write(world.home, under(".agent-presets/brief", preset("Mine.")))
    write(world.home, {"settings.yaml": "agent-presets:\n  default: brief\n"})
    assert "preset-kept" in codes("preset", "add", world.local("brief", preset()), dsh=OLD)
    assert "preset-default" in codes("preset", "remove", "brief", dsh=OLD)


def test_of_a_removed_profile(world, codes):
    world.create()
    assert "profile-kept" in codes("profile", "remove", "web")


def test_of_an_index_that_is_not_one(world, codes):
    world.env["DSHPM_CATALOG"] = str(write(world.work, {"index.json": "<html>"}) / "index.json")
    assert codes("search", "otter", status=1) == ["bad-catalog"]
