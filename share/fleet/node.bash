# The life of a node: joining, its chores, and leaving.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016

TICK_SECONDS=5
TICKS_A_ROUND=12
DRAINS_AT_ONCE=4
# A Lease with nothing behind it may be that of a create that is about to be recorded.
GRACE_SECONDS=600

# For jq: a sleeper that is to be stopped or deleted in time stays on a node, as only a node can do that.
IS_TIMED='(.expires_at != null or
	any(.stages[].action, (select(.stages != []) | .idle_action); . == "stop" or . == "delete"))'

derive_key() { { echo "$1" && tr -d '[:space:]' <"$ETC/vault.key"; } | sha256sum | cut -c 1-64; }

join() {
	local host=${KUBERNETES_SERVICE_HOST:?this is no pod of Kubernetes}
	[[ $(<"$ETC/vault.key") =~ ^[0-9a-f]{64}[[:space:]]*$ ]] || fail "$ETC/vault.key must have 64 hexadecimal digits" || return
	NODE=${SPACE_FLEET_NODE:?} NAMESPACE=$(<"$ACCOUNT/namespace") PORT=8080
	BUCKET=${SPACE_FLEET_BUCKET:?} PARK_SECONDS=${SPACE_FLEET_PARK_SECONDS:-300}
	CLUSTER=https://$([[ $host == *:* ]] && echo "[$host]" || echo "$host"):$KUBERNETES_SERVICE_PORT
	[[ $PARK_SECONDS =~ ^[0-9]+$ ]] || fail 'SPACE_FLEET_PARK_SECONDS must be a number' || return
	space-init || return
	umask 077
	rm -rf "$FLEET"/{held,draining}
	mkdir -p "$FLEET"/{held,leaving,locks,tags,known} "$ROOT"/api/{credentials,pending,keys,operations,sessions,histories} &&
		derive_key link >"$ROOT/api/link.key" && derive_key peer >"$FLEET/peer.key" &&
		declare -p NODE NAMESPACE PORT BUCKET PARK_SECONDS CLUSTER >"$FLEET/node" && settle_all && verb_exchange
}

settle_all() {
	local dir
	for dir in "$FLEET"/leaving/*; do with_tail "${dir: -12}" settle "${dir: -12}" || return; done
}

park_sleepers() {
	local tail
	for tail in $(space-ls --json --state suspended --state stopped | jq -r --argjson age "$PARK_SECONDS" '
		select(('"$IS_TIMED"' | not) and (.updated_at | sub("\\.[0-9]+"; "") | fromdate) < now - $age) | .id[-12:]'); do
		with_tail "$tail" park "$tail"
	done
}

# A drain leaves those in the bucket too.
reclaim_due() {
	local tail
	for tail in $(parked_rows | jq -r ".[] | select($IS_TIMED) | .id[-12:]"); do
		with_tail "$tail" route "$tail" room 0 >/dev/null
	done
}

# release TAIL VERSION all|unused: the Lease of a sandbox that has gone. Its records need it for a day.
release() {
	local kept=("$ROOT"/sandboxes/*-"$1" "$FLEET"/leaving/*-"$1")
	[[ $3 == all ]] || kept+=("$ROOT"/api/histories/*-"$1")
	((${#kept[@]})) || has_pending_operation "$1" || { rm -f "$FLEET/held/$1" && lease_remove "sbx-$1" "$2"; }
}

# release_leases all|unused
release_leases() {
	local name version
	leases sbx "space/holder=$NODE" || return
	while read -r name version; do
		with_tail "${name: -12}" release "${name: -12}" "$version" "$1"
	done < <(jq -r --arg which "$1" --argjson grace "$GRACE_SECONDS" '.items[].metadata |
		select(.annotations."space/parcel" == null and ($which == "all" or (.creationTimestamp | fromdate) < now - $grace)) |
		"\(.name) \(.resourceVersion)"' <<<"$reply")
}

forget_keys() {
	local name version
	leases key || return
	while read -r name version; do lease_remove "$name" "$version"; done < <(jq -r --argjson day "$DAY" \
		'.items[].metadata | select((.creationTimestamp | fromdate) < now - $day) | "\(.name) \(.resourceVersion)"' <<<"$reply")
}

# A loop of its own, so that no upload holds up the removal of a token.
keep_exchanging() { while sleep "$TICK_SECONDS"; do verb_exchange; done; }

keep_house() {
	local tick
	for ((tick = 1; ; tick++)); do
		verb_enrol
		sleep "$TICK_SECONDS"
		[[ ! -e $FLEET/draining ]] || continue
		settle_all
		locked templates reconcile_templates
		park_sleepers
		((tick % TICKS_A_ROUND)) || { reclaim_due; space-gc; release_leases unused; }
		((tick % (60 * TICKS_A_ROUND))) || forget_keys
	done
}

# As the pod's first process, it also reaps the supervisors that end.
verb_serve() {
	local any=0.0.0.0
	trap 'exit 0' TERM INT
	join || return
	space-wake --boot
	keep_exchanging &
	keep_house &
	[[ $CLUSTER != *\[* ]] || any='[::]'
	space-serve --listen "$any:$PORT" "$@" &
	wait $!
}

drain_one() {
	local attempt
	for attempt in 1 2 3; do
		[[ $(compgen -G "$ROOT/sandboxes/*-$1") ]] || return 0
		with_tail "$1" park "$1" || sleep "$attempt"
	done
}

verb_drain() {
	local dir left
	: >"$FLEET/draining"
	verb_sync
	space-suspend --shutdown
	verb_enrol
	for dir in "$ROOT"/sandboxes/*; do
		while (($(jobs -rp | wc -l) >= DRAINS_AT_ONCE)); do wait -n; done
		drain_one "${dir: -12}" &
	done
	wait
	release_leases all
	left=("$ROOT"/sandboxes/*)
	((${#left[@]} == 0)) || fail "${#left[@]} sandboxes stay in this node's store, and return with it"
}
