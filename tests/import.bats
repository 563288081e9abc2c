#!/usr/bin/env bats
# Tests of space-template import, which makes a template from a root filesystem or a container image.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common
load images
load mock-internet/internet

setup() { cd "$BATS_TEST_TMPDIR" || return; }

teardown() {
	unmount_templates
	[[ -z ${IMPORTER-} ]] || kill -KILL "$IMPORTER" 2>/dev/null || true
	[[ -z ${SERVER-} ]] || { kill "$SERVER" && wait "$SERVER"; } || true
	[[ -z ${INTERNET_DIR-} ]] || { ip link delete mock-internet && umount "$INTERNET_DIR/net"; }
}

teardown_file() { remove_templates; }

import() { space-template import "$@"; }
config() { jq -c "$2" "$SPACE_ROOT/templates/$1/latest/release.json"; }
contents() { debugfs -R "cat $2" "$SPACE_ROOT/templates/$1/latest/disk" 2>/dev/null; }
kept() { find "$SPACE_ROOT"/{tmp,releases,templates,cache} -maxdepth 1 | sort; }
steps() { find "$SPACE_ROOT/steps" -mindepth 1 -maxdepth 1 | wc -l; }
blob() { echo "$1/blobs/sha256/${2#sha256:}"; }
manifest() { blob "$1" "$(jq -r '.manifests[0].digest' "$1/index.json")"; }
corrupt_bytes() { printf '\1\2' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

# rejects STATUS REGEX SOURCE [WRAPPER...]: asserts that importing SOURCE fails with this status and message,
# and leaves the store as it was. WRAPPER is a command that runs the import, such as env.
rejects() {
	local before
	before=$(kept)
	refuses "$1" "$2" "${@:4}" space-template import refused "$3"
	same "$(kept)" "$before"
}

# describe DIR: prints every property of the files in DIR that an image layer can record.
describe() (
	cd "$1" || return
	find . -mindepth 1 -name lost+found -prune -o -type d -printf '%p %m %U:%G %T@\n' \
		-o -printf '%p %y %m %U:%G %n %s %T@ %l\n' | sort
	find . -type f -exec sha256sum {} + | sort
	find . -type c -exec stat -c '%n %t:%T' {} +
	/usr/bin/python3 -IS -c 'import os, pathlib
for path in sorted(pathlib.Path().rglob("*")):
    for name in sorted(os.listxattr(path, follow_symlinks=False)):
        print(path, name, os.getxattr(path, name).hex())'
)

# endless_archive BYTE: prints a small compressed archive that unpacks to a device, a setuid file, and a
# file of 100 GiB that is filled with BYTE.
endless_archive() {
	mktar 'char device mode=666' 'file tool mode=4755' | head -c 1024 | zstd -q
	truncate -s 100G endless
	tar -cf - endless | head -c 512 | zstd -q
	head -c 64M /dev/zero | tr '\0' "$1" | zstd -q >frame
	yes frame | head -n 1600 | xargs cat
}

# add_index DIR TAG ARCHITECTURE...: adds a multi-architecture index named TAG to the OCI layout in DIR. The
# image for each architecture must already be in the layout, with the architecture as its tag.
add_index() {
	local digest
	jq '{ schemaVersion: 2, mediaType: "application/vnd.oci.image.index.v1+json", manifests: [
		$ARGS.positional[] as $name | .manifests[] | select(.annotations[] == $name) |
		del(.annotations) + { platform: { os: "linux", architecture: $name } }
	] }' "$1/index.json" --args "${@:3}" >index
	digest=sha256:$(sha256sum <index | cut -c -64)
	jq --arg digest "$digest" --arg tag "$2" --argjson size "$(wc -c <index)" '.manifests += [{
		mediaType: "application/vnd.oci.image.index.v1+json", $digest, $size,
		annotations: { "org.opencontainers.image.ref.name": $tag }
	}]' "$1/index.json" >outer
	mv index "$(blob "$1" "$digest")" && mv outer "$1/index.json"
}

