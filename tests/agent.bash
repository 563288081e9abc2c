# Helpers for the tests of space-agent. Each test has its own home, with a repository in `project`.
# shellcheck shell=bash

agent_setup() {
	export HOME=$BATS_TEST_TMPDIR GIT_CONFIG_NOSYSTEM=1
	unset XDG_CONFIG_HOME XDG_STATE_HOME
	git config --global user.name 'Test "the" user'
	git config --global user.email user@example.com
	git config --global protocol.file.allow always
	new_repository "$HOME/project"
	cd "$HOME/project" || return
	# This is `shell` with the default size, for which the store already has a base snapshot.
	profile sh '{ command: ["sh", "-ec"] }'
}

new_repository() {
	git init -q -b main "${@:2}" "$1"
	echo one >"$1/file"
	echo .env >"$1/.gitignore"
	git -C "$1" add .
	git -C "$1" commit -qm first
}

# profile NAME OBJECT: creates a profile of the user's. OBJECT is in jq's notation.
profile() {
	mkdir -p "$HOME/.config/space/agents/$1"
	gojq -n "$2" >"$HOME/.config/space/agents/$1/profile.json"
}

# work SCRIPT [OPTION...]: runs the script as the agent of the profile `sh`.
work() { space-agent "${@:2}" sh -- "$1" </dev/null; }

sandbox_of() { space-agent ls -o name,sandbox | awk -v name="$1" '$1 == name { print $2 }'; }

# Prints the state of the user's side that space-agent must leave alone.
users_state() { git rev-parse HEAD && git stash list && cksum .git/index .git/config && grep -r --exclude-dir=.git '' . | sort; }

# holds_nowhere SANDBOX TEXT...: asserts that none of the texts is on the disk or in the memory of the suspended
# sandbox. As a control, the same search must find a placeholder.
holds_nowhere() {
	local dir
	dir=$SPACE_ROOT/sandboxes/$(field "$1" id)
	in_state "$1" suspended
	grep -qF space-placeholder-AGENT "$dir/memory"
	run -1 grep -lF -f <(printf '%s\n' "${@:2}") "$dir"/{disk,memory,vmstate}
}
