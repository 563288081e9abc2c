/* The paths in the guest that more than one part of the agent uses. */
#pragma once

/*
 * The agent's files that last until the next boot. They are not under /run, which is a directory of
 * the disk during a build.
 */
#define RUNTIME_DIR "/dev/space"
/* The agent's own program, under the names that select its other jobs; see main(). */
#define MODPROBE_PATH RUNTIME_DIR "/modprobe"
#define RUNC_WRAPPER_PATH RUNTIME_DIR "/runc"
/* Copies of files of certificates, with the gateway's CA added. Containers have it too. */
#define MERGED_CA_DIR RUNTIME_DIR "/certificates"

/* Debian's path, which most programs try. The file is created if the image does not have it. */
#define CA_BUNDLE_PATH "/etc/ssl/certs/ca-certificates.crt"
#define GATEWAY_CA_PATH "/usr/local/share/ca-certificates/space-gateway.crt"

/* This directory has the files below, and is mounted in every container. */
#define CA_DIR "/etc/ssl/space"
#define CA_BUNDLE_FILE "ca-certificates.crt"
#define GATEWAY_CA_FILE "gateway.crt"
#define JAVA_KEYSTORE_FILE "cacerts.jks"
