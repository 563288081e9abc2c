#!/usr/bin/env bats
# Tests of guest memory that are slow, mostly because the host gets the memory back only after minutes.

load ../common
load ../memory

teardown() { limit_host none && remove_all; }

@test "an idle guest returns its page cache to the host, and its files stay intact" {
	local full sum
	space-create --name s
	sum=$(guest s 'yes | head -c 200M >/file && sync && cksum /file')
	full=$(vmm_rss_mib s)
	TEST_TIMEOUT_FACTOR=5 eventually at_most $((full - 120)) vmm_rss_mib s 2>/dev/null
	same "$(guest s 'cksum /file')" "$sum"
}

@test "space-run fails and its sandbox is removed if the host stays low on memory" {
	space-run -- true
	limit_host 400M
	run -125 space-run --scope /greedy -n -- python3 -ISc 'held = [b"x" * 2**20 + b"y" for _ in range(360)]'
	like "$output" 'the sandbox is paused: the host is low on memory.*the scope /greedy used the most'
	eventually no_sandboxes
}

@test "a 4G guest, whose memory is in two regions, keeps its memory through a checkpoint, a suspend and a rollback" {
	space-create --name s --memory 4G
	guest s 'head -c 2M /dev/urandom >/dev/shm/kept && md5sum /dev/shm/kept >/kept.md5'
	guest s 'head -c 16M /dev/zero >/dev/shm/freed && rm /dev/shm/freed'
	space-checkpoint s first
	space-suspend s
	guest s 'md5sum --quiet -c /kept.md5'
	space-rollback --discard s@first
	guest s 'md5sum --quiet -c /kept.md5'
}
