/* The root half of a connection. It believes nothing that its front says of who is calling. */
#pragma once

#include "api/call.h"
#include "sandbox/record.h"
#include "server.h"
#include "store/token.h"

enum role {
	NOBODY = 1,
	HOLDER = 2,   /* of an API token */
	ATTACHED = 4, /* to a session */
	VISITOR = 8,  /* of a preview */
	INSIDER = 16, /* with a sandbox's access token, or a URL that is signed with it */
	PEER = 32,    /* another node of the fleet */
	DISMISSED = 64,
	ANYBODY = 127,
};

/* It is forgotten at the end of each request. */
struct monitor {
	const struct store *store;
	enum role role;
	struct caller caller;
	struct token token;	 /* a holder's */
	struct json *attachment; /* the others': its `sandbox_id`, its `call`, and perhaps more */
	struct run run;

	int key_lock;
	char key[DIGEST_SIZE];
	char *fingerprint;
	char tail[TAIL_DIGITS +
		  1];  /* in a fleet: of the sandbox that the request is about, or is to make */
	bool placed;   /* the tail is for a new one */
	bool was_held; /* by this node, when the request came */

	int fd; /* to go with the answer */
};

/* Returns the answer, which is an object, or NULL. */
typedef struct json *answer_function(struct monitor *monitor, const struct json *question,
				     struct error *err);

/* admission.c */
answer_function answer_token, answer_attach, answer_preview, answer_standing, answer_busy,
	answer_health, answer_disk;

/* Returns the directory of a sandbox whose record is whole, in any scope. */
int open_sandbox(const struct store *store, const char *id, struct sandbox *sandbox);

/* Whether what has admitted the caller still holds. */
bool is_still_admitted(struct monitor *monitor);
/* Whether one who holds no API token may wake the sandbox. Fails if its port has been closed. */
int may_wake(struct monitor *monitor, bool for_command, struct error *err);

/* access.c */
answer_function answer_grant, answer_access, answer_signed;
/* Whether an insider's attachment allows that call. */
bool grant_covers(const struct json *grant, const struct json *call);

/* records.c */
answer_function answer_recall, answer_remember, answer_operate, answer_operation, answer_history,
	answer_open, answer_issue, answer_session, answer_advance, answer_alarm;

/* fleet.c */
answer_function answer_locate, answer_left, answer_place, answer_provide, answer_share, answer_peer;
/* In a fleet, fails if the request's key has been used for a sandbox on another node. */
int reserve_key(const struct monitor *monitor, struct error *err);

/* references.c */
answer_function answer_refer, answer_reference, answer_unrefer;

/* Returns the member KEY if it is an ID with that PREFIX, or NULL. */
const char *id_in(const struct json *question, const char *key, const char *prefix,
		  struct error *err);
/* The sandbox that a question is about: the attachment's, or any that a holder names. */
const char *sandbox_in(const struct monitor *monitor, const struct json *question,
		       struct error *err);
