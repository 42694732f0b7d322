// A row that imports installed plugins, without starting any, and writes down their config schemas.

import { writeFileSync } from "node:fs";
import * as nodeModule from "node:module";
import { basename, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, pluginOf } from "./describe_schema.mjs";

const exit = process.exit.bind(process);
const require = nodeModule.createRequire(import.meta.url);
const ANSWER = resolve("answer.json");
const HOME = process.env.DSH_HOME;

export async function apply(ctx, { urls }) {
  for (const event of ["uncaughtException", "unhandledRejection"]) process.removeAllListeners(event).on(event, () => {});
  process.env.HOME = process.env.USERPROFILE = HOME;
  lendHostPackages();
  const answer = {};
  for (const url of urls) {
    // This stands if the import exits, or runs into the time limit.
    answer[url] = { error: "the import did not finish" };
    writeFileSync(ANSWER, JSON.stringify(answer));
    try {
      const schema = describe(pluginOf(await import(url))?.Config) ?? { nodes: [{ type: "any" }] };
      answer[url] = { schema: { ...schema, nodes: schema.nodes.map(withoutScratchPath) } };
    } catch (error) {
      answer[url] = { error: String(error?.message ?? error).split("\n")[0] };
    }
  }
  writeFileSync(ANSWER, JSON.stringify(answer));
  exit(0);
}

// The plugins lie in the user's profile, from where this DSH's own packages are not found.
function lendHostPackages() {
  nodeModule.registerHooks?.({
    resolve(specifier, context, next) {
      try {
        return next(specifier, context);
      } catch (error) {
        if (specifier.startsWith(".") || context.parentURL === import.meta.url) throw error;
        try {
          // Some hosts look for their packages above this hook, so `next` would not find them.
          const isRequire = [...context.conditions].includes("require");
          const url = isRequire ? pathToFileURL(require.resolve(specifier)).href : import.meta.resolve(specifier);
          return { url, shortCircuit: true };
        } catch {
          throw error;
        }
      }
    },
  });
}

function withoutScratchPath({ default: value, ...node }) {
  return JSON.stringify(value)?.includes(basename(HOME)) ? { ...node, opaqueDefault: true } : { ...node, default: value };
}
