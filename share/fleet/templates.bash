# Templates. A release lies in the bucket as releases/DIGEST.zst. fleet/tags/NAME:TAG, which all nodes
# share, has its digest. A node fetches one when it first needs it, and
# then follows the tag; fleet/known has what the two were when they last agreed.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016

# A release is unpacked under this name, which no tenant can see.
PASSAGE=fleet.passage

# Prints the digest that a tag has in the store.
own_tag() { readlink "$ROOT/templates/${1/://}" | grep -oE '[0-9a-f]{64}$'; }

remember_tag() { echo "$(own_tag "$1") $(<"$FLEET/tags/$1")" >"$FLEET/known/$1"; }

# send_release NAME DIGEST. It has its name only once it is whole.
send_release() {
	local draft=drafts/$NODE-$SRANDOM
	[[ $(bucket lsf "releases/$2.zst" 2>/dev/null) == "$2.zst" ]] && return
	space-export --no-bases --template "$1@sha256:$2" | bucket rcat "$draft" &&
		bucket moveto "$draft" "$BUCKET/releases/$2.zst" && return
	bucket deletefile "$draft" 2>/dev/null
	fail "cannot upload release $2 of template $1 to the bucket"
}

# with_release DIGEST COMMAND...: runs it while $PASSAGE is that release.
with_release() {
	local status=0
	bucket cat "releases/$1.zst" | space-import --cold --scope /fleet.passage --name "$PASSAGE" >/dev/null && "${@:2}" || status=$?
	space-template rm "$PASSAGE" 2>/dev/null || rm -rf "${ROOT:?}/templates/$PASSAGE"
	((status == 0)) || fail "cannot download and use template release $1"
}

fetch_tag() {
	local digest scope=/ defaults=$ROOT/templates/${1%:*}/.defaults.json
	read -r digest <"$FLEET/tags/$1" && [[ $digest =~ ^[0-9a-f]{64}$ ]] || return
	# The template's defaults, which hold its scope, have come before its tags.
	[[ ! -e $defaults ]] || scope=$(jq -er '.scope // "/"' "$defaults") || return
	[[ $(own_tag "$1") == "$digest" ]] ||
		with_release "$digest" space-template tag --scope "$scope" "$PASSAGE" "$1" >/dev/null || return
	remember_tag "$1"
}

publish_tag() {
	local digest
	digest=$(own_tag "$1") && send_release "${1%:*}" "$digest" &&
		echo "$digest" >"$FLEET/tag" && mv "$FLEET/tag" "$FLEET/tags/$1" && echo "$digest $digest" >"$FLEET/known/$1"
}

reconcile_tag() {
	local ours='' theirs=''
	[[ ! -e $FLEET/known/$1 ]] || read -r ours theirs <"$FLEET/known/$1"
	if [[ $(own_tag "$1") != "$ours" ]]; then
		publish_tag "$1"
	elif [[ ! -e $FLEET/tags/$1 ]]; then
		space-template rm "$1" && rm "$FLEET/known/$1"
	elif [[ $(<"$FLEET/tags/$1") != "$theirs" ]]; then
		fetch_tag "$1"
	fi
}

# Every node makes a seed of its own.
reconcile_templates() {
	local path tag status=0
	for path in "$FLEET"/known/*; do
		tag=${path##*/}
		[[ -L $ROOT/templates/${tag/://} ]] || rm -f "$FLEET/tags/$tag" "$path"
	done
	for path in "$ROOT"/templates/*/*; do
		tag=${path#"$ROOT/templates/"} tag=${tag/\//:}
		[[ $tag == @(seed|"$PASSAGE"):* ]] || reconcile_tag "$tag" || status=1
	done
	return "$status"
}

fetch_missing() {
	local path digest
	if [[ $1 == *@sha256:* ]]; then
		for path in "$FLEET/tags/${1%@*}":*; do
			read -r digest <"$path"
			[[ $digest != "${1#*@sha256:}"* ]] || { fetch_missing "${path##*/}"; return; }
		done
	elif [[ -e $FLEET/tags/$1 && ! -L $ROOT/templates/${1/://} ]]; then
		fetch_tag "$1"
	fi
}

# fetch REFERENCE: one that the fleet does not have is no failure.
verb_fetch() {
	[[ ${1-} =~ ^[A-Za-z0-9._-]+(:[A-Za-z0-9._-]+|@sha256:[0-9a-f]+)?$ ]] || return 0
	[[ $1 == *:* ]] || set -- "$1:latest"
	verb_exchange >/dev/null
	locked templates fetch_missing "$1"
}
