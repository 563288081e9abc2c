# Helpers that run E2B's own SDKs as clients of space-serve. Load this file after common.
# shellcheck shell=bash

E2B_SOURCE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

# e2b_start [OPTION...]: starts a server, and points the SDKs at it with a new token. Call it in setup_file.
e2b_start() {
	local ready=$BATS_FILE_TMPDIR/ready address token
	# There must be no default route, because a misconfigured SDK would call E2B's real service.
	[[ -z $(ip route show default) ]] || { echo 'these tests run only inside tests/isolate' >&2 && return 1; }
	if [[ ${FLEET_API-} ]]; then
		address=${FLEET_API#http://}
	else
		mkfifo "$ready"
		setsid space-serve --listen 0 --domain preview.test "$@" </dev/null >"$ready" 2>>"$BATS_FILE_TMPDIR/errors" 3>&- 4>&- &
		export SERVER=$!
		disown
		read -r address <"$ready" || { cat "$BATS_FILE_TMPDIR/errors" >&2 && return 1; }
	fi
	token=$(space-token create e2b)
	export E2B_API_URL=http://$address E2B_SANDBOX_URL=http://$address E2B_VOLUME_API_URL=http://$address
	export E2B_API_KEY=e2b_${token#spt_} E2B_DOMAIN=preview.test
	unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
	# Node looks for packages only in a module's own directory and its parents, so the modules are copied.
	cp "$E2B_SOURCE"/*.mjs "$BATS_FILE_TMPDIR"
	ln -s "$BUILD/test/e2b-node/node_modules" "$BATS_FILE_TMPDIR"
}

# Undoes e2b_start, and removes all sandboxes. Call it in teardown_file.
e2b_stop() {
	[[ ${FLEET_API-} ]] || { kill -- "-$SERVER" && eventually is_gone "$SERVER"; }
	space-token ls -q | xargs -r space-token rm
	remove_all
}

# Starts a registry with the image $IMAGE, which has busybox and a stand-in for bash. Root can log in to it, and
# so can user:sesame. The caller must load images and mock-internet/internet.
# shellcheck disable=SC2153 # images.bash sets REGISTRY
e2b_registry() {
	local server=${SERVER-}
	cd "$BATS_TEST_TMPDIR" || return
	export HOME=$PWD REGISTRY_AUTH_FILE=$PWD/auth.json IMAGE=$REGISTRY/small
	start_registry
	REGISTRY_SERVER=$SERVER SERVER=$server
	cp "$SPACE_ETC/space.conf" space.conf
	echo "upstream_ca = $PWD/certificate.pem" >>"$SPACE_ETC/space.conf"
	mkdir -p root/{bin,etc,home,root}
	printf '%s\n' '#!/bin/sh' 'exec /bin/sh "$@"' | install /dev/stdin root/bin/bash
	echo root:x:0:0::/root:/bin/sh >root/etc/passwd
	echo root:x:0: >root/etc/group
	tar -cf layer.tar -C root .
	image small:a "$BUSYBOX" layer.tar
	umoci config --image small:a --config.env OF_IMAGE=kept
	copy_image oci:small:a "docker://$IMAGE"
}

e2b_registry_stop() {
	[[ ${REGISTRY_SERVER-} ]] || return 0
	kill "$REGISTRY_SERVER"
	wait "$REGISTRY_SERVER" || true
	cp "$BATS_TEST_TMPDIR/space.conf" "$SPACE_ETC/space.conf"
	ip link delete mock-internet && umount "$INTERNET_DIR/net"
}

# Creates one sandbox for all the tests of a file to share. Exports its SANDBOX_ID and its ACCESS_TOKEN.
e2b_share() {
	local made
	made=$(curl -sS --fail-with-body -H "X-API-Key: $E2B_API_KEY" --json '{"templateID": "base", "timeout": 3600}' \
		"$E2B_API_URL/sandboxes") || { echo "$made" >&2 && return 1; }
	read -r SANDBOX_ID ACCESS_TOKEN < <(jq -r '"\(.sandboxID) \(.envdAccessToken)"' <<<"$made")
	export SANDBOX_ID ACCESS_TOKEN
}

# envd PATH [CURL_OPTION...]: calls the shared sandbox's envd API directly, for requests that no SDK sends.
envd() {
	curl -sS -m "$(seconds 60)" -H "E2b-Sandbox-Id: $SANDBOX_ID" -H 'E2b-Sandbox-Port: 49983' \
		-H "X-Access-Token: $ACCESS_TOKEN" "${@:2}" "$E2B_SANDBOX_URL$1"
}

# `js FILE [ARG...]` and `py FILE [ARG...]` run a script from this directory, with the SDK available.
js() {
	[[ $(command -v npm) && $(node -p process.features.require_module) == true ]] ||
		skip "E2B's SDK needs npm, and Node 20.19, 22.12 or later"
	node "$BATS_FILE_TMPDIR/$1" "${@:2}"
}

py() { "$BUILD/test/e2b-python/bin/python" -B "$E2B_SOURCE/$1" "${@:2}"; }
