#!/usr/bin/env bats
# Tests that everything a tool has acknowledged is synced to disk. The store is on a filesystem from
# tests/host/disk, which can simulate a power cut. Each test cuts the power right after the reply that it
# checks, because any later sync could hide a missing sync.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load common
load api/api
load mock-internet/internet

disk() { "$BATS_TEST_DIRNAME/host/disk" "$1" "$DISK" "${@:2}"; }

setup_file() {
	export DISK=$BATS_FILE_TMPDIR/disk
	own_store "$BATS_FILE_TMPDIR" 'min_free = 256M' 'max_memory = 1T'
	export SPACE_ROOT=$DISK/store
	# The mock internet starts first, so that its mount namespace does not keep the disk mounted.
	internet_start
	disk make 8G
	space-init --json --size 2G >"$SPACE_ETC/machine"
	space-template set seed --memory 192M --disk 256M
	space-run -n -- true
}

teardown_file() {
	space-destroy "$SPACE_ROOT"
	disk remove
	internet_stop
}

# Turns off the store's periodic commits and direct I/O, so that only a flush makes a write reach the disk.
hold_writes_back() {
	mount -o remount,commit=300 "$SPACE_ROOT"
	losetup --direct-io=off "$(findmnt -no SOURCE "$SPACE_ROOT")"
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	hold_writes_back
}

teardown() { remove_all; }

# Prints the PIDs of the processes that have a file open on the test disk or in the store.
users_of_disk() { find /proc/[0-9]*/fd -maxdepth 1 -lname "$DISK/*" 2>/dev/null | cut -d / -f 3 | sort -u; }
release_store() {
	users_of_disk | xargs -r kill -KILL 2>/dev/null
	umount "$SPACE_ROOT" 2>/dev/null
}

power_cut() {
	disk cut
	eventually release_store
	disk restart
	space-ls >/dev/null
	hold_writes_back
}

# new_sandbox NAME [OPTION...]: creates a sandbox that has the file /w/old, and whose guest writes cached data
# to its disk only on an explicit sync.
new_sandbox() {
	space-create --name "$@" >/dev/null
	space-exec -n "$1" sh -c 'mount -o remount,commit=600,noauto_da_alloc /; echo 0 >/proc/sys/vm/dirty_writeback_centisecs
		mkdir /w; echo old >/w/old; sync'
}

# files_of SANDBOX: prints each path below /w, and the contents of each file. It reads a copy of the sandbox's
# disk, which is quicker than booting the sandbox.
files_of() {
	local copy=$SPACE_ROOT/tmp/copy
	rm -rf found && mkdir found
	cp "$SPACE_ROOT/sandboxes/$(field "$1" id)/disk" "$copy"
	e2fsck -p -E journal_only "$copy" >&2
	debugfs -R 'rdump /w found' "$copy" >&2
	rm "$copy"
	(cd found/w && find . -mindepth 1 -printf '%P\n' | sort | while read -r path; do
		echo "$path$([[ ! -f $path ]] || echo "=$(xargs <"$path")")"
	done | xargs)
}

audited() { space-audit --sandbox "$1" -o action | tail -n 1; }

@test "the simulated power cut loses unsynced writes in a guest, in the store and on the host" {
	new_sandbox s
	space-exec -n s sh -c 'echo lost >/w/new'
	echo lost | tee "$SPACE_ROOT/unsynced" >"$DISK/unsynced"
	power_cut
	same "$(files_of s)" old=old
	[[ ! -s $SPACE_ROOT/unsynced && ! -s $DISK/unsynced ]]
}

@test "each change to a volume survives a power cut, and so does what its writer has synced" {
	local name step
	for name in removed detached saved copied held; do space-volume create $name --size 16M; done
	new_sandbox gone -v removed:/v
	new_sandbox s -v detached:/d -v saved:/s:cow
	space-exec -n gone sh -c 'echo text >/v/file'
	space-exec -n s sh -c 'echo text | tee /d/file >/s/file'
	space-rm gone
	space-volume save s saved
	space-set s --remove-volume detached
	power_cut
	for step in 'space-fs volume:copied write /file' 'space-volume clone copied cloned' 'space-volume resize cloned 32M'; do
		$step <<<text
		power_cut
	done
	space-create --name writer -v held:/v
	space-exec -n writer sh -c 'echo text >/v/file; sync'
	power_cut
	refuses 4 'only one writer' space-create -v held:/v
	remove_all
	for name in removed detached saved copied cloned held; do same "$name $(space-fs "volume:$name" read /file)" "$name text"; done
	same "$(space-volume show cloned | jq .size_bytes)" $((32 << 20))
	space-volume rm removed detached saved copied cloned held
	power_cut
	same "$(space-volume ls -q)" ''
}

