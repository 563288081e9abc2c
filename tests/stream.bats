#!/usr/bin/env bats
# Tests of space-stream, which runs a command and exchanges its input and output as lines of JSON.
# shellcheck disable=SC2016,SC2154

load common

setup_file() { space-create --name s --memory 256M -e FROM_CREATE=1 >/dev/null; }
teardown_file() { remove_all; }
setup() { cd "$BATS_TEST_TMPDIR" && renew || return; }

renew() { ID=proc_$(</proc/sys/kernel/random/uuid); }
# request FIELDS [SCRIPT]: prints a request for the command $ID, with these JSON fields. If SCRIPT is given,
# the request runs it with sh.
request() { gojq -nc --arg id "$ID" --arg script "${2-}" "{ id: \$id, $1 } + if \$script == \"\" then {} else { argv: [\"sh\", \"-c\", \$script] } end"; }
stream() { request "$@" | space-stream s; }
data() { gojq -r "select(.type == \"${1:-stdout}\").data_base64" | base64 -d; }
# replies: reads the output of space-stream, and prints each `accepted` or `refused` reply as TYPE:SEQ.
replies() { gojq -r 'select(.type == "accepted" or .type == "refused") | "\(.type):\(.seq)"' | xargs; }
input() { printf '{"type":"input","seq":%d,"data_base64":"%s"}\n' "$1" "$(base64 -w 0)"; }
has() { eventually grep -qs "$2" "$1"; }
process() { space-ps --json s | gojq -c "select(.id == \"$ID\") | $1"; }
is_over() { [[ $(process .state) == '"ended"' ]]; }

# bats test_tags=kvm
@test "space-stream starts a command as requested and keeps stdout and stderr apart, and the command is listed and audited" {
	local script='cat; echo $FROM_CREATE $K $USER $PWD; echo oops >&2; kill -9 $$'
	stream 'env: {K: "v"}, user: "user", workdir: "/tmp", terminal: null' "$script" >out 2>&1
	same "$(data <out) / $(data stderr <out)" '1 v user /tmp / oops'
	same "$(jq -sc 'map(.seq // .type)' out)" '["started",1,2,"ended"]'
	same "$(head -1 out)" "{\"type\":\"started\",\"id\":\"$ID\",\"pid\":$(process .pid),\"terminal\":false}"
	same "$(tail -1 out | jq -c '[.reason, .status, .signal, .wall_seconds > 0]')" '["signal",137,9,true]'
	same "$(process '[.argv, .workdir, .signal, .ended_at >= .started_at]')" "[[\"sh\",\"-c\",\"$script\"],\"/tmp\",9,true]"
	space-audit --json | grep sandbox.exec | grep -q "$ID sh"
	space-kill s "$ID"
	renew
	refuses 3 'no command' space-kill s "$ID"
	stream 'timeout_ms: 50' "sleep 600 # $(printf %09000d 0)" >out
	same "$(tail -1 out | jq -c '[.reason, .status]') $(process '.argv | join(" ") | length')" '["timeout",124] 8192'
}

@test "space-stream reports bad requests and failed starts as ordinary errors, with their errno causes" {
	local line expected cause
	while read -r expected cause line; do
		run "-$expected" --separate-stderr space-stream --json s <<<"$line"
		same "$line: $(jq -r .cause <<<"$stderr") $output" "$line: $cause "
	done <<-END
		2 null
		2 null [1]
		2 null {}
		2 null {"argv": []}
		2 null {"argv": ["true", 1]}
		2 null {"argv": ["true"], "stdin": true}
		2 null {"argv": ["true"], "after": -1}
		2 null {"argv": ["true"], "env": {"A=B": "c"}}
		2 null {"argv": ["true"], "terminal": {"cols": 0, "rows": 1}}
		2 null {"id": "proc_1"}
		2 null {"argv": ["true"], "pid": 2}
		2 null {"pid": 2, "tag": "t"}
		2 null {"tag": ""}
		2 null {"pid": 2, "output": "all"}
		2 null {"pid": 2, "output": "new", "after": 1}
		3 null {"pid": 1}
		3 null {"id": "$ID"}
		127 ENOENT {"argv": ["absent"]}
		126 ENOENT {"argv": ["true"], "workdir": "/absent"}
		126 EACCES {"argv": ["/etc/passwd"]}
		126 null {"argv": ["true"], "user": "nobody-here"}
	END
}

