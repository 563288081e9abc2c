/*
 * The files that a guest can write: the root disk, which has the index 0, and then the writable
 * volume drives. None of these functions allocates memory, so the supervisor's threads can use
 * them.
 */
#pragma once

#include "guest/protocol.h"

#define WRITABLE_IMAGES (1 + WRITABLE_VOLUME_DRIVES)

/* A descriptor is -1 if the VM has no such drive. */
struct disk_images {
	int fds[WRITABLE_IMAGES];
};

#define DISK_IMAGES_INIT \
	{ \
		.fds = { [0 ... WRITABLE_IMAGES - 1] = -1 } \
	}

struct disk_activity {
	uint64_t stamp;	     /* changes whenever an image is written */
	uint64_t written_ms; /* the time of the latest write */
	uint64_t allocated_bytes;
};

/* Returns the path of an image, relative to the sandbox's directory. */
const char *disk_image_path(size_t index);
int disk_images_open(struct disk_images *images, int dir, struct error *err);
void disk_images_close(struct disk_images *images);
/* This does not wait for the disk. */
struct disk_activity disk_images_activity(const struct disk_images *images);
/* Calls extent_write_back() for each image in DIR. */
void disk_images_write_back(int dir);
