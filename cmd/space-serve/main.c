/*
 * space-serve: the HTTP API. It serves one connection on stdin and stdout, or every connection that
 * arrives at a listening socket.
 *
 * Each connection gets two processes (connection.c). The front end has no privileges, and does all
 * the TLS and HTTP. The monitor runs as root, checks credentials, keeps the API records and runs
 * the command-line tools that do the actual work. protocol.h lists everything that a front end can
 * ask of its monitor.
 *
 * The server also runs the command-line tools for users who are not root or are on another machine.
 * On a Unix socket it does only that, and there is no front end.
 *
 *   commands/  the sessions that run those tools
 *   monitor/   the monitor
 *   http/      the front end's machinery: parsing, routing, replies and the proxy
 *   space/     the front end's routes for SPACE's API, space-api(7)
 *   e2b/       the front end's routes for E2B's API, space-e2b(7)
 *   mcp/       the front end's route for MCP, space-mcp(1)
 */
#include "server.h"

#include <openssl/sha.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "api/fleet.h"
#include "api/preview.h"
#include "api/record_limits.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "commands/commands.h"
#include "net/listener.h"
#include "policy/policy.h"
#include "tls_key.h"

#define FIELD(member) offsetof(struct server, member)
#define DEFAULT_MAX_CONNECTIONS 2048

static int set_domain(void *field, const char *text, struct error *err)
{
	free_pointer(field);
	*(char **)field = host_name_normalize(text);
	return *(char **)field ? 0 : fail(err, STATUS_INVALID, "'%.300s' is not a host name", text);
}

static int set_connections(void *field, const char *text, struct error *err)
{
	return parse_number(text, 1, 65536, field, err);
}

static int set_records(void *field, const char *text, struct error *err)
{
	return parse_number(text, 2, 10000000, field, err);
}

static const struct option_spec specs[] = {
	{ 0, "listen", "ADDRESS", set_text, FIELD(listen),
	  "listen on PORT of 127.0.0.1, IP:PORT or unix:PATH, and print the address" },
	{ 0, "domain", "DOMAIN", set_domain, FIELD(domain),
	  "serve previews of sandbox ports at PORT-ID.DOMAIN" },
	{ 0, "cert", "FILE", set_text, FIELD(certificate),
	  "serve HTTPS with this PEM certificate chain" },
	{ 0, "key", "FILE", set_text, FIELD(key), "PEM private key for --cert" },
	{ 0, "log", "FILE", set_text, FIELD(log),
	  "append the access log to FILE (default api/access.log in the store)" },
	{ 0, "max-connections", "COUNT", set_connections, FIELD(max_connections),
	  "maximum API connections, a quarter per token (default 2048)" },
	{ 0, "max-records", "COUNT", set_records, FIELD(max_records),
	  "maximum number of API records per tenant (default 250000)" },
	{ 0, "timeout", "DURATION", set_duration, FIELD(timeout_ms),
	  "timeout for request headers and for a stalled body (default 10s)" },
	{ 0 },
};

static int load_openapi_documents(struct server *server, struct error *err)
{
	/*
	 * The first OPENAPI_PART_COUNT files are served as documents. The rest only supply schemas.
	 */
	static const char *const names[] = { "openapi-m1",  "incubating",  "hidden",
					     "e2b-control", "e2b-process", "e2b-files" };

	server->schemas = json_new(JSON_OBJECT);
	for (size_t i = 0; i < COUNT(names); i++) {
		autofree char *relative = format_string("share/space/openapi/%s.json", names[i]);
		autofree char *path = installed_path(relative);
		autojson struct json *part = json_load(AT_FDCWD, path, err);

		if (!part)
			return -1;
		json_merge(server->schemas, json_get(json_get(part, "components"), "schemas"));
		if (i < OPENAPI_PART_COUNT)
			server->openapi_parts[i] = take(part);
	}
	return 0;
}

static int set_up(struct server *server, struct error *err)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	/* These calls read files on first use, which a front end cannot do once it is confined. */
	tzset();
	SHA256(digest, 0, digest);
	signal(SIGPIPE, SIG_IGN);
	if (store_open(&server->store, NULL, err) < 0 || access_log_prepare(server, err) < 0 ||
	    slots_open(&server->slots, &server->store, server->max_connections, err) < 0 ||
	    load_openapi_documents(server, err) < 0)
		return -1;
	server->in_fleet = fleet_is_joined(&server->store);
	return server->certificate ? tls_key_load(server, err) : 0;
}

/*
 * Saves the scheme, domain and port of previews for space-port --url, if the server has a domain
 * and SOCKET has a port.
 */
static int save_preview_origin(const struct server *server, int socket, struct error *err)
{
	const uint16_t port = listener_port(socket);

	if (!server->domain || !port)
		return 0;

	autofree char *origin =
		format_string(port == (server->tls ? 443 : 80) ? "%s://%s" : "%s://%s:%u",
			      server->tls ? "https" : "http", server->domain, port);

	return preview_save_origin(&server->store, origin, err);
}

static int serve(struct server *server, struct error *err)
{
	autoclose int listener =
		server->listen ? listener_open(server->listen, err) : inherited_listener();
	struct slot slot;

	if ((server->listen && listener < 0) || set_up(server, err) < 0 ||
	    save_preview_origin(server, listener < 0 ? STDIN_FILENO : listener, err) < 0)
		return -1;
	if (listener < 0)
		return slot_take(&server->slots, &slot, err) < 0
			       ? -1
			       : serve_connection(server, &slot, STDIN_FILENO, STDOUT_FILENO, err);
	if (server->listen && (puts(listener_name(listener).text) < 0 || fflush(stdout) != 0))
		return fail_errno(err, "standard output");
	return accept_forever(server, listener, err);
}

static int serve_users(struct server *server, const char *path, struct error *err)
{
	if (server->certificate || server->domain)
		cli_usage_error(
			"--cert and --domain are for HTTP, which a unix: socket does not serve");
	if (require_root(err) < 0 || (server->log && access_log_prepare(server, err) < 0))
		return -1;

	autoclose int listener = unix_socket_open(path, err);

	if (listener < 0)
		return -1;
	if (puts(server->listen) < 0 || fflush(stdout) != 0)
		return fail_errno(err, "standard output");
	return unix_socket_serve(server, listener, err);
}

int main(int argc, char **argv)
{
	static struct server server = { .max_connections = DEFAULT_MAX_CONNECTIONS,
					.max_records = DEFAULT_MAX_RECORDS,
					.timeout_ms = SECONDS(10),
					.tls_key = -1 };
	const struct cli_tool tool = {
		.name = "space-serve",
		.operands = "",
		.summary =
			"Serve the HTTP API, and the commands of users who are not root or are on another\n"
			"machine. Without --listen, serve a single connection on stdin and stdout.",
		.example = "space-serve --listen 8080 --domain preview.example.com",
		.groups = { { specs, &server } },
	};
	struct error err;

	cli_parse(&tool, argc, argv);
	if (!server.certificate != !server.key)
		cli_usage_error("--cert and --key must be given together");
	if (!server.listen && isatty(STDIN_FILENO) && !getenv("LISTEN_FDS"))
		cli_usage_error("stdin is a terminal, not a connection; use --listen");

	const int result = server.listen && starts_with(server.listen, UNIX_PREFIX)
				   ? serve_users(&server, server.listen + strlen(UNIX_PREFIX), &err)
				   : serve(&server, &err);

	return result < 0 ? cli_report_error(&err) : 0;
}
