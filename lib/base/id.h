/* Random bytes, and IDs: a prefix and a version 7 UUID, so that they sort by age. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ID_SIZE 48 /* holds any ID and its NUL */

void random_bytes(void *bytes, size_t size);
void id_generate(char id[ID_SIZE], const char *prefix);
bool id_valid(const char *id, const char *prefix);
