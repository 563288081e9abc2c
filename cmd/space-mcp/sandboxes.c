/* The MCP tools create, fork, checkpoint, rollback, list and remove. */
#include <inttypes.h>

#include "base/text.h"
#include "job.h"
#include "policy/ceiling.h"
#include "tenant/policy_check.h"
#include "warnings.h"

static uint64_t count_of(const struct json *array)
{
	uint64_t count = 0;

	json_each(item, array)
		count++;
	return count;
}

static struct json *own_sandboxes(const struct job *job, struct error *err)
{
	autojson struct json *rows = job_call_for_rows(job, CALL("ls", NULL), err);
	struct json *own = rows ? json_new(JSON_ARRAY) : NULL;

	json_each(row, rows)
		if (server_owns(job->server, json_string(row, "name", ""),
				json_string(row, "scope", "/")))
			json_add(own, NULL, json_copy(row));
	return own;
}

/*
 * Runs CALL, which creates COUNT sandboxes, unless that would exceed --max-sandboxes. Takes
 * ownership of CALL, and returns the new names. If the job is cancelled meanwhile, the new
 * sandboxes are removed.
 */
static struct json *create_within_limit(const struct job *job, struct json *call, uint64_t count,
					struct error *err)
{
	const uint64_t max_sandboxes = job->server->options->max_sandboxes;
	autojson struct json *owned_call = call;
	autoclose int lock = job_lock(job, "sandboxes", err);
	autojson struct json *own = lock < 0 ? NULL : own_sandboxes(job, err);

	if (!own)
		return NULL;
	if (count_of(own) + count > max_sandboxes) {
		error_set(err, STATUS_NO_CAPACITY,
			  "you have %" PRIu64 " of at most %" PRIu64
			  " sandboxes, and asked for %" PRIu64
			  " more; remove some first (call list to see them, including sandboxes "
			  "from earlier sessions)",
			  count_of(own), max_sandboxes, count);
		return NULL;
	}

	autojson struct json *created = job_call_for_rows(job, take(owned_call), err);
	struct json *names = created ? json_new(JSON_ARRAY) : NULL;
	const bool cancelled = job_cancelled(job);

	json_each(row, created) {
		json_add_string(names, NULL, json_string(row, "name", ""));
		if (cancelled)
			job_call(job, CALL("rm", json_string(row, "id", "")), err);
	}
	return names;
}

/*
 * The suffix is random. With a counter, a name that a model remembers could later be reused for
 * another sandbox.
 */
static char *new_name(const struct job *job)
{
	uint32_t number;

	random_bytes(&number, sizeof number);
	return format_string("%s-%09" PRIu32, job->server->name, number % 1000000000);
}

/*
 * Returns the operator's policy, changed to allow only HOSTS. Fails if HOSTS include anything that
 * the operator's policy does not allow.
 */
static struct json *narrow_policy(const struct policy *operator_policy, const struct json *hosts,
				  struct error *err)
{
	autopolicy struct policy policy = policy_copy(operator_policy);
	struct open_ranges open_ranges;

	if (policy_load_open_ranges(&open_ranges, err) < 0)
		return NULL;
	policy_allow_nothing(&policy);
	json_each(host, hosts)
		if (rules_add_host(&policy.allow, host->text, err) < 0)
			return NULL;
	if (ceiling_enforce(&(struct ceiling){ operator_policy, &open_ranges }, &policy, err) < 0) {
		error_prefix(err, "only the operator can allow more network access");
		return NULL;
	}
	return policy_to_json(&policy);
}

struct json *do_create(const struct job *job, struct error *err)
{
	const struct server *server = job->server;
	const struct json *hosts = json_get(job->arguments, "allow");
	struct json *policy = hosts ? narrow_policy(&server->policy, hosts, err)
				    : policy_to_json(&server->policy);

	if (!policy)
		return NULL;

	autofree char *name = new_name(job);
	struct json *spec = json_copy(server->spec);

	json_add_string(spec, "name", name);
	json_add(spec, "policy", policy);

