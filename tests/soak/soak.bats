#!/usr/bin/env bats
# Runs soak.py with the options in $SOAK, and then checks that everything it created can be removed without a
# trace.

load ../common

unset BATS_TEST_TIMEOUT

setup() {
	own_store "$BATS_TEST_TMPDIR" 'max_memory = 1T'
	space-init --json --size 8G >"$SPACE_ETC/machine"
}
teardown() { space-destroy "$SPACE_ROOT"; }

used_megabytes() { btrfs subvolume sync "$SPACE_ROOT" >/dev/null && sync -f "$SPACE_ROOT" && df -m --output=used "$SPACE_ROOT" | tail -n 1; }

no_operations() { ! pgrep -x space-operate -r R,S,D >/dev/null; }

empty_store() {
	eventually no_operations
	space-pool --memory 192M seed 0
	remove_all
	space-volume ls -q | xargs -r space-volume rm
	space-template ls -q | grep -v '^seed:' | xargs -r space-template rm
	space-template prune
	# space-gc removes the API server's records after a day, and temporary files after an hour. It takes three
	# passes, because a rewritten history file lasts another day, and so does an emptied directory.
	for _ in records histories directories; do
		find "$SPACE_ROOT" \( -path '*/api/*' -o -name '.new-*' \) -exec touch -h -d '2 days ago' {} +
		rm -f "$SPACE_ROOT"/api/{access.log,link.key}
		space-gc
	done
}

serve() {
	local output
	exec {output}< <(exec space-serve --listen 0 3>&-)
	SERVER=$!
	read -r -u "$output" SOAK_ADDRESS
	export SOAK_ADDRESS SOAK_TOKEN
	export E2B_API_URL=http://$SOAK_ADDRESS E2B_SANDBOX_URL=http://$SOAK_ADDRESS E2B_API_KEY=e2b_${SOAK_TOKEN#spt_}
}

@test "under a random mix of operations, kills and attacks, nothing is lost and nothing leaks" {
	local used verdict=0
	# There must be no default route, because a misconfigured SDK would call E2B's real service.
	same "$(ip route show default)" ''
	unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
	SOAK_TOKEN=$(space-token create soak)
	# These commands create the files that a store makes once and then keeps, so that those do not count as
	# leaks.
	serve
	kill "$SERVER"
	mkdir -p "$SPACE_ROOT/api/pending"
	space-secret set FIRST --host a.test <<<a-value-of-no-worth
	space-secret rm FIRST
	space-pool --memory 192M seed 1
	empty_store
	take_inventory
	used=$(used_megabytes)

	serve
	# shellcheck disable=SC2086 # a list of words
	PYTHONPATH=$BATS_TEST_DIRNAME/../bench "$BUILD/test/e2b-python/bin/python" -B "$BATS_TEST_DIRNAME/soak.py" ${SOAK-} >&3 || verdict=$?
	kill "$SERVER"
	same "$verdict" 0

	empty_store
	nothing_left
	echo "# megabytes used before and after: $((used)) $(($(used_megabytes)))" >&3
	(($(used_megabytes) < used + 32))
}
