#!/usr/bin/env bats
# Tests of pausing, suspending, stopping and waking sandboxes, and of idle stages, TTLs and capacity.
# shellcheck disable=SC2016,SC2030,SC2031

load common
load clock

setup() { take_inventory && cd "$BATS_TEST_TMPDIR" || return; }
teardown() { remove_all; }

cpu_ticks() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }
is_removed() { ! space-inspect "$1" &>/dev/null; }

# with_settings LINE...: adds these lines to space.conf in place of its max_* settings, for this test only.
with_settings() {
	{ grep -v '^max_' "$SPACE_ETC/space.conf" && printf '%s\n' "$@"; } >space.conf
	export SPACE_ETC=$PWD
}

@test "pause, suspend, stop and wake change each state as the table in space(7) says" {
	local state expected events=(pause suspend stop wake) outcomes at rows=0
	declare -A into=([running]=wake [paused]=pause [suspended]=suspend [stopped]=stop)
	space-create --name s
	space-checkpoint s start
	while read -r -a outcomes; do
		state=${outcomes[0]} rows=$((rows + 1))
		for at in 0 1 2 3; do
			space-rollback s@start
			"space-${into[$state]}" s
			run "space-${events[at]}" s
			[[ ${outcomes[at + 1]} == refused ]] && expected="4 $state" || expected="0 ${outcomes[at + 1]}"
			same "$state, ${events[at]}: $status $(field s state)" "$state, ${events[at]}: $expected"
		done
	done < <(sed -n 's/^\.It Cm \([a-z]*\) Ta /\1 /p' "$BATS_TEST_DIRNAME/../man/space.7" | sed 's/ Ta / /g')
	same "$rows" 4
	space-rm s
	nothing_left
}

@test "a paused guest uses no CPU, and resumes with the correct time when it is used" {
	local vmm ticks
	space-create --name s
	space-exec -n s bash -c 'echo ready; until test -e /stop; do :; done; echo finished' >out &
	eventually test -s out
	space-pause s
	vmm=$(field s vmm_pid)
	ticks=$(cpu_ticks "$vmm")
	sleep 2
	(($(cpu_ticks "$vmm") - ticks < 5))
	clock_is_right s
	guest s 'touch /stop'
	wait $!
	same "$(tail -n 1 out)" finished
}

@test "after a hundred pauses, idle and under load, commands work and the VMM does not spin" {
	local vmm ticks
	space-create --name s
	vmm=$(field s vmm_pid)
	for _ in $(seq "$(scaled 50)"); do
		space-pause s
		space-wake s
	done
	space-exec -n s yes >/dev/null &
	eventually guest s 'pgrep -x yes'
	for _ in $(seq "$(scaled 50)"); do
		space-pause s
		space-wake s
	done
	kill $!
	wait_for_status 143 $!
	rests() { ticks=$(cpu_ticks "$vmm") && sleep 1 && (($(cpu_ticks "$vmm") - ticks < 30)); }
	eventually rests
	same "$(space-exec -n s echo working)" working
}

# bats test_tags=kvm
@test "a suspended sandbox has no host process, and wakes on use with its programs, its hostname and the correct time" {
	local command stalled
	space-create --name s
	guest s 'hostname chosen'
	# Nothing reads this command's output, and that must not delay the suspend.
	mkfifo stalled && exec {stalled}<>stalled
	space-exec -n s yes >stalled 2>/dev/null {stalled}<&- &
	space-exec -n s bash -c 'word=remembered; echo ready; until test -e /go; do sleep 0.1; done; pkill -x yes; echo $word; exit 7' >out 2>err &
	eventually test -s out
	space-suspend s
	wait_for_status 125 $!
	command=$(grep -o 'proc_[-0-9a-f]*' err)
	exec {stalled}<&-
	eventually bash -c '! pgrep -l "^(space|vmm)" | grep -v space-serve'
	sleep 1.5
	clock_is_right s
	same "$(guest s 'touch /go; hostname')" chosen
	run -7 space-attach s "$command"
	same "$output" $'ready\nremembered'
}