two_architectures() {
	local name
	for name in arm64 amd64; do
		mktar "file which text=$name" >layer.tar
		image "oci:$name" layer.tar
		umoci config --image "oci:$name" --architecture "$name"
	done
	add_index oci both arm64 amd64
	add_index oci foreign arm64
}

@test "a root filesystem is imported from a directory, a plain or compressed tar file, or a pipe" {
	local squeeze
	mkdir -p tree/mounted && echo directory >tree/from
	like "$(with_mount tree/mounted '--bind /etc' space-template import plain tree)" '^sha256:[0-9a-f]{64}$'
	mount_template plain
	same "$(cat plain/from; ls plain/mounted)" directory
	for squeeze in cat gzip bzip2 xz zstd; do
		mktar "file from text=$squeeze" | "$squeeze" >root
		import plain root
		same "$(contents plain from)" "$squeeze"
	done
	same "$(import piped - < <(cat root))" "$(import plain root)"
	import plain <(mktar $'file caf\xc3\xa9\xff text=bytes')
	same "$(contents plain $'caf\xc3\xa9\xff')" bytes
	import late <(mktar 'file future mtime=4000000000')
	mount_template late
	same "$(stat -c %Y late/future)" $((2 ** 31 - 1))
	same "$(import --json plain:v2 tree | jq -r .reference)" plain:v2
	rejects 3 'missing: No such file' missing
	refuses 2 "not a valid template NAME" import 'a b' tree
}

@test "an image is selected by tag and imported with its settings from an OCI layout, OCI archive or Docker archive" {
	local source
	mktar 'file which text=one' >one.tar
	mktar 'file which text=two' >two.tar
	image oci:one one.tar
	umoci config --image oci:one --config.env 'A=b c=d' --config.user 7:8 --config.workingdir /a/../made/here
	copy_image oci:oci:one oci-archive:oci.tar
	copy_image oci:oci:one docker-archive:docker.tar:example.com/app:one
	copy_image --dest-compress-format zstd docker-archive:docker.tar oci:zstd:one
	grep -q tar+zstd "$(manifest zstd)"
	gzip -k docker.tar
	for source in oci:oci oci:zstd:one oci-archive:oci.tar docker-archive:{docker.tar:app:one,-}; do
		import app "$source" <docker.tar.gz
		same "$(config app '[.env, .user, .workdir]')" '[{"A":"b c=d"},"7:8","/made/here"]'
		same "$(contents app which)" one
	done
	mount_template app
	test -d app/made/here

	image oci:two two.tar
	import app oci:oci:two
	same "$(contents app which) $(config app '[.env, .user, .workdir]')" 'two [{},null,null]'
	rejects 2 'add :TAG' oci:oci
	rejects 3 'no image has the tag three' oci:oci:three
	rejects 3 'no image has the tag three' docker-archive:docker.tar:three
	rejects 2 'use docker-archive:FILE' docker.tar
	rejects 2 'use oci-archive:FILE' oci.tar
	rejects 2 'use oci:DIR' oci
}

