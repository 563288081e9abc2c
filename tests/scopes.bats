#!/usr/bin/env bats
# Tests of the separation of tenants: tokens, confined callers, quotas, policy ceilings and credential rules.
# shellcheck disable=SC2016

load common
load mock-internet/internet
load mock-internet/sandbox

# as SCOPE COMMAND...: runs the command as a caller that is confined to SCOPE.
as() { SPACE_SCOPE=$1 SPACE_ACTOR=token:tester "${@:2}"; }
put() { space-secret set "$@" <<<'sk-0123456789abcdef'; }
# ceiling SCOPE EGRESS: sets the scope's policy ceiling. EGRESS is its `egress` object, in jq's notation.
ceiling() { jq -n "{egress: ({default_action: \"deny\"} + $2)}" | space-scope set "$1" --policy -; }
allows() { space-net show "$1" | jq -r '.egress.allow[][]' | xargs; }
# lend SECRET HOST HEADER [REST]: gives the sandbox `s` a policy with one credential rule, which sends SECRET
# to HOST in HEADER. REST has the policy's other fields.
lend() {
	policy '{allow: [{domain: "echo.test"}]}' "${4:-null} + {network_credential_rules: [{rule_id: \"r\",
		destination: {exact_host: \"$2\", path_prefix: \"/v1\"}, supported_http_methods: [\"GET\", \"POST\"],
		credential_header_bindings: [{header_name: \"$3\", credential_reference_id: \"$1\"}]}]}"
}

setup_file() {
	internet_start
	start_sandbox s --scope /acme/web
	space-create --name other --scope /acme-2 >/dev/null
}
teardown_file() {
	remove_all
	internet_stop
}
teardown() {
	rm -f "$SPACE_ROOT"/{secrets,tokens,scopes}/*
	space-ls -q -l spare | space-rm -
	policy '{}'
}

@test "a token is printed once, is stored only as a hash, and can be listed and removed" {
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

@test "to a confined caller, a sandbox in another scope appears not to exist" {
	local id reference tool
	id=$(field other id)
	for reference in "$id" "${id: -12}" other /acme-2/other; do
		for tool in inspect logs stats rm pause 'net show' ps fork; do
			# shellcheck disable=SC2086 # a verb may follow
			refuses 3 ": $reference: no such sandbox$" as /acme space-$tool "$reference"
		done
		refuses 125 ": $reference: no such sandbox$" as /acme space-exec "$reference" true
	done
	same "$(as /acme space-ls -o name) $(as /acme space-stats -o name) $(as /acme space-df -q | grep -v ^audit/scope+acme)" 's s /acme/web/s'
	same "$(as /acme/web/below space-ls)" ''
	same "$(as /acme space-audit -o scope | sort -u | grep -v '^/acme$')" /acme/web
	as /acme space-set s -l seen=yes
	same "$(space-audit --sandbox s -o actor | tail -n 1)" token:tester
}

@test "a confined caller cannot name another scope or act on the whole store, and a malformed SPACE_SCOPE is refused" {
	local scope tool
	for tool in ls audit create; do
		refuses 5 '/acme-2 is outside' as /acme "space-$tool" --scope /acme-2
	done
	for tool in gc doctor init; do
		refuses 5 'whole store' as /acme "space-$tool"
	done
	refuses 5 'whole store' as /acme space-destroy "$BATS_TEST_TMPDIR"
	for scope in '' acme /acme/.. //; do
		refuses 2 'SPACE_SCOPE: .* is not a valid scope' as "$scope" space-ls
	done
}

@test "a confined caller sees a secret of a higher scope only if the secret is inherited, and cannot change the secret" {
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

@test "a template that belongs to a scope is visible only in that scope and the scopes above and below it" {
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

@test "scope limits can be set individually, listed and removed, but a confined caller cannot change them" {
	space-scope set /acme --max-sandboxes 3 --max-memory 2G --max-cpus 4 --max-disk 3G
	space-scope set /acme --max-sandboxes none
	ceiling /acme-2 '{}'
	like "$(space-scope ls | xargs)" '^/acme 1 - 536870912 2147483648 false 1 4 [0-9]+ 3221225472 /acme-2 1 - 536870912 - true 1 - [0-9]+ -$'
	same "$(space-scope show /acme-2 | jq -r .policy.egress.default_action)" deny
	same "$(as /acme space-scope ls -q)" /acme
	refuses 5 'outside' as /acme space-scope show /acme-2
	refuses 5 'whole store' as /acme space-scope set /acme --max-memory none
	refuses 5 'whole store' as /acme space-scope rm /acme
	refuses 2 'expected --max' space-scope set /acme
	space-scope set /acme-2 --policy none
	refuses 3 'scope /acme-2 has no limits' space-scope rm /acme-2

	echo '{' >"$SPACE_ROOT/scopes/limits+acme.json"
	refuses 1 'limits of scope /acme are damaged' space-create --scope /acme/web
	space-scope rm /acme
	same "$(space-scope ls)" ''
}

@test "a sandbox quota counts every state, every quota includes the scopes below, and a refused request starts nothing" {
	local bases
	bases=$(ls "$SPACE_ROOT/bases")
	space-suspend other
	space-scope set /acme-2 --max-sandboxes 1
	refuses 75 'quota of scope /acme-2 would be exceeded; the maximum number of concurrent sandboxes is 1$' space-create --scope /acme-2/below --memory 256M --wait 1h
	same "$(as /acme-2 space-fork --json other 2>&1 | jq -r .cause)" EDQUOT
	space-scope set / --max-memory 1023M
	refuses 75 'quota of scope / would be exceeded; .* of memory' as /acme space-create
	space-scope set / --max-memory 1024M
	refuses 75 'quota of scope / would be exceeded' space-fork -c 2 -l spare=1 s
	same "$(space-ls -o name | xargs) $(ls "$SPACE_ROOT/bases")" "s other $bases"
}

@test "a label or an environment variable called scope does not hide a sandbox from its tenant or its quota" {
	space-scope set /acme-2 --max-sandboxes 2
	as /acme-2 space-create --name disguised -l spare=1 -l scope=/elsewhere -e scope=/elsewhere
	same "$(as /acme-2 space-ls -o name | xargs)" 'other disguised'
	refuses 75 'quota of scope /acme-2 would be exceeded' as /acme-2 space-create -l spare=1
}

@test "concurrent creates and forks fill a quota exactly" {
	local pid pids=() made=0 status
	space-scope set /acme-2 --max-sandboxes 3
	for _ in 1 2 3 4; do
		as /acme-2 space-create -l spare=1 3>&- &
		pids+=($!)
		space-fork -l spare=1 other 3>&- &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		status=0
		wait "$pid" || status=$?
		like "$status" '^(0|75)$'
		made=$((made + (status == 0)))
	done
	same "$made $(space-ls -q --scope /acme-2 | wc -l)" '2 3'
}

@test "no way of setting a sandbox's policy can exceed the policy ceilings of its scope and the scopes above" {
	ceiling /acme '{allow: [{wildcard_domain: "*.test"}], deny: [{domain: "decoy.test"}]}'
	ceiling /acme/web '{allow: [{domain: "a.test"}, {domain: "example.com"}]}'
	refuses 5 "'allow b.test' exceeds the policy ceiling of /acme/web$" space-net allow s a.test b.test
	refuses 5 "'allow example.com' exceeds the policy ceiling of /acme$" space-net allow s example.com
	refuses 5 "'default allow'" policy '{default_action: "allow"}'
	refuses 5 "'default allow'" space-set s --spec - <<<'{"policy": {"egress": {"default_action": "allow"}}}'
	refuses 5 "'tls_interception off'" policy '{allow: [{domain: "a.test"}]}' '{tls_interception: "off"}'
	refuses 5 "'allow public'" space-create --scope /acme/db --allow public
	space-template tag seed wide
	space-template set wide --allow public
	refuses 5 "'allow public'" space-create --scope /acme/db wide
	space-template rm wide

	space-create --scope /acme/db --name db -l spare=1 --allow '*.test'
	run -5 space-net check db https://decoy.test/
	refuses 5 "cannot revoke 'deny decoy.test', which a policy ceiling" space-net revoke db decoy.test
}

@test "without a policy ceiling, a confined caller can allow only public addresses" {
	as /acme space-net allow s public a.test:22
	refuses 5 "'allow 10.77.0.0/16' .* public addresses" as /acme space-net allow s 10.77.0.0/16
	refuses 5 'public addresses' as /acme space-create --allow private.test=10.0.0.0/8
	space-net allow s 10.77.0.0/16
	refuses 5 'public addresses' as /acme space-fork s
	ceiling /acme '{default_action: "allow", allow: [{cidr: "10.0.0.0/8"}]}'
	as /acme space-net allow s 10.78.0.0/16
}

@test "a new policy ceiling at once narrows the policies of running sandboxes, and policies being created or edited" {
	local pids=() id
	allow_only public
	space-net allow other a.test b.test
	guest s 'curl -fsS http://b.test/'
	space-create --scope /acme -l spare=1 --allow public 3>&- &
	pids+=($!)
	space-fork -l spare=1 s 3>&- &
	pids+=($!)
	for _ in {1..20}; do space-net allow s b.test || true; done 3>&- &
	pids+=($!)
	ceiling / '{allow: [{domain: "a.test"}]}'
	wait "${pids[@]}" || true
	for id in $(space-ls -q); do
		same "$(allows "$id")" a.test
	done
	guest s 'curl -fsS http://a.test/ && ! curl -fsS http://b.test/'
}

@test "a credential rule is refused unless the scope may use the secret, and the secret is for that host and header" {
	put KEY --host echo.test --scope /acme --inherit
	put THEIRS --host echo.test --scope /acme-2
	refuses 3 'THEIRS: no such secret' lend THEIRS echo.test authorization
	refuses 2 'may not be sent to a.test:443' lend KEY a.test authorization
	refuses 2 'not configured for the header x-key' lend KEY echo.test x-key
	refuses 2 'cannot be used when tls_interception is "off"' lend KEY echo.test authorization '{tls_interception: "off"}'
	lend KEY Echo.test Authorization
	space-net show s >"$BATS_TEST_TMPDIR/shown"
	same "$(jq -c .network_credential_rules "$BATS_TEST_TMPDIR/shown")" \
		'[{"rule_id":"r","destination":{"exact_host":"echo.test","port":443,"path_prefix":"/v1"},"credential_header_bindings":[{"header_name":"authorization","credential_reference_id":"KEY"}],"supported_http_methods":["GET","POST"]}]'
	refuses 3 'KEY: no such secret' space-create --scope /acme-2 --policy "$BATS_TEST_TMPDIR/shown"
	space-secret rm --scope /acme KEY
	space-net deny s b.test
}

@test "a credential rule adds a secret only to requests that both the rule and the secret allow" {
	put KEY --host echo.test --method GET --method PUT --scope /acme --inherit
	lend KEY echo.test authorization
	internet_clear_logs
	probe <<-END
		tls echo.test | GET echo.test /v2 => 200.* | POST echo.test /v1 => 200.* | PUT echo.test /v1 => 200.*
	END
	internet_never_saw echo sk-0123
	probe <<<'tls echo.test | GET echo.test /v1/chat => 200.*'
	same "$(internet_log echo | grep -i ^authorization)" 'Authorization: Bearer sk-0123456789abcdef'
	same "$(space-audit --sandbox s --secret KEY -o outcome | xargs)" 'out_of_bounds out_of_bounds out_of_bounds sent'

	internet_clear_logs
	put KEY --host echo.test --header X-Other --scope /acme --inherit
	probe <<<'tls echo.test | GET echo.test /v1 => 200.*'
	put KEY --host echo.test --scope /acme --inherit
	allow_only echo.test
	probe <<<'tls echo.test | GET echo.test /v1 => 200.*'
	internet_never_saw echo sk-0123
}
