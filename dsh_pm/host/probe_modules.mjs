// A row that imports DSH's packages, without starting any, and writes down what they offer.

import { readFileSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { builtinModules, createRequire } from "node:module";
import { join } from "node:path";
import { describe, pluginOf } from "./describe_schema.mjs";
import { SCOPE, codeFileOf, fileOf, listPackages, readParts, realPackage, subpathsOf } from "./probe_packages.mjs";

const IMPORT_LIMIT_MS = 30000;
// Of other people's packages, a large set of subpaths (one for each language, say) costs more than it tells.
const MAX_LIBRARY_SUBPATHS = 12;
const exit = process.exit.bind(process);

export async function apply(ctx, { only }) {
  // A package may be a program that fails or exits when it is imported.
  for (const event of ["uncaughtException", "unhandledRejection"]) process.removeAllListeners(event).on(event, () => {});
  process.exit = () => {
    throw new Error("the module exits when it is imported");
  };
  const answer = only ? { schema: describe(pluginOf(await import(only))?.Config) } : await readAll(ctx);
  writeFileSync("answer.json", JSON.stringify(answer));
  exit(0);
}

async function readAll(ctx) {
  const packages = listPackages(ctx);
  const answer = { packages: {}, exports: {}, awaited: {}, provided: {}, broken: {} };
  for (const found of packages) await readPackage(found, answer);
  const own = packages.filter(({ name }) => name.startsWith(SCOPE)).map(realPackage);
  const parts = await readParts({
    templates: () => readTemplates(answer.exports),
    bundles: () => readBundles(own),
    schemas: () => readSchemas(Object.keys(answer.awaited)),
    seeds: () => readSeeds(own),
    page_services: () => readPageServices(own),
    required: () => readRequiredRows(packages),
    env: () => readEnvRules(packages, answer.exports),
  });
  const clients = own.filter(({ manifest }) => manifest.dsh?.client).map(({ name }) => name);
  for (const name of builtinModules) await readBuiltIn(name.replace(/^(node:)?/, "node:"), answer);
  const node = { version: process.versions.node, builtins: builtinModules };
  return { ...answer, ...parts, clients, node };
}

async function readBuiltIn(specifier, answer) {
  // Private modules, those that change how the process handles errors, and those that differ by system.
  if (/^node:(_|(domain|repl|constants|process)$)/.test(specifier)) return;
  try {
    answer.exports[specifier] = Object.keys(await import(specifier));
  } catch {
    // This build of Node lacks it, so its names stay unknown.
  }
}

function readBundles(own) {
  const bundles = {};
  for (const { name, folder, manifest } of own) {
    const patch = manifest.dsh?.bundle?.patch;
    if (patch) bundles[name] = [patch].flat().map((file) => readFileSync(join(folder, file), "utf8"));
  }
  if (!Object.keys(bundles).length) throw new Error("none of its packages declares dsh.bundle.patch");
  return bundles;
}

async function readSchemas(plugins) {
  const schemas = {};
  for (const specifier of plugins) schemas[specifier] = describe(pluginOf(await import(specifier)).Config);
  if (!Object.values(schemas).some(Boolean)) throw new Error("none of its modules exports a schema as Config");
  return schemas;
}

/** DSH moves exports between its packages, so a name is taken from whichever has it. */
function exporterOf(name, exports) {
  const specifier = Object.keys(exports).find((key) => key.startsWith(SCOPE) && exports[key].includes(name));
  if (!specifier) throw new Error(`none of its packages exports ${name}`);
  return specifier;
}

async function readPackage(found, answer) {
  const { name } = found;
  const declared = subpathsOf(found.manifest);
  const exists = (subpath) => subpath.includes("*") || fileOf(name + subpath.slice(1));
  const subpaths = (declared ?? [".", "./*"]).filter(exists);
  answer.packages[name] = subpaths;
  const isOwn = name.startsWith(SCOPE);
  const wanted = isOwn || subpaths.length <= MAX_LIBRARY_SUBPATHS ? subpaths : subpaths.filter((key) => key === ".");
  for (const subpath of wanted.filter((key) => !/\*|\.(json|ya?ml|css)$|\/(bin|cli|worker|process)(\.js)?$/.test(key))) {
    const specifier = name + subpath.slice(1);
    // A browser half needs a page to run in.
    if (isOwn && subpath === "./client" && realPackage(found).manifest.dsh?.client) continue;
    try {
      const exports = await importInTime(specifier);
      answer.exports[specifier] = Object.keys(exports);
      if (isOwn) readPlugin(specifier, exports, codeFileOf(found, subpath), answer);
    } catch (error) {
      const missing = /Cannot find package '([^']+)'/.exec(error?.message);
      if (isOwn && missing) answer.broken[specifier] = missing[1];
    }
  }
}

