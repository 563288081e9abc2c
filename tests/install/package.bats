#!/usr/bin/env bats
# Tests installing, upgrading and removing the Debian package, on a minimal Debian 12 with no checkout. Each
# test builds on the one before.
# shellcheck disable=SC2016

load root
load debs

setup_file() {
	make_debs
	root_start bookworm
	cp "$DEB" "$ROOT/srv/first.deb"
	cp "$NEXT_DEB" "$ROOT/srv/next.deb"
}
teardown_file() { root_stop; }

member() { inside "space-inspect $1" | jq -er ".$2"; }
pids() { member "$1" supervisor_pid && member "$1" vmm_pid; }
program_of() { inside "readlink /proc/$(member "$1" "$2")/exe"; }
updates() { inside 'space-doctor --json' | jq -r 'select(.check == "updates") | "\(.level): \(.finding)"'; }
agent_of() { inside "space-exec -n $1 sha256sum /proc/1/exe | cut -c -64"; }
installed_agent() { inside 'sha256sum /usr/libexec/space/space-guest | cut -c -64'; }

# start_work NAME [OPTION...]: creates a sandbox with a running program, and writes NAME to a file in its
# memory and to a file on its disk.
start_work() {
	inside "space-create --name $* >/dev/null
		space-exec -d $1 sleep 60000 >/dev/null
		space-exec -n $1 sh -c 'echo $1 | tee /dev/shm/memory >/disk'"
}

goes_on() { same "$(inside "space-exec -n $1 sh -c 'pidof -q sleep && cat /dev/shm/memory /disk'" | xargs)" "$1 $1"; }

# is_judged NAME: asserts that the sandbox's gateway refuses a host, and logs the refusal.
is_judged() {
	run ! inside "space-exec -n $1 curl -sS https://$BATS_TEST_NUMBER.example.test/"
	like "$(inside "space-net log $1")" "$BATS_TEST_NUMBER.example.test"
}

@test "lintian finds no error and no warning" {
	run --separate-stderr lintian --fail-on error,warning "$DEB"
	same "$status $output" '0 '
}

@test "every program is stripped and hardened" {
	local program facts count=0
	dpkg-deb -x "$DEB" "$BATS_TEST_TMPDIR"
	for program in "$BATS_TEST_TMPDIR"/usr/{bin,libexec/space}/*; do
		[[ $(head -c 2 "$program") != '#!' ]] || continue
		facts=$(readelf --wide --headers --dynamic --dyn-syms "$program")
		echo "$program"
		[[ $facts == *'Type:'*DYN* && $facts == *GNU_RELRO* && $facts == *BIND_NOW* && $facts != *.symtab* ]]
		like "$(grep GNU_STACK <<<"$facts")" ' RW '
		# A static program has no dynamic symbols.
		[[ $program == */space-guest || $program == */ssh-launcher || $facts == *__stack_chk_fail* ]]
		count=$((count + 1))
	done
	((count > 30))
}

@test "with only its dependencies installed, the package creates a store and runs a command in a microVM" {
	apt_install /srv/first.deb
	run -1 inside space-init
	like "$output" 'space-init --emulate'
	online 'space-init --emulate'
	runs_a_microvm
	like "$(inside 'space-doctor' | grep programs)" '^ok'
}

@test "man finds a page for every program, and bash finds the completion" {
	apt_install man-db bash-completion
	inside 'man -w $(ls /usr/bin /usr/libexec/space | grep -E "^space(-|$)")'
	like "$(inside 'man 7 space-install')" 'UPGRADING'
	same "$(completes 'space-run --allo')" --allow
	same "$(completes 'space-create se')" seed
}

@test "a package upgrade stops no sandbox, and the new tools work with the old supervisors" {
	local before
	inside 'echo value | space-secret set KEY --host api.example.test'
	start_work busy
	start_work quiet --secret KEY --allow api.example.test
	start_work paused
	start_work asleep
	is_judged busy
	inside 'space-checkpoint busy old; space-pause paused; space-suspend asleep; space-pool seed 1'
	before=$(pids busy && pids quiet && pids paused && member busy gateway_pid)
	# This command keeps running until the upgrade is over.
	inside 'space-exec -n busy mkfifo /fifo; space-exec -n busy sh -c "touch /waiting; cat /fifo"' >"$BATS_TEST_TMPDIR/said" 3>&- &
	local command=$!
	eventually inside 'space-exec -n busy test -e /waiting'

	run -0 inside 'apt-get -qy install /srv/next.deb'
	like "$output" 'Run space-init'
	same "$(inside 'space --version')" "space $NEXT_VERSION"
	like "$(program_of busy supervisor_pid)" 'deleted'
	same "$(member paused state) $(member asleep state)" 'paused suspended'

	inside 'space-exec -n busy sh -c "echo upgraded >/fifo"'
	wait "$command"
	same "$(<"$BATS_TEST_TMPDIR/said")" upgraded
	for name in busy quiet paused asleep; do goes_on $name; done
	inside 'space-net allow busy other.example.test'
	is_judged busy
	same "$(pids busy && pids quiet && pids paused && member busy gateway_pid)" "$before"
}

