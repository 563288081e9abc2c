#!/usr/bin/env bats
# Tests of how the gateway adds secrets to requests. They check what the servers received and what the guest
# saw.
# shellcheck disable=SC2016

load common
load mock-internet/internet
load mock-internet/sandbox

VALUE='sk-live/9f8e7d6c5b4a+zyxwvuts'
STARS='\*{29}'

put() { space-secret set "$@" <<<"$VALUE"; }
bearer() { printf 'ask GET %s HTTP/1.1~Host: %s~Authorization: Bearer space-placeholder-%s~~' "$2" "$1" "${3:-KEY}"; }
outcomes() { space-audit --secret KEY --json | jq -r 'select(.action == "secret.use").outcome' | xargs; }

setup_file() {
	internet_start
	put KEY --host echo.test
	put OTHER --host echo.test
	start_sandbox s --secret KEY --secret OTHER
	space-secret rm OTHER
}
teardown_file() {
	remove_all
	internet_stop
	rm -f "$SPACE_ROOT"/secrets/*
}
setup() {
	allow_only {a,b,echo,git,h2}.test a.test:8443
	rm -rf "$SPACE_ROOT"/{secrets,audit}/*
	put KEY --host echo.test
	internet_clear_logs
}

# bats test_tags=kvm
@test "the server receives a secret's value in place of the placeholder, and the audit log records the use" {
	guest s 'curl -fsS -H "Authorization: Bearer $KEY" "https://echo.test/v1/chat?private"'
	same "$(internet_log echo | grep -i ^authorization)" "Authorization: Bearer $VALUE"
	same "$(space-audit --sandbox s --secret KEY -o action,sandbox,secret,scope,secret_scope,host,method,path,outcome | xargs)" \
		"secret.use $(field s id) KEY / / echo.test GET /v1/chat sent"
}

@test "a secret's value appears in no guest memory, guest disk, store file, log, command line or process environment" {
	local saved=$SPACE_ROOT/tmp/saved marker=marker-$RANDOM$RANDOM$RANDOM
	mkdir "$saved"
	run -0 guest s "curl -sS https://echo.test/mirror/{plain,split} --compressed https://echo.test/mirror/gzip | tee /root/seen
		echo $marker | tee /dev/shm/marker >>/root/seen; sync"
	same "$(internet_log echo | grep -cF "$VALUE")" 3
	save changes s "$saved"
	# As a control, the same search must find a marker that the guest did have.
	same "$(grep -lF "$marker" "$saved"/* | xargs -n 1 basename | xargs)" 'disk memory'
	run -1 grep -rlF -D skip -e "$VALUE" "$SPACE_ROOT" "$SPACE_ETC"/{space.conf,vault.key}
	rm -r "$saved"
	[[ $(cat /proc/[0-9]*/{cmdline,environ} 2>/dev/null | tr '\0' ' ') != *"$VALUE"* ]]
	[[ $(space-logs s && space-net log s && space-audit --json && space-inspect s) != *"$VALUE"* ]]
}

@test "a sandbox that was not given a secret cannot use the secret, or tell that it exists" {
	start_sandbox stranger --allow echo.test
	probe stranger <<-END
		tls echo.test | $(bearer echo.test /mirror/plain) => 200 </mirror/plain Bearer space-placeholder-KEY>
		tls echo.test | $(bearer echo.test /mirror/plain ABSENT) => 200 </mirror/plain Bearer space-placeholder-ABSENT>
	END
	same "$(pgrep -c -P "$(field stranger supervisor_pid)" -x space-keeper)" 0
	space-rm stranger
	internet_never_saw echo sk-live
}

@test "the secret keeper has no capabilities and no network, and is replaced if it dies" {
	local keeper
	guest s 'curl -fsS https://echo.test/'
	keeper=$(pgrep -P "$(field s supervisor_pid)" -x space-keeper)
	same "$(grep -cE '^Cap.*:.0{16}$' "/proc/$keeper/status")" 5
	same "$(nsenter -t "$keeper" -n ip -o link | wc -l)" 1
	kill -KILL "$keeper"
	eventually is_gone "$keeper"
	guest s 'curl -fsS https://echo.test/'
	same "$(outcomes)" 'sent sent'
	like "$(space-logs s)" 'the secret keeper has ended'
}

