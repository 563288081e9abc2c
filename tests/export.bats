#!/usr/bin/env bats
# Tests of moving sandboxes and templates between two stores with space-export and space-import.
# shellcheck disable=SC2016,SC2154

load common

setup_file() {
	local name
	for name in there here; do
		own_store "$BATS_FILE_TMPDIR/$name"
		space-init --json --size 2G >"$SPACE_ETC/machine"
		space-template set seed --memory 192M --disk 256M
	done
	echo hunter2-not-for-export | space-secret set KEY --host api.test
	space-create --name s -l job=ci -e MODE=test --secret KEY --allow api.test --idle 1h >/dev/null
	space-exec -n s sh -c 'echo one >/file; echo one >/dev/shm/memory'
	space-exec -d s sh -c 'mkfifo /dev/shm/ask; n=41; while read -r _ </dev/shm/ask; do n=$((n + 1)); echo $n >/dev/shm/count; done' >/dev/null
	space-checkpoint s one >/dev/null
	space-exec -n s sh -c 'echo two >/file; echo two >/dev/shm/memory; echo >/dev/shm/ask'
	space-suspend s
	export WHOLE=$BATS_FILE_TMPDIR/whole
	space-export s >"$WHOLE"
}

teardown_file() {
	space-destroy "$SPACE_ROOT"
	space-destroy "$BATS_FILE_TMPDIR/there/store"
}

setup() { cd "$BATS_TEST_TMPDIR" && there space-gc; }

teardown() {
	there remove_all
	there space-template ls -o reference | grep -vx seed:latest | there xargs -r space-template rm
	space-ls -q | grep -vx "$(field s id)" | space-rm -f -
}

# there COMMAND...: runs the command against the destination store.
there() { SPACE_ROOT=$BATS_FILE_TMPDIR/there/store SPACE_ETC=$BATS_FILE_TMPDIR/there/etc "$@"; }
# forge STATEMENT [FILE]: prints a copy of the export FILE (by default $WHOLE) that the Python statement has edited.
forge() { /usr/bin/python3 "$BATS_TEST_DIRNAME/tools/restream.py" "$1" <"${2:-$WHOLE}"; }
# This statement for `forge` claims that another CPU saved the memory. It sets two fields, because an import
# compares the first under emulation and the second under KVM.
ANOTHER_CPU='each["saved"]["processor"] = each["saved"]["machine"]["host"]["cpu_vendor"] = "Another"'
size_of() { stat -c %s "$1"; }

# goes_on SANDBOX: asserts that the sandbox in the destination store has the memory, the disk and the running
# program that setup_file gave to `s`.
goes_on() {
	same "$(there space-exec -n "$1" sh -c 'echo >/dev/shm/ask; until [ "$(cat /dev/shm/count)" = 43 ]; do sleep 0.1; done; cat /file /dev/shm/memory' | xargs)" 'two two'
}

# turned_down STATUS REGEX FILE [OPTION...]: asserts that importing FILE into the destination store fails with
# STATUS and an error that matches REGEX, and leaves nothing behind.
turned_down() { there refuses "$1" "$2" space-import "${@:4}" <"$3" && there inventory_unchanged; }

@test "an imported sandbox keeps its running programs, its checkpoints, its settings and its ID" {
	run -0 --separate-stderr there space-import <"$WHOLE"
	same "$output" "$(field s id)"
	like "$stderr" '^space-import: the sandbox uses the secret KEY, which is missing from scope /;'
	local kept='{id, name, state, created_at, template_digest, labels, env, secrets, idle_ms, memory_bytes}'
	same "$(there space-inspect s | jq "$kept")" "$(space-inspect s | jq "$kept")"
	same "$(there space-net show s)" "$(space-net show s)"
	same "$(there space-checkpoint --list -o name,created_at s)" "$(space-checkpoint --list -o name,created_at s)"
	there space-gc
	goes_on s
	there space-rollback s@one
	same "$(there space-exec -n s cat /file /dev/shm/memory | xargs)" 'one one'
	same "$(there space-exec -n "$(there space-fork s)" cat /dev/shm/memory)" one
}

