// A row that connects DSH's own MCP client to one server, and writes down the tools that the client registers.

import { ChildProcess, spawnSync } from "node:child_process";
import { fstatSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { evaluate } from "@deepseek-ai/cordis-plugin-loader";
import * as client from "@deepseek-ai/dsh-mcp-client";

const POLL_MS = 200;
const SHUTDOWN_MS = 1000;

export function apply(ctx, { config, home, variables, seconds, answer, owner }) {
  const tools = new Map();
  let isAnswered = false;
  let secrets = {};
  let lastStart = {};

  function finish(outcome) {
    if (isAnswered) return;
    isAnswered = true;
    writeFileSync(`${answer}.new`, JSON.stringify({ ...secrets, ...lastStart, ...outcome }));
    renameSync(`${answer}.new`, answer);
  }

  async function connect() {
    const real = inHome(home, () => evaluated(ctx, config));
    secrets = { config: real, values: Object.fromEntries(variables.map((name) => [name, process.env[name]])) };
    ctx.provide("tools", {
      register({ name, description }) {
        tools.set(name, { name, description });
        return () => tools.delete(name);
      },
    });
    watchStarts((start) => (lastStart = start));
    await ctx.plugin(client, { ...real, failOnStartupError: true, reconnect: { ...real?.reconnect, enabled: false } });
  }

  // dshpm ends this process with all that it started. This is for a dshpm that was killed.
  whenGone(owner, () => {
    isAnswered = true;
    rmSync(answer, { force: true }); // It holds the server's secrets.
    endAll();
  });
  setTimeout(() => finish({ isLate: true }), seconds * 1000);
  // A service is usable only once the row that provides it has started.
  setTimeout(() =>
    connect().then(
      () => finish({ tools: [...tools.values()] }),
      (error) => finish({ causes: causes(error) }),
    ),
  );
}

function whenGone(owner, act) {
  const parent = process.ppid;
  const timer = setInterval(() => {
    if (process.ppid === parent && exists(owner)) return;
    clearInterval(timer);
    act();
  }, POLL_MS);
}

function exists(pid) {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return error.code !== "ESRCH";
  }
}

/** Ends this process and the server. dshpm has given them a process group of their own. */
function endAll() {
  if (process.platform === "win32") {
    spawnSync(`${process.env.SystemRoot}\\System32\\taskkill.exe`, ["/T", "/F", "/PID", String(process.pid)]);
    process.exit(1);
  }
  // This process must outlive the request, to end a server that ignores it.
  process.removeAllListeners("SIGTERM").on("SIGTERM", () => {});
  process.kill(0, "SIGTERM");
  setTimeout(() => process.kill(0, "SIGKILL"), SHUTDOWN_MS);
}

/** The SDK tells no exit status. Its second version starts a server twice, and drops the first one's output. */
function watchStarts(onStart) {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const start = { outputFrom: fstatSync(2).size };
    onStart(start);
    this.once("spawn", () => this.once("exit", (status) => (start.status = status)));
    const { stdio } = options;
    return spawn.call(this, Array.isArray(stdio) ? { ...options, stdio: stdio.with(2, "inherit") } : options);
  };
}

/** Expressions see the user's home and its .env file, as they do when DSH starts there. */
function inHome(home, read) {
  const scratch = process.env.DSH_HOME;
  try {
    process.loadEnvFile(`${home}/.env`);
  } catch {
    // DSH starts without one.
  }
  process.env.DSH_HOME = home;
  try {
    return read();
  } finally {
    process.env.DSH_HOME = scratch;
  }
}

function evaluated(ctx, value) {
  if (Array.isArray(value)) return value.map((item) => evaluated(ctx, item));
  if (!value || typeof value !== "object") return value;
  if ("!!js" in value) return evaluate(ctx, value["!!js"]);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, evaluated(ctx, item)]));
}

function causes(error, depth = 0) {
  if (!error || depth > 8) return [];
  const status = error.status ?? error.data?.status ?? error.code;
  const text = `${status >= 300 && status < 600 ? `HTTP ${status}: ` : ""}${error.message ?? error}`;
  return [text, ...causes(error.cause ?? error.data?.cause ?? error.errors?.[0], depth + 1)];
}
