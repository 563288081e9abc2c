#include "api/session.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/process.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "layout/layout.h"
#include "record/state.h"

/* How long a new token stays valid if it is not used. */
#define TOKEN_TTL SECONDS(300)
#define RETRY_WINDOW SECONDS(60)

const char *const session_kind_names[] = { "process", "terminal", "file_watch", "port",
					   "protocol" };
const char *const session_id_prefixes[] = { COMMAND_ID_PREFIX, "term_", "watch_", "port_",
					    "proto_" };
const char *const session_state_names[] = { "pending", "open", "closed", "revoked" };

#define TARGET(member) JSON_MEMBER(struct session_target, member), .flags = JSON_OMIT_ZERO

static const struct json_mapping target_mapping[] = {
	{ "terminal", &json_as_bool, TARGET(terminal) },
	{ "path", &json_as_optional_string, TARGET(path) },
	{ "port", &json_as_number, TARGET(port), .max = UINT16_MAX },
	{ "protocol", &json_as_optional_text, TARGET(protocol) },
	{ 0 },
};

static const struct json_codec json_as_target = JSON_NESTED(struct session_target, target_mapping);
static const struct json_codec json_as_kind = JSON_ENUM(session_kind_names);
static const struct json_codec json_as_state = JSON_ENUM(session_state_names);

#define SESSION(member) JSON_MEMBER(struct api_session, member)
#define OPTIONAL(member) SESSION(member), .flags = JSON_OMIT_ZERO

static const struct json_mapping session_mapping[] = {
	{ "id", &json_as_text, SESSION(id), .flags = JSON_REQUIRED },
	{ "kind", &json_as_kind, SESSION(kind), .flags = JSON_REQUIRED },
	{ "sandbox_id", &json_as_text, SESSION(sandbox_id), .flags = JSON_REQUIRED },
	{ "state", &json_as_state, SESSION(state), .flags = JSON_REQUIRED },
	{ "target", &json_as_target, SESSION(target) },
	API_CALLER_ROWS(struct api_session),
	{ "created_at", &json_as_optional_time, SESSION(created_at) },
	{ "updated_at", &json_as_optional_time, SESSION(updated_at) },
	{ "expires_at", &json_as_optional_time, SESSION(expires_at) },
	{ "attaches", &json_as_number, OPTIONAL(attaches) },
	{ "call", &json_as_optional_object, OPTIONAL(call) },
	{ "request", &json_as_object, OPTIONAL(request) },
	{ "tried_at", &json_as_optional_time, OPTIONAL(sent_at) },
	{ "tried_on", &json_as_pid, OPTIONAL(sent_to) },
	{ "token", &json_as_text, SESSION(token), .flags = JSON_DECODE_ONLY },
	{ "token_hash", &json_as_text, OPTIONAL(token_hash) },
	{ "token_expires_at", &json_as_optional_time, OPTIONAL(token_expires_at) },
	{ "owner", &json_as_text, OPTIONAL(owner) },
	{ 0 },
};

const struct api_record_type session_record = { API_SESSIONS_DIR, session_mapping,
						sizeof(struct api_session), .may_overflow = false };

void api_session_free(struct api_session *session)
{
	json_release(session_mapping, session);
}

bool api_session_id_valid(const char *id)
{
	for (size_t i = 0; i < SESSION_KINDS; i++)
		if (id_valid(id, session_id_prefixes[i]))
			return true;
	return false;
}

static bool has_ended(const struct api_session *session)
{
	return session->state == SESSION_REVOKED || session->expires_at <= realtime_ms();
}

static bool is_valid(const struct store *store, const struct api_session *session)
{
	struct token owner;
	struct error err;

	return !has_ended(session) && token_load(store, session->owner, &owner, &err) == 0;
}

int api_session_load(const struct store *store, const struct api_caller *caller, const char *id,
		     struct api_session *session, struct error *err)
{
	if (!api_session_id_valid(id))
		return fail(err, STATUS_INVALID, "the session's ID is malformed");
	return api_record_load(store, &session_record, id, caller, session, err);
}

