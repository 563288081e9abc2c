import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { FileNotFoundError, InvalidArgumentError, Sandbox } from 'e2b'

const sandbox = await Sandbox.connect(process.env.SANDBOX_ID)
const { files } = sandbox
const home = '/home/user/js'

const batch = [{ path: 'js/a b+c/é', data: 'one' }, { path: '~/js/empty', data: '' }]
assert.deepEqual((await files.writeFiles(batch, { metadata: { Kind: 'a=b' } })).map((file) => [file.path, file.metadata]), [
	[`${home}/a b+c/é`, { kind: 'a=b' }],
	[`${home}/empty`, { kind: 'a=b' }],
])
assert.equal(await files.read('js/empty'), '')
assert.equal(await (await fetch(await sandbox.downloadUrl('js/a b+c/é'))).text(), 'one')
await assert.rejects(files.read('js/missing'), FileNotFoundError)
await assert.rejects(files.read('js'), InvalidArgumentError)

const noise = randomBytes(1 << 20)
await files.write('js/noise', new Blob([noise]).stream(), { gzip: true })
assert.ok(noise.equals(await files.read('js/noise', { format: 'bytes' })))
assert.deepEqual((await files.list('js', { depth: 2 })).map((entry) => `${entry.permissions} ${entry.owner} ${entry.name}`), [
	'drwxr-xr-x user a b+c',
	'-rw-r--r-- user é',
	'-rw-r--r-- user empty',
	'-rw-r--r-- user noise',
])

const events = []
let ended
const end = new Promise((resolve) => (ended = resolve))
await files.watchDir('js/a b+c', (event) => events.push(`${event.type} ${event.name}`), { onExit: ended })
await files.remove('js')
assert.equal(await end, undefined)
assert.deepEqual(events, ['remove é', 'remove .'])
