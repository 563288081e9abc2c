#!/usr/bin/env bats
# Tests of space-net, and of the options that give a new sandbox its network policy.
# shellcheck disable=SC2016,SC2154

load common
load mock-internet/internet
load mock-internet/sandbox

setup_file() {
	internet_start
	space-create --name s >/dev/null
}
teardown_file() {
	remove_all
	internet_stop
}

rules() { space-net show "${2:-s}" | jq -cS ".egress.$1 // []"; }

@test "a new sandbox's policy denies all traffic" {
	space-create --name new
	same "$(rules default_action new) $(rules allow new)" '"deny" []'
}

@test "space-net allow, deny and revoke edit the policy, and space-net set accepts what space-net show prints" {
	local shown
	allow_only A.Test. a.test '*.wild.test:8443' 203.0.113.10 198.51.100.0/24 private.test=10.77.0.0/24 public
	space-net deny s b.test '[2001:db8::10]:443'
	same "$(rules allow)" "$(jq -ncS '[{domain: "a.test"}, {wildcard_domain: "*.wild.test", ports: [8443]}, {ip: "203.0.113.10"},
		{cidr: "198.51.100.0/24"}, {domain: "private.test", resolves_to: "10.77.0.0/24"}, {public: true}]')"
	same "$(rules deny)" '[{"domain":"b.test"},{"ip":"2001:db8::10","ports":[443]}]'
	shown=$(space-net show s)
	space-net revoke s a.test b.test public
	same "$(rules 'allow | length') $(rules 'deny | length')" '4 1'
	space-net set s <(printf '\xef\xbb\xbf%s' "${shown//$'\n'/$'\r\n'}")
	same "$(space-net show s)" "$shown"
}

@test "concurrent edits of a policy are all kept" {
	policy '{}'
	seq 12 | xargs -P 12 -I % space-net allow s n%.test
	same "$(rules 'allow | length')" 12
}

@test "a malformed policy is refused with the location and cause of the error, and the old policy stays in force" {
	local before place text
	allow_only a.test
	before=$(space-net show s)
	while IFS='|' read -r place text; do
		[[ $text == '{'* ]] || text="{\"version\": \"v1\", \"egress\": {\"default_action\": \"allow\", $text}}"
		printf %b "$text" >"$BATS_TEST_TMPDIR/policy"
		refuses 2 "$place" space-net set s "$BATS_TEST_TMPDIR/policy"
	done <<-'END'
		line 2.*column [0-9]+|{"version": "v1",\n "egress" {}}
		egress: missing|{"version": "v1"}
		version: |{"version": "v2", "egress": {"default_action": "allow"}}
		egress.default_action: |{"egress": {"default_action": "permit"}}
		default_action|{"egress": {"default_action": "deny", "default_action": "allow"}}
		ingress: unknown field|{"egress": {"default_action": "allow"}, "ingress": {}}
		tls_interception: |{"egress": {"default_action": "allow"}, "tls_interception": true}
		network_credential_rules.0.: rule_id: missing|{"egress": {"default_action": "allow"}, "network_credential_rules": [{}]}
		egress.denny: unknown field|"denny": []
		egress.deny: expected|"deny": {}
		egress.deny\[0\].port: unknown field|"deny": [{"domain": "b.test", "port": 1}]
		egress.allow\[1\].domain: .*host name|"allow": [{"domain": "a.test"}, {"domain": "a b.test"}]
		egress.allow\[0\].domain: .*wildcard|"allow": [{"domain": "*.a.test"}]
		egress.allow\[0\].wildcard_domain: |"allow": [{"wildcard_domain": "a.test"}]
		egress.allow\[0\]: .*exactly one|"allow": [{"domain": "a.test", "ip": "203.0.113.10"}]
		egress.allow\[0\].cidr: |"allow": [{"cidr": "203.0.113.0/33"}]
		egress.allow\[0\].ports: |"allow": [{"domain": "a.test", "ports": [65536]}]
		egress.allow\[0\].methods: .*empty|"allow": [{"domain": "a.test", "methods": []}]
		egress.allow\[0\].path_prefix: |"allow": [{"domain": "a.test", "path_prefix": "/a/../b"}]
	END
	same "$(space-net show s)" "$before"
	run -0 guest s 'curl -sS --resolve b.test:80:203.0.113.10 http://{a,b}.test/'
	like "$output" $'^a.test\n.*default deny'
}

@test "space-net allow changes nothing if any one of its hosts is invalid" {
	local host
	policy '{}'
	for host in '' '*' 'a.*.test' single https://a.test/ a.test:0 a.test:65536 203.0.113.0/33 a.test=b.test; do
		refuses 2 . space-net allow s b.test "$host"
	done
	same "$(rules allow)" '[]'
}

@test "space-net has different exit statuses for wrong usage, a missing sandbox and a missing file" {
	refuses 2 . space-net permit s a.test
	refuses 2 . space-net allow s
	refuses 2 . space-net check s gopher://a.test/
	refuses 3 nobody space-net show nobody
	refuses 1 absent space-net set s "$BATS_TEST_TMPDIR/absent"
}

