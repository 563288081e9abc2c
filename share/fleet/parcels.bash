# Handing sandboxes to the bucket, and taking them from it.
#
# A sandbox is in a node's store only while that node holds the Lease sbx-TAIL. A Lease changes hands
# only by way of nobody: its holder uploads a parcel, takes the sandbox out of its store and then lets
# go. None is ever taken from a holder, so no clock and no partition can run a sandbox twice.
# These run under the lock of their TAIL.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016

MOST_ROW_BYTES=200000
# Release 0.1.0 had no directory for each scope.
LEDGER_PATH='^(scope(\+[A-Za-z0-9][A-Za-z0-9._-]*)*/)?(operations|sessions|keys|histories)/[a-z0-9_-]+$'

# with_tail TAIL COMMAND...: tails of one ending share a lock, so that there are few.
with_tail() { locked "tail-${1: -3}" "${@:2}"; }

has_pending_operation() { [[ $(find "$ROOT/api/pending" -lname "*-$1" -print -quit) ]]; }

# Whatever runs or changes a sandbox replaces one of these.
stamp_of() { (cd "$1" && stat -c '%n %i %y' ./*.json checkpoints/*); }

# The server's records of it: its operations, sessions and idempotency keys.
ledger_files() {
	printf '%s\n' {,scope*/}{operations,sessions,histories}/*-"$1" | grep .
	find . -path '*/keys/*' -printf '%P\n' | xargs -r grep -slF "\"tail\":\"$1\"" || true
}

# Ends a hand-over that was cut short, on whichever side of letting go that was.
settle() {
	local dirs=("$FLEET"/leaving/*-"$1")
	((${#dirs[@]})) || return 0
	lease_read "$1" || return
	if [[ $holder == "$NODE" ]]; then
		# A request to let go that has timed out could yet take effect, unless the Lease has changed since.
		lease_change "$1" "$NODE" "{\"space/kept\": \"$SRANDOM\"}" && mv -t "$ROOT/sandboxes" "${dirs[@]}"
	elif [[ -z $version ]]; then
		mkdir -p "$FLEET/orphans" && mv -t "$FLEET/orphans" "${dirs[@]}" &&
			say "the Lease sbx-$1 no longer exists, so this node's copy of the sandbox was moved to $FLEET/orphans"
	else
		rm -rf "${dirs[@]}" && (cd "$ROOT/api" && ledger_files "$1" | xargs -r rm -f)
	fi
}

# send_sandbox ID PARCEL: prints its row. A live release may have another digest on another node.
send_sandbox() {
	local row template digest thin=
	row=$(space-inspect --json "$1") || return
	read -r template digest < <(jq -r 'select(.state == "suspended" or .state == "stopped") |
		"\(.template | sub("[:@].*"; "")) \(.template_digest[7:])"' <<<"$row") || return
	[[ ! -e $ROOT/releases/$digest/disk || -e $ROOT/releases/$digest/vmstate ]] ||
		! send_release "$template" "$digest" || thin=--thin-disk
	space-export $thin "$1" | bucket rcat "$2/$1.zst" || fail "cannot upload sandbox $1 to the bucket" || return
	jq -c --arg thin "$thin" --argjson wake "$([[ -e $ROOT/sandboxes/$1/wake-at-boot ]] && echo true || echo false)" \
		--argjson most "$MOST_ROW_BYTES" '. + {thin: ($thin != ""), wake: $wake} |
		if (tojson | tojson | utf8bytelength) > $most then .notes = {} else . end' <<<"$row"
}

# withdraw DIR STAMP TAIL: unless it has changed since it was uploaded.
# shellcheck disable=SC2094 # a directory is opened, for its lock
withdraw() {
	{ flock -n 3 && [[ $(stamp_of "$1") == "$2" ]] && ! has_pending_operation "$3" && mv -t "$FLEET/leaving" "$1"; } 3<"$1"
}

hand_over() {
	local tail=$1 place=$2 dir rows=
	local -A stamps=()
	[[ $(compgen -G "$ROOT/sandboxes/*-$tail") ]] || return
	for dir in "$ROOT"/sandboxes/*-"$tail"; do
		stamps[$dir]=$(stamp_of "$dir") && rows+=$(send_sandbox "${dir##*/}" "$place") || return
	done
	rm -f "$FLEET/held/$tail"
	for dir in "${!stamps[@]}"; do withdraw "$dir" "${stamps[$dir]}" "$tail" || return; done
	sync -f "$FLEET" && (cd "$ROOT/api" && ledger_files "$tail" | xargs -r grep -H '') | bucket rcat "$place/ledger" || return
	lease_change "$tail" '' "$(jq -sc --arg place "$place" '{"space/parcel": $place, "space/rows": tojson}' <<<"$rows")"
}

