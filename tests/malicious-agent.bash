# Helpers for testing the tools against a malicious guest agent. They set up a store whose guests run the
# agent in tests/fake-agent, and check what the tools must guarantee whatever that agent sends.
#
# A "lie" is a script that the agent plays in place of its real reply. tests/fake-agent/script.h describes the
# script language. The default sandbox is `s`. Load this file after common.
# shellcheck shell=bash
# shellcheck disable=SC2034 # the bats files read these

TOOLS=exec,attach,join,list,kill,service
PROC=proc_01890000-0000-7000-8000-000000000000
PROTOCOL_ERROR='the guest agent sent an invalid message'
# This string has terminal escapes, a newline, a C1 control character, invalid UTF-8, and the characters that
# JSON must escape.
NASTY='\x1b]0;title\x07\x1b[2J\x0d\x0a\xc2\x9b\xff\xc0\x80\xed\xa0\x80"\x5c\x7f'
HUGE=0xffffffffffffffff
FILE='mode=0100644 time=1' DIR='mode=040755 time=1' LINK='mode=0120777 time=1'

# fake_agent_store DIR [SETTING...]: creates a store whose guests run the fake agent. Only space-init looks
# for the agent, at a path relative to its own, so a copy of it is run from a temporary prefix.
fake_agent_store() {
	local prefix=$BATS_FILE_TMPDIR/prefix
	if [[ ! -d $prefix ]]; then
		mkdir -p "$prefix"/{bin,libexec/space}
		cp "$BUILD/bin/space-init" "$prefix/bin"
		ln -s "$BUILD/share" "$prefix"
		ln -s "$BUILD"/libexec/space/* "$prefix/libexec/space"
		ln -sf "$BUILD/test-bin/fake-agent" "$prefix/libexec/space/space-guest"
	fi
	own_store "$@"
	"$prefix/bin/space-init" --json --size "${STORE_SIZE:-2G}" >"$SPACE_ETC/machine"
}

new_guest() { space-create --name "${1:-s}" --memory 192M "${@:2}" >/dev/null; }

# lie REQUESTS SCRIPT [SANDBOX]: from now on, the agent answers these requests by playing the script.
lie() {
	echo "lie: $1 ${2:0:200}" >&2
	space-fs -u root "${3:-s}" write /lie <<<"$1 ${2//$'\n'/ }"
}

# bounded COMMAND...: runs the command with 160 MiB of data memory, and kills it after 30 seconds plus
# $EXTRA_SECONDS.
bounded() (cap_memory -Sd $((160 << 10)) && exec timeout -s KILL "$((${EXTRA_SECONDS:-0} + $(seconds 30)))" "$@")

# printable FILE: asserts that the file is valid UTF-8, with no control characters except tabs and newlines. A
# line of JSON may contain C1 control characters, because JSON need not escape them.
printable() {
	! LC_ALL=C sed 's/\t//g; /^{"/s/\xc2[\x80-\x9f]//g' "$1" | LC_ALL=C.UTF-8 grep -avx -m 1 '[^[:cntrl:]]*' | cut -c -200 | od -c | grep ' ' >&2
}

# is_json FILE: asserts that each line is a JSON object. The encoding is checked separately, because jq
# accepts invalid UTF-8.
is_json() {
	! LC_ALL=C.UTF-8 grep -aqvx '.*' "$1" && jq -enR '[inputs | fromjson | type == "object"] | all' "$1" >/dev/null
}

# exits_with STATUS REGEX COMMAND...: asserts that the command exits with STATUS, and prints one line on
# stderr that matches REGEX. If REGEX is empty, stderr must be empty. The command reads the file $INPUT. Its
# stdout is saved in the file $OUTPUT, by default `out`, and its stderr in the file `err`.
exits_with() {
	local expected=$1 cause=$2 status=0
	shift 2
	bounded "$@" <"${INPUT:-/dev/null}" >"${OUTPUT:-out}" 2>err || status=$?
	same "$status" "$expected" && printable err && if [[ -z $cause ]]; then
		same "$(<err)" ''
	else
		like "$(<err)" "^(\\{\"tool\":\")?space-[^"$'\n'"]*$" && like "$(<err)" "$cause"
	fi && if [[ " $* " == *' --json '* ]]; then is_json err && is_json "${OUTPUT:-out}"; fi && return
	echo "from: $*, which said: $(head -c 600 err)" >&2
	return 1
}

# There is one row for each way in which a tool reads from the agent. A row has the exit status that the tool
# uses for its own failures, and then the command.
READERS=(
	'125 space-exec -n s true'
	"125 space-attach s $PROC"
	"125 space-wait s $PROC"
	'125 space-wait s --port 80'
	'1 space-stream --json s'
	'1 space-ps --json s'
	'1 space-cp s:/file copy'
	'1 space-cp s:/file -'
	'1 space-cp request s:/file'
	'1 space-fs s read /file'
	'1 space-fs s write /file'
	'1 space-fs --json s stat /file'
	'1 space-fs s ls /'
	'1 space-fs s rm /file'
	'1 space-fs s watch /'
	'1 space-fs s watch-start /'
	'1 space-fs s watch-read 1'
	'1 space-fs --json s changes'
)
# These commands read only the first frame of the agent's reply.
ONE_FRAME_READERS=("1 space-kill s $PROC" '125 space-exec -d s true' '1 space-port s 80')

# all_fail REGEX ROW...: asserts that the command of each row fails with its status and a matching message.
all_fail() {
	local cause=$1 row words
	shift
	echo '{"argv": ["true"]}' >request
	for row; do
		read -ra words <<<"$row"
		INPUT=request exits_with "${words[0]}" "$cause" "${words[@]:1}" || return
	done
}

# Lists the files under the current directory, except for `to` and the files that exits_with writes.
list_other_files() { find . -mindepth 1 \( -path ./to -o -path ./out -o -path ./err \) -prune -o -printf '%p %y %m %n %s %T@\n' | sort; }

# copies STATUS REGEX ENTRIES: makes the guest send a directory with these entries, and copies it to `to`.
# Asserts that nothing outside `to` changes, and that `to` has no unsafe files and is at most 5 MiB.
copies() {
	local before
	rm -rf to
	[[ -d outside ]] || { mkdir outside && echo mine >outside/file; }
	before=$(list_other_files)
	lie service "accepted{} entry{ $DIR } $3 leave{} done{}" && exits_with "$1" "$2" space-cp --max-size 4M s:/tree to &&
		same "$(list_other_files)" "$before" &&
		same "$(find to -perm /7000 -o ! -type d \( -links +1 -o ! -type f ! -type l \) -o ! -user root)" '' &&
		(($(du -sm to | cut -f 1) <= 5))
}

# in_background COMMAND...: starts the command in a new directory. wait_for_background waits for all such
# commands, and fails if any of them failed.
JOBS=()
in_background() {
	(cd "$(mktemp -d -p .)" && "$@") 3>&- &
	JOBS+=($!)
}
wait_for_background() {
	local job status=0
	for job in "${JOBS[@]}"; do wait "$job" || status=1; done
	JOBS=()
	return "$status"
}

# new_lying_guest NAME REQUESTS SCRIPT [OPTION...]: creates another sandbox, whose agent plays the script.
new_lying_guest() { new_guest "$1" "${@:4}" && lie "$2" "$3" "$1"; }

# has_calls COUNT [SANDBOX]: succeeds if exactly COUNT connections to the agent are open. A connection that is
# open only towards the host also counts.
has_calls() { [[ $(grep -c ':1B59 0[15] ' "/proc/$(field "${2:-s}" vmm_pid)/net/tcp") == "$1" ]]; }

# Starts the MCP server and has it create one sandbox, whose name is stored in BOX.
mcp_start() {
	mkfifo to from
	EXTRA_SECONDS=300 bounded space-mcp --ephemeral --memory 192M <to >from 3>&- &
	MCP=$!
	exec {TO}>to {FROM}<from
	echo '{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}' >&"$TO"
	read -r -u "$FROM"
	tool create ''
	BOX=$(jq -r .result.structuredContent.sandbox reply)
}
mcp_stop() { exec {TO}>&- {FROM}<&- && wait "$MCP"; }

# tool NAME FIELDS: calls an MCP tool with these JSON fields as arguments. Saves the response in `reply`.
tool() {
	jq -nc --arg name "$1" --arg sandbox "${BOX-}" \
		"{jsonrpc: \"2.0\", id: 1, method: \"tools/call\", params: {name: \$name, arguments: {$2}}}" >&"$TO"
	read -r -t "$((${EXTRA_SECONDS:-40} + $(seconds 30)))" -u "$FROM" && echo "$REPLY" >reply && is_json reply
}
tool_fails() { tool "${@:2}" && like "$(jq -r '.result | select(.isError).content[0].text' reply)" "$1"; }
