#!/usr/bin/env bats
# Tests of secret storage, scopes and the audit log that need no network.
# shellcheck disable=SC2016

load common

VALUE=sk-test-0123456789abcdef
SECRETS=$SPACE_ROOT/secrets

put() { space-secret set "$@" <<<"$VALUE"; }
given() { printf '%b' "$1" | space-secret set KEY --host a.test; }
value_size() { echo $(($(jq -r '.sealed | length' "$SECRETS/KEY.json") / 2 - 28)); }

teardown() {
	remove_all
	rm -f "$SECRETS"/* "$SPACE_ETC"/vault.key*
}

@test "a secret's value is stored encrypted with a key that is outside the store, and is never shown" {
	same "$(put KEY --host a.test --host B.Test.:8443 --method get --path /v1 --rate 10/m --expires 1d 2>&1)" ''
	same "$(stat -c %a "$SPACE_ETC/vault.key")" 600
	same "$(space-secret ls -o name,scope,state,hosts,methods,paths,key,format,rate_count,rate_ms)" \
		$'KEY\t/\tready\ta.test:443,b.test:8443\tGET\t/v1\tAuthorization\tBearer {}\t10\t60000'
	run -1 grep -rF -e "$VALUE" -e "$(printf %s "$VALUE" | od -An -tx1 | tr -d ' \n')" -e "$(<"$SPACE_ETC/vault.key")" "$SECRETS" "$SPACE_ROOT/audit"
	[[ $(space-secret ls --json) != *$VALUE* ]]
}

@test "a secret becomes unusable if its vault file is edited to have another name, scope or host" {
	put KEY --host a.test
	jq '.secret.name = "OTHER"' "$SECRETS/KEY.json" >"$SECRETS/OTHER.json"
	jq '.secret.scope = "/acme"' "$SECRETS/KEY.json" >"$SECRETS/KEY+acme.json"
	cp "$SECRETS/KEY.json" "$SECRETS/COPY.json"
	put MOVED --host a.test
	sed -i s/a.test/b.test/ "$SECRETS/MOVED.json"
	run -1 --separate-stderr space-secret ls -o name,scope,state
	same "$(xargs <<<"$output")" 'COPY / unusable KEY / ready KEY /acme unusable MOVED / unusable OTHER / unusable'
	refuses 1 'MOVED: .* damaged' put MOVED
	space-secret rm COPY MOVED OTHER
}

@test "a wrong, damaged or missing vault key is reported, and is never replaced with a new key" {
	put KEY --host a.test
	printf '%064d\n' 1 >"$SPACE_ETC/vault.key"
	run -1 space-secret ls
	like "$output" 'KEY: the secret was encrypted with another key'
	echo nonsense >"$SPACE_ETC/vault.key"
	refuses 1 'vault.key is damaged' put NEW --host a.test
	rm "$SPACE_ETC/vault.key"
	refuses 1 'key is missing' put NEW --host a.test
	[[ ! -e $SPACE_ETC/vault.key ]]
	space-secret rm KEY
	put NEW --host a.test
}

@test "space-secret set strips one final line ending and a byte order mark from a value, and refuses a bad value" {
	local text
	for text in secret-1 'secret-1\n' 'secret-1\r\n' '\xef\xbb\xbfsecret-1\r\n'; do
		given "$text"
		same "$(value_size)" 8
	done
	refuses 2 'line break' given 'one\ntwo\n'
	refuses 2 'line break' given 'one\n\n'
	refuses 2 'line break' given 'one\rHost: b.test'
	refuses 2 empty given '\n'
	refuses 2 control given 'a\0b'
	refuses 2 'ends with a space' given 'word \n'
	refuses 2 UTF-8 given '\xff\xfe'
	refuses 2 'larger than 8 KiB' given "$(printf %08193d 0)"
	refuses 2 'larger than 8 KiB' space-secret set KEY --host a.test </dev/zero
	same "$(value_size)" 8
	given "$(printf %08192d 0)\r\n"
	same "$(value_size)" 8192
}

@test "space-secret refuses bad options and changes nothing" {
	refuses 2 'give --host' put KEY
	refuses 2 'invalid secret name' put 'KEY=hunter2' --host a.test
	# shellcheck disable=SC2154
	[[ $stderr != *hunter2* ]]
	refuses 2 'invalid secret name' put ../KEY --host a.test
	refuses 2 'not an exact host name' put KEY --host '*.wild.test'
	refuses 2 'not an exact host name' put KEY --host 203.0.113.10
	refuses 2 'only one of --header .*--basic, --query and --aws' put KEY --host a.test --basic me --query key
	refuses 2 '\{\} exactly once' put KEY --host a.test --format Bearer
	refuses 2 'control character' put KEY --host a.test --format $'{}\r\nHost: b.test'
	refuses 2 'cannot carry' put KEY --host a.test --header Host
	refuses 2 'must be a URL path' put KEY --host a.test --path /a/../b
	refuses 2 COUNT/DURATION put KEY --host a.test --rate 10
	refuses 2 'not a valid scope' put KEY --host a.test --scope /a/../b
	refuses 2 'not a valid scope' put KEY --host a.test --scope acme
	refuses 2 'without --host' put KEY --rate 1/s
	refuses 3 'no such secret' space-secret rm KEY
	space-secret rm -f KEY
	same "$(space-secret ls)" ''
}

@test "a secret that a scope may not use appears not to exist" {
	local absent
	run -3 space-create --scope /acme/web --secret KEY
	absent=$output
	put KEY --host a.test --scope /other --inherit
	put KEY --host a.test --scope /acme/web/inner --inherit
	put KEY --host a.test --scope /acme/we --inherit
	put KEY --host a.test --scope /acme
	run -3 space-create --scope /acme/web --secret KEY
	same "$output" "$absent"
	same "$(space-secret ls --scope /acme/web -o scope)" /acme/web/inner
	refuses 2 'both a secret and an environment variable' space-create --scope /acme --secret KEY -e KEY=1
	same "$(space-run -n --scope /acme --secret KEY -- printenv KEY)" space-placeholder-KEY
	run -1 space-run -n --scope /acme -- printenv KEY
}

@test "sandboxes in different scopes can have the same name" {
	local web db
	web=$(space-create --name app --scope /acme/web/)
	same "$(field app id) $(field app scope)" "$web /acme/web"
	db=$(space-create --name app --scope /acme/db)
	refuses 4 'name is taken' space-create --name app --scope /acme/db
	refuses 2 'more than one sandbox has this name' space-rm app
	refuses 3 'no such sandbox' space-rm /app
	same "$(space-ls -q --scope /acme | xargs), $(space-ls -q --scope /acme/db), $(space-ls -q --scope /acm)" "$web $db, $db, "
	space-rm /acme/web/app
	same "$(field app id)" "$db"
}

@test "the audit log records who created, entered, changed and removed each sandbox and secret" {
	local id
	SUDO_USER=setter put AUDITED --host a.test --scope /acme
	id=$(SUDO_USER=maker space-create --name s --scope /acme --secret AUDITED)
	SUDO_USER=guest1 space-attach s "$(SUDO_USER=guest2 space-exec -d s echo hunter2)"
	SUDO_USER=changer space-net allow s a.test
	SUDO_USER=remover space-rm s
	SUDO_USER=remover space-secret rm AUDITED --scope /acme
	same "$(space-audit --sandbox "$id" -o action,actor,name | xargs)" \
		'sandbox.create maker s sandbox.exec guest2 s sandbox.attach guest1 s sandbox.net changer s sandbox.remove remover s'
	same "$(space-audit --secret AUDITED --scope /acme --since 1h -o action,actor | xargs)" \
		'secret.set setter sandbox.create maker secret.remove remover'
	like "$(space-audit --sandbox /acme/s -o detail | xargs)" 'seed:latest proc_[^ ]+ echo proc_[^ ]+ allow a.test -$'
	same "$(space-audit --secret AUDITED --scope /other)$(space-audit --since 1ms)" ''
}

@test "if the audit log cannot be written, creates, commands and changes are refused, but removals still work" {
	local log=$SPACE_ROOT/audit/current.jsonl
	put KEY --host a.test
	space-create --name s
	chattr +i "$log"
	run bash -c 'space-create; space-exec -n s true; space-net allow s a.test; space-secret set NEW --host a.test <<<value
		space-rm s && space-secret rm KEY'
	chattr -i "$log"
	same "$status $(grep -c 'cannot write the audit log' <<<"$output")" '0 5'
	same "$(space-ls -q)$(space-secret ls)" ''
}

@test "concurrent writers lose no audit record when the log rotates, and space-audit -f misses no record" {
	local log=$SPACE_ROOT/audit/scope+many/current.jsonl seen=$BATS_TEST_TMPDIR/seen count size follower round writer writers
	count=$(scaled 16)
	put FIRST --host a.test --scope /many
	space-audit -f --scope /many -o secret >"$seen" 3>&- &
	follower=$!
	eventually grep -q FIRST "$seen"
	for round in 1 2 3; do
		# Pad the log until it is a few records short of the size at which it rotates.
		size=$(stat -c %s "$log")
		yes "$(printf '%1023s' '')" | head -n $(((4 << 10) - size / 1024 - 2)) >>"$log"
		writers=()
		for writer in {1..8}; do
			for ((n = 0; n < count; n++)); do put "K${round}_${writer}_$n" --host a.test --scope /many; done &
			writers+=($!)
		done
		wait "${writers[@]}"
	done
	put LAST --host a.test --scope /many
	eventually grep -q LAST "$seen"
	kill "$follower"
	same "$(find "${log%/*}" -name '*Z.jsonl' | wc -l)" 3
	same "$(jq -r 'select(.scope == "/many").secret' "${log%/*}"/* | sort -u | wc -l)" $((24 * count + 2))
	same "$(wc -l <"$seen")" $((24 * count + 2))
	same "$(space-audit --scope /many -o secret)" "$(<"$seen")"
	rm -r "${log%/*}"
}

@test "rekey encrypts every secret with a new key, and a kill at any step leaves every secret usable" {
	local old step
	states() { space-secret ls -o state | xargs; }
	put KEY --host a.test
	put KEY --scope /acme --host a.test
	for step in 1 2 3 4; do
		run -137 strace -o /dev/null -e inject=renameat,renameat2,rename:signal=KILL:when=$step space-secret rekey
		same "$(states)" 'ready ready'
	done
	old=$(<"$SPACE_ETC/vault.key")
	run -0 space-secret rekey
	same "$(<"$(grep -o '/.*vault.key.[0-9a-f]*' <<<"$output")")" "$old"
	[[ $(<"$SPACE_ETC/vault.key") != "$old" ]]
	rm "$SPACE_ETC"/vault.key.*
	same "$(states) $(stat -c %a "$SPACE_ETC/vault.key")" 'ready ready 600'
	SPACE_SCOPE=/acme refuses 5 '' space-secret rekey
	sed -i s/a.test/b.test/ "$SECRETS/KEY+acme.json"
	refuses 1 'not replaced: in the scope /acme: KEY: .* damaged' space-secret rekey
	same "$(cd "$SPACE_ETC" && echo vault.key*)" vault.key
}
