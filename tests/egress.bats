#!/usr/bin/env bats
# End-to-end tests of the gateway.

load common
load mock-internet/internet
load mock-internet/sandbox

setup_file() { internet_start; }
teardown_file() {
	remove_all
	internet_stop
}

@test "git clones from an allowed host with no other set-up" {
	run space-run -n --allow git.test -- sh -c 'git clone -q https://git.test/repo && cat repo/README'
	same "$output" 'hello from git'
	internet_saw web ' git.test git.test HTTP/2.0 POST /repo/git-upload-pack 200'
}

@test "the network example in space-tour(7) clones a repository, and the egress log shows the rule that allowed it" {
	run -0 bash -e -c "$(manual_block space-tour.7 'The network' | sed 's/example.com/test/g; s/example.org/wild.test/g')" </dev/null
	like "$output" 'allow.https.git\.test.*allow git\.test'
	like "$(space-net show "$(space-ls -q)")" '\*\.wild\.test'
	remove_all
}

@test "the cache example in space-tour(7) installs a package in twenty jobs, none of which changes the cache" {
	local example
	example=$(manual_block space-tour.7 'A shared cache' | sed "s/mirror.example.com/apt.test/g; s/tool.deb/greeting.deb/g
		s,tool {},cat /usr/share/greeting,; s/seq 20/seq $(scaled 20)/")
	run -0 bash -e -o pipefail -c "$example" </dev/null
	same "$(grep -c 'hello from apt' <<<"$output")" "$(scaled 20)"
	same "$(space-fs volume:packages ls -q /)" greeting.deb
	space-volume rm packages
}

# bats test_tags=kvm
@test "a host that is not allowed fails to resolve or gets a 403, and the egress log gives the reason" {
	space-create --name s --allow git.test
	run -6 guest s 'curl -sS https://b.test/'
	run -0 guest s 'curl -sS -w "%{http_code}" --resolve b.test:443:203.0.113.10 https://b.test/'
	like "$output" $'b\\.test.*default deny.*\n403$'
	run -0 space-net log s
	like "$output" 'deny.dns.b\.test.*default deny.*deny.https.b\.test.*default deny'
	internet_never_saw web 'b\.test'
	internet_never_saw dns 'b\.test'
}
