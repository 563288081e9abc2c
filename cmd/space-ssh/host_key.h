/*
 * A sandbox's SSH host key. It is derived from the sandbox's ID and the store's signing key, so it
 * is stored nowhere, a fork has its own, and the public key never comes from a guest.
 */
#pragma once

#include "record/record.h"

#define HOST_KEY_TYPE "ssh-ed25519"

struct host_key {
	uint8_t private_key[32], public_key[32];
};

int host_key_derive(const struct sandbox_ref *sandbox, struct host_key *key, struct error *err);
/* These append base64: the public key as in known_hosts, and the key file that Dropbear reads. */
void host_key_add_public(struct buf *out, const struct host_key *key);
void host_key_add_private(struct buf *out, const struct host_key *key);
