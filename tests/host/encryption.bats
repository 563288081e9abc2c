#!/usr/bin/env bats
# Tests of an encrypted store. They run in the emulated host, whose kernel has dm-crypt, and in order.
# shellcheck disable=SC2016

load ../common

TOP=$BATS_TEST_DIRNAME/../..
# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=1500

testhost() { "$TOP/tests/host/testhost" "$1" "$BATS_FILE_TMPDIR/host" "${@:2}"; }
on_host() { testhost run bash -e -o pipefail -c "$1" </dev/null; }

setup_file() {
	local tree=$BATS_FILE_TMPDIR/tree
	make -s -C "$TOP" BUILD="$BUILD" DESTDIR="$tree" install
	mkdir -p "$tree"/{etc/space,opt}
	cp -a "$BUILD/test/small/." "$tree/opt/small"
	printf '%s\n' 'kernel = /opt/small/kernel/boot/vmlinuz' 'seed = /opt/small/seed.tar' 'kvm_timeout = 5m' \
		'emulation = no' 'vmm = qemu' 'min_free = 64M' >"$tree/etc/space/space.conf"
	"$TOP/tests/host/testhost" start "$BUILD/test/host" "$BATS_FILE_TMPDIR/host"
	tar -c -C "$tree" etc opt usr | testhost run tar -x --no-overwrite-dir -C /
}

teardown_file() { testhost cut; }

@test "what a guest writes to its disk, its memory and its console is not in the image of an encrypted store" {
	refuses 2 'needs a key' on_host 'space-init --encrypt'
	on_host "$(manual_block space-operations.7 Encryption | sed 's/^# //')"
	on_host 'space-create --name s --memory 192M >/dev/null
		space-exec -n s sh -c "echo the-\$((6 * 7))nd-marker | tee /file /dev/shm/file /dev/console >/dev/null"
		space-suspend s; sync'
	# As a control, the same search finds the marker in the decrypted files.
	same "$(on_host 'cd /var/lib/space/sandboxes/*; grep -l the-42nd-marker memory console.log' | xargs)" 'memory console.log'
	run -1 on_host 'grep -c the-42nd-marker /var/lib/space.img'
	same "$output" 0
}

@test "an unlocked store grows and shrinks without its key, and a locked store gives one error until it has the key" {
	size() { on_host "space-init --size $1; df -BM --output=size /var/lib/space" | tail -n 1 | tr -dc 0-9; }
	on_host 'mv /etc/space/store.key /root/key'
	same "$(size 5G) $(size 2G)" '5104 2032'
	on_host 'umount /var/lib/space; for _ in $(seq 100); do [[ -e /sys/block/dm-0 ]] || exit 0; sleep 0.1; done; false'
	refuses 5 'encrypted and locked .there is no key in /etc/space/store.key' on_host space-ls
	refuses 5 'encrypted and locked .*No key available' on_host 'echo wrong >/etc/space/store.key; space-ls'
	on_host 'systemd-run --quiet --wait -p LoadCredential=store.key:/root/key /usr/local/bin/space-gc'
	same "$(on_host 'space-exec -n s cat /file /dev/shm/file' | xargs)" 'the-42nd-marker the-42nd-marker'
	on_host 'space-rm s; space-destroy /var/lib/space'
}
