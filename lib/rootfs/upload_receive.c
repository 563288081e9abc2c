/* The served tool's side of upload.h. */
#include "rootfs/upload.h"

#include "base/io.h"
#include "base/units.h"
#include "layout/layout.h"
#include "rootfs/extract.h"

#define RESERVATION_STEP (32 * MIB)

static int receive_data(struct agent_call *call, const struct store *store, int file,
			struct error *err)
{
	uint64_t size = 0, reserved = 0;
	struct frame frame = { 0 };

	while (stream_next(call, &frame, NEVER, err) == 0) {
		if (frame.type != FRAME_DATA)
			return frame.type == FRAME_DONE ? 0 : protocol_violation(err);
		size += frame.size;
		if (size > reserved && require_free_space(store, RESERVATION_STEP, err) < 0)
			return -1;
		reserved += size > reserved ? RESERVATION_STEP : 0;
		if (write_all(file, frame.data, frame.size) < 0)
			return fail_errno(err, "cannot copy the upload into the store");
	}
	return -1;
}

int upload_receive_file(struct agent_call *call, const struct staging *staging, struct error *err)
{
	autoclose int file = file_open(staging->dir, IMPORT_INPUT_FILE, O_RDWR | O_CREAT, err);

	if (file < 0 || receive_data(call, staging->store, file, err) < 0)
		return client_files_fail(call, err);
	return take_fd(&file);
}

char *upload_receive_directory(const struct store *store, const char *name, struct staging *staging,
			       struct error *err)
{
	if (staging_open(staging, store, NULL, err) < 0 ||
	    dir_create(staging->dir, IMPORT_ROOT_DIR, 0755, err) < 0)
		return NULL;

	autoclose int tree = dir_open(staging->dir, IMPORT_ROOT_DIR, err);
	struct agent_call *call = tree < 0 ? NULL : client_files_begin(name, NULL, err);
	autoclose int archive = call ? upload_receive_file(call, staging, err) : -1;

	if (archive < 0 ||
	    extract_archive(store, &(struct extract_params){ archive, tree, NULL }, err) < 0 ||
	    tree_remove(staging->dir, IMPORT_INPUT_FILE, err) < 0)
		return NULL;
	return format_string("%s/" IMPORT_ROOT_DIR, staging->path);
}
