#!/usr/bin/env bats
# Tests of ask mode, in which the user decides on connections while they wait, and of host sets.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common
load agent
load mock-internet/internet
load mock-internet/sandbox
load users

# is_pending HOSTS [REGEX]: the REGEX selects among the hosts, as an earlier test's questions may still be open.
is_pending() { [[ $(space-net pending -q s | grep -E "${2-}" | sort | xargs) == "$1" ]]; }
allowed() { space-net show "${1:-s}" | gojq -r '.egress.allow[] | .domain // .wildcard_domain' | xargs; }

setup_file() {
	internet_start
	start_sandbox s --ask 5m
}
teardown_file() {
	remove_all
	internet_stop
}
setup() {
	agent_setup
	mkdir -p "$HOME/.config/space/hosts" "$SPACE_ETC/hosts"
	internet_clear_logs
}
teardown() {
	rm -r "$SPACE_ETC/hosts"
	[[ -z ${FOLLOWER-} ]] || kill "$FOLLOWER"
	[[ -z ${USERS_SERVER-} ]] || users_stop
}

@test "a connection waits until the user allows or denies it, and its name is not looked up before" {
	guest s 'curl -sS https://a.test/path?query >/tmp/a & curl -sS http://b.test/ >/tmp/b &
		python3 -c "import socket; print(socket.create_connection((\"echo.test\", 9001)).recv(99))" >/tmp/c &
		curl -sS http://203.0.113.11/ >/tmp/d; wait; cat /tmp/[a-d]' >answers 3>&- &
	eventually is_pending '203.0.113.11:80 a.test b.test echo.test:9001'
	same "$(space-net pending -o sandbox,host,method,path | grep a.test)" $'s\ta.test\tGET\t/path'
	same "$(internet_log dns | grep -c query) $(accepted)" '0 0'
	space-net deny s b.test
	eventually is_pending '203.0.113.11:80 a.test echo.test:9001'
	space-net allow s a.test echo.test:9001 203.0.113.11:80
	wait $!
	like "$(<answers)" $'^a.test\nspace: .* refuses b.test:80 \\(deny b.test\\)\nb\'.+\'\n203.0.113.11$'
	is_pending ''
	internet_never_saw dns b.test
}

@test "a waiting request delays no other, is dropped if its client gives up, and each port gets its own question" {
	policy '{ ask_timeout_seconds: 300, allow: [{ domain: "x.wild.test", path_prefix: "/open" }] }' '{ tls_interception_exemptions: [{ domain: "h1.test" }] }'
	guest s 'curl -sN -Z -d x https://x.wild.test/closed https://x.wild.test/open & echo $! >/tmp/client; wait' >first 3>&- &
	eventually grep -q x.wild.test first
	eventually is_pending x.wild.test wild
	guest s 'kill $(cat /tmp/client)'
	wait $!
	# curl fails with status 60 only if it sees the server's own certificate.
	guest s 'curl -sS http://y.wild.test/ & curl -sS http://y.wild.test:8080/ & curl -s https://h1.test/; echo $?; wait' >answers 3>&- &
	eventually is_pending 'h1.test x.wild.test y.wild.test y.wild.test:8080' 'h1|wild'
	space-net allow s {x,y}.wild.test h1.test
	eventually grep -q y.wild.test answers
	space-net allow s y.wild.test:8080
	wait $!
	same "$(sort answers | xargs)" '60 y.wild.test y.wild.test'
	internet_saw web /open
	internet_never_saw web /closed
}

