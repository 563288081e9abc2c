/* Adds the gateway's CA to a copy of someone else's file of certificates. */
#pragma once

/*
 * Returns the path of a file with the certificates of PATH and the gateway's CA, for the caller to
 * free. PATH is resolved as if the directory ROOT were "/". Returns NULL if PATH is not a file of
 * certificates, or already has the CA. Call it as root.
 */
char *ca_merge(int root, const char *path);
