/*
 * The encryption of a store image, with cryptsetup(8). LOOP is the loop device of the image. The
 * key is needed only to format and to open an image.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/units.h"

/* The file system starts at this offset in an encrypted image. */
#define LUKS_HEADER_SIZE (16 * MIB)

bool luks_is_encrypted(int image);
/* Fails, with advice, if there is no key with which to create an encrypted image. */
int luks_require_key(struct error *err);
/* Makes the image an encrypted one that holds an empty btrfs. */
int luks_format(int loop, struct error *err);
/* Returns the kernel's name of the decrypted device, such as dm-0, for the caller to free. */
char *luks_open(const char *root, int loop, struct error *err);
/* Removes the decrypted device, and with it the key in the kernel, as soon as nothing uses it. */
void luks_close_when_unused(int loop);
/* Makes the decrypted device follow a change of LOOP's size. Does nothing for a plain image. */
int luks_resize(int loop, struct error *err);
