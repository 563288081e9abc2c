import assert from 'node:assert/strict'
import { AuthenticationError, Sandbox } from 'e2b'

await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(64)}` }), AuthenticationError)
