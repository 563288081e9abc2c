#!/usr/bin/env bats
# Tests the limits that are checked when a network policy or a secret is set.
# shellcheck disable=SC2016,SC2034

load ../common
load limits

setup_file() {
	local i
	cap_start
	start s
	for i in {0..33}; do space-secret set "K$i" --host api.test --header X-Key <<<value; done
}

teardown_file() {
	remove_all
	space-secret ls -q | xargs space-secret rm
	cap_stop
}

setup() { cap_watch; }
teardown() { no_oom_kills; }

EMPTY='{"egress": {"default_action": "deny"}}'
egress() { json "{egress: ({default_action: \"deny\"} + $1)} + ${2:-null}" | space-net set s -; }
rule() { egress "{allow: [{domain: \"a.test\"} + $1]}"; }
# lend RULES: sets a policy with these credential rules. Each rule's fields are merged into a complete, valid
# rule.
lend() {
	egress '{}' "{network_credential_rules: ($1 | map({rule_id: \"r\", destination: {exact_host: \"api.test\"}, supported_http_methods: [\"GET\"],
		credential_header_bindings: [{header_name: \"X-Key\", credential_reference_id: (.secret // \"K0\")}]} + . | del(.secret)))}"
}
secret() { space-secret set "$@" <<<value; }

@test "a policy is limited to 4M and 4096 allow or deny rules, and a rule's ports, methods, path and host are checked" {
	limits <<-'END'
		4M   | + | 2 | 4M              | padded $n "$EMPTY" | space-net set s -
		     | 1 | 2 | 4M              | flood | space-net set s -
		     | 1 | 2 | 4M              | flood | space-create --policy /dev/stdin
		     | 1 | 2 | 4M              | flood | space-scope set /a --policy -
		64   | + | 2 | 64              | rule '{ports: many(. + 1)}'
		32   | + | 2 | 32 methods      | rule '{methods: many("M" + ([65 + . / 26, 65 + . % 26 | floor] | implode))}'
		2048 | + | 2 | 2048            | rule '{path_prefix: ("/" + text($n - 1))}'
		2    | 1 | 2 | fully qualified | space-net allow s "$(each $n 'a%d.')"
		4096 | + | 2 | 4096            | egress '{deny: many({domain: "h\(.).test"})}'
		     | 1 | 2 | 4096            | space-net deny s more.test
		4096 | + | 2 | 4096            | egress '{allow: many({domain: "h\(.).test"})}'
		     | 1 | 2 | 4096            | space-net allow s more.test
	END
	space-net check s https://h4095.test/
}

@test "an edit that would make a policy larger than 4M is refused, and the old policy stays in force" {
	n=1950 egress '{allow: many({domain: "h\(.).test", path_prefix: ("/" + text(2047))})}'
	# shellcheck disable=SC2046
	refuses 2 '4 MiB' space-net allow s $(each 2000 "$(chars 60).$(chars 60).$(chars 60).n%d.test ")
	space-net check s "https://h1.test/$(chars 2047)"
}

@test "a policy has at most 256 credential rules, with IDs of up to 128 bytes and at most 32 secrets" {
	limits <<-'END'
		256 | + | 2 | 256        | lend 'many({rule_id: "r\(.)"})'
		128 | + | 2 | 128        | lend '[{rule_id: text($n)}]'
		32  | + | 2 | 32 secrets | lend 'many({rule_id: "r\(.)", secret: "K\(.)"})'
	END
}

@test "a secret's value, name, hosts, methods, paths and rate are limited, and a sandbox has at most 32 secrets" {
	limits <<-'END'
		8K       | +        | 2 | 8 KiB                    | chars $n | space-secret set LONG --host api.test
		8K       | +        | 2 | 8 KiB                    | printf '\xef\xbb\xbf%s\r\n' "$(chars $n)" | space-secret set LONG
		         | 1        | 2 | 8 KiB                    | flood | space-secret set LONG
		100      | +        | 2 | 100                      | secret "$(chars $n)" --host api.test
		64       | +        | 2 | 64                       | secret A $(each $n '--host h%d.test ')
		32       | +        | 2 | 32 methods               | secret A --host api.test $(printf -- '--method M%s\n' {A,B}{A..Z} | head -n $n)
		32       | +        | 2 | 32                       | secret A --host api.test $(each $n '--path /p%d ')
		2048     | +        | 2 | 2048                     | secret A --host api.test $(each 32 "--path /%02d$(chars $n-3) ")
		1 100000 | 0 100001 | 2 | 100000                   | secret A --host api.test --rate $n/1h
		32       | +        | 2 | secrets; the limit is 32 | made $(each $n '--secret K%d ')
		32       | +        | 2 | secrets; the limit is 32 | space-set $(each $n '--secret K%d ') s
	END
	same "$(space-secret ls -o state | sort -u)" ready
}
