#!/usr/bin/env bats
# A hostile guest can queue disk writes that continue after its VMM gets SIGSTOP. Linux's own driver never
# queues that much, so this test imitates it: it keeps sending SIGCONT to the VMM while the supervisor's main
# thread is blocked.

load ../common

teardown() { remove_all && space-scope rm /evil; }

@test "a VMM that keeps writing after the watchdog has stopped it is killed, and the sandbox records the reason" {
	local vmm
	space-scope set /evil --max-disk 200M
	space-create --scope /evil --name s --memory 192M
	vmm=$(field s vmm_pid)
	mkfifo "$BATS_TEST_TMPDIR/go"
	space-exec s bash -c 'echo ready; until read -r -t 0.01; do date >/busy; sync; done; yes | head -c 1500M >/file' \
		<"$BATS_TEST_TMPDIR/go" >"$BATS_TEST_TMPDIR/ready" 2>&1 3>&- &
	exec 5>"$BATS_TEST_TMPDIR/go"
	eventually test -s "$BATS_TEST_TMPDIR/ready"
	# ptrace stops only the supervisor's main thread. The watchdog thread's timer must be running at that
	# moment, as it is when the main thread really blocks.
	/usr/bin/python3 -c '
import ctypes, os, signal, sys, time
SEIZE, INTERRUPT, CONT = 0x4206, 0x4207, 7
supervisor, vmm = map(int, sys.argv[1:])
ptrace = ctypes.CDLL(None).ptrace
assert ptrace(SEIZE, supervisor, 0, 0) == 0
for _ in range(1000):
    ptrace(INTERRUPT, supervisor, 0, 0)
    os.waitpid(supervisor, 0)
    if os.system(f"grep -qsF \"it_interval: (0, 10000000)\" /proc/{supervisor}/fdinfo/*") == 0:
        break
    ptrace(CONT, supervisor, 0, 0)
    time.sleep(0.01)
os.write(5, b"go\n")
for _ in range(12000):
    if ") Z " in open(f"/proc/{vmm}/stat").read():
        sys.exit(0)
    os.kill(vmm, signal.SIGCONT)
    time.sleep(0.01)
sys.exit("the VMM is still alive")' "$(field s supervisor_pid)" "$vmm"
	eventually in_state s stopped
	like "$(field s reason)" 'kept writing after its scope ran out of disk space'
	(($(du -m "$SPACE_ROOT/sandboxes/$(field s id)/disk" | cut -f 1) < 1200))
}
