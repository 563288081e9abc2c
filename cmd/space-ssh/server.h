/*
 * The SSH server for guests: the host's Dropbear and sftp-server with their libraries, and our
 * launcher and preload library. It needs no file of the guest's, so it works with any template.
 */
#pragma once

#include "record/record.h"

#define GUEST_PARENT_DIR "/run"

struct ssh_server {
	struct list sources, names; /* the programs on the host, and their names in the guest */
	/* The directory in GUEST_PARENT_DIR. Its name changes when a program is updated. */
	char dir_name[32];
};

#define autosshserver CLEANUP(ssh_server_free)

/* Finds the programs on the host. If one is missing, the error says what to install. */
int ssh_server_find(struct ssh_server *server, struct error *err);
/* Copies the server into the guest. The launcher appears last, when the rest is complete. */
int ssh_server_install(const struct ssh_server *server, const struct sandbox_ref *target,
		       struct error *err);
void ssh_server_free(struct ssh_server *server);
