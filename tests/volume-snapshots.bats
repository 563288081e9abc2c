#!/usr/bin/env bats
# Tests of what suspend, checkpoint, rollback, fork, commit and export do with a volume in each mode.
# shellcheck disable=SC2016,SC2154

load common
load volumes

# The sandbox has the volumes rw, ro and cow, each mounted under its own name.
setup() {
	local mode options=()
	cd "$BATS_TEST_TMPDIR" || return
	for mode in rw ro cow; do
		volume_with "$mode" base
		options+=(-v "$mode:/$mode:$mode")
	done
	space-create --name s "${options[@]}" >/dev/null
}

teardown() { remove_all && remove_volumes; }

write() { guest "$1" "echo $2 >/rw/file; echo $2 >/cow/file"; }
modes() { field "$1" 'volumes | sort_by(.volume) | reverse | map(.mode) | join(" ")'; }

# files SANDBOX: prints the three files, after checking that the guest's page cache agrees with its drives.
files() {
	local cached
	cached=$(guest "$1" 'cat /{rw,ro,cow}/file')
	same "$(uncached "$1" /{rw,ro,cow}/file)" "$cached" && xargs <<<"$cached"
}

# bats test_tags=kvm
@test "suspend and stop keep each volume as the guest knew it, whatever happens to the volumes meanwhile" {
	write s one
	space-suspend s
	space-fs volume:ro write /file <<<newer
	space-fs volume:cow write /file <<<newer
	same "$(files s)" 'one base one'
	write s two
	space-stop s
	same "$(files s) $(modes s)" 'two base two rw ro cow'
	space-suspend s
	space-rm s
	same "$(space-fs volume:rw read /file) $(file_in cow /file)" 'two newer'
}

# bats test_tags=kvm
@test "a fork of a writer gets a private copy, which save can keep" {
	write s parent
	run --separate-stderr -0 space-fork --name child s
	like "$stderr" 'the fork has a private copy of volume rw'
	same "$(files child) $(modes child) $(modes s)" 'parent base parent cow ro cow rw ro cow'
	write child child
	same "$(files s)" 'parent base parent'
	space-rm s
	same "$(file_in rw /file)" parent
	refuses 4 'has changed since' space-volume save child rw
	space-volume save --force child rw
	same "$(space-fs volume:rw read /file)" child
}

@test "a rollback takes back the sandbox's own writes, and its later attachments" {
	volume_with later base
	write s before
	space-checkpoint s one
	write s after
	space-set s -v later:/later
	guest s 'echo kept >/later/file'
	space-rollback s@one
	same "$(files s) $(modes s)" 'before base before rw ro cow'
	run -1 guest s 'mountpoint -q /later || exit 1'
	same "$(space-fs volume:later read /file) $(space-volume ls -o name,attached | grep later | xargs)" 'kept later 0'
	write s after
	space-rollback --cold s@one
	same "$(files s)" 'before base before'
	space-rm s
	same "$(file_in rw /file)" before
}

@test "a rollback is refused if others have written to the volume since, unless the sandbox takes a copy" {
	write s mine
	space-checkpoint s one
	space-fs volume:rw write /other <<<outside
	refuses 4 'volume rw has been written to from outside since the checkpoint' space-rollback s@one
	space-checkpoint s two
	space-rollback s@two
	space-set s --remove-volume rw
	space-run -n -v rw:/v -- sh -c 'echo theirs >/v/file'
	space-set s -v rw:/rw
	refuses 4 'volume rw has been detached since the checkpoint' space-rollback s@two
	same "$(field s state) $(files s)" 'running theirs base mine'
	run --separate-stderr -0 space-rollback --copy-volumes s@one
	like "$stderr" 'private copy of volume rw'
	same "$(files s) $(modes s)" 'mine base mine cow ro cow'
	same "$(space-fs volume:rw read /file /other | xargs)" 'theirs outside'
}

@test "a rollback to the state from before a wake does not discard what the host has written since" {
	space-suspend s
	space-fs volume:rw write /other <<<outside
	kill -KILL "$(field s vmm_pid)"
	eventually in_state s stopped
	refuses 4 'written to from outside' space-rollback s@auto-before-crash
}

@test "a copy that a rollback has brought back cannot replace the changes of others, even after a later save" {
	space-checkpoint s old
	space-fs volume:cow write /other <<<theirs
	space-set s --remove-volume cow -v cow:/cow:cow
	space-volume save s cow
	space-rollback s@old
	refuses 4 'has changed since' space-volume save s cow
}

@test "a checkpoint still has a volume that has been removed since" {
	write s old
	space-checkpoint s one
	space-set s --remove-volume rw --remove-volume ro --remove-volume cow
	remove_volumes
	space-fork --name child s@one 2>/dev/null
	same "$(files child)" 'old base old'
}

@test "a commit leaves the volumes out, and a live commit is refused" {
	write s secret
	refuses 4 'volume' space-template commit --live s with-memory
	space-template commit s plain
	same "$(space-run -n plain -- find /rw /ro /cow -mindepth 1)" ''
	space-template rm plain
}

@test "an export has a copy of each volume, and the imported sandbox writes to none" {
	write s checkpointed
	space-checkpoint s one
	write s exported
	space-suspend s
	space-export s >stream
	remove_all
	remove_volumes
	space-import --scope /moved <stream 2>/dev/null
	SPACE_SCOPE=/moved space-volume save s cow
	same "$(space-volume ls -q)" /moved/cow
	remove_all
	run --separate-stderr -0 space-import <stream
	like "$stderr" 'private copy of volume rw'
	same "$(files s) $(modes s)" 'exported base exported cow ro cow'
	space-volume save s rw
	same "$(space-fs volume:rw read /file)" exported
	space-rollback s@one
	same "$(files s) $(modes s)" 'checkpointed base checkpointed cow ro cow'
}

@test "a template's start command finds the volumes mounted" {
	space-template commit s starting
	space-template set starting --start 'cp /data/file /run/seen; exec sleep 600' --ready 'test -e /run/seen'
	same "$(space-run -n -v ro:/data:ro starting -- cat /run/seen)" base
	space-template rm starting
}