@test "whiteouts, opaque directories, hard links, owners and capabilities match the layers" {
	local before
	mktar 'dir d' 'file d/gone' 'file d/stays text=old uid=5 gid=6 mode=6750' 'dir d/tree' 'file d/tree/leaf' \
		'dir opaque' 'file opaque/lower' 'dir opaque/both' 'file opaque/both/lower' \
		'dir retold mode=700 user.old=01' 'file retold/stays' 'dir to-file' 'file to-file/x' 'file to-dir' \
		'file first text=shared uid=70000 gid=4000000' 'link second to=first' 'link third to=first' \
		"file ping text=x uid=3 mode=755 $NET_RAW user.note=00ff" "file lost-cap $NET_RAW" \
		'dir usr' 'dir usr/lib' 'symlink lib to=/usr/lib uid=9' 'symlink usr/up to=../lib' \
		'char null mode=666' 'fifo pipe' 'dir sticky mode=1777' 'file back text=lower' >1.tar
	mktar 'file d/.wh.gone' 'file d/.wh.tree' 'file d/.wh.never' \
		'dir opaque' 'file opaque/early' 'dir opaque/both' 'file opaque/both/upper' \
		'file opaque/.wh..wh..opq' 'file opaque/late' \
		'dir retold uid=2 mtime=1500000000 user.new=02' 'file to-file text=now' 'dir to-dir' \
		'file third text=replaced' 'link fourth to=first' 'file lost-cap' 'file .wh.back' \
		'file lib/by-absolute' 'file usr/up/by-relative' >2.tar
	mktar 'file back text=upper' 'file .wh.back' >3.tar
	image oci:a 1.tar 2.tar 3.tar
	before=$(steps)
	import layers oci:oci
	# Each layer has a disk of its own, so the disk was not made from the final tree in one go.
	same $(($(steps) - before)) 3
	mount_template layers

	same "$(cd layers && echo d/* opaque/* opaque/both/* usr/lib/*)" \
		'd/stays opaque/both opaque/early opaque/late opaque/both/upper usr/lib/by-absolute usr/lib/by-relative'
	same "$(stat -c '%h %u:%g' layers/fourth) $(getcap layers/{ping,lost-cap})" '3 70000:4000000 layers/ping cap_net_raw=ep'
	umoci raw unpack --image oci:a expected
	# umoci does not restore the modification time of a directory that it has emptied.
	touch -d @1000000000 expected/opaque/both
	diff <(describe expected) <(describe layers)
}

@test "an upper layer may have any kind of file and any name, and what it deletes is erased from the disk" {
	local before name
	mktar 'file secret text=must-not-be-recoverable' 'dir d' 'symlink d/link to=old' >1.tar
	mkdir -p upper/d && touch upper/.wh.secret && mkfifo upper/d/pipe && mknod upper/d/block b 259 300
	for name in 'a "b" c' '""' '<2>' '-f' '#x' 'back\slash' $'\xff\t'; do echo "$name" >"upper/$name"; done
	ln -s "$(printf 'long%.0s' {1..30})" upper/d/link && cp /bin/true upper/ping && setcap cap_net_raw=ep upper/ping
	for name in {100..199}; do ln upper/ping "upper/d/a-name-that-fills-the-directory-$name"; done
	truncate -s 3M upper/sparse && echo end >>upper/sparse && yes | head -c 80M >upper/large
	tar -c --xattrs --xattrs-include='*' --mtime=@1500000000 --format=posix -f 2.tar -C upper .
	rm -r upper && mkdir upper && touch upper/$'line\nbreak' && tar -cf 3.tar -C upper .
	image oci:a 1.tar 2.tar
	before=$(steps)
	import names oci:oci
	same $(($(steps) - before)) 2
	mount_template names
	umoci raw unpack --image oci:a expected
	diff <(describe expected) <(describe names)
	same "$(stat -c %Hr:%Lr names/d/block)" 259:300
	run -1 grep -qF must-not-be-recoverable "$SPACE_ROOT/templates/names/latest/disk"

	image oci:b 1.tar 3.tar
	import whole oci:oci:b
	mount_template whole
	[[ -e whole/$'line\nbreak' && -e whole/secret ]]
}

@test "a file keeps its data beyond 2 GiB and 4 GiB, and neither holes nor hard links take disk space" {
	local at
	mkdir tree
	for at in 0 $((2 ** 31 - 3)) $((2 ** 32 - 3)) $((5 * 2 ** 30)); do
		echo "at $at" | dd of=tree/large bs=1 seek="$at" conv=notrunc status=none
	done
	truncate -s 6G tree/large
	setcap cap_net_raw=ep tree/large
	head -c 4M /dev/urandom >tree/0
	for at in {1..99}; do ln tree/0 "tree/$at"; done
	tar -cS --xattrs --xattrs-include='*' -f root.tar -C tree .
	import sparse root.tar
	mount_template sparse
	for at in 0 $((2 ** 31 - 3)) $((2 ** 32 - 3)) $((5 * 2 ** 30)); do
		same "$(tail -c "+$((at + 1))" sparse/large | head -n 1)" "at $at"
	done
	same "$(stat -c %s sparse/large) $(getcap sparse/large)" "$((6 * 2 ** 30)) sparse/large cap_net_raw=ep"
	(($(stat -c %s "$SPACE_ROOT/templates/sparse/latest/disk") < 2 ** 28))
}