@test "a secret is sent in a header, basic authentication or a query, over HTTP/1.1 or HTTP/2, replacing the guest's value" {
	put KEY --host echo.test --host h2.test --header X-Api-Key
	probe <<-'END'
		tls echo.test | ask GET / HTTP/1.1~Host: echo.test~x-api-key: mine~X-API-KEY: mine~Connection: x-api-key~~ => 200 .*
		h2 h2.test | stream :method=POST :scheme=https :authority=h2.test :path=/call te=trailers x-api-key=mine + message => 200 message ?grpc-status=0
	END
	same "$(internet_log echo | grep -i x-api-key)" "X-Api-Key: $VALUE"
	same "$(internet_log h2 | grep -o 'x-api-key.*')" "x-api-key: $VALUE"
	put KEY --host echo.test --basic me
	probe <<<'h2 echo.test | GET echo.test /mirror/plain => 200 </mirror/plain Basic \*+=>'
	internet_log echo | grep -Fx "Authorization: Basic $(printf %s "me:$VALUE" | base64)"
	put KEY --host echo.test --query key
	probe <<<'tls echo.test | GET echo.test /mirror/plain?a=1&key=mine&k%65y=mine&z => 200 </mirror/plain\?a=1&z&key=\*+ none>'
	internet_log echo | grep -F '?a=1&z&key=sk-live%2F9f8e7d6c5b4a%2Bzyxwvuts HTTP'
}

@test "a secret is sent only over verified TLS to its own host and port, and does not follow a redirect" {
	put KEY --host a.test --host untrusted.test --host decoy.test:80
	space-net allow s untrusted.test decoy.test
	probe <<-END
		tls b.test | $(bearer b.test /mirror) => 200 <Bearer space-placeholder-KEY>
		tcp a.test:80 | $(bearer a.test /mirror) => 200 <Bearer space-placeholder-KEY>
		tcp a.test:8443 | tls a.test | $(bearer a.test:8443 /mirror) => 200 <Bearer space-placeholder-KEY>
		tcp decoy.test:80 | $(bearer decoy.test /) => 200 .*
		tls untrusted.test | GET untrusted.test / => 502 .*
	END
	guest s 'curl -fsS --location-trusted https://a.test/away'
	internet_saw echo /arrived
	internet_never_saw echo authorization
	internet_never_saw decoy sk-live
	same "$(outcomes)" 'wrong_host not_tls wrong_host not_tls sent'
}

@test "a secret is sent only with its allowed methods and below its allowed paths, however the request spells them" {
	local path
	put KEY --host echo.test --method GET --path /open
	{
		for path in /opened /open/../x /open/%2e%2e/x '/open/..;/x' '/x?/open'; do
			echo "tls echo.test | GET echo.test $path => 200 .*"
		done
		echo 'tls echo.test | DELETE echo.test /open => 200 .*'
	} | probe
	internet_never_saw echo authorization
	probe <<<'tls echo.test | ask GET /open/a HTTP/1.1~Host: echo.test~X-HTTP-Method-Override: DELETE~~ => 200 .*'
	internet_saw echo sk-live
	internet_never_saw echo override
	put KEY --host echo.test
	probe <<<'tls echo.test | TRACE echo.test / => 200 .*'
	same "$(outcomes)" "$(printf 'out_of_bounds %.0s' {1..6})sent out_of_bounds"
}

@test "a secret's placeholder in a request body is forwarded unchanged" {
	guest s 'curl -fsS -H "X-Note: $KEY" -d "history: $KEY" https://echo.test/'
	internet_saw echo "body: b'history: space-placeholder-KEY'"
	internet_saw echo '^x-note: space-placeholder-KEY'
	same "$(internet_log echo | grep -c sk-live)" 1
}

@test "a secret grants no network access, is never added to exempt TLS, and causes other TLS to its host to be intercepted" {
	allow_only a.test
	probe <<<'tcp 203.0.113.13:443 | tls echo.test | GET echo.test / => 403 .*'
	policy '{allow: [{domain: "echo.test"}]}' '{tls_interception_exemptions: [{domain: "echo.test"}]}'
	probe <<<'tls echo.test => unopened | GET echo.test / => 200 .*'
	internet_never_saw echo authorization
	allow_only public
	probe <<-'END'
		tls a.test => unopened
		tls echo.test => opened | GET echo.test / => 200 .*
		tcp 203.0.113.10:443 | tls echo.test | GET echo.test /elsewhere => 200 echo.test
	END
	internet_saw echo sk-live
}

