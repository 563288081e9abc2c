#!/usr/bin/env bats
# Tests of recovery from a crash. Each test runs a tool many times, and sends SIGKILL to the tool, the supervisor or
# the VMM at a later step each time. tools/killat.c defines a step. TEST_STRIDE is the number of steps from one kill
# to the next.
# shellcheck disable=SC2016

load common

STRIDE=${TEST_STRIDE:-$((41 * ${TEST_SIZE_DIVISOR:-1}))}
# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds $((200 + 2000 / STRIDE)))

setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	space-init --json --size 2G >"$SPACE_ETC/machine"
	space-create --name model --memory 192M >/dev/null
	space-exec -n model sh -c 'echo old >/file; sync; echo kept >/dev/shm/memory'
	space-exec -d model sleep 6000
	space-template commit --live model busy
	space-rm model
	space-run -n busy -- true
	mkdir "$BATS_FILE_TMPDIR/files" && echo old >"$BATS_FILE_TMPDIR/files/file"
	space-volume create blank --size 16M --from "$BATS_FILE_TMPDIR/files" >/dev/null
}
teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() { take_inventory; }
teardown() { remove_all; }

# is_sound SANDBOX: asserts that the sandbox's disk is intact, and that it still has its programs and its memory
# unless it is stopped.
is_sound() {
	local name=$1 state
	# The supervisor answers this request only after it has finished its earlier work.
	space-set "$name" -l seen=yes || return
	state=$(field "$name" state)
	if [[ $state != stopped ]]; then
		same "$state $(space-exec -n "$name" sh -c 'pidof sleep >/dev/null && cat /dev/shm/memory')" "$state kept" || return
	elif [[ $VICTIM == tool || $VICTIM == space-gateway ]] && [[ $COMMAND != space-stop && $COMMAND != space-rollback ]]; then
		same "$state" 'anything else: nothing that it needs was killed' || return
	fi
	like "$(space-exec -n "$name" sh -c 'echo 3 >/proc/sys/vm/drop_caches; cat /file')" "^($FILE)$"
}

all_or_none() { [[ $COMMAND == space-rm || $(space-ls -q | wc -l) =~ ^[13]$ ]]; }

survives() {
	local id checkpoint
	eventually all_or_none
	[[ $COMMAND != space-rm ]] || space-rm -f s
	for checkpoint in $(space-checkpoint --list -q s 2>/dev/null | grep new); do space-fork "$checkpoint" >/dev/null; done
	for id in $(space-ls -q); do is_sound "$id"; done
	space-gc
	same "$(find "$SPACE_ROOT"/{tmp,sandboxes} -name '.new-*' -o -name next -o -name trial -o -name 'work_*')" ''
	remove_all
	${AFTERWARDS-}
	nothing_left
}

# at_each_step PREPARATION COMMAND...: for each process in VICTIMS and each step, creates the sandbox `s`, evaluates
# PREPARATION, and runs COMMAND with that process killed at that step. Then asserts that the sandboxes are intact
# and that nothing has leaked. AFTERWARDS is an optional command to run once the sandboxes are removed.
at_each_step() {
	local preparation=$1 step hit pid follow kills=0
	shift
	COMMAND=$1
	for VICTIM in ${VICTIMS:-tool space-supervise vmm}; do
		for ((step = STRIDE < 5 ? 1 : 5; ; step += STRIDE)); do
			space-create --name s busy >/dev/null
			[[ $VICTIM != space-gateway ]] || space-exec -n s nslookup a.test >/dev/null || true
			eval "$preparation"
			pid=$(field s supervisor_pid)
			[[ $pid == null ]] && follow=() || follow=(-p "$pid")
			hit=$(killat "${follow[@]}" "$step" "$VICTIM" "$@")
			echo "$VICTIM, step $step, system call ${hit:-none}"
			survives
			[[ -n $hit ]] || break
			kills=$((kills + 1))
		done
	done
	echo "# $1: $kills kills" >&3
	((kills > 0))
}

FILE=old
CHANGE='space-checkpoint s one >/dev/null; space-exec -n s sh -c "echo new >/file; sync"'

@test "a sandbox survives a SIGKILL at any step of space-suspend" { VICTIMS='tool space-supervise vmm space-gateway' at_each_step : space-suspend s; }
@test "a sandbox survives a SIGKILL at any step of space-wake" { at_each_step 'space-suspend s' space-wake s; }
@test "a sandbox survives a SIGKILL at any step of space-pause" { at_each_step : space-pause s; }
@test "a sandbox survives a SIGKILL at any step of space-stop" { at_each_step : space-stop s; }
@test "a sandbox survives a SIGKILL at any step of space-set" { at_each_step : space-set s --idle 1h -l a=b; }
@test "a running sandbox survives a SIGKILL at any step of space-checkpoint" { at_each_step : space-checkpoint s new; }
@test "a suspended sandbox survives a SIGKILL at any step of space-checkpoint" { VICTIMS=tool at_each_step 'space-suspend s' space-checkpoint s new; }
@test "a sandbox survives a SIGKILL at any step of space-fork, which creates all of its children or none" { at_each_step : space-fork -c 2 s; }
@test "a running sandbox survives a SIGKILL at any step of space-rollback" { FILE='old|new' at_each_step "$CHANGE" space-rollback s@one; }
@test "a suspended sandbox survives a SIGKILL at any step of space-rollback" { FILE='old|new' VICTIMS=tool at_each_step "$CHANGE; space-suspend s" space-rollback s@one; }

# with_volume MODE COMMAND...: like at_each_step, for a sandbox that has synced a new /v/file on the volume `data`.
# The volume must have one of the texts in VOLUME afterwards, and be free once the sandbox is gone.
with_volume() {
	AFTERWARDS=volume_is_sound at_each_step "space-volume clone blank data >/dev/null; space-set s -v data:/v:$1
		space-exec -n s sh -c 'echo new >/v/file; sync'" "${@:2}"
}

volume_is_sound() {
	like "$(space-run -n --memory 192M -v data:/v -- cat /v/file)" "^($VOLUME)$"
	space-volume rm data
}

@test "a volume keeps its writer's changes after a SIGKILL at any step of detaching it" { VOLUME=new with_volume rw space-set s --remove-volume data; }
@test "a volume keeps its writer's changes after a SIGKILL at any step of space-rm" { VOLUME=new VICTIMS='tool space-supervise' with_volume rw space-rm s; }
@test "a volume is old or new after a SIGKILL at any step of space-volume save" { VOLUME='old|new' VICTIMS=tool with_volume cow space-volume save s data; }
@test "a sandbox and a volume survive a SIGKILL at any step of attaching it" {
	VOLUME=old AFTERWARDS=volume_is_sound at_each_step 'space-volume clone blank data >/dev/null' space-set s -v data:/v
}
@test "a sandbox survives a SIGKILL at any step of growing its disk" { at_each_step : space-set s --disk 10G; }
