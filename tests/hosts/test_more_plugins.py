"""Plugins that `dsh plugin add` leaves broken or switched off, and that dshpm gets to work."""

import json

import pytest
from support.plugins import bundle, plain
from support.world import NEW

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import plugins
from dsh_pm.operations.session import Options, Session

pytestmark = [pytest.mark.used_home, pytest.mark.slow("pnpm11")]

TOOLS = "@deepseek-ai/dsh-tools"
CORDIS = "@deepseek-ai/cordis"
SCHEMAS = "@deepseek-ai/schemastery"
STALE = {"dsh": "^0.1.0-rc.6"}


@pytest.fixture
def carrier(registry):
    code = f"import {{ defineTool }} from '{TOOLS}'\nexport function apply() {{ console.log('MARK carrier') }}\n"
    registry.publish(
        plain(TOOLS),
        plain(CORDIS),
        plain(SCHEMAS),
        plain("carried", dependencies={CORDIS: "*"}),
        bundle("carrier", code=code, dependencies={TOOLS: "*", SCHEMAS: "*", "carried": "*"}),
    )


def copies(world):
    return sorted(path.name for path in world.profile.glob("node_modules/@deepseek-ai/*"))


def settings(world):
    return (world.profile / "pnpm-workspace.yaml").read_text(encoding="utf-8")


def test_a_plugin_that_depends_on_dshs_packages_starts_without_its_copies(each_host, carrier):
    world = each_host
    del world.env["DSHPM_NO_BOOT"]
    untouched = world.files()
    preview = world.run("add", "carrier", "--dry-run").text
    assert f"carrier>{TOOLS}" in preview and f"carried>{CORDIS}" in preview and SCHEMAS not in preview
    assert world.files() == untouched

    added = world.json("add", "carrier")
    assert added.result["trial"] == "starts" and added.codes == []
    assert copies(world) == ["schemastery"]
    assert "MARK carrier" in world.boot()
    assert world.lost() == []


def test_the_overrides_go_with_the_plugin_and_come_back_with_it(each_pnpm, carrier):
    world = each_pnpm
    original = settings(world)
    world.run("add", "carrier")
    with_overrides = settings(world)
    assert not world.json("add", "carrier").json["changed"]
    world.run("remove", "carrier")
    assert settings(world) == original
    world.run("undo")
    assert settings(world) == with_overrides and copies(world) == ["schemastery"]
    world.run("undo")
    assert settings(world) == original and copies(world) == []


@pytest.mark.fresh_home
@pytest.mark.parametrize("flags", [[], ["--locked"]], ids=["newest", "locked"])
def test_a_second_machine_gets_no_copies_either(world, carrier, flags):
    world.run("add", "carrier")
    world.run("export", "-o", "setup.yaml", "--lock")
    first = settings(world)
    world.move_home(world.folder / "second")
    world.run("sync", "setup.yaml", *flags)
    assert settings(world) == first and copies(world) == ["schemastery"]
    assert not world.json("sync", "setup.yaml", *flags).json["changed"]


@pytest.mark.fresh_home
def test_an_update_takes_out_the_copy_that_dsh_plugin_installed(each_pnpm, carrier):
    world = each_pnpm
    name = f"grower-{world.folder.name[-6:].strip('_')}"
    world.registry.publish(bundle(name, dependencies={TOOLS: "*"}))
    assert world.dsh("plugin", "--profile", "web", "add", name).status == 0
    assert copies(world) == ["dsh-tools"]
    world.registry.publish(bundle(name, "1.1.0", dependencies={TOOLS: "*", CORDIS: "*"}))
    assert world.json("update").codes == []
    assert world.version(name) == "1.1.0" and copies(world) == []


@pytest.mark.fresh_home
def test_a_forced_add_takes_out_the_copies_that_dsh_plugin_installed(world, carrier):
    assert world.dsh("plugin", "--profile", "web", "add", "carrier").status == 0
    assert copies(world) == ["cordis", "dsh-tools", "schemastery"]
    assert world.json("add", "carrier", "--force").codes == []
    assert copies(world) == ["schemastery"] and world.json("doctor").codes == []


