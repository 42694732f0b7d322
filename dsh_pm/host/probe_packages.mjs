// Runs inside DSH: the packages that a plugin can import from it, and what they export.

import { existsSync, readFileSync, readdirSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const SCOPE = "@deepseek-ai/";
// These differ by machine, and no plugin imports one by name.
const NATIVE = /-(x64|arm64|ia32|wasm32)\b|^fsevents$/;

function linkedNames(folder) {
  return readdirSync(folder)
    .filter((name) => !name.startsWith("."))
    .flatMap((name) => (name.startsWith("@") ? readdirSync(join(folder, name)).map((rest) => `${name}/${rest}`) : name));
}

/** Read each part on its own. One that fails is left out, and named under `unknown` with its cause. */
export async function readParts(readers) {
  const answer = { unknown: {} };
  for (const [part, read] of Object.entries(readers)) {
    try {
      answer[part] = await read();
    } catch (error) {
      answer.unknown[part] = String(error?.message).split("\n")[0];
    }
  }
  return answer;
}

/** Newer hosts have a service that lists them. Older ones link them into the home. */
function packageFolders(ctx) {
  const entries = ctx.get("pluginPackages")?.resolution?.entries;
  if (Array.isArray(entries) && entries[0]?.name && entries[0].packageDir) {
    return new Map(entries.map(({ name, packageDir }) => [name, packageDir]));
  }
  const linked = fileURLToPath(new URL("../node_modules", import.meta.url));
  if (existsSync(linked)) return new Map(linkedNames(linked).map((name) => [name, join(linked, name)]));
  return dependencyFolders();
}

/** DSH lends plugins all that it depends on, so Node's own rules give the list too. */
function dependencyFolders() {
  const manifest = fileOf(`${SCOPE}dsh/package.json`);
  if (!manifest) throw new Error("DSH lists no packages, and its own package.json is not found");
  const folders = new Map([[`${SCOPE}dsh`, dirname(manifest)]]);
  // The map grows while it is walked.
  for (const folder of folders.values()) {
    const file = join(realpathSync(folder), "package.json");
    const { dependencies, peerDependencies } = readJson(file);
    for (const name of Object.keys({ ...dependencies, ...peerDependencies })) {
      if (folders.has(name)) continue;
      const places = createRequire(file).resolve.paths(`${name}/package.json`);
      const place = places.find((modules) => existsSync(join(modules, name, "package.json")));
      if (place) folders.set(name, join(place, name));
    }
  }
  return folders;
}

export function listPackages(ctx) {
  return [...packageFolders(ctx)]
    .filter(([name, folder]) => !NATIVE.test(name) && existsSync(join(folder, "package.json")))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, folder]) => ({ name, folder, manifest: readJson(join(folder, "package.json")) }));
}

function readJson(file) {
  return JSON.parse(readFileSync(file, "utf8").replace(/^\uFEFF/, ""));
}

/** The package itself, where the home holds only a stand-in that exports it again. */
export function realPackage(found) {
  const [target] = Object.values(found.manifest.dsh?.moduleFallback?.targets ?? {});
  if (!target) return found;
  const folder = fileURLToPath(target.slice(0, target.lastIndexOf(`/node_modules/${found.name}/`)) + `/node_modules/${found.name}`);
  return { name: found.name, folder, manifest: readJson(join(folder, "package.json")) };
}

/** The keys of `exports`, or null for a package that has none and so lets any of its files be imported. */
export function subpathsOf({ exports }) {
  if (exports === undefined || exports === null) return null;
  const keys = Object.keys(exports).filter((key) => key.startsWith("."));
  return keys.length ? keys.filter((key) => exports[key] !== null) : ["."];
}

/** The file behind a specifier, for `import` or else for `require`. */
export function fileOf(specifier) {
  for (const find of [(name) => fileURLToPath(import.meta.resolve(name)), createRequire(import.meta.url).resolve]) {
    try {
      const file = find(specifier);
      if (existsSync(file)) return file;
    } catch {
      // The other way may work.
    }
  }
  return null;
}

/** The file that holds the code of a package's subpath. */
export function codeFileOf({ name, manifest }, subpath = ".") {
  const target = manifest.dsh?.moduleFallback?.targets?.[subpath];
  return target ? fileURLToPath(target) : fileOf(name + subpath.slice(1));
}

/** What tells one build from another: each package's version and, for DSH's own, the size of its code. */
export function inventory(packages) {
  return packages.map((found) => {
    const file = found.name.startsWith(SCOPE) && codeFileOf(found);
    return `${found.name} ${found.manifest.version} ${file ? statSync(file).size : ""}`;
  });
}
