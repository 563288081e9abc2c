/*
 * The volumes that are attached to a sandbox. Neither VMM can add a drive to a restored VM, so
 * every VM has VOLUME_DRIVES spare drives, and a volume is attached by reflinking it into the file
 * of a drive that the VMM already has open.
 *
 * Those files and the list of attachments are in one subdirectory, which is replaced with one
 * rename. It is part of the VM's state, like `disk`, so snapshots have it too. A parameter DIR is
 * the directory of a sandbox or of a snapshot.
 */
#pragma once

#include "guest/protocol.h"
#include "volume/volume.h"

#define MAX_MOUNT_PATH 255
#define NO_VOLUME_DRIVES \
	"the VM is from an earlier release, and has no drives for volumes; run space-init"

enum volume_mode {
	VOLUME_RW,  /* the sandbox is the volume's writer; see writer.h */
	VOLUME_RO,  /* the drive is read-only */
	VOLUME_COW, /* the sandbox has a private copy */
	VOLUME_MODES,
};

extern const char *const volume_mode_names[VOLUME_MODES];
extern const struct json_codec json_as_volume_mode;

struct attachment {
	char id[ID_SIZE]; /* new each time that a volume is attached */
	char volume_id[ID_SIZE];
	char name[MAX_VOLUME_NAME + 1];
	struct scope scope;
	uint64_t version; /* of the volume, when it was attached */
	char path[MAX_MOUNT_PATH + 1];
	enum volume_mode mode;
	uint64_t drive, size_bytes;
};

/* A volume that is mounted below another comes after it. */
struct attachments {
	struct attachment items[VOLUME_DRIVES];
	size_t count;
};

/* The file of each drive, relative to DIR. The last part of the path is the drive's ID in the VMM.
 */
extern const char *const volume_drive_files[VOLUME_DRIVES];

/* Checks a path at which to mount a volume, and copies its canonical form into PATH. */
int mount_path_parse(const char *text, char path[MAX_MOUNT_PATH + 1], struct error *err);

/* Returns the attachment in the form of the option --volume, for the caller to free. */
char *attachment_format(const struct attachment *attachment);
struct json *attachment_to_json(const struct attachment *attachment);
int attachment_from_json(const struct json *object, struct attachment *attachment,
			 struct error *err);
struct json *attachments_to_json(const struct attachments *attachments);
/* Checks ARRAY as untrusted input. A null ARRAY is an empty list. */
int attachments_from_json(const struct json *array, struct attachments *attachments,
			  struct error *err);

int attachments_load(int dir, struct attachments *attachments, struct error *err);
int attachments_save(int dir, const struct attachments *attachments, enum durability durability,
		     struct error *err);

/* Returns the attachment with that volume name, volume ID or mount path, or NULL. */
struct attachment *attachments_find(struct attachments *attachments, const char *reference);
bool attachments_have_mode(const struct attachments *attachments, enum volume_mode mode);
/* Chooses a drive for ATTACHMENT and appends it, unless it conflicts with the others. */
int attachments_append(struct attachments *attachments, struct attachment *attachment,
		       struct error *err);
void attachments_remove(struct attachments *attachments, const struct attachment *attachment);
