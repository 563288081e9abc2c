#!/usr/bin/env bats
# Tests of creating, finding and removing sandboxes.
# shellcheck disable=SC2016,SC2154

load common

setup_file() { take_inventory && export BEFORE STORE_GROUP; }
setup() { cd "$BATS_TEST_TMPDIR" || return; }
teardown() { remove_all; }

@test "space-create prints only the ID, and a sandbox is found by its name, its ID or a suffix of its ID" {
	run -0 --separate-stderr space-create --name web
	like "$output" '^sbx_[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$'
	same "$stderr" ''
	local id=$output
	same "$(field web id) $(field "$id" name) $(field "${id: -8}" state)" "$id web running"
	refuses 3 'no such sandbox' space-inspect "${id: -7}"
	like "$(space-logs web)" 'supervisor: .* restored by '
}

@test "the guest has the vCPUs, memory and disk size that were requested" {
	# Two vCPUs that share one host CPU would spend minutes waiting for each other.
	local cpus=$(($(nproc) > 1 ? 2 : 1))
	space-create --name s --cpus "$cpus" --memory 0.25GiB --disk 2g
	same "$(space-exec -n s nproc)" "$cpus"
	like "$(guest s 'free -m | awk "/Mem/ { print \$2 }"')" '^2[0-5][0-9]$'
	like "$(guest s 'df -m --output=size / | tail -n 1')" '^ *(19|20)[0-9][0-9]$'
}

@test "a new sandbox's clock is within a second of the host's, however old its base snapshot is" {
	space-create --name s
	local before now after
	coproc clock { space-exec s bash -c 'while read -r; do echo ${EPOCHREALTIME/./}; done'; }
	for _ in 1 2; do
		before=${EPOCHREALTIME/./}
		echo >&"${clock[1]}"
		read -r now <&"${clock[0]}"
		after=${EPOCHREALTIME/./}
	done
	((now > before - 1000000 && now < after + 1000000))
}

@test "twenty sandboxes from one template have different random bytes and identities, and separate disks" {
	seq "$(scaled 20)" | xargs -P 2 -I {} space-run -n -- sh -c 'test ! -e /mark && touch /mark &&
		head -c 16 /dev/urandom | md5sum && cat /etc/machine-id /etc/hostname /proc/sys/kernel/random/boot_id' >values
	same "$(sort -u values | wc -l)" $((4 * $(scaled 20)))
}

@test "bad input is refused with a one-line error and the right exit status, and leaves nothing behind" {
	refuses 3 'absent: no such template' space-create absent
	refuses 2 'not a valid template' space-create ../releases
	refuses 2 "--memory: '5 apples' is not a size" space-create --memory '5 apples'
	refuses 2 "'512' is not a size" space-create --memory 512
	refuses 2 'memory size must be from' space-create --memory 1M
	refuses 2 'disk size must be from' space-create --disk 1M
	refuses 2 'from 1 to 32' space-create --cpus 0
	refuses 2 'not a sandbox name' space-create --name ../escape
	refuses 2 'not a sandbox name' space-create --name $'two\nlines'
	refuses 2 'not KEY=VALUE' space-create -l bare
	refuses 2 'not set in the environment' space-create -e NO_SUCH_VARIABLE
	refuses 2 'invalid sandbox name or ID' space-rm ../names
	refuses 2 'unexpected argument' space-create seed seed
	refuses 125 'no such template' space-run absent -- true
	refuses 125 'put -- before the command' space-run echo hello
	refuses 125 'ABSENT' space-run --secret ABSENT seed
	refuses 1 'No space left' bash -c 'space-create >/dev/full'
	nothing_left
}

@test "the tools refuse a caller that is not root, and say why" {
	local tool
	for tool in init doctor create ls 'rm x' 'inspect x' 'logs x' 'template ls' 'destroy x'; do
		# shellcheck disable=SC2086 # a tool and its operand
		refuses 5 'only root can choose a store|needs root' setpriv --reuid 65534 --inh-caps +dac_read_search --ambient-caps +dac_read_search space $tool
	done
}

@test "exactly one of several concurrent creates gets a name, and removing the sandbox frees the name" {
	for i in 1 2 3 4; do { space-create --name one &>"out.$i" && echo 0 || echo $?; } >"status.$i" & done
	eventually test -s status.1 -a -s status.2 -a -s status.3 -a -s status.4
	same "$(sort status.* | xargs)" '0 4 4 4'
	refuses 4 'one: the name is taken' space-create --name one
	space-rm one
	nothing_left
	space-create --name one
}

@test "an environment file may have a BOM, CRLF line endings, comments and quotes, and a bad line is refused" {
	printf '\xef\xbb\xbf# a comment\r\nA=1 \r\n\r\nexport B = "two  words "\r\nC=a=b#c\r\nD=file' >vars
	same "$(space-run -n -e D=flag --env-file vars -- sh -c 'echo "$A|$B|$C|$D"')" '1|two  words |a=b#c|flag'
	printf 'A=1\nnot a variable\n' >vars
	refuses 2 'vars: line 2' space-create --env-file vars
}

