#!/usr/bin/env bats
# Tests of space-events, of the metrics that come from events, and of the logs of removed sandboxes.

load common
load api/api

# history SCOPE: prints the type, the cause and the actor of each of the scope's events.
history() { space-events --scope "$1" -o type,cause,actor | tr '\t' : | xargs; }
has_event() { [[ $(history "$1") == *$2* ]]; }

teardown() {
	[[ -z ${SERVER-} ]] || api_stop
	remove_all
	remove_tokens
}

@test "each change of state is an event, with who asked for it or what else caused it" {
	SPACE_ACTOR=ann space-create --scope /states --name s >/dev/null
	SPACE_ACTOR=bob space-pause s
	SPACE_ACTOR=cy space-suspend s
	SPACE_ACTOR=dan space-wake s
	guest s 'echo "<3>Out of memory: Killed process 7 (a)" | tee /dev/kmsg >/dev/kmsg'
	eventually has_event /states out_of_memory
	space-set s --idle 1s
	eventually in_state s suspended
	space-set s --idle never
	SPACE_ACTOR=eve space-wake s
	kill -KILL "$(field s vmm_pid)"
	eventually in_state s stopped
	space-set s --ttl 1ms
	space-gc
	local -r expected=(created:request:ann paused:request:bob suspended:request:cy running:request:dan
		out_of_memory:guest:- suspended:idle:- running:request:eve stopped:crash:- removed:ttl:-)
	same "$(history /states)" "${expected[*]}"
	same "$(SPACE_SCOPE=/stranger space-events) $(space-events --since 1ms --scope /states)" ' '
	same "$(space-events --totals --scope /states | xargs)" '/states 0 1 1 0'
}

@test "a reader resumes from a cursor with no gap, also over HTTP, and is told when events have been deleted" {
	local first reader log=$SPACE_ROOT/events/scope+cursor.jsonl
	cd "$BATS_TEST_TMPDIR"
	space-create --scope /cursor --name s >/dev/null
	first=$(space-events --scope /cursor -q)
	TOKEN=$(tenant cursor)
	api_start
	curl -fsN -H "Authorization: Bearer $TOKEN" -H "Last-Event-ID: $first" "$API/v1/events" >stream 3>&- &
	reader=$!
	fill_log() { head -c $((2 << 20)) /dev/zero | tr '\0' ' ' >>"$log"; }
	fill_log
	space-pause s
	space-wake s
	same "$(space-events --scope /cursor --cursor "$first" -o type | xargs)" 'paused running'
	eventually grep -q '"running"' stream
	kill "$reader"
	same "$(sed -n 's/^id: //p' stream)" "$(space-events --scope /cursor --cursor "$first" -q)"
	fill_log
	space-pause s
	run -0 --separate-stderr space-events --scope /cursor --cursor "$first" -o type
	same "$(xargs <<<"$output")" 'events_dropped running paused'
}

@test "refusals are events and metrics, and every example alert uses metrics that exist" {
	local metrics name
	space-scope set /full --max-sandboxes 1 --max-disk 10G
	space-run --scope /full --name brief -- getent hosts refused.test || true
	space-create --scope /full >/dev/null
	for _ in 1 2; do refuses 75 quota space-create --scope /full; done
	like "$(history /full)" '^created:request:\S+ removed:request:\S+ created:request:\S+ refused:quota:\S+$'
	TOKEN=$(space-token create --read-only prometheus)
	api_start
	metrics=$(curl -fsS -H "Authorization: Bearer $TOKEN" "$API/metrics")
	space-scope rm /full
	same "$(grep -E '^space_(refusals_total|scope_(max_)?sandboxes|create_seconds_count).scope="/full"' <<<"$metrics" | cut -d ' ' -f 2 | xargs)" '1 1 2 2'
	while read -r name; do
		like "$metrics" $'\n'"${name}[{ ]"
	done < <(grep -oP '(?<![-\w])space_\w+' "$BUILD/share/space/examples/prometheus/alerts.yml")
}

@test "a removed sandbox's logs can be read by its own scope, until they are too old" {
	space-run --scope /logs --name brief -- getent hosts refused.test || true
	like "$(SPACE_SCOPE=/logs space-net log brief)" 'deny.*refused.test'
	like "$(space-logs "$(space-events --scope /logs -o sandbox | tail -n 1)")" '^supervisor: |\nsupervisor: '
	SPACE_SCOPE=/stranger refuses 3 'no such sandbox' space-logs /logs/brief
	{ cat "$SPACE_ETC/space.conf" && echo 'removed_logs_max_age = 1ms'; } >"$BATS_TEST_TMPDIR/space.conf"
	SPACE_ETC=$BATS_TEST_TMPDIR refuses 3 'no such sandbox' space-net log /logs/brief
	SPACE_ETC=$BATS_TEST_TMPDIR space-gc
	same "$(find "$SPACE_ROOT/removed" -type f)" ''
}

@test "the commands in space-operations(7) work" {
	follow() { manual_block space-operations.7 "$1" | sed "s/^# //" | bash -e -o pipefail; }
	space-run --name suspect -- getent hosts refused.test || true
	like "$(follow 'What a sandbox did')" 'sandbox.exec.*deny.*refused.test.*supervisor: .*created.*removed'
	follow Sizing
	space-scope rm /acme
	like "$(follow Monitoring)" ^spt_
	like "$(follow 'A full disk')" scope
}
