#!/usr/bin/env bats
# Tests of space-template build, and of template digests and defaults. Every build step boots a VM, so each
# Dockerfile here covers as many features as it can.
# shellcheck disable=SC2016,SC2154

load common
load images
load mock-internet/internet

setup() { cd "$BATS_TEST_TMPDIR" || return; }

teardown() {
	remove_all
	[[ -z ${INTERNET_DIR-} ]] || internet_stop
	space-template ls -q | grep -vx seed:latest | xargs -r space-template rm
	space-template prune
}

# from_disk TEMPLATE PATH: prints a file from the template's disk without starting a VM. Reading the disk on the
# host is safe here, because the test built the disk itself.
from_disk() { debugfs -R "cat $2" "$SPACE_ROOT/templates/$1/latest/disk" 2>/dev/null; }

@test "a multi-stage Dockerfile produces the files, owners and settings that it describes" {
	mkdir -p src/{sub,skip/deep} root/{usr/lib,bin}
	touch src/{a.c,b.c,.hidden,note.md,skip/x,skip/deep/keep} 'two words'
	echo host >secret && ln -s "$PWD/secret" src/link && chown 7:7 src/a.c
	printf '%s\r\n' secret '**/*.md' src/skip '!src/skip/deep' >.dockerignore
	cp /bin/busybox root/bin && ln -s busybox root/bin/sh && ln -s usr/lib root/lib
	touch root/owned && chown 5:6 root/owned && tar -czf root.tgz -C root . && rm -r root
	cat >Dockerfile <<-'END'
		ARG BASE=seed
		FROM example.com/never/fetched AS unused
		FROM $BASE AS make
		ARG WORD=usual BASE
		ENV A="one two" B=${WORD}
		SHELL ["/bin/bash", "-ec"]
		USER user
		WORKDIR /out/put
		RUN <<EOF cat >made.txt && echo "shown $(uname -n)" && touch x.o y.o
		$A $B $BASE $(id -un) $PWD ${BASH_VERSION:+bash}
		EOF
		FROM scratch
		ADD root.tgz /
		LABEL a=b
		EXPOSE 80
		ENV OLD style of value
		ENV PATH=/extra:$PATH
		WORKDIR /app
		COPY src ./src
		COPY --chown=9:8 --chmod=4750 src/*.c nothing* c/
		COPY ["two words", "root.tgz", "."]
		COPY --from=make /out/put/*.o /out/put/made.txt ./
		COPY <<-A <<'B' docs/
		$OLD
		A
		$OLD
		B
		USER 9
		RUN <<EOF
		#!/bin/sh
		echo "$0 $(id -u)" >c/ran
		EOF
		ENTRYPOINT ["false"]
	END
	run --separate-stderr space-template build --build-arg WORD=given made .
	like "$stderr" $'Dockerfile:9: RUN <<EOF cat[^\n]*\nshown sbx-'
	same "$status $output" "0 $(space-template ls -o name,digest | sed -n 's/^made\t//p')"
	no_sandboxes
	run space-run -n made -- sh -c 'id -u; echo "$PWD $OLD $PATH ${A-unset}"; cat made.txt docs/A docs/B c/ran
		readlink /lib; stat -c "%n %u:%g" /owned x.o src/a.c c; stat -c "%a %u:%g" c/a.c; find . ! -type d | sort | tr "\n" ,'
	same "$output" "9
/app style of value /extra:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin unset
one two given seed user /out/put bash
style of value
\$OLD
/dev/space-step 9
usr/lib
/owned 5:6
x.o 1000:1000
src/a.c 0:0
c 9:8
4750 9:8
./c/a.c,./c/b.c,./c/ran,./docs/A,./docs/B,./made.txt,./root.tgz,./src/.hidden,./src/a.c,./src/b.c,./src/link,./src/skip/deep/keep,./two words,./x.o,./y.o,"
}

@test "COPY and ADD keep capabilities, extended attributes, devices and FIFOs, and report the files that they skip" {
	local copy
	mkdir tree && cp /bin/true tree/ping && mkfifo -m 640 tree/pipe && mknod tree/null c 1 3
	setcap cap_net_raw=ep tree/ping
	/usr/bin/python3 -IS -c 'import os, socket
os.setxattr("tree/ping", "user.note", b"\0\1")
socket.socket(socket.AF_UNIX).bind("tree/socket")'
	tar -c --xattrs --xattrs-include='*' --exclude socket -f tree.tar -C tree .
	printf '%s\n' 'FROM scratch AS first' 'COPY --chown=5:6 tree /copied' 'ADD tree.tar /added' \
		'FROM first' 'COPY --from=first /copied /passed' >Dockerfile
	run -0 space-template build --memory 192M t .
	# A client does not send sockets.
	[[ -n ${TEST_AS_CLIENT-} ]] || like "$output" 'skipped 1 special file'
	for copy in copied added passed; do
		run -0 debugfs -f - "$SPACE_ROOT/templates/t/latest/disk" <<<"ea_list /$copy/ping"$'\n'"stat /$copy/null"$'\n'"stat /$copy/pipe"
		like "$output" 'security.capability \(20\) = 01 00 00 02 00 20'
		like "$output" 'user.note \(2\) = 00 01'
		like "$output" 'character special.*number: 01:03.*FIFO +Mode: +0640'
	done
}

@test "COPY selects files with --exclude and --parents, takes every form of --chmod and --chown, and reads other contexts" {
	mkdir -p src/{a/deep,b,empty,skip} other base/etc
	touch src/{top.txt,top.md,a/one.txt,a/one.md,a/deep/two.txt,b/three.md,skip/{x,keep}.txt} other/{shown,hidden}
	echo src/a/deep >.dockerignore && echo hidden >other/.dockerignore
	echo 'app:x:7:8::/:' >base/etc/passwd && echo 'staff:x:50:' >base/etc/group
	install -m 700 /dev/null tool && install -m 600 /dev/null data
	mktar 'file first text=x' 'link second to=first' 'file left.md' | gzip >files.tgz
	cat >Dockerfile <<-'END'
		FROM base AS first
		ARG TARGETARCH TARGETSTAGE MODE=u=rwX,go=rX
		COPY --exclude=*.md --exclude=skip --exclude=!skip/keep.txt src src/top.md /out/excluded/
		COPY --parents src/**/*.txt src/./b /out/parents/
		COPY --chmod=$MODE --chown=7 tool data /out/modes/
		COPY --link --chmod=+x --chown=app data /out/modes/${TARGETARCH/amd/x86-}
		COPY --chmod=g=u --chown=:staff data /out/modes/$TARGETSTAGE
		COPY --from=more . /out/named
		ADD --exclude=*.md files.tgz /out/archive
		ADD --unpack=false files.tgz /out/archive/
		FROM first AS last
		COPY --from=first --parents --exclude=**/keep.txt /out/./*/s*/*.txt /out/./archive/[fs]* /out/again
	END
	space-template build -q --memory 192M --build-context base=base --build-context more=other t .
	debugfs -R 'rdump /out .' "$SPACE_ROOT/templates/t/latest/disk" 2>/dev/null
	same "$(cd out && find . ! -type d -o -empty | cut -c 3- | sort | xargs)" "$(xargs <<-'END'
		again/archive/files.tgz again/archive/first again/archive/second again/parents/src/top.txt
		archive/files.tgz archive/first archive/second
		excluded/a/one.md excluded/a/one.txt excluded/b/three.md excluded/empty excluded/skip/keep.txt excluded/top.txt
		modes/data modes/last modes/tool modes/x86-64 named/.dockerignore named/shown
		parents/b/three.md parents/src/a/one.txt parents/src/skip/keep.txt parents/src/skip/x.txt parents/src/top.txt
	END
	)"
	same "$(cd out/modes && stat -c '%n %a %u:%g' -- * | xargs)" 'data 644 7:7 last 660 0:50 tool 755 7:7 x86-64 711 7:8'
	like "$(debugfs -R 'stat /out/again/archive/second' "$SPACE_ROOT/templates/t/latest/disk")" 'Links: 2 '

	echo changed | tee src/top.md src/a/deep/two.txt other/hidden
	run -0 space-template build --memory 192M --build-context base=base --build-context more=other t .
	same "$(grep -c '^  cached$' <<<"$output")" 10
}