function importInTime(specifier) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, IMPORT_LIMIT_MS, new Error("the import does not end"));
    import(specifier).then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

function readPlugin(specifier, exports, file, answer) {
  const plugin = pluginOf(exports);
  if (typeof plugin !== "function" && typeof plugin?.apply !== "function") return;
  answer.awaited[specifier] = injectedBy(plugin);
  answer.provided[specifier] = providedBy(plugin, exports, readFileSync(file, "utf8"));
}

function injectedBy({ inject }) {
  if (Array.isArray(inject)) return inject;
  // A class inherits the keys of its parent's `inject`.
  const names = [];
  for (const name in inject) names.push(name);
  return names;
}

/** The services that a module's text names, for one that the boot does not start. Null if it computes a name. */
function providedBy(plugin, exports, text) {
  const code = text.replace(/^\s*(\/\/|\/?\*).*$/gm, "");
  const classes = [];
  for (let each = plugin; typeof each === "function" && each !== Function.prototype; each = Object.getPrototypeOf(each)) {
    if (each.name === "Service") break;
    classes.push(String(each));
  }
  const made = /\bsuper\(\w*(?:ctx|context)\w*,\s*("[^"]+"|[A-Z_]{2,}\b)/gi;
  // A service class that is merely built into the file provides nothing.
  if (/\.plugin\(|\bnew [A-Z]\w*\(ctx\b/.test(code)) classes.push(code);
  const words = [...classes.join("\n").matchAll(made), ...code.matchAll(/\.provide\(\s*(["\w][^,)]*)/g)];
  const names = words.flatMap(([whole, word]) => {
    const literal = /^"([^"]+)"$/.exec(word) ?? (/^\w+$/.test(word) && new RegExp(`const ${word} = "([^"]+)"`).exec(code));
    if (literal) return literal[1];
    // A subclass passes its config to its parent in the same place.
    return typeof exports[word] === "string" ? exports[word] : whole.startsWith("super") ? [] : null;
  });
  return names.includes(null) ? null : [...new Set(names)];
}

async function readTemplates(exports) {
  const { PROFILE_TEMPLATES } = await import(exporterOf("PROFILE_TEMPLATES", exports));
  const bundlesOf = (template) => [...(template.bundles ?? template)];
  return Object.fromEntries(Object.entries(PROFILE_TEMPLATES).map(([name, each]) => [name, bundlesOf(each)]));
}

function pageScripts(own) {
  // Not every host lets plugins import the page's package, so it is looked for beside the app.
  const app = own.find(({ name }) => name === `${SCOPE}dsh-web-app`);
  const manifest = createRequire(join(realpathSync(app.folder), "package.json")).resolve(`${SCOPE}dsh-web-frontend/package.json`);
  const folder = join(manifest, "../dist/assets");
  const files = readdirSync(folder).filter((name) => name.endsWith(".js"));
  return files.map((file) => readFileSync(join(folder, file), "utf8"));
}

/** The page gives browser halves a fixed object of modules. Its minified script is the only place that lists them. */
function readSeeds(own) {
  const entry = String.raw`(?:"[^"]+"|[\w$]+):[\w$]+`;
  const table = new RegExp(String.raw`\{(?:${entry},)*"react/jsx-runtime":[\w$]+(?:,${entry})*\}`);
  for (const text of pageScripts(own)) {
    const seeds = text.includes('"react/jsx-runtime":') && table.exec(text);
    if (seeds) return [...seeds[0].matchAll(/[{,]"?([^",:]+)"?:/g)].map(([, name]) => name);
  }
  throw new Error("the page's script holds no list of modules");
}

/** What the page itself (under "") and each of DSH's browser parts provide, and what those wait for. */
function readPageServices(own) {
  const provided = { "": firstGroups(pageScripts(own).join("\n"), /\.reflect\.provide\("([^"]+)"/g) };
  const awaited = {};
  for (const { name, folder, manifest } of own) {
    if (manifest.dsh?.client?.platform !== "web") continue;
    const target = manifest.exports["./client"];
    const text = readFileSync(join(folder, target.default ?? target), "utf8");
    // Comments, and lines that are one string, show calls that are only examples.
    const code = text.replace(/^\s*(\/\/|\/?\*|".*",?$).*$/gm, "");
    provided[name] = providedInPage(name, code);
    const inject = /^\t\t(?:const|var) inject = \[([^\]]*)\]/m.exec(text);
    awaited[name] = firstGroups(inject?.[1] ?? "", /"([^"]+)"/g);
  }
  // DSH's own page loads, so a service without a provider means that this reading no longer fits its code.
  const all = Object.values(provided).flat();
  const needed = Object.values(awaited).flat();
  if (!needed.length) throw new Error("none of its browser parts has a list named inject");
  const unmet = needed.find((service) => !all.includes(service));
  if (unmet) throw new Error(`no provider of the page's service ${unmet} was found`);
  return { provided: withoutEmpty(provided), awaited: withoutEmpty(awaited) };
}

function providedInPage(name, code) {
  const provides = String.raw`(?:\b(?:ctx|reflect)\.provide\(|\bsuper\(\w*[cC]tx,)\s*`;
  // The gateway computes the names of the remote services, which are read below from those who mount them.
  if (new RegExp(`${provides}(?!remote)[\\w\`]`).test(code)) throw new Error(`${name} computes the name of a service`);
  const services = firstGroups(code, new RegExp(`${provides}"([^"]+)"`, "g"));
  if (!code.includes("remote.$mount(")) return services;
  const namespaces = [
    ...firstGroups(code, /\bservice: "[^"]+",\s*namespace: "([^"]+)"/g),
    ...firstGroups(code, /"([^"/]+)\/[^"/]+": \{\s*service: "/g),
  ];
  if (!namespaces.length) throw new Error(`the remote services of ${name} have a new form`);
  return [...services, ...namespaces.map((namespace) => `remote.${namespace}`)];
}

function firstGroups(text, pattern) {
  return [...new Set([...text.matchAll(pattern)].map((match) => match[1]))].sort();
}

function withoutEmpty(lists) {
  return Object.fromEntries(Object.entries(lists).filter(([, list]) => list.length));
}

/** The rows that even a host which survives a faulty row cannot do without. */
function readRequiredRows(packages) {
  for (const own of packages.filter(({ name }) => name.startsWith(SCOPE))) {
    const file = codeFileOf(own);
    const list = file && /required\w* = new Set\(\[([^\]]*"webserver"[^\]]*)\]/i.exec(readFileSync(file, "utf8"));
    if (list) return [...list[1].matchAll(/"([^"]+)"/g)].map(([, id]) => id);
  }
  throw new Error("none of its packages holds a list of required rows");
}

/** The names that DSH refuses in a .env file. It exports no list, so each name in its code is put to its own reader. */
async function readEnvRules(packages, exports) {
  const exporter = exporterOf("loadLayeredEnv", exports);
  const { loadLayeredEnv } = await import(exporter);
  const isRefused = (name, folder) => {
    const wasSet = name in process.env;
    writeFileSync(join(folder, ".env"), `${name}=1\n`);
    try {
      loadLayeredEnv("dsh", folder);
      return false;
    } catch {
      return true;
    } finally {
      rmSync(join(folder, ".env"));
      if (!wasSet) delete process.env[name];
    }
  };
  if (isRefused("HARMLESS_NAME", process.cwd())) throw new Error("it refuses every .env file");
  const boot = packages.find(({ name }) => name === exporter);
  const words = readFileSync(codeFileOf(boot), "utf8").matchAll(/["']([A-Z_][A-Z0-9_]+)["']/g);
  const refused = [...new Set([...words].map(([, word]) => word))].filter((word) => isRefused(word, process.cwd())).sort();
  if (!refused.length) throw new Error("it refuses none of the names in its code");
  const prefixes = refused.filter((word) => word.endsWith("_"));
  const names = refused.filter((word) => !prefixes.some((prefix) => word.startsWith(prefix)));
  return { names, prefixes, allowed_in_home: names.filter((name) => !isRefused(name, process.env.DSH_HOME)) };
}