@test "concurrent callers with the same command ID start the command once, and all get the same output" {
	local i callers=()
	for i in 1 2 3 4 5 6; do
		stream '' 'echo $$ >>/starts; seq 30000; echo end >&2' >"out$i" &
		callers+=($!)
	done
	wait "${callers[@]}"
	same "$(space-fs s read /starts)" "$(jq -s '.[0].pid' out1)"
	for i in 2 3 4 5 6; do cmp out1 "out$i"; done
	data <out1 | cmp - <(seq 30000)
}

@test "the JSON field 'after' selects exactly the later output, and a gap line reports output that is no longer buffered" {
	local last gap
	stream '' 'head -c 6M /dev/urandom' >all
	last=$(jq -s '.[-2].seq' all)
	same "$(jq -s 'map(.data_base64 | length) | max' all)" 43692
	stream "after: $((last - 2))" | cmp - <(head -1 all && tail -3 all)
	stream "after: $last" | cmp - <(head -1 all && tail -1 all)
	stream '' >kept
	gap=$(sed -n 2p kept | jq 'select(.type == "gap").seq')
	((gap > 0 && $(data <kept | wc -c) >= 4 << 20))
	sed 2d kept | cmp - <(sed "2,$((gap + 1))d" all)
	stream "after: $((last + 1))" | cmp - kept
	stream "after: $gap" | cmp - <(sed 2d kept)
}

@test "when all buffered output exceeds the shared limit, the command that ended first loses its output" {
	local first=$ID i
	stream '' 'echo early' >/dev/null
	for i in 1 2 3 4; do
		renew
		stream '' 'head -c 4M /dev/zero' >/dev/null
	done
	same "$(stream '' | data | wc -c)" $((4 << 20))
	same "$(ID=$first stream '' | jq -sc 'map(.type), .[1].seq' | xargs)" '[started,gap,ended] 1'
}

@test "when running commands exceed the shared limit on buffered output, each still keeps at least 256 KiB" {
	local ids=() i sizes
	for i in 1 2 3 4 5; do
		renew
		ids+=("$ID")
		stream '' 'head -c 4M /dev/zero; exec sleep 602' 2>/dev/null | head -1 >/dev/null
	done
	eventually guest s '(($(pgrep -cxf "sleep 602") == 5))'
	guest s 'kill $(pidof sleep)'
	sizes=$(for i in "${ids[@]}"; do ID=$i stream '' | data | wc -c; done | sort -n)
	(($(head -1 <<<"$sizes") >= 256 << 10 && $(paste -sd + <<<"$sizes") <= 16 << 20))
	same "$(tail -1 <<<"$sizes")" $((4 << 20))
}

@test "a command's input stays open between callers, the newest caller with 'feed' controls it, and each line gets a reply" {
	local writer first
	mkfifo lines
	space-stream s <lines >first &
	first=$!
	exec {writer}>lines
	{ request 'input: true, feed: true' 'exec sha256sum' && echo one | input 1; } >&"$writer"
	has first accepted
	head -c 1400K /dev/urandom >large
	{
		request 'feed: true'
		input 2 <large
		printf '%s\r\n' '' 'nonsense' '{"type":"dance","seq":3}' '{"type":"input","seq":4,"data_base64":"a"}'
		echo '{"type":"input","seq":11,"data_base64":"","eof":true}'
		head -c 2M /dev/zero | input 5
		printf %s '{"type":"resize","seq":6,"cols":1,"rows":1}'
	} >sent
	space-stream s <sent >second &
	has second 'no terminal'
	has second accepted
	kill -KILL $!
	same "$(replies <second | xargs -n 1 | sort | xargs)" 'accepted:2 refused:11 refused:3 refused:4 refused:6 refused:null refused:null'
	echo lost | input 7 >&"$writer"
	has first '"seq":7,"request":"input".*does not control the command'
	exec {writer}>&-
	{ request 'feed: true' && echo two | input 8 && echo '{"type":"close_stdin","seq":9}' && echo late | input 10; } >sent
	same "$(space-stream s <sent | replies)" 'accepted:8 accepted:9 refused:10'
	wait "$first"
	same "$(data <first)" "$({ echo one && cat large && echo two; } | sha256sum)"
}

@test "a command's terminal has the requested size, and a resize takes effect before the input that follows it" {
	local writer
	mkfifo lines
	space-stream s <lines >out &
	exec {writer}>lines
	request 'input: true, feed: true, terminal: {cols: 100, rows: 30}' 'stty size; read line; stty size >&2' >&"$writer"
	has out stdout
	{ printf '{"type":"resize","cols":%d,"rows":40}\n' 110 120 && echo | input 1; } >&"$writer"
	wait $!
	same "$(data <out | tr -d '\r' | xargs) $(jq -s '.[0].terminal' out) $(replies <out)" '30 100 40 120 true accepted:1'
}

