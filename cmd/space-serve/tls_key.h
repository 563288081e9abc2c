/*
 * The server's certificate and private key. The key is never in the memory of the listener, and so
 * not in that of a front end, which is forked from it. A front end has only the public key, and
 * asks its monitor for the one signature that a handshake needs.
 */
#pragma once

#include "server.h"

/*
 * Reads the files that the server's options name, and sets its `tls` and `tls_key`. After a
 * failure, both are unchanged.
 */
int tls_key_load(struct server *server, struct error *err);

/* For a front end: makes OpenSSL send its requests for signatures over IPC. */
void tls_key_use_monitor(struct ipc_channel *ipc);
/*
 * For a monitor: answers VERB_TLS_SIGN with the key in KEY_FILE. The `data` is a padded block for
 * RSA, a digest for ECDSA, and the whole message for EdDSA.
 */
struct json *tls_key_sign(int key_file, const struct json *args, struct error *err);
