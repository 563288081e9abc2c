# Completion for bash. The names of sandboxes, templates and secrets need root.
# shellcheck shell=bash

# _space_words TOOL WORD PREVIOUS: the candidates, one a line.
_space_words() {
	case $1:$2:$3 in
	"$1":-*) "$1" --help | grep -oE -- '^ +(-., )?--[a-z-]+' | grep -oE -- '--.*' ;;
	*:--secret | *:--remove-secret | space-secret:*:rm) space-secret ls -q ;;
	*:--policy | *:--env-file | *:--status-file | *:--put | space-cp:[./~]*) ;;
	space-template:*:*template) printf '%s\n' ls commit tag rm ;;
	space-secret:*:*secret) printf '%s\n' set ls rm ;;
	space-net:*:*net) printf '%s\n' allow deny revoke set show check log suggest ;;
	space-template:*:commit) space-ls -o name,id | tr '\t' '\n' ;;
	space-create:* | space-run:* | space-template:*) space-template ls -o name ;;
	space-init:* | space-destroy:* | space-doctor:* | space-ls:* | space-df:* | space-gc:* | space-secret:*) ;;
	*) space-ls -o name,id | tr '\t' '\n' ;;
	esac 2>/dev/null | grep -vx -e -
}

_space() {
	local tool=${COMP_WORDS[0]##*/} word=${COMP_WORDS[COMP_CWORD]} words candidate
	if [[ $tool != space ]]; then
		words=$(_space_words "$tool" "$word" "${COMP_WORDS[COMP_CWORD - 1]}")
	elif ((COMP_CWORD > 1)); then
		words=$(_space_words "space-${COMP_WORDS[1]}" "$word" "${COMP_WORDS[COMP_CWORD - 1]}")
	else
		words=$(space | cut -d ' ' -f 1)
	fi
	COMPREPLY=()
	while read -r candidate; do
		[[ -z $candidate || $candidate != "$word"* ]] || COMPREPLY+=("$candidate")
	done <<<"$words"
}

# shellcheck disable=SC2046 # a list of words
complete -o default -F _space space $(space 2>/dev/null | awk '{ print "space-" $1 }')