@test "a stalled reader blocks the command and loses no output, and a signal overtakes stalled output and input" {
	local reader writer
	mkfifo lines output
	space-stream s <lines >output &
	exec {writer}>lines {reader}<output
	request 'input: true, feed: true' 'exec seq 100000000' >&"$writer"
	head -c 1M /dev/zero | input 1 >&"$writer"
	eventually guest s 'cd /proc/$(pgrep -x seq) && (($(sed -n s/^wchar://p io) > 256 << 10)) && grep -q pipe_w wchan'
	echo '{"type":"signal","signal":15,"seq":2}' >&"$writer"
	eventually is_over
	cat <&"$reader" >out
	wait $!
	same "$(replies <out) $(tail -1 out | jq .signal)" 'accepted:2 refused:1 15'
	data <out >got
	(($(wc -c <got) > 256 << 10 && $(wc -c <got) < (1 << 20) + CLIENT_BUFFERS))
	cmp got <(seq 500000 | head -c "$(wc -c <got)")
}

@test "a command runs at the speed of its fastest reader, and a reader that falls behind gets a gap line" {
	local reader
	mkfifo output
	stream 'input: true' 'read -r _; head -c 6M /dev/zero; echo end' >output &
	exec {reader}<output
	read -r _ <&"$reader"
	{ request 'share: true' && echo | input 1; } | space-stream s >quick
	same "$(data <quick | wc -c)" $(((6 << 20) + 4))
	cat <&"$reader" >slow
	wait $!
	same "$(jq -r .type slow | uniq | xargs)" 'stdout gap stdout ended'
	same "$(jq -s 'map(.seq // empty) | . == sort' slow) $(tail -2 slow)" "true $(tail -2 quick)"
}

@test "a PID or a tag selects a running command, and 'share' sends input without taking control from another caller" {
	local writer first
	mkfifo lines
	space-stream s <lines >first &
	first=$!
	exec {writer}>lines
	request 'tag: "t", env: {K: "v"}, input: true, feed: true' 'echo old; head -2' >&"$writer"
	has first stdout
	same "$(process '[.tag, .env, .workdir]')" '["t",{"K":"v"},"/root"]'
	echo '{"tag": "t", "output": "new"}' | space-stream s >new &
	has new "$ID"
	{ echo "{\"pid\": $(process .pid), \"output\": \"none\", \"share\": true}" && echo a | input 1; } | space-stream s >none &
	has none accepted
	echo b | input 2 >&"$writer"
	wait "$first" $!
	has new ended
	same "$(data <first | xargs) / $(data <new | xargs) / $(jq -r .type new none | uniq | xargs)" \
		'old a b / a b / started stdout ended started accepted ended'
	refuses 3 'no command with that tag' space-stream s <<<'{"tag": "t"}'
}

@test "space-stream exits when the reader of its pipe or socket goes away, and the command keeps running" {
	stream 'input: true' 'exec cat' 2>err | head -1 >out
	like "$(<err)" 'standard output: Broken pipe'
	python3 - "$(request '')" <<-'END'
		import socket, subprocess, sys
		ours, theirs = socket.socketpair()
		tool = subprocess.Popen(["space-stream", "s"], stdin=theirs, stdout=theirs)
		ours.sendall(sys.argv[1].encode() + b"\n")
		ours.shutdown(socket.SHUT_WR)
		assert b"started" in ours.recv(4096)
		ours.close()
		assert tool.wait() == 1
	END
	same "$(process '[.state, .ended_at]')" '["running",null]'
	space-kill s "$ID"
}

@test "a suspend ends space-stream with a conflict error, and the sequence numbers continue after the wake" {
	local status=0
	request 'input: true' 'echo before; exec cat' >first
	space-stream --json s <first >out 2>err &
	has out stdout
	space-suspend s
	wait $! || status=$?
	same "$status $(jq -r .cause err)" '4 ECANCELED'
	{ request 'after: 1, feed: true' && echo after | input 1 && echo '{"type":"close_stdin"}'; } | space-stream s >out
	same "$(jq -sc 'map(select(.data_base64 or .type == "gap").seq)' out) $(data <out)" '[2] after'
}

@test "space-stream can run 200 commands at once" {
	local i count callers=()
	count=$(scaled 200)
	for ((i = 0; i < count; i++)); do
		space-stream s <<<'{"argv": ["sleep", "601"]}' >"out$i" &
		callers+=($!)
	done
	all_started() { (($(cat out* | grep -c started) == count)); }
	eventually all_started
	guest s 'kill $(pidof sleep)'
	wait "${callers[@]}"
	same "$(cat out* | grep -c '"signal":15')" "$count"
}
