#include "sandbox/volume_access.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/caller.h"

/* Keeps a rollback of the writer from discarding the write; see volume/rollback.h. */
static int record_write(struct volume_access *access, const struct store *store, struct error *err)
{
	autoclose int lock = volumes_lock(store, &access->volume.scope, err);

	if (lock < 0 || volume_reload(store, &access->volume, err) < 0)
		return -1;
	access->volume.written_at = realtime_ms();
	return volume_save_record(store, &access->volume, err);
}

static int use_writer(struct volume_access *access, const struct store *store, struct error *err)
{
	struct volume_writer *writer = &access->writer;
	autoclose int lock = volumes_lock(store, &access->volume.scope, err);

	if (lock < 0 || volume_writer_find(store, &access->volume, writer, err) < 0)
		return -1;
	if (writer->dir < 0)
		return fail_try_later(err, "volume %s was being detached", access->volume.name);
	close_fd(&lock);
	close_fd(&access->turn);
	access->sandbox = (struct sandbox_ref){ store, writer->dir, writer->sandbox_id };
	access->attachment = writer->attachment;
	return record_write(access, store, err);
}

int volume_access_begin(struct volume_access *access, const struct store *store,
			const char *reference, bool writes, struct error *err)
{
	const struct scope caller = caller_scope();
	const struct volume *volume = &access->volume;
	struct mount_spec spec = { .path = VOLUME_HELPER_PATH,
				   .mode = writes ? VOLUME_RW : VOLUME_COW };
	autovolumerequests struct volume_requests requests = { 0 };

	if (volume_find(store, reference, &caller, &access->volume, err) < 0 ||
	    volume_audit(store, volume, writes ? "volume.write" : "volume.read", NULL, NULL, err) <
		    0)
		return -1;

	autofree char *lock_name = format_string("write %s", volume->id);

	COPY_INTO(spec.volume, volume->name);
	if (writes && (access->turn = store_lock(store, lock_name, err)) < 0)
		return -1;
	if (volume_requests_add(&requests, store, &volume->scope, &spec, err) < 0 ||
	    volume_helper_start(&access->helper, store, &volume->scope, &requests, err) < 0)
		return err->reason == REASON_VOLUME_IN_USE ? use_writer(access, store, err) : -1;
	access->sandbox = access->helper.ref;
	access->attachment = requests.items[0].attachment;
	return 0;
}

/* The write is recorded again, because the writer may have got a checkpoint in the middle of it. */
int volume_access_end(struct volume_access *access, struct error *err)
{
	return access->writer.dir >= 0 ? record_write(access, access->sandbox.store, err)
				       : volume_helper_end(&access->helper, err);
}

void volume_access_close(struct volume_access *access)
{
	volume_helper_close(&access->helper);
	volume_writer_close(&access->writer);
	close_fd(&access->turn);
}
