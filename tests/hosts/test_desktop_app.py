"""The Desktop app, which does not run here. Its folders are laid out as on Windows and macOS, around real programs."""

import os
import subprocess

import environment
import pytest
from support.plugins import bundle, write
from support.world import NEW, OLD

pytestmark = pytest.mark.skipif(os.name == "nt", reason="it stands in for the app with POSIX shell scripts")


def install_app(world, system):
    """An app that holds the older host and pnpm 11, with Node in Electron's place."""
    if system == "windows":
        world.env["LOCALAPPDATA"] = str(world.user / "AppData/Local")
        resources = world.user / "AppData/Local/Programs/DeepSeek Harness/resources"
        program, command = resources.parent / "DeepSeek Harness.exe", "runtime/cli/bin/dsh.cmd"
    else:
        resources = world.user / "Applications/DeepSeek Harness.app/Contents/Resources"
        program, command = resources.parent / "MacOS/DeepSeek Harness", "runtime/cli/bin/dsh"
    write(resources, {command: f'#!/bin/sh\nexec "{program}" "{environment.older_host()}" "$@"\n'})
    (resources / command).chmod(0o755)
    program.parent.mkdir(exist_ok=True)
    program.symlink_to(environment.node())
    pnpm = resources / "runtime/primary-runtime/dependencies/pnpm"
    pnpm.parent.mkdir(parents=True)
    pnpm.symlink_to(environment.TOOLS / "node_modules/pnpm")
    world.create()
    world.profile.rename(world.profile.with_name("desktop"))
    world.profile = world.profile.with_name("desktop")
    return program


@pytest.mark.parametrize("system", ["windows", "macos"])
def test_the_apps_dsh_and_pnpm_serve_its_profile(world, system):
    install_app(world, system)
    del world.env["DSHPM_DSH"], world.env["DSHPM_PNPM"]
    world.env["PATH"] = str(world.bin)
    world.script("dsh", f'exec "{environment.newer_host()}" "$@"')
    world.registry.publish(bundle("otter"))
    assert world.json("add", "otter", "-p", "desktop").json["host"]["version"] == OLD
    assert world.version("otter") == "1.0.0"
    assert world.json("list", "-p", "web").json["host"]["version"] == NEW


def test_desktop_is_not_changed_while_the_app_runs(world):
    program = install_app(world, "macos")
    disable = ("disable", "ui-jobs", "-p", "desktop")

    def start(*arguments, home=world.home):
        command = [program, *arguments, "-e", "console.log(); process.stdin.resume()"]
        app = subprocess.Popen(command, env={"DSH_HOME": str(home)}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        app.stdout.readline()
        return app

    with start() as app:
        assert str(app.pid) in world.refuses("desktop-running", *disable)["message"]
        world.run(*disable, "--dry-run")
        world.run("disable", "ui-jobs", "-p", "web")
    with start("--expose-internals"), start(home=world.folder / "other"):
        assert world.json(*disable).json["changed"]