@test "when two secrets are for the same host and header, a request gets the secret whose placeholder it contains" {
	space-secret set OTHER --host echo.test <<<the-other-value
	probe <<-END
		tls echo.test | $(bearer echo.test / OTHER) => 200 .* | GET echo.test / => 200 .*
	END
	guest s 'curl -fsS -u "me:$OTHER" https://echo.test/'
	same "$(internet_log echo | grep -i ^authorization | cut -d ' ' -f 3 | xargs)" "the-other-value $VALUE the-other-value"
}

@test "an echoed secret is redacted from plain, gzipped and split bodies, headers and trailers, over HTTP/1.1 and HTTP/2" {
	local version how
	put KEY --host echo.test --host a.test
	for version in --http1.1 --http2; do
		run -0 guest s "curl -sS -i --compressed $version https://echo.test/mirror/{plain,gzip,split,gzip-split} https://a.test/mirror"
		[[ $output != *sk-live* && $output != *zyxw* ]]
		for how in plain gzip split gzip-split; do like "$output" "</mirror/$how Bearer $STARS>"; done
		like "${output,,}" "x-mirror: /mirror/plain bearer $STARS.*link: /mirror/split bearer $STARS.*x-trailer: /mirror/split bearer $STARS"
		like "$output" "content-encoding: gzip.*<Bearer $STARS>$|Content-Encoding: gzip.*<Bearer $STARS>$"
	done
	same "$(internet_log echo | grep -i ^accept-encoding | sort -u)" 'Accept-Encoding: gzip'
}

@test "a secret is redacted even if the request did not carry it, and a response that cannot be searched is refused" {
	put KEY --host echo.test --path /mirror
	probe <<-END
		tls echo.test | GET echo.test /mirror/plain => 200 .* | GET echo.test /kept => 200 </mirror/plain Bearer $STARS>
		tcp echo.test:80 | GET echo.test /kept => 200 </mirror/plain Bearer $STARS>
		tls echo.test | GET echo.test /mirror/br => 502 .*cannot redact secrets from a response with this Content-Encoding | GET echo.test / => 200 .*
		h2 echo.test | GET echo.test /mirror/br => 502 .*cannot redact secrets from a response with this Content-Encoding | GET echo.test / => 200 .*
	END
}

@test "an unauthenticated server cannot learn a secret from which bytes the gateway holds back for redaction" {
	local start='send POST /duplex HTTP/1.1~Host: echo.test~Transfer-Encoding: chunked~~'
	allow_only 198.51.100.66
	# The first guess matches the start of the secret and the second does not. The gateway must hold back
	# both.
	PROBE_SECONDS=1 probe <<-END
		tcp 198.51.100.66:80 | ${start}3~sk-~ | until ~~ | until sk => timeout
		tcp 198.51.100.66:80 | ${start}3~sk+~ | until ~~ | until sk => timeout
	END
}

@test "a secret is redacted even if the server encodes its punctuation differently" {
	probe <<<'tls echo.test | GET echo.test /mirror/plain?sk-live%2f9f8e7d6c5b4a%252Bzyxwvuts => 200 </mirror/plain\?sk-live%2f\*{12}%252Bzyxwvuts .*'
}

@test "a response that is being redacted still streams, arrives complete, and uses constant memory in the gateway" {
	local size before
	size=$(scaled $((40 << 20)))
	put KEY --host echo.test --host a.test --host h2.test
	head -c "$size" /dev/urandom >"$INTERNET_DIR/files/large"
	kill_gateway
	probe <<-'END'
		tls echo.test | send POST /duplex HTTP/1.1~Host: echo.test~Transfer-Encoding: chunked~~3~one~ | until one | send 3~two~ | until two | send 0~~ | until 0~~
		tls echo.test | send HEAD /mirror/gzip HTTP/1.1~Host: echo.test~~ | until ~~ => (?!.*Content-Length).*gzip.*
		tls echo.test | GET echo.test /cut => closed|502 .*the HTTP body is truncated
	END
	before=$(gateway_kib VmHWM)
	same "$(guest s 'curl -sS https://h2.test/large | sha256sum')" "$(sha256sum <"$INTERNET_DIR/files/large")"
	same "$(guest s "curl -sS --http1.1 https://echo.test/bytes/$size | wc -c")" "$size"
	# The limit allows for a slow guest, which lets a 2 MiB window fill up in buffers that grow by
	# doubling, to about 9 MiB in total.
	(($(gateway_kib VmHWM) - before < 20 << 10))
}

