#!/usr/bin/env bats
# Tests of space-volume, of attaching volumes, and of the files in them. volume-snapshots.bats tests what snapshots do
# with volumes.
# shellcheck disable=SC2016,SC2154

load common
load volumes

setup() { cd "$BATS_TEST_TMPDIR" || return; }
teardown() { remove_all && remove_volumes; }

# bats test_tags=kvm
@test "what a sandbox writes to a volume outlives it, even if the guest has not synced" {
	# This removes the VM assets that the store no longer needs, which must not count as a change.
	space-gc
	take_inventory
	space-volume create data --size 64M
	space-create --name s -v data:/mnt/data >/dev/null
	same "$(guest s 'ls -A /mnt/data; echo first >/mnt/data/file')" ''
	same "$(space-volume ls -o name,size_bytes,version,attached,writer)" $'data\t67108864\t1\t1\ts'
	space-rm s
	space-gc
	is_clean data
	same "$(space-run -n -v data:/other -- sh -c 'cat /other/file; echo second >>/other/file')" first
	same "$(space-volume show data | jq -c '[.version, .writer, .attachments]')" '[3,null,[]]'
	same "$(file_in data /file)" $'first\nsecond'
	space-volume rm data
	nothing_left
}

@test "a volume has one writer, and cannot be removed while it is attached in any mode" {
	local mode
	space-volume create data --size 16M
	space-create --name first -v data:/v >/dev/null
	refuses 4 'attached in rw mode to sandbox first' space-create -v data:/v
	space-create --name second >/dev/null
	space-suspend first
	refuses 4 'attached in rw mode to sandbox first' space-set second -v data:/v
	refuses 4 'attached in rw mode to sandbox first' space-volume rm data
	space-rm first
	for mode in rw ro cow; do
		space-set second -v "data:/v:$mode"
		refuses 4 "attached in $mode mode to sandbox second" space-volume rm data
		space-set second --remove-volume data
	done
	space-volume rm data
	refuses 3 'data: no such volume' space-volume rm data
	space-volume rm -f data
}

@test "of many sandboxes that ask to write a volume at the same moment, exactly one gets it" {
	local i status statuses=() jobs=()
	space-volume create data --size 16M
	for i in 1 2 3 4 5 6; do
		space-create --name "s$i" -v data:/v &>/dev/null &
		jobs+=($!)
	done
	for i in "${jobs[@]}"; do wait "$i" && status=0 || status=$?; statuses+=("$status"); done
	same "$(printf '%s\n' "${statuses[@]}" | sort | xargs)" '0 4 4 4 4 4'
	same "$(space-volume ls -o writer)" "$(space-ls -o name)"
}

# bats test_tags=kvm
@test "root in the guest cannot write to a volume in ro mode, and its changes in cow mode stay private" {
	local device
	volume_with data original
	space-create --name reader -v data:/v:ro >/dev/null
	space-create --name copier -v data:/v:cow >/dev/null
	device=$(guest reader 'findmnt -no SOURCE /v')
	run -1 guest reader 'echo changed >/v/file'
	run ! guest reader 'mount -o remount,rw /v && echo changed >/v/file'
	run ! guest reader "blockdev --setrw $device; dd if=/dev/zero of=$device bs=1M count=4 oflag=direct"
	guest copier 'echo private >/v/file'
	same "$(uncached reader /v/file) $(uncached copier /v/file)" 'original private'
	remove_all
	same "$(file_in data /file) $(space-volume ls -o version)" 'original 1'
}

@test "readers get what the writer has written so far, and never see it change afterwards" {
	space-volume create data --size 16M
	space-create --name writer -v data:/v >/dev/null
	guest writer 'echo one >/v/file'
	space-create --name reader -v data:/v:ro >/dev/null
	space-volume clone data copy
	guest writer 'echo two >/v/file'
	same "$(space-fs volume:data read /file) $(uncached reader /v/file) $(space-fs volume:copy read /file)" 'two one one'
	same "$(space-ls -o name | xargs)" 'writer reader'
}

