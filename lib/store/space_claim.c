/*
 * Claims of disk space, which store/free_space.h declares. A claim consists of two byte-range locks
 * on the file `format`, in which each byte stands for 1 MiB: one in the tenant's region, and one in
 * the region of the whole store.
 */
#include <errno.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "store/free_space.h"
#include "store/tenant.h"

#define REGION_SIZE ((off_t)1 << 32)
/* Named locks and the tenants' regions all lie below this offset. */
#define STORE_REGION ((off_t)1 << 62)
#define TOTAL_LOCK "disk space claims"

static struct lock_range range_for(off_t start, uint64_t bytes)
{
	return (struct lock_range){ start, (off_t)(bytes / MIB + 1) };
}

/*
 * All claims of a tenant must fit into the ALLOWED bytes from the start of its REGION. If no range
 * is free, this fails with EAGAIN.
 */
static int lock_free_range(int file, off_t region, uint64_t bytes, uint64_t allowed)
{
	const off_t end = region + range_for(region, allowed).length;

	for (struct lock_range range = range_for(region, bytes);
	     range.start + range.length <= end;) {
		struct lock_range other;

		if (range_try_lock(file, range, F_WRLCK) == 0)
			return 0;

		const int found = range_find_lock(file, range, F_WRLCK, &other);

		if (found < 0)
			return -1;
		if (found)
			range.start = other.start + other.length;
	}
	errno = EAGAIN;
	return -1;
}

static int claim_for_tenant(const struct store *store, int file,
			    const struct free_space_request *request, struct error *err)
{
	const struct scope tenant = tenant_find(store, request->scope);
	const off_t region = (off_t)(text_hash(tenant.path) >> 34) * REGION_SIZE;
	const struct lock_range first_range = range_for(region, request->bytes);
	struct free_space result;

	if (free_space_check(store, request, &result, err) < 0)
		return -1;
	if (lock_free_range(file, region, request->bytes, result.bytes) == 0)
		return 0;
	/* Wait for other claims to finish, and then check that they have left enough space. */
	if (errno != EAGAIN || range_lock(file, first_range, F_WRLCK) < 0)
		return fail_errno(err, "cannot claim disk space in %s", store->path);
	return free_space_check(store, request, NULL, err);
}

struct claims {
	uint64_t bytes;
	off_t end; /* of the highest claim */
};

/* A query for a shared lock reports only claims, and not the processes that wait for them. */
static void add_claims(int file, off_t start, off_t end, struct claims *claims)
{
	struct lock_range claim = { start, end - start };

	if (start >= end || range_find_lock(file, claim, F_RDLCK, &claim) <= 0)
		return;
	claims->bytes += (uint64_t)claim.length * MIB;
	claims->end = MAX(claims->end, claim.start + claim.length);
	add_claims(file, start, claim.start, claims);
	add_claims(file, claim.start + claim.length, end, claims);
}

/*
 * Nothing grows the store image during a save, so it is grown now for all claims together. Returns
 * 1 if the store cannot hold them all, and then sets *OTHERS to the range to wait for.
 */
static int try_claim_in_store(const struct store *store, int file,
			      const struct free_space_request *request, struct lock_range *others,
			      struct error *err)
{
	autoclose int lock = store_lock(store, TOTAL_LOCK, err);
	struct claims claims = { 0, STORE_REGION };

	if (lock < 0)
		return -1;
	add_claims(file, STORE_REGION, STORE_REGION + REGION_SIZE, &claims);
	if (claims.bytes &&
	    !free_space_provide(store, claims.bytes + request->bytes + request->min_free,
				request->min_free)) {
		*others = (struct lock_range){ STORE_REGION, claims.end - STORE_REGION };
		return 1;
	}

	if (range_lock(file, range_for(claims.end, request->bytes), F_WRLCK) < 0)
		return fail_errno(err, "cannot claim disk space in %s", store->path);
	return 0;
}

static int wait_for_claims(const struct store *store, const struct lock_range *others,
			   struct error *err)
{
	autoclose int file = store_open_locks(store, err);

	if (file >= 0 && range_lock(file, *others, F_RDLCK) < 0)
		return fail_errno(err, "cannot wait for disk space in %s", store->path);
	return file < 0 ? -1 : 0;
}

int free_space_claim(const struct store *store, const struct free_space_request *request,
		     struct error *err)
{
	autoclose int file = store_open_locks(store, err);
	struct lock_range others;
	int result;

	if (file < 0 || claim_for_tenant(store, file, request, err) < 0)
		return -1;
	while ((result = try_claim_in_store(store, file, request, &others, err)) > 0)
		if (wait_for_claims(store, &others, err) < 0 ||
		    free_space_check(store, request, NULL, err) < 0)
			return -1;
	return result < 0 ? -1 : take_fd(&file);
}
