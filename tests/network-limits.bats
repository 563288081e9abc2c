#!/usr/bin/env bats
# Tests of how the policies of the template, the request and the scope combine, and of rules that can never
# work. No test here sends a packet: the addresses are only written into rules.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common

OWN=192.0.2.77

setup_file() {
	ip address add $OWN/32 dev lo
	space-template tag seed limited
	space-template set limited --allow a.test --allow '*.b.test' --deny bad.b.test
	space-create --name s --scope /team limited >/dev/null
	space-stop --now /team/s
}
teardown_file() {
	remove_all
	space-template rm limited
	ip address del $OWN/32 dev lo
}
setup() {
	cd "$BATS_TEST_TMPDIR" || return
	space-set --spec - /team/s <<<'{"policy": null}'
}

tenant() { SPACE_SCOPE=/team "$@"; }
rules() { space-net show "${1:-/team/s}" | gojq -r '.egress | [.default_action, (.allow[], "/", .deny[] | if type == "object" then .[] else . end)] | join(" ")'; }
policy() { gojq -nc "{egress: ({default_action: \"deny\"} + $1)}"; }
# ask FIELDS EGRESS: sets the policy of the sandbox s with a spec. FIELDS are further JSON fields of the spec,
# and EGRESS is the policy's egress object, both in jq's notation.
ask() { gojq -n --argjson policy "$(policy "$2")" "{\$policy, $1}" | space-set --spec - /team/s; }

@test "a confined caller cannot exceed the template's policy through any tool or option" {
	local beyond="'allow c.test' exceeds the policy ceiling set by the template's policy"
	policy '{allow: [{domain: "c.test"}]}' >wide
	jq '{policy: .}' wide >spec
	refuses 5 "$beyond" tenant space-create --allow c.test limited
	refuses 5 "$beyond" tenant space-create --policy wide limited
	refuses 5 "$beyond" tenant space-create --spec spec limited
	refuses 125 "$beyond" tenant space-run --allow c.test limited -- true
	refuses 5 "$beyond" tenant space-net allow s c.test
	refuses 5 "$beyond" tenant space-net set s wide
	refuses 5 "$beyond" tenant space-set --spec spec s
	refuses 5 "$beyond" space-mcp --allow c.test limited </dev/null
	refuses 5 'which a policy ceiling or the template requires' tenant space-net revoke s bad.b.test
	same "$(rules)" 'deny a.test *.b.test / bad.b.test'
	# The caller also gets no more than it asks for, and the template's deny rules are kept.
	tenant space-create --name narrow --allow x.b.test limited
	same "$(rules /team/narrow)" 'deny x.b.test / bad.b.test'
	tenant space-net allow narrow a.test
	policy '{}' | tenant space-net set narrow -
	same "$(rules /team/narrow)" 'deny / bad.b.test'
	space-rm /team/narrow
}

@test "a confined caller can narrow a policy that root has widened beyond the template's policy" {
	space-net allow /team/s c.test
	tenant space-net deny s x.b.test
	same "$(rules)" 'deny a.test *.b.test c.test / bad.b.test x.b.test'
	tenant space-net revoke s c.test
	refuses 5 'exceeds the policy ceiling' tenant space-net allow s c.test
}

@test "within_template limits root to the template's policy, and with clip only the default action is clipped" {
	refuses 5 "'default allow' exceeds the policy ceiling" ask 'within_template: true' '{default_action: "allow"}'
	ask 'within_template: true, clip: true' '{default_action: "allow", deny: [{domain: "x.b.test"}]}'
	same "$(rules)" 'deny a.test *.b.test / x.b.test bad.b.test'
	refuses 5 "'allow c.test'" ask 'within_template: true, clip: true' '{allow: [{domain: "c.test"}]}'
	policy '{allow: [{domain: "a.test"}]}' | space-scope set /team --policy -
	refuses 5 "'allow x.b.test'.* /team" ask 'within_template: true, clip: true' '{allow: [{domain: "x.b.test"}]}'
	ask 'within_template: true, clip: true' '{default_action: "allow"}'
	same "$(rules)" 'deny a.test / bad.b.test'
	refuses 5 "'allow \*.b.test'" space-create --scope /team limited
	space-create --scope /team --name clipped --spec - limited <<<'{"clip": true}'
	same "$(rules /team/clipped)" 'deny a.test / bad.b.test'
	space-rm /team/clipped
	space-scope rm /team
}

