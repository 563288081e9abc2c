/* Drops root privileges permanently. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/*
 * The uid of the unprivileged HTTP processes of space-serve. It is just above every uid that a
 * sandbox can get.
 */
#define SERVER_UID 0x72000000
/* The uid of the processes that decompress an export, or parse an archive or a manifest. */
#define UNPACKER_UID (SERVER_UID + 1)

/*
 * Sets *UID to a uid that no other sandbox on this host has while NETNS exists, in any store or PID
 * namespace. The uid is derived from the network namespace's inode number, so it needs no lock or
 * table.
 */
int privilege_uid_for(int netns, uid_t *uid, struct error *err);

/* Returns a second, equally unique uid for the same sandbox, which its gateway runs as. */
uid_t privilege_second_uid(uid_t first);

/* Drops all capabilities but stays uid 0, and so remains the owner of the store's files. */
int privilege_drop_capabilities(struct error *err);
/* Switches to UID and the gid of the same number, with no capabilities and no way to gain any. */
int privilege_drop(uid_t uid, struct error *err);