@test "a stop lets programs finish and keeps all files, even if the sandbox is suspended; a --cold wake keeps written files" {
	local trapper='trap "echo finished >>/root/log; exit" TERM; echo begun >>/root/log; sleep 6000 & wait'
	space-create --name s
	space-exec -d s bash -c "$trapper"
	eventually guest s 'pgrep -x sleep'
	space-suspend s
	space-stop s
	same "$(field s state) $(field s reason)" 'stopped on request'
	run -0 guest s 'cat /root/log; pgrep -c sleep; echo unsynced >/root/late'
	same "$(xargs <<<"$output")" 'begun finished 0'
	space-exec -d s sleep 6000
	space-suspend s
	space-wake --cold s
	same "$(guest s 'pgrep -c sleep; cat /root/late' | xargs)" '0 unsynced'
}

@test "saved memory that cannot be restored is kept until space-wake --cold discards it" {
	space-create --name s
	guest s 'echo kept >/root/file'
	space-suspend s
	rm "$SPACE_ROOT/names/s/vmstate" && echo rubbish >"$SPACE_ROOT/names/s/vmstate"
	refuses 1 'vmstate does not match its checksum.*space-wake --cold' space-wake s
	rm "$SPACE_ROOT/names/s/checksums"
	refuses 1 'cannot restore the saved memory \(space-wake --cold' space-wake s
	in_state s suspended
	space-wake --cold s
	same "$(guest s 'cat /root/file')" kept
}

# bats test_tags=slow
@test "a suspended sandbox still wakes after 200 other sandboxes are created and removed, and nothing is leaked" {
	space-create --name s
	space-exec -d s sleep 6000
	space-suspend s
	seq "$(scaled 200)" | xargs -P 2 -I {} sh -c 'space-rm "$(space-create)"'
	guest s 'pgrep -x sleep'
	space-rm s
	nothing_left
}

@test "a sandbox counts as idle only while it has no command and no connection" {
	local action command
	space-create --name s --idle 1s:pause
	command=$(space-exec -d s bash -c 'until test -e /go; do sleep 0.1; done')
	sleep 2.5
	in_state s running
	space-pause s
	space-set s --idle 100ms:delete
	sleep 0.5
	space-set s --idle never
	guest s 'touch /go'
	space-attach s "$command"
	for action in pause:paused suspend:suspended stop:stopped; do
		space-set s --idle never
		space-wake s
		space-set s --idle "1s:${action%:*}"
		eventually in_state s "${action#*:}"
		same "$(field s reason)" 'the sandbox was idle'
	done
	space-set s --idle 1s:delete
	space-wake s
	eventually is_removed s
	same "$(space-audit --sandbox s -o action,actor | grep supervise | tail -n 4 | cut -f 1 | xargs)" 'sandbox.pause sandbox.suspend sandbox.stop sandbox.remove'
	nothing_left
}

@test "idle stages act in order, and space-gc applies the remaining stages once the sandbox has no VM" {
	local used
	space-create --name plain --idle 1d:delete
	space-suspend plain
	space-set plain --idle 1ms:delete
	space-create --name s --idle "$(seconds 4):stop" --stages "1d:delete,$(seconds 2):suspend,100ms:pause"
	eventually in_state s suspended
	used=$(field s used_at)
	[[ $used < $(field s updated_at) ]]
	stopped_by_gc() { space-gc && in_state s stopped; }
	eventually stopped_by_gc
	same "$(field s reason), $(field s used_at)" "the sandbox was idle, $used"
	same "$(space-audit --sandbox "$(field s id)" -o action,actor | grep supervise | cut -f 1 | xargs)" 'sandbox.pause sandbox.suspend sandbox.stop'

	space-set s -l no=use
	refuses 3 MISSING space-set s --stages none --secret MISSING
	same "$(field s used_at)" "$used"
	space-set s --stages 1h:delete
	space-gc
	[[ $(field s used_at) > $used ]]
	in_state s stopped
	space-set s --stages 1ms:delete
	like "$(space-gc -v)" '^expired.sbx_[-0-9a-f]*$'
	same "$(space-ls -o name,state)" $'plain\tsuspended'
	refuses 2 'is not TIME:ACTION' space-set plain --stages 1m
	refuses 2 'is not TIME:ACTION' space-set plain --stages 1m:stop:always
	refuses 2 '1 to 12 idle stages' space-set plain --stages "$(printf '%ss:stop,' {1..13})"
}

