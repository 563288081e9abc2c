#!/usr/bin/env bats
# Runs the real coding agents with the profiles that space installs, as an ordinary user. Their packages come
# from a mock registry, and the names of their APIs lead to a mock model, inside the tests' own network.
# shellcheck disable=SC2016,SC2154

load ../common
load ../agent
load ../mock-internet/internet
load ../mock-internet/api
load ../terminal
load ../users

# Under emulation, the first run of a profile spends minutes in npm.
# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 900)
export TEST_TIMEOUT_FACTOR=$((${TEST_TIMEOUT_FACTOR:-1} * 10))

# The mock model has the agent run this command.
TASK='RUN{{echo done >result; git add result; git commit -qm Result}}'

user() { as member1 env -C project "$@"; }
has_result() { same "$(user git log -1 --format=%s "space/$1") $(user git show "space/$1:result")" 'Result done'; }
login_file() { user tee ../login.json <<<"$1" >/dev/null && echo ../login.json; }
sandbox() { echo "/users/member1/$(user space-agent ls -o name,sandbox | awk -v name="$1" '$1 == name { print $2 }')"; }

setup_file() {
	internet_start
	# shellcheck disable=SC2046 # a list of names
	api_start npm.test $(gojq -r '.credentials[]? | .hosts[], (.token_url // empty | split("/")[2])' "$BUILD"/share/space/agents/*/profile.json | sort -u)
	ln -s "$BUILD/test/agents" "$INTERNET_DIR/packages"
	space-template build -q --build-arg CA="$(<"$INTERNET_DIR/ca.pem")" -f "$BATS_TEST_DIRNAME/node.Dockerfile" node "$BUILD/test/agents/node"
	users_start
	as member1 sh -ec 'git init -q project; cd project; echo one >file; git add .; git -c user.name=A -c user.email=a@example.com commit -qm first'
}
teardown_file() {
	users_stop
	api_stop
	internet_stop
}
setup() {
	api_log_in 3600
	internet_clear_logs
}
teardown() {
	term kill-server 2>/dev/null || true
	remove_all
}

@test "with one command and one pasted key, Claude Code works in the terminal and its commit reaches a branch" {
	term new-session -d -x 200 -y 50 "$(declare -f exec_as; declare -p USERS_DIR USERS_SOCKET); exec_as member1 bash --norc"
	enter 'cd project; space-agent --build-arg NODE=node claude; echo "ended with $?"'
	shows 'Anthropic API key'
	enter "$API_KEY"
	shows 'bypass permissions on'
	term send-keys -l "$TASK"
	shows 'commit -qm Result'
	enter ''
	shows 'All done'
	term send-keys /exit
	shows '/exit'
	enter ''
	shows '^ended with 0'
	has_result claude
	internet_saw api "^200 POST api.anthropic.com /v1/messages.* $API_KEY$"
	same "$(space-net blocked "$(sandbox claude)")" ''
	holds_nowhere "$(sandbox claude)" "$API_KEY"
}

@test "Claude Code works without a terminal on a subscription's login, whose tokens never reach the guest" {
	user space-agent login claude "$(login_file '{ "claudeAiOauth": { "accessToken": "old", "refreshToken": "real-refresh-first" } }')"
	run -0 --separate-stderr user space-agent --name login claude -- -p "$TASK" </dev/null
	same "$output" 'All done.'
	has_result login
	internet_saw api '^200 POST platform.claude.com /v1/oauth/token json 9d1c250a'
	internet_saw api '^200 POST api.anthropic.com /v1/messages.* real-access'
	holds_nowhere "$(sandbox login)" real-access real-refresh
}

@test "Codex works with the key in the environment" {
	user OPENAI_API_KEY="$API_KEY" space-agent --build-arg NODE=node codex -- exec "$TASK" </dev/null
	has_result codex
	internet_saw api "^200 POST api.openai.com /v1/responses $API_KEY$"
	same "$(space-net blocked "$(sandbox codex)")" ''
	holds_nowhere "$(sandbox codex)" "$API_KEY"
}

@test "Codex works on a subscription's login, in two attempts at once" {
	user space-agent login codex "$(login_file '{ "tokens": { "refresh_token": "real-refresh-first", "account_id": "test-account" } }')"
	user space-agent --count 2 codex -- exec "$TASK" </dev/null
	has_result codex-1
	has_result codex-2
	same "$(internet_log api | grep -c 'auth.openai.com /oauth/token')" 1
	internet_saw api '^200 POST chatgpt.com /backend-api/codex/responses real-access'
	holds_nowhere "$(sandbox codex-2)" real-access real-refresh
}

@test "Gemini CLI works" {
	user GEMINI_API_KEY="$API_KEY" space-agent --build-arg NODE=node gemini -- --model gemini-2.5-pro -p "$TASK" </dev/null
	has_result gemini
	holds_nowhere "$(sandbox gemini)" "$API_KEY"
}

@test "OpenCode works, and its provider follows from the key" {
	user space-agent login opencode <<<"$API_KEY"
	user space-agent --build-arg NODE=node opencode -- run "$TASK" </dev/null
	has_result opencode
	internet_saw api "^200 POST api.anthropic.com /v1/messages $API_KEY$"
	holds_nowhere "$(sandbox opencode)" "$API_KEY"
}
