#!/usr/bin/env bats
# Tests that a malicious guest agent cannot crash, hang or mislead any tool.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../common
load ../malicious-agent
load ../api/api

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$((300 + $(seconds 120)))

setup_file() { fake_agent_store "$BATS_FILE_TMPDIR"; }
teardown_file() { space-destroy "$SPACE_ROOT"; }
setup() { cd "$BATS_TEST_TMPDIR" && new_guest; }
teardown() {
	[[ -z ${SERVER-} ]] || api_stop
	remove_all
}

# These replies are invalid at every point of the protocol: bytes that are not a frame, frames that are too
# long, and frames of an unexpected type.
GARBAGE=(
	'raw:\x20\xff\xff\xff\xff'
	'raw:\x01\x00\x01\x00\x01 ever( raw:x*65536 )'
	'ever( raw:\xff*65536 )'
	'ever( raw:\x00*65536 )'
	'ever( 200:x*1000 )'
	'raw:HTTP/1.1\x20200\x20OK\x0d\x0a\x0d\x0a'
)
CUT_SHORT=(fin reset 'raw:\x20\x00 fin' 'raw:\x20\x00\x00\x10\x00half fin')
HALF='raw:\x31\x00\x00\x10\x00half'

@test "the fake agent behaves like the real agent until it is given a script" {
	same "$(echo well | space-exec s cat)" well
	lie exec 'accepted{} stdout:ab*2 ended{ status=7 }'
	exits_with 7 '' space-exec s true
	same "$(<out)" abab
}

@test "every tool fails cleanly if the agent's first reply is garbage, an unexpected frame or a closed connection" {
	local script rows=("${READERS[@]}" "${ONE_FRAME_READERS[@]}" '1 space-template commit s new')
	for script in "${GARBAGE[@]}" 'done{}' 'stdout:early accepted{}'; do
		lie "$TOOLS,sync" "$script"
		all_fail "$PROTOCOL_ERROR" "${rows[@]}"
	done
	for script in "${CUT_SHORT[@]}"; do
		lie "$TOOLS,sync" "$script"
		all_fail 'does not answer' "${rows[@]}"
	done
	same "$(space-template ls -q | grep -c new)" 0
}

@test "every tool fails cleanly if the agent accepts a request and then sends garbage or an unexpected frame, or disconnects" {
	local script row
	for script in "${GARBAGE[@]}" 'ever( accepted{} )' 'ever( receipt{} )' 'ever( leave{} )'; do
		lie "$TOOLS" "accepted{} $script"
		all_fail "$PROTOCOL_ERROR|invalid (entry|data) in the file transfer" "${READERS[@]}"
	done
	for script in fin 'raw:\x31\x00 fin' "$HALF fin"; do
		lie "$TOOLS" "accepted{} $script"
		for row in "${READERS[@]}"; do
			all_fail 'connection' "${row/#1 space-stream/4 space-stream}"
		done
	done
	[[ ! -e copy ]]
}

@test "an agent's refusal cannot fake an exit status or error cause of the host, or print unescaped bytes" {
	local fields
	for fields in 'status=0' 'status=75 cause=11' 'status=124 cause=110' "status=$HUGE cause=$HUGE" \
		'status=0x100000003 cause=107' 'status:x cause=125' 'cause=32'; do
		lie "$TOOLS" "refused{ $fields message:$NASTY*2000 }"
		all_fail title "${READERS[@]}" "${ONE_FRAME_READERS[@]}"
		exits_with 1 title space-ps --json s
		same "$(jq -c '[.code, .cause]' err)" '["failed",null]'
	done
	for fields in '' 'message:' 'message:\x00hidden' 'raw:\x12\xff\xff\xff\xff'; do
		lie "$TOOLS" "refused{ $fields }"
		all_fail 'the guest agent refused' '125 space-exec -n --status-file status s true' '1 space-fs s ls /'
		is_json status
	done
}

