#!/usr/bin/env bats
# Tests the nightly-patch example, by running the command in its installed crontab line.
# shellcheck disable=SC2016,SC2154

load ../common
load ../mock-internet/internet

setup_file() {
	export EXAMPLES=$BATS_FILE_TMPDIR/share/space/examples
	run_make install "$BATS_FILE_TMPDIR"
	internet_start
}

teardown_file() { internet_stop; }

for_mock_internet() { sed "s/git.example.com/git.test/; s,/team/,/private/,g; s,/srv/patches,$PWD/patches,"; }

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	mkdir patches
	echo git-test-password >token.txt
	sed -n '/^#   space-secret/,/token.txt$/ s/^#//p' "$EXAMPLES/nightly-patch" | for_mock_internet | bash -e
	internet_clear_logs
}

teardown() {
	space-secret rm GIT_TOKEN
	rm -r "$INTERNET_DIR/git/private"
	no_sandboxes
}

# publish <SCRIPT: creates a private repository that has SCRIPT as scripts/tidy, with a clone in app/.
publish() {
	git clone -q "$INTERNET_DIR/git/repo" app
	install -D <(echo '#!/bin/sh -e' && cat) app/scripts/tidy
	echo obsolete >app/old
	git -C app add .
	git -C app -c user.name=Test -c user.email=test@git.test commit -qm Second
	git clone -q --bare app "$INTERNET_DIR/git/private/app.git"
}

# Runs the job as cron would: with sh, with no input, and with only the environment variables that cron and
# the crontab set, plus those that select the store.
night() {
	local table variables
	table=$(for_mock_internet <"$EXAMPLES/nightly-patch.cron")
	mapfile -t variables < <(grep -E '^[A-Z]+=' <<<"$table")
	env -i -C / HOME=/root LOGNAME=root SHELL=/bin/sh PATH=/usr/bin:/bin "${variables[@]}" \
		SPACE_ROOT="$SPACE_ROOT" SPACE_ETC="$SPACE_ETC" \
		setsid -w /bin/sh -c "$(sed -nE 's/^([0-9*]+ ){5}root //p' <<<"$table")" </dev/null
}

@test "the nightly job silently produces a patch that applies, and covers commits and new, binary and removed files" {
	publish <<-'END'
		echo chatter; echo more chatter >&2
		sed -i s/hello/goodbye/ README
		git -c user.name=Job -c user.email=job@git.test commit -am Tidy
		rm old
		printf '\0\377\r\n' >'new file'
	END
	run -0 night
	same "$output" ''
	same "$(ls patches)" app.patch
	git -C app apply ../patches/app.patch
	same "$(<app/README)" 'goodbye from git'
	cmp 'app/new file' <(printf '\0\377\r\n')
	test ! -e app/old
	internet_saw web 'POST /private/app.git/git-upload-pack 200'
}

@test "the nightly job never sees the git token, and cannot push" {
	publish <<-'END'
		{ env; cat .git/config; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git ls-remote; } >seen 2>&1
		git push origin HEAD:refs/heads/pushed || true
	END
	night
	grep -q '^+GIT_TOKEN=space-placeholder-GIT_TOKEN$' patches/app.patch
	grep -q 'Send header: GET /private/app.git/info/refs' patches/app.patch
	run -1 grep -e git-test-password -e "$(printf token:git-test-password | base64)" patches/app.patch
	internet_saw web 'POST /private/app.git/git-receive-pack 401'
	same "$(git -C "$INTERNET_DIR/git/private/app.git" branch)" '* main'
}

@test "a nightly job that changes nothing leaves no patch" {
	publish <<<true
	echo stale >patches/app.patch
	run -0 night
	same "$output$(ls patches)" ''
}

@test "a failed nightly job prints the end of its log, and keeps the previous patch" {
	publish <<<'echo half >README; echo out of luck; exit 7'
	echo last >patches/app.patch
	run -7 night
	like "$output" $'^nightly-patch: https://git.test/private/app.git: failed with status 7.*\nout of luck$'
	same "$(cat patches/*)" last
}

@test "the nightly job fails if the git server refuses its token" {
	publish <<<true
	space-secret set GIT_TOKEN <<<a-revoked-token
	run -128 night
	like "$output" 'fatal: .*git.test'
	same "$(ls patches)" ''
}
