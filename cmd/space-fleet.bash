#!/bin/bash
# space-fleet: makes a store a node of a fleet on Kubernetes, by way of the other tools.
# shellcheck source-path=SCRIPTDIR/..
set -uo pipefail
shopt -s nullglob
export LC_ALL=C

usage() {
	cat <<-END
		usage: space-fleet [OPTION]... VERB [ARGUMENT]...

		Run or manage a node of a fleet on Kubernetes. Use this command inside the node's pod.
		  serve  join the fleet and serve the API; arguments are passed to space-serve
		  drain  stop accepting sandboxes, and suspend this node's sandboxes to the bucket
		  sync   share tokens, scopes, secrets and templates with the other nodes now
		  rows   print every sandbox of the fleet as JSON, one sandbox per line

		  -h, --help     print this help
		      --version  print the version

		example: kubectl -n space exec space-0 -- space-fleet rows
	END
}

# say TEXT...: also in the pod's log, as the server shows a client nothing of it.
say() {
	echo "space-fleet: $*" >&2
	[[ /proc/1/fd/2 -ef /dev/stderr || ! -e $FLEET/node ]] || echo "space-fleet: $*" >>/proc/1/fd/2
}

fail() { say "$@" && return 1; }

# The server gives these to every tool.
while [[ ${1-} == --json || ${1-} == -- ]]; do shift; done
ROOT=${SPACE_ROOT:-/var/lib/space} ETC=${SPACE_ETC:-/etc/space}
FLEET=$ROOT/fleet
case ${1-} in
-h | --help) usage && exit ;;
--version) echo 'space-fleet @VERSION@' && exit ;;
serve | drain | sync | rows | exchange | fetch | enrol | locate | place | reserve) ;;
*) say "expected serve, drain, sync or rows; see space-fleet --help" && exit 2 ;;
esac
if [[ ($1 == drain || $1 == sync) && $# -gt 1 || $1 == rows && ${*:2} != @(|all) ]]; then
	say "unexpected argument '${*: -1}'; see space-fleet --help" && exit 2
fi

PREFIX=$(dirname "$(realpath "$0")")/..
PATH=$PREFIX/bin:$PATH
# shellcheck source=share/fleet/cluster.bash
source "$PREFIX/share/space/fleet/cluster.bash"
# shellcheck source=share/fleet/sharing.bash
source "$PREFIX/share/space/fleet/sharing.bash"
# shellcheck source=share/fleet/templates.bash
source "$PREFIX/share/space/fleet/templates.bash"
# shellcheck source=share/fleet/parcels.bash
source "$PREFIX/share/space/fleet/parcels.bash"
# shellcheck source=share/fleet/routing.bash
source "$PREFIX/share/space/fleet/routing.bash"
# shellcheck source=share/fleet/node.bash
source "$PREFIX/share/space/fleet/node.bash"

if [[ $1 != serve ]]; then
	[[ -r $FLEET/node ]] || { say "the store $ROOT has not joined a fleet; see space-fleet(8)" && exit 4; }
	[[ $1 == rows || ${SPACE_SCOPE:-/} == / ]] || { say "$1 needs a caller in the scope /" && exit 5; }
	# shellcheck source=/dev/null
	source "$FLEET/node"
fi
"verb_$1" "${@:2}"
