// Node loads this before DSH. It tells dshpm which files a start looked for, since errors often do not name them.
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

// `copy` is the folder of a trial. `data` are the folders of DSH's own records. `hidden` files seem to be absent.
function watch({ report, copy, data, hidden }) {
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
  syncBuiltinESMExports()
}

try {
  watch(JSON.parse(fs.readFileSync(process.env.DSHPM_START, 'utf8')))
} catch {
  // DSH starts all the same, and dshpm then has only its log.
}