@test "an old supervisor starts the new gateway and secret keeper, forks, and rolls back to an old checkpoint" {
	is_judged quiet
	same "$(program_of quiet gateway_pid)" /usr/libexec/space/space-gateway
	inside 'readlink /proc/[0-9]*/exe || true' | grep -x /usr/libexec/space/space-keeper
	same "$(inside 'child=$(space-fork quiet); space-exec -n $child cat /dev/shm/memory; space-rm $child')" quiet
	inside 'space-rollback busy@old'
	goes_on busy
}

@test "after an upgrade, new sandboxes use the old guest agent until space-init installs the new agent" {
	local old
	old=$(agent_of busy)
	[[ $old != "$(installed_agent)" ]]
	same "$(inside 'space-pool --list -o ready')" 1
	start_work early
	same "$(agent_of early)" "$old"
	like "$(updates)" '^warning: .*guest agent differs from the installed version'

	inside 'space-suspend asleep; space-init; space-gc'
	like "$(updates)" '^ok'
	start_work late
	same "$(agent_of late)" "$(installed_agent)"
	goes_on asleep
	same "$(agent_of asleep)" "$old"
	inside 'space-stop early'
	same "$(agent_of early)" "$(installed_agent)"
	inside 'space-rm early late; space-pool seed 0'
}

@test "removing the package is refused while a sandbox in any store cannot be suspended" {
	local other='export SPACE_ROOT=/mnt/store SPACE_ETC=/srv/etc'
	mkdir "$ROOT/srv/etc"
	cp -rL "$BUILD/test/small" "$ROOT/srv"
	printf '%s\n' 'kernel = /srv/small/kernel/boot/vmlinuz' 'seed = /srv/small/seed.tar' 'min_free = 256M' >"$ROOT/srv/etc/space.conf"
	# A shutdown may use the disk space that min_free reserves, so the guest's memory must be larger than all
	# of the free disk space.
	inside "$other"'
		mount -t tmpfs -o size=2500M tmpfs /mnt
		space-init --emulate --size 2G
		space-create --name far
		space-exec -n far sh -c "echo far >/dev/shm/memory; dd if=/dev/urandom of=/dev/shm/random bs=1M count=200"
		fallocate -l $(($(df -m --output=avail /mnt/store | tail -n 1) - 130))M /mnt/store/ballast'
	run -2 inside 'space-suspend --no-stop busy'
	run ! inside 'apt-get -qy remove space'
	like "$output" 'space stays installed. Free disk space in /mnt/store'
	same "$(inside "dpkg-query -Wf '\${db:Status-Status}' space")" installed
	same "$(inside "$other; space-ls -o state; space-run -n -- true 2>&1 | grep -c 'shutting down' || true" | xargs)" 'running 0'
	same "$(member busy state)" running
	inside 'rm /mnt/store/ballast; sync -f /mnt/store'
}

@test "removing the package suspends the sandboxes, a purge keeps the store and keys, and a reinstall resumes them" {
	local key
	key=$(sha256sum <"$ROOT/etc/space/vault.key")
	inside 'space-suspend asleep; apt-get -qy remove space'
	eventually inside '! grep -qsE "^(space|vmm)" /proc/[0-9]*/comm'
	run -0 inside 'apt-get -qy purge space'
	like "$output" '/var/lib/space is kept'
	same "$(inside 'find /usr /etc/systemd -name space -o -name "space[-.]*" -o -name _space')" ''
	same "$(sha256sum <"$ROOT/etc/space/vault.key")" "$key"

	inside 'apt-get -qy install --no-install-recommends /srv/next.deb'
	same "$(member busy state) $(member asleep state)" 'running suspended'
	for name in busy quiet paused asleep; do goes_on $name; done
	same "$(inside 'SPACE_ROOT=/mnt/store SPACE_ETC=/srv/etc space-exec -n far cat /dev/shm/memory')" far
	runs_a_microvm
}
