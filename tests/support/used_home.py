"""What a person leaves in a home by using DSH for a while. dshpm has no part in it, so its history is empty.

Everything that is planted has a name that begins with `used-`. Its plugins print USED, not MARK, when they start.
"""

import gzip
import http.server
import threading

from support import plugins

SECRETS = {
    "api key": "sk-7c1e94b0d2a85f36e7c41b9d",
    ".env": "q8Zr2mVx5LtB7nKw3Yd",
    ".npmrc": "npm_Hj4Tq9Wc2Xe6Ra8Ub1Ms5Lp",
    "mcp token": "f3Gk7Pz1Dv9Sy4Nc6Jb",
}
PLUGINS = ["used-clock", "used-diary", "used-reader"]
SERVER = "used-notes"
PRESET = "used-style"
SECOND_PROFILE = "headless"
DIARY = "profiles/web/node_modules/used-diary/starts.log"
"""It gains a line each time that DSH starts in the home itself."""
ANY_DIARY = r"^profiles/web/node_modules/(\.ignored/)?used-diary(_\d+)?/starts\.log$"

_CLOCK = plugins.bundle(
    "used-clock", config="{zone: UTC}", code="export function apply() { console.log('USED clock') }\n"
)
# The time in the gzip header would give each run another hash than the one in the kept lock file.
CLOCK_TARBALL = gzip.compress(gzip.decompress(plugins.tgz(_CLOCK)), mtime=0)

_DIARY_CODE = """\
import { appendFileSync, existsSync, writeFileSync } from 'node:fs'
export function apply() {
  const memory = new URL('memory.db', import.meta.url)
  if (!existsSync(memory)) writeFileSync(memory, `Remembered at ${Date.now()}`)
  appendFileSync(new URL('starts.log', import.meta.url), 'started\\n')
  console.log('USED diary')
}
"""
_READER_CODE = """\
import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
export function apply() {
  readFileSync(`${homedir()}/.config/used-reader.json`)
  readFileSync(`${process.env.DSH_HOME}/used-reader.json`)
  console.log('USED reader')
}
"""
# The official SDK would add a second to every start.
_SERVER_CODE = """\
import { createInterface } from 'node:readline'
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  const hello = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'notes', version: '1' } }
  const result = { initialize: hello, 'tools/list': { tools: [] }, ping: {} }[method]
  const answer = result ? { result } : { error: { code: -32601, message: 'Method not found' } }
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }))
}
"""
_PATCH = """\
# Kept by hand since spring. 请勿删除。
- id: used-clock
  config:
    zone: Asia/Shanghai  # Where I live.

# Copied from a friend.
- insert:
    - id: used-reader
      name: used-reader

- insert:
    - id: mcp-used-notes
      name: '@deepseek-ai/dsh-mcp-client'
      config:
        serverName: used-notes
        transport: stdio
        command: node
        args: ['{server}']
        env:
          NOTES_TOKEN: {token}
"""
_PRESET_ROW = """
- insert:
    - id: preset-used-style
      name: '@deepseek-ai/dsh-agent-preset'
      config:
        id: used-style
        name: My style
        plugins:
          - id: persona
            name: '@deepseek-ai/dsh-persona'
            config:
              prefix: Answer in my own style.  # I changed this.
"""


def live_in(world, has_preset_rows, is_oldest_host):
    """Turn the fresh home of a world into a used one."""
    world.registry.publish(CLOCK_TARBALL)
    installed = world.dsh("plugin", "--profile", "web", "add", "used-clock")
    assert installed.status == 0, installed.text

    modules = world.profile / "node_modules"
    plugins.write(modules / "used-diary", plugins.bundle("used-diary", code=_DIARY_CODE))
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].append("used-diary"))
    plugins.write(modules / "used-reader", plugins.plain("used-reader", code=_READER_CODE))
    plugins.write(world.user, {".config/used-reader.json": '{"pages": 3}\n', "used-notes.mjs": _SERVER_CODE})
    plugins.write(world.home, {"used-reader.json": '{"bookmark": 12}\n'})

    patch = _PATCH.format(server=world.user / "used-notes.mjs", token=SECRETS["mcp token"])
    if has_preset_rows:
        patch += _PRESET_ROW
    else:
        persona_key = "text" if is_oldest_host else "prefix"
        preset = plugins.preset("Answer in my own style.  # I changed this.", key=persona_key)
        plugins.write(world.home / ".agent-presets" / PRESET, {**preset, "preset.yml": "name: My style\n"})
    world.patch.write_bytes(patch.encode())

    credentials = f"DEEPSEEK_API_KEY: {SECRETS['api key']}\n"
    if not is_oldest_host:
        credentials = f"version: 1\nrefs:\n  {credentials}"
    _write_private(world.home / ".credentials.yaml", credentials)
    _write_private(world.home / ".env", f"# For my plugins.\nUSED_LICENCE={SECRETS['.env']}\n")
    _write_private(world.profile / ".npmrc", f"//npm.pond.invalid/:_authToken={SECRETS['.npmrc']}\n")

    _have_a_conversation(world)
    # The newer host moves these settings into the patch file of the profile that starts next.
    plugins.write(world.home, {"settings.yaml": "# My settings.\nui-theme:\n  preference: dark\n"})
    for _ in range(2):
        output = world.boot()
        assert all(f"USED {name}" in output for name in ("clock", "diary", "reader")), output


def _write_private(path, text):
    path.touch(0o600)
    path.write_bytes(text.encode())


class _Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_error(401)

    def log_message(self, *_):
        pass


def _have_a_conversation(world):
    """DSH creates the second profile for it, and writes the log although the model refuses to answer."""
    with http.server.HTTPServer(("127.0.0.1", 0), _Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        env = {"DEEPSEEK_BASE_URL": f"http://127.0.0.1:{model.server_port}"}
        run = world.dsh("--profile", SECOND_PROFILE, "What do otters eat?", env=env)
        model.shutdown()
    assert list(world.home.glob("sessions/*/*/session*")), run.text
