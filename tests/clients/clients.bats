#!/usr/bin/env bats
# Tests that runtimes with their own TLS implementation trust the gateway without any flag or setup. The guest
# does not know the mock internet's CA, so any successful fetch must have been intercepted.
# shellcheck disable=SC2016,SC2154

load ../common
load ../mock-internet/internet

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 1500)
STREAMS=h2.test:8443

streams_listen() { [[ -n $(in_internet ss -Hltn src 203.0.113.12:8443) ]]; }

setup_file() {
	own_store "$BATS_FILE_TMPDIR"
	sed -i "/^kernel /c kernel = $BUILD/test/kernel.deb
		/^seed /c seed = $BUILD/test/clients.tar" "$SPACE_ETC/space.conf"
	space-init >/dev/null
	internet_start
	nsenter --net="$INTERNET_DIR/net" "$BUILD/test/go/server" 203.0.113.12:8443 "$INTERNET_DIR"/site.{pem,key} 3>&- 4>&- &
	export STREAMS_PID=$!
	eventually streams_listen
	space-create --name s --memory 2G --allow a.test --allow b.test --allow echo.test --allow "$STREAMS" >/dev/null
	tar -c -C "$BATS_TEST_DIRNAME" fetch.js converse.js Fetch.java -C "$BUILD/test/go" client |
		space-exec s tar -x -C /opt
}

teardown_file() {
	remove_all
	kill "$STREAMS_PID"
	internet_stop
	space-destroy "$SPACE_ROOT"
}

setup() { internet_clear_logs; }

# prints LINE... -- COMMAND...: runs the command in the guest, and asserts that it prints exactly these lines.
prints() {
	local expected=() got
	while [[ $1 != -- ]]; do expected+=("$1") && shift; done
	got=$(space-exec -n s "${@:2}" | tr -d '\r')
	same "$got" "$(printf '%s\n' "${expected[@]}")"
}

@test "Node fetches an HTTPS URL through the gateway" {
	prints '200 a.test' -- node /opt/fetch.js https://a.test/node
	internet_saw web ' GET /node 200$'
}

@test "Node accepts a new certificate while the guest's clock is five minutes slow" {
	space-create --name slow --allow b.test >/dev/null
	space-exec -n slow date -s '5 minutes ago'
	same "$(space-exec slow node - https://b.test/slow <"$BATS_TEST_DIRNAME/fetch.js")" '200 b.test'
	(($(space-exec -n slow date +%s) < EPOCHSECONDS - 290))
	space-rm slow
}

@test "Node streams both ways over HTTP/2, and gets the trailers" {
	prints 'h2 200' one two three 'grpc-status: 0' -- node /opt/converse.js "https://$STREAMS/"
}

@test "Node streams both ways over HTTP/2 to a server that has only HTTP/1.1" {
	prints 'h2 200' one two three -- node /opt/converse.js https://echo.test/duplex
}

@test "Go fetches an HTTPS URL through the gateway" {
	prints 'HTTP/2.0 200 a.test' -- /opt/client get https://a.test/go
	internet_saw web ' GET /go 200$'
}

@test "Go streams both ways over HTTP/2, with trailers both ways" {
	prints 'HTTP/2.0 200' one two three 'Grpc-Status: 0' 'X-Seen: HTTP/2.0 te=trailers sent=all' -- \
		/opt/client converse "https://$STREAMS/"
}

@test "Java trusts the gateway through the distribution's key store, and through the variable if its own store lacks the CA" {
	space-exec -n s javac /opt/Fetch.java
	prints a.test 'HTTP_2 200 a.test' -- env -i /usr/bin/java -cp /opt Fetch https://a.test/java
	internet_saw web ' GET /java 200$'
	# keytool verifies the store's checksum.
	space-exec -n s env -i /usr/bin/keytool -list -cacerts -storepass changeit >/dev/null
	guest s 'rm /etc/ssl/certs/java/cacerts'
	prints a.test 'HTTP_2 200 a.test' -- java -cp /opt Fetch https://a.test/java
}

# --ipc-connection-timeout is raised because, under emulation, Chromium's helper processes take longer to
# start than the default of 15 seconds.
@test "Chromium loads a page, and its script from another host" {
	echo '<script src="https://b.test/files/page.js"></script>' >"$INTERNET_DIR/files/page.html"
	echo 'document.write(["made", "by", "script"].join(" "))' >"$INTERNET_DIR/files/page.js"
	run -0 --separate-stderr space-exec -n s chromium --headless --no-sandbox --disable-gpu \
		--no-first-run --disable-background-networking --disable-component-update --disable-sync \
		--disable-extensions --disable-component-extensions-with-background-pages --ipc-connection-timeout=900 \
		--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE *.test' --dump-dom https://a.test/files/page.html
	like "$output" 'made by script'
	internet_saw web ' b.test HTTP/2.0 GET /files/page.js 200$'
}