@test "a confined caller cannot exceed the template's policy through a series of edits" {
	local off='{"tls_interception": "off", "egress": {"default_action": "deny", "allow": $allow}}'
	jq -n --argjson allow '[]' "$off" | tenant space-net set s -
	jq -n --argjson allow '[{"domain": "a.test"}]' "$off" >both
	refuses 5 'tls_interception' tenant space-net set s both
	space-set --spec - /team/s <<<'{"policy": null}'
	space-net allow /team/s '*.c.test'
	space-net deny /team/s secret.c.test
	refuses 5 'deny secret.c.test' tenant space-net revoke s secret.c.test
}

@test "a template's policy limits a tenant even if the template is hidden from that tenant" {
	space-template tag --private seed unseen
	space-template set unseen --allow a.test
	space-create --name given --scope /team unseen
	tenant space-net revoke given a.test
	tenant space-net allow given a.test
	refuses 5 'allow c.test' tenant space-net allow given c.test
	space-rm /team/given
	space-template rm unseen
}

@test "a template's policy still limits a sandbox after the template is removed" {
	space-template tag seed passing
	space-template set passing --allow a.test
	tenant space-create --name orphan passing
	space-template rm passing
	refuses 5 'template passing.* was removed.*allow c.test' tenant space-net allow orphan c.test
	tenant space-net revoke orphan a.test
	space-rm /team/orphan
}

@test "an allow rule for an address that is always blocked is refused, and the error names open_addresses" {
	local host
	for host in $OWN $OWN:80 own.test=$OWN "[::ffff:$OWN]" 64:ff9b::$OWN 127.0.0.1 127.0.0.0/8 a.test=127.0.0.0/8 \
		169.254.0.0/16 224.0.0.0/3 0.0.0.0 ::1 fe80::/10 2002:7f00::/24; do
		refuses 2 "'allow .*' can never work.*open_addresses" space-net allow /team/s c.test "$host"
	done
	same "$(rules)" 'deny a.test *.b.test / bad.b.test'
	run --separate-stderr space-net --json allow /team/s $OWN
	same "$(jq -r .reason <<<"$stderr")" address_blocked
	# Each of these ranges includes some reachable addresses, and a deny rule for a blocked address is harmless.
	space-net allow /team/s 192.0.2.0/24 0.0.0.0/0 ::/0 126.0.0.0/7 10.0.0.0/8 a.test=10.0.0.0/7 64:ff9b::/96
	space-net deny /team/s $OWN 127.0.0.1
}

@test "a credential rule is refused for a host whose TLS is never intercepted" {
	policy '{allow: [{domain: "a.test"}]}' | jq '. + {tls_interception_exemptions: [{wildcard_domain: "*.test"}],
		network_credential_rules: [{rule_id: "one", destination: {exact_host: "a.test"}, supported_http_methods: ["GET"],
			credential_header_bindings: [{header_name: "authorization", credential_reference_id: "KEY"}]}]}' >lending
	refuses 2 "'one' can never work, as a.test is exempt" space-net set /team/s lending
}

@test "a rule for a blocked address is refused wherever a rule can be given" {
	policy "{allow: [{ip: \"$OWN\"}]}" >own
	jq '{policy: .}' own >spec
	echo 'FROM seed' >Dockerfile
	refuses 2 open_addresses space-create --allow $OWN
	refuses 2 open_addresses space-create --policy own
	refuses 2 open_addresses space-create --spec spec
	refuses 125 open_addresses space-run --allow $OWN -- true
	refuses 2 open_addresses space-net set /team/s own
	refuses 2 open_addresses space-set --spec spec /team/s
	refuses 2 open_addresses space-template set limited --allow $OWN
	refuses 2 open_addresses space-template build --allow $OWN built .
	refuses 2 open_addresses space-scope set /team --policy own
	refuses 2 open_addresses space-mcp --allow $OWN </dev/null
}

@test "open_addresses permits a rule for a blocked address, and the policy stays editable once the setting is gone" {
	mkdir etc
	echo "open_addresses = $OWN 127.0.0.1" >etc/space.conf
	SPACE_ETC=$PWD/etc refuses 2 'never work' space-net allow /team/s 127.0.0.0/8
	SPACE_ETC=$PWD/etc space-net allow /team/s $OWN a.test=127.0.0.0/8
	space-net allow /team/s c.test
	space-net show /team/s >shown
	space-net set /team/s shown
	space-net revoke /team/s a.test=127.0.0.0/8
	same "$(rules)" "deny a.test *.b.test $OWN c.test / bad.b.test"
	space-template tag seed stored
	SPACE_ETC=$PWD/etc space-template set stored --allow $OWN
	space-template set stored --allow a.test
	space-run -n --deny b.test stored -- true
	space-template rm stored
}
