#!/usr/bin/env bats
# Tests E2B's Filesystem service and its /files route.

load ../common
load e2b

setup_file() {
	e2b_start
	e2b_share
	export BOX=sbx_$SANDBOX_ID
}

teardown_file() { e2b_stop; }
setup() { cd "$BATS_TEST_TMPDIR" || return; }

call() { envd "/filesystem.Filesystem/$1" --json "$2"; }
# status PATH [CURL_OPTION...]: calls envd, prints the HTTP status, and saves the body in the file `reply`.
status() { envd "$@" -o reply -w '%{http_code}'; }
put() { status "/files?path=$1" -H 'Content-Type: application/octet-stream' -X POST -T - "${@:2}"; }
# drafts COUNT: succeeds if the guest has exactly COUNT temporary files for uploads. It counts both named files
# and files that are open but have no name.
drafts() {
	[[ $(space-exec -n -u root "$BOX" sh -c 'ls -A /home/user; readlink /proc/[0-9]*/fd/*' |
		grep -cE '^\.space|^/home/user/#[0-9]+ \(deleted\)$') == "$1" ]]
}

# begin_upload ADDRESS: connects on descriptor 5, sends the first part of an upload to ~/kept, and waits until
# the guest has opened the temporary file.
begin_upload() {
	exec 5<>"/dev/tcp/${1%:*}/${1#*:}"
	printf '%s\r\n' 'POST /files?path=kept HTTP/1.1' 'Host: e2b.test' "E2b-Sandbox-Id: $SANDBOX_ID" \
		'E2b-Sandbox-Port: 49983' "X-Access-Token: $ACCESS_TOKEN" 'Content-Type: application/octet-stream' \
		'Content-Length: 10' '' new >&5
	eventually drafts 1
}

still_old() {
	eventually drafts 0
	same "$(envd '/files?path=kept')" old
}

# another_server [OPTION...]: starts a second server. Sets OTHER to its process ID, and ADDRESS to its address.
another_server() {
	mkfifo ready
	setsid space-serve --listen 0 "$@" </dev/null >ready 2>errors 3>&- 4>&- &
	OTHER=$!
	disown
	read -r ADDRESS <ready
}

teardown() { [[ -z ${OTHER-} ]] || kill -- "-$OTHER" 2>/dev/null || true; }

@test "the JavaScript SDK writes, reads, lists and watches files" { js files.mjs; }
@test "the Python SDK creates, moves and removes files and directories" { py files.py entries; }
@test "a directory watcher keeps its events until they are read, and survives a pause of the sandbox" { py files.py watcher; }
@test "the asynchronous Python SDK gets file events as they happen" { py files.py stream; }

@test "a listing describes symbolic links, FIFOs, special mode bits and owners that have no name" {
	space-exec -n -u root "$BOX" sh -c 'mkdir /odd && cd /odd && mkdir -m 1777 dir && ln -s dir link &&
		ln -s nowhere loose && mkfifo -m 600 pipe && chown 777:888 pipe'
	same "$(call ListDir '{"path": "/odd"}' | jq -r '.entries[] | "\(.type) \(.permissions) \(.mode) \(.owner):\(.group) \(.symlinkTarget)"')" \
		'FILE_TYPE_DIRECTORY dtrwxrwxrwx 511 root:root null
FILE_TYPE_DIRECTORY Lrwxrwxrwx 511 root:root /odd/dir
FILE_TYPE_SYMLINK Lrwxrwxrwx 511 root:root nowhere
FILE_TYPE_UNSPECIFIED prw------- 384 777:888 null'
	same "$(call Stat '{"path": "/odd", "follow": true}' | jq -r .code)" invalid_argument
	same "$(call Remove '{}' | jq -r .code)" invalid_argument
}

@test "a download has the right Content-Length, even for a file in /proc" {
	head -c 3M /dev/urandom >noise
	same "$(status /files -F 'file=@noise;filename=/tmp/noise')" 200
	same "$(envd '/files?path=/tmp/noise' -o reply -w '%header{content-length}')" $((3 << 20))
	cmp noise reply
	same "$(envd '/files?path=/proc/sys/kernel/ostype' -w '%header{content-length}')" $'Linux\n6'
}

