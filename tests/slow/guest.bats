#!/usr/bin/env bats
# Tests Docker inside a guest, because Docker needs many kernel features: modules, cgroups, mounts, namespaces
# and netfilter.
# shellcheck disable=SC2016,SC2154

load ../common
load ../mock-internet/internet

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=$(seconds 600)

docker() { space-exec -n d docker "$@"; }

start_docker() {
	space-exec -d d dockerd >/dev/null
	space-exec -n --timeout "$(seconds 300)s" d sh -c 'until docker version >/dev/null 2>&1; do sleep 1; done'
}

# page SANDBOX: prints the page that the container `web` serves on its published port.
page() { printf 'GET /etc/greeting HTTP/1.0\r\n\r\n' | space-port "$1" 8080 | tail -n 1; }
serves() { [[ $(page "$1") == 'hello from the image' ]]; }

setup_file() {
	local image=$BATS_FILE_TMPDIR/image
	space-template import docker "$BUILD/test/services.tar" >/dev/null
	internet_start
	space-create --name d --memory 1G --allow a.test docker >/dev/null
	start_docker
	mkdir -p "$image/etc"
	tar -xf "$BUILD/test/small/seed.tar" -C "$image"
	echo 'hello from the image' >"$image/etc/greeting"
	tar -c -C "$image" . | space-exec d docker import - local >/dev/null
	docker run -d --name web --restart always -p 8080:80 local httpd -f -h / >/dev/null
	eventually serves d
}

teardown_file() {
	remove_all
	internet_stop
	space-template rm docker
}

@test "dockerd runs a local image on overlay2, and a container reaches another over the bridge" {
	same "$(docker info -f '{{.Driver}} {{.CgroupVersion}}')" 'overlay2 2'
	like "$(guest d 'ip -o link show master docker0')" ' veth'
	same "$(docker run --rm local wget -qO- "http://$(docker inspect -f '{{.NetworkSettings.IPAddress}}' web)/etc/greeting")" \
		'hello from the image'
	same "$(docker exec web cat /proc/1/comm)" httpd
}

@test "a container reaches an allowed host through the gateway, and no other" {
	run -1 --separate-stderr docker run --rm local sh -c 'wget -qO- http://a.test/container; wget -qO- http://203.0.113.10/denied'
	same "${lines[0]}" a.test
	internet_saw web ' GET /container 200$'
	internet_never_saw web /denied
	like "$(space-net log d)" 'deny.*203\.0\.113\.10'
}

@test "a container, a command in it and a build step trust the gateway, and the built image holds no trace of that" {
	docker exec web sh -c 'test -s "$SSL_CERT_FILE"'
	guest d 'tar -chP /etc/ssl/certs/ISRG_Root_X1.pem /usr/bin/curl $(ldd /usr/bin/curl | grep -o "/[^ ]*") /bin/sh | docker import - curl' >/dev/null
	same "$(docker run --rm -e CURL_CA_BUNDLE=/etc/ssl/certs/ISRG_Root_X1.pem curl curl -sS https://a.test/)" a.test
	for buildkit in 0 1; do
		printf 'FROM curl\nRUN curl -sS https://a.test/built-%s >/page\n' "$buildkit" |
			space-exec --env "DOCKER_BUILDKIT=$buildkit" d docker build -q -t built - >/dev/null
		internet_saw web " GET /built-$buildkit 200$"
		[[ $(docker inspect built) != *space-gateway* ]]
		same "$(guest d 'cd "$(docker inspect -f {{.GraphDriver.Data.UpperDir}} built)" && find . -type f')" ./page
	done
}

@test "a container that uses up all memory is killed, and the guest still runs commands" {
	run -137 docker run --rm --memory 32m local dd if=/dev/zero of=/dev/null bs=64M count=1
	run -137 docker run --rm local sh -c 'cat /dev/zero | tail -n 1'
	same "$(guest d 'echo alive')" alive
	serves d
}

@test "commands still time out and report their peak memory while dockerd runs" {
	run -124 space-exec -n --timeout 2s --status-file "$BATS_TEST_TMPDIR/status" d sh -c 'setsid sleep 601 & sleep 601'
	jq -e '.reason == "timeout" and .peak_memory_bytes > 0' "$BATS_TEST_TMPDIR/status"
	run -1 space-exec -n d pgrep -fx 'sleep 601'
}

@test "a container keeps running in a fork, and after a suspend" {
	space-fork --name child d >/dev/null
	serves child
	space-rm child
	space-suspend d
	same "$(docker exec web wget -qO- http://a.test/)" a.test
}

@test "after a stop, dockerd starts again with its image and its container" {
	space-stop d
	start_docker
	eventually serves d
}
