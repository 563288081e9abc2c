# Adds api_server.py to the mock internet, at 203.0.113.15. Its log is called `api`.
# shellcheck shell=bash

API_KEY=sk-ant-api-real0key1for2the3model

# api_start NAME...: starts the server for these host names. Call it after internet_start.
api_start() {
	local names
	printf -v names ',DNS:%s' "$@"
	in_internet ip address add 203.0.113.15 dev eth0
	echo "203.0.113.15 $*" >"$INTERNET_DIR/names/api"
	echo "$API_KEY" >"$INTERNET_DIR/api-key"
	api_log_in 3600
	touch "$INTERNET_DIR/log/api"
	(
		cd "$INTERNET_DIR" || exit
		openssl req -new -key site.key -subj "/CN=$1" |
			openssl x509 -req -days 30 -CA ca.pem -CAkey ca.key -extfile <(echo "subjectAltName=${names#,}") -out api.pem 2>>errors
		exec nsenter --net=net /usr/bin/python3 -B "$INTERNET_SOURCE/api_server.py" 203.0.113.15 >ready 2>>errors
	) </dev/null 3>&- 4>&- &
	echo $! >"$INTERNET_DIR/api-pid"
	disown
	read -r _ <"$INTERNET_DIR/ready" || { cat "$INTERNET_DIR/errors" >&2 && return 1; }
}

api_stop() { kill "$(<"$INTERNET_DIR/api-pid")"; }

# api_log_in SECONDS: makes real-refresh-first the valid refresh token, and sets how long access tokens last.
api_log_in() {
	echo real-refresh-first >"$INTERNET_DIR/refresh-token"
	echo "$1" >"$INTERNET_DIR/token-lifetime"
}
