#!/bin/sh
# usage: workspace.sh DIR checkout|merge COMMIT HEAD STAGED_TREE
#        workspace.sh DIR list
#        workspace.sh DIR pack [^]COMMIT...
# The guest's side of space-agent, for the repository in DIR. The host passes the text of this script with each
# call, and trusts nothing that it prints.
#
# COMMIT has the host's files. It is HEAD, or a commit on top of HEAD with the uncommitted changes. HEAD is
# empty if the host has no commit yet. These refs are kept in the guest:
#   refs/space/base     the latest COMMIT
#   refs/space/host     the latest HEAD
#   refs/worktree/work  the files of a working tree, as they were last recorded
set -eu

die() {
	echo "$*" >&2
	exit 1
}

resolve() { git rev-parse --quiet --verify "$1" || true; }
is_ancestor() { git merge-base --is-ancestor "$1" "$2"; }

remember_host() {
	{
		echo "update refs/space/base $1"
		[ -z "$2" ] || echo "update refs/space/host $2"
	} | git update-ref --stdin
}

# Gives the working tree the host's files, and the index the host's staged changes.
checkout() {
	git read-tree -u --reset "$1"
	git read-tree --reset "$3"
	echo "$PWD" >.git/space-sent-to
	remember_host "$1" "$2"
}

# Sets `head`, and sets `work` to a commit with all the files that are not ignored. The agent's own index is not
# touched, so the agent may be running. The same files give the same commit as before.
record_work() {
	git_dir=$(git rev-parse --absolute-git-dir)
	index=$git_dir/space-index.$$
	trap 'rm -f "$index" "$index.errors"' EXIT
	[ ! -e "$git_dir/index" ] || cp -p "$git_dir/index" "$index"
	# Status 1 means that some files could not be added, such as a nested repository with no commit.
	GIT_INDEX_FILE=$index git add --all --ignore-errors 2>"$index.errors" || [ $? = 1 ] || die "$(cat "$index.errors")"
	tree=$(GIT_INDEX_FILE=$index git write-tree)
	head=$(resolve HEAD)
	for work in "$head" "$(resolve refs/space/base)" "$(resolve refs/worktree/work)"; do
		if [ -z "$work" ] || [ "$(resolve "$work^{tree}")" != "$tree" ]; then continue; fi
		if [ "$work" = "$head" ] || [ "$(resolve "$work^")" = "$head" ]; then return; fi
	done
	work=$(git commit-tree --no-gpg-sign -m 'Uncommitted changes' ${head:+-p "$head"} "$tree")
	git update-ref refs/worktree/work "$work"
}

# named COMMIT NAME: prints a line for a commit that the main work does not include. The name is reduced to
# what the host accepts, and stays unique.
named() {
	! is_ancestor "$1" "$main_work" || return 0
	plain=$(printf %s "$2" | LC_ALL=C tr -c 'A-Za-z0-9_/-' _ | cut -c -80)
	[ "$plain" = "$2" ] || plain=$plain-$(printf %s "$2" | cksum | cut -d ' ' -f 1)
	echo "$1 $plain" | tr / +
}

# Prints the agent's other branches, tags, stashes and working trees.
other_work() {
	git for-each-ref --no-merged "$main_work" --format='%(objectname) %(refname)' refs/heads refs/tags |
		grep -vxFf .git/space-sent-refs | while read -r id ref; do
		ref=${ref#refs/}
		named "$(resolve "$id^{commit}")" "${ref#heads/}"
	done
	for id in $([ -z "$(resolve refs/stash)" ] || git rev-list --walk-reflogs refs/stash); do
		named "$id" "stash-$(printf %.8s "$id")"
	done
	for link in .git/worktrees/*/gitdir; do
		[ -e "$(cat "$link" 2>/dev/null)" ] || continue
		(
			name=${link%/gitdir}
			cd "$(dirname "$(cat "$link")")"
			record_work
			named "$work" "${name#.git/}"
		)
	done
}

# Prints the paths whose files are in no commit: what git could not add, and what is inside a nested repository
# or a submodule's directory, unless the host has sent that repository and so pulls it too.
unrecorded_paths() {
	GIT_INDEX_FILE=$index git ls-files --others --exclude-standard
	git -c core.quotePath=false ls-tree -r -d "$main_work" | grep '^160000' | cut -f 2 | while read -r path; do
		[ -z "$(ls -A "$path" 2>/dev/null)" ] || grep -qsxF "$PWD/$path" "$path/.git/space-sent-to" || echo "$path/"
	done
}

# Prints the commit of the main work, then up to 63 other commits with their names, and lines that start with
# "left-out" for what cannot be pulled.
list() {
	record_work
	main_work=$work
	echo "$main_work"
	others=$(other_work)
	[ -z "$others" ] || echo "$others" | sed '64 { s/^[^ ]*/left-out the branch/; q; }'
	unrecorded_paths | sed 's/^/left-out /; q'
}

