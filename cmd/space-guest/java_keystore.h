/* Writes certificates to key stores in the JKS format, which every version of Java can read. */
#pragma once

#include "base/buf.h"

/* Replaces the key store PATH by one with the certificates of BUNDLE, which is PEM. */
void java_keystore_write(const char *path, const char *bundle);
/*
 * Adds a certificate to the key store PATH. It does nothing if the file is missing, already has the
 * certificate, is in another format, or does not have Java's default password.
 */
void java_keystore_add(const char *path, const struct buf *der);
