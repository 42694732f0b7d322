// Written by dshpm. It gives a preset's `shell` service, which has run() and start(), the execute()
// that newer DSH versions call. It starts no process itself: every call reaches the executor's own
// method with the host's sandbox policy untouched, so what the executor refuses stays refused.

export const name = 'dshpm-shell-adapter'
export const inject = ['shell']

export function apply(ctx) {
  adapt(ctx.shell)
}

export function adapt(shell) {
  if (typeof shell.execute === 'function') return
  const resolve = shell.resolve.bind(shell)
  // The executor drops onExpiry, which is how the host marks a background job.
  shell.resolve = (request) => ({ ...resolve(request), onExpiry: request.onExpiry ?? 'kill' })
  shell.execute = async (spec) => (spec.onExpiry === 'none' ? background(shell, spec) : foreground(shell, spec))
}

function unsupported(what) {
  return new Error(`${name}: this preset's executor ${what}. Use a release of the preset that is made for this DSH.`)
}

async function foreground(shell, spec) {
  if (typeof shell.run !== 'function') throw unsupported('has no run()')
  const result = await shell.run(spec)
  return {
    status: result.signal ? 'killed' : 'completed',
    exitCode: result.exitCode,
    signal: result.signal,
    done: Promise.resolve(),
    observed: { stdout: reader(() => result.stdout.text), stderr: reader(() => result.stderr.text) },
    kill: () => false,
    result: async () => result,
  }
}

function background(shell, spec) {
  if (typeof shell.start !== 'function') throw unsupported('has no start(), so it cannot run a background job')
  const job = shell.start(spec)
  let output = ''
  // start() merges the two streams, and hands each piece out only once.
  const stdout = reader(() => (output += job.readOutput().delta))
  return Object.assign(job, {
    observed: { stdout, stderr: reader(() => '') },
    result: async () => {
      throw unsupported('cannot turn a background job into a foreground result')
    },
  })
}

function reader(text) {
  return {
    readFrom(offset) {
      const bytes = Buffer.from(text())
      return { text: bytes.subarray(offset).toString(), nextOffset: bytes.length, lossy: false }
    },
  }
}