@test "an idle stage with despite-commands is delayed by a connection, but not by a detached command" {
	local before
	space-create --name s
	space-exec -d s sleep 6000
	space-exec s bash -c 'echo ready; read -r' >out < <(eventually test -e go) &
	eventually test -s out
	space-set s --stages 100ms:stop,1s:pause:despite-commands
	sleep 1.5
	in_state s running
	before=$(date -u +%FT%T.%3NZ)
	touch go
	wait $! || true
	# The command ran until the pause, so the idle time of the stop stage counts only from the pause.
	eventually in_state s stopped
	same "$(space-audit --sandbox "$(field s id)" -o action,actor | grep supervise | cut -f 1 | xargs)" 'sandbox.pause sandbox.stop'
	(($(date -d "$(field s used_at)" +%s%3N) - $(date -d "$before" +%s%3N) >= 990))
}

@test "the idle time of a sandbox whose supervisor was killed starts no earlier than the kill" {
	local before supervisor
	space-create --name s --stages 1h:delete
	space-exec -d s sleep 6000
	supervisor=$(field s supervisor_pid)
	before=$(date -u +%FT%T.%3NZ)
	kill -KILL "$supervisor"
	eventually in_state s stopped
	tended() { space-gc && [[ $(field s used_at) != null ]]; }
	eventually tended
	[[ $(field s used_at) > $before ]]
}

@test "a TTL expires whether or not the sandbox is busy and acts only once, and space-gc removes only expired sandboxes" {
	space-create --name busy --ttl 1h
	space-create --name once --ttl 1s:suspend
	local name
	for name in asleep used lasting; do
		space-create --name $name
		space-suspend $name
	done
	space-exec -d busy sleep 6000
	space-set busy asleep used --ttl 500ms
	space-set lasting --ttl 1h
	eventually is_removed busy
	eventually in_state once suspended
	space-wake once
	same "$(field once expires_at) $(field once state)" 'null running'
	refuses 125 'its TTL has expired' space-exec used true
	like "$(space-gc -v)" "^expired.sbx_[-0-9a-f]*$"
	same "$(space-ls -o name | xargs)" 'once lasting'
	space-set lasting --ttl 1ms:stop
	space-gc
	eventually in_state lasting stopped
	same "$(field lasting reason) $(field lasting expires_at)" "the sandbox's TTL expired null"
}

@test "space-set changes labels and the CPU quota of a running or suspended sandbox, and applies no part of a bad request" {
	local vmm ticks start
	space-create --name s -l old=1 -l kept=1
	space-set s --remove-label old -l new=2 --cpu-quota 0.2 --idle 90m:stop
	space-suspend s
	space-set s -l later=3 --idle 2h
	refuses 3 'no such secret.*store the secret first' space-set s -l never=4 --secret ABSENT
	refuses 2 'not pause, suspend, stop or delete' space-set s --idle 1h:explode
	refuses 2 'not a duration' space-set s --ttl 0
	refuses 2 'number of CPUs from' space-set s --cpu-quota 1.2.3
	refuses 2 'interval must be at least' space-set s --checkpoints 10ms
	refuses 2 'what to change' space-set s
	same "$(space-inspect s | jq -c '[.state, .labels, .idle_ms, .idle_action, .cpu_percent]')" \
		'["suspended",{"kept":"1","new":"2","later":"3"},7200000,"stop",20]'
	space-exec -d s sh -c 'while :; do :; done'
	vmm=$(field s vmm_pid) start=${EPOCHREALTIME/./} ticks=$(cpu_ticks "$vmm")
	sleep 2
	((($(cpu_ticks "$vmm") - ticks) * 10000 < (${EPOCHREALTIME/./} - start) * 3 / 10))
}