@test "a volume whose writer was killed has its journal replayed for a reader in ro mode" {
	space-volume create data --size 16M
	space-create --name writer -v data:/v >/dev/null
	guest writer 'mkdir /v/dir; echo synced >/v/dir/file; sync /v/dir/file /v/dir /v'
	kill -KILL "$(field writer vmm_pid)"
	eventually in_state writer stopped
	space-rm writer
	run ! is_clean data
	same "$(space-run -n --scope /reader -v /data:/v:ro -- cat /v/dir/file)" synced
	is_clean data
	# The reader's scope, which could have changed the volume through it, did not get the helper.
	same "$(space-audit --scope /reader -o action | grep -c sandbox.create)" 1
}

@test "save makes a private copy the next version, and refuses to discard other changes" {
	volume_with cache base
	space-create --name a -v cache:/c:cow >/dev/null
	space-create --name b -v cache:/c:cow >/dev/null
	guest a 'echo from-a >/c/file'
	guest b 'echo from-b >/c/file'
	space-volume save a cache
	same "$(space-fs volume:cache read /file) $(uncached b /c/file)" 'from-a from-b'
	guest a 'echo again >/c/file'
	space-volume save a /c
	refuses 4 'has changed since the sandbox got its copy' space-volume save b cache
	space-suspend b
	same "$(space-volume --json save -f b cache | jq .version) $(space-fs volume:cache read /file)" '4 from-b'
	space-set a --remove-volume cache -v cache:/c
	refuses 4 'attached in rw mode, so the sandbox has no private copy' space-volume save a cache
	refuses 4 'attached in rw mode to sandbox a' space-volume save -f b cache
	refuses 3 'other: no such volume is attached' space-volume save b other
}

# bats test_tags=kvm
@test "space-set attaches and detaches volumes in a running, a suspended and a stopped sandbox" {
	volume_with one 1
	volume_with two 2
	space-create --name s >/dev/null
	space-set s -v one:/v
	same "$(guest s 'cat /v/file; echo changed >/v/file')" 1
	space-suspend s
	space-set s --remove-volume /v -v two:/v
	same "$(guest s 'cat /v/file') $(file_in one /file)" '2 changed'
	is_clean one
	space-stop s
	space-set s --remove-volume two -v one:/v/inner:ro -v two:/v:cow
	same "$(field s state) $(field s 'volumes | map(.volume + ":" + .mode) | join(" ")')" 'stopped two:cow one:ro'
	same "$(guest s 'cat /v/file /v/inner/file' | xargs)" '2 changed'
}

@test "a volume that a program is using is not detached, and stays mounted" {
	space-volume create data --size 16M
	space-create --name s -v data:/v >/dev/null
	guest s 'cd /v; setsid sleep 600 &>/dev/null </dev/null & echo $! >/run/pid'
	refuses 4 'still using it' space-set s --remove-volume data
	guest s 'echo late >/v/file; kill $(cat /run/pid); while [[ -e /proc/$(cat /run/pid)/cwd ]]; do sleep 0.1; done'
	space-set s --remove-volume data
	same "$(file_in data /file)" late
}

@test "a sandbox can have four writable and four read-only volumes, each on its own drive" {
	local i options=()
	for i in 1 2 3 4 5 6 7 8 9; do volume_with "v$i" "$i"; done
	for i in 1 2 3 4; do options+=(-v "v$i:/m/$i" -v "v$((i + 4)):/m/$((i + 4)):ro"); done
	space-create --name s "${options[@]}" >/dev/null
	same "$(guest s 'cat /m/*/file' | xargs)" '1 2 3 4 5 6 7 8'
	refuses 2 'at most 4' space-set s -v v9:/m/9:cow
	refuses 2 'at most 4' space-set s -v v9:/m/9:ro
}

@test "a pre-warmed VM takes volumes" {
	volume_with data pooled
	space-pool seed 1
	local supervisor
	supervisor=$(pgrep -f "space-supervise $SPACE_ROOT ")
	space-create --name s -v data:/v >/dev/null
	space-pool seed 0
	same "$(field s supervisor_pid) $(guest s 'cat /v/file; echo changed >/v/file')" "$supervisor pooled"
	space-rm s
	same "$(file_in data /file)" changed
}

