/*
 * Gives the host access to the files of a volume, by way of a sandbox that has mounted it. See
 * `volume` in struct guest_service_request.
 */
#pragma once

#include "sandbox/volume_helper.h"
#include "volume/writer.h"

struct volume_access {
	struct sandbox_ref sandbox; /* borrows from the fields below */
	struct attachment attachment;

	struct volume volume;
	struct volume_helper helper;
	struct volume_writer writer;
	int turn; /* the lock that makes other processes wait to write through a helper */
};

#define autovolumeaccess CLEANUP(volume_access_close)
#define VOLUME_ACCESS_INIT \
	{ \
		.helper = VOLUME_HELPER_INIT, .writer = VOLUME_WRITER_INIT, .turn = -1 \
	}

/*
 * For reading, a helper sandbox gets a private copy of the volume. For writing, the volume's writer
 * is used, and a helper becomes the writer if there is none. REFERENCE is as for volume_find().
 */
int volume_access_begin(struct volume_access *access, const struct store *store,
			const char *reference, bool writes, struct error *err);
/* On success, what was written is in the volume. */
int volume_access_end(struct volume_access *access, struct error *err);
void volume_access_close(struct volume_access *access);