@test "RUN mounts files, caches and secrets, which leave nothing in the template, the store or the output" {
	local options=(--memory 192M --secret 'id=file,src=../key' --secret id=TOKEN --build-arg HTTP_PROXY)
	export TOKEN=token-from-the-environment HTTP_PROXY=http://proxy.test
	mkdir -p context/src && cd context && echo bound >src/file && printf 'first-line-of-the-key\r\nsecond-line\n' >../key
	cat >Dockerfile <<-'END'
		FROM seed
		WORKDIR /work
		USER user
		RUN --mount=type=cache,target=/work/src/.cache/tool,uid=1000,mode=700 --mount=source=src,target=src,rw \
		    --mount=source=src/file,target=/new/file --mount=type=tmpfs,target=/scratch,size=1M \
		    --mount=type=secret,id=file,uid=1000 --mount=type=secret,id=TOKEN,env=KEY \
		    --mount=type=secret,id=absent --mount=type=ssh --network=none --security=insecure <<EOF
		cat /run/secrets/file; echo "$KEY"
		exec >/tmp/seen 2>&1
		cat src/file /new/file; ls /run/secrets; stat -c '%a %u' /run/secrets/file src/.cache/tool
		grep -c ' /new/file ext4 ro,\| /scratch tmpfs .*size=1024k' /proc/mounts
		echo "${#KEY} $HTTP_PROXY"
		echo kept >src/.cache/tool/file
		(trap 'echo late >>src/.cache/tool/file; exit' TERM; touch /scratch/up; while :; do sleep 1; done) &
		until [ -e /scratch/up ]; do sleep 0.1; done
		EOF
		RUN --mount=type=cache,id=/work/src/.cache/tool,target=/tmp/cache,uid=1000,mode=700,sharing=locked \
		    cat /tmp/cache/file >>/tmp/seen; ls -A /work >>/tmp/seen; echo "${KEY-unset}" >>/tmp/seen
	END
	run -0 space-template build "${options[@]}" t .
	like "$output" $'\n\\*{21}\r\n\\*{11}\n\\*{26}\n.*no effect on the template: RUN --mount=type=ssh[^,]*$'
	same "$(from_disk t /tmp/seen | grep -v Terminated | xargs)" 'bound bound file 400 1000 700 1000 2 26 http://proxy.test kept late unset'
	run debugfs -f - "$SPACE_ROOT/templates/t/latest/disk" < <(printf 'stat %s\n' /new /scratch /tmp/cache /run/secrets /proc/space-mounts)
	same "$(grep -c 'File not found' <<<"$output")" 5
	run -1 grep -rF -e line-of-the-key -e "$TOKEN" "$SPACE_ROOT"/{audit,cache,templates/t/latest/release.json}

	TOKEN=other HTTP_PROXY=http://other.test run -0 space-template build "${options[@]}" t .
	same "$(grep -c '^  cached$' <<<"$output")" 2
}

