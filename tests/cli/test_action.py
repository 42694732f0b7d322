"""The GitHub Action, the example workflows and the pre-commit hooks."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import environment
import hatchling
import pytest
from support.plugins import bundle, write

from dsh_pm.formats.yaml_document import Document

ROOT = environment.ROOT
pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for GitHub's runner needs bash")


def load(name):
    return Document((ROOT / name).read_text(encoding="utf-8")).value


ACTION = load("action.yml")


class Job:
    """A stand-in for GitHub's runner. pip installs the real package, and its dependencies are those of the tests."""

    def __init__(self, world, temp):
        self.world, self.context = world, {"steps.python.outputs.python-path": sys.executable}
        del world.env["DSHPM_DSH"]
        world.env.update(
            dict.fromkeys(["PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED", "PIP_NO_COMPILE"], "1"),
            PIP_NO_BUILD_ISOLATION="0",  # pip reads this one the other way round.
            PYTHONPATH=str(Path(hatchling.__file__).parent.parent),
            GITHUB_ACTIONS="true",
            GITHUB_ACTION_PATH=str(ROOT),
            GITHUB_WORKSPACE=str(world.work),
            GITHUB_OUTPUT=str(world.folder / "output"),
            GITHUB_STEP_SUMMARY=str(world.folder / "summary"),
            RUNNER_TEMP=str(temp),
        )

    def git(self, folder, *words):
        run = self.world.execute(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], cwd=folder)
        assert run.status == 0, run.text
        return run.out.strip()

    def commit(self, folder, files):
        self.git(write(folder, files), "add", ".")
        self.git(folder, "commit", "-m", "A change")
        return self.git(folder, "rev-parse", "HEAD")

    def use(self, inputs, status=0):
        assert inputs.keys() <= ACTION["inputs"].keys()
        given = {f"inputs.{name}": inputs.get(name, each["default"]) for name, each in ACTION["inputs"].items()}
        context = {"github.event.pull_request.base.sha": "", **self.context, **given}
        write(self.world.folder, {"output": "", "summary": ""})
        [step] = [step for step in ACTION["runs"]["steps"] if "run" in step]
        assert "${{" not in step["run"]
        env = {name: context[re.fullmatch(r"\$\{\{ (\S+) \}\}", text)[1]] for name, text in step["env"].items()}
        run = self.world.execute([step["shell"], "-eo", "pipefail", "-c", step["run"]], env)
        assert run.status == status and "Traceback" not in run.err, run.text
        run.output, run.summary = ((self.world.folder / name).read_text("utf-8") for name in ("output", "summary"))
        return run


@pytest.fixture
def job(world, tmp_path_factory):
    temp = tmp_path_factory.getbasetemp() / "runner-temp"
    temp.mkdir(exist_ok=True)
    return Job(world, temp)


def steps_of(example):
    [job] = load(f"examples/{example}")["jobs"].values()
    return [step.get("with", {}) for step in job["steps"] if step["uses"].startswith("OWNER/dshpm@")]


def test_the_example_previews_a_pull_request_from_a_shallow_checkout(job, gitbash):
    origin, text = job.world.folder / "origin", (ROOT / "examples/dshpm.yml").read_text(encoding="utf-8")
    job.git(job.world.folder, "init", "-b", "main", origin)
    named_by_event = job.commit(origin, {"dshpm.yml": text})
    job.git(origin, "branch", "topic")
    job.commit(origin, {"dshpm.yml": text.replace("id: session-stats", "id: session-title-llm")})
    job.git(origin, "switch", "topic")
    odd = "设置 $(exit 9); 'a'.yml"
    job.commit(origin, {"dshpm.yml": text.replace("notes-mcp", "notes-server"), odd: "patch: [{id: nowhere, x: 1}]"})
    job.git(origin, "switch", "-c", "merged", "main")
    job.git(origin, "merge", "topic", "-m", "Merge")
    job.git(job.world.work, "clone", "--depth=1", origin.as_uri(), ".")
    write(job.world.work, dict.fromkeys(["pip.py", "dsh_pm.py"], "raise SystemExit('the checkout was imported')"))
    job.world.env.update(GITHUB_EVENT_NAME="pull_request", GITHUB_SHA=job.git(origin, "rev-parse", "HEAD"))
    job.context["github.event.pull_request.base.sha"] = named_by_event

    change, whole = map(job.use, steps_of("preview.yml"))
    assert change.output == "changed=true\n" and "command: notes-mcp → notes-server\n" in change.summary
    assert "DSH 0.1.0-rc.8" in change.summary and "DSH 0.2.1-rc.2" in whole.summary
    assert gitbash not in change.summary and "session-" not in change.summary
    assert f"+ {gitbash} 0.1.2" in whole.summary and not job.world.home.exists()

    run = job.use({"file": odd, "base": "main", "strict": "true"}, status=1)
    assert f"::warning file={odd},line=1," in run.out and run.output == ""
    assert job.use({"file": odd, "base": "topic"}).output == "changed=false\n"
    for inputs in ({"base": "no-such-branch"}, {"file": "none.yml"}, {"strict": "yes"}, {"command": "sync"}):
        assert re.search(f"^::error title=dshpm::.*{next(iter(inputs.values()))}", job.use(inputs, status=1).out)