@test "--from copies a directory with its owners, modes and links, and a new volume belongs to the sandbox's user" {
	mkdir -p tree/sub
	echo text >'tree/sub/a file'
	ln -s 'sub/a file' tree/link
	chmod 640 'tree/sub/a file'
	chown -R 1234:99 tree
	space-volume create full --from tree
	space-volume create empty
	space-volume create owned --size 16M --owner 7:8
	echo '{"user": "user", "volumes": [{"volume": "full", "path": "/f", "mode": "ro"}, {"volume": "empty", "path": "/e"}]}' >spec
	space-create --name s --spec spec -v owned:/o >/dev/null
	same "$(space-exec -n -u root s sh -c 'cat /f/link; stat -c "%u:%g %a" /f "/f/sub/a file" /e /o' | xargs)" \
		'text 1234:99 755 1234:99 640 1000:1000 755 7:8 755'
	head -c 20M /dev/urandom >tree/large
	refuses 2 'the files in tree need a volume of at least' space-volume create small --from tree --size 16M
	refuses 3 'absent: No such file' space-volume create small --from absent
	refuses 2 'cannot be used with --from' space-volume create small --from tree --owner 1
}

@test "space-cp and space-fs reach the files of a volume, and no path leads out of it" {
	mkdir -p tree/sub
	echo text >tree/sub/file
	ln -s /etc/passwd tree/escape
	space-volume create data --size 16M
	space-cp -u 1000:1000 tree volume:data:/
	is_clean data
	space-cp volume:data:/tree copy
	diff -r --no-dereference tree copy
	echo new | space-fs volume:data write --new --mode 600 ../../new
	same "$(space-fs volume:data stat -o uid,mode /tree/sub/file new | xargs)" '1000 0644 0 0600'
	refuses 3 '^space-fs: /tree/escape: No such file' space-fs volume:data read /tree/escape
	refuses 3 'absent: no such volume' space-cp volume:absent:/ .
	refuses 2 'watch works only on a sandbox' space-fs volume:data watch /
	no_sandboxes
	space-create --name s -v data:/v >/dev/null
	space-cp tree/sub/file volume:data:/through
	same "$(guest s 'cat /v/through')" text
	refuses 3 'No such file' space-fs volume:data write /tree/escape <<<overwritten
	volume_with inner hidden
	space-set s -v inner:/v/tree/sub
	space-fs volume:data write /tree/sub/file <<<outer
	same "$(guest s 'cat /v/tree/sub/file')" hidden
}

@test "copies into one volume at the same time all arrive" {
	local i jobs=()
	space-volume create data --size 16M
	for i in 1 2 3; do
		space-fs volume:data write "/$i" <<<"$i" &
		jobs+=($!)
	done
	for i in "${jobs[@]}"; do wait "$i"; done
	same "$(file_in data /1)$(file_in data /2)$(file_in data /3)" 123
}

@test "resize grows a volume, at once in its writer, and never shrinks it" {
	volume_with data kept
	space-volume resize data 200M
	space-create --name s -v data:/v >/dev/null
	(($(megabytes s /v) > 170))
	space-volume resize data --size 1G
	(($(megabytes s /v) > 950))
	refuses 2 'has a size of 1G, and cannot shrink' space-volume resize data 512M
	space-rm s
	is_clean data
	same "$(file_in data /file)" kept
}

