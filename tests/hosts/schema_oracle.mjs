// A row that makes seeded schemas and values, and writes down what this DSH's own schemastery says of each pair.

import { writeFileSync } from "node:fs";
import z from "@deepseek-ai/schemastery";
import { describe } from "./describe_schema.mjs";

let state = 1;
const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
const chance = (share) => random() < share;
const pick = (choices) => choices[Math.floor(random() * choices.length)];
const some = (make, most = 3) => Array.from({ length: Math.floor(random() * (most + 1)) }, make);

const KEYS = ["a", "b", "kind", "X-1"];
const NUMBERS = [0, 1, 2, 3, -1, 7, 10, 0.5, 0.1, 0.3, 0.07, 1.005, 2.5, -0.25, 65535, 80800, 2 ** 40];
const STRINGS = ["", "a", "b", "ab", "A", "a\n", "5", "a b", "é", "中文", "😀", "٣", "2026-01-02", "X-1"];
const PATTERNS = [/^[a-z]+$/, /^\w+$/i, /\d/, /^.$/u, /^.$/, /^\p{L}+$/u, /^(?<x>a)\k<x>?b$/, /b/y, /\s/, /^a$/m, /^[^]{2}$/];
const scalar = () => pick([() => pick(NUMBERS), () => pick(STRINGS), () => chance(0.5), () => null])();
const mapping = (make) => Object.fromEntries(some(() => [pick(KEYS), make()]));

function anyValue(depth = 2) {
  if (!depth || chance(0.7)) return scalar();
  return chance(0.5) ? some(() => anyValue(depth - 1)) : mapping(() => anyValue(depth - 1));
}

function ranged(schema, bounds) {
  if (chance(0.4)) schema = schema.min(pick(bounds));
  return chance(0.3) ? schema.max(pick(bounds)) : schema;
}

function plainSchema() {
  return pick([
    () => ranged(z.number(), NUMBERS),
    () => ranged(z.number(), NUMBERS).step(pick([1, 2, 0.1, 0.01, 0.25])),
    () => ranged(z.string(), [0, 1, 2]),
    () => z.string().pattern(pick(PATTERNS)),
    () => z.const(anyValue(1)),
    () => z.union(some(() => pick(STRINGS))),
    () => pick([z.boolean, z.boolean, z.any, z.never, z.natural, z.percent, z.date, z.regExp, z.function])(),
    () => z.bitset({ a: 1, b: 2 }),
  ])();
}

function nestedSchema(inner) {
  const tagged = (tag) => z.object({ ...mapping(inner), kind: z.const(tag).required(chance(0.5)) });
  return pick([
    () => z.object(mapping(inner)),
    () => z.object(mapping(inner)),
    () => ranged(z.array(inner()), [0, 1, 2]),
    () => z.dict(inner(), chance(0.5) ? z.string().pattern(/^[a-z]$/) : undefined),
    () => z.tuple(some(inner)),
    () => z.union(some(inner)),
    () => z.intersect(some(inner)),
    () => z.intersect([z.object(mapping(inner)), z.union([tagged("a"), tagged("b")])]),
    () => z.transform(inner(), (value) => String(value), chance(0.5)),
    () => ((made) => z.lazy(() => made))(inner()),
    () => ((leaf, tree) => (tree = z.object({ a: leaf, b: z.array(z.lazy(() => tree)) })))(inner()),
  ])();
}

function anySchema(depth) {
  let schema = depth && chance(0.75) ? nestedSchema(() => anySchema(depth - 1)) : plainSchema();
  if (chance(0.2)) schema = schema.required();
  if (chance(0.2)) schema = schema.default(valueFor(schema));
  return chance(0.07) ? schema.loose() : schema;
}

/** A value that mostly has the schema's shape. */
function valueFor(schema, depth = 5) {
  if (!depth || chance(0.08)) return anyValue();
  const next = (inner) => valueFor(inner, depth - 1);
  switch (schema.type) {
    case "number": return pick(NUMBERS);
    case "string": return pick(STRINGS);
    case "boolean": return chance(0.5);
    case "const": return schema.value;
    case "object": return Object.fromEntries(Object.entries(schema.dict).filter(() => chance(0.8)).map(([k, v]) => [k, next(v)]));
    case "dict": return mapping(() => next(schema.inner));
    case "array": return some(() => next(schema.inner));
    case "tuple": return schema.list.map(next);
    case "union": return schema.list.length ? next(pick(schema.list)) : anyValue();
    case "intersect": return schema.list.map(next).reduce((all, one) => (all?.constructor === Object && one?.constructor === Object ? { ...all, ...one } : one), null);
    case "transform": return next(schema.inner);
    case "lazy": return next(schema.builder());
    default: return anyValue();
  }
}

function accepts(schema, value) {
  try {
    return !schema["~standard"].validate(structuredClone(value)).issues;
  } catch {
    return false;
  }
}

export function apply(ctx, { seed, count }) {
  state = seed;
  const cases = Array.from({ length: count }, () => {
    const schema = anySchema(3);
    const values = Array.from({ length: 8 }, () => JSON.parse(JSON.stringify(valueFor(schema) ?? null)));
    return { schema: describe(schema), verdicts: values.map((value) => [value, accepts(schema, value)]) };
  });
  writeFileSync("answer.json", JSON.stringify(cases));
  process.exit(0);
}
