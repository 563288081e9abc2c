/*
 * Copies files between the host and a sandbox for space-cp and space-run, by the rules of
 * space-cp(1).
 */
#pragma once

#include "filestream/client_files.h"
#include "sandbox/lifecycle.h"
#include "volume/attachment.h"

struct file_copy {
	const char *user, *workdir;
	const struct attachment *volume; /* as in struct guest_service_request */
	bool follow;
	struct list excluded;		/* patterns for glob_covers() */
	bool gitignore;			/* only for a copy to the guest */
	uint64_t timeout_ms, max_bytes; /* 0 is no timeout, and the default size limit */
	uint64_t skipped;		/* each copy adds the entries that it has skipped */
	/*
	 * If not null, a copy to the host fails unless its destination still resolves to this path.
	 * An earlier copy may have brought a symbolic link from the guest, which must not redirect
	 * it.
	 */
	const char *resolved_path;
};

/* In both directions, a HOST_PATH of "-" means a tar archive on stdin or stdout. */
int file_copy_to_guest(const struct sandbox_ref *target, const char *host_path, const char *path,
		       struct file_copy *file_copy, struct error *err);
/* Fails if HOST_PATH is not writable, so that a tool can find that out before it does any work. */
int file_copy_check_destination(const char *host_path, struct error *err);
int file_copy_from_guest(const struct sandbox_ref *target, const char *path, const char *host_path,
			 struct file_copy *file_copy, struct error *err);

/*
 * For a client: these offer the host's side of the two copies to the served tool. FILE_COPY and
 * RESOLVED_PATH are borrowed. A tar archive on stdout needs no offer.
 */
void file_copy_offer_source(struct file_offers *offers, const char *host_path,
			    const struct file_copy *file_copy);
void file_copy_offer_destination(struct file_offers *offers, const char *path,
				 const char *host_path, const char *resolved_path);
