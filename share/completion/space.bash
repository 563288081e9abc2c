# Completion for bash. The script `candidates`, which zsh shares, knows the words.
# shellcheck shell=bash

_space() {
	local line=${COMP_LINE:0:COMP_POINT} words=() piece i program found candidate
	# Bash has also split the words at each of `:=@`.
	for ((i = 0; i <= COMP_CWORD; i++)); do
		[[ $i != 0 && $line != [[:space:]]* ]] || words+=('')
		line=${line#"${line%%[![:space:]]*}"}
		piece=${line:0:${#COMP_WORDS[i]}}
		words[-1]+=$piece
		line=${line:${#piece}}
	done

	COMPREPLY=()
	words[0]=${words[0]/#\~\//$HOME/}
	program=$(type -P "${words[0]}") && program=$(realpath "$program") || return
	found=$("${program%/*}/../share/space/completion/candidates" "${words[@]}")
	(($? != 10)) || compopt -o default
	# It replaces only $2, the last of those pieces.
	while IFS=$'\t' read -r candidate _; do
		[[ -z $candidate ]] || COMPREPLY+=("${candidate#"${words[-1]%"$2"}"}")
	done <<<"$found"
	[[ ${COMPREPLY[0]-} != *[:@] ]] || compopt -o nospace
}

# shellcheck disable=SC2046 # a list of words
complete -F _space space $(space 2>/dev/null | awk '{ print "space-" $1 }')
