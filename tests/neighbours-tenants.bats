#!/usr/bin/env bats
# Even with no quota set, one tenant cannot take all the VMs, threads, ports or socket memory, hold a lock that
# another tenant needs, or add secrets and template tags without limit. The hostile tenant, /evil, spreads its
# sandboxes over two sub-scopes.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common
load mock-internet/internet
load mock-internet/sandbox

as() { SPACE_SCOPE=$1 "${@:2}"; }
put() { space-secret set "$@" --host a.test <<<sk-0123456789abcdef; }
at_most() { (($2 <= $1)) || same "$2" "at most $1"; }
quiet_is_served() { same "$(guest quiet '{ echo hello >&3 && head -n 1 <&3; } 3<>/dev/tcp/echo.test/9000')" hello; }
# flood SANDBOX KIND COUNT: starts flood.py in the guest, and returns once the flood is at its peak. The
# teardown ends the flood.
flood() {
	local out=$BATS_TEST_TMPDIR/$1.out
	mkfifo "$out"
	space-exec -n "$1" sh -c 'sleep 600 | python3 /opt/flood.py "$@"' sh "${@:2}" >"$out" 3>&- &
	FLOODS+=($!)
	read -r _ <"$out"
}
gateway_threads() { awk '$1 == "Threads:" { print $2 }' "/proc/$(field "$1" gateway_pid)/status"; }
has_logged() { { space-net log one && space-net log two; } | grep -- "$1" >/dev/null; }
# Kills the gateways. The next packets start new gateways, which read the host's limits and the settings again.
end_gateways() {
	local name pid
	for name in one two quiet; do
		pid=$(field $name gateway_pid)
		[[ $pid == null ]] || { kill -KILL "$pid" && eventually is_gone "$pid"; }
	done
	rm -f "/run/space/$(jq -r .cgroup "$SPACE_ETC/machine")"/gateways*
}