@test "an export is zstd-compressed, has secrets' names but not values, and stores data that checkpoints share only once" {
	zstd -dq <"$WHOLE" >frames
	grep -q '"secrets": *\["KEY"\]' frames
	run -1 grep -c hunter2 frames
	space-fork --name alone s
	space-suspend alone
	space-export alone >stream
	(($(size_of "$WHOLE") < $(size_of stream) * 5 / 4))
}

@test "an imported guest keeps trusting the CA of its original store until it next boots" {
	there space-import <"$WHOLE"
	authority() { jq -r .machine.authority "$1/sandboxes/$(field s id)/sandbox.json"; }
	local own
	own=$(authority "$SPACE_ROOT")
	same "$(authority "$BATS_FILE_TMPDIR/there/store")" "$own"
	diff -r "$SPACE_ROOT/assets/$own" "$BATS_FILE_TMPDIR/there/store/assets/$own"
	there space-stop s
	same "$(there space-exec -n s cat /file)" two
	[[ $(authority "$BATS_FILE_TMPDIR/there/store") != "$own" ]]
}

@test "a thin export is small, its import names what the store lacks, and it can move a sandbox there and back" {
	space-export --thin s >thin
	space-export --thin-disk s >thin-disk
	(($(size_of thin) * 3 < $(size_of "$WHOLE") && $(size_of thin-disk) < $(size_of "$WHOLE")))
	there take_inventory
	turned_down 3 'lacks the template release that the thin export needs; first import .*--template NAME@sha256:' thin
	space-export --template seed --no-bases | there space-import --name theirs
	there take_inventory
	turned_down 3 'lacks the base snapshot' thin
	there space-import --name other --new-id <thin-disk
	goes_on other
	same "$(space-export --template seed | there space-import --name theirs)" theirs:latest
	there space-gc
	there space-import <thin
	goes_on s
	there space-suspend s
	there space-export --thin s | tee back | space-import --name back --new-id
	(($(size_of back) * 3 < $(size_of "$WHOLE")))
	same "$(space-exec -n back cat /dev/shm/count)" 43
	there space-export --template theirs | zstd -dq | grep -aq '{"key":"[0-9a-f]*-1cpu-192M'
}

# bats test_tags=slow
@test "a stopped sandbox can be moved through ssh" {
	local sshd=$BUILD/test/servers/usr/sbin/sshd
	[[ -x $sshd ]] || skip 'this host has no sshd'
	space-fork --name cold s
	space-stop cold
	ssh-keygen -q -t ed25519 -N '' -f key
	printf '%s\n' root:x:0:0::/:/bin/sh sshd:x:65534:65534::/:/bin/false >passwd
	cat >server <<-END
		#!/bin/sh
		mount -t tmpfs none /run && mkdir /run/sshd && mount --bind $PWD/passwd /etc/passwd
		exec $sshd -i -f /dev/null -h $PWD/key -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no
	END
	space-export cold | ssh -F /dev/null -i key -o ProxyCommand='unshare --mount sh server' -o BatchMode=yes \
		-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null there.test \
		"SPACE_ROOT=$BATS_FILE_TMPDIR/there/store SPACE_ETC=$BATS_FILE_TMPDIR/there/etc $BUILD/bin/space-import"
	same "$(there field cold state) $(there space-exec -n cold cat /file)" 'stopped two'
}