@test "space-ls filters sandboxes, selects fields and escapes values, and space-rm accepts its output" {
	local a b
	a=$(space-create --name a -l job=ci -l note=$'tab\there')
	b=$(space-create -l job=ci -l os=linux -e TOKEN=hush)
	same "$(space-ls -q | xargs)" "$a $b"
	same "$(space-ls -q -l job=ci -l os)" "$b"
	same "$(space-ls -q --state stopped)" ''
	same "$(space-ls -o name,labels)" $'a\tjob=ci,note=tab\\there\n-\tjob=ci,os=linux'
	same "$(space-ls --json -o id,cpus -l os=linux)" "{\"id\":\"$b\",\"cpus\":1}"
	[[ $(space-ls --json) != *hush* ]]
	refuses 2 "unknown field 'colour'" space-ls -o colour
	refuses 2 'key is empty' space-ls -q -l ''
	space-ls -l job=other | space-rm -
	space-ls -l job=ci | sed 's/$/\r/' | space-rm -
	no_sandboxes
}

@test "space-rm carries on after a failure, and -f ignores a missing sandbox" {
	space-create --name s
	refuses 3 'absent: no such sandbox' space-rm absent s
	no_sandboxes
	space-rm -f absent
	run -3 space-rm absent --json
	jq -e '.tool == "space-rm" and .code == "not_found"' <<<"$output"
}

@test "space-run passes on the command's input, output and exit status, and removes its sandbox" {
	run -5 bash -c 'echo in | space-run seed -- sh -c "cat; exit 5"'
	same "$output" in
	no_sandboxes
	nothing_left
}

@test "the sandbox of a space-run is removed even if space-run is killed" {
	space-run -n -- sh -c 'echo ready; sleep 600' >out &
	eventually test -s out
	kill -9 $!
	nothing_left
}

@test "a create that is killed at any moment leaves either a working sandbox or nothing" {
	local delay id
	for delay in 0.002 0.004 0.007 0.01 0.02 0.05 0.1 0.2 0.3; do
		run timeout -s KILL "$(awk "BEGIN { print $delay * ${TEST_TIMEOUT_FACTOR:-1} }")" space-create --name s
		for id in $(space-ls -q); do space-exec -n "$id" true; done
		remove_all
	done
	eventually bash -c '! pgrep space-supervise'
	remove_all
	nothing_left
}

# bats test_tags=kvm,slow
@test "creating and removing forty sandboxes, eight at a time, leaves nothing behind" {
	seq "$(scaled 40)" | xargs -P 8 -I {} space-create --name 'n{}' >ids
	same "$(space-ls -q --state running | wc -l)" "$(scaled 40)"
	run ! inventory_unchanged
	xargs -P 8 -n 1 space-rm <ids
	nothing_left
}

@test "killing the VMM during a command makes space-exec fail, and leaves the sandbox stopped with a reason" {
	space-create --name s
	space-exec -n s sh -c 'echo ready; sleep 600' >out 2>err &
	eventually test -s out
	kill -9 "$(field s vmm_pid)"
	wait $! || status=$?
	same "$status" 125
	like "$(<err)" 'stopped before the command ended: .* killed by SIGKILL'
	eventually in_state s stopped
	like "$(field s reason)" SIGKILL
	run -0 space-exec -n s echo booted
	like "$output" "^space-exec: s: the sandbox's processes were lost.*SIGKILL.booted\$"
	space-rm s
	nothing_left
}

@test "killing a supervisor also ends its VM" {
	space-create --name s
	local vmm
	vmm=$(field s vmm_pid)
	kill -9 "$(field s supervisor_pid)"
	eventually is_gone "$vmm"
	like "$(field s state) $(field s reason)" '^stopped the supervisor was killed'
	space-rm s
	nothing_left
}

@test "a guest that panics or powers off leaves its sandbox stopped, and the error gives the reason" {
	space-create --name s
	refuses 125 'Kernel panic' guest s 'echo c >/proc/sysrq-trigger'
	space-create --name t
	refuses 125 'the guest shut down' guest t 'echo o >/proc/sysrq-trigger; sleep 600'
	eventually in_state t stopped
}

@test "a sandbox can be removed when its supervisor hangs or its record is damaged" {
	local id
	id=$(space-create)
	kill -STOP "$(field "$id" supervisor_pid)"
	: >"$SPACE_ROOT/sandboxes/$id/sandbox.json"
	like "$(space-ls -o id,reason)" "$id.*damaged"
	space-rm "$id"
	nothing_left
}

@test "a base snapshot that cannot be restored is rebuilt" {
	local state
	for state in "$SPACE_ROOT"/bases/*/vmstate; do rm "$state" && echo rubbish >"$state"; done
	same "$(space-run -n -- echo mended)" mended
	nothing_left
}

@test "once space-rm returns, the name, the ID and the capacity are free, even if the VMM has not yet exited" {
	local id vmm
	echo 'max_sandboxes = 1' >space.conf
	id=$(space-create --name s)
	for _ in 1 2 3; do
		vmm=$(field s vmm_pid)
		space-rm s
		same "$(SPACE_ETC=$PWD space-create --name s --spec - <<<"{\"id\": \"$id\"}")" "$id"
		eventually is_gone "$vmm"
	done
	space-exec -n s true
	space-rm s
	nothing_left
}

@test "sandboxes from the same base snapshot share the memory pages that they have not written" {
	local name shared private
	for name in a b c; do
		space-create --name "$name"
		guest "$name" 'ls -R /etc >/dev/null'
	done
	read -r shared private < <(awk '/^[0-9a-f]+-/ { ours = /\/memory$/ } ours && /^Shared_Clean/ { shared += $2 }
		ours && /^Private_Clean/ { private += $2 } END { print shared, private }' "/proc/$(field c vmm_pid)/smaps")
	echo "# of a clone's clean pages, ${shared}K are shared and ${private}K are not" >&3
	((shared > 4096 && shared > 4 * private))
}
