// A row that dshpm adds to each start. It tells dshpm when DSH is up and which rows run, and keeps the web server apart.
import { appendFileSync, readdirSync } from 'node:fs'
import nodeModule from 'node:module'
import { Server, isIP } from 'node:net'
import { networkInterfaces } from 'node:os'

const LOADING = 1
const ACTIVE = 2
// A plugin can still end DSH from a timer or a promise, just after the start.
const GRACE_MS = 1000

function isThisMachine(host) {
  const addresses = Object.values(networkInterfaces()).flat().map((each) => each.address)
  return !isIP(host) || host.startsWith('127.') || ['0.0.0.0', '::', ...addresses].includes(host.split('%')[0])
}

// DSH checks the user's own host and port. Only the socket moves, to a free loopback port.
function moveWebServer() {
  const listen = Server.prototype.listen
  Server.prototype.listen = function (...args) {
    if (!new Error().stack.split('\n')[2]?.includes('dsh-host-webserver')) return listen.apply(this, args)
    const host = args[0]?.host ?? args[1]
    if (!isThisMachine(host)) throw new Error(`listen EADDRNOTAVAIL: this machine has no address ${host}`)
    return listen.call(this, 0, '127.0.0.1', args.find((each) => typeof each === 'function'))
  }
}

// A row that would run a task is held back. It could have started if its services are there.
async function missingServices(ctx, name) {
  const module = await ctx.get('loader').import(name)
  const wanted = (module.default ?? module).inject ?? []
  return (Array.isArray(wanted) ? wanted : Object.keys(wanted)).filter((service) => ctx.get(service) === undefined)
}

// Node writes its compile cache when it exits, but dshpm kills it. Once is enough: only the copy's paths are new later.
function keepCompiledCode() {
  try {
    if (readdirSync(nodeModule.getCompileCacheDir()).length === 0) nodeModule.flushCompileCache()
  } catch {
    // Without the cache, a start only takes longer.
  }
}

function isRunning(pid) {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}

export function apply(ctx, { file, service, held, owner, nodeOptions }) {
  // If dshpm is killed, nobody else would end this DSH.
  if (isRunning(owner)) setInterval(() => isRunning(owner) || process.exit(1), 1000).unref()
  // The programs that DSH starts need no watcher.
  if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions
  else delete process.env.NODE_OPTIONS
  if (process.env.NODE_COMPILE_CACHE?.includes('dshpm-node')) delete process.env.NODE_COMPILE_CACHE

  // The report only grows, because Windows cannot replace a file that dshpm or a scanner has open.
  let unsent = ''
  function tell(event) {
    unsent += `${JSON.stringify(event)}\n`
    try {
      appendFileSync(file, unsent)
      unsent = ''
    } catch {
      // It goes out with the next event.
    }
  }
  const tellError = (error) => tell({ error: String(error) })

  const loader = ctx.get('loader')
  const rows = (test) => [...loader.entries()]
    .filter(test)
    .map(({ options }) => [String(options.id), String(options.name)])
  // A group or an include only waits for the rows inside it.
  const isLoading = (entry) =>
    !entry.subgroup && !entry.subtree && (entry.fiber ? entry.fiber.state === LOADING : Boolean(entry._initTask))
  const isActive = (entry) => entry.fiber?.state === ACTIVE
  let isEnding = false
  // This timer also keeps a DSH alive that has no server, until dshpm ends it.
  const timer = setInterval(() => {
    try {
      tell({ loading: rows(isLoading), time: Date.now() / 1000 })
    } catch (error) {
      tellError(error)
    }
  }, 1000)
  ctx.effect(() => () => {
    isEnding = true
    clearInterval(timer)
  })

  async function reportWhenUp() {
    // When the start fails, DSH prints the cause itself.
    const hasLoaded = await Promise.resolve(loader.await()).then(() => true, () => false)
    if (!hasLoaded) return
    const ready = ctx.get('appReady')
    if (ready?.onReady) await new Promise((resolve) => ready.onReady(resolve))
    await new Promise((resolve) => setTimeout(resolve, GRACE_MS))
    if (isEnding) return
    keepCompiledCode()
    const waiting = await Promise.all(held.map(async ([id, name]) => [id, name, await missingServices(ctx, name)]))
    if (!isEnding) tell({ up: true, active: rows(isActive), off: rows((entry) => entry.options.disabled), waiting })
  }

  moveWebServer()
  ctx.provide(service, {})
  setImmediate(() => reportWhenUp().catch((error) => isEnding || tellError(error)))
}
