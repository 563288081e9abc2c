#!/usr/bin/env bats
# Builds templates over E2B's API, with its SDK and its command-line tool, and with Harbor and Inspect.

load ../common
load ../images
load ../mock-internet/internet
load ../e2b/e2b

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 900)

setup_file() {
	internet_start
	e2b_start
}

teardown_file() {
	e2b_stop
	internet_stop
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	export HOME=$PWD
}

teardown() {
	local name
	for name in $(control /templates | jq -r '.[].templateID'); do control "/templates/$name" -X DELETE; done
	remove_templates
}

control() { curl -sS --fail-with-body -H "X-API-Key: $E2B_API_KEY" "${@:2}" "$E2B_API_URL$1"; }
scenario() { py ../clients/template_scenarios.py "$1"; }
e2b() { "$BUILD/test/e2b-cli/node_modules/.bin/e2b" "$@" </dev/null; }

harness() { "$BUILD/test/harnesses/bin/$1" "${@:2}"; }
needs_harnesses() { [[ -e $BUILD/test/harnesses ]] || skip 'Harbor and Inspect need Python 3.12; set HARNESS_PYTHON'; }

@test "files are copied with their owners and modes, and only the steps after a change run again" { scenario files; }
@test "a Dockerfile gives a template with a running service, on which another template can be built" { scenario dockerfile; }
@test "a failed build shows its cause and the end of a long log, and leaves no template" { scenario failures; }
@test "of two builds for one name the later keeps the tag, and a killed or deleted build leaves nothing" { scenario together; }
@test "a build keeps to its tenant's ceiling, quota and cache, and to the policy of its base" { scenario tenants; }
@test "tags are assigned, listed and removed, and a build's ID names its release" { scenario tags; }

@test "E2B's command-line tool builds, lists and deletes a template, and shows a sandbox's logs" {
	local id
	printf '%s\n' 'FROM e2bdev/base' 'RUN echo built >/mark' >Dockerfile
	e2b template create from-cli
	like "$(e2b template list)" from-cli
	id=$(control /sandboxes --json '{"templateID": "from-cli"}' | jq -r .sandboxID)
	same "$(e2b sandbox exec "$id" cat /mark)" built
	like "$(e2b sandbox logs "$id")" sandbox.create
	e2b sandbox kill "$id"
	e2b template delete --yes from-cli
	same "$(control /templates)" '[]'
}

@test "Harbor rewards its oracle for three tasks, and not an agent that does nothing" {
	local agent
	needs_harnesses
	for agent in oracle nop; do
		harness harbor run --env e2b --agent "$agent" --path "$BATS_TEST_DIRNAME/harbor-tasks" --job-name "$agent" --yes
		jq -r '"\(.task_name) \(.verifier_result.rewards.reward) \(.exception_info.exception_message)"' jobs/"$agent"/*/result.json
	done | grep ^space/ >rewards
	same "$(xargs <rewards)" "$(echo space/{allowlist,greeting,repair}\ 1\ null space/{allowlist,greeting,repair}\ 0\ null)"
	no_sandboxes
}

@test "Inspect's checks of a sandbox pass on a template from a Dockerfile, except those that no E2B server can pass" {
	local expected=(
		# The provider reads and writes files as root, and takes no user.
		test_read_file_not_allowed test_read_file_as_user test_write_file_as_user
		test_write_text_file_without_permissions test_write_binary_file_without_permissions
		# In E2B's protocol, the status after a signal is -1.
		test_exec_timeout_not_raised_on_fast_signal_death
		# The provider does not turn status 126 into an exception.
		test_exec_permission_error
		# The provider joins the command into one argument, which Linux limits to 128 KiB.
		test_exec_large_command
		# The SDK raises an exception for an unknown user, and the provider does not catch it.
		test_exec_as_nonexistent_user
	)
	needs_harnesses
	# The checks expect commands and file calls to share a directory, and file calls start from root's home.
	printf '%s\n' 'FROM seed' 'WORKDIR /root' 'RUN chmod 755 /root' >Dockerfile
	same "$(harness python -B "$BATS_TEST_DIRNAME/inspect_checks.py" "$PWD/Dockerfile" | xargs)" "${expected[*]}"
	no_sandboxes
}
