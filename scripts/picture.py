"""Draw docs/dry-run.svg from a real dry run in a real terminal (POSIX). It needs the checkout's .venv."""

import contextlib
import io
import os
import subprocess
import tempfile
from pathlib import Path

from environment import BIN, ROOT
from rich.console import Console
from rich.text import Text

COMMAND = "dshpm add ./live-docs --config thresholdMinutes=5 --dry-run"
FILES = {
    "live-docs/package.json": '{"name": "dsh-live-docs", "version": "0.2.0", "dsh": {"bundle": {"patch": "patch.yml"}}}',
    "live-docs/patch.yml": "- insert: [{id: live-docs, name: dsh-live-docs}]\n",
    "live-docs/index.js": "exports.apply = () => {}\n",
    ".dsh/profiles/web/package.json": """{
  "dependencies": {},
  "dsh": {
    "profile": {
      "bundles": [
        "@deepseek-ai/dsh-base",
        "@deepseek-ai/dsh-web-app"
      ]
    }
  }
}
""",
    ".dsh/profiles/web/pnpm-workspace.yaml": "nodeLinker: hoisted\n",
    ".dsh/profiles/web/cordis.patch.yml": """# Pasted from the plugin's README.
- insert:
    - id: live-docs
      name: dsh-live-docs
      config:
        apiKey: not-a-real-key
""",
}


def dry_run():
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in FILES.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        env = {"DSH_HOME": f"{scratch}/.dsh", "DSHPM_CACHE_DIR": f"{scratch}/cache", "TERM": "xterm"}
        ours, theirs = os.openpty()
        command = [BIN / "dshpm", *COMMAND.split()[1:], "--dsh-version", "0.2.1-rc.2"]
        subprocess.run(command, cwd=scratch, env=env, stdout=theirs, check=True)
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                output += chunk
        return output.decode().replace("\r\n", "\n").replace(os.path.realpath(scratch), "/home/me").rstrip()


def picture():
    console = Console(record=True, width=84, file=io.StringIO(), force_terminal=True)
    console.print(Text(f"$ {COMMAND}", "bold"), Text.from_ansi(dry_run()), sep="\n")
    svg = console.export_svg(title="dshpm", unique_id="dry-run")
    # Without the web font, the picture loads nothing from elsewhere.
    return svg[: svg.index("@font-face")] + svg[svg.index(".dry-run-matrix") :]


if __name__ == "__main__":
    (ROOT / "docs/dry-run.svg").write_text(picture(), encoding="utf-8")
