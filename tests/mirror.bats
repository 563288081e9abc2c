#!/usr/bin/env bats
# Tests of where space-init gets the guest kernel and the default template: a Debian mirror or a package file.
# shellcheck disable=SC2154

load common

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	own_store "$PWD" 'min_free = 64M'
	grep -vE '^(kernel|seed) ' etc/space.conf >plain.conf
}
teardown_file() { [[ ! -e $SPACE_ROOT ]] || space-destroy "$SPACE_ROOT"; }

setup() { cd "$BATS_FILE_TMPDIR" || return; }
teardown() { [[ -z ${SERVER-} ]] || kill "$SERVER"; }

configure() { printf '%s\n' "$(<plain.conf)" "$@" >etc/space.conf; }

# serve_nothing: starts an empty mirror, which logs its requests in the file `requests`. Sets URL and SERVER.
serve_nothing() {
	mkdir -p empty
	/usr/bin/python3 -u -m http.server --bind 127.0.0.1 --directory empty 0 >port 2>>requests 3>&- &
	SERVER=$!
	eventually test -s port
	URL=$(grep -oE 'http://127.0.0.1:[0-9]+' port)
}

# suites_asked_for SETTING...: runs space-init with these settings, and prints the paths of the Debian suites
# that it requested. space-init must fail, because the mirror is empty. Its stderr is saved in `error`.
suites_asked_for() {
	configure "$@"
	: >requests
	space-init 2>error && return 1
	sed -n 's,.*GET \(.*\)/InRelease.*,\1,p' requests | LC_ALL=C sort -u | xargs
}

@test "with a mirror, the guest kernel and the default template still get security updates" {
	command -v mmdebstrap >/dev/null || skip 'mmdebstrap is not installed'
	serve_nothing
	same "$(suites_asked_for "mirror = $URL/debian/")" '/debian-security/dists/bookworm-security /debian/dists/bookworm'
	like "$(<error)" 'the guest kernel: .*set security_mirror'
	same "$(suites_asked_for "mirror = $URL/main" "security_mirror = $URL/updates" "kernel = $BUILD/test/small/kernel/boot/vmlinuz")" \
		'/main/dists/bookworm /updates/dists/bookworm-security'
	like "$(<error)" 'the template seed: '
	printf '%s\n' "deb $URL/a bookworm main" "deb $URL/b bookworm-security main" >both.list
	same "$(suites_asked_for "mirror = $PWD/both.list")" '/a/dists/bookworm /b/dists/bookworm-security'
	same "$(suites_asked_for "mirror = $URL/debian" 'security_mirror = none')" /debian/dists/bookworm
}

@test "a mirror whose security updates cannot be located is refused" {
	local mirror
	printf '%s\n' 'deb file:///main bookworm main' '# deb file:///updates bookworm-security main' >commented.list
	for mirror in file:///main 'deb file:///debian bookworm main' "$PWD/commented.list"; do
		configure "mirror = $mirror"
		refuses 2 'does not provide the suite bookworm-security; set security_mirror' space-init
	done
	configure 'security_mirror = file:///updates'
	refuses 2 'security_mirror without mirror' space-init
}

@test "a damaged kernel package is refused with an error that names the file" {
	echo text >text.deb
	printf '!<arch>\n' >empty.deb
	configure "kernel = $PWD/text.deb"
	refuses 2 'text.deb: not a Debian package' space-init
	configure "kernel = $PWD/empty.deb"
	refuses 2 'empty.deb: incomplete Debian package' space-init
}
