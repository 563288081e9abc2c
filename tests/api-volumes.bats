#!/usr/bin/env bats
# Tests of the volume routes of SPACE's API.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common
load volumes
load api/api

setup_file() {
	TOKEN=$(tenant acme)
	export TOKEN
	api_start
}

teardown_file() {
	api_stop
	remove_tokens
}

teardown() { remove_all && remove_volumes; }

@test "a volume is created once for each key, grows, and is shown as deleted after its deletion" {
	local volume first
	KEY=once api 202 POST /volumes '{"type": "ebs", "size_gib": 128}'
	holds '[.kind, .state, .target_type] == ["create_volume", "succeeded", "volume"]'
	volume=$(value .target_id) first=$reply
	KEY=once api 202 POST /volumes '{"type": "ebs", "size_gib": 128}'
	same "$reply" "$first"
	api 200 GET "/operations/$(value .id)"
	same "$reply" "$first"
	api 202 PATCH "/volumes/$volume" '{"size_gib": 256}'
	refused 400 invalid_request PATCH "/volumes/$volume" '{"size_gib": 128}'
	api 200 GET /volumes
	holds '[.volumes[] | .size_gib, .state, .sandbox_id] == [256, "available", null] and .next_after == null'
	api 202 DELETE "/volumes/$volume"
	api 200 GET "/volumes/$volume"
	holds '.state == "deleted"'
	TOKEN=$(tenant other) refused 404 not_found GET "/volumes/$volume"
	refused 404 not_found GET "/volumes/$NOBODY"
	refused 400 invalid_request GET /volumes/name
	replies_conform
}

@test "volume_mounts creates a volume that outlives the sandbox, and a refused create leaves none behind" {
	local volume
	create '"volume_mounts": [{"type": "ebs", "size_gib": 128, "permissions": "read_write", "mount": "/data"}]'
	guest "$sandbox" 'echo kept >/data/file'
	api 200 GET "/sandboxes/$sandbox"
	holds '.volume_mounts | map([.mount, .size_gib, .permissions]) == [["/data", 128, "read_write"]]'
	volume=$(value '.volume_mounts[0].volume_id')
	api 200 GET "/volumes/$volume"
	holds ".sandbox_id == \"$sandbox\" and .mount == \"/data\" and .state == \"attached\""
	refused 409 conflict DELETE "/volumes/$volume"
	details reason=volume_in_use
	rejected 409 conflict POST /sandboxes "{\"template\": \"seed\", \"volume_mounts\": [{\"volume_id\": \"$volume\", \"mount\": \"/v\"}]}"
	space-suspend "$sandbox"
	api 202 PATCH "/volumes/$volume" '{"size_gib": 129}'
	succeeds DELETE "/sandboxes/$sandbox"
	create "\"volume_mounts\": [{\"volume_id\": \"$volume\", \"permissions\": \"read_only\", \"mount\": \"/v\"}]"
	same "$(guest "$sandbox" 'cat /v/file')" kept
	refused 400 invalid_request POST /sandboxes '{"template": "seed", "volume_mounts": [{"mount": "/v"}]}'
	refused 400 invalid_request POST /sandboxes '{"template": "seed", "volume_mounts": [{"size_gib": 1, "mount": "/proc"}]}'
	fails_with conflict POST /sandboxes "{\"template\": \"seed\", \"volume_mounts\": [{\"volume_id\": \"$volume\", \"mount\": \"/etc/passwd\"}]}"
	request POST /sandboxes '{"template": "absent", "volume_mounts": [{"size_gib": 1, "mount": "/v"}]}'
	[[ $code == 202 ]] || same "$code $(space-volume ls -o id)" "404 $volume"
	replies_conform
}

@test "a list of more than 100 volumes has a second page, and a scope without disk space gets no volume" {
	local i
	space-volume create /acme/0 --size 16M
	for i in {1..100}; do space-volume clone /acme/0 "/acme/$i" >/dev/null; done
	api 200 GET /volumes
	holds '(.volumes | length) == 100 and .next_after == .volumes[-1].volume_id'
	api 200 GET "/volumes?after=$(value .next_after)"
	holds '[.volumes[].name, .next_after] == ["100", null]'
	space-scope set /acme --max-disk "$(space-df --by-scope --json | jq 'select(.scope == "/acme") | .charged_bytes / 1024 + 500 | floor')K"
	refused 409 conflict POST /volumes '{"size_gib": 1}'
	details reason=volume_capacity
	space-scope rm /acme
}