@test "all that cannot be built is reported at once before any step runs, and --check does nothing else" {
	local option
	cat >Dockerfile <<-'END'
		FROM --platform=windows/amd64 example.com/unused AS unused
		FROM seed
		RUN true
		FETCH a
		ARG MODE=rwx
		COPY --chmod=$MODE --link=perhaps missing absent /
		RUN --network=host --mount=type=ssh,required --mount=type=secret,id=key,required --mount=target=. true
		COPY https://a.test/file /
		ADD git@git.test:repo.git /
		ADD --checksum=sha256:0 https://a.test/file /
		ADD --checksum=sha256:0 Dockerfile /
		ADD https://a.test/ /dir/
		COPY --parents link/Dockerfile /
		ENV A=${B:1}
	END
	ln -s . link
	for option in --no-cache --check; do
		run -2 space-template build "$option" t .
		same "$(cut -d ' ' -f 2-5 <<<"${output//Dockerfile:/}")" "$(cat <<-'END'
			4: the instruction FETCH
			6: COPY: --chmod=rwx is
			6: COPY: --link=perhaps is
			6: COPY: missing is
			6: COPY: absent is
			7: RUN: --network=host is
			7: RUN: --mount: type=ssh
			7: RUN: --mount: the
			7: RUN: --mount: the
			8: COPY: a source
			9: ADD: Git over
			10: ADD: --checksum=sha256:0 is
			11: ADD: --checksum needs
			12: ADD: the URL
			13: COPY: link/ --parents
			14: ENV: unsupported variable
		END
		)"
	done

	run -3 space-template build --check -f - t . <<<"FROM seed"$'\n'"COPY $(echo absent{0..100}) /"
	like "${#lines[@]} ${lines[0]}" '^101 .* has more than 100 problems'

	# The check fetches no image, and so cannot judge a value that depends on the image's variables.
	printf '%s\n' 'FROM example.com/app' 'ENV ID=$APP_UID' 'USER $ID' 'RUN --mount=target=. make' >Dockerfile
	run -0 space-template build --check --secret id=spare,src=Dockerfile --build-context spare=. t .
	like "$output" '^[^'$'\n'']*template: --build-context spare \(nothing names it\), --secret id=spare \(no RUN mounts it\)$'
	refuses 2 '--secret: expected NAME, id=ID,src=FILE or id=ID,env=VARIABLE$' space-template build --check --secret key=value t .
	refuses 2 '--secret id=key: .*nowhere.*No such file' space-template build --check --secret id=key,src=nowhere t .
	refuses 2 '--secret id=key: the environment variable is not set' space-template build --check --secret id=key,env=UNSET t .
	refuses 2 '--build-context a: expected a directory' space-template build --check --build-context a=https://a.test/r.git t .
	refuses 3 '--build-context a: nowhere' space-template build --check --build-context a=nowhere t .
	same "$(space-template ls -q; ls "$SPACE_ROOT/steps")" seed:latest
}

