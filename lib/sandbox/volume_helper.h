/*
 * A helper sandbox: an ephemeral sandbox of the default template, without network access, that
 * mounts one volume. The host needs it because it never mounts what a guest has written.
 */
#pragma once

#include "sandbox/volume_request.h"

#define VOLUME_HELPER_PATH "/volume"

struct volume_helper {
	struct sandbox_ref ref;
	char id[ID_SIZE];
	int owner_fd;
};

#define autovolumehelper CLEANUP(volume_helper_close)
#define VOLUME_HELPER_INIT \
	{ \
		.ref.dir = -1, .owner_fd = -1 \
	}

int volume_helper_start(struct volume_helper *helper, const struct store *store,
			const struct scope *scope, const struct volume_requests *volumes,
			struct error *err);
/* Removes the sandbox, which checks in a volume in rw mode. */
int volume_helper_end(struct volume_helper *helper, struct error *err);
/* Like volume_helper_end(), but ignores a failure. */
void volume_helper_close(struct volume_helper *helper);
