/*
 * Makes containers in the guest trust the gateway's CA. Docker, containerd and BuildKit look for
 * runc in PATH, and find this wrapper first. It adds a mount and environment variables to the
 * configuration that they have generated, and then executes the real runc. A container's root file
 * system is not changed, so the CA never gets into an image that is built.
 */
#pragma once

/* Writes the wrapper, unless another file has its path, and the files that containers need. */
void runc_wrapper_install(void);
/* ARGV starts with the path of the wrapper. Returns an exit status if runc cannot be executed. */
int runc_wrapper_main(char **argv);
