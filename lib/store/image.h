/* The btrfs image ROOT.img, mounted on ROOT, for hosts where ROOT is on another filesystem. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

bool image_exists(const char *root);
bool image_is_mounted(const char *root);

/* RESERVE is what these leave free on the filesystem that holds the image. */
int image_create(const char *root, uint64_t size, uint64_t reserve, struct error *err);
/* Grows the image, in steps, until WANTED bytes are free in it or there is no more room. */
int image_grow(const char *root, uint64_t wanted, uint64_t reserve, struct error *err);

/* Does nothing if it is mounted. */
int image_mount(const char *root, struct error *err);
/* Unmounts and deletes it. */
int image_destroy(const char *root, struct error *err);
