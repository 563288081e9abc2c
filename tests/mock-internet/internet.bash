# A mock internet for the tests of the gateway. It is a network namespace with test servers, connected by a
# veth pair to the namespace of tests/isolate. Use `load mock-internet/internet` in a bats file, or source
# this file.
#
# internet_start                 Starts the servers, sets `resolver` and `upstream_ca` in space.conf, and
#                                exports INTERNET_DIR, the directory that holds the servers' files.
# internet_stop                  Undoes internet_start.
# internet_settings [LINE...]    Resets space.conf to how internet_start left it, and adds these lines in
#                                place of any with the same keys. A gateway reads them when it starts.
# internet_clear_logs            Empties the servers' logs.
# internet_log LOG               Prints a log.
# internet_saw LOG REGEX         Waits until a line of the log matches.
# internet_never_saw LOG REGEX   Fails if a line of the log matches. Call it only after internet_saw has
#                                seen a later request, so that the log is up to date.
# internet_counter GROUP NAME    Prints a counter from the namespace's /proc/net/snmp, such as
#                                `Tcp PassiveOpens`.
# in_internet COMMAND...         Runs a command in the namespace.
#
# The servers listen on ports 80 and 443, unless the table gives other ports. Paths that do not start with
# a slash are relative to $INTERNET_DIR.
#
# name              address        log    server
# a.test, b.test,   203.0.113.10   web    nginx with HTTP/2, also on 8080 and 8443. It answers "HOST\n", and
#   wild.test,                            serves files/ at /files/. /mirror answers with the Authorization
#   *.wild.test                           header, and /away redirects to echo.test.
# git.test          203.0.113.10   web    /repo is a repository with one file, README. Tests can add others
#                                         in git/. /private/ needs the login token:git-test-password.
# apt.test          203.0.113.10   web    `deb [trusted=yes] URL ./` has the package `greeting`.
# pip.test          203.0.113.10   web    /simple has the package `greeting`.
# untrusted.test,   203.0.113.10   web    Each has a certificate with the fault that its name gives.
#   expired.test,
#   misnamed.test
# mutual.test       203.0.113.10   web    It requires the client certificate client.pem, with key site.key.
# hidden.test       203.0.113.10   web    Only the proxy can resolve this name.
# h1.test           203.0.113.11   web    nginx without HTTP/2.
# h2.test           203.0.113.12   h2     nghttpd, with HTTP/2 only, also on 8080. It serves files/, such as
#                                         /hello, echoes uploads, and sends the trailer `grpc-status: 0`.
# echo.test         203.0.113.13   echo   server.py, which describes its own behaviour.
# ssh.test          203.0.113.14   ssh    sshd on port 22. It refuses every login.
# decoy.test        198.51.100.66  decoy  server.py, as a destination that traffic must not reach.
# private.test      10.77.0.10     web    nginx.
# v6.test           2001:db8::10   web    nginx.
# own.test          192.0.2.1      own    server.py, on the gateway's side of the veth pair.
# loopback.test     127.0.0.1      own    The same server.
# alias.test                              A CNAME for loopback.test.
# mapped.test                             Its only address is ::ffff:127.0.0.1.
#                   192.0.2.53     dns    dnsmasq, with the records in dnsmasq.conf. It also reads the hosts
#                                         files in names/. medium.wild.test and large.wild.test have 3 and 20
#                                         TXT records of 250 bytes.
#                   192.0.2.80     proxy  tinyproxy on port 3128, with the login user:password.
#
# A line of the web log has the form: ADDRESS:PORT SNI HOST PROTOCOL METHOD TARGET STATUS
# ca.pem is the CA that signed the valid certificates.
# shellcheck shell=bash

INTERNET_SOURCE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

in_internet() { nsenter --net="$INTERNET_DIR/net" "$@"; }

