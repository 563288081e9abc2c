#!/usr/bin/env bats
# Builds the code interpreter's template with the manual's command, and uses it with its SDK and with smolagents.

load ../common
load ../e2b/e2b

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 900)

# There is no Debian mirror here, so the seed of this store already has the template's packages.
setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	sed -i "/^kernel /c kernel = $BUILD/test/kernel.deb
		/^seed /c seed = $BUILD/test/interpreter.tar" "$SPACE_ETC/space.conf"
	space-init >/dev/null
	run_make install "$BATS_FILE_TMPDIR/installed"
	manual_block space-e2b.7 'Building the template' | sed "s/^# //; s|/usr/local|$BATS_FILE_TMPDIR/installed|" | bash
	e2b_start
}

teardown_file() {
	e2b_stop
	space-destroy "$SPACE_ROOT"
}

teardown() { remove_all; }

scenario() { "$BUILD/test/interpreter-python/bin/python" -B "$BATS_TEST_DIRNAME/interpreter_scenarios.py" "$1"; }

@test "code keeps its variables, streams its output, and returns errors, charts and tables" { scenario results; }
@test "code gets the environment variables of its sandbox and of its call" { scenario environment; }
@test "contexts are separate, and survive a timeout, a restart and the death of their kernel" { scenario contexts; }
@test "a fork keeps the variables, and no two sandboxes draw the same random numbers" { scenario forks; }
@test "smolagents runs the code of a scripted model" { scenario smolagents; }
