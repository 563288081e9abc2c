#!/usr/bin/env bats
# Checks that the help, the manual and the README agree with the programs.

load common

TOP=$BATS_TEST_DIRNAME/..

@test "every tool has a version, help with an example, and a man page with all its options" {
	local path tool option
	for path in "$BUILD"/bin/*; do
		tool=${path##*/}
		like "$("$tool" --version)" "^$tool [0-9]+\\.[0-9]+\\.[0-9]+$"
		like "$("$tool" --help)" "^usage: $tool .*example: .*space"
		for option in $("$tool" --help | grep -oP '^ +(-., )?--\K[a-z-]+' | grep -vxE 'help|version|json'); do
			grep -qE "Fl -$option( |$)" "$TOP/man/$tool".[18] || { echo "$tool's page lacks --$option" && false; }
		done
		test -s "$TOP/man/$tool".[18]
	done
}

@test "space without arguments lists every tool, and space VERB runs the tool with that name" {
	same "$(space | awk '{ print "space-" $1 }' | sort)" "$(cd "$BUILD/bin" && printf '%s\n' space-* | sort)"
	same "$(space template ls -o name,tag)" $'seed\tlatest'
	refuses 2 "unknown verb 'fly'" space fly
}

@test "the README's pipeline prints what the README says" {
	local example
	example=$(readme_block 'more stage in a pipeline:')
	same "$(sed -n 's/^[$>] //p' <<<"$example" | bash -e -o pipefail /dev/fd/5 5<&0 </dev/null)" "$(grep -v '^[$>] ' <<<"$example")"
	no_sandboxes
}

@test "the README's HTTP requests create a sandbox and stream a command's output" {
	local address server
	exec {server}< <(exec space-serve --listen 0 3>&-)
	read -r -u "$server" address
	run env api="http://$address" token="$(space-token create demo)" bash -e -o pipefail -c "$(readme_block '## From programs')"
	kill $!
	space-token rm demo
	remove_all
	same "$status $output" '0 hello'
}

@test "the example tool in space-internals(7) builds, and follows the conventions for input and errors" {
	[[ -z ${TEST_NEEDS_KVM-} ]] || skip 'the emulated host has no compiler'
	[[ -z ${TEST_SANITIZED-} ]] || skip 'the library would need the sanitizers'
	cd "$BATS_TEST_TMPDIR"
	mkdir cmd build
	ln -s "$TOP"/{Makefile,lib,share} .
	ln -s "$BUILD/libspace.a" build
	manual_block space-internals.7 'Adding a tool' >cmd/space-state.c
	MAKEFLAGS='' make -s -o build/libspace.a BUILD=build CFLAGS='-O2 -Werror' build/bin/space-state
	same "$(space-create | build/bin/space-state -)" running
	refuses 3 nobody build/bin/space-state nobody
	remove_all
}

@test "the README's table names every man page" {
	local page
	for page in "$TOP"/man/*; do
		page=${page##*/}
		grep -qF "\`${page%.*}(${page##*.})\`" "$TOP/README.md" || { echo "the README lacks $page" && false; }
	done
}

@test "space(7) lists every reason code, and no other" {
	same "$(sed -n '/^.Sh REASON CODES/,/^.El/ s/^.It Cm //p' "$TOP/man/space.7" | sort)" \
		"$(grep -oP '^\t\[REASON_\w+\] = "\K\w+' "$TOP/lib/base/reason.c" | sort)"
}

@test "the changelog starts with the current version" {
	same "$(grep -m 1 '^.Sh VERSION' "$TOP/man/space-changes.7")" ".Sh VERSION $(space --version | cut -d ' ' -f 2)"
}