@pytest.mark.fresh_home
@pytest.mark.parametrize("wanted", ["^7.7.7", "workspace:^"])
def test_a_copy_that_cannot_be_fetched_does_not_keep_the_plugin_out(each_pnpm, carrier, wanted):
    each_pnpm.github.push("pond/monorepo-child", bundle("monorepo-child", dependencies={TOOLS: wanted}))
    each_pnpm.run("add", "github:pond/monorepo-child")
    assert each_pnpm.states() == {"monorepo-child": "enabled"}
    assert settings(each_pnpm).count(TOOLS) == 1


def test_lint_tells_the_author_of_a_copy_since_dsh_plugin_would_install_it(world, carrier):
    folder = world.local("authored", bundle("authored", dependencies={TOOLS: "*"}))
    assert "host-copy" in world.json("lint", folder, status=1).codes


class Terminal:
    """Runs `add` for a user who gives the same answer to every question."""

    def __init__(self, world, answer):
        self.world = world
        self.answer = answer
        self.questions = []

    def ask(self, text, question):
        self.questions.append(text)
        return self.answer

    def add(self, *sources, no_boot="0", **options):
        env = {**self.world.env, "DSHPM_NO_BOOT": no_boot}
        with Session(Options(env=env, cwd=self.world.work, ask=self.ask, **options)) as session:
            return plugins.add(session, sources)

    def refusal(self, *sources, **options):
        untouched = self.world.files()
        with pytest.raises(Refusal) as raised:
            self.add(*sources, **options)
        assert self.world.files() == untouched
        return [finding.code for finding in raised.value.findings if finding.is_error]


def test_a_terminal_asks_once_about_stale_ranges_and_keeps_what_starts(world):
    world.registry.publish(bundle("stale-one", engines=STALE), bundle("stale-two", engines=STALE))
    assert "--accept-risk" in world.refuses("incompatible", "add", "stale-one")["hint"]
    assert Terminal(world, False).refusal("stale-one") == ["incompatible"]

    terminal = Terminal(world, True)
    assert terminal.add("stale-one", "stale-two").trial == "starts"
    (question,) = terminal.questions
    assert "stale-one 1.0.0, stale-two 1.0.0" in question
    exemptions = json.loads((world.profile / "compatibility.json").read_bytes())
    assert exemptions == {"stale-one@1.0.0": [NEW], "stale-two@1.0.0": [NEW]}
    assert len(world.marks()) == 2


@pytest.mark.parametrize(
    ("name", "body", "code"),
    [
        ("stale-thrower", "ctx.jobs.onJobDone()", "boot-failed"),
        ("stale-caller", "await fetch('https://pond.invalid/')", "incompatible"),
    ],
)
def test_a_stale_plugin_is_not_kept_unless_the_trial_sees_it_start(world, name, body, code):
    source = f"export const inject = ['jobs']\nexport async function apply(ctx) {{ {body} }}\n"
    world.registry.publish(bundle(name, code=source, engines=STALE))
    assert Terminal(world, True).refusal(name) == [code]


def test_nobody_is_asked_where_a_yes_cannot_help(world):
    world.registry.publish(
        bundle("stale-one", engines=STALE),
        bundle("stale-unbuilt", exports="./built.js", engines=STALE),
        bundle("stale-clash", row="used-clock", engines=STALE),
    )
    terminal = Terminal(world, True)
    assert terminal.refusal("stale-unbuilt") == ["incompatible"]
    assert terminal.refusal("stale-clash") == ["duplicate-id"]
    assert terminal.refusal("stale-one", dry_run=True) == ["incompatible"]
    assert terminal.refusal("stale-one", no_boot="1") == ["incompatible"]
    assert terminal.questions == []
