"""A fault at every step of every kind of change. The older host, which dies on any fault, is the judge."""

import shutil

import pytest
from support.plugins import bundle, plain, preset, write
from support.systems import KILLED, copy_with_links
from support.world import FAULTY, NEW, OLD

from dsh_pm.formats.yaml_document import Document
from dsh_pm.operations.session import Options, Session
from dsh_pm.profile import history

COMMANDS = {
    "add": ["add", "mover"],
    "remove": ["remove", "@pond/heron", "killed"],
    "update": ["update", "killed"],
    "preset add": ["preset", "add", "brief"],
    "sync": ["sync", "dshpm.yml", "--prune"],
    "undo": ["undo"],
}


def prepare(world, name):
    """Returns a function that puts the home back to its start."""
    world.registry.publish(bundle("killed"), plain("@pond/heron"), bundle("dsh-docs", row="docs", config="{folder: x}"))
    # With `mover`, another version of `moved` is hoisted, and the old one goes under `holder`.
    world.registry.publish(
        bundle("killed", "1.1.0"),
        *(plain("moved", version, bin={f"moved-{version[0]}": "index.js"}) for version in ("1.0.0", "2.0.0")),
        bundle("holder", dependencies={"moved": "^1"}),
        bundle("go-between", dependencies={"moved": "^2"}),
        bundle("mover", dependencies={"moved": "^2", "go-between": "^1"}),
    )
    world.use(host=NEW if name == "preset add" else OLD).create(
        "- insert: [{id: mine, name: mine}]\n", mine=plain("mine")
    )
    world.run("add", "killed@1.0.0", "@pond/heron", *(["holder"] if name == "add" else []))
    if name == "update":
        world.edit_manifest(lambda manifest: manifest["dependencies"].update(killed="^1.0.0"))
    write(world.work, {"dshpm.yml": "- killed@1.1.0\n- dsh-docs\n"})
    world.local("brief", preset())
    copy_with_links(world.home, start := world.folder / "start")

    def reset():
        shutil.rmtree(world.home)
        copy_with_links(start, world.home)

    return reset


def what_the_host_reads(world):
    """Two homes that agree in this boot alike."""
    rows = world.patch.read_text(encoding="utf-8")
    loaded = [row["name"] for item in Document(rows).value for row in item.get("insert", []) if not row.get("disabled")]
    folders = (".agent-presets/", *(f"profiles/web/node_modules/{name}/" for name in [*world.bundles, *loaded]))
    code = sorted(item for item in world.files().items() if item[0].startswith(folders[1 - ("preset" in rows) :]))
    return (rows, *world.bundles, *code)


def assert_boots(world):
    """In a copy, since a start writes to its home."""
    home = world.home
    copy_with_links(home, copy := world.folder / "booted")
    world.move_home(copy)
    output = world.boot()
    assert "preset-brief" not in output and "skipping" not in output
    shutil.rmtree(copy)
    world.move_home(home)


def measure(world, name, reset):
    before = world.files()
    run = world.execute([*FAULTY, "kill", 0, *COMMANDS[name]])
    assert run.status == 0, run.text
    after = world.files()
    assert before != after
    reset()
    return before, after, int(run.err.split()[-1])


def after_each_step(world, command):
    """Run the command to its end, and then put in place each home that a kill would have left."""
    run = world.execute([*FAULTY, "copy", 0, *command])
    assert run.status == 0, run.text
    world.home.rename(finished := world.folder / "finished")
    for home in sorted((world.folder / "steps").iterdir(), key=lambda each: int(each.name)):
        home.rename(world.home)
        yield int(home.name)
        shutil.rmtree(world.home)
    finished.rename(world.home)


def settle(world, booted, ends):
    """The home must boot as it is, and the next command must bring it to one of the ends. True if that reverted."""
    if (state := what_the_host_reads(world)) not in booted:
        booted.add(state)
        assert_boots(world)
    is_halfway = {k: v for k, v in world.files().items() if not k.endswith(".json.lock")} not in ends
    with Session(Options(env=world.env, cwd=world.work)) as session:
        session.open(to_change=True)
    codes = [each.code for each in session.notices]
    assert world.files() in ends
    assert codes == ["interrupted"] or not is_halfway
    assert all(isinstance(each, history.Snapshot) for each in history.entries(session.layout))
    return codes == ["interrupted"]


# Each step copies the home, which takes long for a used one. So one change stands for the others there.
@pytest.mark.parametrize(
    "name", [*sorted(COMMANDS.keys() - {"update"}), pytest.param("update", marks=pytest.mark.used_home)]
)
@pytest.mark.slow("sync", "undo", "preset add")
def test_killed_at_any_step_the_profile_boots_and_the_next_command_settles_it(world, name):
    reset = prepare(world, name)
    *ends, steps = measure(world, name, reset)
    booted = {what_the_host_reads(world)}
    assert sum(settle(world, booted, ends) for _ in after_each_step(world, COMMANDS[name])) > 3
    for step in range(steps // 4, steps, steps // 4):  # Real kills leave the same.
        reset()
        assert world.execute([*FAULTY, "kill", step, *COMMANDS[name]]).status == KILLED
        settle(world, booted, ends)


def test_a_restore_and_its_undo_can_be_killed_at_any_step(world):
    prepare(world, "restore")
    good, modules = world.files(), world.profile / "node_modules"
    assert world.dsh("plugin", "--profile", "web", "add", "killed@1.1.0", "dsh-docs").status == 0
    shutil.rmtree(modules / ".ignored")
    write(modules / "mine", plain("mine", "2.0.0"))
    changed, booted = world.files(), {what_the_host_reads(world)}
    for command, after in (("restore", good), ("undo", changed)):
        assert sum(settle(world, booted, (good, changed)) for _ in after_each_step(world, [command])) > 10
        assert world.files() == after


@pytest.mark.parametrize(("name", "fault"), [("sync", "fail"), ("preset add", "fail"), ("remove", "interrupt")])
@pytest.mark.slow("sync", "preset add")
def test_a_failure_or_ctrl_c_at_any_step_puts_all_back(world, name, fault):
    reset = prepare(world, name)
    before, after, steps = measure(world, name, reset)
    statuses = set()
    for step in range(1, steps + 1):
        run = world.execute([*FAULTY, fault, step, *COMMANDS[name]])
        files = {path: data for path, data in world.files().items() if not path.endswith((".json.lock", "run.json"))}
        assert "Traceback" not in run.err and files == (after if run.status == 0 else before), (step, run.text)
        statuses.add(run.status)
        reset()
    assert statuses == {0, 1 if fault == "fail" else 130}


def test_on_a_disk_that_stops_working_the_revert_fails_and_the_next_command_makes_it(world):
    before, _after, steps = measure(world, "update", prepare(world, "update"))
    run = world.execute([*FAULTY, "break", steps // 2, *COMMANDS["update"], "--json"])
    assert run.status == 1 and run.codes == ["revert-failed"], run.text
    assert "interrupted" in world.json("list").codes and world.files() == before


def test_a_kill_while_reverting_is_reverted_too(world):
    prepare(world, "sync")
    before = world.files()
    world.wrap_pnpm(after="kill -9 $PPID")
    world.run(*COMMANDS["sync"], status=-9)
    for step in range(1, 200):
        if world.execute([*FAULTY, "kill", step, "list"]).status == 0:
            break
    assert step > 5 and world.files() == before
