# Helpers that create container images and inspect the disks of templates.
# shellcheck shell=bash

MKTAR=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/tools/mktar.py
# shellcheck disable=SC2034 # for the bats files
BUSYBOX=$BUILD/test/small/seed.tar
# This extended attribute gives a file the capability cap_net_raw=ep.
# shellcheck disable=SC2034
NET_RAW=security.capability=0100000200200000000000000000000000000000

# mktar ENTRY...: prints a tar archive with these entries. tools/mktar.py describes their syntax.
mktar() { printf '%s\n' "$@" | /usr/bin/python3 -IS "$MKTAR"; }

# image DIR:TAG LAYER.tar...: creates an OCI image from these layers, in the OCI layout DIR.
image() {
	local name=$1 layer
	shift
	[[ -d ${name%%:*} ]] || umoci init --layout "${name%%:*}"
	umoci new --image "$name"
	for layer; do umoci raw add-layer --image "$name" "$layer"; done
}

# with_mount PATH MOUNT_ARGUMENTS COMMAND...: runs the command in a new mount namespace, in which something is
# mounted on PATH.
# shellcheck disable=SC2016
with_mount() { unshare --mount sh -ec 'mount $1 "$0"; shift; exec "$@"' "$@"; }

# Runs `skopeo copy` with a temporary /var/lib, because skopeo would otherwise leave a cache on the host.
copy_image() { with_mount /var/lib '-t tmpfs none' skopeo copy -q "$@"; }

# mount_template NAME: runs fsck on a template's disk, and mounts the disk read-only on ./NAME. Use it only
# for a disk that no guest has written to.
mount_template() {
	local disk=$SPACE_ROOT/templates/$1/latest/disk
	e2fsck -fn "$disk" >/dev/null
	mkdir "$1"
	mount -o ro,noload,nodev,nosuid "$disk" "$1"
}

unmount_templates() {
	local dir
	for dir in "$BATS_TEST_TMPDIR"/*/; do
		! mountpoint -q "$dir" || umount "$dir"
	done
}

remove_templates() {
	remove_all
	space-template ls -q | grep -vx seed:latest | xargs -r space-template rm
	space-template prune
	space-gc >/dev/null
}

# Prints the bytes that the files in the store occupy. An extent that several files share counts once.
store_bytes() {
	sync -f "$SPACE_ROOT"
	btrfs filesystem du -s --raw "$SPACE_ROOT" | awk 'END { printf "%.0f\n", $2 + $3 }'
}

REGISTRY=203.0.113.10:5000

# Starts a container registry at $REGISTRY. The caller must load mock-internet/internet, and must set HOME and
# REGISTRY_AUTH_FILE to writable paths. Sets INTERNET_DIR and SERVER, which the teardown needs.
# shellcheck disable=SC2034
start_registry() {
	local trusted=$HOME/.config/containers/certs.d/$REGISTRY
	INTERNET_DIR=$PWD
	internet_connect
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry.test \
		-addext "subjectAltName=IP:${REGISTRY%:*}" -keyout key.pem -out certificate.pem 2>/dev/null
	mkdir -p "$trusted" && cp certificate.pem "$trusted/ca.crt"
	perl -e 'print "user:", crypt("sesame", q($2y$04$) . "." x 22), "\n"' >users
	jq -n --arg at "$REGISTRY" '{ auths: { ($at): { auth: "user:sesame" | @base64 } } }' >"$REGISTRY_AUTH_FILE"
	jq -n --arg at "$REGISTRY" --arg here "$PWD" '{
		version: 0.1, log: { level: "error" },
		storage: { filesystem: { rootdirectory: "\($here)/registry" } },
		auth: { htpasswd: { realm: "test", path: "users" } },
		http: { addr: $at, tls: { certificate: "certificate.pem", key: "key.pem" } }
	}' >registry.yml
	nsenter --net=net env -i "$BUILD/test/servers/usr/bin/docker-registry" serve registry.yml &>requests 3>&- &
	SERVER=$!
	eventually curl -so /dev/null --noproxy '*' --cacert certificate.pem "https://$REGISTRY/"
}