@test "a musl-only image with no shell and no user accounts runs commands with its ENV, USER and WORKDIR" {
	local id
	mkdir -p tree/usr/{bin,lib}
	ln -s /usr/bin /usr/lib tree
	cp "$BUILD/test/musl/ld-musl-x86_64.so.1" tree/usr/lib
	cp "$BUILD/test/musl/report" tree/usr/bin
	cp tree/usr/bin/{report,capable}
	setcap cap_net_raw=ep tree/usr/bin/capable
	tar -c --xattrs --xattrs-include='*' -f layer.tar -C tree .
	image oci:a layer.tar
	umoci config --image oci:a --config.env GREETING=hello --config.env PATH=/bin --config.user 1234:56 \
		--config.workingdir /lib/made --config.entrypoint /missing
	import musl oci:oci
	same "$(gojq -c .entrypoint "$SPACE_ROOT/templates/musl/latest/release.json")" '["/missing"]'
	id=$(space-create --memory 192M musl)
	same "$(space-exec -n "$id" report)" '1234:56 /usr/lib/made hello 0'
	same "$(space-exec -n "$id" capable)" '1234:56 /usr/lib/made hello 1'
	run -127 space-exec -n "$id" sh
	echo kept | space-fs "$id" write /tmp/file
	same "$(space-fs "$id" read /tmp/file)" kept
}

@test "a source for another architecture is refused, and the amd64 image is picked from a multi-architecture index" {
	two_architectures
	import picked oci:oci:both
	same "$(contents picked which)" amd64
	rejects 2 'for the platform linux/arm64' oci:oci:arm64
	rejects 2 'for the platform linux/arm64' oci:oci:foreign
	copy_image oci:oci:arm64 docker-archive:arm.tar
	rejects 2 'for the platform linux/arm64' docker-archive:arm.tar

	mkdir tree && cp /bin/true tree/emulator && cp /bin/true tree/sh
	printf '\xb7' | dd of=tree/sh bs=1 seek=18 conv=notrunc status=none
	cp tree/{sh,ls}
	rejects 2 'not for the amd64 architecture' tree
	tar -cf root.tar -C tree .
	rejects 2 'not for the amd64 architecture' root.tar
}

@test "concurrent imports of a source get the same digest, a repeat builds nothing, and a changed source is noticed" {
	local first before
	mkdir tree && echo one >tree/file
	tar -cf root.tar -C tree .
	printf '%s\n' tree root.tar{,} tree{,} root.tar | xargs -P 6 -n 1 space-template import shared >digests
	same "$(sort digests | uniq -c | awk '{ print $1 }' | xargs)" '3 3'
	grep -qx "$(space-template ls -o name,digest | awk '$1 == "shared" { print $2 }')" digests

	before=$(kept)
	first=$(with_mount "$(command -v mke2fs)" '--bind /dev/null' space-template import shared tree)
	grep -qx "$first" digests
	same "$(kept)" "$before"

	touch -r tree/file time && echo two >tree/file && touch -r time tree/file
	import shared tree
	same "$(contents shared file)" two
	touch -r root.tar time && tar -cf root.tar -C tree . && touch -r time root.tar
	import shared root.tar
	same "$(contents shared file)" two
}

