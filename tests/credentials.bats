#!/usr/bin/env bats
# Tests of OAuth secrets, AWS secrets, and the credentials of space-agent. They check what the API's server
# received and what the guest saw.
# shellcheck disable=SC2016,SC2154

load common
load agent
load mock-internet/internet
load mock-internet/api
load mock-internet/sandbox
load terminal

TOKEN_URL=https://login.test/oauth/token
AWS_KEY=AKIDTEST:aws/secret+access0key1for2tests # as in api_server.py

oauth_secret() { space-secret set LOGIN --host api.test --oauth "$TOKEN_URL" "$@"; }
aws_secret() { space-secret set AWS --host echo.test --host h2.test --host api.test:443 --aws "$@"; }
refreshes() { internet_log api | grep -c '^200 POST login.test'; }
status_of() { guest "${2:-s}" "curl -sS -o /dev/null -w '%{http_code}' $1"; }

setup_file() {
	internet_start
	api_start api.test login.test
	printf '%s\n' LOGIN AWS | xargs -I @ sh -c 'echo unused-value | space-secret set @ --host a.test'
	space-create --name s --secret LOGIN --secret AWS >/dev/null
}
teardown_file() {
	remove_all
	api_stop
	internet_stop
	rm -f "$SPACE_ROOT"/secrets/*
}
setup() {
	allow_only {api,login,echo,h2}.test
	rm -rf "$SPACE_ROOT"/{secrets,audit}/*
	api_log_in 3600
	internet_clear_logs
}
teardown() {
	term kill-server 2>/dev/null || true
	space-ls -q -l agent.name | space-rm -f -
}

@test "an OAuth secret is refreshed once for all sandboxes, again when it expires, and is stored only encrypted" {
	local child one
	api_log_in 4
	oauth_secret --oauth-client my-client <<<$'{\r\n"refresh_token": "real-refresh-first", "client_secret": "a b&c"\r\n}'
	child=$(space-fork s)
	guest s 'curl -fsSZ --parallel-immediate https://api.test/[1-3]' >"$BATS_TEST_TMPDIR/seen" &
	one=$!
	like "$(guest "$child" 'curl -fsS https://api.test/')" '"credential": "\*{36}"'
	wait "$one"
	space-rm "$child"
	internet_saw api '^200 POST login.test /oauth/token form my-client a b&c$'
	sleep 2 # half of the token's lifetime
	one=$(refreshes)
	same "$(status_of https://api.test/) $(refreshes)" "200 $((one + 1))"
	# A second use of a refresh token, or an access token that had expired, would have been refused.
	internet_never_saw api '^40'
	run -1 grep -r -D skip -e real-access -e real-refresh "$SPACE_ROOT"/{secrets,audit} "$BATS_TEST_TMPDIR/seen"
	like "$(space-audit --secret LOGIN -o outcome | xargs)" 'refreshed sent'
	same "$(space-secret ls -o name,token_url,client_id)" $'LOGIN\t'"$TOKEN_URL"$'\tmy-client'
}

@test "the guest's own requests to the token endpoint get placeholders, and never reach it" {
	local path
	oauth_secret --oauth-json <<<real-refresh-first
	for path in oauth/token 'OAuth//%74oken?x'; do
		same "$(guest s "curl -fsS -d 'grant_type=refresh_token&refresh_token=real-refresh-first' 'https://login.test/$path'" |
			gojq -r '.access_token + " " + .refresh_token')" 'space-placeholder-LOGIN space-placeholder-LOGIN'
	done
	same "$(status_of https://api.test/) $(internet_log api | head -n 1)" '200 200 POST login.test /oauth/token json None None'
}

@test "a sandbox that is removed during a refresh does not lose the new refresh token" {
	local child
	oauth_secret <<<real-refresh-first
	touch "$INTERNET_DIR/hold-response"
	child=$(space-fork s)
	space-exec -d "$child" curl https://api.test/
	eventually grep -qv first "$INTERNET_DIR/refresh-token"
	space-rm "$child" 3>&- &
	sleep 0.5 # A removal that did not wait would have killed the gateway by now.
	rm "$INTERNET_DIR/hold-response"
	wait $!
	same "$(status_of https://api.test/) $(refreshes)" '200 1'
}

@test "a failed refresh gives the guest the cause but not the server's words, and a new login repairs it" {
	oauth_secret <<<real-refresh-revoked
	run -0 guest s 'curl -sS https://api.test/ https://api.test/'
	like "${lines[0]}" '^space: LOGIN: cannot refresh the access token: .* status 400 \(invalid_grant\); log in again'
	same "${lines[1]} $(internet_log api | wc -l)" "${lines[0]} 1"
	[[ $output != *revoked* ]]
	space-secret set LOGIN <<<real-refresh-first
	allow_only api.test
	like "$(guest s 'curl -sS https://api.test/')" 'cannot reach the token endpoint: the network policy refuses it'
	internet_never_saw api '^200'
	space-net allow s login.test
	same "$(status_of https://api.test/)" 200
}

@test "requests get an AWS signature that botocore accepts, with bodies that are held, streamed or too large" {
	aws_secret eu-west-1/bedrock <<<"$AWS_KEY"
	run -0 guest s 'set -e; head -c 1000000 /dev/zero >/tmp/body; c="curl -fsS -o /dev/null -w %{http_code},"
		$c --aws-sigv4 aws:amz:other:other --user "$AWS:$AWS" "https://api.test/model/a.b%3A0/invoke?b=2&a-b=%2F&a=x%20y&empty" \
			--next -fsS -o /dev/null -w %{http_code}, --path-as-is -H "X-Amz-Meta: a   b" -H "X-Amz-Meta: c" https://api.test/a/../b//c/
		$c --http2 --data-binary @/tmp/body https://api.test/
		$c --http1.1 -H "Expect: 100-continue" --expect100-timeout 600 -T - https://api.test/chunked </tmp/body
		curl -fsS --data-binary @/tmp/body https://h2.test/ | cmp - /tmp/body
		curl -sS -H "Content-Length: 40000000" --http1.1 -d x https://api.test/
		curl -sS -H "X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD" -d x https://api.test/'
	like "$output" $'^200,200,200,200,space: cannot sign a body of more than 32 MiB.*\nspace: cannot sign each chunk'
	same "$(internet_log api | grep -c 'AKIDTEST eu-west-1/bedrock None$')" 4
	internet_saw h2 'authorization: AWS4-HMAC-SHA256 Credential=AKIDTEST/'

	gojq -n --arg key "${AWS_KEY#*:}" '{ Version: 1, AccessKeyId: "AKIDTEST", SecretAccessKey: $key, SessionToken: "session0token1value" }' |
		aws_secret us-east-1/s3
	like "$(guest s 'curl -fsS -d abc "https://api.test/bucket//a%20b"')" '"AKIDTEST us-east-1/s3 \*{19}", "size": 3'
	internet_saw api 'session0token1value$'
	same "$(status_of "'https://api.test/?X-Amz-Signature=1'")" 401
	internet_saw api 'X-Amz-Signature=1 -$'
	space-secret set AWS <<<AKIDTEST:another-key:session0token1value
	like "$(guest s 'curl -sS https://api.test/')" '"signed": "[0-9a-f ]* 3a \*{56} 0a'
}

# bats test_tags=slow
@test "the bodies that are held for signing are limited in total" {
	aws_secret eu-west-1/bedrock <<<"$AWS_KEY"
	# Each upload stays unfinished, until the first response ends them all.
	same "$(guest s 'mkfifo /tmp/never; exec 5<>/tmp/never
		for _ in 1 2 3 4; do { head -c 25M /dev/zero; cat <&5; } | curl -sS --http1.1 -T . https://api.test/ & done 2>/dev/null |
			{ head -n 1; pkill cat; pkill curl; }')" 'space: too many large requests are waiting to be signed'
}

@test "the value and the options of an OAuth or AWS secret are checked, and no error repeats the value" {
	refuses 2 'expected an https URL' space-secret set A --host a.test --oauth http://login.test/token <<<x
	refuses 2 'need --oauth' space-secret set A --host a.test --oauth-json <<<x
	refuses 2 'cannot be used together' oauth_secret --aws a/b <<<x
	refuses 2 "^space-secret: the secret's value has no field refresh_token$" oauth_secret <<<'{"token": "private"}'
	refuses 2 "^space-secret: the secret's value starts with '.' but is not valid JSON$" oauth_secret <<<'{"private'
	refuses 2 'is not REGION/SERVICE' aws_secret s3 <<<a:b
	refuses 2 'expected ACCESS_KEY_ID:SECRET_ACCESS_KEY' aws_secret a/s3 <<<private
	same "$(space-secret ls)" ''
}

@test "space-agent asks for a key once, takes one from the environment or a login, and lets none into the guest" {
	local call='curl -sS -H "Authorization: Bearer ${KEY:-$TOKEN}" https://api.test/ | tee -a /dev/shm/seen >>seen'
	agent_setup
	profile sh '{ command: ["sh", "-ec"], prompt: "Your key", credentials: [
		{ variable: "KEY", prefix: "sk-", hosts: ["api.test"] },
		{ variable: "TOKEN", login_field: "tokens.refresh", login_env: { ACCOUNT: "id" },
			hosts: ["api.test"], token_url: "'"$TOKEN_URL"'" } ] }'
	term new-session -d -x 200 'bash --norc'
	enter "space-agent sh -- '$call; curl -s echo.test'; echo \"ended with \$?\""
	shows 'Your key:'
	enter " $API_KEY "
	shows '^ended with 6'
	shows 'sh: the network policy does not allow echo.test; to allow that, use --allow echo.test'
	run ! on_screen "$API_KEY"
	work "$call"
	same "$(internet_log api | grep -c "^200 .* $API_KEY")" 2
	KEY=sk-from-the-environment work "$call"
	internet_saw api '^401 .* sk-from-the-environment'

	refuses 2 'not a key that sh can use' space-agent login sh <<<other
	refuses 2 'expected JSON with the field tokens.refresh' space-agent login sh file
	space-agent login sh <(echo '{ "id": "mine", "tokens": { "refresh": "real-refresh-first" } }')
	work "$call; test \$ACCOUNT = mine; curl -s https://login.test/other | grep refuses; curl -fsS -d x $TOKEN_URL >>seen; curl -fsS echo.test" --allow echo.test --deny a.test
	internet_saw api '^200 GET api.test / real-access'
	same "$(field "$(sandbox_of sh)" 'secrets | join(" ")')" AGENT_SH_LOGIN_TOKEN
	holds_nowhere "$(sandbox_of sh)" "$API_KEY" sk-from-the-environment real-access real-refresh
}
