/*
 * What space-ssh, ssh-launcher and ssh-preload.so agree on. The files named here and the libraries
 * that they load are all in one directory of the guest.
 */
#pragma once

#define LAUNCHER_FILE "ssh-launcher"
#define PRELOAD_FILE "ssh-preload.so"
#define SSH_SERVER_FILE "dropbear"
#define SFTP_SERVER_FILE "sftp-server"
#define LOADER_FILE "ld-linux-x86-64.so.2"

/* For the launcher: the contents of the SSH server's host key file, in base64. */
#define HOST_KEY_VARIABLE "SPACE_SSH_HOST_KEY"
/*
 * The servers get each of the sandbox's environment variables with this prefix, so that a variable
 * such as LD_PRELOAD affects only the user's programs.
 */
#define SAVED_PREFIX "SAVED_"

/* The start of a command line that runs a server with the libraries in DIR, and not the guest's. */
#define LOADER_ARGUMENTS(loader, dir, preload) \
	loader, "--inhibit-cache", "--library-path", dir, "--preload", preload