# with_settings JSON: creates image.tar, a docker-archive of busybox that has JSON as its image configuration.
with_settings() {
	cp "$BUSYBOX" layer.tar
	jq -n --argjson settings "$1" --arg layer "sha256:$(sha256sum <layer.tar | cut -c -64)" \
		'{os: "linux", architecture: "amd64", config: $settings, rootfs: {type: "layers", diff_ids: [$layer]}}' >config.json
	echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json
	tar -cf image.tar manifest.json config.json layer.tar
}

variables_of() { jq -c .env "$SPACE_ROOT/templates/$1/latest/release.json"; }

@test "an image's SHELL and ONBUILD apply to templates that are built from the image, and ONBUILD runs only once" {
	with_settings '{"Shell": ["/bin/env", "BY=shell", "sh", "-c"], "OnBuild": ["ENV FIRST=$FIRST+base", "RUN echo $BY $FIRST >/made"]}'
	space-template import base docker-archive:image.tar
	run -0 space-template build --memory 192M -f - child . <<-'END'
		FROM base AS first
		ENV FIRST=$FIRST+own
		ONBUILD ENV SECOND=stage
		FROM first
		ONBUILD ENV THIRD=template
	END
	like "$output" $'-:1: ONBUILD RUN echo'
	same "$(from_disk child /made)" 'shell +base'
	same "$(variables_of child)" '{"FIRST":"+base+own","SECOND":"stage"}'
	space-template build -q -f - grandchild . <<<'FROM child'
	same "$(variables_of grandchild)" '{"FIRST":"+base+own","SECOND":"stage","THIRD":"template"}'
	same "$(jq -c '[.shell[1], .onbuild]' "$SPACE_ROOT/templates/grandchild/latest/release.json")" '["BY=shell",null]'

	with_settings '{"OnBuild": ["RUN --device=gpu true", "RUN false", "RUN --network=host true"]}'
	space-template import base docker-archive:image.tar
	run -2 space-template build -q -f - child . <<<'FROM base'
	like "${lines[0]}" "-:1: FROM: inherited trigger 'ONBUILD RUN --device.*': RUN --device is not supported"
	like "${lines[*]:1}" '^space-template: -:1: ONBUILD RUN: --network=host is not supported[^:]*$'
}

