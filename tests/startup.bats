#!/usr/bin/env bats
# Tests the services that a template starts: --start, --ready, --entrypoint and --init of space-template set.
# shellcheck disable=SC2016,SC2154

load common

# The service counts its starts on the disk, and needs a moment before it answers.
SERVICE='echo started >>/starts; echo "serving as $(id -u)"; sleep 1; mkdir -p /www; echo hello >/www/index.html; exec httpd -f -p 8080 -h /www'
READY='wget -qO- http://127.0.0.1:8080/'
START_ID=proc_00000000-0000-0000-0000-000000000000

shell() { space-exec -n "$1" sh -c "$2"; }

setup_file() { space-template import service "$BUILD/test/small/seed.tar" >/dev/null; }

teardown_file() {
	remove_all
	space-template rm service
}

teardown() {
	remove_all
	space-template set service --reset
}

@test "a service starts once for all sandboxes, is running in each, and starts again after a reboot" {
	space-template set service --start "$SERVICE" --ready "$READY"
	same "$(space-template show --json service | gojq -r .startup.ready)" "$READY"
	space-create --name one service >/dev/null
	run -0 --separate-stderr space-run -n service -- sh -c "$READY; cat /starts"
	same "$output" $'hello\nstarted'
	[[ $stderr != *preparing* ]]
	like "$(space-ps one)" "$START_ID"

	# Another name for the same template release may be another tenant's, and must not export the service.
	space-template tag service other
	same "$(space-export --template other | zstd -d | grep -ac 'serving as')" 0
	space-template rm other
	(($(space-export --template service | zstd -d | grep -ac 'serving as') > 0))

	# The sandbox keeps its own start-up, and so does a template that is committed from it.
	space-template set service --start ''
	space-stop one
	same "$(shell one "$READY; cat /starts")" $'hello\nstarted\nstarted'
	space-template commit one committed >/dev/null
	same "$(gojq -r .startup.ready "$SPACE_ROOT/templates/committed/latest/release.json")" "$READY"
	space-template rm committed
}

@test "a pre-warmed VM has the service running, and the service does not keep a sandbox from being idle" {
	space-template set service --start "$SERVICE" --ready "$READY"
	space-pool service 1
	space-create --name pooled --idle 1s:pause service >/dev/null
	space-pool service 0
	like "$(space-logs pooled)" 'restored for the pool'
	same "$(shell pooled "$READY")" hello
	eventually in_state pooled paused
}

@test "a start command that fails stops the create with its output, but after a reboot it is only a warning" {
	space-template set service --start '[ ! -e /broken ] || { nslookup a.test >/dev/null; echo "bad configuration" >&2; exit 3; }' \
		--ready '[ ! -e /broken ]'
	space-create --name s service >/dev/null
	shell s 'touch /broken'
	space-stop s
	run -0 --separate-stderr shell s 'echo usable'
	same "$output" usable
	like "$stderr" "s: the start command exited with status 3; the start command's last output: bad configuration"
	space-template commit s broken >/dev/null
	run -1 space-create --name never broken
	space-template rm broken
	like "$output" 'cannot prepare template broken:latest: the start command exited with status 3; .*: bad configuration; it tried to use the network'
	same "$(space-ls -o name)" s
}

@test "--init makes the image's program process 1, and a stop goes through that init system" {
	local root=$BATS_TEST_TMPDIR/root
	mkdir -p "$root"/{etc,sbin}
	tar -xf "$BUILD/test/small/seed.tar" -C "$root"
	ln -s /bin/busybox "$root/sbin/halt"
	printf '#!/bin/sh\necho offline\n' | install /dev/stdin "$root/bin/systemctl"
	printf '%s\n' '::sysinit:/bin/touch /run/booted' '::shutdown:/bin/touch /halted' >"$root/etc/inittab"
	space-template import init "$root" >/dev/null
	space-template set init --init /bin/init --ready 'test -e /run/booted'
	space-create --name s init >/dev/null
	space-template rm init
	same "$(shell s 'cat /proc/1/comm')" init
	run -3 shell s 'exit 3'
	run -0 --separate-stderr space-stop s
	same "$stderr" ''
	same "$(shell s 'ls /halted /run/booted' | xargs)" '/halted /run/booted'
}

@test "--entrypoint starts the image's ENTRYPOINT and CMD, with its settings, and a build says when they are unused" {
	local dockerfile=$BATS_TEST_TMPDIR/Dockerfile
	build() { printf '%s\n' "${@:2}" >"$dockerfile" && space-template build -q "$1" "$BATS_TEST_TMPDIR"; }
	program() { gojq -c '[.entrypoint, .cmd]' "$SPACE_ROOT/templates/$1/latest/release.json"; }
	local image=('FROM service' 'ENV WORD=hello' 'USER 7' 'CMD ["from", "$CMD"]'
		'ENTRYPOINT ["sh", "-c", "echo $WORD $0 $1 $(id -u) >/tmp/said; exec sleep 6000"]')
	run -0 --separate-stderr build app "${image[@]}"
	like "$stderr" "no effect on the template: CMD, ENTRYPOINT; .*'space-template set app --entrypoint'"
	space-template set app --entrypoint --ready 'test -s /tmp/said'
	same "$(space-run -n app -- cat /tmp/said)" 'hello from $CMD 7'
	run -0 --separate-stderr build app "${image[@]}"
	same "$stderr" ''

	build derived 'FROM app AS first' 'FROM first'
	same "$(program derived)" "$(program app)"
	build derived 'FROM app' 'CMD ["other"]'
	like "$(program derived)" '^\[\["sh",.*\],\["other"\]\]$'
	build derived 'FROM app' 'SHELL ["/bin/ash", "-ec"]' 'ENTRYPOINT exec serve'
	same "$(program derived)" '[["/bin/ash","-ec","exec serve"],null]'
	build derived 'FROM app' 'ENTRYPOINT []' 'CMD serve'
	same "$(program derived)" '[null,["/bin/sh","-c","serve"]]'
	space-template rm app derived
}

@test "a start-up that cannot work is refused" {
	refuses 2 'only one of' space-template set service --start true --init /sbin/init
	refuses 2 '--ready needs --start' space-template set service --ready true
	refuses 2 'not an absolute path' space-template set service --init systemd
	refuses 2 'has no ENTRYPOINT or CMD' space-template set service --entrypoint
	same "$(space-template show --json service | gojq .startup)" null
	space-template set service --init /sbin/missing
	# Creates that wait for the same base snapshot share its failure, so only one VM is booted.
	watch_vmms() { for _ in {1..3000}; do pgrep -x vmm || true; sleep 0.1; done; }
	watch_vmms >"$BATS_TEST_TMPDIR/vmms" 3>&- &
	run -123 xargs -P 4 -n 1 space-create --json <<<'service service service service'
	kill $!
	same "$(gojq -r 'select(.reason == "start_failed") | .message' <<<"$output" | grep -c 'cannot run the init system: cannot execute /sbin/missing: No such file')" 4
	same "$(sort -u "$BATS_TEST_TMPDIR/vmms" | wc -l)" 1
}
