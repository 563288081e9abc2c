#!/usr/bin/env bats
# Tests of changing the disk size, the memory size and the vCPU count of an existing sandbox.
# shellcheck disable=SC2016,SC2154

load common
load volumes

setup() {
	take_inventory
	space-create --name s --disk 1G --memory 256M >/dev/null
	guest s 'echo memory >/dev/shm/mark'
}

teardown() { remove_all; }

has_command() { space-ps "$1" | grep -q head; }
sizes() { guest "$1" 'echo $(nproc) $(($(awk "/MemTotal/ { print \$2 }" /proc/meminfo) / 1024 > 300))'; }

# bats test_tags=kvm
@test "--disk grows the disk of a running, a paused and a suspended sandbox without a reboot" {
	local line
	run ! guest s 'fallocate -l 1500M /large'
	# A command that is waiting for input stays connected.
	coproc space-exec s head -n 1 3>&-
	eventually has_command s
	space-set s --disk 2G
	echo connected >&"${COPROC[1]}"
	read -r -u "${COPROC[0]}" line
	same "$line" connected
	guest s 'fallocate -l 1200M /large; rm /large'
	space-pause s
	space-set s --disk 3G
	(($(megabytes s /) > 2900))
	space-suspend s
	space-set s --disk 4G
	same "$(field s state) $(field s disk_bytes)" "suspended $((4 << 30))"
	(($(megabytes s /) > 3900))
	same "$(guest s 'cat /dev/shm/mark')" memory
	refuses 2 'cannot shrink' space-set s --disk 2G
	remove_all
	nothing_left
}

@test "a stopped sandbox, a fork and a rollback all get the grown disk" {
	space-checkpoint s small
	space-stop s
	space-set s --spec - <<<"{\"disk_bytes\": $((2 << 30))}"
	(($(megabytes s /) > 1900))
	space-fork --name child s@small
	space-rollback s@small
	(($(megabytes s /) > 1900 && $(megabytes child /) > 1900))
	same "$(guest s 'cat /dev/shm/mark') $(guest child 'cat /dev/shm/mark')" 'memory memory'
}

@test "--cpus and --memory apply at the next boot and say so, and a checkpoint keeps the sizes that it had" {
	space-checkpoint s small
	run --separate-stderr -0 space-set s --cpus 2 --memory 512M
	like "$stderr" 's: gets 2 vCPUs and 512M of memory at its next boot'
	space-suspend s
	same "$(sizes s) $(field s cpus) $(field s next_cpus)" '1 0 1 2'
	space-stop s
	same "$(sizes s) $(field s cpus) $(field s memory_bytes) $(field s next_cpus)" "2 1 2 $((512 << 20)) null"
	space-rollback s@small
	same "$(sizes s) $(guest s 'cat /dev/shm/mark') $(field s cpus) $(field s next_cpus)" '1 0 memory 1 2'
	run --separate-stderr -0 space-set s --cpus 1 --memory 256M
	same "$stderr $(field s next_cpus)" ' null'
	refuses 2 'memory' space-set s --memory 1M
}

@test "a sandbox cannot boot with more memory than its scope's quota allows" {
	space-scope set /small --max-memory 300M
	space-create --scope /small --name t --memory 256M >/dev/null
	space-set /small/t --memory 1G
	space-stop /small/t
	refuses 75 'quota' space-wake /small/t
	space-set /small/t --memory 256M
	space-wake /small/t
	space-scope rm /small
}
