#include "volume/rollback.h"

#include "base/text.h"
#include "volume/drive_files.h"
#include "volume/writer.h"

/* Returns how the volume has changed, or NULL if only the sandbox has written to it. */
static const char *find_change(const struct store *store, const char *sandbox_id,
			       const struct attachment *attachment, uint64_t since)
{
	struct volume volume;
	struct error err;

	if (!volume_writer_is_set(store, sandbox_id, attachment) ||
	    volume_load(store, attachment->name, &attachment->scope, &volume, &err) < 0)
		return "has been detached";
	return volume.written_at && volume.written_at >= since ? "has been written to from outside"
							       : NULL;
}

int volume_rollback_check(const struct store *store, const char *sandbox_id, int next,
			  struct error *err)
{
	struct attachments wanted;

	if (attachments_load(next, &wanted, err) < 0)
		return -1;
	items_each(attachment, &wanted.items[0], wanted.count) {
		const char *change = attachment->mode == VOLUME_RW
					     ? find_change(store, sandbox_id, attachment,
							   drive_files_captured_at(next))
					     : NULL;

		if (change)
			return fail_with_reason(
				err, REASON_VOLUME_CHANGED, STATUS_CONFLICT,
				"volume %s %s since the checkpoint, and a rollback would discard what "
				"others have written; --copy-volumes leaves the volume alone, and gives "
				"the sandbox a private copy",
				attachment->name, change);
	}
	return 0;
}

static int find_released(int dir, int next, struct attachments *released, struct error *err)
{
	struct attachments current, wanted;

	released->count = 0;
	if (attachments_load(dir, &current, err) < 0 || attachments_load(next, &wanted, err) < 0)
		return -1;
	items_each(attachment, &current.items[0], current.count) {
		const struct attachment *later = attachments_find(&wanted, attachment->name);

		if (attachment->mode == VOLUME_RW &&
		    !(later && later->mode == VOLUME_RW && same(later->id, attachment->id)))
			released->items[released->count++] = *attachment;
	}
	return 0;
}

bool volume_rollback_releases_any(int dir, int next)
{
	struct attachments released;

	return find_released(dir, next, &released, NULL) == 0 && released.count;
}

/* The link `writer` stays, so that the rollback can be undone until someone else uses the volume.
 */
int volume_rollback_prepare(const struct store *store, const char *sandbox_id, int dir, int next,
			    struct error *err)
{
	struct attachments released;

	if (volume_rollback_check(store, sandbox_id, next, err) < 0 ||
	    find_released(dir, next, &released, err) < 0)
		return -1;
	items_each(attachment, &released.items[0], released.count)
		if (volume_writer_check_in(store, dir, sandbox_id, attachment, false, err) < 0)
			return -1;
	return 0;
}