@test "an import fails if its source is modified meanwhile, but not if another file is renamed over the source" {
	skip_as_client 'the source has been sent before the import waits'
	local held
	# Takes every named lock of the store, until the descriptor of its standard input is closed.
	lock_store() {
		python3 -c 'from fcntl import *; import struct
fcntl(0, F_OFD_SETLK, struct.pack("hhqqq", F_WRLCK, 0, 0, 0, 0))'
	}
	# while_waiting SOURCE COMMAND...: imports SOURCE, and runs the command while the import has opened the
	# source and is waiting for a lock. Returns the status of the import.
	while_waiting() {
		exec {held}<>"$SPACE_ROOT/format"
		eventually lock_store <&"$held" 2>/dev/null
		space-template import raced "$1" 3>&- {held}<&- &
		eventually grep -qE '^72 \S+ 0x26 ' "/proc/$!/syscall" # fcntl(2) with F_OFD_SETLKW
		"${@:2}"
		exec {held}<&-
		wait $!
	}
	remove_all # A running sandbox holds a named lock.
	mkdir tree && touch tree/raced
	mktar 'file raced text=old' >root.tar
	mktar 'file raced text=new' >new.tar
	refuses 4 'changed while it was being read' while_waiting tree chmod 600 tree/raced
	refuses 4 'changed while it was being read' while_waiting root.tar touch -d @1 root.tar
	while_waiting root.tar mv new.tar root.tar
	same "$(contents raced raced)" old
}

@test "an archive that is truncated or does not match its digest is refused" {
	local size squeeze layer
	mktar 'file a text=first' 'file b text=second' >whole.tar
	for size in 0 100 515 1024 2048; do
		head -c "$size" whole.tar >cut.tar
		rejects 2 'truncated or damaged' cut.tar
	done
	for squeeze in gzip xz zstd; do
		"$squeeze" <whole.tar | head -c -3 >cut.tar
		rejects 2 'truncated or damaged' cut.tar
	done
	gzip <whole.tar >bad.tar && corrupt_bytes bad.tar $(($(wc -c <bad.tar) - 8))
	rejects 2 'damaged' bad.tar

	image oci:a whole.tar
	import whole oci:oci
	layer=$(jq -r '.layers[0].digest' "$(manifest oci)")
	cp -r oci bad && corrupt_bytes "$(blob bad "$layer")" 4
	rejects 2 'layer does not match its digest' oci:bad
	truncate -s -1 "$(blob bad "$layer")"
	rejects 2 'layer is truncated' oci:bad
	echo >>"$(manifest bad)"
	rejects 2 'do not match the digest' oci:bad

	copy_image oci:oci:a docker-archive:docker.tar
	sed s/second/forged/ docker.tar >bad.tar
	rejects 2 'layer 1: the contents do not match' docker-archive:bad.tar
	sed s/created/CREATED/ docker.tar >bad.tar
	rejects 2 'json: the contents do not match' docker-archive:bad.tar

	# A layer may end right after its last file's data, as layers from `umoci insert` do, but no earlier.
	head -c 1542 whole.tar >short.tar && image oci:short short.tar
	import whole oci:oci:short
	same "$(contents whole b)" second
	truncate -s -1 short.tar && image oci:short short.tar
	rejects 2 'truncated or damaged' oci:oci:short
}

