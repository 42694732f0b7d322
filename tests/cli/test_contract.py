"""What scripts rely on. fixtures/released/contract.json was recorded from 0.1.0 and 0.2.0; only ever add to it."""

import json
from pathlib import Path

import pytest
from support.commands import commands, flags
from support.plugins import bundle, preset, write

from dsh_pm.operations import tool

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/released/contract.json").read_bytes())
STORY = [
    "add contract-otter@1.0.0 --check",
    "add contract-otter@1.0.0 --config minutes=5",
    "add ./heron --audit --dry-run",
    "add ./clash",
    "add",
    "list",
    "list --outdated",
    "show contract-otter",
    "config get contract-otter",
    "config set contract-otter minutes 6",
    "config unset contract-otter minutes",
    "update --latest",
    "disable contract-otter",
    "enable contract-otter",
    "preset add ./brief",
    "preset list",
    "export -o dshpm.yml",
    "sync dshpm.yml --check",
    "preset remove brief",
    "audit contract-otter",
    "search otter",
    "doctor",
    "doctor --fix",
    "bisect",
    "uninstall contract-otter",
    "undo",
    "history",
]


def fields(value, path=""):
    """Each place in a JSON document, with the type that it holds. Null fits any type."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {path, *(field for item in value for field in fields(item, f"{path}[]"))}
    return {path} if value is None else {path, f"{path}: {type(value).__name__}"}


def tell_story(world):
    world.registry.publish(bundle("contract-otter"), bundle("contract-otter", "1.1.0"))
    world.local("heron", bundle("heron"))
    world.local("clash", bundle("clash", row="storage"))
    world.local("brief", preset())
    entry = {"name": "otter", "description": {"en": "An otter."}, "url": "https://github.com/pond/otter", "stars": 3}
    write(world.work, {"index.json": json.dumps({"plugins": [{**entry, "npm": "contract-otter"}]})})
    world.env["DSHPM_CATALOG"] = str(world.work / "index.json")
    for line in STORY:
        run = world.json(*line.split(), status=None)
        kinds = sorted({action["kind"] for action in run.json["actions"]})
        yield line, {"status": run.status, "kinds": kinds, "fields": sorted(fields(run.json))}


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_released_command_keeps_its_flags_and_arguments(name):
    command = dict(commands(aliases=True))[tuple(name.split())]
    was = RELEASED["commands"][name]
    assert was["flags"].items() <= flags(command).items()
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    count = len(was["arguments"])
    assert [argument.nargs for argument in arguments[:count]] == was["arguments"]
    assert not any(argument.required for argument in arguments[count:])


def test_every_released_code_is_still_declared():
    assert set(RELEASED["codes"]) - tool.codes().keys() == set()


def test_exit_statuses_and_json_fields_are_as_released(world):
    for line, now in tell_story(world):
        was = RELEASED["story"][line]
        assert (now["status"], now["kinds"]) == (was["status"], was["kinds"]), line
        assert set(was["fields"]) - set(now["fields"]) == set(), line