# park TAIL: fails if one of its sandboxes has a VM, or is used meanwhile.
park() {
	local place=sandboxes/$1/$NODE-$EPOCHSECONDS-$SRANDOM
	settle "$1" && lease_read "$1" && [[ $holder == "$NODE" && -z $parcel ]] && ! has_pending_operation "$1" || return
	hand_over "$1" "$place"
	settle "$1" && lease_read "$1" || return
	[[ $holder == "$NODE" ]] || return 0
	bucket purge "$place" 2>/dev/null
	: >"$FLEET/held/$1"
	return 1
}

# take_sandbox ID [OPTION...]: its mark in fleet/needs-parcel stays unless all of its memory is known to
# work here. The mark comes first, so that it also holds if this is cut short after the import.
take_sandbox() {
	local told status=0 mark=$FLEET/needs-parcel/$1
	mkdir -p "${mark%/*}" && : >"$mark" || return
	told=$({ bucket cat "$parcel/$1.zst" | space-import --json --cold "${@:2}" >/dev/null; } 2>&1) || status=$?
	[[ -z $told ]] || say "$1: $(jq -Rr '(fromjson? | objects | .message) // .' <<<"$told")"
	if ((status != 0)); then
		[[ -d $ROOT/sandboxes/$1 ]] || rm "$mark"
	elif jq -se 'all(.reason != "memory_dropped" and .reason != "restore_failed")' <<<"$told" &>/dev/null; then
		rm "$mark"
	fi
	return "$status"
}

take_ledger() {
	local records path line
	local -A begun=()
	records=$(bucket cat "$parcel/ledger") || return
	while IFS=: read -r path line; do
		[[ $path =~ $LEDGER_PATH ]] || continue
		[[ ${begun[$path]-} ]] || { begun[$path]=yes && mkdir -p "$ROOT/api/${path%/*}" && : >"$ROOT/api/$path"; }
		printf '%s\n' "$line" >>"$ROOT/api/$path"
	done <<<"$records"
	sync -f "$ROOT/api"
}

# unpack TAIL: of a Lease that is ours and has just been read. It can be repeated if it is cut short.
unpack() {
	local rows id name digest thin wake options marks waking=()
	rows=$(jq -r '.metadata.annotations."space/rows" | fromjson[] |
		"\(.id) \(.name // "-") \(.template_digest[7:]) \(.thin) \(.wake)"' <<<"$reply") || return
	while read -r id name digest thin wake; do
		[[ $id =~ ^sbx_[0-9a-f-]{36}$ && $digest =~ ^[0-9a-f]{64}$ ]] || continue
		[[ $wake != true ]] || waking+=("$id")
		[[ ! -d $ROOT/sandboxes/$id ]] || continue
		options=()
		# Names are unique only on one node.
		[[ $name == - || -z $(find -L "$ROOT/names" -maxdepth 1 -type d \( -name "$name" -o -name "$name+*" \)) ]] ||
			options=(--name "${name:0:50}-$1")
		if [[ $thin == true && ! -d $ROOT/releases/$digest ]]; then
			locked templates with_release "$digest" take_sandbox "$id" "${options[@]}"
		else
			take_sandbox "$id" "${options[@]}"
		fi || fail "cannot import sandbox $id from $parcel in the bucket" || return
	done <<<"$rows"
	take_ledger && lease_change "$1" "$NODE" '{"space/parcel": null, "space/rows": null}' || return
	marks=("$FLEET"/needs-parcel/*-"$1")
	if ((${#marks[@]})); then
		say "sbx-$1: the saved memory may not run on this node, so a copy stays in the bucket under $parcel"
		rm "${marks[@]}"
	else
		bucket purge "$parcel"
	fi
	((${#waking[@]} == 0)) || space-wake --warm "${waking[@]}" || say "cannot wake ${waking[*]}, which was running on its previous node"
}

# give_back TAIL: a parcel of which nothing has come is for any node to try.
give_back() {
	lease_read "$1" && [[ $holder == "$NODE" && $parcel && -z $(compgen -G "$ROOT/sandboxes/*-$1") ]] && lease_change "$1" ''
}

# collect TAIL: as unpack.
collect() { unpack "$1" || { give_back "$1"; false; }; }
