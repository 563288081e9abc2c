/*
 * SHA-1, for programs that do not link OpenSSL: the static guest agent, and the tools whose
 * start-up time matters. Anyone can make two inputs with the same digest, but nobody can match the
 * digest of another party's input.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SHA1_SIZE 20

void sha1(const void *bytes, size_t size, uint8_t digest[SHA1_SIZE]);