@test "an imported template keeps its digest and its defaults, and a live template keeps its running programs" {
	space-template commit s plain
	space-template commit --live s busy
	space-suspend s
	space-template set plain --memory 192M --scope /acme --allow api.test
	same "$(space-export --template plain | there space-import)" plain:latest
	same "$(there space-template ls -o name,digest | grep ^plain)" "$(space-template ls -o name,digest | grep ^plain)"
	same "$(there space-template show plain)" "$(space-template show plain)"
	same "$(there space-run -n plain -- cat /file)" two
	space-export --template seed --no-bases | there space-import --name plain:other
	same "$(there space-template show plain | jq -r .scope)" /acme
	space-export --template busy >live
	like "$(space-export --template "busy@$(space-template ls -o name,digest | sed -n 's/^busy\t//p')" | there space-import)" '^busy:sha256-[0-9a-f]{12}$'
	there space-import <live
	there space-gc
	there space-create --name s busy
	goes_on s
	forge "each = snapshots[0]; $ANOTHER_CPU" live | there space-import --cold --name was-busy
	same "$(there space-run -n --memory 192M was-busy -- sh -c 'cat /file; ls /dev/shm')" two
	space-template rm plain busy
}

# bats test_tags=slow
@test "an import refuses memory that another VMM or CPU saved, names the difference, and offers --cold for the disk only" {
	local change
	there take_inventory
	for change in 'update(vmm="other")' 'update(kvm=not kit["machine"]["kvm"])' 'update(vmm_version="0.1", runtime="qemu-0")'; do
		forge "kit = snapshots[-1]['saved']; kit['machine'].$change" >foreign
		turned_down 4 'the saved memory cannot run on this host: it was saved by .*, but this store has .*; use --cold to import only the disk' foreign
	done
	forge "each = snapshots[0]; $ANOTHER_CPU" >foreign
	turned_down 4 "checkpoint one: the saved memory cannot run on this host: .*CPU Another.*, but this host has" foreign
	forge "for each in snapshots: $ANOTHER_CPU" >foreign
	run -0 there space-import --cold <foreign
	like "$output" 'only the disk is imported'
	same "$(there field s state) $(there space-exec -n s sh -c 'cat /file; ls /dev/shm')" 'stopped two'
	there space-rollback s@one
	there space-exec -n s true
}

# bats test_tags=slow
@test "for a guest kernel that the store lacks, only the modules are imported, under a name that the store chooses" {
	forge 'for each in snapshots: each["saved"]["machine"].update(kernel="kernel-0123456789abcdef", initrd="../..")' >other
	there space-import <other
	same "$(cd "$BATS_FILE_TMPDIR/there/store/assets" && echo kernel-0123* && ls modules-*)" $'kernel-0123*\nmodules'
	goes_on s
	there space-stop s
	same "$(there space-exec -n s cat /file)" two
}

@test "a truncated or damaged export is refused, and leaves nothing behind" {
	local size at
	size=$(size_of "$WHOLE")
	there take_inventory
	turned_down 2 'the stream is empty' /dev/null
	turned_down 2 'not a space-export stream' "$BUILD/test/small/seed.tar"
	for at in 20 21 500 $((size / 2)) $((size - 40)) $((size - 1)); do
		head -c "$at" "$WHOLE" >short
		turned_down 2 'the stream is truncated' short
	done
	for at in 30 $((size / 3)) $((size / 2)) $((size - 8)); do
		cp "$WHOLE" flipped
		printf 'damage' | dd of=flipped bs=1 seek="$at" conv=notrunc status=none
		turned_down 2 'damaged|the stream is truncated' flipped
	done
	cat "$WHOLE" "$WHOLE" >twice
	turned_down 2 damaged twice
	{ head -c 19 "$WHOLE" && printf '\2' && tail -c +21 "$WHOLE"; } >newer
	turned_down 2 'has format version 2, .*upgrade' newer
}