@test "a WebSocket handshake gets the secret's header, and the secret is redacted from the server's frames" {
	probe <<-'END'
		tls echo.test | send GET /ws/mirror HTTP/1.1~Host: echo.test~Connection: Upgrade~Upgrade: websocket~Sec-WebSocket-Extensions: permessage-deflate~Sec-WebSocket-Key: a~~ | until ~~ => HTTP/1.1 101 .* | send \x81\x83\x20\x20\x20\x20ONE | until one => \x01\x1bBearer \*{20}\x89\x00\x80\x09\*{9}\x81\x03one
	END
	internet_saw echo '^Authorization: Bearer sk-live'
	internet_never_saw echo permessage
}

@test "of several secrets with one name, a sandbox gets the secret from the nearest scope that it may use" {
	local scope
	for scope in / /acme /acme/web; do space-secret set KEY --host echo.test --scope $scope --inherit <<<"value-of-$scope"; done
	start_sandbox inner --scope /acme/web/app --secret KEY --allow echo.test
	guest inner 'curl -fsS https://echo.test/'
	space-secret set KEY --host echo.test --scope /acme/web <<<not-inherited
	guest inner 'curl -fsS https://echo.test/'
	space-secret rm KEY --scope /acme
	guest inner 'curl -fsS https://echo.test/'
	space-rm inner
	same "$(internet_log echo | grep -i ^authorization | cut -d ' ' -f 3 | xargs)" 'value-of-/acme/web value-of-/acme value-of-/'
}

# bats test_tags=slow
@test "sandboxes that share a secret's rate limit get exactly that many requests through, and then status 429" {
	local count limit
	count=$(($(scaled 6) + 2)) limit=$((5 * count + 1))
	put KEY --host echo.test --rate "$limit/1h"
	seq "$count" | xargs -P 2 -I{} space-create -l job=rate --memory 256M --secret KEY --allow echo.test >/dev/null
	run -0 bash -c 'space-ls -q -l job=rate | xargs -P 8 -I{} space-exec -n {} \
		curl -sS --no-progress-meter -Z -o /dev/null -w "%{http_code} %header{retry-after}\n" "https://echo.test/[1-10]"'
	space-ls -q -l job=rate | space-rm -
	same "$(grep -c '^200' <<<"$output") $(grep -cE '^429 3[0-9]{3}$' <<<"$output")" "$limit $((10 * count - limit))"
	same "$(internet_log echo | grep -c ^GET) $(outcomes | grep -o rate_limited | wc -l)" "$limit $((10 * count - limit))"
	# Rotating the secret does not reset the count, but the end of the rate limit's period does.
	put KEY
	probe <<<'tls echo.test | GET echo.test / => 429 .*rate limit.*'
	put KEY --host echo.test --rate 1/1s
	eventually guest s 'curl -fs https://echo.test/'
}

@test "rotating, expiring or removing a secret takes effect at the next request, even on an open connection" {
	local version
	for version in tls h2; do
		put KEY --host echo.test
		internet_clear_logs
		hold_probe <<-END
			$version echo.test | GET echo.test / => 200 .* | pause | GET echo.test / => 200 .* | pause | GET echo.test / => 200 .* | pause | GET echo.test / => 200 .*
		END
		space-secret set KEY <<<rotated-value
		proceed
		put KEY --expires 1ms
		proceed
		space-secret rm KEY
		release
		same "$(internet_log echo | grep -iE '^(GET|authorization)' | cut -d ' ' -f 3 | xargs)" \
			"HTTP/1.1 $VALUE HTTP/1.1 rotated-value HTTP/1.1 HTTP/1.1"
	done
	probe <<<"tls echo.test | $(bearer echo.test /) => 403 .*KEY: no such secret.*"
	put KEY --host echo.test --expires 1ms
	probe <<<"tls echo.test | $(bearer echo.test /) => 403 .*KEY: the secret has expired"
	same "$(outcomes)" 'sent sent expired sent sent expired missing expired'
}

