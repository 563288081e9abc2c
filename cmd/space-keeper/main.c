/*
 * space-keeper: the secret keeper. For each request, it gives a sandbox's gateway the secrets of
 * that request's host and says which of them to send, so the gateway needs no access to the vault.
 * It has no capabilities and no network, and keeps no secret from one query to the next.
 * ipc/secret_keeper.h describes the messages.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "ipc/secret_keeper.h"
#include "jail/privilege.h"
#include "keeper.h"
#include "layout/layout.h"
#include "oauth.h"
#include "store/audit.h"
#include "store/settings.h"
#include "vault/value.h"

/* Limits on how fast a guest can make the audit log grow. */
#define AUDIT_BURST_BYTES (32 * MIB)
#define AUDIT_BYTES_PER_SECOND (32 * KIB)

static void throttle_audit(size_t bytes)
{
	static uint64_t reserved_until_us;
	const uint64_t now = monotonic_us(),
		       burst_until = now + AUDIT_BURST_BYTES * 1000000 / AUDIT_BYTES_PER_SECOND;

	reserved_until_us = (reserved_until_us > now ? reserved_until_us : now) +
			    bytes * 1000000 / AUDIT_BYTES_PER_SECOND;
	if (reserved_until_us > burst_until)
		usleep((useconds_t)(reserved_until_us - burst_until));
}

/* The sandbox record is replaced by rename(2) when the sandbox's secrets change. */
static int refresh_record(struct keeper *keeper, int *record, struct error *err)
{
	if (file_matches_fd(KEEPER_SANDBOX_FD, SANDBOX_RECORD_FILE, *record))
		return 0;
	close_fd(record);
	*record = file_open(KEEPER_SANDBOX_FD, SANDBOX_RECORD_FILE, O_RDONLY, err);
	sandbox_free(&keeper->sandbox);
	return sandbox_load(KEEPER_SANDBOX_FD, &keeper->sandbox, err);
}

/* A missing or damaged policy has no credential rules, and so grants no secret. */
static void refresh_policy(struct keeper *keeper, int *file)
{
	struct error err;

	if (file_matches_fd(KEEPER_SANDBOX_FD, POLICY_FILE, *file))
		return;
	close_fd(file);
	*file = file_open(KEEPER_SANDBOX_FD, POLICY_FILE, O_RDONLY, NULL);
	policy_free(&keeper->policy);
	policy_load(KEEPER_SANDBOX_FD, POLICY_FILE, &keeper->policy, &err);
}

/*
 * Waits for one query, and also takes those queued behind it, so that they share one sync of the
 * audit log.
 */
static struct json *receive_queries(void)
{
	autojson struct json *queries = json_new(JSON_ARRAY);
	size_t count = 0;

	do {
		struct json *query = json_receive(KEEPER_SOCKET_FD, MAX_KEEPER_MESSAGE, NULL);

		if (!query)
			return NULL;
		json_add(queries, NULL, query);
	} while (++count < MAX_KEEPER_QUERIES && wait_fd(KEEPER_SOCKET_FD, POLLIN, -1, 0) == 0);
	return take(queries);
}

int main(int argc, char **argv)
{
	static struct keeper keeper;
	autosettings struct settings settings = { 0 };
	autoclose int record = -1;
	autoclose int policy = -1;
	struct error err;

	if (argc < 2 || fcntl(KEEPER_SANDBOX_FD, F_GETFD) < 0) {
		fputs("space-keeper: this program is not run by hand; see space-keeper(8)\n",
		      stderr);
		return STATUS_INVALID;
	}
	if (settings_load(&settings, &err) < 0 || store_open(&keeper.store, argv[1], &err) < 0 ||
	    privilege_drop_capabilities(&err) < 0)
		return STATUS_FAILED;
	keeper.min_free = settings.min_free;
	prctl(PR_SET_DUMPABLE, 0);
	audit_set_actor("guest");
	for (;;) {
		/* A gateway that never reports must not keep other sandboxes from refreshing. */
		if (wait_fd(KEEPER_SOCKET_FD, POLLIN, -1, oauth_refresh_deadline()) < 0 ||
		    deadline_left(oauth_refresh_deadline()) == 0)
			oauth_abandon_refresh();

		autosecretjson struct json *queries = receive_queries();

		if (!queries || refresh_record(&keeper, &record, &err) < 0)
			return queries ? STATUS_FAILED : 0;
		refresh_policy(&keeper, &policy);
		throttle_audit(keeper_answer(&keeper, queries));
	}
}
