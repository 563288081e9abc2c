#!/usr/bin/env bats
# Tests that a client of the HTTP API cannot see or affect another tenant or the host.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common
load volumes
load api/api

walk() { /usr/bin/python3 -B "$API_SOURCE/walk.py" "$@"; }

# furnish SECRET TEMPLATE: uses $TOKEN to create a secret, a credential reference, a sandbox, a checkpoint, a volume
# and a command. Prints their IDs, both names and the tokens as the JSON object that walk.py expects.
furnish() {
	local reference snapshot volume
	api 202 POST /volumes '{"size_gib": 1}'
	volume=$(value .target_id)
	api 200 PUT "/secrets/$1" '{"value": "v", "hosts": ["a.test"]}'
	api 201 POST /credential-references "{\"provider\": \"aws_secrets_manager\", \"request_id\": \"r\", \"secret_arn\": \"$1\"}"
	reference=$(value .credential_reference_id)
	KEY=shared create '"name": "same", "network_policy": {"egress": {"default_action": "deny"}}'
	space-checkpoint "$sandbox" sample >/dev/null
	api 200 GET "/sandboxes/$sandbox/snapshots"
	snapshot=$(value '.data[0].id')
	prepare "$sandbox" 'sleep 3600'
	follow process_started
	hang_up
	printf '{"sandbox_id": "%s", "operation_id": "%s", "session_id": "%s", "process_id": "%s", "snapshot_id": "%s",
		"credential_reference_id": "%s", "name": "%s", "template_name": "%s", "token": "%s", "attach_token": "%s",
		"volume_id": "%s"}' \
		"$sandbox" "$operation" "$session" "$session" "$snapshot" "$reference" "$1" "$2" "$TOKEN" "$attach" "$volume"
}

setup_file() {
	api_start --domain preview.test
	space-template import private "$BUILD/test/small/seed.tar" >/dev/null
	space-template set private --scope /acme
	# The scope /acm is a prefix of /acme, to catch a check that compares only the start of a scope's name.
	TOKEN=$(tenant acme)
	furnish THEIRS private >"$BATS_FILE_TMPDIR/theirs"
	THEIRS=$(jq -c 'del(.attach_token)' "$BATS_FILE_TMPDIR/theirs") THEIR_SANDBOX=$sandbox THEIR_TOKEN=$TOKEN
	TOKEN=$(tenant acm)
	furnish SAMPLE seed >"$BATS_FILE_TMPDIR/ours"
	OURS=$(jq -c '. + {port: "8000", rest: ""}' "$BATS_FILE_TMPDIR/ours") SBX=$sandbox
	export THEIRS THEIR_SANDBOX THEIR_TOKEN OURS SBX TOKEN
}

teardown_file() {
	api_stop
	remove_all
	remove_tokens
	remove_volumes
	space-template rm private
	space-secret rm --scope /acme THEIRS
	space-secret ls -q --scope /acm | xargs -r space-secret rm --scope /acm
	space-scope ls -q | xargs -r -n 1 space-scope rm
}

teardown() { space-ls -q | grep -vxe "$SBX" -e "$THEIR_SANDBOX" | space-rm -f -; }

@test "every route treats the objects of another scope as if they did not exist" {
	walk foreign "$THEIRS" "$OURS"
	TOKEN=$THEIR_TOKEN api 200 GET "/sandboxes/$THEIR_SANDBOX/processes"
	holds '.data | length == 1'
	TOKEN=$THEIR_TOKEN api 200 GET /secrets
	holds '.data | map(.name) == ["THEIRS"]'
}

@test "the objects of another scope appear in no list, and cannot be referenced in a request" {
	local reference
	for path in /sandboxes /templates /volumes /secrets /audit-log{,?secret=THEIRS} ^/metrics; do
		api 200 GET "$path"
		run -1 grep -E "${THEIR_SANDBOX#sbx_}|THEIRS|private|acme" <<<"$reply"
	done
	request GET "/audit-log?sandbox_id=$THEIR_SANDBOX"
	holds '.code == "not_found" or .data == []'
	rejected 404 not_found POST /sandboxes '{"template": "private"}'
	TOKEN=$THEIR_TOKEN api 200 GET /templates/private
	reference=$(value '.variants[0].reference')
	rejected 404 not_found POST /sandboxes "{\"template\": \"$reference\"}"
	rejected 404 not_found POST /sandboxes "{\"template\": \"seed@${reference#*@}\"}"
	rejected 404 not_found POST /sandboxes "$(jq -c '{template: "seed", volume_mounts: [{volume_id, mount: "/v"}]}' <<<"$THEIRS")"
	rejected 404 not_found POST /sandboxes '{"template": "seed", "secrets": ["THEIRS"]}'
	rejected 404 not_found POST "/sandboxes/$SBX:fork" "$(jq -c '{snapshot_name: .snapshot_id}' <<<"$THEIRS")"
	refused 404 not_found POST "/sandboxes/$SBX:rollback" "{\"snapshot_name\": \"$THEIR_SANDBOX@sample\"}"
	for reference in THEIRS "$(jq -r .credential_reference_id <<<"$THEIRS")"; do
		rejected 404 not_found PATCH "/sandboxes/$SBX" "$(sed "s/SAMPLE/$reference/" "$API_SOURCE/samples.json" | jq -c '.UpdateSandboxRequest | del(.. | .resolves_to?)')"
	done
	refused 403 forbidden POST /credential-references '{"provider": "aws_secrets_manager", "request_id": "r2", "secret_arn": "THEIRS"}'
}

