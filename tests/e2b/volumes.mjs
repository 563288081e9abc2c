import assert from 'node:assert/strict'
import { Sandbox, Volume } from 'e2b'

const volume = await Volume.create('from-js')
assert.equal((await volume.makeDir('/dir', { mode: 0o700 })).mode, 0o700)
await volume.writeFile('/dir/é file', 'text')
const sandbox = await Sandbox.create({ volumeMounts: { '/data': volume } })
assert.equal((await sandbox.commands.run('cat /data/dir/*; echo more >>/data/dir/*')).stdout, 'text')
await sandbox.kill()
assert.equal(await volume.readFile('/dir/é file'), 'textmore\n')
assert.ok(await Volume.destroy(volume.volumeId))
