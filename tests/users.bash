# Unprivileged accounts and the server that runs their commands. The accounts exist only in the tests' mount
# namespace. The users member1 and member2 are in the group `space`, and the user outsider is not.
# shellcheck shell=bash

# Everything that these users need is below this directory, because they may be unable to reach the checkout.
USERS_DIR=/mnt
USERS_SOCKET=$USERS_DIR/space.sock

accounts_create() {
	local name uid=61000
	mount -t tmpfs -o mode=755 tmpfs "$USERS_DIR"
	mkdir "$USERS_DIR/build" "$USERS_DIR/home"
	mount --bind "$BUILD" "$USERS_DIR/build"
	# In the build directory, this is a symbolic link into the checkout.
	mount -t tmpfs -o mode=755 tmpfs "$USERS_DIR/build/share"
	mount --mkdir --bind "$BUILD/share/space/" "$USERS_DIR/build/share/space"
	cp /etc/passwd "$USERS_DIR"
	{ grep -v '^space:' /etc/group && echo "space:x:$uid:member1,member2"; } >"$USERS_DIR/group"
	for name in member1 member2 outsider; do
		uid=$((uid + 1))
		echo "$name:x:$uid:$uid::$USERS_DIR/home/$name:/bin/bash" >>"$USERS_DIR/passwd"
		echo "$name:x:$uid:" >>"$USERS_DIR/group"
		install -d -m 700 -o "$uid" -g "$uid" "$USERS_DIR/home/$name"
	done
	mount --bind "$USERS_DIR/passwd" /etc/passwd
	mount --bind "$USERS_DIR/group" /etc/group
}

# Creates the accounts, starts the server on USERS_SOCKET, and sets USERS_SERVER to its process ID.
users_start() {
	accounts_create
	mkfifo "$USERS_DIR/ready"
	space-serve --listen "unix:$USERS_SOCKET" </dev/null >"$USERS_DIR/ready" 2>"$USERS_DIR/errors" 3>&- 4>&- &
	export USERS_SERVER=$!
	read -r <"$USERS_DIR/ready" || { cat "$USERS_DIR/errors" >&2 && return 1; }
}

users_stop() {
	kill "$USERS_SERVER"
	umount --lazy /etc/passwd /etc/group "$USERS_DIR"
}

# exec_as USER [VARIABLE=VALUE]... COMMAND...: replaces the shell with the command, run as that user in their
# home directory. Of the tests' environment, the command has only TERM. NAMESPACE, if set, is the
# file of a network namespace to run it in.
exec_as() {
	local name=$1
	shift
	exec ${NAMESPACE:+nsenter --net="$NAMESPACE"} setpriv --reuid "$name" --regid "$name" --init-groups env -i -C "$USERS_DIR/home/$name" \
		HOME="$USERS_DIR/home/$name" PATH="$USERS_DIR/build/bin:/usr/bin:/bin" TERM="${TERM-}" \
		SPACE_HOST="unix:$USERS_SOCKET" "$@"
}

as() (exec_as "$@")

# Starts an HTTPS server, and a network namespace that can reach nothing else. Sets FAR_SERVER, FAR_PORT, and
# FAR_TOKEN, which is a token for the scope /far. Call users_start first.
far_start() {
	local address
	touch "$USERS_DIR/net"
	unshare --net="$USERS_DIR/net" ip link set lo up
	ip link add far type veth peer name eth0 netns "$USERS_DIR/net"
	ip -batch - <<<$'address add 198.18.0.1/30 dev far\nlink set far up'
	nsenter --net="$USERS_DIR/net" ip -batch - <<<$'address add 198.18.0.2/30 dev eth0\nlink set eth0 up'
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=space.test -days 2 \
		-addext subjectAltName=IP:198.18.0.1,DNS:localhost -keyout "$USERS_DIR/key.pem" -out "$USERS_DIR/cert.pem" 2>/dev/null
	space-serve --listen 0.0.0.0:0 --cert "$USERS_DIR/cert.pem" --key "$USERS_DIR/key.pem" \
		</dev/null >"$USERS_DIR/ready" 2>"$USERS_DIR/errors" 3>&- 4>&- &
	export FAR_SERVER=$!
	read -r address <"$USERS_DIR/ready" || { cat "$USERS_DIR/errors" >&2 && return 1; }
	FAR_TOKEN=$(space-token create --scope /far far)
	export FAR_PORT=${address##*:} FAR_TOKEN
}

far_stop() {
	kill "$FAR_SERVER"
	space-token rm far
	ip link delete far
	umount "$USERS_DIR/net"
}

# far [VARIABLE=VALUE]... COMMAND...: runs the command as outsider in that namespace, as a client of that server.
far() {
	NAMESPACE=$USERS_DIR/net as outsider SPACE_HOST="https://198.18.0.1:$FAR_PORT" SPACE_TOKEN="$FAR_TOKEN" \
		SPACE_CA_FILE="$USERS_DIR/cert.pem" "$@"
}
