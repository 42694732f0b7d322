"""How git is reached: from inside a hook, over SSH, and with nobody there to answer."""

import subprocess

import pytest
from support.plugins import bundle, preset, under
from support.systems import needs_git
from support.world import NEW

from dsh_pm.sources import git, spec
from dsh_pm.system import context, process

pytestmark = pytest.mark.slow("pnpm11")


@pytest.fixture
def server(world):
    """A stand-in for ssh, which runs git's command on this machine. Its home folder is returned."""
    home = world.folder / "server"
    home.mkdir()
    body = f"""
    for last; do :; done
    echo "$*" >> "{world.folder}/ssh.log"
    case "$*" in *forge*|*github.com*) last=$(echo "$last" | sed "s|'/|'|; s|'~|'refused|");; esac
    cd "{home}" && HOME="{home}" exec sh -c "$last"
    """
    world.env["GIT_SSH_COMMAND"] = world.script("ssh", body)
    return home


def test_a_git_hook_leaves_the_users_repository_alone_and_no_child_learns_of_it(world):
    world.github.push("pond/hooked", bundle("hooked"))
    world.github.push(mine := world.folder / "mine", {"notes.txt": "mine"})
    names = subprocess.check_output(["git", "rev-parse", "--local-env-vars"], encoding="utf-8").split()
    env = {name: str(mine / ".git") for name in names}
    env.update(GIT_INDEX_FILE=str(mine / ".git/index"), GIT_WORK_TREE=str(mine), GIT_CONFIG_PARAMETERS="'a.b'='c'")
    env.update(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0="url.https://github.com/pond/.insteadOf")
    env.update(GIT_CONFIG_VALUE_0="https://github.com/mirrored/")
    seen = world.folder / "seen"
    world.env["DSHPM_PNPM"] = world.script("spy", f'env >> "{seen}"; exec "{world.pnpm}" "$@"')
    before = {path: path.read_bytes() for path in mine.rglob("*") if path.is_file()}
    assert "hooked" in world.run("add", "github:pond/hooked", "--dry-run", env=env).out
    assert {path: path.read_bytes() for path in mine.rglob("*") if path.is_file()} == before
    assert {line.partition("=")[0] for line in seen.read_text(encoding="utf-8").splitlines()} & set(names) == {
        "GIT_CONFIG_COUNT"
    }
    with context.use(context.Context({**world.env, **env})):
        assert git.locate(spec.parse("github:mirrored/hooked", world.work), world.work).is_branch


def test_children_get_the_callers_environment_and_nothing_of_the_process(world, monkeypatch):
    monkeypatch.setenv("ONLY_IN_THE_PROCESS", "1")
    seen, commands = world.folder / "seen", []
    world.script("git", f'env >> "{seen}"')

    class Listener(context.Listener):
        def ran(self, command, seconds, status, output):
            commands.append((command.split()[1], status))

    with context.use(context.Context({**world.env, "GIVEN": "1"}, Listener())):
        process.side_by_side(lambda _: git.locate(spec.Git("https://github.com/o/r", "abcd"), world.work), "ab")
    assert seen.read_text(encoding="utf-8").count("GIVEN=1") == 2 and "ONLY_IN_THE_PROCESS" not in seen.read_text(
        encoding="utf-8"
    )
    assert commands == [("ls-remote", 0)] * 2


@pytest.mark.parametrize(
    ("text", "recorded"),
    [
        ("git@alias:me/otter", "git+ssh://git@alias/~/me/otter"),
        ("git+ssh://git@forge:me/otter", "git+ssh://git@forge/me/otter"),
    ],
)
def test_a_relative_ssh_path_works_on_a_plain_server_and_on_a_forge(each_pnpm, server, text, recorded):
    commit = each_pnpm.github.push(server / "me/otter", bundle("ssh-otter"))
    each_pnpm.run("add", text)
    assert each_pnpm.manifest["dependencies"] == {"ssh-otter": f"{recorded}#{commit}"}
    assert each_pnpm.json("add", text).json["changed"] is False


def test_a_private_github_repository_is_reached_by_ssh_and_nothing_prompts(each_pnpm, server):
    world, asked = each_pnpm, each_pnpm.folder / "asked"
    world.github.private.add("pond/secret")
    commit = world.github.push(server / "pond/secret.git", bundle("secret"))
    world.env.update(dict.fromkeys(["GIT_ASKPASS", "SSH_ASKPASS"], world.script("ask", f'touch "{asked}"')))
    (world.user / ".gitconfig").write_text(f"[core]\naskPass = {world.bin / 'ask'}\n", encoding="utf-8")
    world.run("add", "github:pond/secret")
    assert world.version("secret") == "1.0.0" and commit in world.manifest["dependencies"]["secret"]
    assert world.json("add", "github:pond/secret").json["changed"] is False
    assert not asked.exists()


@needs_git
def test_a_failure_names_each_address_without_its_login(world):
    found = world.refuses("git-failed", "add", "github:pond/absent")
    assert "https://github.com/pond/absent.git" in found["message"] and "insteadOf" in found["hint"]
    assert "ssh://git@github.com/pond/absent.git" in found["message"]
    assert "hunter2" not in world.run("add", "git+https://me:hunter2@github.com/pond/absent.git", status=1).text


def test_git_that_is_missing_is_named(world):
    world.refuses("git-missing", "add", "github:pond/any", "--dsh-version", NEW, env={"PATH": str(world.bin)})


def test_a_version_range_takes_the_highest_tag_in_it(world):
    commits = {
        v: world.github.push("pond/tagged", bundle("tagged", v), tag=f"v{v}") for v in ("1.2.0", "1.10.0", "2.0.0")
    }
    world.run("add", "github:pond/tagged#semver:^1")
    assert world.manifest["dependencies"] == {"tagged": f"github:pond/tagged#{commits['1.10.0']}"}
    assert "v2.0.0" in world.refuses("no-such-ref", "add", "github:pond/tagged#semver:^3")["hint"]


def push_with_submodule(github, repository, files, path, url, commit):
    github.push(repository, {**files, ".gitmodules": f'[submodule "it"]\npath = {path}\nurl = {url}\n'})
    github.git(repository, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    github.git(repository, "commit", "-qm", "submodule")


def test_presets_come_with_their_submodules_and_a_plugin_does_not_wait_for_one(world):
    github = world.github
    commit = github.push("pond/skills", {"swim.md": "Swim.\n"})
    push_with_submodule(github, "pond/kit", under("brief", preset()), "brief/skills", "../skills.git", commit)
    world.run("preset", "add", "github:pond/kit")
    skills = world.home / ".agent-presets/brief/skills"
    assert [(file.name, file.read_text(encoding="utf-8")) for file in skills.iterdir()] == [("swim.md", "Swim.\n")]
    push_with_submodule(github, "pond/lost", under("lost", preset()), "lost/skills", "../absent.git", commit)
    assert "submodules" in world.refuses("git-failed", "preset", "add", "github:pond/lost")["message"]
    push_with_submodule(github, "pond/with-docs", bundle("with-docs"), "docs", "../absent.git", commit)
    world.run("add", "github:pond/with-docs", "--dry-run")
