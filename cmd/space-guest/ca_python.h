/*
 * Makes Python trust the gateway's CA even where a package, such as certifi, brings its own list of
 * CAs. The work is done by the module in space_gateway_ca.py.
 */
#pragma once

/* Adds that module to the standard library of each Python under /usr and /opt. */
void ca_python_install(void);
