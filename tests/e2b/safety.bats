#!/usr/bin/env bats
# Through E2B's SDKs, a sandbox gets no more network than it may have, and no reboot goes unnoticed.

load ../common
load e2b

setup_file() { e2b_start; }
teardown_file() { e2b_stop; }

teardown() {
	remove_all
	space-template ls -q | grep -vx seed:latest | xargs -r space-template rm
}

@test "an allow-list with no denial is refused, and SPACE's metadata sets a policy" { py safety.py requests; }

@test "a template's policy bounds a create, an update, a fork and a snapshot" {
	space-template tag seed narrow
	space-template set narrow --allow a.test --allow 203.0.113.0/24
	py safety.py template
}

@test "Template.exists tells the truth, and a route that is not served raises an error" { py safety.py absence; }

@test "removing an API token ends the access, the URLs and the streams that it was given" {
	BRIEF_KEY=$(space-token create brief) py safety.py revoked
}

@test "a sandbox that has lost its processes resumes only if the client asks for a reboot" {
	py safety.py lost
}

@test "the SDK for JavaScript is told of that too" {
	e2b_share
	kill -KILL "$(field "sbx_$SANDBOX_ID" vmm_pid)"
	eventually in_state "sbx_$SANDBOX_ID" stopped
	js lost.mjs
}
