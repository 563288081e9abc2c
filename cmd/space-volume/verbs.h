/* The verbs of space-volume. Each returns 0 on success, or -1 with ERR set. */
#pragma once

#include "cli/listing.h"
#include "rootfs/ext4.h"
#include "volume/volume.h"

struct job {
	struct store store;
	char **operands; /* those after the verb */
	struct scope scope;
	uint64_t size_bytes;
	const char *from;
	struct owner_option {
		bool given;
		struct file_owner ids;
	} owner;
	bool force;
	struct listing listing;
};

typedef int verb_function(struct job *job, struct error *err);

verb_function verb_create, verb_clone;		   /* create.c */
verb_function verb_resize, verb_save, verb_remove; /* change.c */
verb_function verb_list, verb_show;		   /* list.c */

/*
 * list.c: returns an array with each attachment of a volume to a sandbox. An entry has `volume_id`,
 * `sandbox`, `name`, `path` and `mode`, but only the first and the last for a sandbox that the
 * caller may not see.
 */
struct json *find_attachments(const struct store *store);
/* Prints the volume as JSON if --json was given, and otherwise its reference if it IS_NEW. */
void print_result(const struct store *store, const struct volume *volume, bool is_new);

/* create.c: creates VOLUME, whose name, scope and size are set, as a reflink of the open file
 * IMAGE. */
int create_from_image(const struct store *store, struct volume *volume, int image,
		      struct error *err);

/* For a client: has the server run the verb, and returns the exit status. In create.c. */
int run_on_server(const struct job *job);