/* Returns the session's lock. */
static int lock_and_load(const struct store *store, const struct api_caller *caller, const char *id,
			 struct api_session *session, struct error *err)
{
	if (!api_session_id_valid(id))
		return fail(err, STATUS_INVALID, "the session's ID is malformed");

	autoclose int lock = store_lock(store, id, err);

	return lock < 0 || api_session_load(store, caller, id, session, err) < 0 ? -1
										 : take_fd(&lock);
}

bool api_session_still_valid(const struct store *store, const struct api_session *attached)
{
	autofree char *sandbox = sandbox_path(attached->sandbox_id);
	autosession struct api_session session = { 0 };
	struct error err;

	/*
	 * The record is removed with its sandbox, but the attach must go on until the client has
	 * been told how the sandbox ended.
	 */
	if (api_session_load(store, &attached->caller, attached->id, &session, &err) < 0)
		return !file_exists(store->dir, sandbox) && is_valid(store, attached);
	return is_valid(store, &session);
}

static int save(const struct store *store, struct api_session *session, struct error *err)
{
	const struct scope *scope = &session->caller.scope;

	session->updated_at = realtime_ms();
	if (session->state == SESSION_REVOKED)
		return api_record_save_revoked(store, &session_record, session->id, scope, session,
					       err);
	return api_record_save(store, &session_record, session->id, scope, session, err);
}

int api_session_create(const struct store *store, const struct api_caller *caller,
		       const struct api_session *params, struct error *err)
{
	/* This borrows the memory of PARAMS. */
	struct api_session session = { .kind = params->kind,
				       .target = params->target,
				       .caller = *caller,
				       .created_at = realtime_ms(),
				       .expires_at = realtime_ms() + API_RECORD_TTL,
				       .call = params->call,
				       .request = params->request };
	autolist struct list directories = { 0 };

	COPY_INTO(session.id, params->id);
	COPY_INTO(session.sandbox_id, params->sandbox_id);
	api_record_dirs_within(store, &(struct scope){ 0 }, &directories);
	if (!api_session_id_valid(session.id) || !id_valid(session.sandbox_id, SANDBOX_ID_PREFIX) ||
	    api_record_exists(store, &directories, session.id))
		return fail(err, STATUS_INVALID,
			    "the session or sandbox ID is invalid, or the session already exists");
	if (save(store, &session, err) < 0)
		return -1;
	return api_history_add(store, &caller->scope, session.sandbox_id, session.id, DURABLE, err);
}

int api_session_issue_token(const struct store *store, const struct api_caller *caller,
			    const struct token *owner, const char *id, struct api_session *session,
			    struct error *err)
{
	autoclose int lock = lock_and_load(store, caller, id, session, err);
	uint8_t bytes[TOKEN_DIGITS / 2];

	if (lock < 0)
		return -1;
	if (has_ended(session))
		return fail(err, STATUS_CONFLICT, "session %s has expired or was revoked", id);
	random_bytes(bytes, sizeof bytes);
	hex_encode(stpcpy(session->token, ATTACH_TOKEN_PREFIX), bytes, sizeof bytes);
	if (digest_of(session->token, ARGV(NULL), session->token_hash, err) < 0)
		return -1;
	COPY_INTO(session->caller.actor, caller->actor);
	COPY_INTO(session->owner, owner->id);
	session->token_expires_at = realtime_ms() + TOKEN_TTL;
	return save(store, session, err);
}

/* Returns the session's lock. */
static int lock_with_token(const struct store *store, const char *id, const char *token,
			   struct api_session *session, struct error *err)
{
	autoclose int lock = lock_and_load(store, NULL, id, session, err);
	char hash[DIGEST_SIZE];

