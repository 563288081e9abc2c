#!/usr/bin/env bats
# E2B's service Process, through its SDKs; and with curl, what they never send.
# shellcheck disable=SC2016

load ../common
load e2b

setup_file() { e2b_start && e2b_share; }
teardown_file() { e2b_stop; }
setup() { cd "$BATS_TEST_TMPDIR" || return; }

# frames MESSAGE...: each shorter than 256 bytes.
frames() {
	local message
	for message; do printf '\0\0\0\0%b%s' "\\x$(printf %02x ${#message})" "$message"; done
}
# messages FILE: of a stream, as lines.
messages() { grep -aoP '\{"(event|error)"[ -~]*\}|\{\}(?=\x02)' "$1"; }
# stream CALL [CURL_OPTION...]: of the frames on stdin.
stream() { envd "/process.Process/$1" -N -X POST -T - -H 'Content-Type: application/connect+json' "${@:2}"; }
call() { envd "/process.Process/$1" --json "$2"; }
none_runs() { [[ $(call List '{}') == '{"processes":[]}' ]]; }

@test "a command has its user, directory and variables, and its status or why it cannot start" {
	js commands.mjs run
}

@test "input arrives whole or is refused, and a command is listed until it is killed" {
	js commands.mjs input
}

@test "clients that reconnect each get what is new" {
	js commands.mjs reconnect
}

@test "a call's time-out ends its command too" {
	js commands.mjs timeout
	eventually none_runs
}

@test "a terminal is typed on, left, rejoined and resized" {
	js commands.mjs terminal
}

@test "both clients for Python run commands and terminals" {
	py commands.py
}

@test "a tag selects a command, input comes as a stream, and a silent stream is kept alive" {
	local choice='"process":{"tag":"t"}'
	frames '{"process":{"cmd":"cat"},"tag":"t"}' | stream Start -H 'Keepalive-Ping-Interval: 1' >out &
	eventually grep -qa keepalive out
	same "$(call List '{}' | jq -c '.processes[] | [.tag, .config.cmd]')" '["t","cat"]'
	frames "{\"start\":{$choice}}" '{"data":{"input":{"stdin":"YQ=="}}}' '{"keepalive":{}}' \
		'{"data":{"input":{"stdin":"Pz8_Pw"}}}' | stream StreamInput >answer
	same "$(messages answer)" '{}'
	eventually grep -qa 'Pw==\|Pz8="' out
	same "$(call SendSignal "{$choice,\"signal\":\"SIGNAL_SIGTERM\"}")" '{}'
	wait $!
	same "$(messages out | jq -r '.event.data.stdout // empty' | base64 -d)" 'a????'
	same "$(messages out | jq -c '.event.end // empty')" \
		'{"exitCode":-1,"exited":false,"status":"signal: terminated","error":"signal: terminated"}'
}

@test "bad calls are refused with Connect's codes" {
	local code name message
	while read -r code name message; do
		if [[ $name == @(Start|Connect|StreamInput) ]]; then
			frames "$message" | stream "$name" >out
			same "$message: $(messages out | jq -r .error.code)" "$message: $code"
		else
			same "$message: $(call "$name" "$message" | jq -r .code)" "$message: $code"
		fi
	done <<-'END'
		invalid_argument Start {"process":{"cmd":"absent"}}
		invalid_argument Start {"process":{"cmd":"true","nice":1}}
		invalid_argument Start {"process":{"cmd":"true","envs":{"A=B":"c"}}}
		invalid_argument Start {"process":{"cmd":"true"},"pty":{}}
		invalid_argument Connect {"process":{"pid":1,"tag":"t"}}
		not_found Connect {"process":{"tag":"absent"}}
		invalid_argument StreamInput {"data":{"input":{"stdin":""}}}
		not_found StreamInput {"start":{"process":{"pid":0}}}
		invalid_argument SendInput {"process":{"pid":1},"input":{}}
		invalid_argument SendSignal {"process":{"pid":1},"signal":"SIGNAL_UNSPECIFIED"}
		not_found SendSignal {"process":{"pid":1},"signal":9}
	END
	frames '{"keepalive":{}}' | head -c 9 | stream StreamInput >out
	same "$(messages out | jq -r .error.code)" invalid_argument
}

# Last, as it ends the sandbox.
@test "a pause or a kill in mid-command is an error, and the command outlives the pause" {
	js commands.mjs interrupted
}
