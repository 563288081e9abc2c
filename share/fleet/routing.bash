# What space-serve asks: which node is to answer a request, and what the fleet holds.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016

MOST_HOPS=8
DAY=86400

address_of() { nodes | awk -v name="$1" '$1 == name { print $2; found = 1 } END { exit !found }' || fail "cannot find the address of node $1"; }

# next_node HOPS: the one after this, by name, that takes work; nothing once all have been tried.
next_node() {
	local all
	all=$(nodes) || return
	awk -v self="$NODE" -v hops="$1" -v most="$MOST_HOPS" -v draining="$([[ -e $FLEET/draining ]] && echo 1)" '
		$1 != self && $3 == "true" { if (!count++) first = $2; if (!after && $1 > self) after = $2 }
		END { if (count && (draining || (hops < count && hops < most))) print after ? after : first }' <<<"$all"
}

# route TAIL room|full HOPS [new]: prints the address of the node that is to answer, or nothing for this one.
route() {
	local next
	for _ in 1 2 3 4 5; do
		settle "$1" && lease_read "$1" || return
		if [[ $holder == "$NODE" ]]; then
			[[ -z $parcel ]] || collect "$1" || return
			: >"$FLEET/held/$1"
			[[ -e $FLEET/draining && $(compgen -G "$ROOT/sandboxes/*-$1") ]] && park "$1" && continue
			return 0
		fi
		[[ -z $holder ]] || { address_of "$holder"; return; }
		[[ $version || ${4-} ]] || return 0
		if [[ $2 != room || -e $FLEET/draining ]]; then
			next=$(next_node "$3") || return
			[[ -z $next ]] || { echo "$next" && return; }
			[[ ! -e $FLEET/draining ]] || fail 'every node is draining' || return
		fi
		if [[ $version ]]; then
			lease_change "$1" "$NODE"
		else
			lease_make sbx "$1" "$NODE" && [[ $code == 201 ]] && : >"$FLEET/held/$1" && return
		fi
	done
	fail "cannot route the request, because the Lease sbx-$1 keeps changing"
}

is_tail() { [[ $1 =~ ^[0-9a-f]{12}$ ]]; }
verb_locate() { is_tail "${1-}" && with_tail "$1" route "$1" "$2" "$3"; }
verb_place() { is_tail "${1-}" && with_tail "$1" route "$1" "$2" "$3" new; }

enrol_one() {
	[[ -d $2 && ! -e $FLEET/held/$1 ]] && lease_make sbx "$1" "$NODE" && lease_read "$1" || return 0
	[[ $holder == "$NODE" ]] || fail "sandbox ${2##*/} is on this node, but its Lease is held by ${holder:-nobody}; remove one of the two copies" || return
	[[ $parcel ]] || : >"$FLEET/held/$1"
}

# Takes a Lease for each sandbox that was made without one: by a fork, or on the command line.
verb_enrol() {
	local dir
	for dir in "$ROOT"/sandboxes/*; do
		[[ -e $FLEET/held/${dir: -12} ]] || with_tail "${dir: -12}" enrol_one "${dir: -12}" "$dir"
	done
	return 0
}

# reserve HASH TAIL: prints "taken" if that idempotency key is another sandbox's.
verb_reserve() {
	lease_make key "${1:0:48}" "$2" || return
	[[ $code == 409 ]] || return 0
	kube GET "leases/key-${1:0:48}" && jq -r --arg tail "$2" --argjson day "$DAY" \
		'select(.spec and .spec.holderIdentity != $tail and (.metadata.creationTimestamp | fromdate) > now - $day) | "taken"' <<<"$reply"
}

parked_rows() { leases sbx && jq -c '.items[].metadata.annotations."space/rows" // empty | fromjson' <<<"$reply"; }
rows_of() { curl -sSf --noproxy '*' --connect-timeout 3 -m 60 -H @<(echo "Authorization: Bearer $(<"$FLEET/peer.key")") "http://$1/fleet/rows"; }

# rows [all]: with that word, a node that does not answer is a failure.
# The Leases are read before and after the nodes, so that a sandbox that is moving is seen somewhere.
verb_rows() {
	local all name address before after work
	work=$(mktemp -d) || return
	# shellcheck disable=SC2064 # it is local
	trap "rm -rf '$work'" EXIT
	all=$(nodes) && before=$(parked_rows) || return
	while read -r name address _; do
		[[ $name == "$NODE" || -z $name ]] || { rows_of "$address" >"$work/.$name" 2>/dev/null && mv "$work"/{.,}"$name"; } &
	done <<<"$all"
	rows_of "127.0.0.1:$PORT" >"$work/$NODE" && wait && after=$(parked_rows) || return
	[[ ${1-} != all || -z $(compgen -G "$work/.[!.]*") ]] || fail 'cannot list every sandbox, because a node did not answer' || return
	cat "$work"/* - <<<"$after$before" | jq -sc --arg scope "${SPACE_SCOPE:-/}" '
		add | map(select($scope == "/" or (.scope + "/" | startswith($scope + "/")))) | unique_by(.id)[]'
}
