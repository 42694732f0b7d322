import os
import random
import subprocess
import sys
import time

import pytest
from support.plugins import bundle, plain, preset, write
from support.world import DSHPM, HOSTS


def at_once(world, commands):
    started = [
        subprocess.Popen(
            list(map(str, command)), env=world.env, cwd=world.work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        for command in commands
    ]
    for process in started:
        output = process.communicate(timeout=170)[0]
        assert process.returncode == 0, output.decode()


def test_eight_dshpm_processes_and_dsh_plugin_all_land_once(world):
    names = [f"crowd-{number}" for number in range(9)]
    world.registry.publish(*((plain if number % 2 else bundle)(name) for number, name in enumerate(names)))
    world.dsh("plugin", "--profile", "web", "install")
    official = [*HOSTS[world.host], "plugin", "--profile", "web", "add", names[8]]
    at_once(
        world,
        [*([*DSHPM, "add", name] for name in names[:4]), official, *([*DSHPM, "add", name] for name in names[4:8])],
    )
    assert world.marks() == [f"{name}@1.0.0 null" for name in names]
    assert sorted(world.bundles) == names[::2]
    changes = world.json("history").result["changes"]
    assert sorted(each["summary"] for each in changes if not each["outside"]) == [f"add {name}" for name in names[:8]]
    # What `dsh plugin` did has an entry only if it came between two of dshpm's changes.
    for entry in (each for each in changes if each["outside"]):
        assert {action["name"] for action in world.json("history", str(entry["id"])).json["actions"]} == {names[8]}


def test_two_profiles_do_not_lose_each_others_work_on_shared_files(world):
    world.create()
    world.profile.rename(world.profile.with_name("other"))
    world.create()
    write(world.home, {"cordis.patch.yml": "- insert: [{id: shared, name: '@deepseek-ai/cordis-plugin-timer'}]\n"})
    world.local("brief", preset())
    commands = [["config", "set", "shared", f"key{number}", number] for number in range(6)] + [
        ["preset", "add", "brief"]
    ] * 2
    at_once(world, [[*DSHPM, *command, "-p", ("web", "other")[index % 2]] for index, command in enumerate(commands)])
    assert world.json("config", "get", "shared").result["value"] == {f"key{number}": number for number in range(6)}
    assert "since profile other uses it" in world.run("preset", "remove", "brief").out


def test_a_live_lock_is_waited_for_and_a_dead_one_is_taken_over(world):
    world.create(otter=bundle("otter"))
    lock = world.profile / "package.json.lock"
    lock.write_bytes(b"%d\n" % os.getpid())
    with subprocess.Popen(
        [*DSHPM, "disable", "otter"], env=world.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as waiting:
        while b"Waiting for another program" not in (line := waiting.stderr.readline()):
            assert line
        time.sleep(0.3)
        assert world.bundles == ["otter"]
        with subprocess.Popen([sys.executable, "-c", ""]) as gone:
            pass
        lock.write_bytes(b"%d\n" % gone.pid)
    assert (waiting.returncode, world.bundles, lock.exists()) == (0, [], False)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", "1"))))
def test_random_commands_and_hand_edits_stay_clean_and_undo_to_the_first_bytes(each_host, seed):
    world, rng, names = (
        each_host,
        random.Random(f"{seed} {each_host.host}"),
        ["otter", "@pond/heron", "dsh-docs", "two"],
    )
    world.registry.publish(bundle("otter"), plain("@pond/heron"), bundle("dsh-docs", row="docs", config="{folder: x}"))
    world.registry.publish(bundle("two"), bundle("two", "2.0.0"))
    world.create(rng.choice(["# Mine.\n[]\n", "\ufeff- id: timer  # 定时\r\n  disabled: false\r\n"]))
    world.local("brief", preset())
    first, comments = world.files(), b""
    for _ in range(16):
        name = rng.choice(names)
        if rng.random() < 0.15:
            comments += (comment := b"# a hand edit\n")
            world.patch.write_bytes(world.patch.read_bytes() + comment)
            continue
        choices = [["add", name]] * 4 + [
            ["remove", name],
            ["disable", name],
            ["enable", name],
            ["add", f"two@{rng.choice('12')}"],
            ["undo"],
        ]
        choices += [
            ["config", "set", name, rng.choice("ab"), "1"],
            ["config", "unset", name, "a"],
            ["preset", rng.choice(["add", "remove"]), "brief"],
        ]
        assert set(world.json(*rng.choice(choices), status=None).codes) <= {"unknown-name"}
        assert world.json("doctor").codes == []
    while world.json("undo").json["changed"]:
        pass
    patch = "profiles/web/cordis.patch.yml"
    last = world.files()
    assert last[patch].count(b"# a hand edit") == comments.count(b"\n")
    assert {**last, patch: last[patch].replace(b"# a hand edit\n", b"")} == first
