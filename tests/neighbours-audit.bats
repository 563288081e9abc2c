#!/usr/bin/env bats
# The size of the audit log is limited. A flood of records may push out only older records of the same kind
# from the same scope.
# shellcheck disable=SC2016

load common
load mock-internet/internet
load mock-internet/sandbox

AUDIT=$SPACE_ROOT/audit

put() { space-secret set "$1" --scope "$2" --host a.test "${@:3}" <<<sk-0123456789abcdef; }
configure() { printf '%s\n' "$@" | cat "$BATS_FILE_TMPDIR/plain.conf" - >"$SPACE_ETC/space.conf"; }
log_bytes() { find "$@" -type f -printf '%s\n' | awk '{ sum += $1 } END { print sum + 0 }'; }
at_most() { (($2 <= $1)) || same "$2" "at most $1"; }
records() { space-audit --json "${@:2}" | gojq -c "select($1)"; }
# accounted SCOPE ACTION: prints the number of remaining records of ACTION in SCOPE, plus the number of
# records that the log reports as deleted.
accounted() { space-audit --json --scope "$1" | gojq -s --arg action "$2" 'map(if .action == $action then 1 else .count // 0 end) | add'; }
# use_secret COUNT: makes the guest use its secret COUNT times. Each use adds a record of about 1.3 KiB.
use_secret() { guest s "curl -fsS 'https://a.test/$(printf '%01000d' 0)[1-$1]' >/dev/null"; }
# bulky SCOPE: adds a record of about 4 KiB to the log of SCOPE.
bulky() {
	local path
	printf -v path '/%0999d' 0
	put BULKY "$1" --path "${path}1" --path "${path}2" --path "${path}3" --path "${path}4"
}
# old_record TIME ACTION SCOPE: prints a record in the format of release 0.1.0.
old_record() { printf '{"time":"%s","action":"%s","actor":"old","scope":"%s","sandbox":null,"secret":"OLD"}\n' "$@"; }