setup_file() {
	internet_start
	start_sandbox one --scope /evil/1 --allow=echo.test:{80,9000,9002}
	start_sandbox two --scope /evil/2 --allow=echo.test:{80,9000,9002}
	start_sandbox quiet --scope /quiet --allow=echo.test:{80,9000,9002}
	cp /proc/sys/net/ipv4/ip_local_port_range "$BATS_FILE_TMPDIR/ports"
}
teardown_file() {
	remove_all
	internet_stop
}
setup() { FLOODS=(); }
teardown() {
	((${#FLOODS[@]} == 0)) || { kill "${FLOODS[@]}" && wait "${FLOODS[@]}"; } || true
	[[ -z ${STOPPED-} ]] || kill -CONT "$STOPPED"
	! mountpoint -q /proc/sys/kernel/pid_max || umount /proc/sys/kernel/pid_max
	cat "$BATS_FILE_TMPDIR/ports" >/proc/sys/net/ipv4/ip_local_port_range
	end_gateways
	internet_settings
	rm -rf "$SPACE_ROOT"/{secrets,scopes,tokens}/* "$SPACE_ROOT"/templates/{evil,quiet}*
}

@test "a tenant cannot take the last of max_sandboxes or max_memory, which is kept for other tenants" {
	local late
	internet_settings 'max_sandboxes = 4'
	refuses 75 '/evil has 2 VMs .*share of max_sandboxes \(4\)' as /evil space-create --scope /evil/3
	refuses 75 'share of max_sandboxes' as /evil space-fork one
	same "$(space-create --json --scope /evil 2>&1 | gojq -r '"\(.cause) \(.reason)"')" 'EDQUOT share_used'
	internet_settings 'max_memory = 2G'
	refuses 75 '/evil has 2 VMs with 1G .*share of max_memory \(2G\)' as /evil space-create
	late=$(as /late space-create)
	space-rm "$late"
	# A scope for which root has created a token is a separate tenant.
	space-token create guest --scope /evil/guest >/dev/null
	late=$(as /evil/guest space-create)
	space-rm "$late"
}

@test "a change of scope limits that is waiting for a slow tenant does not block other tenants" {
	local edit limit file
	STOPPED=$(field one supervisor_pid)
	kill -STOP "$STOPPED"
	SPACE_SCOPE=/evil space-net allow one a.test 3>&- &
	edit=$!
	# The policy edit takes three shared locks: for /, for /evil and for the sandbox's own scope.
	read_locks() { grep -hs '^lock:.*OFDLCK.* READ ' "/proc/$edit"/fdinfo/*; }
	holds_its_locks() { (($(read_locks | wc -l) >= 3)); }
	eventually holds_its_locks
	# The file is identified by device and inode, because other stores have the same inode numbers.
	file=$(read_locks | awk '{ print $7; exit }')
	space-scope set /evil --max-sandboxes 2 3>&- &
	limit=$!
	eventually grep -qE -- "-> .*WRITE .* $file " /proc/locks
	SPACE_SCOPE=/quiet timeout "$(seconds 5)" space-net allow quiet a.test
	# The change of scope limits does have to wait for the policy edit that is in progress.
	same "$(space-scope ls -q)" ''
	kill -CONT "$STOPPED"
	wait "$edit"
	wait "$limit"
	same "$(space-scope ls -q)" /evil
}

@test "a tenant's large sandbox records are not read when another tenant lists or creates sandboxes" {
	local read
	gojq -n '{notes: {large: ("x" * 250000)}}' | space-set --spec - one
	space-scope set /quiet --max-sandboxes 1
	read=$(SPACE_SCOPE=/quiet bash -c 'space-ls -q; space-create; cat /proc/$$/io; true' 2>&1)
	like "$read" 'quota of scope /quiet would be exceeded'
	at_most 200000 "$(awk '$1 == "rchar:" { print $2 }' <<<"$read")"
}

@test "a tenant has at most 4096 secrets and 4096 template tags" {
	(cd "$SPACE_ROOT/secrets" && as /evil put FIRST && seq -f 'KEY+evil+%g.json' 4094 | xargs touch)
	as /evil put LAST --scope /evil/1
	refuses 75 '/evil has reached the limit of 4096 secrets' as /evil put MORE --scope /evil/new
	as /evil put LAST --scope /evil/1
	as /quiet put MORE

	as /evil/1 space-template tag seed evil
	(cd "$SPACE_ROOT/templates/evil" && seq 4094 | xargs touch)
	as /evil/2 space-template tag seed evil-last
	refuses 75 '/evil has reached the limit of 4096 template tags' as /evil space-template tag seed evil-more
	refuses 75 'limit of 4096 template tags' as /evil space-template commit one evil-more
	as /evil/2 space-template tag seed evil-last
	as /quiet space-template tag seed quiet
}

@test "the gateways of a tenant have at most a quarter of the host's threads" {
	echo 160 >"$BATS_TEST_TMPDIR/pid_max"
	mount --bind "$BATS_TEST_TMPDIR/pid_max" /proc/sys/kernel/pid_max
	flood one connections 30
	flood two connections 30
	quiet_is_served
	# The limit is 40 threads, and each of the two gateways also has a main thread.
	at_most 42 $(($(gateway_threads one) + $(gateway_threads two)))
	eventually has_logged 'limit of 40 concurrent connections and DNS queries'
}

@test "a tenant cannot use up all the host's ephemeral ports for connections to one server" {
	# The guest closes first, so each connection keeps its port on the host for a minute.
	local churn='for _ in $(seq "$0"); do { echo x >&3 && read -r _ <&3; } 3<>/dev/tcp/203.0.113.13/9000; done; true'
	echo '40000 40039' >/proc/sys/net/ipv4/ip_local_port_range
	space-exec -n one bash -c "getent hosts echo.test; $churn" 20
	space-exec -n two bash -c "getent hosts echo.test; $churn" 25
	quiet_is_served
	eventually has_logged 'limit of 30 open and recently closed connections to 203.0.113.13:9000'
}

@test "connections that a tenant does not read are reset once they hold its share of socket memory" {
	unread() { ss -Htn dst 203.0.113.13:80 | awk '{ sum += $2 } END { print sum + 0 }'; }
	is_within_limit() { (($(unread) <= 4 << 20)); }
	internet_settings 'tenant_socket_memory = 4M'
	flood one downloads 20
	flood two downloads 20
	eventually has_logged 'connections were reset.*tenant_socket_memory (4M)'
	eventually is_within_limit
	same "$(guest quiet 'curl -fsS http://echo.test/bytes/1000000 | wc -c')" 1000000
}