@test "the tools survive command frames that have absurd numbers or exceed the flow-control credit" {
	local script
	for script in 'ended{ status=256 }' 'ended{ signal=65 }' "ended{ ending=$HUGE }" "credit{ count=$HUGE }" 'credit{ count=1 }'; do
		lie "$TOOLS" "accepted{} $script"
		all_fail "$PROTOCOL_ERROR" '125 space-exec -n s true' "125 space-attach s $PROC" "125 space-wait s $PROC"
	done
	lie exec "accepted{ flags=$HUGE } ended{ status=255 wall_time=$HUGE cpu_time=$HUGE peak_memory=$HUGE } 200{}"
	exits_with 255 '' space-exec -n --status-file status s true
	is_json status

	# Nothing reads the output until the agent has sent far more than its flow-control credit allows.
	lie exec 'accepted{} ever( stdout:x*65536 )'
	mkfifo pipe
	{ eventually has_stalled && cat; } <pipe >output 3>&- &
	OUTPUT=pipe exits_with 125 "$PROTOCOL_ERROR" space-exec -n s true
	wait $!
	(($(stat -c %s output) < 1 << 20))
}

# Succeeds if the agent's output is piling up unread in the host's socket, so that the agent can write no
# more.
has_stalled() { awk '$3 ~ /:1B59$/ && $5 !~ /:00000000$/ { found = 1 } END { exit !found }' "/proc/$(field s vmm_pid)/net/tcp"; }

@test "space-stream survives frames that have absurd numbers, are out of order or exceed the flow-control credit" {
	local script
	for script in "joined{ count=$HUGE }" "joined{ pid=$HUGE }" 'joined{} joined{}' 'joined{} stdout:' \
		'joined{} stdout:x*32769' 'joined{} ever( gap{} )' "joined{} gap{ count=$HUGE }" 'joined{} gap{ tag:x*60000 }' \
		'joined{} stdout:a stdout:b gap{ count=1 } stdout:c ended{}' 'joined{} receipt{}' 'joined{} ended{ ending=9 }'; do
		lie join "accepted{} $script"
		all_fail "$PROTOCOL_ERROR" '1 space-stream --json s'
	done
	lie join "accepted{} joined{ id:$NASTY }"
	echo '{"pid": 1}' >request
	INPUT=request exits_with 1 "$PROTOCOL_ERROR" space-stream --json s
	lie join "accepted{} joined{} hear receipt{ status=$HUGE }"
	printf '%s\n' '{"argv": ["true"]}' '{"type": "signal", "signal": 2}' >request
	INPUT=request exits_with 1 "$PROTOCOL_ERROR" space-stream --json s
	lie join "accepted{ flags=$HUGE } joined{ id:$NASTY } stdout:$NASTY\\x00 ended{ wall_time=$HUGE peak_memory=$HUGE }"
	INPUT=request exits_with 0 '' space-stream --json s
	printable out
}

@test "space-ps rejects an endless list of commands, and escapes control characters in the list" {
	lie list 'accepted{} ever( command{} )'
	exits_with 1 'too long' space-ps s
	lie list 'accepted{} ever( command{ arg:x*65000 } )'
	EXTRA_SECONDS=60 exits_with 1 'too long' space-ps s
	lie list "accepted{} command{} command{ raw:$NASTY } command{ id:$NASTY user:$NASTY directory:$NASTY tag:$NASTY
		arg:$NASTY arg:a\\x00b env:$NASTY=$NASTY env:= env:bare 2000( env:%=x ) pid=$HUGE time=$HUGE end_time=$HUGE
		status=$HUGE } done{}"
	exits_with 0 '' space-ps -o id,state,status,pid,user,started_at,ended_at,workdir,command,argv,tag,env s
	printable out
	same "$(awk -F '\t' '{ print NF, $1 }' out | xargs)" '12 - 12 - 12 -'
	exits_with 0 '' space-ps --json s
}