@test "a setting in an image or a Dockerfile that has no effect gets a warning, and a malformed setting is refused" {
	warning() { jq -r 'select(.reason == "setting_ignored") | .message | sub(".*template: "; "") | sub(";.*"; "")' <<<"$stderr"; }
	with_settings '{"Cmd": ["sh"], "Volumes": {"/v": {}}, "Entrypoint": null, "Labels": {}, "Tty": true, "Novel": 1, "Env": ["BARE"]}'
	# The second import comes from the cache, and must give the same warning.
	for _ in 1 2; do
		run -0 --separate-stderr space-template import --json base docker-archive:image.tar
		same "$(warning)" 'CMD, Novel, VOLUME, an ENV that is not NAME=VALUE'
	done
	run -0 --separate-stderr space-template build --json -q --build-arg USED=1 --build-arg TYPO=1 -f - t . <<-'END'
		# syntax=example.com/dialect
		FROM base AS unrelated
		LABEL a=b
		FROM base
		ARG USED
		EXPOSE 80
		EXPOSE 81
		HEALTHCHECK CMD true
	END
	same "$(warning)" 'the syntax directive, EXPOSE, HEALTHCHECK, --build-arg TYPO (no ARG declares it)'
	run -0 --separate-stderr space-template build -q -f - t . <<<$'# syntax=docker/dockerfile:1\nFROM base'
	same "$stderr" ''

	with_settings '{"User": 1000}'
	refuses 2 "the image's USER setting is not a string" space-template import base docker-archive:image.tar
}

# bats test_tags=slow
@test "a rebuild reruns only the changed step and the steps after it, and a failed step leaves nothing behind" {
	local first again
	echo 1 >data
	printf '%s\n' 'FROM seed' 'COPY data /' 'RUN cat /proc/sys/kernel/random/uuid /data >/token' >Dockerfile
	space-template build -q twin . >digest &
	first=$(space-template build -q t . 2>&1)
	wait $!
	same "$(from_disk twin /token)" "$(from_disk t /token)"
	first=$(space-template build -q t .)
	touch data unused
	again=$(space-template build t . 2>log)
	same "$again $(grep -c '^  cached$' log)" "$first 2"

	take_inventory
	echo 'RUN cp /token /copy; echo last words; exit 3' >>Dockerfile
	run --separate-stderr space-template build -q t .
	like "$status $output$stderr" $'^1 Dockerfile:1: .*last words\nspace-template: Dockerfile:4: RUN: the command exited with status 3$'
	nothing_left

	sed -i 's/exit 3/true/' Dockerfile
	space-template build t . 2>log
	same "$(grep -c '^  cached$' log) $(from_disk t /copy)" "2 $(from_disk twin /token)"
	echo 2 >data
	sed -i '/^RUN/d' Dockerfile
	space-template build -q t .
	same "$(from_disk t /data)" 2
}