@test "a reference to a secret whose file is damaged is a server error, not a refusal" {
	local file
	api 200 PUT /secrets/DAMAGED '{"value": "v", "hosts": ["a.test"]}'
	file=$(find "$SPACE_ROOT/secrets" -name '*DAMAGED*.json')
	truncate -s 20 "$file"
	request POST /credential-references '{"provider": "aws_secrets_manager", "request_id": "r3", "secret_arn": "DAMAGED"}'
	rm "$file"
	same "$code" 500
}

@test "a token gives access to the scopes below its own scope, until the token is removed" {
	TOKEN=$(space-token create everything)
	api 200 GET /sandboxes
	holds '.data | map(.scope) == ["/acm", "/acme"]'
	listen "/sandboxes/$(value '.data[0].id')/metrics-stream"
	heard metrics
	space-token rm everything
	to_the_end
	same "$(order)" 'metrics error'
	refused 401 unauthorized GET /sandboxes
}

@test "concurrent creates and forks never exceed a scope's quota" {
	local clients=() parent
	TOKEN=$(tenant small)
	space-scope set /small --max-sandboxes 3
	create
	parent=$sandbox
	# outcome PATH BODY: sends a POST request, waits for its operation if there is one, and appends the error
	# code or the final state to the file `outcomes`.
	outcome() {
		request POST "$@"
		[[ $code != 202 ]] || { operation=$(value .operation_id) && eventually has_ended; }
		value '.code // .terminal_error_code // .state' >>"$BATS_TEST_TMPDIR/outcomes"
	}
	for _ in 1 2 3 4; do
		outcome /sandboxes '{"template": "seed"}' &
		clients+=($!)
		outcome "/sandboxes/$parent:fork" '{}' &
		clients+=($!)
	done
	wait "${clients[@]}"
	same "$(sort "$BATS_TEST_TMPDIR/outcomes" | uniq -c | xargs)" '6 quota_exceeded 2 succeeded'
	same "$(space-ls -q --scope /small | wc -l)" 3
	rejected 429 quota_exceeded POST /sandboxes '{"template": "seed"}'
	space-ls -q --scope /small | grep -vx "$parent" | space-rm -
	KEY=$rejected_key refused 429 quota_exceeded POST /sandboxes '{"template": "seed"}'
	rejected 429 quota_exceeded POST "/sandboxes/$parent:fork" '{"count": 3}'
	space-scope set /small --max-memory 1G
	rejected 429 quota_exceeded POST /sandboxes '{"template": "seed", "resources": {"memory_mib": 1024}}'
	same "$(space-ls -q --scope /small)" "$parent"
}

@test "a sandbox's network policy cannot allow more than its scope's policy ceiling" {
	policy() { echo "{\"egress\": {\"default_action\": \"deny\", \"allow\": [{\"domain\": \"$1\"}]}}"; }
	TOKEN=$(tenant fenced)
	policy a.test >"$BATS_TEST_TMPDIR/ceiling"
	space-scope set /fenced --policy "$BATS_TEST_TMPDIR/ceiling"
	rejected 403 forbidden POST /sandboxes "{\"template\": \"seed\", \"network_policy\": $(policy b.test)}"
	create "\"network_policy\": $(policy a.test)"
	rejected 403 forbidden PATCH "/sandboxes/$sandbox" '{"network_policy": {"mode": "set", "policy": {"egress": {"default_action": "allow"}}}}'
	run -5 space-net check "$sandbox" https://b.test/
}

@test "values that look like options, paths or shell commands reach the sandbox unchanged" {
	export ODD='["--help", "-", "--", "../x", "$(id)", "@/etc/hostname", "a=b,c", "a\nb\"\\"]'
	create "$(jq -nr 'env.ODD | fromjson | {name: "--help", metadata: (map({(.): .}) | add), env: (to_entries | map({"V\(.key)": .value}) | add)} | tojson[1:-1]')"
	api 200 GET "/sandboxes/$sandbox"
	holds '.name == "--help" and .metadata == (env.ODD | fromjson | map({(.): .}) | add)'
	open_session "$sandbox" commands "$(jq -nc '{command: (["sh", "-c", "printf \"<%s>\" \"$@\" \"$V0\" \"$V1\" \"$V2\" \"$V3\" \"$V4\" \"$V5\" \"$V6\" \"$V7\"", "-"] + (env.ODD | fromjson))}')"
	events
	same "$(printed)" "$(jq -nj 'env.ODD | fromjson | (. + .)[] | "<\(.)>"')"
	for path in --help - '$(id)' @x; do
		files "$sandbox" write "{\"path\": \"$path\", \"data_base64\": \"aGk=\"}"
		same "$(space-exec -n "$sandbox" cat "./$path")" hi
	done
}

@test "no string in any request acts as an option, a path or a command on the host" {
	mkdir "$BATS_TEST_TMPDIR/bait"
	printf only-on-the-host >"$BATS_TEST_TMPDIR/bait/canary"
	# With the quota used up, a valid request still reaches the tool, but starts no VM.
	space-scope set /acm --max-sandboxes 1
	walk hostile "$OURS" "$BATS_TEST_TMPDIR/bait/canary"
	state_is "$SBX" running
	in_state "$THEIR_SANDBOX" running
}

@test "every response in this file conforms to the OpenAPI document" { replies_conform; }