setup_file() {
	internet_start
	cp "$SPACE_ETC/space.conf" "$BATS_FILE_TMPDIR/plain.conf"
	put KEY /acme/evil
	start_sandbox s --scope /acme/evil --secret KEY --allow a.test
}
teardown_file() {
	configure
	remove_all
	internet_stop
	rm -rf "$SPACE_ROOT"/{secrets,tokens,audit}/*
}
setup() {
	configure
	rm -rf "${AUDIT:?}"/{*,.age-checked}
}

@test "with default settings, a guest's uses of a secret take at most 128 MiB of the audit log" {
	local file
	put QUIET /quiet
	use_secret 1
	file=$(grep -rl secret.use "$AUDIT")
	# The file is padded, because a guest would need an hour to write this much.
	yes "$(printf '%1023s' '')" | head -c 128M >>"$file"
	use_secret 8
	use_secret 1
	at_most $((128 << 20)) "$(log_bytes "$AUDIT")"
	same "$(space-audit --scope /quiet -o action)" secret.set
	same "$(accounted /acme/evil secret.use)" 10
}

@test "a flood of secret uses deletes only older use records of the same scope, and the log says how many" {
	local kept
	configure 'audit_max_size = 64K'
	put OTHER /
	put OTHER /quiet
	put OTHER /acme
	put OTHER /acme/sibling
	put OTHER /acme/evil
	space-net allow s b.test
	kept=$(space-audit --json)
	use_secret 120
	# The secret keeper answers this request only after it has trimmed the log for the earlier requests.
	use_secret 1
	at_most $((48 << 10)) "$(log_bytes "$AUDIT")"
	same "$(records '.action != "secret.use" and .action != "sandbox.exec" and .action != "audit.drop"')" "$(gojq -c . <<<"$kept")"
	same "$(accounted /acme/evil secret.use)" 121
	like "$(space-audit -o action,actor,scope,detail | grep ^audit.drop)" \
		$'^audit.drop\tretention\t/acme/evil\t[0-9]+ uses up to this time have been deleted, the latest for audit_max_size$'
	space-audit -q | sort -c
	# A filter that hides the audit.drop record causes a warning, but only if deleted records might have matched.
	same "$(space-audit --json --sandbox s 2>&1 >/dev/null | gojq -r .reason)" records_dropped
	same "$(space-audit --secret OTHER --scope /acme/sibling -o action 2>&1)" secret.set
	same "$(SPACE_SCOPE=/quiet space-audit -o action 2>&1)" secret.set
}

@test "sub-scopes do not enlarge a tenant's audit budget, or push out the records of a sibling or parent scope" {
	local n
	configure 'audit_max_size = 128K'
	for n in 1 2; do
		bulky /acme
		bulky /acme/sibling
	done
	for n in {1..80}; do SPACE_SCOPE=/acme/evil bulky "/acme/evil/$n"; done
	at_most $((64 << 10)) "$(find "$AUDIT" -name '*.jsonl' -exec cat {} + | wc -c)"
	at_most 65 "$(find "$AUDIT" -mindepth 1 -type d | wc -l)"
	same "$(space-audit -o scope,action | grep -v ^/acme/evil | xargs)" \
		'/acme secret.set /acme/sibling secret.set /acme secret.set /acme/sibling secret.set'
	same "$(accounted /acme/evil secret.set)" 80
	# This scope is beyond the 64 that get their own files. Its records must still be found, and a query for
	# them must warn of deletions.
	configure
	put LATE /acme/evil/late
	same "$(SPACE_SCOPE=/acme/evil/late space-audit -o scope 2>"$BATS_TEST_TMPDIR/err")" /acme/evil/late
	like "$(<"$BATS_TEST_TMPDIR/err")" 'older audit records were deleted, so the output may be incomplete'
}

@test "a scope gets its own audit budget if root created a token for it, but not if a tenant did" {
	local n
	configure 'audit_max_size = 128K'
	space-token create ann --scope /users/ann >/dev/null
	space-token create bob --scope /users/bob >/dev/null
	SPACE_SCOPE=/users/bob space-token create more --scope /users/bob/more >/dev/null
	for n in {1..12}; do bulky /users/ann; done
	for n in {1..12}; do
		bulky /users/bob
		bulky /users/bob/more
	done
	same "$(space-audit --scope /users/ann -o action | sort | uniq -c | xargs)" '12 secret.set 1 token.create'
	at_most $((64 << 10)) "$(records '.action == "secret.set"' --scope /users/bob | wc -c)"
}

@test "a lock on one scope's audit log does not block another scope" {
	local file held
	put KEY /stuck
	file=$(grep -rl /stuck "$AUDIT")
	exec {held}<"$file"
	flock "$held"
	timeout "$(seconds 10)" space-exec -n s true {held}<&-
	exec {held}<&-
}

@test "an audit log from release 0.1.0 is read completely and in order, and only audit_max_age deletes its records" {
	local n old
	{ old_record 2020-01-01T00:00:00.000Z secret.set /acme && old_record 2020-01-02T00:00:00.000Z secret.set /; } \
		>"$AUDIT/2020-01-03T00:00:00.000Z.jsonl"
	touch -d 2020-01-03 "$AUDIT"/2020*
	old_record 2020-01-04T00:00:00.000Z secret.set /acme >"$AUDIT/current.jsonl"
	configure 'audit_max_size = 64K'
	put NEW /acme
	for n in {1..24}; do
		bulky /
		# This imitates a secret keeper of release 0.1.0 that is still running.
		((n != 12)) || old_record "$(date -u +%FT%T.%3NZ)" secret.use /acme >>"$AUDIT/current.jsonl"
	done
	put NEWER /acme
	same "$(space-audit --scope /acme -o secret 2>&1 | xargs)" 'OLD OLD NEW OLD NEWER'
	old=$(records '.actor == "old"')
	same "$(wc -l <<<"$old") $(records '.action == "audit.drop"' | wc -l)" '4 1'
	configure 'audit_max_age = 365d'
	put NEWEST /other
	same "$(records '.actor == "old"')" "$(tail -n 2 <<<"$old")"
}

@test "any writer deletes every scope's records that are older than audit_max_age, and space-audit -f reports that" {
	local seen=$BATS_TEST_TMPDIR/seen follower
	put OLD /idle
	put OLD /idle/below
	space-audit -f -o scope,action >"$seen" 3>&- &
	follower=$!
	eventually grep -q /idle/below "$seen"
	put RECENT /recent
	find "$AUDIT/scope+idle" -type f -exec touch -d '-31 days' {} +
	configure 'audit_max_age = 30d'
	put NEW /busy
	same "$(space-audit -o scope,action,count | xargs)" '/idle audit.drop 1 /idle/below audit.drop 1 /recent secret.set - /busy secret.set -'
	eventually grep -q /idle/below.audit.drop "$seen"
	eventually grep -q /busy "$seen"
	kill "$follower"
	same "$(cut -f 2 "$seen" | sort | uniq -c | xargs)" '2 audit.drop 4 secret.set'
	same "$(space-audit --since 1ms)" ''
}

@test "an audit_max_size below the minimum is refused" {
	configure 'audit_max_size = 1K'
	refuses 2 "audit_max_size: '1K' is less than the minimum of 64K" space-create
}

@test "when the store is low on disk space, only the tenant that floods the audit log is denied the use of secrets" {
	local free file
	put KEY /quiet
	space-create --name quiet --scope /quiet --secret KEY --allow a.test
	free=$(df -B1 --output=avail "$SPACE_ROOT" | tail -n 1)
	configure "min_free = $((free * 3 / 2 >> 20))M"
	kill_gateway
	use_secret 1
	echo 'audit_max_size = 1T' >>"$SPACE_ETC/space.conf"
	# A sparse file stands in for a long flood. It grows the log by more than a sixteenth of the free disk space.
	file=$(grep -rl secret.use "$AUDIT")
	truncate -s $((free / 8)) "${file%/*}/uses-$(date -u +%FT%T.%3NZ).jsonl"
	like "$(guest s 'curl -sS -w "%{http_code}" https://a.test/')" 'low on disk space.* /acme have reached their growth limit of .*429$'
	same "$(guest quiet 'curl -fsS https://a.test/')" a.test
	same "$(space-audit --scope /quiet -o outcome | tail -n 1)" sent
	space-rm quiet
}

@test "audit logs are merged completely and in order even when there are more scopes than file descriptors" {
	mkdir "$AUDIT"/scope+t{100..399}
	awk -v audit="$AUDIT" -v blanks="$(printf '%40000s' '')" 'BEGIN { for (scope = 100; scope < 400; scope++) {
		file = audit "/scope+t" scope "/current.jsonl"
		for (second = 10; second < 13; second++)
			printf "%s{\"time\":\"2020-01-01T00:00:%d.%dZ\",\"scope\":\"/t%d\"}\n", blanks, second, scope, scope >file
		close(file)
	} }'
	(ulimit -n 200 && space-audit -q) >"$BATS_TEST_TMPDIR/times"
	sort -cu "$BATS_TEST_TMPDIR/times"
	same "$(wc -l <"$BATS_TEST_TMPDIR/times")" 900
}