	autojson struct json *names =
		create_within_limit(job, CALL("create", NULL, { "input", spec }), 1, err);

	return names ? OBJECT({ "sandbox", json_of_string(name) }) : NULL;
}

static struct json *chosen_checkpoint(const struct job *job)
{
	return json_copy(json_get(job->arguments, "checkpoint"));
}

struct json *do_fork(const struct job *job, struct error *err)
{
	const uint64_t count = json_number(job->arguments, "count", 1);
	autofree char *name = new_name(job);
	autofree char *name_option = format_string("name=%s", name);
	autofree char *count_option = format_string("count=%" PRIu64, count);
	struct json *names = create_within_limit(
		job,
		CALL("fork", job->sandbox.id, { "checkpoint", chosen_checkpoint(job) },
		     { "options", STRING_ARRAY(name_option, count_option) },
		     { "input", json_new(JSON_OBJECT) }),
		count, err);

	return names ? OBJECT({ "sandboxes", names }) : NULL;
}

struct json *do_checkpoint(const struct job *job, struct error *err)
{
	const char *id = job->sandbox.id, *name = json_string(job->arguments, "checkpoint", "");
	autoclose int lock = job_lock(job, id, err);
	autojson struct json *checkpoints =
		lock < 0 ? NULL : job_call_for_rows(job, CALL("checkpoints", id), err);
	uint64_t named = 0;

	if (!checkpoints)
		return NULL;
	json_each(checkpoint, checkpoints)
		named += !json_true(checkpoint, "automatic");
	if (named >= MAX_CHECKPOINTS) {
		error_set(err, STATUS_NO_CAPACITY,
			  "a sandbox can have at most %d checkpoints; remove one first",
			  MAX_CHECKPOINTS);
		return NULL;
	}
	if (job_call(job, CALL("checkpoint-as", id, { "operands", STRING_ARRAY(name) }), err) < 0)
		return NULL;
	return json_copy(job->arguments);
}

static struct json *call_with_checkpoint(const struct job *job, const char *form, struct error *err)
{
	struct json *call = CALL(form, job->sandbox.id, { "checkpoint", chosen_checkpoint(job) });

	return job_call(job, call, err) < 0 ? NULL : json_copy(job->arguments);
}

struct json *do_rollback(const struct job *job, struct error *err)
{
	return call_with_checkpoint(job, "rollback", err);
}

struct json *do_remove(const struct job *job, struct error *err)
{
	return call_with_checkpoint(
		job, json_get(job->arguments, "checkpoint") ? "checkpoint-rm" : "rm", err);
}

static struct json *describe(const struct job *job, const struct json *row, const struct json *all)
{
	/* An error is ignored: a sandbox that is being removed is listed with no checkpoints. */
	autojson struct json *checkpoints = job_call_for_rows(
		job, CALL("checkpoints", json_string(row, "id", "")), &(struct error){ 0 });
	struct json *names = json_new(JSON_ARRAY);
	const struct json *parent = NULL;

	json_each(checkpoint, checkpoints)
		json_add_string(names, NULL, json_string(checkpoint, "name", ""));
	json_each(other, all)
		if (same(json_string(other, "id", ""), json_string(row, "parent", "")))
			parent = other;
	warnings_check_row(job, row);
	return OBJECT({ "sandbox", json_copy_field(row, "name") },
		      { "state", json_copy_field(row, "state") },
		      { "created_at", json_copy_field(row, "created_at") },
		      { "used_at", json_copy_field(row, "used_at") },
		      { "forked_from", json_copy(json_get(parent, "name")) },
		      { "checkpoints", names });
}

struct json *do_list(const struct job *job, struct error *err)
{
	autojson struct json *own = own_sandboxes(job, err);

	if (!own)
		return NULL;

	struct json *sandboxes = json_new(JSON_ARRAY);

	json_each(row, own)
		json_add(sandboxes, NULL, describe(job, row, own));
	return OBJECT({ "sandboxes", sandboxes });
}
