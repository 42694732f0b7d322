"""Small plugins for tests. Each prints MARK, its name and its config when a host starts it."""

import io
import json
import tarfile
import zipfile


def plain(name, version="1.0.0", code=None, files=None, **fields):
    manifest = {"name": name, "version": version, "type": "module", "main": "index.js", **fields}
    mark = f"console.log('MARK {name}@{version} ' + JSON.stringify(config ?? null))"
    index = code or f"export function apply(ctx, config) {{ {mark} }}\n"
    return {"package.json": json.dumps(manifest, indent=2), "index.js": index, **(files or {})}


def bundle(name, version="1.0.0", row=None, config=None, patch=None, files=None, **fields):
    text = f"- insert:\n    - id: {row or name.rpartition('/')[2]}\n      name: '{name}'\n"
    text += f"      config: {config}\n" if config else ""
    files = {"cordis.patch.yml": patch or text, **(files or {})}
    return plain(name, version, files=files, **{"dsh": {"bundle": {"patch": "./cordis.patch.yml"}}, **fields})


def preset(text="Be brief.", key="text", **files):
    rows = f"# Who it is.\n- id: persona\n  name: '@deepseek-ai/dsh-persona'\n  config:\n    {key}: {text}\n"
    return {"agent.cordis.yml": rows, "preset.yml": "name: Brief\norder: 7\n", **files}


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def tgz(files, top="package/", executable=(), level=9):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=level) as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(top + name)
            info.size, info.mode = len(as_bytes(content)), 0o755 if name in executable else 0o644
            tar.addfile(info, io.BytesIO(as_bytes(content)))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