@test "RUN can reach only the hosts that the build allows, and a killed build leaves no VM behind" {
	internet_start
	printf '%s\n' 'FROM seed' 'RUN curl -sS https://a.test/; curl -fsS http://b.test/; echo waiting; sleep 600' >Dockerfile
	space-template build --allow a.test t . 2>log 3>&- &
	eventually grep -qx waiting log
	kill -KILL $!
	like "$(<log)" $'\na.test\ncurl: [^\n]*\nwaiting$'
	eventually no_sandboxes
	internet_never_saw web b.test
}

@test "a Dockerfile that cannot be built is refused, and the error gives the line number" {
	try() { printf '%s\n' "${@:3}" >Dockerfile && run space-template build -q t . && like "$status ${lines[-1]}" "^$1 space-template: Dockerfile:$2"; }
	touch a b ../outside && echo b >.dockerignore && ln -s "$PWD/../outside" link
	try 2 '3: RUN --device is not supported' 'FROM seed' 'RUN false' 'ONBUILD RUN --device=gpu true'
	try 2 '1: FROM: --platform=linux/arm64 is not' 'FROM --platform=linux/arm64 seed'
	try 2 "2: COPY: 'later' is not an earlier build stage" 'FROM seed AS s' 'COPY --from=later a b' 'FROM s AS later'
	try 2 "2: COPY: 'own' is not an earlier build stage" 'FROM seed AS own' 'COPY --from=own a b'
	try 2 '2: ENV: too many or too large variables \(the limit is 1024,' 'FROM seed' "ENV $(echo v{0..1024}=)"
	try 2 '3: ARG: too many or too large variables .* 256 KiB' 'FROM seed' "ENV X=$(printf %099999d 0)" 'ARG A=$X B=$X C=$X'
	try 2 '3: COPY: the source arguments exceed 1 MiB' 'FROM seed' "ENV X=$(printf %099999d 0)" "COPY $(printf '$X %.0s' {0..10}) /"
	try 2 '2: WORKDIR: the path is longer' 'FROM seed' "WORKDIR $(printf %04096d 0)"
	mkdir loop && ln -s . loop/a && ln -s . loop/b
	try 2 '2: COPY: the wildcard patterns search too many' 'FROM seed' "COPY loop/$(printf '*/%.0s' {1..30})x /"
	mkdir circular && ln -s self circular/self
	try 1 '2: COPY: circular/self: Too many levels' 'FROM seed' 'COPY circular/self /'
	try 3 '3: COPY: outside is' 'FROM seed' 'COPY circular/* /' 'COPY outside /'
	try 3 '2: COPY: outside is not in the build context' 'FROM seed' 'COPY ../outside /'
	try 3 '2: COPY: link is not in the build context' 'FROM seed' 'COPY link /'
	try 3 '2: COPY: b is excluded by .dockerignore' 'FROM seed' 'COPY b /'
	refuses 3 'no build stage named x' space-template build --target x t .
	refuses 3 'nowhere' space-template build t nowhere
	refuses 2 '--live cannot be used with build' space-template build --live t .
	same "$(space-template ls -q)" seed:latest
}

@test "a build context's Dockerfile and .dockerignore cannot reveal host files outside the context, or be FIFOs" {
	local name
	mkdir -p context/real host && echo 'private [' >host/file && echo 'FROM seed' >context/real/Dockerfile
	for name in Dockerfile .dockerignore Dockerfile.dockerignore; do
		ln -s "$PWD/host/file" "context/$name"
		refuses 3 "$name is a symbolic link whose target is not in" space-template build t context
		rm "context/$name" && mkfifo "context/$name"
		refuses 2 "$name is not a regular file" space-template build t context
		rm "context/$name"
	done
	refuses 3 'context/Dockerfile: No such' space-template build t context
	ln -s real/Dockerfile context
	space-template build -q t context

	# The result must not depend on whether a file exists on the host outside the context.
	mkdir -p "context/$PWD/host" && ln -s "$PWD" context/link
	printf '%s\n' link '!link/host/file' >context/.dockerignore
	run space-template build -q -f - t context <<<$'FROM seed\nCOPY link/host /'
	like "$status $output" '^3 .*link/host is excluded'
}

