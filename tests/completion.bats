#!/usr/bin/env bats
# Tests of the shell completion that `make install` installs. The tests press Tab in real shells.

load common
load terminal

has_source() { [[ -e $BATS_TEST_DIRNAME/../Makefile ]]; }

setup_file() {
	has_source || return 0
	export PREFIX=$BATS_FILE_TMPDIR/prefix
	run_make install "$PREFIX"
	export PATH=$PREFIX/bin:$PATH
	space-create --name worker >/dev/null
	space-checkpoint worker tidy >/dev/null
	space-template tag seed tools:v1
	space-secret set API_KEY --host a.test <<<value-of-the-key
	touch "$BATS_FILE_TMPDIR/rules.policy"
}

teardown_file() {
	has_source || return 0
	remove_all
	space-template rm tools:v1
	space-secret rm API_KEY
}

setup() { has_source || skip 'the emulated host has no source to install from'; }
teardown() { term kill-server 2>/dev/null || true; }

start() { term new-session -d -x 120 -y 50 -c "$BATS_FILE_TMPDIR" "PS1='host> ' $1" 3>&- && shows '^host>'; }

# completes KEYS LINE: types KEYS, in which ^ stands for Tab, and asserts that the command line becomes LINE. A % is
# typed last, to show where completion left the cursor.
completes() {
	term send-keys C-e C-u C-l "${1//^/$'\t'}%"
	shows "^host> $2%"
}

completes_everything() {
	completes 'space check^--li^wo^' 'space checkpoint --list worker '
	completes 'space-template com^wo^to^' 'space-template commit worker tools:v1 '
	completes 'space run -e "A=b c" --secret=A^seed:^' 'space run -e "A=b c" --secret=API_KEY seed:latest '
	completes 'space-rollback wo^^' 'space-rollback worker@tidy '
	completes 'space-cp rul^wo^' 'space-cp rules.policy worker:'
	completes 'space-create --policy=rul^--name rul^' 'space-create --policy=rules.policy --name rul'
}

# offers 'TOOL WORD... PARTIAL' CANDIDATES: asserts that the completions of PARTIAL are exactly CANDIDATES.
offers() {
	local words
	read -ra words <<<"$1%"
	words[-1]=${words[-1]%\%}
	same "$("$PREFIX/share/space/completion/candidates" "${words[@]}" | cut -f 1 | paste -sd ' ')" "$2"
}

@test "bash completes verbs, options, names, tags and files" {
	start 'bash --norc'
	enter ". $PREFIX/share/bash-completion/completions/space"
	completes_everything
}

@test "zsh completes verbs, options, names, tags and files, and shows descriptions of the candidates" {
	start 'zsh -f'
	enter "bindkey -e; fpath=($PREFIX/share/zsh/site-functions \$fpath); autoload compinit; compinit -uD"
	completes_everything
	completes 'space-net s^' 'space-net s'
	shows '^show +-- print the policy'
}

@test "the completion candidates match the usage in each tool's --help" {
	offers 'space net ' 'allow deny revoke ask pending set show check log suggest blocked'
	offers 'space-net deny ' worker
	offers 'space-net deny worker ' ''
	offers 'space-fs -ru root worker w' 'write watch watch-start watch-read watch-stop'
	offers 'space-secret ' 'set ls rm rekey'
	offers 'space-secret rm OTHER ' API_KEY
	offers 'space-create --cpus 2 ' 'seed tools:v1'
	offers 'space-template s' 'set show'
	offers 'space-template show t' tools
	offers 'space-template rm tools:v1 seed:' seed:latest
	offers 'space-stats worker sbx' "$(field worker id)"
	offers 'space-checkpoint --delete worker@' worker@tidy
	offers 'space-ls --state s' 'suspended stopped'
	space-volume create data --size 16M
	offers 'space-volume rm ' data
	offers 'space-run -v d' data:
	space-volume rm data
	offers 'space fly ' ''
}

@test "a newly added tool is completed from its --help, with no change to the completion scripts" {
	local tool=$BATS_TEST_TMPDIR/space-later
	install /dev/stdin "$tool" <<-'END'
		#!/bin/sh
		echo 'usage: space-later [OPTION]... VERB [ARGUMENT]...

		  bake [-f FILE] [--allow HOST]... NAME[:TAG] SANDBOX  with options
		  rest                                                 with no operand'
	END
	offers "$tool " 'bake rest'
	offers "$tool bake t" tools:v1
	offers "$tool bake tools " worker
	offers "$tool rest " ''
}

@test "no completions are offered inside the command that is to run in the guest" {
	offers 'space-exec --ti' --timeout
	offers 'space-exec worker --ti' ''
	offers 'space-run seed --ti' --timeout
	offers 'space-run -- ' ''
}

@test "make uninstall removes every file that make install made" {
	run_make install "$BATS_TEST_TMPDIR"
	test -f "$BATS_TEST_TMPDIR/share/zsh/site-functions/_space"
	run_make uninstall "$BATS_TEST_TMPDIR"
	same "$(find "$BATS_TEST_TMPDIR" ! -type d)" ''
}
