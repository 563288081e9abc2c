#!/usr/bin/env bats
# Tests that environment files are parsed as Docker Compose parses them, and that the encoding and the line endings
# of an input file make no difference.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common

setup_file() { space-create --name s >/dev/null && space-stop --now s; }
teardown_file() { remove_all; }
setup() { cd "$BATS_TEST_TMPDIR" || return; }

# variables OPTION...: runs a command in a new sandbox with these options of space-run. Prints the command's
# environment variables that start with T, except TERM, as JSON.
variables() {
	space-run -n "$@" -- python3 -Ic 'import json, os
print(json.dumps({k: v for k, v in os.environ.items() if k.startswith("T") and k != "TERM"}))' | jq -cS .
}

FORMS='plain bom crlf cr unended utf-16le utf-16be utf-32le'

# saved FORM <TEXT: prints the text with the encoding or line endings of FORM, which is one of FORMS.
saved() {
	case $1 in
	plain) cat ;;
	bom) printf '\xef\xbb\xbf' && cat ;;
	crlf) sed 's/$/\r/' ;;
	cr) tr '\n' '\r' ;;
	unended) head -c -1 ;;
	utf-*) saved crlf | saved bom | iconv -f utf-8 -t "$1" ;;
	esac
}

@test "comments, quotes, escapes and variable references in an environment file work as in Docker Compose" {
	cat >vars <<-'END'
		# A comment, with 'a quote
		T1=x # note
		T2="x" # note
		T3="one
		  two # and more"
		T4='${T1} \n \\ it\'s'#note
		export T5 = a=b#c
		T6: as in YAML
		T7="\"q\"\t\\n\n\$T1 \0101\0351 \z"
		T8=a\nb "c" 'd'
		T9=
		Ta=$T1/${T1}y $$T1 $ 5$ $5
		Tb="${T9:-empty} ${T9-set} ${NONE-${T1:+nested}} ${NONE+no}${T9:+no}${T1:?}"
		Tc=${NONE:-{"a": {"b": 1}}}
		Td=first
		Td=$Td,second
		Té.x-y[0]=ü
	END
	echo 'Te=${T1}z' >later
	run --separate-stderr variables --env-file vars --env-file later
	same "$stderr" ''
	same "$output" "$(jq -ncS '{T1: "x", T2: "x", T3: "one\n  two # and more", T4: "${T1} \\n \\\\ it\u0027s", T5: "a=b#c",
		T6: "as in YAML", T7: "\"q\"\t\\n\n$T1 Aé \\z", T8: "a\\nb \"c\" \u0027d\u0027", T9: "", Ta: "x/xy $T1 $ 5$ $5",
		Tb: "empty  nested x", Tc: "{\"a\": {\"b\": 1}}", Td: "first,second", Te: "xz", "Té.x-y[0]": "ü"}')"
}

@test "a warning names, without values, the environment variables that come from the caller or are not set" {
	printf '%s\n' 'T1=${FROM_HOST}/x' T2 T3 'T4=pa$sword' "T5='\$UNUSED'" >vars
	FROM_HOST='hu$h' T2=bare UNUSED=1 run --separate-stderr variables --json --env-file vars
	same "$output" '{"T1":"hu$h/x","T2":"bare","T4":"pa","T5":"$UNUSED"}'
	same "$(jq -r '"\(.code) \(.reason) \(.message | sub(".*: "; ""))"' <<<"$stderr")" \
		$'warning host_environment FROM_HOST, T2\nwarning null T3, sword'
}

@test "an error in an environment file is reported with its line number, and reveals no value" {
	local cause text
	while IFS='|' read -r cause text; do
		printf 'A="1\n2"\n%b\n' "$text" >vars
		refuses 2 "vars: line 3: .*$cause" space-create --env-file vars
		[[ $stderr != *hush* ]]
	done <<-'END'
		no closing "|B="hush\nC=1
		no closing '|B='hush\\'
		follows the closing quote|B="hush"hush
		expected NAME=VALUE|two words=hush
		expected NAME=VALUE|=hush
		expected NAME=VALUE|\xef\xbb\xbfB=hush
		\$\{ has no closing \}|B=hush${C
		expected \$\{NAME\}|B=${hush:x}
		NONE has no value: ask for it|B=${NONE:?ask for it}
		B is not UTF-8|B=hush\xe9
		cannot contain a NUL|B="hush\\0000"
	END
	{ echo A=12345678 && yes 'A=$A$A$A$A' | head -n 30; } >vars
	refuses 2 'variable A exceeds 128K' space-create --env-file vars
	echo A=1 | iconv -t utf-16le >vars
	refuses 2 'NUL bytes; save the file as UTF-8' space-create --env-file vars
	printf '\xff\xfeA\0=\0\0\xd8' >vars
	refuses 2 'invalid UTF-16LE after the byte order mark' space-create --env-file vars
}

@test "an environment file gives the same values in every encoding and with every line ending" {
	local form files=() expected={}
	for form in $FORMS; do
		printf '%s\n' "T$form=\"é" '€😀" # note' '' "export Tb$form=1 " "Tc$form" | saved "$form" >"$form.env"
		files+=("Tc$form=2")
		expected=$(jq -cS --arg f "$form" '. + {"T\($f)": "é\n€😀", "Tb\($f)": "1", "Tc\($f)": "2"}' <<<"$expected")
	done
	export -f variables
	# shellcheck disable=SC2046,SC2086 # one option for each form
	same "$(env "${files[@]}" bash -c 'variables "$@"' - $(printf -- '--env-file=%s.env ' $FORMS) 2>/dev/null)" "$expected"
}

@test "policies, specs, lists of sandboxes and space.conf are read alike in every encoding and with every line ending" {
	local form cause text
	mkdir etc
	for form in $FORMS; do
		jq -n --arg name "$form.test" '{egress: {default_action: "deny", allow: [{domain: $name}]}}' | saved "$form" >policy
		space-net set s policy
		same "$(space-net show s | jq -r '.egress.allow[].domain')" "$form.test"
		jq -n --arg note "$form é€😀" '{labels: {$note}}' | saved "$form" >spec
		echo s | saved "$form" | space-set --spec spec -
		same "$(field s labels.note)" "$form é€😀"
		printf '%s\n' '# é' 'open_addresses = 127.0.0.1' | saved "$form" >etc/space.conf
		SPACE_ETC=$PWD/etc space-net allow s 127.0.0.1
	done
	printf '{\r"egress":\r}' >policy
	refuses 2 'policy: line 3, column 1' space-net set s policy
	while IFS='|' read -r cause text; do
		refuses 2 "$cause" space-set --spec - s <<<"$text"
	done <<-'END'
		the text is empty|
		JSON has no comments|{"labels": {} // none
		remove the trailing comma|{"labels": {}, }
		Markdown fence|```json
		double quotes|{'labels': {}}
		curly quotes|{"labels": {"a": “b”}}
	END
}
