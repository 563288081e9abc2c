#!/usr/bin/env bats
# Tests the routes of E2B's API that manage sandboxes.

load ../common
load e2b

setup_file() { e2b_start; }
teardown_file() { e2b_stop; }
teardown() { remove_all; }

# control METHOD PATH [BODY [CURL_OPTION...]]: calls E2B's control API, and prints the HTTP status and the body.
control() {
	curl -sS -o "$BATS_TEST_TMPDIR/reply" -w '%{http_code} ' -X "$1" -H "X-API-Key: $E2B_API_KEY" \
		--json "${3-}" "${@:4}" "$E2B_API_URL$2" && cat "$BATS_TEST_TMPDIR/reply"
}

@test "the README's example prints hello, and leaves no sandbox" {
	same "$("$BUILD/test/e2b-python/bin/python" -c "$(readme_block "For E2B's SDKs")")" hello
	no_sandboxes
}

@test "a sandbox can be listed, forked, paused, resumed and snapshotted, and is removed at its timeout" {
	py sandboxes.py life
	same "$(space-template ls -q)" seed:latest
}

@test "E2B's network rules become a policy that allows and denies the same destinations" { py sandboxes.py network; }

@test "a sandbox with the default open network can reach only what the scope's policy ceiling allows" {
	space-scope set /narrow --policy - <<<'{"egress": {"default_action": "deny", "allow": [{"domain": "a.test"}]}}'
	E2B_API_KEY=$(space-token create --scope /narrow narrow) py sandboxes.py ceiling
	space-scope rm /narrow
}

@test "unsupported fields are refused in E2B's error format, and a repeated Idempotency-Key creates only one sandbox" {
	local member first
	for member in '"secure": false' '"mcp": {}' '"unheardOf": 1' \
		'"network": {"egressProxy": {}}' '"network": {"denyOut": ["a.test"]}'; do
		like "$(control POST /v2/sandboxes "{\"templateID\": \"base\", $member}")" '^400 \{"code":400,"message":"[^"]+"\}$'
	done
	no_sandboxes
	first=$(control POST /v2/sandboxes '{"templateID": "base"}' -H 'Idempotency-Key: once')
	like "$first" '^201 '
	same "$(control POST /v2/sandboxes '{"templateID": "base"}' -H 'Idempotency-Key: once')" "$first"
	same "$(space-ls -q | wc -l)" 1
}

@test "sandboxes and snapshots are hidden from another scope, and an access token works only for its own sandbox" {
	local other path
	e2b_share
	other=$SANDBOX_ID
	e2b_share
	same "$(SANDBOX_ID=$other envd /health -o /dev/null -w '%{http_code}') $(envd /health -w '%{http_code}')" '401 204'
	like "$(control POST "/sandboxes/$other/snapshots" '{"name": "mine"}')" '^201 '
	local E2B_API_KEY
	E2B_API_KEY=$(space-token create --scope /stranger stranger)
	for path in GET: DELETE: GET:/metrics POST:/{connect,resume,pause,fork,snapshots} PUT:/network; do
		like "$path $(control "${path%:*}" "/sandboxes/$other${path#*:}" '{}')" ' 404 '
	done
	like "$(control POST "/sandboxes/$other/timeout" '{"timeout": 1}')" '^404 '
	same "$(control GET /v2/sandboxes) $(control GET /snapshots)" '200 [] 200 []'
	path=$(space-template ls -q | grep mine)
	like "$(control POST /sandboxes "{\"templateID\": \"$path\"}") $(control DELETE "/templates/$path")" '^404 .* 404 '
	space-template rm "$path"
}

@test "a sandbox's port is public, unless allowPublicTraffic is false, which requires the traffic access token" {
	local open guarded
	visit() { curl -sS -o /dev/null -w '%{http_code}' -H "Host: 8000-$(jq -r .sandboxID <<<"${1#201 }").$E2B_DOMAIN" "${@:2}" "$E2B_API_URL"; }
	open=$(control POST /sandboxes '{"templateID": "base"}')
	guarded=$(control POST /sandboxes '{"templateID": "base", "network": {"allowPublicTraffic": false}}')
	# A 502 means that the request was let through, because nothing listens on that port in the guest.
	same "$(visit "$open") $(visit "$guarded")" '502 403'
	same "$(visit "$guarded" -H "e2b-traffic-access-token: $(jq -r .trafficAccessToken <<<"${guarded#201 }")")" 502
	# The code interpreter's port is never public.
	visit() { curl -sS -o /dev/null -w '%{http_code}' -H "Host: 49999-$(jq -r .sandboxID <<<"${open#201 }").$E2B_DOMAIN" -H "$1" "$E2B_API_URL"; }
	same "$(visit 'A: b') $(visit "X-Access-Token: $(jq -r .envdAccessToken <<<"${guarded#201 }")")" '401 401'
	same "$(visit "X-Access-Token: $(jq -r .envdAccessToken <<<"${open#201 }")")" 502
	same "$(visit "e2b-traffic-access-token: $(jq -r .trafficAccessToken <<<"${open#201 }")")" 502
}
