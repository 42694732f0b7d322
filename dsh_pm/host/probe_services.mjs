// A row that waits until DSH has started, and writes down which modules provide which services.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe } from "./describe_schema.mjs";
import { SCOPE, fileOf, readParts } from "./probe_packages.mjs";
import { answerWhenStarted } from "./probe_start.mjs";

export const inject = ["loader"];

const ISOLATE = Symbol.for("cordis.isolate");

export function apply(ctx) {
  answerWhenStarted(ctx, () => readParts({ services: () => readServices(ctx), settings: () => readSettings(ctx) }));
}

function readServices(ctx) {
  // This row runs, so its own state is the one of a running row.
  const running = ctx.fiber.state;
  if (running === undefined) throw new Error("a row does not tell whether it runs");
  const rows = [...ctx.loader.entries()].filter(({ fiber, options }) => fiber?.state === running && options.name.startsWith(SCOPE));
  const provided = Object.fromEntries(rows.map(({ options }) => [options.name, []]));
  const launcher = [];
  const conditions = {};
  for (const key of Reflect.ownKeys(ctx.reflect.store)) {
    const { name, fiber } = ctx.reflect.store[key];
    const row = fiber.entry;
    // A service that a module keeps in a scope of its own serves no other row.
    if ((row?.ctx ?? ctx)[ISOLATE][name] !== key) continue;
    provided[row?.options.name]?.push(name);
    if (row && awaitedInside(fiber).length) (conditions[row.options.name] ??= {})[name] = awaitedInside(fiber);
    if (row && isInProfile(row)) continue;
    const adder = row && rows.find((other) => isInProfile(other) && codeOf(other).includes(`"${row.options.name}"`));
    (adder ? provided[adder.options.name] : launcher).push(name);
  }
  // A list that is wrong would pass a profile that lacks a service, or refuse one that has it.
  if (Object.values(provided).flat().length <= launcher.length) throw new Error("its services do not name their rows");
  return { provided, launcher, conditions };
}

/** A row may start a part of itself only once further services are there. */
function awaitedInside(fiber) {
  const isRow = fiber.uid === fiber.entry.fiber?.uid || !fiber.parent.fiber.entry;
  return isRow ? [] : [...Object.keys(fiber.inject), ...awaitedInside(fiber.parent.fiber)];
}

/** A row outside the profile's tree was added by another row, or by DSH itself. */
const isInProfile = (row) => row.id.includes(":");

function codeOf({ options }) {
  const file = fileOf(options.name);
  const text = file ? readFileSync(file, "utf8") : "";
  // The home may hold only a stand-in that exports the real file again.
  const real = /^export \* from "(file:[^"]+)"/.exec(text);
  return real ? readFileSync(fileURLToPath(real[1]), "utf8") : text;
}

/** The sections of settings.yaml, on a host that has that file. */
function readSettings(ctx) {
  const registrations = ctx.get("settings")?.registrations;
  if (!(registrations instanceof Map)) return null;
  const rows = [...ctx.loader.entries()];
  const isOwner = (fiber, ns) => fiber?.getEffects().some(({ label }) => label === `settings.register("${ns}")`);
  const fibers = [...ctx.registry.values()].flatMap((runtime) => [...runtime.fibers]);
  return Object.fromEntries(
    [...registrations].map(([ns, { schema }]) => {
      const row = fibers.find((fiber) => isOwner(fiber, ns))?.entry;
      return [ns, { row: rows.includes(row) ? row.options.id : null, schema: describe(schema) }];
    }),
  );
}