@test "an archive with paths or links that lead outside its root is refused, and changes nothing outside" {
	local up=../../../../../../../.. entries before
	mkdir outside && echo mine >outside/file
	before=$(describe outside)
	while IFS=, read -ra entries; do
		mktar "${entries[@]}" >bad.tar
		rejects 2 "outside the image's root|which is not in the image|cannot resolve the hard link's target" bad.tar
	done <<-END
		file $up$PWD/outside/new
		dir a,file a/../../new
		symlink way to=$PWD/outside,file way/file text=theirs
		symlink way to=$up$PWD/outside,file way/new
		symlink way to=..,file way/new
		link stolen to=$PWD/outside/file
		link stolen to=$up$PWD/outside/file
		symlink way to=$PWD/outside,link stolen to=way/file
	END
	mktar "symlink way to=$PWD/outside" >1.tar
	mktar 'file way/.wh.file' >2.tar
	mktar 'dir a' 'file a/.wh...' >3.tar
	image oci:link 1.tar 2.tar
	image oci:dots 3.tar
	rejects 2 'layer 2: .*which is not in the image' oci:oci:link
	rejects 2 'layer 1: .*invalid whiteout' oci:oci:dots
	mktar "symlink manifest.json to=$PWD/outside/file" >bad.tar
	rejects 2 'leads outside' docker-archive:bad.tar
	mktar 'fifo index.json' >bad.tar
	rejects 2 'not a regular file' oci-archive:bad.tar
	mktar 'symlink loop to=loop' 'file loop/x' >bad.tar
	rejects 2 'more than 40 symbolic links' bad.tar
	mktar "file $(printf 'd/%.0s' {1..257})x" >bad.tar
	rejects 2 'more than 256 directories' bad.tar

	# A later entry replaces a symbolic link instead of writing through it, and an absolute path is taken
	# as relative to the root of the archive.
	import inside <(mktar "symlink a to=$PWD/outside/file" 'file a text=new' "file $PWD/outside/file text=also")
	same "$(contents inside a) $(contents inside "$PWD/outside/file")" 'new also'
	same "$(describe outside)" "$before"
}

@test "an archive that is too large for the store is refused when free disk space falls to min_free" {
	local free
	endless_archive x >bomb
	# Otherwise the import would remove what is unused, to make room.
	space-template prune && space-gc
	sync -f "$SPACE_ROOT"
	free=$(df -m --output=avail "$SPACE_ROOT" | tail -n 1)
	mkdir etc && echo "min_free = $((free - 80))M" >etc/space.conf
	# The store image is made read-only, so that the store cannot grow.
	local fixed=(env "SPACE_ETC=$PWD/etc")
	[[ ! -e $SPACE_ROOT.img ]] || fixed=(with_mount "$SPACE_ROOT.img" "-o ro,bind $SPACE_ROOT.img" "${fixed[@]}")
	rejects 75 'the store is full' bomb "${fixed[@]}"
	rejects 75 'the store is full' - "${fixed[@]}" </dev/zero
}

@test "the unpacking process is confined and dies with the import, leaving only a staging directory for space-gc" {
	skip_as_client 'the unpacking process is a child of the server'
	local before child
	endless_archive '\0' >slow
	before=$(kept)
	space-template import killed slow 3>&- &
	IMPORTER=$!
	eventually compgen -G "$SPACE_ROOT/tmp/*/root/endless"
	child=$(pgrep -P "$IMPORTER")
	same "$(stat -c %a "$SPACE_ROOT"/tmp/* | sort -u)" 700
	same "$(cd "/proc/$child/root" && echo * tree/*)" 'archive tree tree/device tree/endless tree/tool'
	run ! cat "/proc/$child/root/tree/device"
	same "$(grep -vc nosuid,nodev,noexec "/proc/$child/mounts")" 0
	same "$(capsh --decode="$(awk '/^CapBnd/ { print $2 }' "/proc/$child/status")" | cut -d = -f 2)" \
		cap_chown,cap_dac_override,cap_fowner,cap_fsetid,cap_mknod,cap_setfcap
	[[ ! /proc/$child/ns/net -ef /proc/self/ns/net ]]

	kill -KILL "$IMPORTER"
	eventually is_gone "$child"
	same "$(kept | grep -v "^$SPACE_ROOT/tmp/")" "$before"
	space-gc
	same "$(ls "$SPACE_ROOT/tmp")" ''
}