@test "a digest still names a template release after its tag has moved, for as long as a sandbox uses the release" {
	local old
	old=$(space-template build -q -f - t . <<<$'FROM seed\nENV V=old')
	space-create --name s "t@${old:0:19}"
	space-template build -q -f - t . <<<$'FROM seed\nENV V=new'
	space-gc
	same "$(field s template) $(space-exec s printenv V)" "t@$old old"
	space-template tag "t@$old" kept && space-template rm kept
	refuses 3 'no such template' space-create "seed@$old"
	refuses 2 '12 to 64' space-create "t@${old:0:18}"
	space-rm s
	like "$(space-gc -v)" "releases/${old#sha256:}"
	refuses 3 'no such template' space-create "t@$old"
}

@test "a build or an export that is still running keeps only what it uses from being pruned" {
	local name build exporter reader pruned
	local -A digest
	is_waiting() { guest "$(space-ls -q -l build=t)" 'test -e /waiting'; }
	for name in base exported unused; do
		digest[$name]=$(space-template build -q -f - "$name" . <<<"FROM seed"$'\n'"ENV V=$name")
	done
	cat >Dockerfile <<-'END'
		FROM base AS first
		RUN echo made >/made
		FROM first
		RUN touch /waiting && until test -e /go; do sleep 0.1; done
		COPY --from=first /made /copied
	END
	space-template build -q t . 3>&- &
	build=$!
	mkfifo stream
	space-export --template exported >stream 3>&- &
	exporter=$!
	exec {reader}<stream
	read -r -N 1 -u "$reader"
	eventually is_waiting
	space-template rm base exported unused
	space-template prune
	pruned=$(space-gc -v)
	like "$pruned" "releases/${digest[unused]#sha256:}"
	[[ $pruned != *${digest[base]#sha256:}* && $pruned != *${digest[exported]#sha256:}* ]]
	guest "$(space-ls -q -l build=t)" 'touch /go' || true # the VM may end before it has answered
	wait "$build"
	same "$(from_disk t /copied)" made
	exec {reader}<&-
	wait "$exporter" || true
	pruned=$(space-gc -v)
	[[ $pruned == *${digest[base]#sha256:}* && $pruned == *${digest[exported]#sha256:}* ]]
}

@test "space-template ls and space-gc skip a template or a tag that is removed while they are running" {
	local templates=$SPACE_ROOT/templates listed status=0
	# These two entries imitate a concurrent removal: each is listed in its directory, but is then not found.
	ln -s nowhere "$templates/gone" && touch "$templates/seed/gone"
	listed=$(space-template ls -q) && space-gc || status=$?
	rm "$templates"/{,seed/}gone
	same "$status $listed" '0 seed:latest'
}

@test "options override a template's defaults, and the defaults are removed with the template's last tag" {
	space-template tag seed t
	space-template set t --memory 256M --allow a.test
	space-template set t --allow b.test
	refuses 2 'memory size must be' space-template set t --memory 1M
	refuses 3 'no such template' space-template set none --cpus 2
	space-create --name usual t
	space-create --name own --memory 512M --allow c.test t
	same "$(field usual memory_bytes) $(field own memory_bytes)" '268435456 536870912'
	same "$(space-net show usual | jq -c '[.egress.allow[].domain]')" '["a.test","b.test"]'
	same "$(space-net show own | jq -c '[.egress.allow[].domain]')" '["a.test","b.test","c.test"]'
	space-template set t --reset --cpus 2
	same "$(space-template show --json t)" '{"cpus":2}'
	space-template rm t && space-template tag seed t
	same "$(space-template show --json t)" '{}'
}
