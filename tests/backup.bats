#!/usr/bin/env bats
# Backs up a busy store, destroys it, and restores it. The tests run in order.
# shellcheck disable=SC2016,SC2154

load common
load api/api

ask() { space-exec -n "$1" sh -c 'echo >/dev/shm/ask; cat /dev/shm/answer'; }
used_mib() { btrfs filesystem sync "$SPACE_ROOT" && df -BM --output=used "$SPACE_ROOT" | tr -dc 0-9; }
contents() {
	space-ls -o id,name,scope,template && space-template ls -o reference,digest && space-volume ls -o id,name
	space-checkpoint --list /acme/s -q && space-scope ls -o scope,max_sandboxes && space-token ls && space-secret ls
	space-net show /acme/s
}

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	own_store "$PWD/old"
	space-init --json --size 2G >"$SPACE_ETC/machine"
	space-template set seed --memory 192M --disk 256M
	space-scope set /acme --max-sandboxes 9
	space-token create --scope /acme ci >token
	echo hunter2-not-in-the-clear | space-secret set KEY --scope /acme --host api.test
	space-volume create --scope /acme --size 64M data >/dev/null
	space-create --scope /acme --name s --secret KEY --allow api.test -v data:/data >/dev/null
	space-exec -n /acme/s sh -c 'echo one >/file; head -c 20000000 /dev/urandom >/random; sha256sum /random >/sum; cd /dev/shm; mkfifo ask answer'
	space-exec -d /acme/s sh -c 'cd /dev/shm; n=41; while read -r _ <ask; do echo $((n += 1)) >answer; done' >/dev/null
	space-checkpoint /acme/s one >/dev/null
	space-fork --name child /acme/s >/dev/null 2>&1
	space-template commit /acme/child mine 2>/dev/null
	space-suspend /acme/child
	space-exec -d /acme/s sh -c 'while sleep 0.1; do date >/data/busy; done' >/dev/null
	space-backup >full 2>said
	space-exec -n /acme/s sh -c 'echo two >/file; echo kept >/data/file; head -c 10000000 /dev/urandom >/more; sha256sum /more >>/sum'
	ask /acme/s >/dev/null
	space-backup --since last >incremental 2>/dev/null
	contents >expected-contents
	used_mib >used
	space-destroy "$SPACE_ROOT"
	own_store "$PWD/new"
	space-init --json --size 2G >"$SPACE_ETC/machine"
}

teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() { cd "$BATS_FILE_TMPDIR" || return; }

@test "a backup has no secret in the clear and says so of the vault key, and an incremental one is small" {
	local id
	id=$(space-backup --verify <full | cut -f 1)
	like "$(<said)" "^space-backup: wrote the backup $id; it does not have vault.key"
	same "$(space-backup --verify --json full incremental | jq -r .since | xargs)" "null $id"
	same "$(zstd -dc full | grep -caF -e hunter2-not -e "$(<old/etc/vault.key)" -e "$(<token)")" 0
	(($(stat -c %s incremental) < 35000000 && $(stat -c %s incremental) > 10000000))
	refuses 2 'use space-backup --restore' space-import <full
}

@test "a backup that is cut, damaged or out of order is refused, and changes nothing" {
	local before mode
	before=$(find "$SPACE_ROOT" | sort)
	cp incremental damaged
	printf changed | dd of=damaged bs=1 seek=5000000 conv=notrunc status=none
	for mode in --verify --restore; do
		refuses 2 truncated space-backup "$mode" < <(head -c 3000000 full)
	done
	refuses 2 damaged space-backup --verify damaged
	refuses 2 'damaged: the stream is damaged' space-backup --restore full damaged
	refuses 2 'must come straight after' space-backup --restore incremental
	refuses 3 'make a full backup' space-backup --since last
	SPACE_SCOPE=/acme refuses 5 '' space-backup
	same "$(find "$SPACE_ROOT" | sort)" "$before"
}

@test "a restore brings back every file, program, checkpoint, volume, secret and token, also after an interruption" {
	run -137 strace -o /dev/null -e inject=symlinkat:signal=KILL:when=2 -P "$SPACE_ROOT/names" space-backup --restore full incremental
	same "$(space-ls -q | wc -l)" 1
	run -0 space-backup --restore full incremental
	like "$output" '1 of 1 secrets are unusable until you restore'
	cp old/etc/vault.key "$SPACE_ETC"
	same "$(contents)" "$(<expected-contents)"
	same "$(space-ls -o state | xargs) $(space-audit -o action | grep -cx 'secret.set\|store.restore')" 'suspended suspended 2'
	space-gc >/dev/null
	(($(used_mib) < $(<used) * 3 / 2))
	same "$(ask /acme/s) $(ask /acme/child)" '43 42'
	same "$(space-exec -n /acme/s sh -c 'sha256sum -c /sum >/dev/null && cat /file /data/file' | xargs)" 'two kept'
	same "$(space-run mine -- cat /file)" one
	space-rm /acme/child
	space-set /acme/s --remove-volume data
	same "$(space-fs volume:/acme/data read /file)" kept
	space-fork --name old /acme/s@one >/dev/null 2>&1
	same "$(space-exec -n /acme/old cat /file)" one
	space-rm /acme/old
	api_start
	local -r answer=$(curl -sS -H "Authorization: Bearer $(<token)" "$API/v1/sandboxes")
	api_stop
	like "$answer" "$(field /acme/s id | tail -c 13)"
	refuses 4 'is in use' space-backup --restore full
}

@test "the backups and the rekey in space-operations(7) work, and a damaged sandbox is left out of a valid backup" {
	local broken section
	for section in Backups 'A lost or leaked key'; do
		manual_block space-operations.7 "$section" | sed "s/^# //; s|/backup/|$BATS_TEST_TMPDIR/|g" | bash -e
	done
	broken=$(space-create)
	space-stop --now "$broken"
	rm "$SPACE_ROOT/sandboxes/$broken/disk"
	run -1 bash -c 'space-backup >partial'
	like "$output" "$broken is left out.*lacks 1 of the sandboxes"
	space-backup --verify partial
	space-rm "$broken"
}

@test "one sandbox can be restored beside its original, from the manual's cron job with age and restic" {
	export RESTIC_REPOSITORY=$PWD/restic RESTIC_PASSWORD=test XDG_CACHE_HOME=$PWD/cache
	age-keygen 2>/dev/null | tee identity | age-keygen -y >"$SPACE_ETC/backup.recipients"
	restic init --quiet >/dev/null
	space-exec -n /acme/s sh -c 'echo saved >/file'
	manual_block space-backup.8 'Encrypted backups in restic' | sed "s|/etc/space|$SPACE_ETC|" >job
	env -i PATH="$PATH" SPACE_ROOT="$SPACE_ROOT" SPACE_ETC="$SPACE_ETC" XDG_CACHE_HOME="$XDG_CACHE_HOME" \
		RESTIC_REPOSITORY="$RESTIC_REPOSITORY" RESTIC_PASSWORD=test setsid -w bash -e job </dev/null
	space-exec -n /acme/s sh -c 'echo later >/file'
	manual_block space-backup.8 'Restoring from restic' | sed 's|--restore|& --sandbox /acme/s --name copy|' | bash -e
	same "$(space-exec -n /acme/copy cat /file) $(space-exec -n /acme/s cat /file)" 'saved later'
	refuses 4 'use --name' space-backup --restore --sandbox /acme/s full
	refuses 3 'in the backup: absent: no such sandbox' space-backup --restore --sandbox absent full
}
