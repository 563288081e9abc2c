#!/usr/bin/env bats
# Tests that a guest has what programs expect from a Docker container or from a Debian VM, and that its
# programs trust the gateway's CA however they are started.
# shellcheck disable=SC2016,SC2154

load common
load mock-internet/internet

CA=/usr/local/share/ca-certificates/space-gateway.crt

as_user() { space-exec -n --user user s bash -c "$1"; }

setup_file() {
	internet_start
	space-create --name s --allow a.test >/dev/null
}

teardown_file() {
	remove_all
	internet_stop
}

@test "an ordinary user can open FUSE and TUN, listen on port 80 and create namespaces" {
	as_user 'exec 3<>/dev/fuse 4<>/dev/net/tun && unshare --user --map-root-user --mount --net true'
	as_user 'perl -MSocket -e "socket(S, PF_INET, SOCK_STREAM, 0); bind(S, sockaddr_in(80, INADDR_ANY)) or die \$!"'
}

@test "the kernel's limits do not shrink with the guest's memory, and the mounts are those of a VM" {
	same "$(guest s 'cd /proc/sys && cat fs/file-max fs/inotify/max_user_{watches,instances} vm/max_map_count net/ipv4/tcp_max_syn_backlog' | xargs)" \
		'9223372036854775807 524288 1024 1048576 4096'
	same "$(guest s 'stat -fc %T /sys/kernel/{debug,tracing} /dev/hugepages /run' | xargs)" \
		'debugfs tracefs hugetlbfs tmpfs'
	same "$(guest s 'findmnt -no PROPAGATION / && grep -c " / ext4 " /etc/mtab')" $'shared\n1'
}

@test "kernel modules are loaded on demand, also in an image that has no modprobe" {
	guest s 'ip link add with-kmod type dummy && mv /sbin/modprobe{,.away}'
	# A bridge needs two other modules, and the kernel asks for each of these three by an alias.
	guest s 'ip link add bridge0 type bridge && losetup --find && mkdir -p /mnt/{a,b} &&
		mount -t overlay -o lowerdir=/mnt/a:/etc overlay /mnt/b && test -e /mnt/b/passwd'
	run -1 space-exec -n s /dev/space/modprobe -q -- no-such-module
	guest s 'mv /sbin/modprobe{.away,}'
}

@test "a login shell keeps the sandbox's PATH, and otherwise gets the distribution's PATH" {
	same "$(space-exec -n --user user --env PATH=/opt/x:/usr/bin:/bin s bash -lc 'echo $PATH')" /opt/x:/usr/bin:/bin
	like "$(space-exec -n --user user s bash -lc 'echo $PATH')" '^/usr/local/bin:.*/usr/games$'
	same "$(space-exec -n s printenv HOSTNAME)" s
}

@test "the CA is where update-ca-certificates would put it, so it is trusted with no environment variable" {
	local hash
	hash=$(space-exec -n s cat "$CA" | openssl x509 -noout -subject_hash)
	same "$(space-exec -n s readlink -f "/etc/ssl/certs/$hash.0")" "$CA"
	# With an unrelated bundle, only the directory of hashes can vouch for the gateway.
	same "$(guest s 'env -i curl -sS --cacert /etc/ssl/certs/ISRG_Root_X1.pem --capath /etc/ssl/certs https://a.test/')" a.test
}

@test "the variables that name the CA survive sudo, a PAM session and a login shell, but a user's values do not pass sudo" {
	local all='env | grep -E "CA_|_CERT|CAINFO|ROOTS|JAVA|_CA=" | sort' expected
	expected=$(guest s "$all")
	like "$expected" "NODE_EXTRA_CA_CERTS=$CA"
	same "$(as_user "sudo $all")" "$expected"
	same "$(guest s "env -i /bin/su user -c '$all'")" "$(grep -v ^JAVA <<<"$expected")"
	same "$(guest s "env -i /bin/sh -lc '$all'")" "$expected"
	run -1 as_user 'JAVA_TOOL_OPTIONS=-javaagent:/tmp/mine sudo printenv JAVA_TOOL_OPTIONS'
}

@test "Python trusts the gateway with certifi's own CAs, also in a virtual environment, but not with only a private CA" {
	space-exec s tee /opt/private.pem <"$INTERNET_DIR/ca.pem" >/dev/null
	guest s 'mkdir -p /opt/venv/bin && ln -s /usr/bin/python3 /opt/venv/bin/python && echo "home = /usr/bin" >/opt/venv/pyvenv.cfg'
	run -0 space-exec s env -i /opt/venv/bin/python - <<-'END'
		import socket, ssl, sys
		print(sys.prefix)
		for cas in "/usr/lib/python3/dist-packages/pip/_vendor/certifi/cacert.pem", "/opt/private.pem":
		    try:
		        ssl.create_default_context(cafile=cas).wrap_socket(socket.create_connection(("a.test", 443)), server_hostname="a.test")
		        print("trusted")
		    except ssl.SSLCertVerificationError:
		        print("refused")
	END
	same "$output" $'/opt/venv\ntrusted\nrefused'
}

