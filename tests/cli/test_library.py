import dataclasses
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import environment
import pytest
from support.plugins import bundle
from support.systems import needs_junctions
from support.world import NEW, OLD

import dsh_pm

MANUAL = (environment.ROOT / "docs/python.md").read_text(encoding="utf-8")


def opened(world, name="web", version=NEW):
    return dsh_pm.open_profile(name, dsh_version=version, env=world.env)


@needs_junctions
def test_the_manuals_example_prints_what_the_manual_says_and_nothing_else(world):
    code, printed = re.findall(r"(?s)```\w+\n(.*?)```", MANUAL)
    world.local("dsh-otter", bundle("dsh-otter"))
    run = world.execute([sys.executable, "-c", f"{code}\nimport sys; assert 'dsh_pm.cli' not in sys.modules"])
    assert (run.status, run.out, run.err) == (0, printed, "")
    assert world.json("config", "get", "dsh-otter", "minutes").result["value"] == 5


def test_the_manual_names_all_that_is_public():
    for name in dsh_pm.__all__:
        assert f"`{name}" in MANUAL
        if dataclasses.is_dataclass(value := getattr(dsh_pm, name)):
            assert f"| `{name}` | {', '.join(f'`{field.name}`' for field in dataclasses.fields(value))} |" in MANUAL
    methods = {name for name in vars(dsh_pm.Profile) if not name.startswith("_")}
    assert methods == set(re.findall(r"(?m)^\| `(\w+)\(", MANUAL))


def test_values_are_those_of_the_json(world):
    world.create("- id: nobody\n  disabled: true\n", otter=bundle("otter", config="{apiKey: hush-hush}"))
    result = opened(world).set_config("otter", "minutes", 5, dry_run=True)
    document = world.json("config", "set", "otter", "minutes", "5", "--dry-run", "--dsh-version", NEW).json
    expected = {key: document[key] for key in ("ok", "changed", "dry_run", "actions", "findings")}
    assert dataclasses.asdict(result) == {**expected, **document["result"]}
    assert result.changed and "hush-hush" not in repr(result)
    checked = world.json("doctor", "--dsh-version", NEW).json["findings"]
    assert [dataclasses.asdict(each) for each in opened(world).doctor().findings] == checked != []
    listed = world.json("list", "--dsh-version", NEW).result["plugins"]
    assert [dataclasses.asdict(each) for each in opened(world).plugins()] == listed


def test_every_method_in_one_process(world, capfd):
    world.registry.publish(bundle("library-otter"), bundle("library-otter", "1.1.0"))
    web, file = opened(world), world.work / "dshpm.yml"
    assert web.add("library-otter@1.0.0").change == 1
    assert web.update(latest=True).actions[0].version == world.version("library-otter") == "1.1.0"
    assert web.disable("library-otter").changed and web.plugins()[0].state == "disabled"
    assert web.enable("library-otter").changed and web.plugins()[0].state == "enabled"
    web.set_config("library-otter", "a", {"text": "5", "code": {"!!js": "1 + 1"}, "items": (1, None)})
    stored = world.json("config", "get", "library-otter", "a").result["value"]
    assert stored == {"text": "5", "code": {"!!js": "1 + 1"}, "items": [1, None]} and "!!js 1" in web.export().text
    assert web.export(file).text == file.read_text(encoding="utf-8") and not web.sync(file).changed
    assert web.unset_config("library-otter", "a").changed and web.sync(file, dry_run=True).changed
    assert web.remove("library-otter").changed and web.plugins() == []
    assert web.undo().changed and world.version("library-otter") == "1.1.0" and web.doctor().ok
    assert capfd.readouterr() == ("", "")


@needs_junctions
def test_threads_keep_to_their_own_home_and_take_turns_in_a_shared_one(world):
    folders = [world.local(f"p{number}", bundle(f"p{number}")) for number in range(4)]
    other = dsh_pm.open_profile("web", home=world.folder / "other", dsh_version=OLD, env=world.env)
    profiles = [opened(world), opened(world), opened(world), other]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda profile, folder: profile.add(folder), profiles, folders))
    assert sorted(result.change for result in results) == [1, 1, 2, 3]
    assert sorted(world.bundles) == ["p0", "p1", "p2"] and [each.name for each in other.plugins()] == ["p3"]


def test_a_refusal_carries_its_findings_and_changes_nothing(world):
    with pytest.raises(dsh_pm.Refusal, match="storage") as raised:
        opened(world).add(world.local("heron", bundle("heron", row="storage")))
    finding = pickle.loads(pickle.dumps(raised.value)).findings[0]
    assert (finding.code, finding.severity, finding.line) == ("duplicate-id", "error", 2) and world.files() == {}
    world.create("- id: [\n")
    assert not opened(world).doctor().ok
    with pytest.raises(dsh_pm.Refusal) as raised:
        opened(world, "headless").export(world.work / "no/such/folder.yml")
    assert raised.value.findings[0].code == "not-found"
    with pytest.raises(TypeError, match="set"):
        opened(world).set_config("tools", "mode", {1})
