#!/usr/bin/env bats
# A malicious guest agent must not be able to crash, hang or deceive any tool. These tests are a quick sample
# of those in slow/malicious-agent.bats.

load common
load malicious-agent

setup_file() { fake_agent_store "$BATS_FILE_TMPDIR" && new_guest; }
teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() { cd "$BATS_TEST_TMPDIR" || return; }

@test "an endless stream of frames of an unknown type makes every tool fail with a one-line error" {
	lie "$TOOLS" 'accepted{} ever( 200:x*1000 )'
	all_fail 'sent an invalid message|invalid (entry|data) in the file transfer' "${READERS[@]}"
}

@test "text from the guest agent cannot send control sequences to a terminal, or make JSON output invalid" {
	lie "$TOOLS" "refused{ status=0 message:$NASTY*500 }"
	all_fail 'title' '125 space-exec -n s true' '1 space-ps --json s'
	lie list "accepted{} command{ user:$NASTY arg:$NASTY time=$HUGE } done{}"
	exits_with 0 '' space-ps s
	printable out
	exits_with 0 '' space-ps --json s
}

@test "a copy from the guest writes nothing outside its destination, and no more than its size limit" {
	copies 0 '' 'entry{ name:a mode=0106755 time=1 } data:hello leave{}'
	same "$(<to/a)" hello
	copies 1 'invalid entry in the file transfer' "entry{ name:../outside/file $FILE } leave{}"
	copies 4 'Not a directory' "entry{ name:a $LINK target:../outside } leave{} entry{ name:a $DIR } entry{ name:file $FILE }"
	copies 1 'exceeds the size limit of 4M' "entry{ name:a $FILE } ever( data:x*65536 )"
}

@test "a guest agent that does not report a change as synced to disk, as in release 0.1.0, is asked to sync" {
	space-fs s write /lie <<<$'service accepted{} done{}\nsync refused{ message:asked-to-sync }'
	all_fail "sync the sandbox's disk: asked-to-sync" '1 space-cp request s:/file' '1 space-fs s write /file' \
		'1 space-fs s mkdir /a' '1 space-fs s mv /a /b' '1 space-fs s rm /a'
	lie service 'accepted{} done{}'
	exits_with 0 '' space-fs s rm /a
}

@test "a guest agent that goes silent in the middle of a frame blocks neither a timeout nor the sandbox's removal" {
	lie "$TOOLS" 'accepted{} raw:\x31\x00\x00\x10\x00half'
	exits_with 124 'timed out' space-fs --timeout 200ms s read /file
	exits_with 124 'timed out' space-wait --timeout 200ms s "$PROC"
	exits_with 0 '' space-rm s
}