@test "a forged export is refused, and leaves nothing behind" {
	local statement
	space-export --template seed --no-bases | there space-import --name theirs
	space-export --template seed >template
	there space-import --name theirs <template
	space-export --thin s >thin
	there take_inventory
	while read -r statement; do
		echo "$statement"
		forge "$statement" thin >forged
		turned_down 2 damaged forged
	done <<-'END'
		about["kind"] = "other"
		record["id"] = "../../escape"
		record["name"] = "../escape"
		record["scope"] = "/../escape"
		record["template_digest"] = "sha256:../../../escape"
		record["secrets"] = ["../../escape"]
		record["cpus"] = 4096
		record["disk_bytes"] = 1 << 50
		record["checkpoint_ms"] = 1
		about["policy"] = {"allow": 7}
		about["needs_base"]["key"] = "../sandboxes"
		snapshots[0]["checkpoint"] = "../../../escape"
		snapshots[0]["checkpoint"] = "auto-/../../../escape"
		snapshots[0]["saved"]["machine"]["kernel"] = "../sandboxes"
		snapshots[0]["saved"]["machine"]["host"]["kernel"] = "\x1b[2J"
		snapshots[0]["saved"].update(certificate="junk")
		images["vmstate"]["name"] = "../escape"
		images["vmstate"]["size"] = 1 << 40
		images["vmstate"]["like"] = "release"
		images["memory"]["size"] += 4096
		pieces.append([DATA, run(1 << 40, b"x")])
		pieces.append([DATA, run(0, b"x")])
		pieces.append([ZEROS, run(4096, (1 << 64) - 1)])
		pieces.append([DATA, b"x"])
		pieces.append([99, b""])
		pieces.insert(1, [SNAPSHOT, b"[" * 5000000])
	END
	while read -r statement; do
		forge "$statement" template >forged
		turned_down 2 'damaged|not a valid template' forged
	done <<-'END'
		about["reference"] = "../escape:latest"
		about["defaults"]["cpus"] = 4096
		about["release"]["live"] = {"machine": {"runtime": "../.."}}
		[each for kind, each in pieces if kind == ORIGIN][0]["key"] = "../escape"
	END
}

reasons() { jq -r '.reason // empty' "$1" | xargs; }

@test "space-export fails with the offset of an unreadable block, or with --skip-unreadable skips and lists such blocks" {
	local disk at copy=$BATS_FILE_TMPDIR/there/store/names/hurt
	space-create --name hurt
	space-exec -n hurt sh -c 'echo kept >/kept; yes to-be-spoiled- | head -c 65536 >/victim'
	space-stop hurt
	disk=$SPACE_ROOT/names/hurt/disk
	at=$(($(grep -abom 1 to-be-spoiled- "$disk" | cut -d : -f 1) / 4096 * 4096 + 8192))
	cp --reflink=never "$disk" expected
	dd if=/dev/zero of=expected bs=4K seek=$((at / 4096)) count=2 conv=notrunc status=none
	space-checkpoint hurt early
	corrupt_block "$disk" "$at"
	corrupt_block "$disk" $((at + 4096))
	echo old >stream
	refuses 1 "hurt: checkpoint early: disk: cannot read the block at offset $at: .*--skip-unreadable" space-export -o stream hurt
	same "$(<stream)" old
	space-export --json --skip-unreadable -o stream hurt 2>told
	same "$(reasons told)" 'blocks_skipped blocks_skipped'
	like "$(jq -r .message told)" "^checkpoint early: disk: 8192 bytes at offset $at .*"$'\n'"disk: 8192 bytes at offset $at "
	there space-import <stream
	cmp expected "$copy/disk"
	cmp expected "$copy/checkpoints/early/disk"

	# This imitates a guest that has rewritten the damaged blocks with their original contents since the
	# checkpoint.
	yes to-be-spoiled- | head -c 16K | tail -c 8K | dd of="$disk" bs=4K seek=$((at / 4096)) iflag=fullblock conv=notrunc status=none
	there space-rm hurt
	space-export --skip-unreadable hurt | there space-import
	cmp "$disk" "$copy/disk"
}

