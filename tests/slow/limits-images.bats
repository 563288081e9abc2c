#!/usr/bin/env bats
# Tests the limits of template imports and of Dockerfiles.
# shellcheck disable=SC2016,SC2119,SC2120

load ../common
load ../images
load limits

setup_file() {
	cap_start
	space-template import small "$BUSYBOX" >/dev/null
}

teardown_file() {
	remove_templates
	cap_stop
}

setup() { cap_watch && mkdir context; }
teardown() { no_oom_kills; }

import() { space-template import t "$@"; }
entries() { mktar "$@" >entries.tar && import entries.tar; }
# long_path BYTES: prints a path of this length, made of components of 199 bytes.
long_path() { yes "$(chars 199)" | tr '\n' / | head -c "$1"; }
# chain COUNT: imports an archive with an entry whose path leads through COUNT symbolic links.
chain() {
	local i links=()
	for ((i = 1; i <= $1; i++)); do links+=("symlink l$i to=l$((i - 1))"); done
	entries 'dir l0' "${links[@]}" "file l$1/file"
}

# blob TYPE <BYTES: adds a blob to the OCI layout, and prints its descriptor.
blob() {
	local digest
	digest=$(tee blob | sha256sum | cut -c -64)
	jq -nc --arg type "application/vnd.oci.image.$1" "{mediaType: \$type, digest: \"sha256:$digest\", size: $(size_of blob)}"
	mv blob "layout/blobs/sha256/$digest"
}

