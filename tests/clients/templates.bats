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
	like "$(e2b template list)" '*from-cli*'
	id=$(control /sandboxes --json '{"templateID": "from-cli"}' | jq -r .sandboxID)
	same "$(e2b sandbox exec "$id" cat /mark)" built
	like "$(e2b sandbox logs "$id")" '*sandbox.create*'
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

@test "Inspect's checks of a sandbox pass on a template from a Dockerfile" {
	needs_harnesses
	echo 'FROM seed' >Dockerfile
	same "$(harness python -B "$BATS_TEST_DIRNAME/inspect_checks.py" "$PWD/Dockerfile" | xargs)" ''
	no_sandboxes
}