@test "the network works at once after a wake, a fork or a rollback, and uses the secrets as they are at that time" {
	local child
	start_sandbox parent --allow echo.test --allow echo.test:9001
	guest parent 'curl -fsS https://echo.test/'
	space-set parent --secret KEY
	guest parent 'curl -fsS -H "Authorization: $KEY" https://echo.test/'
	space-checkpoint parent one
	space-suspend parent
	space-secret set KEY <<<rotated-value
	guest parent 'curl -fsS https://echo.test/'
	child=$(space-fork parent@one)
	guest "$child" 'curl -fsS https://echo.test/'
	space-set parent --remove-secret KEY
	space-rollback parent@one
	guest parent 'curl -fsS https://echo.test/'
	space-rm parent "$child"
	same "$(internet_log echo | grep -iE '^(GET|authorization)' | cut -d ' ' -f 3 | xargs)" \
		"HTTP/1.1 HTTP/1.1 $VALUE HTTP/1.1 rotated-value HTTP/1.1 rotated-value HTTP/1.1"
}

@test "a secret is not sent if its use cannot be written to the audit log" {
	hold_probe <<<'pause | tls echo.test | GET echo.test / => 502 .*cannot write the audit log.*'
	touch "$SPACE_ROOT/audit/uses.jsonl"
	chattr +i "$SPACE_ROOT/audit/uses.jsonl"
	release || status=$?
	chattr -i "$SPACE_ROOT/audit/uses.jsonl"
	same "${status:-0}" 0
	internet_never_saw echo ^GET
}

@test "a damaged vault file or a wrong vault key gives a clear error, and the request is not sent" {
	local file=$SPACE_ROOT/secrets/KEY.json key
	sed -i s/echo.test/decoy.test/ "$file"
	space-net allow s decoy.test
	probe <<<"tls decoy.test | GET decoy.test / => 502 .*KEY: the secret's file is damaged.*"
	truncate -s 20 "$file"
	probe <<<"tls echo.test | GET echo.test / => 502 .*KEY: the secret's file is damaged.*"
	put KEY --host echo.test
	key=$(<"$SPACE_ETC/vault.key")
	printf '%064d\n' 1 >"$SPACE_ETC/vault.key"
	run probe <<<'tls echo.test | GET echo.test / => 502 .*KEY: the secret was encrypted with another key.*'
	local results="$status $output"
	# The guest must not learn the host's paths.
	rm "$SPACE_ETC/vault.key"
	run probe <<<'tls echo.test | GET echo.test / => 502 .*KEY: cannot load the encryption key; run space-doctor on the host.*'
	echo "$key" >"$SPACE_ETC/vault.key"
	chmod 600 "$SPACE_ETC/vault.key"
	same "$results, $status $output" '0 , 0 '
	internet_never_saw echo ^GET
	internet_never_saw decoy ^GET
	same "$(outcomes)" 'unusable unusable unusable unusable'
}

# bats test_tags=slow
@test "git clones many refs and pushes a large commit, with a token that the guest never sees" {
	space-secret set KEY --host git.test --basic token <<<git-test-password
	mkdir "$INTERNET_DIR/git/private"
	clone_and_push private/many
}

@test "the git token example in space-secret(1) can fetch one repository, but cannot push or fetch another repository" {
	local clone='GIT_TERMINAL_PROMPT=0 git clone -q https://git.test/private'
	mkdir -p "$INTERNET_DIR/git/private"
	git clone -q --bare "$INTERNET_DIR/git/repo" "$INTERNET_DIR/git/private/app.git"
	git clone -q --bare "$INTERNET_DIR/git/repo" "$INTERNET_DIR/git/private/other.git"
	echo git-test-password >"$BATS_TEST_TMPDIR/token.txt"
	sed -n '/^# space-secret set GIT_TOKEN/,/token.txt$/ { s/^[#>] //; s/\\e/\\/; p }' "$BATS_TEST_DIRNAME/../man/space-secret.1" |
		sed 's/GIT_TOKEN/KEY/; s/git.example.com/git.test/; s,/team/,/private/,g' | env -C "$BATS_TEST_TMPDIR" bash -e
	same "$(guest s "$clone/app.git /var/tmp/app && cat /var/tmp/app/README")" 'hello from git'
	run -128 guest s "$clone/other.git /var/tmp/other"
	run guest s 'GIT_TERMINAL_PROMPT=0 git -C /var/tmp/app push -q origin main:pushed'
	((status != 0))
	internet_saw web 'POST /private/app.git/git-receive-pack 401'
	same "$(git -C "$INTERNET_DIR/git/private/app.git" branch)" '* main'
}

