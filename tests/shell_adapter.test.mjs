import assert from 'node:assert/strict'
import { test } from 'node:test'
import { adapt } from '../dsh_pm/profile/shell_adapter.mjs'

const RESULT = { exitCode: 3, signal: null, stdout: { text: 'out' }, stderr: { text: 'err' } }

function adapted(methods) {
  const shell = { resolve: ({ command, sandboxPolicy }) => ({ command, sandboxPolicy }), ...methods }
  adapt(shell)
  return (request) => shell.execute(shell.resolve(request))
}

test('a foreground call reaches run() with its policy, and gives its result', async () => {
  const sandboxPolicy = { mode: 'danger-full-access' }
  const call = adapted({ run: async (spec) => (assert.equal(spec.sandboxPolicy, sandboxPolicy), RESULT) })
  assert.equal(await (await call({ command: 'x', sandboxPolicy })).result(), RESULT)
})

test('a refusal is not retried through the other method', async () => {
  const refuse = () => { throw new Error('gate') }
  await assert.rejects(adapted({ run: refuse, start: assert.fail })({}), /gate/)
  await assert.rejects(adapted({ run: assert.fail, start: refuse })({ onExpiry: 'none' }), /gate/)
})

test('the output of a job can be read again from any byte', async () => {
  const pieces = ['é', 'b']
  const job = await adapted({ start: () => ({ readOutput: () => ({ delta: pieces.shift() ?? '' }) }) })({ onExpiry: 'none' })
  assert.equal(job.observed.stdout.readFrom(0).nextOffset, 2)
  assert.equal(job.observed.stdout.readFrom(2).text, 'b')
  assert.equal(job.observed.stdout.readFrom(0).text, 'éb')
  await assert.rejects(job.result(), /cannot turn a background job/)
})

test('what the executor lacks is named', async () => {
  await assert.rejects(adapted({ run: assert.fail })({ onExpiry: 'none' }), /has no start\(\)/)
})

test('a shell that has execute() is left alone', () => {
  const shell = Object.freeze({ execute() {} })
  assert.doesNotThrow(() => adapt(shell))
})
