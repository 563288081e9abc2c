# What all nodes have alike: tokens, scopes, sealed secrets, credential references and the tags of
# templates. Each file is an entry of the Secret space-shared. A node sends those that it has changed
# since it last looked, and takes those that others have.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016

SHARED_PATH='^((tokens|scopes|secrets)/[A-Za-z0-9_][A-Za-z0-9._+-]*\.json|api/credentials/[0-9a-f-]+|fleet/tags/[A-Za-z0-9._-]+:[A-Za-z0-9._-]+)$'

sum_of() { sha1sum | cut -c 1-40; }

shared_files() {
	local files=({tokens,scopes,secrets}/*.json api/credentials/* fleet/tags/*)
	((${#files[@]} == 0)) || sha1sum -- "${files[@]}" 2>/dev/null || true
}

# send_file PATH SUM: an empty SUM removes it.
send_file() {
	local value=null
	[[ -z $2 ]] || value=\"$({ echo "$2 $1" && cat "$1"; } | base64 -w 0)\" || return
	kube PATCH secrets/space-shared "{\"data\": {\"$(sum_of <<<"$1")\": $value}}" && [[ $code == 200 ]]
}

# By the tool, which also clips the policies of sandboxes that run.
take_scope() {
	local scope=${1#scopes/limits} limits
	scope=${scope%.json} scope=${scope//+//}
	[[ -n $2 ]] || { space-scope rm "${scope:-/}" || [[ ! -e $1 ]]; return; }
	mapfile -t limits < <(jq -r '.max_sandboxes // "none", (.max_memory_bytes | if . then "\(. / 1024)K" else "none" end),
		if .policy then "-" else "none" end' "$2")
	jq .policy "$2" | space-scope set "${scope:-/}" --max-sandboxes "${limits[0]}" --max-memory "${limits[1]}" --policy "${limits[2]}"
}

# take_file PATH VALUE: an empty VALUE removes it.
take_file() {
	local draft=
	[[ -z $2 ]] || { draft=$FLEET/draft && base64 -d <<<"$2" | tail -n +2 >"$draft" && sync "$draft"; } || return
	[[ $1 != scopes/* ]] || take_scope "$1" "$draft" || return
	if [[ $draft ]]; then mv -f "$draft" "$1"; else rm -f "$1"; fi
}

exchange() {
	local -A ours=() seen=() theirs=() values=()
	local path sum value identity status=0
	cd "$ROOT" && kube GET secrets/space-shared || return
	[[ $code == 200 ]] || fail 'the Secret space-shared is missing' || return
	{
		read -r identity
		while read -r sum path value; do
			[[ ! $path =~ $SHARED_PATH ]] || theirs[$path]=$sum values[$path]=$value
		done
	} < <(jq -r '.metadata.uid, (.data // {} | .[] | "\(@base64d | split("\n")[0]) \(.)")' <<<"$reply")
	[[ $identity ]] || return
	while read -r sum path; do ours[$path]=$sum; done < <(shared_files)
	# A Secret that has been made anew has lost its entries, and nobody has removed them.
	[[ ! -e fleet/seen-$identity ]] || while read -r sum path; do seen[$path]=$sum; done <"fleet/seen-$identity"

	for path in "${!ours[@]}" "${!seen[@]}" "${!theirs[@]}"; do
		if [[ ${ours[$path]-} == "${theirs[$path]-}" ]]; then
			:
		elif [[ ${ours[$path]-} != "${seen[$path]-}" ]]; then
			send_file "$path" "${ours[$path]-}" || { status=1 && continue; }
			theirs[$path]=${ours[$path]-}
		else
			take_file "$path" "${values[$path]-}" || { status=1 && continue; }
			ours[$path]=${theirs[$path]-}
		fi
		seen[$path]=${ours[$path]-}
	done
	for path in "${!seen[@]}"; do [[ -z ${seen[$path]} ]] || echo "${seen[$path]} $path"; done >fleet/draft &&
		mv fleet/draft "fleet/seen-$identity" && return "$status"
}

verb_exchange() (umask 077 && locked sharing exchange)
verb_sync() { verb_exchange && locked templates reconcile_templates && verb_exchange; }