@test "space-fs escapes control characters in entries and events, and rejects too many or too few of them" {
	local verb entry="name:$NASTY target:$NASTY path:$NASTY owner:$NASTY xattr:$NASTY=$NASTY xattr:user.a=$NASTY
		mode=$HUGE time=$HUGE size=$HUGE uid=$HUGE count=$HUGE"
	lie service "accepted{} entry{ $entry } done{}"
	for verb in stat ls; do
		exits_with 0 '' space-fs s "$verb" -o name,type,mode,target,modified_at /
		printable out
		same "$(awk -F '\t' '{ print NF }' out)" 5
		exits_with 0 '' space-fs --json s "$verb" /
		exits_with 0 '' space-fs --json s "$verb" --describe /
	done
	lie service "accepted{} event{ name:$NASTY flags=$HUGE size=$HUGE entry{ $entry } } event{} event{ name:a entry:x } done{}"
	for verb in 'watch /' 'watch-read 1'; do
		# shellcheck disable=SC2086 # a list of words
		exits_with 0 '' space-fs s $verb
		printable out
		# shellcheck disable=SC2086 # a list of words
		exits_with 0 '' space-fs --json --describe s $verb
	done
	lie service "accepted{} tracker{ id=$HUGE count=$HUGE time=$HUGE } event{ name:$NASTY size=3 time=$HUGE flags=$HUGE } done{}"
	exits_with 0 '' space-fs s changes
	printable out
	exits_with 0 '' space-fs --json s changes

	lie service 'accepted{} done{}'
	all_fail "$PROTOCOL_ERROR" '1 space-fs s stat /' '1 space-fs s watch-start /' '1 space-fs s mkdir --describe /a' '1 space-fs s read --describe /a'
	lie service "accepted{} ever( entry{ name:% $FILE } )"
	all_fail "$PROTOCOL_ERROR" '1 space-fs s stat /' '1 space-fs s ls --limit 100 /' '1 space-fs s mkdir /a' '1 space-fs s read /a'
	lie service 'accepted{} ever( event{ name:x*1000 } )'
	all_fail "$PROTOCOL_ERROR" '1 space-fs s watch-start /' '1 space-fs s watch-read 1' '1 space-fs s changes' '1 space-fs s track'
	lie service "accepted{} event{ name:a size=$HUGE } done{}"
	all_fail "$PROTOCOL_ERROR" '1 space-fs s changes'
	lie service "accepted{} entry{ $FILE } ever( data:x*1000 )"
	exits_with 1 "$PROTOCOL_ERROR" space-fs s read --length 2500 /a
	same "$(stat -c %s out)" 2000
}

@test "space-fs ls prints a listing larger than its memory limit to a terminal" {
	lie service 'accepted{} 3000( entry{ name:x*60000 } ) done{}'
	EXTRA_SECONDS=120 bounded script -qec 'space-fs s ls -o type,name /' /dev/null </dev/null | grep -c ^other >count
	same "$(<count)" 3000
}

@test "space-cp rejects a tree with unsafe names, whether it writes to disk or to an archive" {
	local name
	for name in .. . '' ../outside/file "$PWD/outside/file" a/b / 'a\x00b' '..\x00' 'x*256' 'x*60000'; do
		copies 1 'invalid entry in the file transfer' "entry{ name:$name $FILE } data:theirs leave{}"
		same "$(ls -A to)" ''
		exits_with 1 'invalid entry in the file transfer' space-cp s:/tree -
		copies 1 'invalid entry in the file transfer' "entry{ name:$name $DIR } entry{ name:file $FILE } leave{} leave{}"
	done
	copies 1 'invalid data in the file transfer' "leave{} entry{ name:file $FILE } leave{}"
	copies 1 'invalid data in the file transfer' "entry{ name:a $FILE } entry{ name:b $FILE } leave{} leave{}"
	copies 1 'invalid entry in the file transfer' "entry{ name:a $LINK } leave{}"
	copies 1 'more than 256 directories deep' "ever( entry{ name:x*255 $DIR } )"
	exits_with 1 'more than 256 directories deep' space-cp s:/tree -
	copies 1 'File name too long' "entry{ name:a $LINK target:x*60000 } leave{}"
	copies 4 'title.*Not a directory' "entry{ name:$NASTY $FILE } leave{} entry{ name:$NASTY $DIR }"
	copies 0 '' "entry{ name:$NASTY $FILE } leave{}"
	same "$(find to -type f -printf x)" x
}

