#include "sandbox/prewarmed.h"

#include <errno.h>
#include <string.h>

#include "base/process.h"
#include "base/sync.h"
#include "base/text.h"
#include "guest/stream.h"
#include "layout/layout.h"
#include "sandbox/base_snapshot.h"
#include "sandbox/guest_call.h"
#include "sandbox/remove.h"
#include "snapshot/snapshot.h"

#define CLAIM_TIMEOUT SECONDS(30)
#define WARM_UP_TIMEOUT SECONDS(60)

/*
 * A pre-warmed VM does not survive a reboot of the host, so its name need not identify the host,
 * and a claim need not inspect the host.
 */
char *prewarmed_prefix(const struct sandbox *model)
{
	autofree char *key = base_snapshot_key_with_hash(model, vm_assets_hash(&model->vm_assets));

	return format_string("%s+", key);
}

char *prewarmed_path(const struct sandbox *prewarmed)
{
	autofree char *prefix = prewarmed_prefix(prewarmed);

	return format_string(PREWARMED_DIR "/%s%s", prefix, prewarmed->id);
}

/* It is no error if the template lacks the program. */
static int run_warm_up_command(int dir, const char *const *argv, struct error *err)
{
	const deadline_t deadline = deadline_in(2 * WARM_UP_TIMEOUT);
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	struct buf *out = &guest.call.out;
	const size_t frame_start = protocol_begin_request(out, FRAME_EXEC);
	struct frame frame = { 0 };
	uint64_t flags;

	field_add_number(out, FIELD_FLAGS, COMMAND_WARM_UP | COMMAND_NO_INPUT);
	field_add_number(out, FIELD_TIMEOUT, WARM_UP_TIMEOUT);
	while (*argv)
		field_add_string(out, FIELD_ARG, *argv++);
	frame_end(out, frame_start);
	if (guest_call_begin(&guest, dir, &flags, err) < 0)
		return err->status == STATUS_NO_COMMAND || err->status == STATUS_CANNOT_RUN ? 0
											    : -1;
	while (frame.type != FRAME_ENDED)
		if (!deadline_left(deadline) || stream_next(&guest.call, &frame, deadline, err) < 0)
			return fail(err, STATUS_FAILED,
				    "the guest did not finish a warm-up command");
	return 0;
}

/*
 * Faults in the pages, and under emulation the translated code, that the first command would
 * otherwise wait for. Then pauses the VM.
 */
static int warm_up(int dir, struct error *err)
{
	autojson struct json *pause = supervisor_new_request("pause");

	if (run_warm_up_command(dir, ARGV("true"), err) < 0 ||
	    run_warm_up_command(dir, ARGV("sh", "-c", ":"), err) < 0 ||
	    run_warm_up_command(dir, ARGV("true"), err) < 0)
		return -1;
	return supervisor_ask(dir, pause, -1, err);
}

/* Whatever is synced now does not add to the sync that a claim has to wait for. */
static int sync_ahead(int dir, struct error *err)
{
	const struct sync_target targets[] = { { dir, "." }, { dir, DISK_FILE } };

	return sync_together(targets, COUNT(targets), err);
}

int prewarmed_create(const struct store *store, const struct sandbox *model, bool background,
		     const struct supervisor_limits *limits, struct error *err)
{
	struct sandbox blank = { .resources = model->resources,
				 .vm_assets = model->vm_assets,
				 .startup = model->startup,
				 .prewarmed = true,
				 .background = background };
	autostaging struct staging staging = { 0 };

	id_generate(blank.id, SANDBOX_ID_PREFIX);
	COPY_INTO(blank.digest, model->digest);

	autoclose int base = base_snapshot_ensure(store, model, limits, err);

	if (base < 0 || store_ensure_free_space(store, limits->min_free, limits->min_free, err) < 0)
		return -1;

	autofree char *path = prewarmed_path(&blank);
	autoclose int confirm_fd = supervisor_open_confirm_fd(false, err);

	if (confirm_fd < 0 || staging_open(&staging, store, blank.id, err) < 0 ||
	    sandbox_save(staging.dir, &blank, UNSYNCED, err) < 0 ||
	    snapshot_clone(base, staging.dir, true, err) < 0)
		return -1;

	autoclose int owner_fd = supervisor_start(
		store, &(struct supervisor_args){ blank.id, staging.dir, -1, confirm_fd }, limits,
		err);

	if (owner_fd >= 0 && supervisor_wait_ready(owner_fd, err) == 0 &&
	    warm_up(staging.dir, err) == 0 && sync_ahead(staging.dir, err) == 0 &&
	    staging_publish(&staging, path, err) == 0)
		return 0;
	sandbox_remove(store, staging.dir, blank.id, NULL);
	return -1;
}

static int connect_to(const struct store *store, const char *path)
{
	autoclose int dir = dir_open(store->dir, path, NULL);

	return dir < 0 ? -1 : supervisor_connect(dir);
}

bool prewarmed_is_alive(const struct store *store, const char *name)
{
	autofree char *path = format_string(PREWARMED_DIR "/%s", name);
	autoclose int dir = dir_open(store->dir, path, NULL);

	return state_read(dir).state == STATE_PAUSED;
}

int prewarmed_remove(const struct store *store, const char *name, struct error *err)
{
	autofree char *path = format_string(PREWARMED_DIR "/%s", name);
	const char *own_id = strrchr(name, '+');
	autostaging struct staging staging = { 0 };

	if (!own_id || !id_valid(++own_id, SANDBOX_ID_PREFIX))
		return tree_remove(store->dir, path, err);
	if (staging_adopt(&staging, store, own_id, path, err) < 0)
		return err->cause == ENOENT ? 0 : -1;
	return sandbox_remove(store, staging.dir, own_id, err);
}

int prewarmed_take(struct staging *staging, const struct store *store,
		   const struct sandbox *sandbox, struct error *err)
{
	autofree char *prefix = prewarmed_prefix(sandbox);
	autolist struct list names = { 0 };

	dir_list(store->dir, PREWARMED_DIR, &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		autofree char *path = format_string(PREWARMED_DIR "/%s", names.items[i]);
		/*
		 * Connect before taking the VM, so that it is never out of the pool without a
		 * connection whose closing would remove it.
		 */
		autoclose int connection =
			starts_with(names.items[i], prefix) ? connect_to(store, path) : -1;

		if (connection >= 0 && staging_adopt(staging, store, sandbox->id, path, NULL) == 0)
			return take_fd(&connection);
	}
	return fail_with_cause(err, ENOENT, STATUS_NOT_FOUND, "no matching pre-warmed VM is ready");
}

static int fail_unusable(struct error *err)
{
	return fail_with_cause(err, ENOENT, STATUS_NOT_FOUND, "the pre-warmed VM is unusable");
}

int prewarmed_begin_claim(int connection, int slot, const struct supervisor_limits *limits,
			  struct error *err)
{
	autojson struct json *request = supervisor_new_request_since("claim", 2);
	autofree char *settings = settings_dir();

	json_add_number(request, "min_free", limits->min_free);
	json_add_string(request, "etc", settings);
	return json_send(connection, request, slot) < 0 ? fail_unusable(err) : 0;
}

int prewarmed_finish_claim(int connection, struct error *err)
{
	autoclose int confirm_fd = -1;
	struct error answer;

	if (supervisor_read_reply(connection, &confirm_fd, deadline_in(CLAIM_TIMEOUT), &answer) <
		    0 ||
	    confirm_fd < 0)
		return fail_unusable(err);
	return take_fd(&confirm_fd);
}
