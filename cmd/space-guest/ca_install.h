/* Makes the programs of any image trust the gateway's CA. */
#pragma once

/* Adds CERTIFICATE, which is PEM, to the guest's trust stores. Write errors are ignored. */
void ca_install(const char *certificate);
/* Updates the copies under CA_DIR, after CAs have been installed in the guest's own bundle. */
void ca_install_refresh(void);