@test "an image is pulled from a registry with TLS and a password, and its layers are downloaded only once" {
	skip_as_client 'each import downloads the image'
	local from=docker://$REGISTRY/team/app digest layer
	export HOME=$PWD REGISTRY_AUTH_FILE=$PWD/auth.json NO_PROXY='*'
	start_registry
	two_architectures
	copy_image --all oci:oci:both "$from:both"
	copy_image oci:oci:arm64 "$from:arm"
	mktar 'file which text=pulled' >layer.tar
	image app:a layer.tar
	umoci config --image app:a --config.env FROM=registry
	copy_image --format v2s2 --digestfile pushed oci:app:a "$from"
	layer=$(jq -r '.layers[0].digest' "$(manifest app)")

	# The import must not need to write anywhere but in the store.
	digest=$(unshare --mount sh -ec 'for dir in /tmp /var/tmp; do
			mount --rbind $dir $dir
			mount -o remount,bind,ro $dir
		done; exec space-template import pulled "$0"' "$from")
	same "$(contents pulled which) $(config pulled .env)" 'pulled {"FROM":"registry"}'
	same "$(import again "$from:latest") $(import again "$from:any@$(<pushed)")" "$digest $digest"
	same "$(grep -c "\"GET /v2/team/app/blobs/$layer" requests)" 1

	copy_image --all oci:oci:both "$from"
	import pulled "$from"
	same "$(contents pulled which)" amd64

	rejects 2 'for the platform linux/arm64' "$from:arm"
	rejects 3 'manifest unknown' "$from:missing"
	rejects 5 unauthorized "$from" env REGISTRY_AUTH_FILE=/missing
	rejects 1 'unknown authority' "$from" env HOME=/missing
	rejects 1 'skopeo is not installed' "$from" with_mount "$(command -v skopeo)" '--bind /dev/null'
	with_mount "$(command -v skopeo)" '--bind /dev/null' space-template import local oci:app

	mktar 'file which text=forged' >layer.tar
	image forged:a layer.tar
	copy_image oci:forged:a "$from"
	layer=$(jq -r '.layers[0].digest' "$(manifest forged)")
	corrupt_bytes registry/docker/registry/v2/blobs/sha256/*/"${layer#sha256:}"/data 4
	rejects 2 'did not match' "$from"
}

@test "a registry's transient errors are retried, and manifests are parsed with no privileges" {
	local from=docker://127.0.0.1:5000/app
	export HOME=$PWD NO_PROXY='*'
	mkdir -p .config/containers
	printf '%s\n' '[[registry]]' 'location = "127.0.0.1:5000"' 'insecure = true' >.config/containers/registries.conf
	mktar 'file which text=retried' >layer.tar
	image oci:a layer.tar
	# Skopeo itself tries a request 5 times after a 429, and never after another status.
	/usr/bin/python3 -IS "$BATS_TEST_DIRNAME/tools/flaky-registry.py" oci 5000 manifests=429{,,,,} blobs=503 manifests=404 2>requests 3>&- &
	SERVER=$!
	eventually curl -so /dev/null http://127.0.0.1:5000/v2/
	rejects 1 404 "$from"
	same "$(awk '/"GET .v2/ && $9 != 200 { print $9 }' requests | xargs)" '429 429 429 429 429 503 404'
	import retried "$from"
	same "$(contents retried which)" retried

	skip_as_client 'the manifests are parsed by the server, which strace does not follow'
	# One process each parses the index, the manifest and the configuration.
	strace -fqo calls -e trace=setuid,seccomp space-template import retried oci:oci
	same "$(grep -c "setuid($((0x72000001))) *= 0" calls)" 3
}

# bats test_tags=slow
@test "the example in space-tour(7) pulls an image, builds a template on it, and runs a job" {
	export HOME=$PWD REGISTRY_AUTH_FILE=$PWD/auth.json NO_PROXY='*'
	start_registry
	image base:a "$BUSYBOX"
	copy_image oci:base:a "docker://$REGISTRY/team/base"
	mkdir src && echo 'echo built >/out/result' >src/build.sh
	bash -e -c "$(manual_block space-tour.7 'Your own image' | sed "s/registry.example.com/$REGISTRY/")" </dev/null
	same "$(<out/result)" built
}