@test "the example agent in space-tour(7) calls an API with a key that the agent never sees" {
	local example
	example=$(manual_block space-tour.7 Secrets | sed 's/api.example.com/a.test/g; s,/v1/whoami,/mirror,')
	echo "$VALUE" >"$BATS_TEST_TMPDIR/key.txt"
	run -0 env -C "$BATS_TEST_TMPDIR" bash -e -c "$example" </dev/null
	like "$output" "^space-placeholder-API_KEY.<Bearer $STARS>.GET./mirror.sent$"
	space-rm agent
}

@test "header rules set headers only in HTTPS requests to their hosts, and the last matching rule wins" {
	policy '{default_action: "allow"}' '{header_rules: [
		{host: "echo.test", name: "x-team", value: "early"}, {host: "ECHO.test", name: "X-Team", value: "a {} b"},
		{host: "*.echo.test", name: "X-Below", value: "set"}, {host: "a.test", name: "X-Other", value: "set"}]}'
	space-secret rm KEY
	guest s 'curl -fsS -H "X-Team: mine" https://echo.test/ http://echo.test/'
	same "$(internet_log echo | grep -i ^x- | xargs)" 'X-Team: a {} b X-Team: mine'
	refuses 2 'exempt from TLS interception' space-net set s - <<<'{"egress": {"default_action": "allow"},
		"tls_interception_exemptions": [{"domain": "b.test"}], "header_rules": [{"host": "b.test", "name": "A", "value": ""}]}'
	space-template tag seed ruled
	refuses 2 "template's policy cannot have header_rules" space-template set ruled --policy <(space-net show s)
	space-template rm ruled
	internet_clear_logs
	guest s 'curl -sS -X TRACE https://echo.test/traced'
	internet_saw echo /traced
	same "$(internet_log echo | grep -ci ^x-team)" 0
	refuses 2 'ceiling cannot have header_rules' space-scope set /a --policy <(space-net show s)
	refuses 2 'header_rules\[0\]: port: unknown field' policy '{}' '{header_rules: [{host: "a.test", name: "A", value: "", port: 1}]}'
	refuses 2 'not a header' policy '{}' '{header_rules: [{host: "a.test", name: "Host", value: "b.test"}]}'
}

@test "an unbound secret goes only where a header rule sends it, and a rule can send no other secret" {
	local rules='{header_rules: [{host: "echo.test", name: "X-Key", value: "<{}>", secret: "free-key"}]}'
	put free-key --unbound --new --metadata '{"owner": "tests"}'
	refuses 4 'already exists' put free-key --unbound --new
	refuses 2 'only with' put free-key --unbound --inherit
	refuses 2 'object of strings' put free-key --metadata '{"a": 1}'
	put FREE --unbound
	refuses 2 'has no hosts' space-create --secret FREE
	put free-key
	same "$(space-secret ls --json | jq -c 'select(.name == "free-key") | [.unbound, .version, .metadata]')" '[true,2,{"owner":"tests"}]'
	refuses 2 'its own hosts' policy '{}' "${rules/free-key/KEY}"
	policy '{default_action: "allow"}' "$rules"
	guest s 'curl -fksS https://echo.test/ http://echo.test/ https://a.test/'
	same "$(internet_log echo | grep -i ^x-key)" "X-Key: <$VALUE>"
	same "$(space-audit --secret free-key --json | jq -r 'select(.action == "secret.use") | .host, .outcome' | xargs)" 'echo.test sent'
	# A rule that names a secret must not get the secret that later takes its name.
	policy '{default_action: "allow"}' "${rules/free-key/FREE}"
	put FREE --host echo.test
	like "$(guest s 'curl -sS -w %{http_code} https://echo.test/')" 'its own hosts.*403$'
}

@test "a secret's header cannot override the method of a request that a rule restricts" {
	space-secret set KEY --host echo.test --header X-HTTP-Method-Override <<<DELETE
	policy '{allow: [{domain: "echo.test", methods: ["GET"]}]}'
	guest s 'curl -fsS https://echo.test/arrived'
	internet_saw echo /arrived
	same "$(internet_log echo | grep -ci override)" 0
}
