#!/usr/bin/env bats
# Tests the limits of exports and of space-init, in a small store.
# shellcheck disable=SC2016,SC2154

load ../common
load limits

setup_file() {
	export OTHER_ROOT=$SPACE_ROOT OTHER_ETC=$SPACE_ETC
	cap_start
	own_store "$BATS_FILE_TMPDIR"
	space-init --json --size 512M >"$SPACE_ETC/machine"
	space-create --name s --memory 192M --disk 512M >/dev/null
	space-suspend s
	space-export --thin s >"$BATS_FILE_TMPDIR/suspended"
	space-stop --now s
	space-export --thin s >"$BATS_FILE_TMPDIR/stopped"
	space-export --template seed >"$BATS_FILE_TMPDIR/template"
	remove_all
}

teardown_file() {
	space-destroy "$SPACE_ROOT"
	cap_stop
}

setup() { cap_watch; }
teardown() {
	local held=0
	no_oom_kills || held=1
	remove_all && other remove_all && return "$held"
}

other() { SPACE_ROOT=$OTHER_ROOT SPACE_ETC=$OTHER_ETC "$@"; }
# forge STREAM STATEMENT: prints a saved export after editing it with restream.py. The Python statement can
# also use n, and blank(NAME) for a file that contains only zeros.
forge() {
	/usr/bin/python3 "$BATS_TEST_DIRNAME/../tools/restream.py" "n = ${n:-0}
def blank(name): return [IMAGE, dict(images[name], like=None)]
$2" <"$BATS_FILE_TMPDIR/$1"
}
arrives() {
	local id
	id=$(space-import) && space-rm "$id"
}
header() { head -c 20 "$BATS_FILE_TMPDIR/stopped"; }
# windowed LOG: prints an export that is compressed with a window of 2^LOG bytes. zstd reads from a pipe, so
# that it does not shrink the window to the size of the input.
windowed() { header && zstd -dc "$BATS_FILE_TMPDIR/stopped" | zstd --zstd=wlog="$1"; }
checkpoints() { forge stopped 'pieces[1:] = [piece for i in range(n + 1) for piece in ([SNAPSHOT, dict(snapshots[0], checkpoint=f"c{i}" if i < n else None)], blank("disk"))]'; }
origins() {
	forge template 'at = [kind for kind, _ in pieces].index(ORIGIN); key = pieces[at][1]["key"]
pieces[at:] = [piece for i in range(n) for piece in ([ORIGIN, {"key": f"{key}-{i}"}], blank("memory"))]'
}
# Prints the export of a sandbox with $n snapshots that each have a different CA, as if each had been taken in
# a different store.
authorities() {
	forge suspended 'first = snapshots[0]; pieces[1:] = []
for i in range(1, n + 1):
    saved = dict(first["saved"], certificate=first["saved"]["certificate"] + "\n" * i)
    pieces += [[SNAPSHOT, dict(first, checkpoint=f"c{i}" if i < n else None, saved=saved, resolved=False)], blank("disk"), blank("memory"), blank("vmstate")]'
}

@test "space-import rejects a newer format, too large a compression window or frame, and misaligned data" {
	limits <<-'END'
		1  | + | 2 | format version 2 | { header | head -c 19; printf "\\$n"; tail -c +21 "$BATS_FILE_TMPDIR/stopped"; } | arrives
		23 | + | 2 | damaged          | windowed $n | arrives
		4M | + | 2 | damaged          | forge stopped 'pieces[0][1] = json.dumps(about).encode().ljust(n)' | arrives
		4M | + | 2 | damaged          | forge stopped 'pieces[2:] = [blank("disk"), [DATA, run(0, b"x" * (n - 8))]]' | arrives
		4K | 4095 4097 | 2 | damaged          | forge stopped 'pieces[2:] = [blank("disk"), [DATA, run(n, b"x" * 4096)]]' | arrives
		   | 1 | 2 | damaged          | { header; { printf '\1\377\377\377\377'; flood; } | zstd -1; } 2>/dev/null | arrives
	END
}

@test "space-import and space-export both limit a sandbox to 10000 checkpoints" {
	limits <<<'| 10001 | 2 | 10000 checkpoints | checkpoints | space-import'
	n=10000 checkpoints | space-import
	space-checkpoint s more
	refuses 4 '10000 checkpoints' space-export s
	same "$(space-checkpoint --list -q s | wc -l)" 10001
}

@test "space-import accepts a template with at most 256 base snapshots" {
	limits <<<'256 | + | 2 | 256 | origins | space-import --name theirs'
}

@test "space-import and space-export both limit a stream to 64 CAs and sets of kernel modules in total" {
	limits <<-'END'
		   | 65 | 2 | 64 CAs | authorities | space-import
		64 |    |   |        | authorities | space-import --cold
	END
	space-export --thin s >stream
	# A full export also has the kernel's modules, which count as the 65th item.
	refuses 4 '64 different CAs' space-export s
	space-checkpoint --delete s@c1
	space-export s >stream
	other space-import --cold <stream
	same "$(other space-checkpoint --list -q s | wc -l)" 62
}

@test "a disk with more data than the tools' memory limit can be imported and exported" {
	forge stopped 'pieces[2:] = [blank("disk")] + [[DATA, run(i << 20, bytes([i + 1]) * (1 << 20))] for i in range(200)]' | space-import
	space-export s >stream
	other space-import <stream
	cmp "$SPACE_ROOT/names/s/disk" "$OTHER_ROOT/names/s/disk"
	same "$(od -An -tu1 -j $(((200 << 20) - 1)) -N 2 "$OTHER_ROOT/names/s/disk" | xargs)" '200 0'
}

@test "space-init refuses to create a store image smaller than 512M, the size of this test's store" {
	limits <<<'| 524287K | 2 | 512M | space-init --size $v'
}

@test "space-init refuses a kernel larger than 1G" {
	limits <<<'| 1G+1 | 2 | 1G | truncate -s $n vmlinuz && with_settings "kernel = $PWD/vmlinuz" space-init'
}

@test "the download of Firecracker is limited to 128M, with or without a Content-Length" {
	local server
	[[ -e /dev/kvm ]] || skip 'nothing is downloaded without /dev/kvm'
	! PATH=$PATH:/usr/local/bin:/usr/local/sbin command -v firecracker || skip 'an installed Firecracker comes before a download'
	[[ -z ${FIRECRACKER-} ]] || skip 'a Firecracker that is set comes before a download'
	/usr/bin/python3 -u - >port 2>/dev/null 3>&- <<-'END' &
		import http.server
		class Zeros(http.server.BaseHTTPRequestHandler):
		    def do_GET(self):
		        _, how, size = self.path.split("/")
		        self.wfile.write(b"HTTP/1.0 200 OK\r\n%s\r\n" % (b"Content-Length: %d\r\n" % int(size) * (how == "told")))
		        self.wfile.write(bytes(int(size)))
		server = http.server.HTTPServer(("127.0.0.1", 0), Zeros)
		print(server.server_port)
		server.serve_forever()
	END
	server=$!
	eventually test -s port
	# fetch PATH: succeeds if the download is accepted and space-init gets as far as rejecting its SHA-256.
	fetch() { with_settings $'vmm = firecracker\nfirecracker_url = '"http://127.0.0.1:$(<port)/$1" fails_later_with 1 'SHA-256 digest is' space-init; }
	run limits <<-'END'
		128M | 128M+1      | 1 | size exceeded | fetch told/$n
		128M | 128M+1 200M | 1 | limit of 128M | fetch untold/$n
	END
	kill "$server"
	same "$status$output" 0
}
