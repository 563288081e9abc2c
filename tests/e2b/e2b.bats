#!/usr/bin/env bats
# E2B's API, through E2B's own SDKs.

load ../common
load e2b

setup_file() { e2b_start; }
teardown_file() { e2b_stop; }

@test "the SDK for JavaScript is told that a wrong key is one" {
	js wrong-key.mjs
}
