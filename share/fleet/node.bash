# The life of a node: joining, its chores, and leaving.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016

TICK_SECONDS=5
TICKS_A_ROUND=12
DRAINS_AT_ONCE=4
DRAIN_ROUNDS=12
# A Lease with nothing behind it may be that of a create that is about to be recorded.
GRACE_SECONDS=600

# For jq: a sleeper that is to be stopped or deleted in time stays on a node, as only a node can do that.
IS_TIMED='(.expires_at != null or
	any(.stages[].action, (select(.stages != []) | .idle_action); . == "stop" or . == "delete"))'

derive_key() { { echo "$1" && tr -d '[:space:]' <"$ETC/vault.key"; } | sha256sum | cut -c 1-64; }

join() {
	local host=${KUBERNETES_SERVICE_HOST:?not set; space-fleet serve must run in a Kubernetes pod}
	[[ $(<"$ETC/vault.key") =~ ^[0-9a-f]{64}[[:space:]]*$ ]] || fail "$ETC/vault.key must have 64 hexadecimal digits" || return
	NODE=${SPACE_FLEET_NODE:?} NAMESPACE=$(<"$ACCOUNT/namespace") PORT=8080
	BUCKET=${SPACE_FLEET_BUCKET:?} PARK_SECONDS=${SPACE_FLEET_PARK_SECONDS:-300}
	CLUSTER=https://$([[ $host == *:* ]] && echo "[$host]" || echo "$host"):$KUBERNETES_SERVICE_PORT
	[[ $PARK_SECONDS =~ ^[0-9]+$ ]] || fail 'SPACE_FLEET_PARK_SECONDS must be a whole number of seconds' || return
	# A drain has closed the store until the next boot, and a new pod is none. At first there is no store.
	space-wake --boot 2>/dev/null
	space-init || return
	umask 077
	rm -rf "$FLEET"/{held,draining}
	mkdir -p "$FLEET"/{held,routes,leaving,locks,tags,known} "$ROOT"/api/pending &&
		derive_key link >"$ROOT/api/link.key" && derive_key peer >"$FLEET/peer.key" &&
		declare -p NODE NAMESPACE PORT BUCKET PARK_SECONDS CLUSTER >"$FLEET/node" && settle_all && verb_exchange >/dev/null && end_fetches
}

settle_all() {
	local dir
	for dir in "$FLEET"/leaving/*; do with_tail "${dir: -12}" settle "${dir: -12}" || return; done
}

end_fetch() { give_back "$1" || { [[ $holder == "$NODE" && $parcel ]] && unpack "$1"; }; }

# Those that were cut short, or are under way.
end_fetches() {
	local name
	leases sbx "space/holder=$NODE" || return
	for name in $(jq -r '.items[].metadata | select(.annotations."space/parcel") | .name' <<<"$reply"); do
		with_tail "${name: -12}" end_fetch "${name: -12}"
	done
	return 0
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
	[[ $3 == all ]] || kept+=("$ROOT"/api/{,scope*/}histories/*-"$1")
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
keep_exchanging() { while sleep "$TICK_SECONDS"; do verb_exchange >/dev/null; done; }

keep_house() {
	local tick
	for ((tick = 1; ; tick++)); do
		verb_enrol
		sleep "$TICK_SECONDS"
		[[ ! -e $FLEET/draining ]] || continue
		settle_all
		locked templates reconcile_templates
		park_sleepers
		((tick % TICKS_A_ROUND)) || { reclaim_due; space-gc; release_leases unused; find "$FLEET/routes" -type f -mmin +1 -delete; }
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

# Prints the tails of the sandboxes that are in the store, or half way out of it.
own_tails() { printf '%s\n' "$ROOT"/sandboxes/* "$FLEET"/leaving/* | grep -oE '[0-9a-f]{12}$' | sort -u; }

drain_round() {
	local tail
	end_fetches
	space-suspend --shutdown
	verb_enrol
	for tail in $(own_tails); do
		while (($(jobs -rp | wc -l) >= DRAINS_AT_ONCE)); do wait -n; done
		with_tail "$tail" park "$tail" &
	done
	wait
}

# An operation that is under way may yet make a sandbox, or keep one from being handed over.
verb_drain() {
	local round
	: >"$FLEET/draining"
	verb_sync
	for ((round = 1; round <= DRAIN_ROUNDS; round++)); do
		drain_round
		[[ $(ls "$ROOT/api/pending")$(own_tails) ]] || break
		sleep "$round"
	done
	release_leases all
	[[ -z $(own_tails) ]] || fail "cannot move $(own_tails | wc -l) sandboxes to the bucket; they stay in this node's store until the node returns"
}
