#!/usr/bin/env bats
# Tests of space-pool, which keeps pre-warmed VMs ready for space-create.
# shellcheck disable=SC2016,SC2154

load common
load api/api

setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	space-init --json --size 2G >"$SPACE_ETC/machine"
	space-template set seed --memory 192M
	space-run -n -- true
	cp "$SPACE_ETC"/space.conf{,.usual}
}
teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() { cd "$BATS_TEST_TMPDIR" && space-gc && take_inventory; }

teardown() {
	local template memory
	cp "$SPACE_ETC"/space.conf{.usual,}
	space-pool --list -o template,memory_bytes | while read -r template memory; do
		space-pool "$template" 0 2>/dev/null || true
		space-pool --memory "$((memory >> 20))M" "$template" 0 2>/dev/null || true
	done
	remove_all
	eventually no_refill
}

no_refill() { ! pgrep -x space-refill -r R,S,D >/dev/null; }
ready() { space-pool --list -o ready | paste -sd ' '; }
has_ready() { [[ $(ready) == "$1" ]] && no_refill; }
has_no_spares() { [[ -z $(ls "$SPACE_ROOT/spares") ]]; }
# spares FIELD: prints that JSON field from the status of each pre-warmed VM, oldest VM first.
spares() { cat "$SPACE_ROOT"/spares/*/status.json | jq -r ".$1"; }
was_pooled() { space-logs "$1" | grep -q 'restored for the pool'; }
was_restored() { space-logs "$1" | grep -q 'restored by'; }
is_recorded() { [[ $(space-audit --sandbox "$(field "$1" id)" -o action) == sandbox.create ]]; }
# ticks PID: prints the CPU time of the process in clock ticks. The total includes threads that have exited,
# because idle worker threads do exit.
ticks() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

# bats test_tags=kvm
@test "a pool is full when space-pool returns, hands out its oldest VM, refills itself, and leaves nothing when emptied" {
	local audited vmms
	audited=$(space-audit)
	run -0 space-pool seed 2
	same "$output" ''
	same "$(space-pool --list -o template,count,ready,memory_bytes,problem)" $'seed:latest\t2\t2\t201326592\t-'
	same "$(space-ls -q)$(space-audit)" "$audited"
	vmms=$(spares vmm_pid)
	space-create --name s
	same "$(field s vmm_pid) $(field s state)" "${vmms%$'\n'*} running"
	eventually has_ready 2
	same "$(spares vmm_pid | head -n 1)" "${vmms#*$'\n'}"
	space-rm s
	space-pool seed 1
	same "$(ready) $(spares vmm_pid | wc -l)" '1 1'
	space-pool seed 0
	same "$(space-pool --list)" ''
	nothing_left
}

@test "a sandbox from the pool is the same as a freshly restored sandbox, both inside the guest and on the host" {
	local options=(--scope /acme -l job=ci -e MODE=test --idle 1h --cpu-quota 0.9 --allow example.com) name
	space-create --name fresh "${options[@]}"
	space-pool seed 1
	space-create --name claimed "${options[@]}"
	was_restored fresh
	was_pooled claimed
	eventually grep -q /scope-acme/members/ "/proc/$(field claimed vmm_pid)/cgroup"
	for name in fresh claimed; do
		{
			space-ps "$name"
			space-exec -n "$name" sh -c 'cat /proc/self/cgroup; env | grep -v SANDBOX_ID | sort; cat /etc/hosts /etc/hostname; hostname; ls -a / /tmp /sys/fs/cgroup/commands'
			space-net show "$name"
			space-inspect "$name" | jq 'del(.id, .cgroup) | with_entries(select(.key | test("_(at|pid)$") | not))'
			space-audit --sandbox "$(field "$name" id)" -o action,actor,scope
			ls "$SPACE_ROOT/sandboxes/$(field "$name" id)"
			for file in cpu.idle cpu.shares cpu.weight cpu.max cpu.cfs_quota_us; do
				cat /sys/fs/cgroup/{.,cpu}/"$STORE_GROUP/scope-acme/members/$(field "$name" cgroup)/$file" 2>/dev/null || true
			done
		} | sed "s/$name/NAME/g" >"$name.seen"
	done
	diff fresh.seen claimed.seen
	like "$(<fresh.seen)" 'commands/1.*MODE=test.*example.com.*sandbox.create'
	same "$(space-exec -n claimed cat /etc/machine-id)" "$(field claimed id | tr -d - | cut -c 5-)"
	same "$(space-ls -o name)" $'fresh\nclaimed'
	pgrep -f "space-supervise .* $(field claimed id) "
}

# bats test_tags=kvm
@test "a pre-warmed VM uses no CPU time while it waits, and its clock is correct once it is claimed" {
	space-pool seed 1
	local vmm supervisor before now
	vmm=$(spares vmm_pid) supervisor=$(spares supervisor_pid)
	sleep 1
	before="$(ticks "$vmm") $(grep ctxt "/proc/$supervisor/status")"
	sleep 3
	same "$(ticks "$vmm") $(grep ctxt "/proc/$supervisor/status")" "$before"
	space-create --name s
	was_pooled s
	before=$EPOCHSECONDS
	now=$(space-exec -n s date +%s)
	((now >= before - 1 && now <= EPOCHSECONDS + 1))
}

@test "concurrent creates never share a pre-warmed VM, and those that find the pool empty restore a VM with no warning" {
	space-pool seed 3
	local vmms id
	vmms=$(spares vmm_pid)
	seq 6 | xargs -P 6 -I {} space-create >ids 2>errors
	same "$(<errors)" ''
	for id in $(<ids); do
		space-exec -n "$id" sh -c 'test ! -e /mark && touch /mark && head -c 16 /dev/urandom | md5sum'
		field "$id" vmm_pid
	done >values
	same "$(sort -u values | wc -l) $(grep -cxF "$vmms" values)" '12 3'
	remove_all
	eventually has_ready 3
	space-run -n -- test ! -e /mark
}

# bats test_tags=slow
@test "a pool serves only creates that ask for the same template release and the same sizes" {
	space-pool --memory 200M seed 1
	space-pool seed 2
	space-pool --memory 192M seed:latest 1
	same "$(space-pool --list -o count,memory_bytes)" $'1\t209715200\n1\t201326592'
	was_pooled "$(space-create --memory 200M)"
	was_restored "$(space-create --disk 1G)"
	was_pooled "$(space-create "seed@$(space-template ls -o digest)")"
}

@test "a pool follows its template's tag to a new release, and stays empty and reports why when the tag is removed" {
	space-template tag seed app
	space-template set app --memory 192M
	space-create --name model
	space-pool app 1
	local old
	old=$(spares vmm_pid)
	space-exec -n model sh -c 'echo new >/version'
	space-template commit model app
	eventually is_gone "$old"
	eventually has_ready 1
	space-create --name s app
	was_pooled s
	same "$(space-exec -n s cat /version)" new
	space-template rm app
	eventually has_no_spares
	like "$(space-pool --list -o ready,problem)" $'^0\t.*no such template'
	space-pool app 0
	same "$(space-pool --list)" ''
}

@test "a pre-warmed VM of a live template keeps its running programs, and has no network until it is claimed" {
	space-create --name model
	space-exec -d model sh -c 'echo kept >/dev/shm/memory; for i in $(seq 600); do nslookup -timeout=1 a.test; sleep 1; done'
	space-template commit --live model busy
	space-pool busy 1
	same "$(spares gateway_pid)" 0
	space-create --name s busy
	was_pooled s
	same "$(space-exec -n s cat /dev/shm/memory) $(space-ps -q s | wc -l)" 'kept 2'
	eventually sh -c 'space-net log s | grep -q a.test'
	space-pool busy 0
	space-template rm busy
}

@test "a sandbox from the pool can be suspended, forked and rolled back" {
	space-pool seed 1
	space-create --name s
	was_pooled s
	space-exec -n s sh -c 'echo one >/dev/shm/memory'
	space-checkpoint s one
	space-exec -n s sh -c 'echo two >/dev/shm/memory'
	space-suspend s
	same "$(space-exec -n "$(space-fork s)" cat /dev/shm/memory)" two
	space-rollback s@one
	same "$(space-exec -n s cat /dev/shm/memory)" one
}

@test "a pre-warmed VM that has died is skipped and replaced" {
	space-pool seed 3
	local vmms supervisors
	mapfile -t vmms < <(spares vmm_pid)
	mapfile -t supervisors < <(spares supervisor_pid)
	kill -KILL "${vmms[0]}" "${supervisors[1]}"
	# Wait until both VMs are gone. If a VM died during the claim, the create would restore a new VM
	# instead of taking the next one from the pool.
	eventually is_gone "${supervisors[0]}"
	eventually is_gone "${supervisors[1]}"
	run -0 space-create --name s
	like "$output" '^sbx_[0-9a-f-]*$'
	same "$(field s vmm_pid)" "${vmms[2]}"
	eventually has_ready 3
	space-rm s
	space-pool seed 0
	space-gc
	nothing_left
}

@test "a create falls back to a restore if its pre-warmed VM dies while the sandbox is being synced to disk" {
	local vmm creator id
	space-pool seed 1
	vmm=$(spares vmm_pid)
	kill -STOP "$vmm"
	space-create --name s >id 3>&- &
	creator=$!
	# The sandbox becomes visible and is audited without waiting for the guest, but space-create does not
	# print the ID yet.
	eventually is_recorded s
	same "$(<id)" ''
	kill -KILL "$vmm"
	wait "$creator"
	id=$(<id)
	same "$(space-ls -q)" "$id"
	same "$(space-audit --sandbox "$id" -o action | xargs)" 'sandbox.create sandbox.remove sandbox.create'
	was_restored s
	space-exec -n s true
}

@test "a create from the pool that is killed at any step leaves a complete sandbox or none, and leaks no VM" {
	local step hit id kills=0
	for ((step = 1; ; step += ${TEST_STRIDE:-2})); do
		space-pool seed 1
		hit=$(killat "$step" tool space-create --name s)
		echo "step $step, system call ${hit:-none}"
		eventually no_refill
		for id in $(space-ls -q); do space-exec -n "$id" true || eventually no_sandboxes; done
		remove_all
		[[ -n $hit ]] || break
		kills=$((kills + 1))
	done
	space-pool seed 0
	eventually no_refill
	space-gc
	nothing_left
	((kills > 2))
}

@test "sandboxes take priority over pre-warmed VMs for capacity, and a create from the pool obeys quotas" {
	echo 'max_sandboxes = 2' >>"$SPACE_ETC/space.conf"
	refuses 75 'has 2 of 3 VMs ready.*max_sandboxes' space-pool seed 3
	was_pooled "$(space-create)"
	was_restored "$(space-create --disk 1G)"
	eventually has_ready 0
	refuses 75 max_sandboxes space-create
	remove_all
	eventually has_ready 2
	space-scope set /small --max-sandboxes 1
	space-create --scope /small
	refuses 75 quota space-create --scope /small
	eventually has_ready 1
	space-scope rm /small
}

@test "a host shutdown empties the pool, and the next boot refills the pool" {
	space-pool seed 1
	space-suspend --shutdown
	same "$(ready)$(pgrep -x vmm -r R,S,D)" 0
	space-wake --boot
	eventually has_ready 1
}

@test "an API create uses the pool, and the sandbox has the ID that the operation announced" {
	space-pool seed 1
	TOKEN=$(tenant pooled) api_start
	TOKEN=$(space-token create --scope /pooled other) create
	api_stop
	remove_tokens
	was_pooled "$sandbox"
	same "$(space-exec -n "$sandbox" hostname)" "sbx-${sandbox: -12}"
}

# bats test_tags=slow
@test "a store can be destroyed while its pool is being refilled" {
	own_store "$BATS_TEST_TMPDIR"
	space-init --size 2G
	space-pool --memory 192M seed 2
	space-run -n --memory 192M -- true
	space-create --memory 192M
	space-destroy "$SPACE_ROOT"
	test ! -e "$SPACE_ROOT.img"
	same "$(pgrep -f -r R,S,D "$SPACE_ROOT" || true)" ''
	own_store "$BATS_FILE_TMPDIR"
}

@test "space-pool refuses bad input and changes nothing" {
	refuses 2 'expected TEMPLATE COUNT' space-pool seed
	refuses 2 'expected TEMPLATE COUNT' space-pool --list seed
	refuses 2 'COUNT: .*0 to 1024' space-pool seed 1025
	refuses 2 'COUNT' space-pool seed many
	refuses 3 'no such template' space-pool absent 1
	refuses 3 'no such template' space-pool absent 0
	refuses 2 'memory size must be' space-pool --memory 1M seed 1
	SPACE_SCOPE=/acme refuses 5 '' space-pool seed 1
	inventory_unchanged
}
