#!/usr/bin/env bats
# Tests E2B's secrets and network rules. ../secrets.bats tests the header rules that they become.

load ../common
load ../mock-internet/internet
load e2b

setup_file() {
	internet_start
	e2b_start
}

teardown_file() {
	e2b_stop
	internet_stop
	rm -f "$SPACE_ROOT"/secrets/*
}

@test "a network rule sets headers and inserts a secret, which neither the guest nor another tenant can get" {
	STRANGER_KEY=$(space-token create --scope /stranger stranger) py e2b_secrets.py
}