def test_the_example_lints_a_plugin(job):
    [inputs] = steps_of("lint.yml")
    write(job.world.work, bundle("mine", code="\nexport * from './absent.js'\n"))
    assert "::error file=index.js,line=2," in job.use(inputs, status=1).out


def test_the_hooks_pass_what_is_right_and_fail_what_is_wrong(world):
    hooks = {hook["id"]: hook for hook in load(".pre-commit-hooks.yaml")}
    del world.env["DSHPM_DSH"]

    def commit(hook_id, name, content):
        hook = hooks[hook_id]
        write(world.work, {name: content})
        assert re.search(hook["files"], name)
        program, *words = shlex.split(hook["entry"])
        return world.execute([environment.BIN / program, *words, *([name] if hook.get("pass_filenames", True) else [])])

    write(world.work, bundle("mine"))
    assert commit("dshpm-preview", "dshpm.yml", "- {source: ./, config: {apiKey: '${env:KEY}'}}\n").status == 0
    assert "dshpm.yml:2" in (run := commit("dshpm-preview", "dshpm.yml", "- ./\n- ./absent\n")).err and run.status == 1
    assert commit("dshpm-lint", "index.js", "export function apply() {}\n").status == 0
    assert not world.home.exists()


def test_the_preview_hook_takes_several_files_and_a_lock_file_alone(world):
    [hook] = [hook for hook in load(".pre-commit-hooks.yaml") if hook["id"] == "dshpm-preview"]
    program, *words = shlex.split(hook["entry"])

    def commit(*names):
        return world.execute([environment.BIN / program, *words, "--dsh-version", "0.2.1-rc.2", *names])

    world.registry.publish(bundle("hooked"))
    world.run("add", "hooked")
    world.run("export", "-o", "dshpm.yml", "--lock")
    write(world.work, {"broken.yml": "- ./absent\n"})
    run = commit("broken.yml", "dshpm.lock.yaml", "dshpm.yml")
    assert run.status == 1 and "broken.yml:1" in run.err and run.out.count("+ hooked 1.0.0") == 1, run.text

    assert re.search(hook["files"], "dshpm.lock.yaml")
    write(world.work, {"dshpm.lock.yaml": "lockfileVersion: '9.0'\n"})
    run = commit("dshpm.lock.yaml")
    assert run.status == 1 and "lock-mismatch" in run.err, run.text


def test_actionlint_accepts_every_workflow(tmp_path):
    tools = os.pathsep.join([str(environment.TOOLS / "actionlint/bin"), os.environ["PATH"]])
    if not (actionlint := shutil.which("actionlint", path=tools)):
        pytest.skip("actionlint is not installed; .ci/run installs it with micromamba")
    workflows = [*(ROOT / ".github/workflows").glob("*.yml"), *(ROOT / "examples").glob("*.yml")]
    texts = {f"{file.parent.name}-{file.name}": file.read_text(encoding="utf-8") for file in workflows}
    # As a local action, action.yml is checked too, and so are the inputs that the examples give it.
    files = {name: text.replace("OWNER/dshpm@main", "./") for name, text in texts.items() if "\njobs:" in text}
    (write(tmp_path, {"action.yml": (ROOT / "action.yml").read_bytes()}) / ".git").mkdir()

    def check(files):
        write(tmp_path / ".github/workflows", files)
        return subprocess.run([actionlint], cwd=tmp_path, env={**os.environ, "PATH": tools}, capture_output=True)

    assert len(files) >= 3 and (done := check(files)).returncode == 0, done.stdout.decode()
    assert b'"comand"' in check({"typo.yml": files["examples-lint.yml"].replace("command:", "comand:")}).stdout