# layout LAYERS SETTINGS [CONFIGURATION_SIZE [MANIFEST_SIZE]]: imports an image that repeats one layer.
layout() {
	local layer config manifest
	at_least() { local text && text=$(cat) && padded $(($1 > ${#text} ? $1 : ${#text})) "$text"; }
	mkdir -p layout/blobs/sha256
	layer=$(mktar 'file a' | blob layer.v1.tar)
	config=$(json "{os: \"linux\", architecture: \"amd64\", config: $2, rootfs: {type: \"layers\", diff_ids: [range($1) | $layer.digest]}}" |
		at_least "${3:-0}" | blob config.v1+json)
	manifest=$(json "{schemaVersion: 2, config: $config, layers: [range($1) | $layer]}" | at_least "${4:-0}" | blob manifest.v1+json)
	json "{schemaVersion: 2, manifests: [$manifest]}" >layout/index.json
	echo '{"imageLayoutVersion": "1.0.0"}' >layout/oci-layout
	import oci:layout
}

# Builds the template t, and passes on only the last line of stderr, because a failed build prints its steps
# before the error.
build() {
	local status=0
	space-template build -q --memory 192M t context "$@" 2>steps || status=$?
	tail -n 1 steps >&2
	return "$status"
}
# instructions LINE...: builds a Dockerfile that has these lines after its FROM.
instructions() { printf '%s\n' 'FROM small' "$@" >context/Dockerfile && build; }
# ignoring <PATTERNS: uses the patterns as .dockerignore. It succeeds if they are accepted, so that the build
# gets as far as failing on a missing source.
ignoring() { cat >context/.dockerignore && fails_later_with 3 'not in the build context' instructions 'COPY absent /'; }
# searching COUNT: builds a COPY whose pattern searches COUNT directories and matches nothing. It succeeds if
# the search is completed.
searching() {
	mkdir -p context/{empty,"$1"}
	/usr/bin/python3 -c 'import os, sys; [os.symlink("../empty", f"context/{sys.argv[1]}/{i}") for i in range(int(sys.argv[1]))]' "$1"
	fails_later_with 3 'not in the build context' instructions "COPY $1/*/x absent /"
}

@test "an import limits an entry's path to 4095 bytes, 256 directories and 40 symbolic links, and its size to 1T" {
	limits <<-'END'
		4095 | + | 2 | 4095              | entries "file $(long_path $n)"
		256  | + | 2 | 256 directories   | entries "file $(each $n d/)file"
		256  | + | 2 | 256 directories   | entries "dir $(each $n d/)"
		256  | + | 2 | 256 directories   | mkdir -p "tree$n/$(each $n d/)" && import tree$n
		40   | + | 2 | 40 symbolic links | chain $n
		1T   | + | 2 | 1T                | truncate -s $n sparse && tar -cSf sparse.tar sparse && import sparse.tar
	END
}

@test "an import limits the extended attributes of a file to 4K" {
	limits <<<'4000 | 4097 | 2 | attributes.*4K | entries "file a user.a=$(chars $((2 * n)) 7)"'
}

@test "an import clamps timestamps after January 2038 to January 2038" {
	entries "file last mtime=$((2 ** 31 - 1))" "file later mtime=$((2 ** 31))"
	like "$(debugfs -R 'stat last' "$SPACE_ROOT/templates/t/latest/disk")" 'mtime: 0x7fffffff:00000000'
	like "$(debugfs -R 'stat later' "$SPACE_ROOT/templates/t/latest/disk")" 'mtime: 0x7fffffff:00000000'
}

@test "an import limits an OCI image to 512 layers, each JSON document to 4M, and the image's settings to 64K" {
	limits <<-'END'
		512 | +       | 2 | 512 layers | layout $n {}
		4M  | +       | 2 | 4M         | layout 1 {} $n
		4M  | +       | 2 | 4M         | layout 1 {} 0 $n
		64K-1 | 64K+1 | 2 | 64K        | layout 1 '{User: "0", WorkingDir: "/", Env: ["K=" + text($n - 4)]}'
		    | 1G      | 2 | 4M         | truncate -s $n layout/index.json && import oci:layout
	END
}

@test "an archive that unpacks to more than the tools' memory limit can be imported" {
	truncate -s 1G zeros
	tar -c zeros | zstd -q | import -
	same "$(debugfs -R 'ls -p' "$SPACE_ROOT/templates/t/latest/disk" 2>/dev/null | grep -c "/zeros/$((1 << 30))/")" 1
}

@test "a quiet build that fails prints the last 1M of its output" {
	printf '%s\n' 'FROM small' "RUN head -c $((150 << 20)) /dev/zero; echo; echo last words; exit 3" >context/Dockerfile
	run -1 sh -c 'space-template build -q t context 2>log'
	same "$(head -n -1 log | wc -c) $(tail -n 2 log | head -n 1)" "$((1 << 20)) last words"
}

@test "a Dockerfile is limited to 1M and 2048 instructions, and its ENV and ARG each to 1024 variables and 256K" {
	limits <<-'END'
		1M   | + | 2 | 1M                               | padded $n $'FROM small\n#' | build -f -
		1M   | + | 2 | 1M                               | padded $n $'FROM small\n#' >context/Dockerfile && build
		     | 1 | 2 | 1M                               | flood 'ENV a=b' | build -f -
		     | 1 | 2 | 1M                               | truncate -s 1G context/Dockerfile && build
		2048 | + | 2 | instructions \(the limit is 2048 | instructions "$(each $((n - 1)) 'LABEL a=%d\n')"
		1024 | + | 2 | variables \(the limit is 1024    | instructions "ENV $(each $n 'K%d= ')"
		1024 | + | 2 | variables \(the limit is 1024    | instructions "ARG $(each $n 'K%d= ')"
		256K | + | 2 | 256 KiB                          | instructions "ENV A=$(chars 99998) B=$(chars 99998) C=$(chars $n-200002)"
		256K | + | 2 | 256 KiB                          | instructions "ARG A=$(chars 99998) B=$(chars 99998) C=$(chars $n-200002)"
		     | 40 | 2 | limit                            | instructions 'ENV A=xxxxxxxx' "$(each $n 'ENV A=$A$A\n')"
	END
}

@test "a build step is cached for a week after its last use" {
	local first
	made_by_step() {
		space-template build -q -f - t context >/dev/null <<<$'FROM seed\nRUN cat /proc/sys/kernel/random/uuid >/token' &&
			space-run t -- cat /token && space-template rm t
	}
	unused_for() { touch -h -d "$1 seconds ago" "$SPACE_ROOT"/cache/* && space-gc; }
	first=$(made_by_step)
	unused_for $((7 * 86400 - 60))
	same "$(made_by_step)" "$first"
	unused_for $((7 * 86400 + 1))
	run -0 made_by_step
	[[ $output != "$first" ]]
}

@test "a build limits the sources of a COPY, the directories that a pattern searches, and the size of .dockerignore" {
	limits <<-'END'
		100000 | +     | 2 | sources \(the limit is 100000 | fails_later_with 3 'not in the build context' instructions "COPY $(each $n 'a%d ')/"
		19000  | 20001 | 2 | too many dir                  | searching $n
		1024   | +     | 2 | 1024 bytes                    | chars $n | ignoring
		4096   | +     | 2 | 4096 patterns                 | each $n 'p%d\n' | ignoring
		1M     | +     | 2 | 1M                            | padded $n '#' | ignoring
		       | 1G    | 2 | 1M                            | truncate -s $n context/.dockerignore && instructions 'COPY absent /'
	END
}
