#include "sandbox/update.h"

#include <string.h>

#include "base/text.h"
#include "record/annotations.h"
#include "record/idle.h"
#include "sandbox/lock.h"
#include "sandbox/resize.h"
#include "vault/vault.h"

static int check_pairs(const struct list *pairs, const char *what, size_t max, struct error *err)
{
	size_t bytes = 0;

	if (pairs->count > max)
		return fail(err, STATUS_INVALID, "too many %s; the limit is %zu", what, max);
	for (size_t i = 0; i < pairs->count; i++) {
		if (!utf8_valid(pairs->items[i]))
			return fail(err, STATUS_INVALID, "the value of %.*s is not valid UTF-8",
				    (int)strcspn(pairs->items[i], "="), pairs->items[i]);
		bytes += strlen(pairs->items[i]);
	}
	if (bytes > MAX_ENV_BYTES)
		return fail(err, STATUS_INVALID, "the %s are too large; the limit is %s in total",
			    what, format_size(MAX_ENV_BYTES).text);
	return 0;
}

static int grant_secret(const struct store *store, struct sandbox *sandbox, const char *name,
			struct error *err)
{
	autovaultentry struct vault_entry entry = { 0 };

	if (secret_check_name(name, err) < 0 ||
	    vault_find(store, name, &sandbox->scope, &entry, err) < 0)
		return -1;
	if (entry.secret.unbound)
		return fail(err, STATUS_INVALID,
			    "the secret %s has no hosts; name it in a header rule of the network "
			    "policy instead",
			    name);
	if (list_has(&sandbox->secrets, name))
		return 0;
	if (sandbox->secrets.count == MAX_SECRETS)
		return fail(err, STATUS_INVALID, "too many secrets; the limit is %d", MAX_SECRETS);
	list_add(&sandbox->secrets, name);
	return 0;
}

static int update_secrets(const struct store *store, struct sandbox *sandbox,
			  const struct json *changes, struct error *err)
{
	json_each(name, json_get(changes, "unsecrets"))
		list_remove(&sandbox->secrets, name->text);
	json_each(name, json_get(changes, "secrets"))
		if (grant_secret(store, sandbox, name->text, err) < 0)
			return -1;
	json_each(variable, json_get(changes, "env"))
		if (list_has(&sandbox->secrets, variable->key))
			return fail(
				err, STATUS_INVALID,
				"%s cannot be both a secret and an environment variable, which the guest can read",
				variable->key);
	return 0;
}

/*
 * An ephemeral sandbox cannot exist without its VM, so suspending or stopping it could only delete
 * it.
 */
static int check_ephemeral(const struct json *changes, struct error *err)
{
	autolist struct list actions = { 0 };

	list_add_all(&actions, json_string(changes, "idle_action", ""),
		     json_string(changes, "ttl_action", ""));
	json_each(stage, json_get(changes, "stages"))
		list_add(&actions, json_string(stage, "action", ""));
	if (list_has(&actions, "suspend") || list_has(&actions, "stop"))
		return fail(err, STATUS_INVALID,
			    "a sandbox of space-run cannot be suspended or stopped; "
			    "choose the action pause or delete, or use space-create");
	return 0;
}

int sandbox_apply_changes(const struct store *store, struct sandbox *sandbox,
			  const struct json *changes, struct error *err)
{
	autolist struct list labels = { 0 };
	autolist struct list env = { 0 };

	if (lifecycle_policy_update(&sandbox->lifecycle, changes, err) < 0 ||
	    resize_apply_changes(sandbox, changes, err) < 0)
		return -1;
	sandbox->ephemeral &= !json_true(changes, "keep");
	if (*sandbox->parent && json_get(json_get(changes, "env"), FORK_INDEX_ENV))
		return fail(err, STATUS_INVALID,
			    FORK_INDEX_ENV " cannot be set, because each fork gets its own value");
	if (sandbox->ephemeral && check_ephemeral(changes, err) < 0)
		return -1;
	json_each(key, json_get(changes, "unlabel"))
		pairs_unset(&sandbox->labels, key->text);
	json_pairs(changes, "labels", &labels);
	json_pairs(changes, "env", &env);
	pairs_merge(&sandbox->labels, &labels);
	pairs_merge(&sandbox->env, &env);
	if (annotations_update(&sandbox->annotations, json_get(changes, "notes"), err) < 0 ||
	    check_pairs(&sandbox->labels, "labels", MAX_LABELS, err) < 0 ||
	    (env.count && check_pairs(&sandbox->env, "environment variables", MAX_ENV, err) < 0))
		return -1;
	return update_secrets(store, sandbox, changes, err);
}

int sandbox_update_record(const struct store *store, int dir, const struct json *changes,
			  struct sandbox *sandbox, struct error *err)
{
	if (sandbox_load(dir, sandbox, err) < 0 ||
	    sandbox_apply_changes(store, sandbox, changes, err) < 0)
		return -1;
	lifecycle_policy_start_ttl(&sandbox->lifecycle);
	return sandbox_save(dir, sandbox, DURABLE, err);
}

/* The values of annotations are private to their writer, so the audit log gets only their names. */
static int audit_changes(const struct store *store, int dir, const struct json *changes,
			 struct error *err)
{
	autojson struct json *shown = json_copy(changes);
	autolist struct list names = { 0 };
	autobuf struct buf text = { 0 };

	json_each(annotation, json_get(changes, "notes"))
		list_add(&names, annotation->key);
	json_remove(shown, "notes");
	if (names.count)
		json_add_list(shown, "notes", &names);
	json_write(&text, shown);
	return sandbox_audit_dir(store, dir, "sandbox.set", buf_string(&text), err);
}

/*
 * This comes before the record is saved, so that new idle stages never see the old time of last
 * use. The changes are tried on a copy first, so that invalid changes do not restart the clock.
 */
static int restart_idle_clock(const struct store *store, int dir, const struct json *changes,
			      struct error *err)
{
	autosandbox struct sandbox copy;

	if (sandbox_load(dir, &copy, err) < 0 ||
	    sandbox_apply_changes(store, &copy, changes, err) < 0)
		return -1;
	return state_record_use(store, dir, err);
}

int sandbox_update(const struct store *store, int dir, const char *id, const struct json *changes,
		   struct error *err)
{
	autojson struct json *request = supervisor_new_request_since(
		"set", resize_is_requested(changes) ? VOLUMES_SUPERVISOR_VERSION
						    : lifecycle_policy_version_needed(changes));
	autosandbox struct sandbox sandbox = { 0 };
	autobuf struct buf text = { 0 };
	autoclose int lock = -1;

	json_write(&text, changes);

	autoclose int file = memfd_from_buf(&text, err);

	if (file < 0 || audit_changes(store, dir, changes, err) < 0 ||
	    sandbox_request_or_lock(store, dir, id, request, file, &lock, err) < 0 ||
	    (lock >= 0 && idle_clock_restarted_by(changes) &&
	     restart_idle_clock(store, dir, changes, err) < 0))
		return -1;
	return lock < 0 ? 0 : sandbox_update_record(store, dir, changes, &sandbox, err);
}
