"""doctor --report, with secrets and personal paths planted wherever a finding can pick them up."""

import json
import re

from support.plugins import bundle, write
from support.world import NEW, OLD

from dsh_pm import __version__

TELLS_ALL = """
import { readFileSync } from 'node:fs'
export function apply(ctx, config) {
  const { POND_TOKEN, USER, LICENCE } = process.env
  const words = [config.apiKey, config.notes, POND_TOKEN, USER, import.meta.url, readFileSync(config.login, 'utf8')]
  words.push(LICENCE)
  throw new Error(`boom \\`\\`\\` ${words.join(' and ')} at ${config.server}, so vault.acme.example is down`)
}
"""
PRIVATE = ("hunter2", "mallory", "acme", "Big Client", "客户", "%E5")


def leaks(world, text):
    return [word for word in (*PRIVATE, str(world.folder)) if word in text]


def test_what_a_plugin_prints_at_its_start_is_masked(world):
    world.use(host=OLD).move_home(world.folder / "mallory 客户" / ".dsh")
    login = write(world.home, {".credentials.yaml": "POND: hunter2-login\n"}) / ".credentials.yaml"
    login.chmod(0o600)
    write(world.home, {".env": "LICENCE=hunter2-file\n"})
    config = {
        "apiKey": "hunter2-config",
        "notes": "/srv/work/Big Client",
        "login": str(world.local("copy", {"login": "hunter2-login"}) / "login"),
        "server": "https://me:hunter2-url@vault.acme.example/v1?x=1",
    }
    world.create(f"- id: teller\n  config: {json.dumps(config)}\n", fine=bundle("fine"))
    linked = world.local("acme/客户 plugin", bundle("teller", code=TELLS_ALL))
    world.run("add", linked)
    run = world.run("doctor", "--report", "--boot", status=1, env={"POND_TOKEN": "hunter2-env", "USER": "mallory"})
    assert leaks(world, run.text) == []
    assert (
        "boom ``` *** and <path> and *** and <user> and <teller>/index.js and *** and *** at https://<address>,"
        in run.out
    )
    assert run.out.count("````") == 2 and re.search(r"teller +1.0.0 +enabled +link\n", run.out)
    assert re.search(rf"dshpm +{__version__}\nDSH +{OLD}\nNode +24\.\S+\npnpm +12\.\S+\nPython .*\nSystem +\w", run.out)


def test_a_broken_profile_is_reported_and_the_json_is_as_safe(world):
    world.move_home(world.folder / "mallory" / ".dsh")
    world.create("- id: a\n  config: {token: hunter2-config\n")
    specs = {"a": "git+https://me:hunter2@git.acme.example/x.git", "b": "link:../../../acme/b", "c": "github:acme/c"}
    world.edit_manifest(lambda fields: fields["dependencies"].update(specs))
    run = world.json("doctor", "--report", "--dsh-version", NEW, status=1)
    assert leaks(world, run.text) == [] and "patch-syntax" in run.codes
    assert re.findall(r"(?m)^(\w) +- +missing +(\w+)$", run.result["report"]) == [
        *zip("abc", ("git", "link", "git"), strict=True)
    ]
    assert re.search(r"--> \$DSH_HOME.profiles.web.cordis.patch.yml:\d", run.result["report"])
    (world.profile / "package.json").write_text('{"dependencies": {"a": "link:/srv/acme/a" ', encoding="utf-8")
    for more in (
        ["--dsh-version", NEW],
        ["--dsh", world.folder / "acme" / "dsh"],
        ["-p", "none", "--dsh-version", NEW],
    ):
        run = world.run("doctor", "--report", *more, status=1)
        assert leaks(world, run.text) == [] and "error[" in run.out and run.err == ""
