#!/usr/bin/env bats
# Tests that a failed command or build step is explained by what the gateway refused.
# shellcheck disable=SC2016,SC2154

load common
load mock-internet/internet
load mcp/client

setup_file() { internet_start; }
teardown_file() { internet_stop; }

@test "space-run names each blocked host with the option that admits it, and those options then work" {
	local script='curl -s https://b.test/ https://b.test/again http://a.test:8080/; curl -s --capath /none --cacert /opt/ca.pem https://a.test/'
	local options=(-n --put "$INTERNET_DIR/ca.pem:/opt/ca.pem" --allow a.test --deny decoy.test)
	run -60 --separate-stderr space-run "${options[@]}" -- bash -c "getent hosts decoy.test 203.0.113.77; $script"
	same "$stderr" "space-run: the network policy does not allow b.test, a.test:8080; to allow that, use --allow b.test --allow a.test:8080
space-run: the gateway refused decoy.test (deny decoy.test)
space-run: a program may have rejected the gateway's certificate for a.test; to let it see the server's own, use --no-intercept a.test"
	# shellcheck disable=SC2046 # a list of options
	run -0 --separate-stderr space-run "${options[@]}" $(grep -oE -- '--(allow|no-intercept) [^ ]+' <<<"$stderr") -- bash -c "getent hosts decoy.test; $script"
	same "$(xargs <<<"$output")|$stderr" 'b.test b.test a.test a.test|'
}

@test "a flood of blocked hosts gives one short warning, with a reason code" {
	run -2 --separate-stderr space-run -n --json -- bash -c 'getent hosts n{1..30}.wild.test'
	like "$(gojq -r '.reason + " " + .message' <<<"$stderr")" '^traffic_blocked [^'$'\n'']*n10.wild.test and 20 more; .* --allow n10.wild.test$'
}

@test "a failed build step names the blocked host, and what a step puts in /run is kept" {
	printf '%s\n' 'FROM seed' 'RUN mkdir /run/service' 'RUN ls -d /run/service && getent hosts b.test' >Dockerfile
	run -1 space-template build --no-intercept a.test t .
	like "$output" $'\n/run/service\nspace-template: [^\n]*use --allow b.test\nspace-template: Dockerfile:3: '
}

@test "space-mcp tells the model what was blocked during the command that failed, and not before it" {
	MEMORY=512M serve --allow a.test --no-intercept a.test
	create
	same "$(call run '$sandbox, command: "getent hosts h1.test; true"' .notes)" null
	like "$(call run '$sandbox, command: "getent hosts b.test"' '.notes | join(" ")')" \
		'^the network policy does not allow b.test; to allow that, use --allow b.test Nothing .* ask the user'
	same "$(space-net blocked -o host,option "$S")" $'h1.test\t--allow h1.test\nb.test\t--allow b.test'
	same "$(space-net show "$S" | gojq '.tls_interception_exemptions | length')" 1
	refuses 2 'not a command ID' space-net blocked "$S" yesterday
}
