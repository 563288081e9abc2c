/*
 * Random bytes and unique IDs. An ID is a prefix followed by a version 7 UUID, so IDs with the same
 * prefix sort by creation time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ID_SIZE 48 /* holds any ID and its NUL */

void random_bytes(void *bytes, size_t size);
void id_generate(char id[ID_SIZE], const char *prefix);
/*
 * An ID's suffix is its last 12 hexadecimal digits. The IDs of a sandbox's API operations and
 * sessions have the same suffix as the sandbox's ID, so each of them shows which sandbox it belongs
 * to. The argument SUFFIX may be a whole ID.
 */
#define ID_SUFFIX_DIGITS 12
void id_generate_with_suffix(char id[ID_SIZE], const char *prefix, const char *suffix);
/* Returns a pointer to the suffix within ID, or NULL if ID does not end in 12 such digits. */
const char *id_suffix(const char *id);
/* Builds an ID with a version 8 UUID from the first 30 of the hexadecimal DIGITS. */
void id_from_hash(char id[ID_SIZE], const char *prefix, const char *digits);
/* Returns true if ID is PREFIX followed by a lower-case UUID of any version. */
bool id_valid(const char *id, const char *prefix);
/* Returns when id_generate() made ID, which must be valid, in Unix milliseconds. */
uint64_t id_time(const char *id);
