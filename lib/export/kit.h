/*
 * What saved memory needs around it. The VMM is never taken from a stream, and must be here. The
 * authority that the guest trusts, and the kernel's modules that it has mounted, come with it.
 */
#pragma once

#include "export/wire.h"
#include "store/machine.h"

#define KIT_MODULES "modules" /* the image in a kernel's asset */

/* SENT has the kernels whose modules are not to follow the description. The second adds to it. */
struct json *kit_describe(const struct store *store, const struct machine *machine,
			  const struct list *sent, struct error *err);
int kit_send(struct writer *writer, const struct store *store, const struct machine *machine,
	     struct list *sent, struct error *err);

/* The assets that a stream has brought, which enter the store only once it has proved whole. */
struct kits {
	const struct store *store;
	struct machine here;
	int stage;	     /* borrowed; it has a folder for each */
	struct list assets;  /* their names */
	struct list kernels; /* the stream's name for each, '=', and ours */
	size_t authorities;  /* how many of the assets are */
};

#define autokits CLEANUP(kits_free)

/*
 * Reads what follows the description KIT, and fills in the machine that stands for it here. If the
 * memory cannot run here, returns 1 with ERR saying why.
 */
int kit_receive(struct reader *reader, struct kits *kits, const struct json *kit,
		struct machine *machine, struct error *err);
int kits_install(const struct kits *kits, struct error *err);
void kits_free(struct kits *kits);
