#!/usr/bin/env bats
# space-doctor fails when stored data cannot be used, and so does what would use it.
# shellcheck disable=SC2016,SC2154

load common

setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	space-init --size 2G
	space-create --name s --memory 192M --disk 256M --allow a.test
	space-suspend s
	space-checkpoint s one
	space-template commit --live s live
	space-secret set KEY --host a.test <<<a-value-of-no-worth
	space-token create ci
	space-scope set /acme --max-sandboxes 1
	SANDBOX=$(realpath "$SPACE_ROOT/names/s") LIVE=$(realpath "$SPACE_ROOT/templates/live/latest")
	btrfs property set "$LIVE" ro false
	export SANDBOX LIVE
}
teardown_file() { space-destroy "$SPACE_ROOT"; }

# Prints them, and returns the doctor's status.
failures() {
	space-doctor --json | jq -r 'select(.level == "failure") | "\(.check): \(.finding)"'
	return "${PIPESTATUS[0]}"
}

# fails_if REGEX FILE COMMAND...: the doctor fails so once the command has replaced the file.
fails_if() {
	local found status=0
	mv "$2" "$2.kept"
	"${@:3}" "$2"
	found=$(failures) || status=$?
	rm -rf "$2" && mv "$2.kept" "$2"
	same "$status" 1 && like "$found" "$1"
}

missing() { :; }
garbled() { echo '{' >"$1"; }
another_key() { printf '%064d\n' 1 >"$1"; }

@test "a vault key that is missing, wrong, damaged or unreadable is a failure while there are secrets" {
	local key=$SPACE_ETC/vault.key
	space-doctor
	fails_if '^vault: no secret can be used.*vault.key: No such file' "$key" missing
	fails_if '^vault: .*KEY: it was sealed under another key' "$key" another_key
	fails_if '^vault: .*vault.key is damaged' "$key" garbled
	fails_if '^vault: .*Is a directory' "$key" mkdir
	fails_if '^vault: .*KEY: its file in the vault is damaged' "$SPACE_ROOT/secrets/KEY.json" garbled

	mv "$key" "$key.right" && another_key "$key"
	like "$(space-secret set OTHER --host a.test 2>&1 <<<another-value)" 'not the key of 1 secret'
	space-secret rm OTHER KEY
	rm "$key"
	space-doctor
}

@test "so is any other file that a sandbox, a checkpoint, a template or a tenant needs" {
	local authority
	authority=$SPACE_ROOT/assets/$(jq -r .authority "$SPACE_ROOT/machine.json")
	space-doctor
	fails_if '^sandboxes: sbx_.* is damaged: .*/disk: No such' "$SANDBOX/disk" missing
	fails_if '^sandboxes: sbx_.* is damaged: .*/memory is empty' "$SANDBOX/memory" touch
	fails_if '^sandboxes: sbx_.* is damaged' "$SANDBOX/sandbox.json" garbled
	fails_if '^sandboxes: sbx_.* is damaged' "$SANDBOX/policy.json" garbled
	fails_if '^sandboxes: the checkpoint sbx_.*@one .*/vmstate' "$SANDBOX/checkpoints/one/vmstate" missing
	fails_if '^template: template live:latest: .*/memory' "$LIVE/memory" missing
	fails_if '^template: template live:latest' "$SPACE_ROOT/templates/live/.defaults.json" garbled
	fails_if '^vmm: assets/authority-' "$authority/key.pem" garbled
	fails_if '^vmm: .*key.pem.*template: .*key.pem.*is damaged: .*key.pem.*@one' "$authority/key.pem" missing
	fails_if '^records: tokens/.* is damaged' "$SPACE_ROOT"/tokens/*.json garbled
	fails_if '^records: .*limits of /acme' "$SPACE_ROOT/scopes/limits+acme.json" garbled
}

@test "a live template whose memory is damaged or gone is refused, and never boots instead" {
	mv "$LIVE/vmstate" "$LIVE/vmstate.kept"
	refuses 1 "saved VM" space-create live
	mv "$LIVE/vmstate.kept" "$LIVE/vmstate"

	echo damage | dd of="$LIVE/memory" bs=1M seek=150 conv=notrunc status=none
	run -1 space-create --json live
	same "$(jq -r .reason <<<"$output")" memory_damaged
	same "$(space-ls -o name)" s
}

@test "a sandbox whose disk has failed is a failure, for as long as it has" {
	disk_has_failed() { [[ $(failures) == 'sandboxes: sbx_'*'its disk has failed'* ]]; }
	space-exec -n s sh -c 'echo test >/sys/fs/ext4/vda/trigger_fs_error'
	eventually disk_has_failed
	space-rm -f s
	space-doctor
}
