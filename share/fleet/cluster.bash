# Kubernetes and the bucket.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2016 # the parts of space-fleet share their variables

ACCOUNT=/var/run/secrets/kubernetes.io/serviceaccount

# kube METHOD RESOURCE[/NAME][?QUERY] [BODY]: sets $code and $reply. Of errors, 404 and 409 are no failure.
kube() {
	local group=api/v1 type=json
	[[ $2 != leases* ]] || group=apis/coordination.k8s.io/v1
	[[ $1 != PATCH ]] || type=merge-patch+json
	reply=$(curl -sS --noproxy '*' -m 20 --cacert "$ACCOUNT/ca.crt" -X "$1" -w '\n%{http_code}' \
		-H @<(echo "Authorization: Bearer $(<"$ACCOUNT/token")") -H "Content-Type: application/$type" \
		${3:+--data-binary @-} "$CLUSTER/$group/namespaces/$NAMESPACE/$2" <<<"${3-}" 2>&1)
	code=${reply##*$'\n'} reply=${reply%$'\n'*}
	[[ $code == @(2??|404|409) ]] || fail "Kubernetes request $1 $2 failed: ${reply:0:300}"
}

# lease_make KIND NAME HOLDER: leaves 409 in $code if there is one.
lease_make() {
	kube POST leases "$(printf '{"metadata": {"name": "%s-%s", "labels": {"space/kind": "%s", "space/holder": "%s"}},
		"spec": {"holderIdentity": "%s"}}' "$1" "$2" "$1" "$3" "$3")" && [[ $code != 404 ]]
}

# lease_read TAIL: sets $version, which is empty if there is none, $holder and $parcel.
lease_read() {
	version='' holder='' parcel=''
	kube GET "leases/sbx-$1" || return
	[[ $code == 404 ]] || IFS='|' read -r version holder parcel < <(jq -r \
		'[.metadata.resourceVersion, .spec.holderIdentity, .metadata.annotations."space/parcel"] | join("|")' <<<"$reply")
}

# lease_change TAIL HOLDER [ANNOTATIONS]: fails if it has changed since it was read.
lease_change() {
	kube PATCH "leases/sbx-$1" "$(printf '{"metadata": {"resourceVersion": "%s", "labels": {"space/holder": "%s"},
		"annotations": %s}, "spec": {"holderIdentity": "%s"}}' "$version" "$2" "${3:-{\}}" "$2")" && [[ $code == 200 ]] &&
		version=$(jq -r .metadata.resourceVersion <<<"$reply") holder=$2
}

# lease_remove NAME VERSION
lease_remove() { kube DELETE "leases/$1" "{\"preconditions\": {\"resourceVersion\": \"$2\"}}" && [[ $code == 200 ]]; }

# leases KIND [LABEL=VALUE]: leaves the list in $reply.
leases() { kube GET "leases?labelSelector=space/kind=$1${2:+,$2}"; }

# Prints NAME, ADDRESS:PORT and whether it takes new work, for each node that has an address.
nodes() {
	kube GET 'pods?labelSelector=app.kubernetes.io/name=space' && jq -r --arg port "$PORT" '
		.items | sort_by(.metadata.name)[] | select(.status.podIP) |
		[.metadata.name, (.status.podIP | if contains(":") then "[\(.)]" else . end) + ":" + $port,
		 .metadata.deletionTimestamp == null and any(.status.conditions[]; .type == "Ready" and .status == "True")] | @tsv' <<<"$reply"
}

# bucket VERB PATH [OPTION...]
bucket() { rclone --config "$ETC/rclone.conf" --quiet --contimeout 10s --timeout 60s --low-level-retries 3 "$1" "$BUCKET/$2" "${@:3}"; }

# locked NAME COMMAND...: one at a time on this node.
locked() {
	local lock status=0
	exec {lock}>>"$FLEET/locks/$1" && flock "$lock" || return
	"${@:2}" {lock}>&- || status=$?
	exec {lock}>&-
	return "$status"
}