	if ((lock < 0 && err->status != STATUS_NOT_FOUND) ||
	    digest_of(token, ARGV(NULL), hash, err) < 0)
		return -1;
	/*
	 * The error is the same in every case, so that only the right token reveals that a session
	 * exists.
	 */
	if (lock < 0 || !same(hash, session->token_hash) || !is_valid(store, session) ||
	    session->token_expires_at <= realtime_ms())
		return fail(err, STATUS_DENIED, "the session token is unknown or has expired");
	return take_fd(&lock);
}

int api_session_check_token(const struct store *store, const char *id, const char *token,
			    struct api_session *session, struct error *err)
{
	autoclose int lock = lock_with_token(store, id, token, session, err);

	return lock < 0 ? -1 : 0;
}

int api_session_attach(const struct store *store, const char *id, const char *token,
		       struct api_session *session, struct error *err)
{
	autoclose int lock = lock_with_token(store, id, token, session, err);

	if (lock < 0)
		return -1;
	session->token_expires_at = session->expires_at;
	session->attaches++;
	return save(store, session, err);
}

/* Without a command to start, a later attach can only rejoin the running command. */
static void drop_command(struct api_session *session)
{
	if (session->request) {
		json_remove(session->request, "argv");
		json_remove(session->request, "env");
	}
}

static pid_t supervisor_of(const struct store *store, const struct api_session *session)
{
	autofree char *path = sandbox_path(session->sandbox_id);
	autoclose int dir = dir_open(store->dir, path, NULL);

	return dir < 0 ? 0 : state_read(dir).supervisor;
}

/*
 * An attach may be cut off before it learns whether it has started the command. Sending the command
 * again is safe only to the same VM, and only while the guest agent is sure to remember the
 * command's ID.
 */
int api_session_initial_request(const struct store *store, const char *id, struct json **request,
				struct error *err)
{
	autosession struct api_session session = { 0 };
	autoclose int lock = lock_and_load(store, NULL, id, &session, err);

	if (lock < 0)
		return -1;
	if (json_get(session.request, "argv") && !session.sent_at) {
		session.sent_at = realtime_ms();
		session.sent_to = supervisor_of(store, &session);
		if (save(store, &session, err) < 0)
			return -1;
	} else if (session.sent_at && (session.sent_at + RETRY_WINDOW < realtime_ms() ||
				       session.sent_to != supervisor_of(store, &session))) {
		drop_command(&session);
	}
	*request = take(session.request);
	return 0;
}

static char *fifo_path(const struct store *store, const struct api_session *session)
{
	autofree char *folder =
		api_record_folder(store, API_SESSIONS_DIR, session->id, &session->caller.scope);

	return format_string("%s/%s" SESSION_FIFO_SUFFIX, folder, session->id);
}

int api_session_set_state(const struct store *store, const struct api_caller *caller,
			  const char *id, enum session_state state, struct api_session *session,
			  struct error *err)
{
	autoclose int lock = lock_and_load(store, caller, id, session, err);

	if (lock < 0 || state <= session->state)
		return lock < 0 ? -1 : 0;
	session->state = state;
	drop_command(session);

	autofree char *path = fifo_path(store, session);

	if (save(store, session, err) < 0)
		return -1;

	/* The readers of a FIFO see it hang up once a writer has opened and closed it. */
	autoclose int fifo =
		has_ended(session) ? file_open(store->dir, path, O_WRONLY | O_NONBLOCK, NULL) : -1;

	return 0;
}

int api_session_watch_revocation(const struct store *store, const char *id, struct error *err)
{
	autosession struct api_session session = { 0 };
	autoclose int lock = lock_and_load(store, NULL, id, &session, err);

	if (lock < 0)
		return -1;
	if (has_ended(&session))
		return fail(err, STATUS_DENIED, "session %s has expired or was revoked", id);

	autofree char *path = fifo_path(store, &session);

	if (mkfifoat(store->dir, path, 0600) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot create %s", path);
	return file_open(store->dir, path, O_RDONLY | O_NONBLOCK, err);
}
