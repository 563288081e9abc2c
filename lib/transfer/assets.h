/*
 * Transfers the VM assets that saved memory depends on. The stream carries the CA that the guest
 * trusts and the kernel modules that it has mounted. The VMM is never taken from a stream, and must
 * already be in the importing store.
 */
#pragma once

#include "record/record.h"
#include "store/vm_assets.h"
#include "transfer/format.h"

/* Whether NAME, from a stream, has the form "KIND-DIGITS", and so is safe to use as a path. */
bool assets_name_is_valid(const char *name, const char *kind);

/*
 * Returns the JSON description of VM_ASSETS, which includes the CA's certificate and, unless it is
 * for a client of the server, the CA's key. SENT
 * lists the kernels whose modules will not follow the description.
 */
struct json *assets_describe(const struct store *store, const struct vm_assets *vm_assets,
			     const struct list *sent, struct error *err);
/* Sends the kernel's modules, unless SENT lists the kernel, and adds the kernel to SENT. */
int assets_send_modules(struct writer *writer, const struct store *store,
			const struct vm_assets *vm_assets, struct list *sent, struct error *err);

/*
 * The assets received from a stream. They enter the store only after the whole stream is verified.
 */
struct received_assets {
	const struct store *store;
	struct vm_assets local;
	int staging_dir;     /* borrowed; has a directory for each asset */
	struct list names;   /* the names of the staged assets */
	struct list kernels; /* pairs of STREAM_NAME=LOCAL_NAME */
	size_t ca_count;     /* how many of the staged assets are CAs */
};

#define autoreceivedassets CLEANUP(received_assets_free)

/*
 * Reads what follows the description ASSETS_JSON, and fills in VM_ASSETS with the equivalent assets
 * for this store. SIZE is that of the saved VM. Returns 1, with the reason in ERR, if the saved
 * memory cannot run here.
 */
int assets_receive(struct reader *reader, struct received_assets *assets,
		   const struct json *assets_json, const struct resources *size,
		   struct vm_assets *vm_assets, struct error *err);
/* Moves the staged assets into the store. An asset that already exists there is kept. A client's
 * import adds none. */
int received_assets_install(const struct received_assets *assets, struct error *err);
void received_assets_free(struct received_assets *assets);