@test "a CA variable that the user sets gets the gateway's CA added, and no private key is copied" {
	cat "$INTERNET_DIR"/{ca.pem,site.key} | sed 's/$/\r/' | space-exec s tee /opt/own.pem >/dev/null
	run -0 space-exec -n --env NODE_EXTRA_CA_CERTS=/opt/own.pem --user user s sh -c 'cat "$NODE_EXTRA_CA_CERTS"'
	same "$output" "$(cat "$INTERNET_DIR/ca.pem" && space-exec -n s cat "$CA")"
	run -2 space-exec -n --env NODE_EXTRA_CA_CERTS=/opt/own.pem s sh -c 'echo lost >>"$NODE_EXTRA_CA_CERTS"'
	same "$(space-exec -n --env GIT_SSL_CAINFO=/opt/missing.pem s printenv GIT_SSL_CAINFO)" /opt/missing.pem
	same "$(space-exec -n --env JAVA_TOOL_OPTIONS=-Xmx64m s printenv JAVA_TOOL_OPTIONS)" \
		'-Djavax.net.ssl.trustStore=/etc/ssl/space/cacerts.jks -Xmx64m'
}

@test "the wrapper for runc says that runc is missing, and leaves a person's own configuration alone" {
	run -127 space-exec -n s runc --version
	like "$output" '^runc: not installed'
	guest s 'mkdir /opt/bundle && ln -s /bin/echo /usr/bin/runc &&
		echo "{\"process\": {}, \"mounts\": [{\"destination\": \"/dev\"}]}" >/opt/bundle/config.json'
	same "$(guest s 'runc run --bundle /opt/bundle one && grep -c SSL_CERT_FILE /opt/bundle/config.json')" $'run --bundle /opt/bundle one\n0'
	guest s 'runc --log-format json create --bundle /opt/bundle one && grep SSL_CERT_FILE /opt/bundle/config.json'
}

@test "a container keeps its own CAs beside the gateway's, and gets the CAs that the guest has installed since its boot" {
	local config='{"root": {"path": "root"}, "process": {"env": ["CURL_CA_BUNDLE=/link.pem"]}, "mounts": [{"destination": "/dev"}]}'
	variable() { space-exec -n s cat "$1" | gojq -r --arg name "$2=" '(.process // .).env[] | select(startswith($name)) | ltrimstr($name)'; }
	guest s "mkdir -p /opt/own/root/etc/ssl/certs && cd /opt/own && echo '$config' >config.json && echo {} >exec.json"
	space-exec s tee /opt/own/root/own.pem <"$INTERNET_DIR/ca.pem" >/dev/null
	space-exec s tee -a /opt/own/root/etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt <"$INTERNET_DIR/stranger.pem" >/dev/null
	guest s 'ln -s /own.pem /opt/own/root/link.pem && runc --log-format json create --bundle /opt/own one &&
		runc --log /opt/own/log.json --log-format json exec --process /opt/own/exec.json one && cmp /etc/ssl/{certs,space}/ca-certificates.crt'
	same "$(space-exec -n s cat "$(variable /opt/own/config.json CURL_CA_BUNDLE)")" "$(cat "$INTERNET_DIR/ca.pem" && space-exec -n s cat "$CA")"
	same "$(space-exec -n s cat "$(variable /opt/own/exec.json PIP_CERT)")" "$(cat "$INTERNET_DIR/stranger.pem" && space-exec -n s cat "$CA")"
}

@test "a reboot adds the CA to the stores of other distributions, once, and starts /run as a copy of the image's /run" {
	local stores=(/etc/pki/ca-trust/extracted/{pem/tls-ca-bundle.pem,openssl/ca-bundle.trust.crt} /etc/ssl/certs/ca-certificates.crt) line
	line=$(space-exec -n s sed -n 3p "$CA")
	guest s "mkdir -p /etc/pki/ca-trust/extracted/{pem/directory-hash,openssl} /mnt/disk && touch ${stores[*]}
		mkdir -p /usr/local/lib/python3.11 /opt/python/lib/python3.11 && touch /opt/python/lib/python3.11/ssl.py
		touch /run/stale.pid
		mount --bind / /mnt/disk && mount --make-private /mnt/disk && cd /mnt/disk/run
		install -d -o user -m 710 service && echo kept >service/file && ln -s file service/link && mkfifo service/fifo"
	space-stop s
	same "$(guest s "grep -hcF '$line' ${stores[*]} /etc/pki/ca-trust/source/anchors/*" | xargs)" '1 1 1 1'
	guest s "cmp $CA /etc/pki/ca-trust/extracted/pem/directory-hash/*.0"
	same "$(guest s 'cat /etc/{environment,python3.11/sitecustomize.py} | grep -cE "^SSL_CERT_FILE|import space_gateway_ca"')" 2
	same "$(guest s 'stat -c "%U %a" /run/service && cat /run/service/link && ls /run/service /run/*.pid 2>/dev/null' | xargs)" \
		'user 710 kept /run/service: file link'
	# A sitecustomize.py that the agent has created must not hide one that comes later in the search path.
	guest s 'mkdir /opt/later && echo "print(\"later\")" >/opt/later/sitecustomize.py'
	same "$(space-exec -n --env PYTHONPATH=/opt/python/lib/python3.11:/opt/later s python3 -c pass)" later
}
