// Runs one test case of commands or terminals in the sandbox $SANDBOX_ID. usage: commands.mjs CASE
import assert from 'node:assert/strict'
import { createHash, randomBytes } from 'node:crypto'
import { AuthenticationError, InvalidArgumentError, NotFoundError, Sandbox, SandboxNotFoundError, TimeoutError } from 'e2b'

const sandbox = await Sandbox.connect(process.env.SANDBOX_ID)
const { commands, pty } = sandbox
const background = { background: true, stdin: true }

// Returns an object that collects output with add(data). Its until(text) waits until the output contains text.
function listener() {
	let changed = () => {}
	const self = {
		text: '',
		add(data) {
			self.text += Buffer.from(data).toString()
			changed()
		},
		async until(text) {
			while (!self.text.includes(text)) await new Promise((resolve) => (changed = resolve))
		},
	}
	return self
}

const cases = {
	async run() {
		const result = await commands.run('cat; echo "$USER $PWD $K é"; echo oops >&2', { envs: { K: 'v' }, cwd: '~/..' })
		assert.deepEqual(result, { exitCode: 0, error: undefined, stdout: 'user /home v é\n', stderr: 'oops\n' })
		await assert.rejects(commands.run('echo $USER; exit 3', { user: 'root' }), { exitCode: 3, error: 'exit status 3', stdout: 'root\n' })
		await assert.rejects(commands.run('true', { cwd: '/absent' }), InvalidArgumentError)
		await assert.rejects(commands.run('true', { user: 'nobody-here' }), AuthenticationError)
	},

	async input() {
		const bytes = randomBytes(1200 << 10)
		const sum = await commands.run('sha256sum', background)
		await sum.sendStdin(bytes)
		await sum.sendStdin('')
		await sum.closeStdin()
		assert.equal((await sum.wait()).stdout, `${createHash('sha256').update(bytes).digest('hex')}  -\n`)
		await assert.rejects(sum.sendStdin('late'), NotFoundError)

		const deaf = await commands.run('sleep 600', { background: true, envs: { K: 'v' }, cwd: '/tmp' })
		await assert.rejects(deaf.sendStdin('x'), /input is closed/)
		await assert.rejects(pty.resize(deaf.pid, { cols: 1, rows: 1 }), /no terminal/)
		assert.deepEqual(await commands.list(), [{ pid: deaf.pid, cmd: '/bin/bash', args: ['-l', '-c', 'sleep 600'], envs: { K: 'v' }, cwd: '/tmp' }])
		assert.equal(await deaf.kill(), true)
		await assert.rejects(deaf.wait(), { exitCode: -1, error: 'signal: killed' })
		assert.equal(await deaf.kill(), false)
	},

	async reconnect() {
		const heard = listener()
		const first = await commands.run('cat', { ...background, onStdout: heard.add })
		await first.sendStdin('before ')
		await heard.until('before ')
		await first.disconnect()
		const others = [await commands.connect(first.pid), await commands.connect(first.pid)]
		await commands.sendStdin(first.pid, 'after')
		await commands.closeStdin(first.pid)
		for (const other of others) assert.equal((await other.wait()).stdout, 'after')
		await assert.rejects(commands.connect(first.pid), NotFoundError)
	},

	async timeout() {
		await assert.rejects(commands.run('sleep 600', { timeoutMs: 200 }), TimeoutError)
	},

	async terminal() {
		const heard = listener()
		const shell = await pty.create({ cols: 80, rows: 24, onData: heard.add })
		await pty.sendInput(shell.pid, Buffer.from('stty size\n'))
		await heard.until('24 80')
		await shell.disconnect()
		await assert.rejects(commands.sendStdin(shell.pid, 'x'), /must be sent as pty/)
		await assert.rejects(commands.closeStdin(shell.pid), /Ctrl-D/)

		const again = await pty.connect(shell.pid, { onData: heard.add })
		await pty.resize(shell.pid, { cols: 100, rows: 30 })
		await pty.sendInput(shell.pid, Buffer.from('stty size; exit 5\n'))
		await assert.rejects(again.wait(), { exitCode: 5 })
		assert.match(heard.text, /30 100/)
	},

	async interrupted() {
		const first = await commands.run('cat', background)
		await sandbox.pause()
		await assert.rejects(first.wait(), TimeoutError)
		await assert.rejects(commands.run('true'), SandboxNotFoundError)
		await sandbox.connect()

		const again = await commands.connect(first.pid)
		await sandbox.kill()
		await assert.rejects(again.wait(), TimeoutError)
		assert.equal(again.exitCode, undefined)
	},
}

await cases[process.argv[2]]()
