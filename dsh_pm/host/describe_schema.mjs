// Turns a module's `Config` export into plain JSON, which dsh_pm/checks/config/schema.py reads.
//
//   { nodes: [root, ...], texts: { "<index>": { "<language, or empty>": "description" } } }
//
// A node names its children by their index in `nodes`, so a schema may contain itself. The types and the
// limits are schemastery's. What cannot be said in JSON has the type "unknown". `texts` may be left out.

const SCHEMASTERY = Symbol.for("schemastery");
const MAX_NODES = 20000;
// A lazy schema may build new nodes for ever.
const MAX_LAZY_DEPTH = 3;

/** The description of a schema, or null for a module that has none and so accepts any config. */
export function describe(Config) {
  if (!Config) return null;
  const table = { nodes: [], texts: {}, seen: new Map() };
  try {
    if (Config[SCHEMASTERY]) addSchemastery(table, Config, 0);
    else addValidator(table, Config);
    return { nodes: table.nodes, texts: table.texts };
  } catch {
    return { nodes: [{ type: "unknown" }], texts: {} };
  }
}

/** The plugin in a module's exports, as DSH's loader picks it. Its `Config` is the schema. */
export function pluginOf(exports) {
  const plugin = exports?.default ?? exports;
  return plugin?.__esModule ? (plugin.default ?? plugin) : plugin;
}

function add(table, source, text, fill) {
  if (table.seen.has(source)) return table.seen.get(source);
  if (table.nodes.length >= MAX_NODES) throw new RangeError("the schema is too large");
  const index = table.nodes.push(null) - 1;
  table.seen.set(source, index);
  if (text) table.texts[index] = typeof text === "string" ? { "": text } : text;
  table.nodes[index] = Object.fromEntries(Object.entries(fill()).filter(([, value]) => value !== undefined));
  return index;
}

function isJson(value, depth = 0) {
  if (typeof value === "number") return Number.isFinite(value);
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  if (typeof value !== "object" || depth > 50) return false;
  const plain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return plain && Object.values(value).every((item) => isJson(item, depth + 1));
}

const finite = (value) => (Number.isFinite(value) ? value : undefined);
const flag = (value) => (value ? true : undefined);
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v, k)]));

function defaultOf(value) {
  if (value === undefined || value === null) return {};
  return isJson(value) ? { default: value } : { opaqueDefault: true };
}

function addSchemastery(table, schema, lazyDepth) {
  const meta = schema.meta ?? {};
  return add(table, schema, meta.description, () => ({
    type: schema.type,
    required: flag(meta.required),
    loose: flag(meta.loose),
    secret: flag(meta.role === "secret"),
    min: finite(meta.min),
    max: finite(meta.max),
    step: finite(meta.step),
    pattern: meta.pattern && [meta.pattern.source, meta.pattern.flags ?? ""],
    ...defaultOf(meta.default),
    ...partsOf(table, schema, lazyDepth),
  }));
}

function partsOf(table, schema, lazyDepth) {
  const child = (inner) => addSchemastery(table, inner, lazyDepth);
  switch (schema.type) {
    case "any": case "never": case "string": case "number": case "boolean": case "function":
      return {};
    case "const":
      return schema.value === undefined || isJson(schema.value) ? { value: schema.value } : { type: "unknown" };
    case "is":
      return { name: schema.constructor?.name ?? String(schema.constructor) };
    case "bitset":
      return { bits: schema.bits };
    case "object":
      return { keys: mapValues(schema.dict, child) };
    case "dict":
      return { inner: child(schema.inner), key: schema.sKey && child(schema.sKey) };
    case "array": case "transform":
      return { inner: child(schema.inner) };
    case "tuple": case "union": case "intersect":
      return { list: schema.list.map(child) };
    case "lazy": {
      if (lazyDepth >= MAX_LAZY_DEPTH) return { type: "unknown", required: undefined };
      const inner = schema.inner?.[SCHEMASTERY] ? schema.inner : schema.builder();
      return { inner: addSchemastery(table, inner, lazyDepth + 1) };
    }
    default:
      return { type: "unknown" };
  }
}

// Another validator, such as zod, is read through the JSON Schema that it gives of itself. Only what it
// certainly rejects is kept: a value that passes here may still fail there.
function addValidator(table, validator) {
  const libraryOptions = { unrepresentable: "any", override: markConversions };
  const root = validator["~standard"].jsonSchema.input({ target: "draft-2020-12", libraryOptions });
  addJsonSchema(table, root, false);
}

// zod describes a field that converts or replaces its input by the type that comes out.
function markConversions({ zodSchema, jsonSchema }) {
  const definition = zodSchema._zod.def;
  if (definition.coerce || definition.type === "catch" || definition.in?._zod.def.type === "transform") {
    jsonSchema.converts = true;
  }
}

function addJsonSchema(table, json, required) {
  return add(table, json, json.description, () => ({
    required: flag(required && !json.converts && !mayBeNull(json)),
    loose: flag(json.converts),
    ...defaultOf(json.default),
    ...jsonPartsOf(json, (inner, isRequired = false) => addJsonSchema(table, { ...inner }, isRequired)),
  }));
}

// schemastery's "required" also rejects null, and JSON Schema's does not.
function mayBeNull(json) {
  const choices = json.anyOf ?? json.oneOf;
  if (choices) return choices.some(mayBeNull);
  return json.type === undefined || [json.type].flat().includes("null");
}

function jsonPartsOf(json, child) {
  const choices = json.anyOf ?? json.oneOf ?? json.enum?.map((value) => ({ const: value }));
  if (choices) return { type: "union", list: choices.map((choice) => child(choice)) };
  if ("const" in json) return { type: "const", value: json.const };
  switch (json.type) {
    case "null":
      return { type: "never" };
    case "boolean":
      return { type: "boolean" };
    case "string":
      return { type: "string", min: json.minLength, max: json.maxLength };
    case "integer": case "number": {
      const bound = (value) => (Math.abs(value) < Number.MAX_SAFE_INTEGER ? value : undefined);
      const min = bound(json.minimum ?? json.exclusiveMinimum);
      const whole = json.type === "integer" && Number.isInteger(min ?? 0);
      return { type: "number", min, max: bound(json.maximum ?? json.exclusiveMaximum), step: whole ? 1 : undefined };
    }
    case "array":
      if (json.prefixItems) return { type: "unknown" };
      return { type: "array", inner: child(json.items), min: json.minItems, max: json.maxItems };
    case "object":
      if (!json.properties) return { type: "dict", inner: child(json.additionalProperties) };
      return { type: "object", keys: mapValues(json.properties, (inner, key) => child(inner, json.required?.includes(key))) };
    default:
      return { type: "unknown" };
  }
}
