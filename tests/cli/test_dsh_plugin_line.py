"""The `dsh plugin` line from a plugin's page, with real pnpm."""

import pytest
from support.plugins import bundle
from support.registry import free_port

pytestmark = pytest.mark.slow("pnpm11")


def test_a_pages_line_works_and_pnpms_options_keep_their_meaning(each_pnpm, request):
    world = each_pnpm
    name = f"page-otter-{request.node.callspec.id}"
    scripts = {"postinstall": "node -e \"require('fs').writeFileSync('ran', '')\""}
    world.registry.publish(bundle(name, scripts=scripts))
    world.set_registry(f"http://127.0.0.1:{free_port()}/")
    plugin = ["plugin", "--profile", "web"]
    registry = ["--registry", world.registry.url]

    world.run(*plugin, "add", "-w", "--save-exact", "--ignore-scripts", f"{name}@latest", *registry, "--no-boot")
    assert world.dependencies == {name: "1.0.0"}
    assert not (world.profile / f"node_modules/{name}/ran").exists()
    assert "ignoreScripts" not in (world.profile / "pnpm-workspace.yaml").read_text(encoding="utf-8")

    world.registry.publish(bundle(name, "2.0.0"))
    world.run(*plugin, "update", f"{name}@latest", *registry, "--no-boot")
    assert f"{name}  2.0.0" in world.run(*plugin, "list", "--depth", "0").out
    world.run(*plugin, "remove", "-w", name, *registry)
    assert world.dependencies == {}
