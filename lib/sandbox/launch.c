#include "sandbox/launch.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/sysinfo.h>

#include "base/text.h"
#include "sandbox/names.h"
#include "sandbox/remove.h"
#include "sandbox/snapshot.h"
#include "store/audit.h"

int brood_open(struct brood *brood, const struct store *store, const struct sandbox *model,
	       size_t count, const struct supervisor_limits *limits, struct error *err)
{
	*brood = (struct brood){ .members = allocate(count * sizeof *brood->members),
				 .slots = allocate(count * sizeof *brood->slots) };
	if (store_make_room(store, limits->min_free, limits->min_free, err) < 0 ||
	    capacity_claim(store, &limits->capacity, model->resources.memory_bytes, brood->slots,
			   count, err) < 0)
		return -1;
	while (brood->count < count)
		brood->members[brood->count++] =
			(struct member){ .sandbox = sandbox_copy(model), .leash = -1 };
	return 0;
}

static int start(struct member *member, const struct store *store, int from, bool with_memory,
		 struct charge charge, const struct supervisor_limits *limits, struct error *err)
{
	struct sandbox *sandbox = &member->sandbox;

	COPY_INTO(sandbox->created_at, timestamp_now().text);
	terms_begin(&sandbox->terms);
	if (stage_open(&member->stage, store, sandbox->id, err) < 0 ||
	    sandbox_save(member->stage.dir, sandbox, UNSYNCED, err) < 0 ||
	    snapshot_share(from, member->stage.dir, with_memory, err) < 0)
		return -1;
	charge.dir = member->stage.dir;
	member->leash = supervisor_start(store, &charge, limits, err);
	return member->leash < 0 ? -1 : 0;
}

static int publish(struct member *member, const struct store *store, struct error *err)
{
	const struct sandbox *sandbox = &member->sandbox;
	autojson struct json *record = sandbox_audit_record(
		sandbox, *sandbox->parent ? "sandbox.fork" : "sandbox.create", NULL);

	json_add_string(record, "detail", *sandbox->parent ? sandbox->parent : sandbox->template);
	json_add_list(record, "secrets", &sandbox->secrets);
	return name_publish(&member->stage, sandbox, err) < 0 ? -1
							      : audit_write(store, record, err);
}

static int launch(struct brood *brood, const struct store *store, int from, bool with_memory,
		  const struct supervisor_limits *limits, struct error *err)
{
	/* More at once would only keep each other from answering in time. */
	const size_t at_once = brood->count > 1 ? 4 * (size_t)get_nprocs() : 1;
	autoclose int verdict = verdict_open(false, err);

	if (verdict < 0)
		return -1;
	for (size_t started = 0, ready = 0; ready < brood->count; ready++) {
		for (; started < brood->count && started < ready + at_once; started++) {
			struct member *member = &brood->members[started];
			const struct charge charge = { member->sandbox.id, -1,
						       brood->slots[started], verdict };

			if (start(member, store, from, with_memory, charge, limits, err) < 0)
				return -1;
		}
		if (supervisor_await(brood->members[ready].leash, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < brood->count; i++)
		if (publish(&brood->members[i], store, err) < 0)
			return -1;
	return eventfd_write(verdict, 1) < 0 ? fail_errno(err, "tell the supervisors") : 0;
}

int brood_launch(struct brood *brood, const struct store *store, int from, bool with_memory,
		 const struct supervisor_limits *limits, struct error *err)
{
	if (launch(brood, store, from, with_memory, limits, err) == 0)
		return 0;
	brood_undo(brood, store);
	return -1;
}

void brood_undo(struct brood *brood, const struct store *store)
{
	for (struct member *member = brood->members; member < brood->members + brood->count;
	     member++) {
		if (member->leash >= 0)
			sandbox_remove(store, member->stage.dir, member->sandbox.id, NULL);
		close_fd(&member->leash);
		stage_close(&member->stage);
	}
}

void brood_free(struct brood *brood)
{
	for (size_t i = 0; i < brood->count; i++) {
		stage_close(&brood->members[i].stage);
		close_fd(&brood->slots[i]);
		close_fd(&brood->members[i].leash);
		sandbox_free(&brood->members[i].sandbox);
	}
	free(brood->members);
	free(brood->slots);
	*brood = (struct brood){ 0 };
}