internet_connect() {
	touch "$INTERNET_DIR/net"
	unshare --net="$INTERNET_DIR/net" true
	ip -batch - <<-END
		link add mock-internet type veth peer name eth0 netns $INTERNET_DIR/net
		address add 192.0.2.1/24 dev mock-internet
		address add 2001:db8::1/64 dev mock-internet nodad
		link set mock-internet up
		route add 203.0.113.0/24 dev mock-internet
		route add 198.51.100.0/24 dev mock-internet
		route add 10.77.0.0/24 dev mock-internet
	END
	{
		printf 'address add %s dev eth0\n' 192.0.2.{53,80}/24 203.0.113.{10..14} 198.51.100.66 10.77.0.10
		echo 'address add 2001:db8::10/64 dev eth0 nodad'
		printf 'link set %s up\n' lo eth0
	} | in_internet ip -batch -
}

internet_start() {
	[[ $(ip -o link | wc -l) == 1 ]] || { echo 'internet_start: run this inside tests/isolate' >&2 && return 1; }
	INTERNET_DIR=$(mktemp -d)
	export INTERNET_DIR
	cp "$SPACE_ETC/space.conf" "$INTERNET_DIR/space.conf"
	internet_connect
	"$INTERNET_SOURCE/populate" "$INTERNET_DIR"
	mkfifo "$INTERNET_DIR/ready"
	# The servers run in a PID namespace, so that killing its first process kills them all. File
	# descriptor 3 is closed, because bats waits for every process that has it open.
	unshare --mount --pid --fork --kill-child --mount-proc "$INTERNET_SOURCE/serve" "$INTERNET_DIR" \
		</dev/null >"$INTERNET_DIR/ready" 2>"$INTERNET_DIR/errors" 3>&- 4>&- &
	echo $! >"$INTERNET_DIR/pid"
	disown
	read -r _ <"$INTERNET_DIR/ready" || { cat "$INTERNET_DIR/errors" >&2 && return 1; }
	internet_settings
}

internet_stop() {
	local parent
	parent=$(<"$INTERNET_DIR/pid")
	pkill -KILL -P "$parent"
	timeout 60 tail -s 0.05 --pid "$parent" -f /dev/null
	ip link delete mock-internet
	umount "$INTERNET_DIR/net"
	cp "$INTERNET_DIR/space.conf" "$SPACE_ETC/space.conf"
	rm -r "$INTERNET_DIR"
}

# shellcheck disable=SC2120 # the bats files pass lines
internet_settings() {
	printf '%s\n' "$@" 'resolver = 192.0.2.53' "upstream_ca = $INTERNET_DIR/ca.pem" |
		awk '!seen[$1]++' - "$INTERNET_DIR/space.conf" >"$SPACE_ETC/space.conf"
}

internet_clear_logs() { truncate -s 0 "$INTERNET_DIR"/log/*; }

# NUL bytes are dropped, because a server that does not open its log for appending leaves a hole in the log
# after it has been emptied.
internet_log() { tr -d '\0\r' <"$INTERNET_DIR/log/$1"; }

internet_saw() {
	local deadline=$((SECONDS + 10 * ${TEST_TIMEOUT_FACTOR:-1}))
	until internet_log "$1" | grep -aE -- "$2" >/dev/null; do
		if ((SECONDS >= deadline)); then
			printf 'the %s log has no match for: %s\n' "$1" "$2" >&2
			internet_log "$1" | tail -n 30 >&2
			return 1
		fi
		sleep 0.1
	done
}

internet_never_saw() {
	[[ -e $INTERNET_DIR/log/$1 ]] || return
	internet_log "$1" | grep -aiE -- "$2" >&2 || return 0
	printf 'the %s log should have no match for: %s\n' "$1" "$2" >&2
	return 1
}

internet_counter() {
	# shellcheck disable=SC2016
	in_internet awk -v group="$1:" -v name="$2" '$1 == group {
		if (column) print $column
		else for (i = 2; i <= NF; i++) if ($i == name) column = i
	}' /proc/net/snmp
}
