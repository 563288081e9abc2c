#!/usr/bin/env bats
# Tests of a sandbox's disk and network rate limits. They check only that a transfer is no faster than its
# limit allows, so load on the machine cannot make them fail.
# shellcheck disable=SC2016

load common
load mock-internet/internet

setup_file() {
	internet_start
	export SHARED_ETC=$SPACE_ETC
	own_store "$BATS_FILE_TMPDIR" 'min_free = 64M' "$(grep '^resolver' "$SPACE_ETC/space.conf")"
	space-init --size 3G
	space-template set seed --memory 192M
}
teardown_file() {
	space-destroy "$SPACE_ROOT"
	SPACE_ETC=$SHARED_ETC internet_stop
}
setup() { cd "$BATS_TEST_TMPDIR" || return; }
teardown() { remove_all; }

limits() { space-inspect "$1" | jq -c '[.disk_bytes_per_second, .disk_operations_per_second, .network_bytes_per_second]'; }

# takes_a_second COMMAND...: asserts that the command succeeds, and takes at least one second.
takes_a_second() {
	local began=${EPOCHREALTIME/[.,]/}
	"$@" || return
	((${EPOCHREALTIME/[.,]/} - began >= 1000000)) || { echo "not held back: $*" >&2 && return 1; }
}

# With these limits, each of the two transfers below takes about two seconds after the initial burst.
LIMITS=(--disk-rate 4M/s --disk-iops 1000 --net-rate 1M --allow echo.test)
writes() { space-exec -n "$1" dd if=/dev/zero of=/file bs=1M count=11 oflag=direct conv=notrunc status=none; }
downloads() { space-exec -n "$1" wget -qO /dev/null http://echo.test/bytes/3000000; }

@test "rate limits apply to disk reads, disk writes and I/O operations, and to network traffic in both directions" {
	space-create --name s "${LIMITS[@]}"
	same "$(limits s)" '[4194304,1000,1048576]'
	takes_a_second writes s
	takes_a_second space-exec -n s dd if=/file of=/dev/null bs=1M iflag=direct
	takes_a_second downloads s
	takes_a_second space-exec -n s sh -c 'yes | head -c 3000000 >/tmp/up && wget -qO /dev/null --post-file /tmp/up http://echo.test/'
	space-volume create data --size 64M
	space-set s -v data:/v
	takes_a_second space-exec -n s dd if=/dev/zero of=/v/file bs=1M count=11 oflag=direct status=none
	space-set s --remove-volume data --disk-rate none --disk-iops 50
	space-volume rm data
	same "$(limits s)" '[0,50,1048576]'
	takes_a_second space-exec -n s dd if=/file of=/dev/null bs=4k count=100 iflag=direct
}

@test "rate limits apply to a sandbox made from a pre-warmed VM, and after a wake, a fork, a rollback and an import" {
	local name checks=() check
	space-pool seed 1
	space-create --name claimed "${LIMITS[@]}"
	space-pool seed 0
	like "$(space-logs claimed)" 'restored for the pool'
	for name in forked woken rolled-back imported; do space-fork --name $name claimed; done
	space-suspend woken imported
	space-wake woken
	space-checkpoint rolled-back before
	space-rollback rolled-back@before
	space-export imported >exported
	space-rm imported
	space-import <exported
	space-wake imported
	for name in claimed forked woken rolled-back imported; do
		same "$(limits $name)" '[4194304,1000,1048576]'
	done
	for name in claimed forked woken rolled-back imported; do
		{ takes_a_second writes $name && takes_a_second downloads $name; } 3>&- &
		checks+=($!)
	done
	for check in "${checks[@]}"; do wait "$check"; done
}

# If the lowest limits applied to them, each of the transfers in this test would take minutes.
@test "a sandbox with the lowest rate limits can be suspended, stopped and removed, and the limits can be lifted" {
	local lowest=(--disk-rate 64K --disk-iops 10 --net-rate 64K) none=(--disk-rate none --disk-iops none --net-rate none)
	local size=$((8 << 20)) tool
	space-create --name s --allow echo.test
	for tool in space-suspend space-stop; do
		space-exec -n s sh -c "head -c $size /dev/zero >/$tool"
		space-set s "${lowest[@]}"
		run -0 $tool s
		same "$output" ''
		space-wake s
		space-set s "${none[@]}"
		same "$(space-exec -n s sh -c "cat /$tool | wc -c")" $size
	done
	same "$(limits s)" '[0,0,0]'
	space-exec -n s wget -qO /dev/null http://echo.test/bytes/$size

	space-set s "${lowest[@]}"
	# A command's output goes over the control channel, which has no rate limit.
	same "$(space-exec -n s cat /space-stop | wc -c)" $size
	space-exec -d s sh -c 'cat /space-stop >/copy && sync'
	space-rm s
}

@test "invalid rate limits are refused" {
	local value
	for value in 0 100 63K 11G -1M fast 1M/m ''; do
		refuses 2 "is not 'none' or a rate from 64K to 10G bytes per second|empty" space-create --disk-rate "$value"
	done
	for value in 100Mb 100Mbit 100mbps 1Gb/s; do refuses 2 'may mean bits' space-create --net-rate $value; done
	for value in 0 9 1000001 1.5 1K; do
		refuses 2 'from 10 to 1000000 requests per second' space-create --disk-iops $value
	done
	refuses 125 'disk-rate' space-run --disk-rate 1K -- true
	refuses 2 'disk_bytes_per_second: .* from 65536 to' space-create --spec - <<<'{"disk_bytes_per_second": 1}'
	refuses 2 'network_bytes_per_second: expected a number' space-create --spec - <<<'{"network_bytes_per_second": "1M"}'
	no_sandboxes
}
