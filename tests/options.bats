#!/usr/bin/env bats
# Every option of every tool must be honoured or refused. These tests read the options from --help, so they
# cover new options too.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common

# These options may be given several times, to make a list.
LISTS=' allow deny no-intercept env env-file label secret remove-label remove-secret volume remove-volume put get state host path build-arg build-context xattr include exclude ssh-option '

# SPACE_ROOT points to a store that does not exist, so a tool that wrongly accepts its options does nothing.
setup() {
	STORE=$SPACE_ROOT
	export SPACE_ROOT=$BATS_TEST_TMPDIR/none
	cd "$BATS_TEST_TMPDIR" || return
}

teardown() { SPACE_ROOT=$STORE remove_all; }

tools() { (cd "$BUILD/bin" && printf '%s\n' space-* | grep -vx space-fleet); }
# options TOOL: prints a line of NAME|LETTER|VALUE|HELP for each option, except those that all tools have.
options() {
	"$1" --help | sed -nE 's/^  (-(.),|   ) --([a-z-]+) ([^ ]*) +(.*)/\3|\2|\4|\5/p' | grep -vE '^(json|help|version)\|'
}

@test "an option that takes one value is refused when it is given two" {
	local tool name letter value help count=0
	for tool in $(tools); do
		while IFS='|' read -r name letter value help; do
			[[ $value ]] || continue
			stderr=$("$tool" "--$name=1" "--$name=2" --unheard-of 2>&1 </dev/null) || true
			if [[ $LISTS == *" $name "* && $tool.$name != space-audit.secret || $tool.$name == space-secret.method ]]; then
				like "$tool --$name: $stderr" 'unknown option --unheard-of'
			else
				like "$tool: $stderr" "--$name takes one value, but is given both '1' and '2'"
			fi
			count=$((count + 1))
		done < <(options "$tool")
	done
	((count > 100))
	refuses 2 "takes one value" space-ls -o id --output name
	refuses 1 'space-init' space-ls -o id --output id --tree --tree
}

