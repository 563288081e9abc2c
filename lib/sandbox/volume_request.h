/* Turns what a user has asked to attach into volumes that have been found and opened. */
#pragma once

#include "record/record.h"
#include "volume/mount_spec.h"

struct volume_request {
	struct attachment attachment;
	int image; /* as for volume_attach(); -1 in rw mode */
};

/* A zeroed struct is an empty list. */
struct volume_requests {
	struct volume_request items[VOLUME_DRIVES];
	size_t count;
};

#define autovolumerequests CLEANUP(volume_requests_free)

/* Appends the volume that SPEC names, for a sandbox in SCOPE. */
int volume_requests_add(struct volume_requests *requests, const struct store *store,
			const struct scope *scope, const struct mount_spec *spec,
			struct error *err);
/* Appends each mount spec of the array SPECS, which may be null, in the order of their paths. */
int volume_requests_add_all(struct volume_requests *requests, const struct store *store,
			    const struct scope *scope, const struct json *specs, struct error *err);
void volume_requests_free(struct volume_requests *requests);

/*
 * Returns a descriptor of an image with the volume's current contents, which never changes. That
 * includes what the volume's writer has written so far. Loads VOLUME again.
 */
int volume_open_contents(const struct store *store, struct volume *volume, struct error *err);
/*
 * Makes the guest of the sandbox in DIR sync its files, if it is running. A guest that does not do
 * that in time causes a warning.
 */
void sandbox_sync_if_running(int dir, const char *id);