@test "space-net check names the rule that decides, and sends no traffic" {
	local before
	policy '{allow: [{domain: "a.test"}, {wildcard_domain: "*.wild.test"}, {domain: "ssh.test", ports: [22]},
		{domain: "echo.test", methods: ["POST"], path_prefix: "/open"}, {cidr: "198.51.100.0/24"}],
		deny: [{domain: "y.wild.test"}, {ip: "198.51.100.66"}]}'
	internet_clear_logs
	before=$(accepted)
	decides allow 'allow a.test' https://A.test./x
	decides allow 'allow a.test' dns://a.test
	decides deny 'default deny' https://a.test:8443/
	decides deny 'default deny' tcp://a.test:443
	decides deny 'default deny' https://a.test.b.test/
	decides allow 'allow \*.wild.test' http://deep.x.wild.test
	decides deny 'default deny' http://wild.test
	decides deny 'deny y.wild.test' http://y.wild.test
	decides allow 'allow ssh.test:22' ssh://ssh.test
	decides allow 'allow echo.test.*' --method POST https://echo.test/open/x
	decides deny 'default deny' https://echo.test/open/x
	decides allow 'allow 198.51.100.0/24' tcp://198.51.100.1:5432
	decides deny 'deny 198.51.100.66' tcp://198.51.100.66:5432
	same "$(accepted)" "$before"
	internet_never_saw dns query
}

@test "space-net check applies the guardrails to every notation of an address, and no allow rule lifts them" {
	local host
	policy '{default_action: "allow"}'
	allow_blocked public 0.0.0.0/0 ::/0 127.0.0.0/8 169.254.0.0/16
	for host in 127.0.0.1 127.9.9.9 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 '[::1]' '[::ffff:127.0.0.1]' '[::ffff:7f00:1]' '[64:ff9b::7f00:1]'; do
		decides deny 'guardrail: loopback' "http://$host/"
	done
	for host in 169.254.169.254 '[fe80::1]' '[2002:a9fe:a9fe::]' '[fd00:ec2::254]' 224.0.0.1 '[ff02::1]' 0.0.0.0 '[::]' 255.255.255.255 192.0.2.1 '[2001:db8::1]'; do
		decides deny 'guardrail: .*' "http://$host/"
	done
	for host in 10.0.0.1 172.31.255.255 192.168.0.1 100.64.0.1 '[fc00::1]'; do
		decides deny 'guardrail: private' "http://$host/"
	done
	for host in 192.0.2.2 198.51.100.1 203.0.113.1 '[2001:db8::2]'; do
		decides allow 'allow public' "http://$host/"
	done
}

@test "space-net suggest prints the rules that would allow the denied requests" {
	local fetch='curl -fsS --resolve h1.test:80:203.0.113.11 --resolve a.test:8080:203.0.113.10 http://{b.test,h1.test,a.test:8080}/'
	space-create --name learner --allow own.test
	run guest learner "$fetch; $fetch http://own.test/"
	same "$(space-net suggest learner | sort | xargs)" 'a.test:8080 b.test h1.test'
	space-net suggest learner | xargs space-net allow learner
	same "$(guest learner "$fetch" | xargs)" 'b.test h1.test a.test'
	same "$(space-net suggest learner)" ''
}

@test "space-net log -f prints decisions as they are made, and exits when the sandbox is removed" {
	local seen=$BATS_TEST_TMPDIR/log follower
	space-create --name watched
	space-net log -f watched >"$seen" 3>&- &
	follower=$!
	run -2 guest watched 'getent hosts first.test'
	eventually grep -q first.test "$seen"
	run -2 guest watched 'getent hosts second.test'
	eventually grep -q second.test "$seen"
	space-rm watched
	eventually is_gone "$follower"
}

@test "space-create and space-run accept --policy, --allow and --deny together" {
	local options=(--policy "$BATS_TEST_TMPDIR/policy" --allow a.test --deny y.wild.test)
	local fetch='curl -s -o /dev/null -w "%{http_code} " --connect-to ::203.0.113.10: "http://{a,b,x.wild,y.wild}.test/"'
	echo '{"version": "v1", "egress": {"default_action": "deny", "allow": [{"wildcard_domain": "*.wild.test"}]}}' >"$BATS_TEST_TMPDIR/policy"
	same "$(guest "$(space-create "${options[@]}")" "$fetch")" '200 403 200 403 '
	same "$(space-run -n "${options[@]}" -- sh -c "$fetch")" '200 403 200 403 '
}

@test "space-create and space-run create no sandbox if the policy is malformed" {
	local before
	before=$(space-ls -q)
	echo '{"egress": {"default_action": "deny", "alow": []}}' >"$BATS_TEST_TMPDIR/policy"
	refuses 2 'egress.alow: unknown field' space-create --policy "$BATS_TEST_TMPDIR/policy"
	refuses 2 'a b' space-create --deny 'a b'
	refuses 125 'is a URL' space-run --allow https://a.test/ -- true
	same "$(space-ls -q)" "$before"
}
