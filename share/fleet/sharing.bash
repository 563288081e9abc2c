# What all nodes have alike: tokens, scopes, sealed secrets, credential references and the tags and
# defaults of templates. Each file is an entry of the Secret space-shared. A node sends those that it has changed
# since it last looked, and takes those that others have.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016

SHARED_PATH='^((tokens|scopes|secrets)/[A-Za-z0-9_][A-Za-z0-9._+-]*\.json|api/(scope(\+[A-Za-z0-9][A-Za-z0-9._-]*)*/)?credentials/[0-9a-f-]+|'
SHARED_PATH+='fleet/tags/[A-Za-z0-9._-]+:[A-Za-z0-9._-]+|templates/[A-Za-z0-9_-][A-Za-z0-9._-]*/\.defaults\.json)$'
# Of the 1M that a Secret holds, in base64. The rest is kept from tenants, for tokens and scopes.
TENANTS_SHARE=1000000

sum_of() { sha1sum | cut -c 1-40; }

shared_files() {
	local files=({tokens,scopes,secrets}/*.json api/{,scope*/}credentials/* fleet/tags/* templates/*/.defaults.jso[n])
	((${#files[@]} == 0)) || sha1sum -- "${files[@]}" 2>/dev/null | grep -v " templates/$PASSAGE/"
}

# send_file PATH SUM: an empty SUM removes it. A token leaves a mark, so that no node can bring it back.
send_file() {
	local value=null
	if [[ $2 ]]; then
		value=\"$({ echo "$2 $1" && cat "$1"; } | base64 -w 0)\" || return
	elif [[ -e $1 ]]; then
		return 1
	elif [[ $1 == tokens/* ]]; then
		value=\"$(base64 -w 0 <<<"removed $1")\"
	fi
	kube PATCH secrets/space-shared "{\"data\": {\"$(sum_of <<<"$1")\": $value}}" && [[ $code == 200 ]]
}

# By the tool, which also clips the policies of sandboxes that run.
take_scope() {
	local scope=${1#scopes/limits} limits
	scope=${scope%.json} scope=${scope//+//}
	[[ -n $2 ]] || { space-scope rm "${scope:-/}" || [[ ! -e $1 ]]; return; }
	mapfile -t limits < <(jq -r '(.max_sandboxes, .max_cpus | . // "none"),
		(.max_memory_bytes, .max_disk_bytes | if . then "\(. / 1024)K" else "none" end),
		if .policy then "-" else "none" end' "$2")
	jq .policy "$2" | space-scope set "${scope:-/}" --max-sandboxes "${limits[0]}" --max-cpus "${limits[1]}" \
		--max-memory "${limits[2]}" --max-disk "${limits[3]}" --policy "${limits[4]}"
}

# take_file PATH VALUE: an empty VALUE removes it.
take_file() {
	local draft=
	[[ -z $2 ]] || { draft=$FLEET/draft && base64 -d <<<"$2" | tail -n +2 >"$draft" && sync "$draft"; } || return
	[[ $1 != scopes/* ]] || take_scope "$1" "$draft" || return
	if [[ $draft ]]; then mkdir -p "${1%/*}" && mv -f "$draft" "$1"; else rm -f "$1"; fi
}

# The defaults of a template say who may see it, and so must stay wherever it has a tag.
is_needed_by_fleet() { [[ $1 =~ ^templates/([^/]+)/ && " ${!theirs[*]}" == *" fleet/tags/${BASH_REMATCH[1]}:"* ]]; }
is_needed_here() { [[ $1 == templates/* && $(compgen -G "${1%/*}/*") ]]; }

# exchange_file PATH: brings ours, theirs and seen together for it.
exchange_file() {
	if [[ ${ours[$1]-} == "${theirs[$1]-}" ]]; then
		:
	elif [[ ${ours[$1]-} != "${seen[$1]-}" && -z ${removed[$1]-} ]] && { [[ ${ours[$1]-} ]] || ! is_needed_by_fleet "$1"; }; then
		send_file "$1" "${ours[$1]-}" && theirs[$1]=${ours[$1]-} || return
	elif [[ ${theirs[$1]-} ]] || ! is_needed_here "$1"; then
		take_file "$1" "${values[$1]-}" && ours[$1]=${theirs[$1]-} || return
	fi
	seen[$1]=${ours[$1]-}
}

# Prints "full" if tenants may add no more. Returns 3 if only some file could not be sent or taken.
exchange() {
	local -A ours=() seen=() theirs=() values=() removed=()
	local path sum value identity size=0 status=0
	cd "$ROOT" && kube GET secrets/space-shared || return 1
	[[ $code == 200 ]] || fail 'the Kubernetes Secret space-shared is missing' || return 1
	reply=$(jq -r '.metadata.uid, (.data // {} | .[] | "\(@base64d | split("\n")[0]) \(.)")' <<<"$reply") || return 1
	{
		read -r identity
		while read -r sum path value; do
			size=$((size + ${#value}))
			[[ $path =~ $SHARED_PATH ]] || continue
			if [[ $sum == removed ]]; then removed[$path]=yes; else theirs[$path]=$sum values[$path]=$value; fi
		done
	} <<<"$reply"
	while read -r sum path; do ours[$path]=$sum; done < <(shared_files)
	# A Secret that has been made anew has lost its entries, and nobody has removed them.
	[[ ! -e fleet/seen-$identity ]] || while read -r sum path; do seen[$path]=$sum; done <"fleet/seen-$identity"

	# In this order a template's defaults come before its tags.
	for path in $(printf '%s\n' "${!ours[@]}" "${!seen[@]}" "${!theirs[@]}" | sort -ru); do exchange_file "$path" || status=3; done
	for path in "${!seen[@]}"; do [[ -z ${seen[$path]} ]] || echo "${seen[$path]} $path"; done >fleet/draft
	cmp -s fleet/draft "fleet/seen-$identity" || { sync -f fleet && mv fleet/draft "fleet/seen-$identity"; }
	((size < TENANTS_SHARE)) || echo full
	return "$status"
}

exchange_all() (umask 077 && locked sharing exchange)
# One file that is stuck keeps nobody from the others, and is tried again.
verb_exchange() { exchange_all || (($? == 3)); }
verb_sync() { verb_exchange >/dev/null && locked templates reconcile_templates && exchange_all >/dev/null; }