@test "damaged memory is never exported, and a sandbox that is imported without its memory reports lost processes" {
	local memory=$SPACE_ROOT/names/hurt/memory
	space-fork --name hurt s
	space-suspend hurt
	cp --reflink=never "$memory" "$memory.own" && mv -f "$memory.own" "$memory"
	corrupt_block "$memory" "$(grep -abom 1 'Linux version' "$memory" | head -n 1 | cut -d : -f 1)"
	refuses 1 'hurt: the saved memory is damaged .*offset [0-9]+.*--skip-unreadable' space-export -o stream hurt
	space-export --json --skip-unreadable -o stream hurt 2>told
	there space-import --json <stream 2>>told
	same "$(reasons told) $(there field hurt state) $(there field hurt lost)" 'memory_dropped memory_dropped stopped true'
	# The sandbox must still report its lost processes after a second move.
	there space-export hurt | space-import --new-id --name back
	same "$(space-exec --json -n back cat /file 2>told) $(reasons told)" 'two processes_lost'
}

@test "an interrupted export or import leaves nothing behind, and a failed export keeps the existing output file" {
	local signal reader
	take_inventory
	mkfifo pipe
	has_stage() { compgen -G "$SPACE_ROOT/tmp/*/disk" >/dev/null; }
	for signal in INT TERM HUP KILL; do
		exec {reader}<>pipe
		env --default-signal space-export s >pipe 3>&- &
		eventually has_stage
		kill -s $signal $!
		nothing_left
		exec {reader}>&-
	done
	exec {reader}<>pipe
	space-import --new-id --name other <pipe 3>&- &
	head -c -100 "$WHOLE" >pipe
	kill $!
	nothing_left

	mkdir to && mount -t tmpfs -o size=64K small to && echo old >to/stream
	refuses 1 'No space left' space-export -o to/stream s
	same "$(ls -A to) $(<to/stream)" 'stream old'
	umount to
	refuses 3 'no/such: parent directory no: No such file' space-export -o no/such s
	nothing_left
}

@test "an import whose guest does not start in the destination store replaces nothing, and reports the failure" {
	local before
	forge 'at = max(i for i, piece in enumerate(pieces) if piece[1] is images["vmstate"]); pieces[at + 1][1] = run(0, b"junk")' >broken
	run -4 --separate-stderr there space-import --json <broken
	same "$(reasons <(echo "$stderr")) $(there space-ls -q)" 'restore_failed '
	there space-import --json --cold <broken 2>told
	same "$(reasons told) $(there field s state)" 'restore_failed suspended'

	space-export --template seed --no-bases >template
	there space-import --name theirs <template
	before=$(there space-template ls -o reference,digest; there space-template show theirs)
	forge 'about["defaults"]["cpus"] = 2; pieces[3:] = []' template >broken
	there refuses 1 'theirs:latest is unchanged' space-import --name theirs <broken
	same "$(there space-template ls -o reference,digest; there space-template show theirs)" "$before"
}

# unpack_parcel STREAM: makes a fleet node import the sandbox `s` from a bucket that holds the export STREAM. A
# local directory stands in for the bucket. The messages of space-import are reworded, to show that the fleet does
# not depend on their text. If CUT_SHORT is set, the node fails just after the import.
# shellcheck disable=SC2034,SC2317 # share/fleet/parcels.bash uses these
unpack_parcel() (
	local id
	id=$(jq -r .id row) ROOT=$SPACE_ROOT FLEET=$PWD/fleet NODE=node parcel=bucket
	reply=$(jq '{metadata: {annotations: {"space/rows": ([. + {thin: false, wake: false}] | tojson)}}}' row)
	shopt -s nullglob
	# shellcheck source=/dev/null
	source "$BUILD/share/space/fleet/parcels.bash"
	bucket() { if [[ $1 == cat ]]; then cat "$2"; else rm -r "$2"; fi; }
	lease_change() { [[ -z ${CUT_SHORT-} ]]; }
	say() { echo "$@"; }
	fail() { say "$@" && false; }
	space-import() { { command space-import "$@" 2>&1 >&4 | sed 's/memory \|disk /other words /g' >&2; } 4>&1; }
	mkdir -p bucket "$ROOT/api" && cp "$1" "bucket/$id.zst" && : >bucket/ledger
	unpack "${id: -12}"
)