@test "space-cp follows no symbolic link from the guest, and copies no hard link, device, owner or set-ID bit" {
	copies 4 'Not a directory' "entry{ name:a $LINK target:$PWD/outside } leave{} entry{ name:a $DIR } entry{ name:file $FILE }
		leave{} leave{}"
	exits_with 1 'invalid data in the file transfer' space-cp s:/tree -
	copies 0 '' "entry{ name:a $LINK target:../outside/file } leave{} entry{ name:a $FILE } data:theirs leave{}"
	same "$(stat -c %F to/a)" 'regular file'
	copies 1 'unexpected hard link' "entry{ name:a $FILE link:../outside/file } leave{}"
	copies 0 '4 devices' "entry{ name:a mode=020666 } leave{} entry{ name:b mode=060666 } leave{} entry{ name:c mode=010666 } leave{}
		entry{ name:d mode=$HUGE } leave{} entry{ name:e mode=0107777 uid=7 gid=7 time=$HUGE } leave{}
		entry{ name:f mode=047777 uid=7 time=1 } leave{}"
	exits_with 0 '4 devices' space-cp s:/tree -
	same "$(tar -tvf out | cut -c -10 | xargs)" 'drwxr-xr-x -rwxrwxrwx drwxrwxrwx'

	# The guest can neither choose the name of the top-level entry nor make that entry a symbolic link.
	lie service "accepted{} entry{ name:../outside/file $FILE } data:theirs leave{} done{}"
	exits_with 0 '' space-cp s:/asked to
	same "$(cat to/asked outside/file)" theirsmine
	lie service "accepted{} entry{ $LINK target:outside } leave{} done{}"
	exits_with 4 'symbolic link' space-cp s:/asked new
	[[ ! -L new ]]
}

@test "space-cp stops an endless tree at --max-size, and an incomplete copy leaves the old file in place" {
	copies 1 'exceeds the size limit of 4M' "entry{ name:a $FILE size=1 } ever( data:x*65536 )"
	same "$(ls -A to)" ''
	exits_with 1 'changed size' space-cp s:/tree -
	copies 1 'exceeds the size limit of 4M' "ever( entry{ name:% $DIR } leave{} )"
	exits_with 1 'exceeds the size limit of 4M' space-cp --max-size 4M s:/tree -
	lie service "accepted{} entry{ $FILE size=$HUGE } data:theirs leave{} done{}"
	exits_with 1 'changed size' space-cp s:/file -
	(($(stat -c %s out) < 1 << 20))
	lie service "accepted{} entry{ $FILE } data:theirs"
	exits_with 124 'timed out' space-cp --timeout 1s s:/file outside/file
	same "$(ls -A outside) $(<outside/file)" 'file mine'
}

@test "--timeout ends a tool whether the agent is silent, trickles data or floods the tool" {
	local name
	head -c 32M /dev/zero >large
	echo '{"argv": ["true"]}' >request
	lie "$TOOLS" deaf
	new_lying_guest half "$TOOLS" "accepted{} $HALF deaf"
	new_lying_guest trickle "$TOOLS" 'raw:\x20\x00\x01\x00\x00 ever( raw:x rest=50 )'
	for name in s half trickle; do
		in_background exits_with 124 'timed out' space-exec -n --timeout 1s "$name" true
		in_background exits_with 124 'timed out' space-wait --timeout 1s "$name" "$PROC"
		in_background exits_with 124 'timed out' space-wait --timeout 1s "$name" --port 80
		in_background exits_with 124 'timed out' space-cp --timeout 1s "$name:/file" copy
		in_background exits_with 124 'timed out' space-fs --timeout 1s "$name" watch /
		in_background exits_with 124 'timed out' space-fs --timeout 1s "$name" changes
	done
	wait_for_background
	lie service 'accepted{} deaf'
	exits_with 124 'timed out' space-cp --timeout 1s large s:/file
	INPUT=large exits_with 124 'timed out' space-fs --timeout 1s s write /file
	lie service "accepted{} entry{ $FILE } ever( raw:\\x31\\x00\\x00\\x00\\x00*10000 )"
	exits_with 124 'timed out' space-cp --timeout 1s s:/file copy
	exits_with 124 'timed out' space-fs --timeout 1s s read /file
	lie exec 'accepted{} ever( 100( gap{} close{} credit{} stdout: ) rest=10 )'
	exits_with 124 'timed out' space-exec -n --timeout 1s s true
}

