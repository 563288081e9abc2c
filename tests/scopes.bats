#!/usr/bin/env bats
# Tenants: tokens, the caller's scope, quotas, ceilings and credential rules.
# shellcheck disable=SC2016

load common
load world/world
load world/sandbox

# as SCOPE COMMAND...
as() { SPACE_SCOPE=$1 SPACE_ACTOR=token:tester "${@:2}"; }
put() { space-secret set "$@" <<<'sk-0123456789abcdef'; }

setup_file() {
	world_start
	start_sandbox s --scope /acme/web
	space-create --name other --scope /acme-2 >/dev/null
}
teardown_file() {
	remove_all
	world_stop
}
teardown() { rm -f "$SPACE_ROOT"/{secrets,tokens,scopes}/*; }

@test "a token is printed once, stored as its hash, listed and removed" {
	local token
	token=$(space-token create --scope /acme --expires 1d ci)
	like "$token" '^spt_[0-9a-f]{64}$'
	same "$(ls "$SPACE_ROOT/tokens")" "$(printf %s "${token#spt_}" | sha256sum | cut -d ' ' -f 1).json"
	run -1 grep -rF "${token#spt_}" "$SPACE_ROOT"/{tokens,audit}
	like "$(space-token create --json --expires 1ms brief | jq -r .token)" '^spt_'
	same "$(space-token ls -o name,scope,expired | xargs)" 'brief / true ci /acme false'
	refuses 4 'name is taken' space-token create ci
	refuses 2 'not a name' space-token create ../ci
	run -1 bash -c 'space-token create lost >/dev/full'

	same "$(as /acme space-token ls -q)" ci
	refuses 3 'brief: no such token' as /acme space-token rm brief
	refuses 5 'outside' as /acme space-token create --scope / wide
	space-token rm ci brief
	space-token rm -f ci
	same "$(space-token ls)" ''
	same "$(space-audit --scope /acme -o action,detail | grep ^token | xargs)" 'token.create ci token.remove ci'
}

@test "another scope's sandbox is like one that does not exist" {
	local id reference tool
	id=$(field other id)
	for reference in "$id" "${id: -12}" other /acme-2/other; do
		for tool in inspect logs stats rm pause 'net show' ps fork; do
			# shellcheck disable=SC2086 # a verb may follow
			refuses 3 ": $reference: no such sandbox$" as /acme space-$tool "$reference"
		done
		refuses 125 ": $reference: no such sandbox$" as /acme space-exec "$reference" true
	done
	same "$(as /acme space-ls -o name) $(as /acme space-stats -o name) $(as /acme space-df -q)" 's s /acme/web/s'
	same "$(as /acme/web/below space-ls)" ''
	same "$(as /acme space-audit -o scope | sort -u | grep -v '^/acme$')" /acme/web
	as /acme space-set s -l seen=yes
	same "$(space-audit --sandbox s -o actor | tail -n 1)" token:tester
}

@test "--scope stays inside the caller's, and a malformed one opens nothing" {
	local scope tool
	for tool in ls audit create; do
		refuses 5 '/acme-2 is outside' as /acme "space-$tool" --scope /acme-2
	done
	for tool in gc doctor init; do
		refuses 5 'whole store' as /acme "space-$tool"
	done
	refuses 5 'whole store' as /acme space-destroy "$BATS_TEST_TMPDIR"
	for scope in '' acme /acme/.. //; do
		refuses 2 'SPACE_SCOPE: .* is not a scope' as "$scope" space-ls
	done
}

@test "a secret from above is listed only if it is inherited, and cannot be changed" {
	put SHARED --host echo.test --inherit
	put PRIVATE --host echo.test
	put THEIRS --host echo.test --scope /acme-2 --inherit
	as /acme put OWN --host echo.test
	same "$(as /acme space-secret ls -o name,scope | xargs)" 'OWN /acme SHARED /'
	refuses 3 'no such secret' as /acme space-secret rm SHARED
	refuses 5 'outside' as /acme space-secret rm --scope / SHARED
	refuses 2 'no such secret' as /acme put SHARED
	refuses 3 'no such secret' as /acme space-set s --secret PRIVATE
	refuses 3 'no such secret' as /acme space-set s --secret THEIRS
	as /acme space-set s --secret SHARED
	space-set s --remove-secret SHARED
}

@test "a template with a scope exists only in, above and below it" {
	local digest scope
	digest=$(space-template ls -o reference,digest | awk '$1 == "seed:latest" { print $2 }')
	space-template tag seed ours
	space-template set ours --scope /acme/web
	space-template set ours --reset
	for scope in / /acme /acme/web /acme/web/below; do
		same "$(as "$scope" space-template show --json ours)" '{"scope":"/acme/web"}'
	done
	same "$(as /acme-2 space-template ls -q)" seed:latest
	refuses 3 'ours: no such template' as /acme-2 space-template show ours
	refuses 3 'ours: no such template' as /acme-2 space-template rm ours
	refuses 3 'ours: no such template' as /acme-2 space-create ours
	refuses 3 'ours: no such template' as /acme-2 space-create "ours@$digest"

	refuses 5 'not in the caller' as /acme/web/below space-template rm ours
	refuses 5 'not in the caller' as /acme space-template tag ours seed
	refuses 5 'outside' as /acme space-template set seed --cpus 2
	refuses 5 'outside' as /acme space-template set ours --scope /
	as /acme-2 space-template tag seed theirs
	same "$(as /acme space-template ls -q | xargs)" 'ours:latest seed:latest'
	as /acme space-template rm ours
	space-template rm theirs
}
