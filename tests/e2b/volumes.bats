#!/usr/bin/env bats
# Tests E2B's volumes with both SDKs.

load ../common
load ../volumes
load e2b

setup_file() { e2b_start; }
teardown_file() { e2b_stop; }
teardown() { remove_all && remove_volumes; }

@test "the Python SDK creates, fills, mounts and destroys a volume, whose token opens nothing else" {
	py e2b_volumes.py
	no_sandboxes
}

@test "the JavaScript SDK shares a volume's files with a sandbox" { js volumes.mjs; }