@test "with no answer a connection is denied, and what no rule could allow never waits" {
	policy '{ ask_timeout_seconds: 1 }'
	space-net pending -f -q >followed 3>&- &
	FOLLOWER=$!
	# The second request is refused at once, without another question.
	like "$(guest s 'curl -sS https://git.test/{1,2}')" '^(space: .* refuses git.test:443 \(default deny\).?){2}$'
	same "$(space-net log -o verdict,host s | grep -c $'^ask\tgit.test')" 1
	is_pending '' git.test
	space-net ask s 1h
	like "$(guest s 'curl -sS http://10.77.0.10/')" 'guardrail: private'
	guest s 'curl -sS http://pip.test/' >/dev/null 3>&- &
	eventually grep -qx pip.test followed
	space-net ask s never
	wait $!
	run -6 guest s 'curl -sS https://apt.test/'
	like "$(space-net suggest s | xargs)" 'apt.test .*git.test .*pip.test'
	internet_never_saw dns '(git|pip|apt).test'
	refuses 2 'not a whole number of seconds from 1s to 1h' space-net ask s 2h
}

@test "an answer can be remembered for the repository's later agents" {
	work 'curl -fsS https://a.test/' --ask 1m >answer 2>/dev/null 3>&- &
	is_asked() { space-net pending -o sandbox,host | grep -qx $'sh-project-.*\ta.test'; }
	eventually is_asked
	space-net deny --remember "$(sandbox_of sh)" b.test
	space-net allow "$(sandbox_of sh)" echo.test
	space-net allow --remember "$(sandbox_of sh)" a.test
	wait $!
	same "$(<answer)" a.test
	work 'curl -fsS https://a.test/; ! curl -fsS https://b.test/' --name later --ask 1h --no-intercept h1.test
	same "$(allowed "$(sandbox_of later)")" a.test
	same "$(space-net check "$(sandbox_of later)" b.test)" $'deny\tdeny b.test'
	space-net revoke --remember "$(sandbox_of later)" a.test b.test
	same "$(cat "$HOME"/.config/space/hosts/*)" ''
	refuses 2 'needs a sandbox that space-agent has created' space-net allow --remember s a.test
}

@test "@NAME stands for the hosts in the user's file, or else in the administrator's" {
	policy '{}'
	printf '%s\n' a.test '*.wild.test' >"$SPACE_ETC/hosts/team"
	echo decoy.test >"$SPACE_ETC/hosts/mine"
	printf '\xef\xbb\xbf# Mine\r\n\r\n  B.test  # the other\r\n' >"$HOME/.config/space/hosts/mine"
	space-net allow s @team @mine
	same "$(allowed)" 'a.test *.wild.test b.test'
	space-net revoke s @team
	same "$(allowed)" b.test
	same "$(space-run -n --allow @team --deny @mine -- curl -sS a.test)" a.test

	run -6 guest s 'curl -sS h1.test'
	space-net suggest --save mine s | grep -qx h1.test
	space-net suggest --save mine s >/dev/null
	same "$(grep -cx -e h1.test -e '# Mine' "$HOME/.config/space/hosts/mine")" 2

	refuses 3 "@none: no such host set; list its hosts in the file $HOME/.config/space/hosts/none" space-create --allow @none
	refuses 2 'the name of a host set' space-net allow s @../space.conf
	printf 'a.test\nhttps://b.test/\n' >"$SPACE_ETC/hosts/team"
	refuses 2 "hosts/team:2: 'https://b.test/' is a URL" space-template set seed --allow @team
}

@test "a member's host sets are read and written with the member's own rights" {
	users_start
	echo a.test >"$SPACE_ETC/hosts/team"
	as member1 sh -c 'mkdir -p .config/space/hosts; echo b.test >.config/space/hosts/mine; ln -s "$1" .config/space/hosts/stolen' sh "$SPACE_ETC/space.conf"
	as member1 space-create --name m --allow @mine >/dev/null
	as member1 space-net allow m @team
	same "$(allowed /users/member1/m) $(as member1 space-scope current)" 'b.test a.test /users/member1'
	refuses 1 'stolen: Permission denied' as member1 space-net allow m @stolen
	run -6 as member1 space-exec -n m curl -s h1.test
	as member1 space-net suggest --save new m
	same "$(stat -c %U "$USERS_DIR/home/member1/.config/space/hosts/new") $(<"$USERS_DIR/home/member1/.config/space/hosts/new")" 'member1 h1.test'
}
