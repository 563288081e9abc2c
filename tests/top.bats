#!/usr/bin/env bats
# Tests of space-top, in a pipe and on a terminal.

load common
load terminal

setup_file() {
	space-create --scope /acme --name busy >/dev/null
	space-create --scope /other --name idle >/dev/null
	guest busy 'setsid yes >/dev/null 2>&1 & getent hosts refused.test || true'
	space-pause idle
}

teardown_file() { remove_all; }
teardown() { term kill-server 2>/dev/null || true; }

@test "without a terminal, space-top prints one sorted table of the caller's sandboxes or scopes" {
	same "$(space-top --json | jq -r '"\(.name) \(.cpu > 0) \(.private_bytes > 0) \(.denied > 0)"' | xargs)" \
		'busy true true true idle false true false'
	same "$(space-top --by-scope --sort refusals | cut -f 1-3 | xargs)" '/acme 1 1 /other 1 0'
	same "$(SPACE_SCOPE=/other space-top | cut -f 1-3 | xargs)" 'idle /other paused'
	refuses 2 'expected cpu' space-top --sort name
	refuses 2 'at least' space-top --interval 1ms
}

@test "on a terminal, space-top follows changes and keys, and leaves the terminal as it was" {
	term new-session -d -x 120 -y 20 "PS1='host> ' sh" 3>&-
	shows '^host>'
	enter 'space-top --interval 500ms'
	shows '^1 of 2 sandboxes running; load .* free: .* memory, .* store'
	shows '^idle +/other +paused'
	space-wake idle
	shows '^idle +/other +running'
	term send-keys g
	shows '^/acme +1 +1 '
	term send-keys q
	shows '^host> $|^host>$'
	enter 'echo "status $?"'
	shows '^status 0'
}
