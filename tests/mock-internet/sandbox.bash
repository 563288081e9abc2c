# Helpers for the tests of the gateway. Unless they take a sandbox's name, they act on the sandbox `s`.
# shellcheck shell=bash

# start_sandbox NAME [OPTION...]: creates a sandbox, and copies probe.py and flood.py into it.
start_sandbox() {
	space-create --name "$@" >/dev/null
	tar -c -C "$INTERNET_SOURCE" probe.py wire.py flood.py | space-exec "$1" tar -xm -C /opt
}

# policy EGRESS [REST]: sets the network policy. EGRESS is its `egress` object, and REST has its other fields.
# Both are written in jq's notation.
policy() {
	gojq -n "{version: \"v1\", egress: ({default_action: \"deny\"} + $1)} + ${2:-null}" | space-net set s -
}

allow_only() { policy '{}' && space-net allow s "$@"; }

# allow_blocked HOST...: adds allow rules for addresses that the gateway always refuses. Such rules would be
# rejected, so this one command reads a copy of space.conf that opens every address.
allow_blocked() {
	mkdir -p "$BATS_TEST_TMPDIR/opened"
	{ grep -v '^open_addresses' "$SPACE_ETC/space.conf" && echo 'open_addresses = 0.0.0.0/0 ::/0'; } >"$BATS_TEST_TMPDIR/opened/space.conf"
	SPACE_ETC=$BATS_TEST_TMPDIR/opened space-net allow s "$@"
}

run_probe() { space-exec "$1" python3 -IS -c 'import sys; sys.path += ["/opt"]; import probe; probe.main(*sys.argv[1:])' "$(seconds "${PROBE_SECONDS:-30}")" "$2"; }

# probe [SANDBOX] <SCRIPT: runs a script of network steps in the guest. probe.py describes the language.
probe() { run_probe "${1:-s}" "$(cat)"; }

# hold COMMAND...: starts the command in the background, and waits for its first line of output. `release`
# then sends the command a line of input, and waits for it to exit.
hold() {
	local pipe=$BATS_TEST_TMPDIR/hold
	mkfifo "$pipe".{in,out}
	"$@" <"$pipe.in" >"$pipe.out" 3>&- &
	HELD=$!
	exec {TO_HELD}>"$pipe.in" {FROM_HELD}<"$pipe.out"
	rm "$pipe".{in,out}
	read -r -u "$FROM_HELD" _
}

# Lets a held probe continue to its next `pause` step.
proceed() { echo >&"$TO_HELD" && read -r -u "$FROM_HELD" _; }

release() {
	echo >&"$TO_HELD"
	wait "$HELD"
	exec {TO_HELD}>&- {FROM_HELD}<&-
}

# hold_probe <SCRIPT: starts a probe, and returns when it has reached its `pause` steps.
hold_probe() { hold run_probe s "$(cat)"; }

# Kills the gateway. The guest's next packet starts a new gateway, which has empty caches and reads the
# settings again.
kill_gateway() {
	local pid
	pid=$(field s gateway_pid)
	[[ $pid != null ]] || return 0
	kill -KILL "$pid"
	eventually is_gone "$pid"
}

# gateway_kib KEY: prints a size, in KiB, from the gateway's /proc/PID/status.
gateway_kib() { awk -v key="$1:" '$1 == key { print $2 }' "/proc/$(field s gateway_pid)/status"; }
# gateway_below KEY KIB: succeeds if that size is less than KIB. It always succeeds for a sanitized build,
# because a sanitizer alone uses more memory than that.
gateway_below() { [[ -n ${TEST_SANITIZED-} ]] || (($(gateway_kib "$1") < $2)); }

# Prints the number of TCP connections that the test servers have accepted.
accepted() { internet_counter Tcp PassiveOpens; }

# logged CONDITION: asserts that some decision in the egress log meets the condition, a jq expression.
logged() {
	space-net log --json s | gojq -se "any($1)" >/dev/null && return
	printf 'no decision has: %s\n' "$1" >&2
	space-net log s | tail -n 20 >&2
	return 1
}

# decides allow|deny RULE ARGUMENT...: asserts that space-net check gives this decision, and names a rule that
# matches the regular expression RULE.
decides() {
	local verdict=$1 rule=$2 status=0 answer
	shift 2
	answer=$(space-net check "${@:1:$#-1}" s "${@: -1}") || status=$?
	like "${*: -1} $status $answer" " $([[ $verdict == allow ]] && echo 0 || echo 5) $verdict"$'\t'"($rule)$"
}

# clone_and_push REPOSITORY: creates a repository with many refs. The guest then clones it and pushes 50 MB.
clone_and_push() {
	local refs repo=$INTERNET_DIR/git/$1
	refs=$(scaled 2000)
	git clone -q --bare "$INTERNET_DIR/git/repo" "$repo"
	seq "$refs" | awk '{ print "commit refs/tags/t" $1 "\ncommitter Test <test@git.test> " $1 " +0000\ndata 0" }' |
		git -C "$repo" fast-import --quiet
	guest s "git clone -q --bare https://git.test/$1 /var/tmp/many"
	same "$(guest s 'grep -c refs/tags /var/tmp/many/packed-refs')" "$refs"
	# The pack is built on the host, which is faster. The guest sends its contents without packing them
	# again.
	git init -q --bare "$BATS_TEST_TMPDIR/large"
	{
		printf 'commit refs/heads/large\ncommitter Test <test@git.test> 0 +0000\ndata 0\nM 644 inline large\ndata %d\n' "$(scaled 50000000)"
		head -c "$(scaled 50000000)" /dev/urandom
	} | git -C "$BATS_TEST_TMPDIR/large" -c fastimport.unpackLimit=0 -c core.compression=0 fast-import --quiet
	tar -c -C "$BATS_TEST_TMPDIR" large | space-exec s tar -xm -C /var/tmp
	# On a busy host, the server itself fails about one large push in twenty, even with no gateway in between.
	for _ in 1 2 3; do
		internet_clear_logs
		guest s "git -C /var/tmp/large push -q https://git.test/$1 large && rm -r /var/tmp/{many,large}" && break
		internet_saw web 'git-receive-pack 502' || return
	done
	same "$(git -C "$repo" cat-file -s large:large)" "$(scaled 50000000)"
}
