/*
 * The store image: a btrfs file system in the file ROOT.img, loop-mounted on ROOT. It is used on
 * hosts where ROOT, the store's directory, is not on btrfs.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

bool loop_image_exists(const char *root);
bool loop_image_is_mounted(const char *root);
bool loop_image_is_encrypted(const char *root);

/*
 * In these functions, RESERVE is the number of bytes to leave free on the host file system that
 * holds the image.
 */
int loop_image_create(const char *root, uint64_t size, uint64_t reserve, bool encrypted,
		      struct error *err);
/*
 * Grows the image, in multiples of 2 GiB, until WANTED bytes are free inside it or the host file
 * system has no more space. Fails at once while the image is being shrunk.
 */
int loop_image_grow(const char *root, uint64_t wanted, uint64_t reserve, struct error *err);
/*
 * Returns true if the image has been shrunk and has not grown since. Such an image should grow only
 * when it must, and not ahead of need.
 */
bool loop_image_was_shrunk(const char *root);
/*
 * Grows or shrinks the mounted image to SIZE. When shrinking, RESERVE must also stay free inside
 * the image. Fails with STATUS_NO_CAPACITY if SIZE is not possible, and if the data does not fit,
 * the message gives the smallest possible size.
 */
int loop_image_resize(const char *root, uint64_t size, uint64_t reserve, struct error *err);

/*
 * Disables discards on the loop device, and allocates any holes that the image already has. Reports
 * a warning if there is no disk space for that. Does nothing for a store that has no image.
 */
void loop_image_keep_allocated(const char *root, uint64_t reserve);

/* Mounts the image, unless it is already mounted. */
int loop_image_mount(const char *root, struct error *err);
/* Unmounts and deletes the image. */
int loop_image_destroy(const char *root, struct error *err);