@test "volumes belong to a scope, and count against its disk quota" {
	mkdir tree
	head -c 30M /dev/urandom >tree/file
	space-volume create /acme/data --from tree
	space-volume create --scope /other data --size 16M
	same "$(space-volume ls -q | xargs) $(SPACE_SCOPE=/acme space-volume ls -q)" '/acme/data /other/data data'
	SPACE_SCOPE=/other refuses 3 'no such volume' space-create -v /acme/data:/v:ro
	SPACE_SCOPE=/other refuses 3 'no such volume' space-volume show "$(space-volume show /acme/data | jq -r .id)"
	SPACE_SCOPE=/other refuses 5 '/acme' space-volume clone data /acme/copy
	refuses 5 'only in ro or cow mode' space-create --scope /other -v /acme/data:/v
	space-create --scope /other --name s -v /acme/data:/v:cow >/dev/null
	SPACE_SCOPE=/other refuses 5 '/acme' space-volume save s data
	SPACE_SCOPE=/acme refuses 4 'sandbox of another scope' space-volume rm data
	like "$(space-df --json | jq -r 'select(.kind == "volume") | .name' | xargs)" '/acme/data'
	space-scope set /acme --max-disk 40M
	refuses 75 'quota' space-volume create /acme/second --from tree
	space-scope rm /acme
}

@test "invalid names, sizes, paths and modes are refused before anything is created" {
	space-volume create data --size 16M
	refuses 4 'the name is taken' space-volume create data
	refuses 2 'volume name' space-volume create 'a b'
	refuses 2 'form of an ID' space-volume create 01890000-0000-7000-8000-000000000000
	refuses 2 'from 16M to 512G' space-volume create small --size 1M
	refuses 2 'expected resize NAME SIZE' space-volume resize data
	refuses 3 'absent: no such volume' space-create -v absent:/v
	refuses 2 'NAME:/PATH' space-create -v data
	refuses 2 'rw, ro or cow' space-create -v data:/v:z
	refuses 2 'absolute' space-create -v data:relative
	refuses 2 '/proc' space-create -v data:/proc/x
	refuses 2 '' space-create -v data:/
	refuses 2 'already' space-create -v data:/a:ro -v data:/b:ro
	refuses 3 'space-volume create --from' space-create -v "$PWD:/work"
	refuses 2 'space-volume create --from' space-create -v .:/work
	refuses 1 '/etc/passwd is not a directory' space-create -v data:/etc/passwd
	no_sandboxes
	same "$(space-volume ls -o writer,attached | xargs)" '- 0'
}

@test "a volume with a destroyed filesystem is refused with its name, and space-doctor reports a missing disk image" {
	space-volume create data --size 16M
	space-create --name s -v data:/v >/dev/null
	guest s 'device=$(findmnt -no SOURCE /v); umount /v; dd if=/dev/zero of=$device bs=1M count=1 oflag=direct status=none'
	space-rm s
	run --separate-stderr space-create -v data:/v
	like "$status $stderr" '^[1-9].*data.*damaged'
	no_sandboxes
	rm "$SPACE_ROOT/volumes/data/disk"
	run -1 space-doctor
	like "$output" 'volumes/data is damaged'
}

@test "a sandbox whose list of volumes is damaged can still be removed, which frees its volume" {
	volume_with data kept
	space-create --name s -v data:/v >/dev/null
	space-stop s
	echo '[{' >"$SPACE_ROOT/names/s/volumes/attached.json"
	run --separate-stderr -0 space-rm s
	like "$stderr" 'volumes'
	same "$(space-run -n -v data:/v -- cat /v/file)" kept
}

@test "the dataset example in space-tour(7) reads one volume in two sandboxes" {
	mkdir data
	seq 3 >data/train.csv
	seq 2 >data/test.csv
	run -0 bash -e -c "$(manual_block space-tour.7 'A shared dataset')" </dev/null
	same "$(sort <<<"$output" | xargs)" '2 /data/test.csv 3 /data/train.csv dataset'
}

@test "a writer that was suspended without a sync is woken to flush its volume when its TTL expires" {
	local status_file=$SPACE_ROOT/names/s/status.json
	space-volume create data --size 16M
	space-create --name s -v data:/v >/dev/null
	guest s 'echo text >/v/file'
	space-suspend s
	# This is how a suspend for lack of host memory leaves the status.
	gojq '.synced = false' "$status_file" >status && cp status "$status_file"
	space-set s --ttl 1ms
	space-gc
	eventually no_sandboxes
	is_clean data
	same "$(file_in data /file)" text
}