@test "an upload replaces a file's metadata, even if the file has two hard links, and invalid metadata is refused" {
	guest "$BOX" 'echo old >~/linked && ln ~/linked ~/twin'
	same "$(put linked -H 'X-Metadata-A: first' -H 'x-metadata-a: second' -H "X-Metadata-$(printf %0246d 0): 1" <<<new)" 200
	same "$(call Stat '{"path": "twin"}' | jq -c '.entry.metadata | [.a, length]')" '["first",2]'
	for field in "$(printf %0247d 0): 1" "a: $(printf %04087d 0)" 'a: é'; do
		same "$(put linked -H "X-Metadata-$field" <<<bad)" 400
	done
	same "$(put linked -H 'X-Metadata-B: 2' <<<newer)" 200
	same "$(jq -c '.[].metadata' reply)" '{"b":"2"}'
}

@test "an upload that is malformed or does not fit leaves the old file intact" {
	same "$(printf old | put kept)" 200
	same "$(seq 50000 | gzip | head -c -4 | put kept -H 'Content-Encoding: gzip')" 400
	same "$(put kept -H 'Content-Encoding: br' <<<new)" 400
	same "$(status '/files?path=kept' -H 'Content-Type: multipart/form-data; boundary=b' \
		--data-binary $'--b\r\nContent-Disposition: form-data; name=file\r\n\r\nwith no end to it')" 400
	same "$(status '/files?path=kept' -F file=one -F file=two)" 400
	same "$(status '/files?path=kept' -F file=one -F mode=0600)" 400
	still_old
	space-exec -n -u root "$BOX" sh -c 'mkdir /small && mount -t tmpfs -o size=64k none /small && echo old >/small/file'
	same "$(head -c 8M /dev/zero | put /small/file)" 507
	same "$(envd '/files?path=/small/file')" old
}

@test "an upload whose client disconnects or stalls, or whose server is killed, leaves the old file intact" {
	same "$(printf old | put kept)" 200
	begin_upload "${E2B_SANDBOX_URL#http://}"
	exec 5>&-
	still_old
	another_server --timeout "$(seconds 2)s"
	begin_upload "$ADDRESS"
	like "$(head -n 1 <&5)" '^HTTP/1.1 408 '
	still_old
	begin_upload "$ADDRESS"
	kill -KILL -- "-$OTHER"
	still_old
}

@test "a signed upload URL writes only to the signed path, and cannot be used to download" {
	local query
	query=path=signed\&signature=v1_$(printf %s "signed:write::$ACCESS_TOKEN" | openssl sha256 -binary | base64 | tr -d = | sed 's/+/%2B/g')
	same "$(curl -sS -F 'file=data;filename=/etc/other' "$E2B_SANDBOX_URL/files?$query" | jq -r '.[].path')" /home/user/signed
	same "$(curl -sS "$E2B_SANDBOX_URL/files?$query" | jq .code)" 401
	# A web page may use a signed URL, but gets no such permission for a call with a token.
	like "$(curl -sSi -X OPTIONS "$E2B_SANDBOX_URL/files?$query")" ' 204 .*Allow-Origin: \*.*Allow-Methods: GET, POST'
	like "$(curl -sSi -F file=data "$E2B_SANDBOX_URL/files?$query")" ' 200 .*Allow-Origin: \*'
	[[ $(envd '/files?path=signed' -i) != *Access-Control* ]]
}

@test "a watcher that overflows returns the events that it kept, reports the overflow once, and keeps working" {
	local id question deep
	deep=/tmp/busy$(printf '/%0250d' {1..15})
	space-fs "$BOX" mkdir -p "$deep"
	id=$(call CreateWatcher '{"path": "/tmp/busy", "recursive": true}' | jq -r .watcherId)
	question="{\"watcherId\": \"$id\"}"
	guest "$BOX" "cd $deep && for i in {1..600}; do : >\$i; done"
	same "$(call GetWatcherEvents "$question" | jq '.events | length | . > 500 and . < 600')" true
	same "$(call GetWatcherEvents "$question" | jq -r .code)" resource_exhausted
	space-fs "$BOX" mkdir /tmp/busy/later
	same "$(space-fs "$BOX" watch-read "$id")" $'create\t/tmp/busy/later'
	refuses 3 'no such watcher' space-fs "$BOX" watch-stop $((id + 64))
	space-fs "$BOX" watch-stop "$id"
}