@test "capacity limits are exact and count only sandboxes that have a VM, and --wait waits for free capacity" {
	local one two
	with_settings 'max_sandboxes = 3' 'max_memory = 1280M'
	run bash -c 'seq 5 | xargs -P 5 -I {} space-create --name s{}'
	same "$(space-ls -q | wc -l) $(grep -c 'would exceed max_memory' <<<"$output")" '2 3'
	read -r one two < <(space-ls -q | xargs)
	refuses 75 max_memory space-fork "$one"
	refuses 75 max_memory space-create --wait 300ms
	refuses 75 max_sandboxes space-fork --wait 1h -c 4 "$one"
	space-fork --wait 5m --name late "$one" &
	space-suspend "$two"
	wait $!
	refuses 75 max_memory space-wake "$two"
	space-wake --wait 5m "$two" &
	kill -KILL "$(field late supervisor_pid)"
	wait $!
	in_state "$two" running
}

# bats test_tags=slow
@test "concurrent conflicting commands leave a sandbox in a state that some serial order of the commands would produce" {
	local round command pids
	space-create --name s
	guest s 'echo kept | tee /dev/shm/memory >/root/file'
	space-checkpoint s one
	for round in $(seq "$(scaled 8)"); do
		pids=()
		for command in 'suspend s' 'wake s' 'pause s' 'suspend s' "checkpoint s c$round" 'rollback s@one' 'fork -l job=child s' "set s -l a$round=1" "set s -l b$round=1" 'gc'; do
			# Only the pause may be refused, which happens if the sandbox is suspended at that
			# moment.
			# shellcheck disable=SC2086 # a list of words
			(space $command || [[ $? == 4 && $command == pause* ]]) &
			pids+=($!)
		done
		for command in "${pids[@]}"; do wait "$command"; done
		space-fork -l job=child "s@c$round"
		for command in $(space-ls -q); do same "$(guest "$command" 'cat /dev/shm/memory /root/file' | xargs)" 'kept kept'; done
		space-ls -q -l job=child | space-rm -
	done
	same "$(field s 'labels | length')" $((2 * round))
	printf '%s\n' suspend wake stop checkpoint fork rm | xargs -P 6 -I {} space {} s || true
	is_removed s
	remove_all
	space-gc
	nothing_left
}

@test "the sandbox of space-run cannot be suspended, and space-gc removes it if space-run and the supervisor are killed" {
	space-run -n --name s -- sh -c 'echo ready; sleep 6000' >out 2>&1 &
	eventually test -s out
	refuses 4 'belongs to space-run' space-suspend s
	space-suspend --shutdown
	space-wake --boot
	kill -STOP $!
	kill -KILL "$(field s supervisor_pid)" $!
	eventually in_state s stopped
	space-gc
	nothing_left
}

@test "a host shutdown suspends all sandboxes, and the next boot wakes the sandboxes that were running" {
	local name
	for name in running paused suspended; do space-create --name $name; done
	space-pause paused
	space-suspend suspended
	space-suspend --shutdown
	same "$(space-ls -o state | xargs)" 'suspended suspended suspended'
	refuses 125 'the host is shutting down' space-exec running true
	space-wake --boot
	same "$(space-ls -o state | xargs)" 'running suspended suspended'
	space-suspend running
	space-wake --boot
	in_state running suspended
}

@test "a confined caller can neither close the store for a host shutdown nor reopen the store" {
	SPACE_SCOPE=/acme refuses 5 'whole store' space-suspend --shutdown
	test ! -s "$SPACE_ROOT/capacity"
	space-suspend --shutdown
	SPACE_SCOPE=/acme refuses 5 'whole store' space-wake --boot
	refuses 75 'the host is shutting down' space-create
	space-wake --boot
}

@test "space-stats and space-df reflect a guest's use of CPU, memory, disk and network" {
	local before
	space-create --name s
	before=$(space-stats --json s)
	guest s 'head -c 8M /dev/urandom >/root/file; sync; getent hosts a.test; true'
	space-stats --json | jq -e --argjson was "$before" '.cpu_seconds > $was.cpu_seconds and .stored_bytes >= $was.stored_bytes + 8e6 and
		.resident_bytes > 8e6 and .sent_bytes > $was.sent_bytes and .received_bytes > 0'
	space-df --json | jq -se 'map({(.kind): .}) | add | .sandbox.own_bytes > 8e6 and .sandbox.own_bytes < 20e6 and .free.size_bytes > 0'
	space-checkpoint s one
	space-df --json | jq -se 'map({(.kind): .}) | add | .checkpoint.name == "s@one" and .sandbox.own_bytes < 4e6'
}