@test "each change that space-fs or space-cp makes to a guest's files survives a power cut" {
	local name
	mkdir -p tree/sub
	echo new | tee file >tree/sub/file
	new_sandbox written
	for name in replaced appended copied tree archive made moved removed; do space-fork --name $name written; done
	space-fs written write -p /w/a/new <file
	space-fs replaced write /w/old <file
	space-fs appended write --append /w/old <file
	space-cp file copied:/w
	space-cp tree tree:/w
	tar -c file | space-cp - archive:/w
	space-fs made mkdir -p /w/a/b
	space-fs moved mv /w/old /w/new
	space-fs removed rm /w/old
	power_cut
	same "$(files_of written)" 'a a/new=new old=old'
	same "$(files_of replaced)" old=new
	same "$(files_of appended)" 'old=old new'
	same "$(files_of copied)" 'file=new old=old'
	same "$(files_of tree)" 'old=old tree tree/sub tree/sub/file=new'
	same "$(files_of archive)" 'file=new old=old'
	same "$(files_of made)" 'a a/b old=old'
	same "$(files_of moved)" new=old
	same "$(files_of removed)" ''
}

@test "the files that space-cp, space-export and space-import write on the host survive a power cut" {
	new_sandbox s
	space-cp s:/w/old "$DISK/file"
	power_cut
	same "$(<"$DISK/file")" old
	new_sandbox t
	space-cp t:/w "$DISK/tree"
	power_cut
	same "$(<"$DISK/tree/old")" old
	new_sandbox u
	space-cp u:/w - >"$DISK/archive"
	power_cut
	same "$(tar -xOf "$DISK/archive" w/old)" old
	space-export --thin s >"$DISK/redirected"
	power_cut
	space-export --thin --output "$DISK/named" s
	power_cut
	space-import --new-id --name redirected <"$DISK/redirected"
	space-import --new-id --name named <"$DISK/named"
	power_cut
	same "$(files_of redirected) $(files_of named)" 'old=old old=old'
}

@test "a checkpoint taken right after a write still has that write when it is booted after a power cut" {
	new_sandbox s
	space-exec -n s sh -c 'echo new >/w/old'
	space-checkpoint s one
	power_cut
	space-rollback --no-wake s@one
	space-wake --cold s
	same "$(space-exec -n s cat /w/old)" new
}

@test "a create, a command, a removal and their audit records survive a power cut" {
	space-create --name s --allow a.test
	power_cut
	same "$(audited s) $(field s lost)" 'sandbox.create true'
	like "$(space-net show s)" 'a\.test'
	space-checkpoint s one
	space-checkpoint --delete s@one
	power_cut
	same "$(space-checkpoint --list s)" ''
	space-rm s
	power_cut
	same "$(audited s) $(space-ls -q)" 'sandbox.remove '
	# A new scope is used so that the directories of its audit log must be created and synced too.
	space-create --name t --scope /acme/web
	space-exec -n t true
	power_cut
	same "$(audited t)" sandbox.exec
}

pool_is_full() { [[ $(space-pool --list -o ready) == 1 ]]; }

@test "a sandbox created from the pool survives a power cut" {
	space-pool seed 1
	eventually pool_is_full
	space-create --name pooled
	power_cut
	space-pool seed 0
	same "$(audited pooled)" sandbox.create
	same "$(space-exec -n pooled echo boots)" boots
}

# with_curl NAME: creates a sandbox that has the secret KEY, and copies the host's curl into it. The TLS
# client of busybox is too old for the gateway.
with_curl() {
	space-create --name "$1" --secret KEY --allow echo.test
	{ echo /usr/bin/curl && ldd /usr/bin/curl | grep -o '/[^ ]*'; } | cut -c 2- | tar -ch -C / -T - | space-cp - "$1":/
}

@test "after a power cut, each use of a secret is still in the audit log and counts against the secret's rate limit" {
	echo value-of-the-key | space-secret set KEY --host echo.test --rate 8/1h
	with_curl s
	space-exec -n s curl -fksS --parallel --parallel-immediate 'https://echo.test/[1-8]' >/dev/null
	power_cut
	same "$(internet_log echo | grep -c value-of-the-key)" 8
	same "$(space-audit --secret KEY -o outcome,path | sed -n 's,^sent\t/,,p' | sort -n | xargs)" "$(seq 8 | xargs)"
	with_curl t
	same "$(space-exec -n t curl -ksS -o /dev/null -w '%{http_code}' https://echo.test/)" 429
}

restart_server() { power_cut && api_start; }

@test "an API upload and the API's idempotency keys survive a power cut" {
	local first append='{"path": "/w/old", "data_base64": "bmV3Cg==", "append": true}'
	TOKEN=$(space-token create admin)
	api_start
	KEY=create api 202 POST /sandboxes '{"template": "seed"}'
	first=$(value '[.operation_id, .sandbox_id]')
	restart_server
	KEY=create api 202 POST /sandboxes '{"template": "seed"}'
	same "$(value '[.operation_id, .sandbox_id]')" "$first"
	KEY=create api 409 POST /sandboxes '{"template": "seed", "name": "other"}'

	new_sandbox s
	KEY=append api 200 POST "/sandboxes/$(field s id)/files:write" "$append"
	restart_server
	same "$(files_of s)" 'old=old new'
	KEY=append api 200 POST "/sandboxes/$(field s id)/files:write" "$append"
	same "$(files_of s)" 'old=old new'
	api_stop
}