@test "an option whose help names verbs is refused with every other verb" {
	local tool verbs verb name letter value help given named count=0
	local -A samples=([COUNT]=1 [SIZE]=1G [DURATION]=1s [PATH]=/a [PREFIX]=/a [BYTES]=1 [N]=1 [COUNT/DURATION]=1/1s
		['NAME[:PORT]']=a.test [JSON]='{}' [MODE]=644 [UID]=1 [GID]=1 ['UID[:GID]']=1 [METHOD]=GET [URL]=https://a.test/t [NAME=VALUE]=a=b ['KEY[=VALUE]']=a=b)
	while read -r tool verbs; do
		while IFS='|' read -r name letter value help; do
			named=$(grep -oP '(^|; )\K[a-z, -]+(?=: )' <<<"$help" | tr ',\n' '  ')
			[[ $named ]] || continue
			given=--$name${value:+=${samples[$value]-a}}
			for verb in $verbs; do
				# shellcheck disable=SC2086 # the verb's operands follow it, with + between
				stderr=$("$tool" "$given" ${verb//+/ } 2>&1 </dev/null) || true
				verb=${verb#s+} && verb=${verb%%+*}
				# mkdir accepts this option as another spelling, which the help of space-fs leaves out.
				[[ $verb.$name == mkdir.recursive ]] && continue
				if [[ " $named" == *" $verb "* || " $named" == *" watch "* && $verb == watch-start ]]; then
					[[ $stderr != *"--$name cannot be used with $verb;"* ]]
				else
					like "$tool $verb: $stderr" "--$name cannot be used with $verb;"
				fi
				count=$((count + 1))
			done
		done < <(options "$tool")
	done <<-'END'
		space-net allow+s+h deny+s+h revoke+s+h set+s+f show+s ask+s+d pending check+s+u log+s suggest+s blocked+s
		space-scope set+/a ls current show+/a rm+/a
		space-secret set+A ls rm+A rekey
		space-volume create+a ls show+a rm+a clone+a+b resize+a save+s+a
		space-token create+a ls rm+a
		space-template ls import+t+f build+t+d commit+s+t tag+t+u rm+t set+t show+t prune
		space-fs s+read+p s+write+p s+stat+p s+ls+p s+mkdir+p s+set+p s+mv+p+p s+rm+p s+watch+p s+watch-start+p s+watch-read+1 s+watch-stop+1 s+track s+untrack s+changes
	END
	((count > 300))
}

@test "options that would have no effect together are refused" {
	local status cause command
	while IFS='|' read -r status cause command; do
		# shellcheck disable=SC2086 # the words of a command
		refuses "$status" "$cause" $command </dev/null
	done <<-'END'
		125|-i and -n cannot be used together|space-exec -i -n s true
		125|-i cannot be used with -d|space-exec -i -d s true
		125|-i and -n cannot be used together|space-run -i -n -- true
		125|--max-size needs --get|space-run --max-size 1M -- true
		125|only one of --config, --proxy and --known-hosts|space-ssh --proxy --known-hosts s
		125|-t, -A and -o cannot be used with|space-ssh --proxy -A s
		125|-u cannot be used with --config|space-ssh --config -u root
		125|--config takes no sandbox|space-ssh --config s
		125|take no command|space-ssh --proxy s true
		2|help takes no argument|space help run
		2|unexpected argument '--now'|space-fleet drain --now
		2|'good' .expected SANDBOX@NAME.|space-rollback s good
		2|'s.zst' .expected <STREAM.|space-import s.zst
		2|'now' .expected only options.|space-gc now
		2|'revoke' .the verbs are create, ls, rm.|space-token revoke blue
		2|--wait|space-rollback --no-wake --wait 1s s@c
		2|--describe|space-fs s watch --entries /
	END
}

@test "conflicting options that are detected only after the store is opened are refused too" {
	SPACE_ROOT=$STORE
	refuses 125 'cannot be suspended or stopped' space-run --ttl 1h:suspend -- true
	refuses 125 'cannot be suspended or stopped' space-run --stages 1h:pause,2h:stop -- true
	refuses 2 'cannot read both' space-create --policy - --spec - </dev/null
}

@test "options that exist mainly for the HTTP APIs also work on the command line" {
	SPACE_ROOT=$STORE
	space-create --name s
	refuses 2 '--method cannot be used with tcp' space-net check -X POST s tcp://a.test:22
	printf '2\r\nab\r\n0\r\n\r\n' | space-fs s write --user user --home --chunked --xattr user.a=1 --xattr user.b=2 file
	space-fs s write --append --drop-xattrs user.a /home/user/file <<<c
	same "$(space-exec -n s python3 -Ic 'import os; f = "/home/user/file"; print(os.listxattr(f), open(f).read())')" "['user.b'] abc"
	run ! space-fs s mkdir --user user /made
	space-fs s mkdir --user user --override /made
	space-fs s mkdir -p /made
	run ! space-fs s mkdir -p --new /made
	space-fs s write --new --mode 4750 /made/file <<<new
	refuses 4 'File exists' space-fs s write --new /made/file </dev/null
	space-fs s mkdir --mode 700 /made/dir
	space-fs s set --uid 5 --gid 6 /made/dir
	same "$(space-fs s stat -o mode,uid,gid,size_bytes /made/{file,dir} | xargs)" '4750 0 0 4 0700 5 6 4096'
	space-port --json --url --origin https://preview.test --expires 10d s 80 >signed
	jq -e '(.url | test("^https://80-.*preview.test/")) and (.expires_at[:19] + "Z" | fromdate) > now + 9 * 86400' signed
	space-fs s watch-start --local /made
}

@test "every option is used in a test file that runs its tool" {
	local tool name letter value help missing=''
	for tool in $(tools); do
		grep -rlE --include='*.bats' --include='*.bash' "(space-|space )${tool#space-}\\b" "$BATS_TEST_DIRNAME" |
			grep -v /completion.bats | xargs grep -ohP '(?<![a-z])--?[a-zA-Z][a-z-]*' | sort -u >used
		while IFS='|' read -r name letter value help; do
			grep -qxE -- "--$name${letter:+|-[a-z]*${letter}[a-z]*}" used || missing+=" $tool --$name"
		done < <(options "$tool")
	done
	same "$missing" ''
}
