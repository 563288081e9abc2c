#!/usr/bin/env bats
# Builds the code interpreter's template and the fuller base template with the manual's commands, and uses them
# with E2B's SDKs and with smolagents.

load ../common
load ../e2b/e2b

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 900)

follow_manual() { manual_block space-e2b.7 "$1" | sed "s/^# //; s|/usr/local|$BATS_FILE_TMPDIR/installed|" | bash; }

# There is no Debian mirror here, so the seed of this store already has the templates' packages.
setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	sed -i "/^kernel /c kernel = $BUILD/test/kernel.deb
		/^seed /c seed = $BUILD/test/interpreter.tar" "$SPACE_ETC/space.conf"
	space-init >/dev/null
	run_make install "$BATS_FILE_TMPDIR/installed"
	follow_manual 'Building the template'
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

@test "the fuller base template has Node and a compiler, and never replaces a seed that has a stricter policy" {
	template_of_base() { e2b_share && field "sbx_$SANDBOX_ID" template; }
	follow_manual 'A fuller base template'
	same "$(template_of_base)" e2b-base:latest
	scenario base
	space-template set seed --allow a.test
	same "$(template_of_base)" seed:latest
	space-template set e2b-base --allow a.test
	same "$(template_of_base)" e2b-base:latest
}
