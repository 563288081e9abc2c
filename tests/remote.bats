#!/usr/bin/env bats
# Tests of the tools as clients of a server on another machine, which is another network namespace here.
# shellcheck disable=SC2016,SC2154

load common
load users

setup_file() {
	users_start
	far_start
	far space-create --name s >/dev/null
}

teardown_file() {
	remove_all
	far_stop
	users_stop
}

setup() { cd "$USERS_DIR/home/outsider" || return; }
teardown() { [[ -z ${HELPER-} ]] || kill "$HELPER"; }

# start COMMAND...: starts a server, and sets HELPER, and ADDRESS to the first line that the server prints.
start() {
	local ready
	exec {ready}< <("$@" 3>&-)
	HELPER=$!
	read -r -u "$ready" ADDRESS
}

# through_proxy BYTES HOW COMMAND...: runs the command through a proxy that breaks each connection off.
through_proxy() {
	start exec /usr/bin/python3 "$BATS_TEST_DIRNAME/tools/cutting_proxy.py" "$FAR_PORT" "$1" "$2" "$BATS_TEST_TMPDIR/cuts"
	as outsider SPACE_HOST="https://localhost:$ADDRESS" SPACE_TOKEN="$FAR_TOKEN" SPACE_CA_FILE="$USERS_DIR/cert.pem" "${@:3}"
}

@test "the README's pipeline works over TLS from another network namespace" {
	local example
	example=$(readme_block 'more stage in a pipeline:')
	sed -n 's/^[$>] //p' <<<"$example" >script
	same "$(far bash -e -o pipefail script </dev/null)" "$(grep -v '^[$>] ' <<<"$example")"
	same "$(field s scope) $(space-audit --json --scope /far | jq -r 'select(.action != "token.create").actor' | sort -u)" '/far token:far'
}

@test "the server's certificate must be trusted and must name the server" {
	refuses 1 'certificate is not trusted: self-signed' far SPACE_CA_FILE= space-ls
	refuses 1 'certificate is not trusted: IP address mismatch' as outsider SPACE_HOST="https://127.0.0.1:$FAR_PORT" \
		SPACE_TOKEN="$FAR_TOKEN" SPACE_CA_FILE="$USERS_DIR/cert.pem" space-ls
	refuses 2 'contains no PEM certificate' far SPACE_CA_FILE=/etc/passwd space-ls
}

@test "a token goes over plain HTTP only to the loopback address" {
	local port
	start exec space-serve --listen 0.0.0.0:0 --log "$BATS_TEST_TMPDIR/log"
	port=${ADDRESS##*:}
	refuses 2 'never sent over plain HTTP to another machine' far SPACE_HOST="http://198.18.0.1:$port" space-ls
	[[ ! -s $BATS_TEST_TMPDIR/log ]]
	same "$(as outsider SPACE_HOST="http://localhost:$port/" SPACE_TOKEN="$FAR_TOKEN" space-ls -o name)" s
	refuses 1 'TLS handshake failed.*--cert' far SPACE_HOST="https://198.18.0.1:$port" space-ls
	refuses 1 'cannot connect: Connection refused; check SPACE_HOST' far SPACE_HOST=https://198.18.0.1:1 space-ls
	refuses 2 'without a user name' far SPACE_HOST="https://name:word@198.18.0.1:$FAR_PORT" space-ls
}

@test "a token file may be saved by any editor, and a missing or wrong token is explained" {
	printf '\xef\xbb\xbf\r\n %s \r\n' "$FAR_TOKEN" >token
	same "$(far SPACE_TOKEN= SPACE_TOKEN_FILE=token space-ls -o name)" s
	echo "$FAR_TOKEN" | iconv -t UTF-16 >token
	same "$(far SPACE_TOKEN= SPACE_TOKEN_FILE=token space-ls -o name)" s
	echo "SPACE_TOKEN=$FAR_TOKEN" >token
	refuses 2 'SPACE_TOKEN_FILE does not hold a token' far SPACE_TOKEN= SPACE_TOKEN_FILE=token space-ls
	refuses 5 'needs a token; set SPACE_TOKEN' far SPACE_TOKEN= space-ls
	refuses 5 'the token is unknown' far SPACE_TOKEN=spt_0 space-ls
	refuses 2 'does not hold a token' far SPACE_TOKEN=$'spt_0\r\nX-Injected: 1' space-ls
}

@test "on the Unix socket, a token selects its own scope" {
	same "$(as member1 SPACE_TOKEN="$FAR_TOKEN" space-ls -o name)" s
	refuses 5 'the token is unknown' as member1 SPACE_TOKEN=spt_0 space-ls
}

@test "a command whose connection keeps breaking runs once, and loses neither input nor output" {
	head -c 6M /dev/urandom >data
	status=0
	through_proxy 700000 reset sh -c 'space-exec s sh -c "echo ran >>/runs; cat; exit 7" <data >back' || status=$?
	same "$status $(guest s 'cat /runs')" '7 ran'
	cmp data back
	(($(wc -l <"$BATS_TEST_TMPDIR/cuts") >= 8))
}

# bats test_tags=slow
@test "a connection that falls silent is replaced" {
	through_proxy 700000 silence space-exec -n s head -c 1M /dev/zero >back
	same "$(wc -c <back)" $((1 << 20))
}

@test "a command that the server has lost is not reported as a success" {
	local output session
	exec {output}< <(far sh -c 'space-exec -n s sh -c "echo ready; sleep 60" 2>&1; echo "status $?"' 3>&-)
	read -r -u "$output"
	session=$(ps -o ppid= -p "$(pgrep -u root -x space-exec)")
	kill -KILL "$session"
	like "$(cat <&"$output")" 'lost the connection .*the server no longer has the command.*status 125$'
}

@test "removing a token ends its commands" {
	local output token
	token=$(space-token create --scope /far brief)
	exec {output}< <(far SPACE_TOKEN="$token" sh -c 'space-exec -n s sh -c "echo ready; sleep 60" 2>&1; echo "status $?"' 3>&-)
	read -r -u "$output"
	space-token rm brief
	like "$(cat <&"$output")" 'the token has expired or was revoked.*status 125$'
}

@test "space-port listens on the client's machine" {
	space-exec -d s python3 -Ic '
import socket
listener = socket.create_server(("127.0.0.1", 7000))
while True:
    with listener.accept()[0] as peer:
        peer.sendall(peer.makefile("rb").read().upper())' >/dev/null
	far space-wait --port 7000 s
	NAMESPACE=$USERS_DIR/net start exec_as outsider SPACE_HOST="https://198.18.0.1:$FAR_PORT" SPACE_TOKEN="$FAR_TOKEN" \
		SPACE_CA_FILE="$USERS_DIR/cert.pem" space-port --listen 0 s 7000
	for word in one two; do
		same "$(echo "$word" | far busybox nc 127.0.0.1 "${ADDRESS##*:}")" "${word^^}"
	done
}

@test "a build sends its context from the client, without what .dockerignore excludes" {
	far sh -c 'mkdir -p context/kept && cd context && echo one >kept/file && ln -s kept link && echo unreadable >.env &&
		chmod 0 .env && echo .env >.dockerignore && printf "FROM seed\nCOPY . /app\n" >Dockerfile'
	far space-template build -q app context
	same "$(far space-run -n app -- sh -c 'cat /app/link/file; ls -A /app' | xargs)" 'one .dockerignore Dockerfile kept link'
	refuses 3 '.env is excluded by .dockerignore' far space-template build --check -f - app context <<<$'FROM seed\nCOPY .env /'
	far space-template rm app
}
