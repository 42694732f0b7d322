"""lint, on a machine with no DSH and no profile."""

import json

import pytest
from support.plugins import bundle, plain, preset, under
from support.world import MID, NEW, OLD

pytestmark = pytest.mark.slow("pnpm11")

OLD_ONLY = "import { installSettingsSection } from '@deepseek-ai/dsh-settings'\nexport function apply() {}\n"
TOUCH = "node -e \"require('fs').writeFileSync('{}', 'export function apply() {{}}')\""


@pytest.fixture
def author(world):
    del world.env["DSHPM_DSH"]
    yield world
    assert not world.home.exists()


def verdicts(run):
    return {fit["dsh"]: fit["verdict"] for fit in run.result["fits"] if fit["dsh"] in (OLD, MID, NEW)}


def places(run, folder):
    """For each code, the file and the text of the line that it points at."""
    found = {}
    for finding in run.json["findings"]:
        file = folder / finding["file"]
        found[finding["code"]] = (
            file.relative_to(folder).as_posix(),
            file.read_text(encoding="utf-8").split("\n")[(finding["line"] or 1) - 1],
        )
    return found


def with_files(files, listed):
    return {**files, "package.json": json.dumps({**json.loads(files["package.json"]), "files": listed}, indent=2)}


def test_a_sound_plugin_passes_and_its_folder_is_left_alone(author, each_pnpm, registry):
    registry.publish(plain("linted-dependency"))
    hook = {".pnpmfile.cjs": "require('fs').writeFileSync('ran', '')"}
    code = "import 'linted-dependency'\nthrow new Error('it ran')\nexport function apply() {}\n"
    scripts = dict.fromkeys(["prepack", "prepare", "postpack", "postinstall"], TOUCH.format("ran"))
    files = bundle("@me/sound", code=code, files=hook, scripts=scripts, dependencies={"linted-dependency": "1"})
    folder = author.local("我的 plugin", files)
    run = author.json("lint", "--strict", cwd=folder)
    assert verdicts(run) == dict.fromkeys([OLD, MID, NEW], "loads")
    assert sorted(path.name for path in folder.iterdir()) == sorted(files)


def test_the_packed_files_are_judged_and_not_the_folder(author):
    files = bundle(
        "unpacked", code="\nexport * from './lib/more.js'\n", files={"lib/more.js": "export function apply() {}"}
    )
    folder = author.local("p", with_files(files, ["index.js", "cordis.patch.yml"]))
    run = author.json("lint", "p", status=1, env={"GITHUB_ACTIONS": "true"})
    assert set(verdicts(run).values()) == {"fails"} and run.codes == ["not-packed"]
    assert "::error file=p/index.js,line=2,title=not-packed::lib/more.js" in run.err

    folder = author.local("p", with_files(files, ["index.js", "lib"]))
    run = author.json("lint", "p", status=1)
    assert set(run.codes) == {"not-packed"} and "cordis.patch.yml" in run.result["fits"][0]["reason"]
    assert places(run, folder)["not-packed"] == ("package.json", '      "patch": "./cordis.patch.yml"')


def test_a_range_that_disagrees_with_the_code_is_named_both_ways(author):
    folder = author.local("wide", plain("wide", code=OLD_ONLY, engines={"dsh": ">=0.1.0-0"}))
    manifest = folder / "package.json"
    manifest.write_bytes(b"\r\n\r\n" + manifest.read_bytes().replace(b"  ", b"\t").replace(b"\n", b"\r\n"))
    run = author.json("lint", "wide", status=1)
    assert verdicts(run) == {OLD: "loads", MID: "fails", NEW: "fails"}
    assert places(run, folder) == {
        "export-missing": ("index.js", OLD_ONLY.split("\n")[0]),
        "range-too-wide": ("package.json", '\t\t"dsh": ">=0.1.0-0"'),
    }

    marked = bundle("marked")
    author.local("marked", {**marked, "package.json": "\ufeff" + marked["package.json"]})
    assert author.json("lint", "marked").codes == ["bundle-invalid"]

    author.local("honest", plain("honest", code=OLD_ONLY, engines={"dsh": "<0.1.1"}))
    assert author.json("lint", "honest", "--strict").codes == []

    author.local("narrow", plain("narrow", peerDependencies={"@deepseek-ai/dsh": "^0.1.0-rc.6"}, dsh={"engines": "*"}))
    run = author.json("lint", "narrow", "--strict", status=1)
    assert run.codes == ["range-ignored", "range-too-narrow", "strict"]
    assert verdicts(run)[NEW] == "fails" and "only its declared range" in run.result["fits"][-1]["reason"]


def test_a_build_script_runs_only_with_consent(author):
    files = plain("unbuilt", exports="./built.js", scripts={"prepack": TOUCH.format("built.js")})
    folder = author.local("p", files)
    run = author.json("lint", "p", status=1)
    assert run.codes == ["not-built"] and set(verdicts(run).values()) == {"unknown"}
    assert "--allow-build unbuilt" in run.json["findings"][0]["hint"] and not (folder / "built.js").exists()
    assert set(verdicts(author.json("lint", "p", "--allow-build", "unbuilt")).values()) == {"loads"}


def test_faults_in_the_patch_file_a_dependency_and_a_preset_point_into_the_folder(author, registry):
    registry.publish(plain("linted-broken", code="import './gone.js'\n"))
    broken = under("agent-presets/brief", {**preset(), "agent.cordis.yml": "- id: a\n  name: ./gone.mjs\n"})
    code = "import 'linted-broken'\nexport function apply() {}\n"
    files = bundle("taken", row="schedule", code=code, files=broken, dependencies={"linted-broken": "1"})
    folder = author.local("p", files)
    found = places(author.json("lint", "p", status=1), folder)
    assert found["duplicate-id"] == ("cordis.patch.yml", "    - id: schedule")
    assert found["preset-broken"] == ("agent-presets/brief/agent.cordis.yml", "- id: a")
    assert found["module-missing"] == ("package.json", '    "linted-broken": "1"')


def test_what_cannot_be_packed_gets_one_error(author):
    author.local("member", plain("member", dependencies={"sibling": "workspace:*"}))
    author.local("nameless", {"package.json": '{"name": "nameless", "dsh": {"bundle": {}}}'})
    for folder, code in [("member", "pack-failed"), ("nameless", "pack-failed"), ("member/index.js", "bad-source")]:
        author.refuses(code, "lint", folder)
    author.local("torn", {"package.json": '{\n"name": "torn",\n}'})
    finding = author.refuses("not-a-plugin", "lint", "torn")
    assert finding["line"] and "link:" not in finding["message"]