# Reads stdin more slowly than the guest writes, so that some output is always waiting.
sip() { while (($(head -c 65536 | wc -c))); do sleep 0.1; done; }

@test "space-exec times out even if the agent keeps writing and the output is read slowly" {
	lie exec 'accepted{} stdout:x*65536 stdout:x*65536 ever( stdout:x*65536 hear )'
	mkfifo pipe
	sip <pipe 3>&- &
	EXTRA_SECONDS=30 OUTPUT=pipe exits_with 124 'timed out' space-exec -n --timeout 1s s true
	wait $!
}

@test "a tool that is waiting for the agent exits on a signal, and when the sandbox is removed" {
	local row words pids=() pid
	echo '{"argv": ["true"]}' >request
	lie "$TOOLS" "accepted{} $HALF"
	# The first two tools are skipped, because they forward signals to the command.
	for row in "${READERS[@]:2}" '1 space-port s 80'; do
		read -ra words <<<"$row"
		"${words[@]:1}" <request >/dev/null 3>&- &
		pids+=($!)
	done
	eventually has_calls ${#pids[@]}
	exits_with 0 '' space-stats --json s
	kill -TERM "${pids[@]}"
	for pid in "${pids[@]}"; do wait_for_status 143 "$pid"; done

	eventually has_calls 0
	for row in "${READERS[@]}"; do in_background all_fail 'removed|connection' "${row/#1 /4 }"; done
	eventually has_calls ${#READERS[@]}
	exits_with 0 '' space-rm s
	wait_for_background
}

# Succeeds if the agent's TCP receive window is closed and the host has more input waiting to be sent.
is_blocked() { awk '$3 ~ /:1B59$/ && $6 ~ /^04:/ { found = 1 } END { exit !found }' "/proc/$(field s vmm_pid)/net/tcp"; }

@test "space-exec exits if the agent does not read a forwarded signal" {
	lie exec 'accepted{} deaf'
	bounded sh -c 'echo $$ >pid; exec space-exec s cat' </dev/zero 2>err 3>&- &
	eventually is_blocked
	kill -TERM "$(<pid)"
	wait_for_status 125 $!
	like "$(<err)" 'the signal did not reach the command'
}

@test "space-port forwards arbitrary bytes in constant memory" {
	lie service 'accepted{} 3200( raw:\x21*65536 ) fin'
	same "$(EXTRA_SECONDS=60 bounded space-port s 80 </dev/null | wc -c)" $((200 << 20))
}

@test "with a malicious agent, space-run fails, enforces --max-size and --ttl, and leaves no sandbox" {
	space-rm s
	run_with() { echo "$1" >lie && exits_with "$2" "$3" space-run -n --memory 192M --put lie:/lie "${@:4}" -- true; }
	run_with 'exec accepted{} 200{}' 125 "$PROTOCOL_ERROR"
	run_with "service accepted{} entry{ $FILE } ever( data:x*65536 )" 125 'exceeds the size limit of 1M' --max-size 1M --get /a:copy
	run_with 'service accepted{}' 125 'TTL expired' --ttl "$(seconds 3)s" --get /a:copy
	[[ ! -e copy ]]
	eventually no_sandboxes
}

@test "with a malicious agent, a build fails and creates no template" {
	local row status
	mkdir context
	printf '%s\n' 'FROM seed AS first' 'COPY lie /lie' 'FROM first AS second' 'RUN true' 'FROM seed' \
		'COPY --from=second /b*n /copy/' >context/Dockerfile
	for row in "sync refused{ message:$NASTY }" 'exec accepted{} ever( 200{} )' 'shut_down raw:\xff*9' \
		"service accepted{} entry{ name:.. $DIR }" "service accepted{} ever( entry{ name:% $FILE } )"; do
		echo "$row" | tee context/lie
		status=0
		EXTRA_SECONDS=120 bounded space-template build --memory 192M new context </dev/null >out 2>err || status=$?
		cat err
		like "$status" '^[12]$'
		printable err
		like "$(tail -n 1 err)" '^space-template: '
	done
	same "$(space-template ls -q | grep -c new)" 0
	same "$(space-ls -o name)" s
}

# succeeds_unsynced COMMAND...: asserts that the command succeeds. The only warning allowed is that the
# guest's latest writes were not synced to disk.
succeeds_unsynced() { bounded "$@" </dev/null >out 2>err && printable err && ! grep -v 'latest writes' err; }

@test "a sandbox whose agent sends garbage to the supervisor can still be paused, saved, forked and stopped" {
	local script
	for script in "refused{ status=3 message:$NASTY*2000 }" "${GARBAGE[2]}" "$HALF fin" "accepted{ flags=$HUGE } ${GARBAGE[4]}"; do
		lie sync,clock,idle,shut_down "$script"
		exits_with 0 '' space-set s --stages 1h:suspend
		succeeds_unsynced space-pause s
		exits_with 0 '' space-wake s
		succeeds_unsynced space-checkpoint s
		succeeds_unsynced space-fork s
		exits_with 0 '' space-rm "$(<out)"
		succeeds_unsynced space-suspend s
		exits_with 0 '' space-wake s
		exits_with 0 '' space-logs s
		printable out
	done
	lie shut_down "refused{ message:$NASTY }"
	exits_with 0 'did not shut down' space-stop s
	in_state s stopped
	space-logs s | grep -F 'did not shut down cleanly: \x1b]0;title'
}

@test "a wake or a fork fails if the agent's reply to the handshake is invalid, and a rollback recovers the sandbox" {
	local script
	space-checkpoint s honest
	for script in "refused{ status=3 message:$NASTY*2000 }" 'refused{ message:title\x01*9000 }' "${GARBAGE[2]}" "$HALF fin"; do
		lie greet "$script"
		exits_with 1 "title|$PROTOCOL_ERROR|does not answer" space-fork s
		same "$(space-ls -o name)" s
		exits_with 0 '' space-suspend s
		exits_with 1 "title|$PROTOCOL_ERROR|does not answer" space-wake s
		in_state s suspended
		exits_with 0 '' space-ls -o name,state,reason
		printable out
		exits_with 0 '' space-ls --json
		[[ $script != *fin ]] || EXTRA_SECONDS=180 exits_with 1 'does not answer' space-wake s
		exits_with 0 '' space-rollback s@honest
	done
}

@test "a sandbox's idle action and TTL still apply if its agent claims to be busy, or to have been idle forever" {
	lie idle "accepted{ flags=$HUGE }"
	space-set s --idle 1s:pause
	eventually in_state s paused
	new_lying_guest busy idle 'accepted{ flags=0 }'
	space-set busy --idle 1s:pause --ttl 3s:stop
	eventually in_state busy stopped
	same "$(field busy reason)" "the sandbox's TTL expired"
}

@test "each wait for a silent agent ends at its documented timeout, and the sandbox can then be removed" {
	lie "$TOOLS,sync" ''
	new_lying_guest rest "$TOOLS" "accepted{} $HALF"
	new_lying_guest stopping idle,clock,shut_down '' --stages 1h:suspend
	new_lying_guest saving sync ''
	new_lying_guest greeted greet ''
	space-suspend greeted
	EXTRA_SECONDS=180 in_background exits_with 1 'does not answer' space-wake greeted
	EXTRA_SECONDS=120 in_background exits_with 125 'does not answer' space-exec -n s true
	EXTRA_SECONDS=120 in_background exits_with 1 'does not answer' space-kill s "$PROC"
	EXTRA_SECONDS=120 in_background exits_with 1 'does not answer' space-template commit s new
	EXTRA_SECONDS=60 in_background exits_with 124 'timed out' space-ps rest
	EXTRA_SECONDS=60 in_background exits_with 124 'timed out' space-fs rest stat /
	EXTRA_SECONDS=60 in_background exits_with 124 'timed out' space-fs rest changes
	EXTRA_SECONDS=62 in_background exits_with 0 'did not shut down' space-stop stopping
	EXTRA_SECONDS=30 in_background exits_with 0 'did not sync' space-suspend saving
	wait_for_background
	same "$(space-ls -o state | xargs)" 'running running stopped suspended suspended'
}

# If these commands waited for the agent's normal timeout, `bounded` would kill them first.
@test "a silent agent does not delay space-rm or space-stop --now" {
	lie shut_down ''
	in_background exits_with 0 'did not shut down' space-stop s
	eventually has_calls 1
	TEST_TIMEOUT_FACTOR=1 exits_with 0 '' space-stop --now s
	wait_for_background
	in_state s stopped

	space-rm s
	new_lying_guest s greet ''
	space-suspend s
	in_background exits_with 1 'does not answer' space-wake s
	is_restored_again() { [[ $(space-logs s | grep -c 'restored by') == 2 ]]; }
	eventually is_restored_again
	exits_with 0 '' space-rm s
	wait_for_background
	no_sandboxes
}

@test "a supervisor still pauses its guest on low disk space while the agent trickles a reply" {
	local disk=$PWD/disk
	mkdir "$disk"
	mount -t tmpfs -o size=2200M none "$disk"
	(
		trap 'space-destroy "$SPACE_ROOT"; umount "$disk"' EXIT
		STORE_SIZE=512M fake_agent_store "$disk" 'min_free = 256M'
		new_lying_guest s shut_down 'raw:\x20\x00\x01\x00\x00 ever( raw:x rest=10 )'
		space-stop s 2>/dev/null 3>&- &
		eventually has_calls 1
		btrfs filesystem sync "$SPACE_ROOT" && btrfs subvolume sync "$SPACE_ROOT"
		cp /dev/zero "$disk/ballast" 2>/dev/null || true
		# A shutdown may use the reserve, and all but a sixteenth of min_free.
		: >"$SPACE_ROOT/reserve/shutdown"
		btrfs filesystem sync "$SPACE_ROOT"
		fallocate -l $(($(df -B1 --output=avail "$SPACE_ROOT" | tail -n 1) - (8 << 20))) "$SPACE_ROOT/ballast"
		eventually in_state s paused
		has_calls 1
		kill "$(field s vmm_pid)"
		wait $! || true
	)
}

# answers STATUSES CURL_ARGUMENT...: asserts that the response is JSON, and that its HTTP status matches the
# regular expression STATUSES.
answers() {
	like "$(curl -sS -m "$(seconds 30)" -o reply -w '%{http_code}' "${@:2}")" "^($1)$" && is_json reply && return
	echo "from: ${*: -1}, which said: $(head -c 400 reply)" >&2
	return 1
}

# both_apis STATUSES CALL...: runs `answers` for each CALL, which is the end of a path followed by an optional
# body. A path that starts with a slash goes to the E2B API.
both_apis() {
	local call path body options
	for call in "${@:2}"; do
		read -r path body <<<"$call"
		options=(${body:+--json "$body"} -H "Idempotency-Key: $SRANDOM$SRANDOM")
		if [[ $path == /* ]]; then
			answers "$1" "${options[@]}" -H "E2b-Sandbox-Id: ${BOX#sbx_}" -H 'E2b-Sandbox-Port: 49983' \
				-H "X-Access-Token: $ACCESS_TOKEN" "$API$path"
		else
			answers "$1" "${options[@]}" -H "Authorization: Bearer $TOKEN" "$API/v1/sandboxes/$BOX/$path"
		fi || return
	done
}

@test "with a malicious agent, both HTTP APIs respond with an error or with valid JSON" {
	local script made path='{"path": "/a"}'
	local listing=(processes '/process.Process/List {}')
	local entries=("files:stat $path" "files:list $path" "/filesystem.Filesystem/Stat $path" "/filesystem.Filesystem/ListDir $path")
	local calls=("${listing[@]}" "${entries[@]}" 'files:read {"path": "/a", "length": 10}' 'files:modified {}' '/files?path=a'
		'files:write {"path": "/a", "data_base64": "eA=="}' "/filesystem.Filesystem/CreateWatcher $path")
	api_start
	TOKEN=$(space-token create liar)
	made=$(curl -sSf -H "X-API-Key: e2b_${TOKEN#spt_}" --json '{"templateID": "base", "timeout": 3600}' "$API/sandboxes")
	read -r BOX ACCESS_TOKEN < <(jq -r '"sbx_\(.sandboxID) \(.envdAccessToken)"' <<<"$made")

	for script in "${GARBAGE[2]}" "accepted{} ${GARBAGE[4]}" "accepted{} $HALF fin" "refused{ message:$NASTY*2000 }"; do
		lie "$TOOLS" "$script" "$BOX"
		both_apis '400|409|50[023]' "${calls[@]}"
		open_session "$BOX" commands '{"command": ["true"]}'
		TOKEN=$attach request GET "/sessions/$session/events" '' -H 'Accept: text/event-stream'
		like "$(jq -c . <<<"$reply")" 'error|failed'
	done
	lie service 'accepted{} done{}' "$BOX"
	both_apis '50[023]' "files:stat $path" "/filesystem.Filesystem/Stat $path"
	lie service "accepted{} entry{ name:$NASTY path:$NASTY owner:$NASTY target:$NASTY mode=$HUGE size=$HUGE time=$HUGE } done{}" "$BOX"
	both_apis 200 "${entries[@]}"
	lie list "accepted{} command{} command{ id:$PROC pid=$HUGE arg:$NASTY env:$NASTY=$NASTY tag:$NASTY } done{}" "$BOX"
	both_apis 200 "${listing[@]}"
	lie service "accepted{} ever( entry{ name:% $FILE } )" "$BOX"
	both_apis '50[023]' "files:list $path"

	# A call that the agent never finishes ends when the sandbox is removed.
	lie "$TOOLS" 'accepted{}' "$BOX"
	in_background both_apis '404|409|503' 'files:read {"path": "/a", "length": 1}'
	eventually has_calls 1 "$BOX"
	space-rm "$BOX"
	wait_for_background
	same "$(grep -c -i 'killed\|abort' "$BATS_FILE_TMPDIR/errors")" 0
}

@test "with a malicious agent, the MCP server returns an error and keeps serving" {
	local script
	mcp_start
	for script in "${GARBAGE[2]}" "accepted{} ${GARBAGE[4]}" "accepted{} $HALF fin" "refused{ message:$NASTY*2000 }"; do
		lie "$TOOLS" "$script" "$BOX"
		set -- "$PROTOCOL_ERROR|invalid (entry|data) in the file transfer|connection|title"
		tool_fails "$1" run '$sandbox, command: "true"'
		tool_fails "$1" wait "\$sandbox, command_id: \"$PROC\""
		tool_fails "$1" read_file '$sandbox, path: "/a"'
		tool_fails "$1" write_file '$sandbox, path: "/a", content: "x"'
	done
	lie join 'accepted{} joined{} ever( stdout:x*32768 stdout:\xff*32768 hear rest=20 )' "$BOX"
	tool_fails 'timed out, but the sandbox did not kill it' run '$sandbox, command: "true", timeout_seconds: 1'
	mcp_stop
}
