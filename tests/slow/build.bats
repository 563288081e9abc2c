#!/usr/bin/env bats
# Tests of space-template build that are slow because they need several boots.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../common
load ../images
load ../mock-internet/internet

setup() { cd "$BATS_TEST_TMPDIR" || return; }

teardown() {
	[[ -z ${SERVER-} ]] || stop_registry
	[[ ! -s ${INTERNET_DIR-}/pid ]] || internet_stop
	remove_templates
}

stop_registry() {
	kill "$SERVER" || true
	wait "$SERVER" || true
	ip link delete mock-internet && umount "$INTERNET_DIR/net"
	SERVER='' INTERNET_DIR=''
}

from_disk() { debugfs -R "cat $2" "$SPACE_ROOT/templates/$1/latest/disk" 2>/dev/null; }

@test "a build fetches its FROM image once, fetches it again with --pull, and otherwise needs no registry" {
	local first second
	push() {
		mktar "file which text=$1" >layer.tar
		image "app:$1" layer.tar
		umoci config --image "app:$1" --config.env "V=$1"
		copy_image "oci:app:$1" "docker://$REGISTRY/team/app"
	}
	export HOME=$PWD REGISTRY_AUTH_FILE=$PWD/auth.json NO_PROXY='*'
	start_registry
	printf '%s\n' "FROM $REGISTRY/team/app" 'COPY <<A /' '$V' A >Dockerfile
	push one
	first=$(space-template build -q t .)
	same "$(from_disk t /which) $(from_disk t /A)" 'one one'
	same "$(space-template build -q --pull t .)" "$first"
	push two
	same "$(space-template build -q t .)" "$first"
	second=$(space-template build -q --pull t .)
	same "$(from_disk t /which) $(from_disk t /A)" 'two two'

	stop_registry
	space-gc
	same "$(space-template build -q t .)" "$second"
	run ! space-template build -q --pull t .
	same "$(space-template build -q t .)" "$second"
}

@test "--target stops a build at a stage, and --no-cache reruns the steps and updates the cache for later builds" {
	local first again
	printf '%s\n' 'FROM seed AS early' 'RUN << END' 'cat /proc/sys/kernel/random/uuid >/token' END \
		'FROM early' 'RUN false' >Dockerfile
	space-template build -q --target early t .
	first=$(from_disk t /token)
	space-template build -q --target EARLY --no-cache t .
	again=$(from_disk t /token)
	like "$first $again" '^[0-9a-f-]{36} [0-9a-f-]{36}$'
	[[ $first != "$again" ]]
	space-template build -q --target early other .
	same "$(from_disk other /token)" "$again"
}

@test "RUN can use a secret without storing it in the template release, and reaches no host with --network=none" {
	internet_start
	space-secret set KEY --host echo.test <<<value-of-the-key
	cat >Dockerfile <<-'END'
		FROM seed
		RUN echo "$KEY" >/seen && curl -fsS -H "Authorization: Bearer $KEY" https://echo.test/
		RUN --network=none ! curl -fsS -m 20 https://a.test/ && ! curl -fsS -m 20 https://echo.test/offline
	END
	space-template build --secret KEY --allow echo.test --allow a.test t .
	internet_saw echo 'Bearer value-of-the-key'
	internet_never_saw echo offline
	same "$(from_disk t /seen)" space-placeholder-KEY
	run -1 grep KEY "$SPACE_ROOT/templates/t/latest/release.json"
	space-secret rm KEY
}

