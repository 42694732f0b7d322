// Node loads this before DSH. It tells dshpm which files a start looked for, since errors often do not name them.
// In a sealed trial it also refuses connections to other machines. That guards against accidents, and is no sandbox.
const fs = require('node:fs')
const { syncBuiltinESMExports } = require('node:module')
const { resolve, sep } = require('node:path')
const { fileURLToPath } = require('node:url')

const LOOKUPS = ['access', 'lstat', 'open', 'opendir', 'readFile', 'readdir', 'realpath', 'stat', 'exists']
const STACK_DEPTH = 40
const { existsSync, writeSync } = fs

function pathOf(argument) {
  if (argument instanceof URL) return argument.protocol === 'file:' ? fileURLToPath(argument) : undefined
  return typeof argument === 'string' ? resolve(argument) : undefined
}

function currentStack() {
  const limit = Error.stackTraceLimit
  Error.stackTraceLimit = STACK_DEPTH
  const { stack } = new Error()
  Error.stackTraceLimit = limit
  return String(stack)
}

function isLoopback(host) {
  return /^(?:(?:.+\.)?localhost\.?|(?:::ffff:)?127(?:\.\d+){3}|::1?|0\.0\.0\.0)$/i.test(host || 'localhost')
}

function refuseConnections(tell) {
  const dgram = require('node:dgram')
  const dns = require('node:dns')
  const net = require('node:net')

  function refusal(host) {
    tell({ refused: String(host) })
    return Object.assign(new Error(`connect ENETUNREACH ${host}: a trial has no network`), { code: 'ENETUNREACH' })
  }

  // TLS, HTTP, fetch and WebSocket all end here. A name is refused unseen, since its look-up would leave the machine.
  const { connect } = net.Socket.prototype
  net.Socket.prototype.connect = function (...args) {
    const [first, second] = Array.isArray(args[0]) ? args[0] : args
    const host = typeof first === 'object' ? !first?.path && first?.host : typeof second === 'string' && second
    if (isLoopback(host)) return connect.apply(this, args)
    const error = refusal(host)
    // A write waits while a socket connects, and so does not fail with another error first.
    this.connecting = true
    setImmediate(() => this.destroy(error))
    return this
  }

  // A datagram is lost without a word, as it may be on any network.
  for (const name of ['send', 'connect']) {
    const original = dgram.Socket.prototype[name]
    dgram.Socket.prototype[name] = function (...args) {
      const host = args.slice(1).find((argument) => typeof argument === 'string')
      if (isLoopback(host)) return original.apply(this, args)
      refusal(host)
      setImmediate(args.find((argument) => typeof argument === 'function') ?? (() => {}))
    }
  }

  for (const holder of [dns, dns.Resolver.prototype, dns.promises, dns.promises.Resolver.prototype]) {
    for (const name of Object.keys(dns.promises).filter((key) => /^(lookup|resolve|reverse)/.test(key))) {
      const original = holder[name]
      if (!original) continue
      holder[name] = new Proxy(original, {
        apply(_original, self, args) {
          if (name === 'lookup' && (isLoopback(args[0]) || net.isIP(args[0]))) return Reflect.apply(original, self, args)
          const callback = args.at(-1)
          if (typeof callback !== 'function') return Promise.reject(refusal(args[0]))
          setImmediate(callback, refusal(args[0]))
        },
      })
    }
  }
}

function tellWhoEnds(tell) {
  let uncaught
  process.on('uncaughtExceptionMonitor', (error) => (uncaught ??= error?.stack))
  process.on('exit', () => tell({ ended: String(uncaught ?? currentStack()) }))
}

// `copy` is the folder of a trial. `data` are the folders of DSH's own records. `hidden` files seem to be absent.
function watch({ report, copy, data, hidden, isSealed }) {
  const descriptor = fs.openSync(report, 'a')
  const told = new Set()

  function tell(event) {
    const line = `${JSON.stringify(event)}\n`
    if (!told.has(line)) writeSync(descriptor, line)
    told.add(line)
  }

  function look(argument) {
    const path = pathOf(argument)
    if (!path) return argument
    if (hidden.includes(path)) return `${path}.hidden-by-dshpm`
    if (data.some((folder) => path.startsWith(folder + sep)) && existsSync(path)) tell({ opened: path })
    const isInCopy = copy && path.startsWith(copy + sep) && !path.includes('node_modules', copy.length)
    if (isInCopy && !existsSync(path)) tell({ missed: path, stack: currentStack() })
    return argument
  }

  function wrap(holder, name) {
    if (typeof holder[name] !== 'function') return
    holder[name] = new Proxy(holder[name], {
      apply(original, self, [argument, ...rest]) {
        try {
          argument = look(argument)
        } catch {
          // An error of the watcher must not look like one of the caller.
        }
        return Reflect.apply(original, self, [argument, ...rest])
      },
    })
  }

  for (const name of LOOKUPS) {
    wrap(fs, name)
    wrap(fs, `${name}Sync`)
    wrap(fs.promises, name)
  }
  if (isSealed) {
    refuseConnections(tell)
    tellWhoEnds(tell)
  }
  syncBuiltinESMExports()
}

try {
  watch(JSON.parse(fs.readFileSync(process.env.DSHPM_START, 'utf8')))
} catch {
  // DSH starts all the same, and dshpm then has only its log.
}