@test "a fleet node deletes an export from the bucket only if the memory was imported, however the messages are worded" {
	space-inspect s >row
	forge "for each in snapshots: $ANOTHER_CPU" >foreign
	there unpack_parcel foreign
	[[ -d bucket ]]
	same "$(there field s state) $(there field s lost)" 'stopped true'
	there remove_all
	CUT_SHORT=yes run -1 there unpack_parcel foreign
	there unpack_parcel foreign
	[[ -d bucket ]]
	there remove_all
	there unpack_parcel "$WHOLE"
	[[ ! -d bucket ]]
	goes_on s
}

@test "space-cp stops copying out of a sandbox at the sandbox's memory plus disk size, unless --max-size allows more" {
	space-fork --name sparse s
	space-exec -n sparse truncate -s 1024M /endless
	refuses 1 'exceeds the size limit of 448M.*--max-size to allow more' sh -c 'space-cp sparse:/endless /dev/null'
}

@test "an import stops when the store's free disk space is below min_free" {
	there take_inventory
	cp "$BATS_FILE_TMPDIR"/there/etc/space.conf{,.usual}
	echo 'min_free = 100T' >>"$BATS_FILE_TMPDIR/there/etc/space.conf"
	run turned_down 75 'store is full' "$WHOLE"
	mv "$BATS_FILE_TMPDIR"/there/etc/space.conf{.usual,}
	same "$status $output" '0 '
}

# bats test_tags=slow
@test "space-export and space-import use little memory, however much data the sandbox holds" {
	space-create --name large --disk 1G
	space-exec -n large sh -c 'yes 0123456789 | head -c 16M >/part; for i in 1 2 3 4 5 6 7 8; do cp /part /part$i; done'
	space-stop large
	set -o pipefail
	(cap_memory -d 49152 && space-export large | there space-import)
	cmp "$SPACE_ROOT/sandboxes/$(field large id)/disk" "$BATS_FILE_TMPDIR/there/store/sandboxes/$(field large id)/disk"
}

@test "an import does not replace a sandbox that has the same ID or name, and obeys the destination's policy ceiling" {
	like "$(forge 'record["expires_at"] = "2020-01-01T00:00:00.000Z"' | there space-import 2>&1)" 'TTL has expired'
	there refuses 4 'ID is taken.*--new-id' space-import <"$WHOLE"
	there refuses 4 'name is taken.*--name' space-import --new-id <"$WHOLE"
	echo '{"egress": {"default_action": "deny", "allow": [{"domain": "other.test"}]}}' >ceiling
	there space-scope set /acme --policy ceiling
	run -0 there space-import --new-id --scope /acme <"$WHOLE"
	there space-scope rm /acme
	like "$output" 'reduced to fit the policy ceilings of scope /acme'
	[[ $(there space-net show /acme/s) != *api.test* ]]
	goes_on /acme/s
}

@test "space-export refuses what it cannot export in full, and a reader that exits early leaves nothing behind" {
	space-create --name busy
	refuses 4 'the sandbox is running; suspend or stop it' space-export busy
	space-rm busy
	take_inventory
	refuses 3 'no such sandbox' space-export absent
	refuses 3 'no such template' space-export --template absent
	refuses 2 'expected SANDBOX or --template' space-export --template seed s
	refuses 2 'for a sandbox' space-export --thin --template seed
	SPACE_SCOPE=/acme refuses 5 '' space-export s
	SPACE_SCOPE=/acme refuses 5 '' space-import <"$WHOLE"
	refuses 1 'No space left' sh -c 'space-export s >/dev/full'
	run -1 bash -c 'set -o pipefail; space-export s | head -c 100 >/dev/null'
	inventory_unchanged
}

@test "the example pipeline in space-tour(7) moves a sandbox to another store" {
	# shellcheck disable=SC2317 # the example calls it
	ssh() { there "${@:2}"; }
	id=s eval "$(manual_block space-tour.7 'Another host')"
	goes_on s
}