pack() {
	for revision; do
		if git cat-file -e "${revision#^}" 2>/dev/null; then echo "$revision"; fi
	done | git pack-objects --quiet --revs --delta-base-offset --stdout
}

# merged_tree OURS THEIRS: prints the tree that a merge of two commits gives, or fails.
merged_tree() {
	result=$(git merge-tree --write-tree --name-only --no-messages "$1" "$2" 2>/dev/null) && echo "$result" && return
	[ -n "$result" ] || die 'merging with changes of the agent needs git 2.38 or later in the sandbox'
	die "your changes conflict with the agent's in $(echo "$result" | sed 1d | head -n 5 | tr '\n' ' ')- pull, merge the branch, and push again"
}

# descendant COMMIT ANCESTOR: prints a commit like COMMIT, for which ANCESTOR counts as merged.
descendant() { git commit-tree --no-gpg-sign -m merge -p "$1" -p "$2" "$1^{tree}" 2>/dev/null; }

# Prints what HEAD is to become, given the host's HEAD.
next_head() {
	host=$(resolve refs/space/host)
	if [ -z "$1" ] || [ -z "$head" ] || [ "$head" = "$host" ]; then
		echo "${1:-$head}"
	elif is_ancestor "$1" "$head" || { [ -n "$host" ] && ! is_ancestor "$host" "$head"; }; then
		# The agent has these commits already, or has left the line of work that they continue.
		echo "$head"
	elif is_ancestor "$head" "$1"; then
		echo "$1"
	else
		committed=$(merged_tree "$head" "$(descendant "$1" "${host:-$1}")" 2>/dev/null) || committed=$merged
		git commit-tree --no-gpg-sign -m 'Merge commits from the host' -p "$head" -p "$1" "$committed^{tree}"
	fi
}

# Applies what the host has changed since the last base to the working tree, and the host's commits to HEAD.
# After a conflict, nothing is changed.
merge() {
	for state in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply; do
		[ ! -e ".git/$state" ] || die 'the agent is in the middle of a merge or a rebase; let it finish first'
	done
	record_work
	if [ "$tree" = "$(resolve 'refs/space/base^{tree}')" ]; then
		merged=$1
	else
		merged=$(merged_tree "$(descendant "$work" refs/space/base)" "$(descendant "$1" refs/space/base)")
	fi
	git -c core.quotePath=false diff-tree -r --name-only --diff-filter=A "$work" "$merged" | while read -r path; do
		[ ! -f "$path" ] || die "your new file $path would overwrite a file that the agent's git ignores"
	done
	new_head=$(next_head "$2")
	GIT_INDEX_FILE=$index git read-tree -m -u "$work" "$merged"
	if [ "$new_head" != "$head" ]; then git reset --quiet "$new_head" --; fi
	remember_host "$1" "$2"
}

command -v git >/dev/null || die 'the template has no git; give a --template that has'
# Without this test, git would use the repository around a submodule whose .git the agent has removed.
if [ ! -e "$1/.git" ]; then
	[ "$2" = list ] || die "$1/.git has been removed"
	echo missing
	exit
fi
cd "$1"
shift
"$@"
