/* Reads the configuration file that space.conf(5) describes. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"

enum emulation {
	EMULATION_AUTO, /* allowed only in a store that is already set up for emulation */
	EMULATION_YES,
	EMULATION_NO,
};

/* A string field is null if the file does not set it. */
struct settings {
	char *vmm; /* null for auto */
	enum emulation emulation;
	char *firecracker, *firecracker_url, *firecracker_sha256;
	char *resolver, *upstream_ca, *upstream_proxy, *open_addresses;
	char *kernel, *seed, *mirror, *security_mirror;
	uint64_t min_free, max_memory, max_sandboxes;
	uint64_t kvm_timeout_ms;
	uint64_t tenant_socket_memory;
	uint64_t removed_logs_max_age_ms;
	uint64_t audit_max_size;
	uint64_t audit_max_age_ms; /* 0 for no limit */
};

#define autosettings CLEANUP(settings_free)

/* Reads $SPACE_ETC/space.conf. A missing file gives the defaults. */
int settings_load(struct settings *settings, struct error *err);
void settings_free(struct settings *settings);
char *settings_dir(void); /* an absolute path, which the caller frees */
char *settings_path(void);
uint64_t host_memory(void);
