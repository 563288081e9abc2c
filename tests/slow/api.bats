#!/usr/bin/env bats
# Tests the HTTP API with a fuzzer, under load, and from a browser.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../common
load ../volumes
load ../api/api

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 1200)

setup_file() {
	TOKEN=$(tenant slow)
	export TOKEN
	space-scope set /slow --max-sandboxes 3 --max-memory 1536M
	api_start --domain localhost
}

teardown_file() {
	api_stop
	remove_tokens
	space-secret ls -q --scope /slow | xargs -r space-secret rm --scope /slow
	space-scope rm /slow
}

setup() { cd "$BATS_TEST_TMPDIR" && create; }
teardown() { remove_all && remove_volumes; }

@test "schemathesis finds no server error, and no response that the OpenAPI document does not describe" {
	# fuzz OPTION...: runs schemathesis against the server, with these extra options.
	# It gets one worker, because the parser of Python 3.11 is not thread-safe.
	fuzz() {
		"$BUILD/test/schemathesis/bin/schemathesis" run "$API/openapi-full.json" --no-color \
			-H "Authorization: Bearer $TOKEN" --seed "${TEST_SEED:-1}" --max-examples 20 --workers 1 \
			--phases coverage,fuzzing --checks not_a_server_error,response_schema_conformance,content_type_conformance \
			--generation-database none --suppress-health-check all --request-timeout "$(seconds 60)" "$@"
	}
	local endless='streamMetrics|streamLifecycleEvents'
	local ending='(delete|stop|kill|pause|suspend|rollback|update)Sandbox|setSandboxTimeout'
	# The first run uses the IDs of a sandbox that stays running, because a made-up ID only ever gets a 404.
	prepare "$sandbox" 'sleep 3600'
	follow process_started
	hang_up
	printf '[parameters]\n' >schemathesis.toml
	printf '"path.%s" = "%s"\n' sandbox_id "$sandbox" operation_id "$operation" session_id "$session" process_id "$session" >>schemathesis.toml
	fuzz --exclude-operation-id-regex "^($endless|$ending)$"
	state_is "$sandbox" running
	fuzz --include-operation-id-regex "^($ending)$"
	rm schemathesis.toml
	fuzz --include-operation-id-regex "^($endless)$"
}

@test "200 concurrent command streams lose no output" {
	local readers=() holder
	holder=$(space-exec -d "$sandbox" flock /tmp/gate sleep 3600)
	is_shut() { ! guest "$sandbox" 'flock -n /tmp/gate true'; }
	eventually is_shut
	for i in {1..200}; do
		curl -sSN -m "$(seconds 600)" -o "events.$i" -H "Authorization: Bearer $TOKEN" -H "Idempotency-Key: stream $i of 200" \
			-H 'Accept: text/event-stream' -H 'Content-Type: application/json' "$API/v1/sandboxes/$sandbox/commands" \
			-d "{\"command\": [\"flock\", \"-s\", \"/tmp/gate\", \"seq\", \"${i}00000\", \"${i}29999\"]}" 3>&- &
		readers+=($!)
	done
	for i in {1..200}; do stream=events.$i heard process_started; done
	space-kill "$sandbox" "$holder"
	for i in {1..200}; do
		reader=${readers[i - 1]} stream=events.$i to_the_end
		cmp <(printed) <(seq "${i}00000" "${i}29999")
		exited exited 0
	done
}

@test "a browser follows a signed link to a page, whose WebSocket reaches the guest" {
	start_site "$sandbox"
	space-wait --timeout "$(seconds 60)s" "$sandbox" --port 8000
	api 200 POST "/sandboxes/$sandbox/ports/8000/link"
	# Chromium resolves every name below localhost to the loopback address.
	setsid chromium --headless --no-sandbox --disable-background-networking --user-data-dir=profile \
		--remote-debugging-port=0 "$(value '.url | sub("/\\?"; "/page?")')" </dev/null 3>&- &
	local browser=$! heard
	heard=$(eventually space-exec -n "$sandbox" grep -s . /tmp/heard) || true
	kill -KILL -- "-$browser"
	# The token is gone from the page's URL, and the page cannot read the cookie.
	same "$heard" 'HELLO FROM /PAGE []'
}