@test "COPY follows symbolic links to directories, and creates destination directories that any user can enter" {
	mkdir -p root/{lib,etc/linked} && chmod 700 root root/lib && touch root/lib/{a,b} root/etc/linked/c
	mkdir -p first/{etc,real} && ln -s /real first/etc/linked
	# This file starts with lzop's magic number, which could make libarchive run the lzop program on the host.
	printf '\x89LZO\0\r\n\x1a\n%0100d' 0 >packed
	mkdir bin && printf '#!/bin/sh\ntouch "%s/ran"\n' "$PWD" >bin/lzop && chmod +x bin/lzop
	cat >Dockerfile <<-'END'
		FROM seed
		COPY first /
		COPY root /
		COPY root /app
		COPY root/lib/* /several
		COPY root/lib/a /etc/linked
		ADD packed /etc/linked/
		COPY root/lib /etc/linked
		COPY --from=seed /etc/*/nothing /missing/* /etc/passw? /several/
		USER user
		WORKDIR /etc/linked/last
	END
	PATH=$PWD/bin:$PATH space-template build t .
	[[ ! -e ran ]]
	run space-run -n t -- sh -c 'stat -c "%a %U %F" /lib /usr/lib /app .; pwd -P; echo /usr/lib/[ab] /several/* /real/*'
	same "$output" '777 root symbolic link
755 root directory
755 root directory
755 user directory
/real/last
/usr/lib/a /usr/lib/b /several/a /several/b /several/passwd /real/a /real/b /real/c /real/last /real/packed'
}

@test "COPY --from can copy a whole template into a FROM scratch stage" {
	local look='stat -c "%n %a %u:%g %F" /tmp /root /home/user /lib /bin /var/run /usr/bin/passwd; id user'
	printf '%s\n' 'FROM scratch' 'COPY --from=seed / /' >Dockerfile
	space-template build t .
	same "$(space-run -n t -- bash -c "$look")" "$(space-run -n seed -- bash -c "$look")"
}

@test "ADD downloads files and Git repositories through the gateway, and a download that has not changed is cached" {
	local options=(--memory 256M --allow a.test --allow git.test) sum commit
	internet_start
	mktar 'file member text=unpacked' | xz >"$INTERNET_DIR/files/a.tar.xz"
	sum=$(sha256sum <"$INTERNET_DIR/files/a.tar.xz" | cut -c -64)
	echo one >"$INTERNET_DIR/files/a b" && touch -d @1000000000 "$INTERNET_DIR/files/a b"
	git init -q work && mkdir work/docs && echo guide >work/docs/guide && touch work/docs/left-out
	git -C work add . && git -C work -c user.name=a -c user.email=a@example.com commit -qm first
	git -C work tag v1 && commit=$(git -C work rev-parse HEAD)
	git clone -q --bare work "$INTERNET_DIR/git/work.git"
	cat >Dockerfile <<-END
		FROM scratch
		ADD --checksum=sha256:$sum --unpack https://a.test/files/a.tar.xz /out/
		ADD --checksum=$commit --exclude=left-out https://git.test/work.git#v1:docs /out/
		ADD --keep-git-dir https://git.test/work.git#${commit:0:8} /out/clone
		ADD https://a.test/files/a%20b?\`reboot\`;a /out/
	END
	space-template build "${options[@]}" t .
	debugfs -R 'rdump /out .' "$SPACE_ROOT/templates/t/latest/disk" 2>/dev/null
	same "$(cd out && echo * && cat member guide 'a b' && stat -c '%a %u %Y' 'a b')" $'a b clone guide member\nunpackedguide\none\n600 0 1000000000'
	same "$(git -C out/clone rev-parse HEAD; git -C out/clone status --porcelain)" "$commit"
	internet_saw web 'GET /files/a%20b\?`reboot`;a 200'

	internet_clear_logs
	echo two >"$INTERNET_DIR/files/a b"
	run -0 space-template build "${options[@]}" t .
	same "$(grep -c '^  cached$' <<<"$output") $(from_disk t '"/out/a b"')" '3 two'
	internet_saw web /files/a%20b
	internet_never_saw web a.tar.xz

	run -2 space-template build "${options[@]}" -q -f - t . <<<$'FROM scratch\n'"ADD --checksum=sha256:$sum https://a.test/ /a"
	like "${lines[-1]}" '-:2: ADD: the download does not match --checksum; its digest is sha256:'
	run -1 space-template build "${options[@]}" -q -f - t . <<<$'FROM scratch\nADD --checksum=fffffff https://git.test/work.git /'
	like "$output" "the commit $commit does not match --checksum"
	run -1 space-template build "${options[@]}" -q -f - t . <<<$'FROM scratch\nADD https://b.test/file /'
	like "${lines[-1]}" '-:2: ADD: the download failed'
	like "$output" 'use --allow b.test'
	internet_never_saw web b.test
	no_sandboxes
}

@test "a cache mount outlasts a build, even a failed one, but is not shared between scopes or kept by --no-cache" {
	# count SCOPE NAME [OPTION...]: adds NAME to a cache that starts as a copy of ./start, and prints the cache.
	count() {
		SPACE_SCOPE=$1 space-template build -q --memory 192M --build-arg "NAME=$2" "${@:3}" "t-$2" . >/dev/null &&
			from_disk "t-$2" /names | xargs
	}
	space-template import small "$BUSYBOX"
	mkdir start && echo start >start/names
	printf '%s\n' 'FROM small' 'ARG NAME' \
		'RUN --mount=type=cache,from=initial,target=/cache,sharing=locked echo $NAME >>/cache/names && cp /cache/names / && [ $NAME != bad ]' >Dockerfile
	set -- --build-context initial=start
	run ! count /red bad "$@"
	count /red a "$@" >/dev/null 3>&- &
	count /red b "$@" >/dev/null
	wait $!
	like "$(count /red c "$@")" '^start bad (a b|b a) c$'
	same "$(count /blue d "$@")" 'start d'
	same "$(count /red e --no-cache "$@")" 'start e'
	same "$(find "$SPACE_ROOT/steps" -name files | wc -l)" 2
}

@test "RUN mounts files of another stage or of an image, and a secret is in no block of any disk" {
	export SECRET=a-value-that-no-disk-may-hold
	space-template import small "$BUSYBOX"
	space-secret set STORED --host echo.test <<<value-of-the-key
	mktar 'file which text=image uid=5' >layer.tar && image layout:v1 layer.tar
	cat >Dockerfile <<-'END'
		FROM small AS first
		COPY <<EOF /made/file
		stage
		EOF
		FROM small
		RUN --mount=from=first,source=/made,target=/mnt --mount=from=app:latest,target=/image \
		    --mount=type=secret,id=SECRET,target=/key --mount=type=secret,id=SECRET,env=KEY --mount=type=secret,id=STORED \
		    (cat /mnt/file /image/which; stat -c ' %u' /image/which; cat /run/secrets/STORED; wc -c </key) >/seen; sync
	END
	space-template build --memory 192M --disk 200M --build-context "app=oci-layout://$PWD/layout:v1" --secret id=SECRET --secret STORED t .
	same "$(from_disk t /seen)" $'stage\nimage 5\nspace-placeholder-STORED29'
	run -1 grep -rlF "$SECRET" "$SPACE_ROOT"/{audit,steps,templates/t/latest/}
	space-secret rm STORED
}

@test "ten templates that add 1M each to one base take at most 1.2 times the disk space of one" {
	local number one empty
	image base:v1 "$BUILD/test/seed.tar"
	printf '%s\n' 'FROM base' 'COPY own /' >Dockerfile
	empty=$(store_bytes)
	for number in {0..9}; do
		head -c 1M /dev/urandom >own
		space-template build -q --memory 192M --build-context "base=oci-layout://$PWD/base" "app-$number" .
		((number)) || one=$(($(store_bytes) - empty))
	done
	echo "# one: $one bytes; ten: $(($(store_bytes) - empty)) bytes" >&3
	((one > 100 << 20 && ($(store_bytes) - empty) * 10 <= one * 12))
}

@test "ten images that add 1M each to one base image take at most 1.2 times the disk space of one" {
	local number one empty
	empty=$(store_bytes)
	mkdir -p base/{a,z} top/m && head -c 64M /dev/urandom | split -b 64K - base/z/ && tar -cf base.tar -C base .
	image oci:base base.tar
	for number in {0..9}; do
		head -c 1M /dev/urandom >top/m/own && tar -cf top.tar -C top .
		umoci raw add-layer --image oci:base --tag "$number" top.tar
		space-template import "app-$number" "oci:oci:$number"
		((number)) || one=$(($(store_bytes) - empty))
	done
	echo "# one: $one bytes; ten: $(($(store_bytes) - empty)) bytes" >&3
	((one > 65 << 20 && ($(store_bytes) - empty) * 10 <= one * 12))
	from_disk app-9 m/own | cmp - top/m/own
}

@test "a build gives up on a registry that keeps failing, and --build-context replaces an image with another" {
	local options=(-q --build-context example.com/app=docker-image://127.0.0.1:5000/app -f - t .)
	export HOME=$PWD NO_PROXY='*'
	mkdir -p .config/containers
	printf '%s\n' '[[registry]]' 'location = "127.0.0.1:5000"' 'insecure = true' >.config/containers/registries.conf
	mktar 'file which text=replaced' >layer.tar && image oci:a layer.tar
	umoci config --image oci:a --config.env MODE=invalid
	timeout "$(seconds 60)" /usr/bin/python3 -IS "$BATS_TEST_DIRNAME/../tools/flaky-registry.py" oci 5000 manifests=502{,,,,} 2>requests 3>&- &
	eventually curl -so /dev/null http://127.0.0.1:5000/v2/
	refuses 75 '-:1: FROM: .*the registry failed 5 times; try again later: .*502' space-template build "${options[@]}" <<<'FROM example.com/app'
	# This problem shows only once the image is there, and is still reported before the first step.
	refuses 2 '-:3: COPY: --chmod=invalid is invalid' space-template build "${options[@]}" \
		<<<$'FROM example.com/app\nRUN false\nCOPY --chmod=$MODE layer.tar /'
	space-template build "${options[@]}" <<<'FROM example.com/app:latest'
	same "$(from_disk t /which)" replaced
	kill $!
}

@test "ADD fails on a truncated archive, and RUN on a mount that does not fit its mount point" {
	space-template import small "$BUSYBOX"
	head -c 1M /dev/urandom >file && tar -cf - file | head -c 500K >cut.tar
	run -1 space-template build -q --memory 192M -f - t . <<<$'FROM small\nADD cut.tar /'
	like "${lines[-1]}" '-:2: ADD: tar archive: Truncated'
	run -4 space-template build -q --memory 192M -f - t . <<<$'FROM small\nRUN --mount=source=file,target=/bin true'
	like "${lines[-1]}" '-:2: RUN: --mount /bin: cannot mount a file on the directory /bin$'
	no_sandboxes
}
